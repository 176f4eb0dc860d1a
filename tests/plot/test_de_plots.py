import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from plot.cases import CASES, DOLLARS, case
from support import cohort

import genewinnow as gw

NEED_FIT = ["convergence", "dispersion", "fitted_against_observed"]
NEED_CHECKS = ["detectable_change", "donor_map", "shuffles"]
ALWAYS = ["forest", "gene", "pvalue_histogram", "standard_error", "volcano"]
UNSHUFFLED = ("no calls", "published")
JOINT = "condition (joint)"


def points(ax, label=""):
    """The points of the clouds whose label starts so."""
    return np.vstack([each.get_offsets() for each in ax.collections if each.get_label().startswith(label)])


def assert_points(drawn, x, y):
    np.testing.assert_allclose(sorted(map(tuple, drawn)), sorted(zip(x, y, strict=True)), rtol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_every_plot_that_applies_is_drawn_and_leaves_the_result_alone(name):
    result = case(name)
    before = result.genes.copy(), result.donors.copy(), result.census.counts.copy()
    skipped = NEED_FIT * (result.settings.method == "pseudobulk") + NEED_CHECKS * (name == "unchecked")
    for plot in sorted(
        {*ALWAYS, *NEED_FIT, *NEED_CHECKS} - {*skipped, "shuffles" if name in UNSHUFFLED else ""}
    ):
        gene = [result.census.genes[0]] * (plot == "gene")
        figure = getattr(gw.plot, plot)(result, *gene, cell_type=result.cell_types[0].name)
        assert figure.axes[0].has_data()
        if name in ("odd names", "zero p-values"):  # drawing is slow, and only these could fail in it
            figure.savefig(io.BytesIO(), dpi=30)
    pd.testing.assert_frame_equal(result.genes, before[0])
    pd.testing.assert_frame_equal(result.donors, before[1])
    np.testing.assert_array_equal(result.census.counts, before[2])


def test_volcano_parts_calls_at_its_line_and_names_the_leaders():
    result = case("paired")
    ax, calls = gw.plot.volcano(result, n_labels=3).axes[0], result.calls
    up = calls[calls["log2fc"] > 0]
    assert_points(points(ax, "up"), up["log2fc"], -np.log10(up["pvalue"]))
    assert len(points(ax)) == len(result.tested_genes())
    line = ax.lines[0].get_ydata()[0]
    assert points(ax, "not called")[:, 1].max() < line <= -np.log10(calls["pvalue"].max())
    assert [text.get_text() for text in ax.texts] == list(calls["gene"][:3])


def test_volcano_marks_the_results_sets_or_those_given():
    result = case("esvd")
    genes = result.tested_genes()
    planted = genes[genes["gene_index"].isin(result.gene_sets["planted"])]
    drawn = points(gw.plot.volcano(result).axes[0], "planted")
    assert_points(drawn, planted["log2fc"], -np.log10(planted["pvalue"]))
    ax = gw.plot.volcano(result, gene_sets={"mine": list(genes["gene"][:4])}).axes[0]
    assert sorted(points(ax, "mine")[:, 0]) == sorted(genes["log2fc"][:4])
    with pytest.raises(gw.InputError, match="Did you mean 'planted'"):
        gw.plot.volcano(result, gene_sets="plantd")


def test_pvalues_of_zero_are_drawn_above_all_others():
    result = case("zero p-values")
    top = points(gw.plot.volcano(result).axes[0], "p = 0")[:, 1]
    assert len(top) == 2
    assert np.isfinite(top).all() and top.min() > -np.log10(result.calls["pvalue"].iloc[2])


def test_a_joint_test_is_drawn_against_mean_count_or_refused():
    result = case("levels")
    drawn = points(gw.plot.volcano(result, contrast=JOINT, gene_sets=[]).axes[0])
    genes = result.tested_genes(contrast=JOINT)
    assert_points(drawn, genes["mean_count"], -np.log10(genes["pvalue"]))
    for plot in (gw.plot.forest, gw.plot.standard_error, gw.plot.detectable_change):
        with pytest.raises(gw.InputError, match="joint test"):
            plot(result, contrast=JOINT)


def test_forest_puts_each_interval_beside_its_gene():
    result = case("paired")
    ax = gw.plot.forest(result, genes=8).axes[0]
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert set(names) == set(result.calls["gene"][:8])
    genes = result.genes.set_index("gene")
    for (low, place), (high, _) in ax.collections[0].get_segments():
        assert [low, high] == genes.loc[names[int(place)], ["ci_low", "ci_high"]].to_list()
    with pytest.raises(gw.InputError, match="'GENE0007' was not tested"):
        gw.plot.forest(case("unchecked"), genes=["GENE0001", "GENE0007"])


def test_standard_error_and_dispersion_are_split_by_status():
    result = case("esvd")
    genes = result.tested_genes().query("dispersion_status == 'estimated'")
    drawn = points(gw.plot.standard_error(result).axes[0], "estimated")
    assert_points(drawn, genes["mean_count"], genes["log2fc_se"])
    places = genes["mean_count"], -np.log10(genes["pvalue"]), genes["zero_share"]
    for ax, x in zip(gw.plot.dispersion(result).axes, places, strict=True):
        assert_points(points(ax, "estimated"), x, genes["relative_rate"])
        assert ax.lines[0].get_ydata()[0] == result.settings.posterior.cap


def test_fitted_against_observed_shows_every_cell_of_named_genes():
    result, cells = case("esvd"), cohort()
    names = list(result.genes.nlargest(2, "mean_count")["gene"])
    for ax, name in zip(
        gw.plot.fitted_against_observed(result, genes=names, data=cells).axes, names, strict=True
    ):
        observed, fitted = points(ax).T
        assert sorted(observed) == sorted(cells[:, name].X.toarray().ravel())
        assert fitted.sum() == pytest.approx(observed.sum(), rel=0.03)
        assert np.corrcoef(observed, fitted)[0, 1] > 0.6


def test_far_counts_are_those_whose_bar_misses_the_diagonal():
    ax = gw.plot.fitted_against_observed(case("esvd"), bars=True).axes[0]
    near, far = (np.array(ax.collections[index].get_segments()) for index in (0, 2))
    for bars, reaches in ((near, True), (far, False)):
        observed, low, high = bars[:, 0, 0], bars[:, 0, 1], bars[:, 1, 1]
        assert (((low <= observed) & (observed <= high)) == reaches).all()
    assert 0 < len(far) < 0.04 * len(near)


def test_single_cells_need_the_analysed_counts():
    with pytest.raises(gw.InputError, match="data="):
        gw.plot.fitted_against_observed(case("esvd"), genes="GENE0001")
    with pytest.raises(gw.InputError, match="not the counts"):
        gw.plot.fitted_against_observed(case("esvd"), genes="GENE0001", data=cohort(seed=1))


def test_gene_shows_its_cell_types_donors_under_their_condition():
    result, name = case("types"), "CD4+ T/NK"
    rows = result.donors[result.donors["cell_type"] == name]
    ax = gw.plot.gene(result, "GENE0003", cell_type=name).axes[0]
    counts = result.donor_counts().loc["GENE0003", rows["id"]].to_numpy()
    np.testing.assert_allclose(points(ax)[:, 1], 1e6 * counts / rows["effective_count"])
    levels = [label.get_text() for label in ax.get_xticklabels()]
    assert [levels[round(x)] for x in points(ax)[:, 0]] == list(rows["condition"])


@pytest.mark.parametrize("name", ["paired", "repeated"])
def test_lines_join_each_donors_mean_under_each_condition(name):
    result = case(name)
    ax = gw.plot.gene(result, "GENE0003").axes[0]
    dots, lines = ax.collections[0], ax.lines[0].get_ydata().reshape(-1, 3)
    assert np.isnan(lines[:, 2]).all()
    means = result.donors.assign(y=dots.get_offsets()[:, 1]).pivot_table("y", "donor", "condition")
    assert_points(lines[:, :2], means["control"], means["case"])


def test_a_continuous_condition_is_the_horizontal_axis():
    ax = gw.plot.gene(case("continuous"), "GENE0003").axes[0]
    np.testing.assert_allclose(sorted(points(ax)[:, 0]), np.linspace(20.5, 75.5, 12))
    assert "per unit of age" in gw.plot.volcano(case("continuous")).axes[0].get_xlabel()


def test_check_plots_hold_their_tables():
    result, contrast = case("levels"), "high vs control"
    bars = gw.plot.pvalue_histogram(result, contrast=contrast).axes[0].collections[0].get_paths()
    pvalues = result.tested_genes(contrast=contrast)["pvalue"]
    assert bars[0].get_extents().height == (pvalues < 0.05).sum()
    assert sum(bar.get_extents().height for bar in bars) == len(pvalues)
    ax, rows = (
        gw.plot.shuffles(result, contrast=contrast).axes[0],
        result.shuffles.query("contrast == @contrast"),
    )
    assert_points(points(ax, "shuffled"), rows["shuffle"], rows["n_called"])
    assert ax.lines[0].get_ydata()[0] == (result.calls["contrast"] == contrast).sum()
    power = result.power.query("contrast == @contrast")
    line = gw.plot.detectable_change(result, contrast=contrast).axes[0].lines[0]
    assert_points(line.get_xydata(), power["mean_count"], power["detectable_log2fc"])
    low = result.donors.query("condition == 'low'")
    assert_points(points(gw.plot.donor_map(result).axes[0], "low"), low["map_x"], low["map_y"])


def test_convergence_shows_the_fall_that_was_left():
    objective = case("esvd").cell_type().embedding.convergence.objective
    line = gw.plot.convergence(case("esvd")).axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), objective[:-1] - objective[-1])


@pytest.mark.parametrize(
    ("plot", "name", "message"),
    [
        *((plot, "paired", "'pseudobulk' makes none") for plot in NEED_FIT),
        *((plot, "unchecked", "again with --checks") for plot in NEED_CHECKS),
        ("shuffles", "no calls", "No labels were shuffled"),
        ("volcano", "types", "Say which cell type"),
    ],
)
def test_what_cannot_be_drawn_says_why(plot, name, message):
    with pytest.raises(gw.InputError, match=message):
        getattr(gw.plot, plot)(case(name))


def test_names_are_drawn_as_written():
    from matplotlib import rc_context

    image = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        gw.plot.volcano(case("odd names")).savefig(image, format="svg")
    assert f">_{DOLLARS}&lt;/script&gt;" in image.getvalue()


def test_plots_go_on_the_axes_given():
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert gw.plot.volcano(case("esvd"), ax=left) is figure
    assert left.has_data() and not right.has_data()
    with pytest.raises(gw.InputError, match="needs 3 axes"):
        gw.plot.dispersion(case("esvd"), ax=right)


def test_a_report_loads_no_matplotlib_and_a_plot_no_pyplot(tmp_path):
    case("esvd").save(tmp_path / "saved", report=False)
    script = (
        "import sys, genewinnow as gw; result = gw.load('saved'); result.save('again');"
        "assert 'matplotlib' not in sys.modules; gw.plot.volcano(result)._repr_png_();"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "again" / "report.html").exists()
