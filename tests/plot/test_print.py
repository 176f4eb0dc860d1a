"""Figures as a paper needs them: at a column's width, with chosen labels, and with text as text."""

import io

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.text import Text
from plot import bulk_cases
from plot.cases import case

import genewinnow as gw

PLOTS = {
    "volcano": lambda: gw.plot.volcano(case("odd names")),
    "dots": lambda: gw.plot.type_dotplot(case("types")),
    "one gene": lambda: gw.plot.gene_in_types(case("types"), "GENE0003"),
    "shares": lambda: gw.plot.type_shares(case("types").proportions),
}


def saved(figure, form):
    file = io.BytesIO()
    figure.savefig(file, format=form)
    return file.getvalue()


def test_text_stays_text_and_the_users_settings_stay_theirs():
    before = dict(matplotlib.rcParams)
    figure = gw.plot.volcano(case("paired"), labels="GENE0003")
    assert b">GENE0003</text>" in saved(figure, "svg")
    pdf = saved(figure, "pdf")
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert dict(matplotlib.rcParams) == before


def test_pages_of_one_pdf_keep_the_fonts_that_it_embeds():
    files = []
    for save in (Figure.savefig, type(figure := gw.plot.gene(case("paired"), "GENE0003")).savefig):
        figure.set_layout_engine("none")
        with PdfPages(file := io.BytesIO(), metadata={"CreationDate": None}) as pages:
            save(figure, pages, format="pdf", dpi=72)
        files.append(file.getvalue())
    assert files[0] == files[1]


@pytest.mark.parametrize("name", PLOTS)
def test_a_printed_figure_is_one_column_wide_and_cuts_no_text(name):
    figure = gw.plot.for_print(PLOTS[name]())
    figure.draw_without_rendering()
    assert 25.4 * figure.get_figwidth() == pytest.approx(89)
    for ax in figure.axes:
        key = ax.get_legend().get_texts() if ax.get_legend() else []
        for text in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts, *key):
            box = Text.get_window_extent(text)
            assert figure.bbox.padded(1).count_contains(box.corners()) == 4, text
            assert 6 <= text.get_fontsize() <= 7 or not text.get_text()


def test_a_size_is_kept_or_refused():
    figure = gw.plot.gene(case("paired"), "GENE0003")
    np.testing.assert_allclose(25.4 * gw.plot.for_print(figure, 183, 60).get_size_inches(), [183, 60])
    for width in (3.5, "89", np.nan):
        with pytest.raises(gw.InputError, match="in millimetres"):
            gw.plot.for_print(figure, width)
    with pytest.raises(gw.InputError, match="without ax="):
        gw.plot.for_print(Figure())


def test_every_chosen_gene_is_named_at_its_point_however_crowded():
    genes = case("esvd").tested_genes().nlargest(15, "pvalue").set_index("gene")
    ax = gw.plot.volcano(case("esvd"), labels=genes.index).axes[0]
    assert {text.get_text(): text.xy[0] for text in ax.texts} == genes["log2fc"].to_dict()
    name = genes.index[0]
    for plot, column in ((gw.plot.standard_error, "log2fc_se"), (gw.plot.dispersion, "relative_rate")):
        [text] = plot(case("esvd"), labels=name).axes[0].texts
        assert (text.get_text(), text.xy[1]) == (name, genes[column][name])
    with pytest.raises(gw.InputError, match="was not tested"):
        gw.plot.volcano(case("unchecked"), labels=case("unchecked").census.genes[7])


def test_dots_show_each_types_change_and_evidence():
    result = case("types")
    names = [result.calls["gene"].iloc[0], result.tested_genes("B").nlargest(1, "pvalue")["gene"].item()]
    figure = gw.plot.type_dotplot(result, genes=names)
    ax, _ = figure.axes  # one colour bar
    assert [text.get_text() for text in ax.get_yticklabels()] == names
    types = [text.get_text() for text in ax.get_xticklabels()]
    genes = result.genes.set_index(["cell_type", "gene"])
    dots = [
        (genes.loc[types[int(x)], names[int(y)]], shade, cloud.get_sizes()[0])
        for cloud in ax.collections
        if cloud.get_array() is not None
        for (x, y), shade in zip(cloud.get_offsets(), cloud.get_array(), strict=True)
    ]
    assert [row["log2fc"] for row, *_ in dots] == [shade for _, shade, _ in dots] and len(dots) == 4
    sizes = [size for *_, size in sorted(dots, key=lambda dot: -dot[0]["padj_shared"])]
    assert sizes == sorted(sizes) and sizes[0] < sizes[-1]


def test_a_type_is_set_against_the_others():
    result = case("types")
    name = result.calls["gene"].iloc[0]
    change = result.genes[result.genes["gene"] == name].set_index("cell_type")["log2fc"]
    [text] = gw.plot.shared_and_specific(result, cell_type="B", labels=name).axes[0].texts
    assert text.xy == (change["CD4+ T/NK"], change["B"])
    row = result.across_types.set_index("gene").loc[name]
    [text] = gw.plot.shared_and_specific(result, labels=name).axes[0].texts
    assert text.xy == pytest.approx((row["log2fc"], -np.log10(row["heterogeneity_pvalue"])))
    with pytest.raises(gw.InputError, match="not a tested cell type"):
        gw.plot.shared_and_specific(result, cell_type="rare")


def test_fractions_stand_over_their_groups_with_the_control_first():
    result = bulk_cases.case("groups")
    ax = gw.plot.fractions_by_group(result, cell_types="type1").axes[0]
    assert [text.get_text() for text in ax.get_xticklabels()] == ["well", "ill"]
    x, y = ax.collections[-1].get_offsets().T
    for place, group in enumerate(["well", "ill"]):
        expected = result.fractions["type1"][result.samples["group"] == group]
        assert sorted(y[np.round(x) == place]) == sorted(expected)
    padj = result.comparisons.set_index("cell_type")["padj"]["type1"]
    assert ax.get_title() == f"type1\nill vs well: adjusted p {padj:.2g}"
    with pytest.raises(gw.InputError, match="no groups of samples"):
        gw.plot.fractions_by_group(bulk_cases.case("plain"))


def test_a_chosen_gene_is_named_in_a_samples_fit():
    result = bulk_cases.case("groups")
    used = result.genes["gene"][result.genes["status"] == "used"]
    [text] = gw.plot.observed_against_fitted(result, sample="sample1", labels=used.iloc[4]).axes[0].texts
    assert (text.get_text(), text.xy[1]) == (used.iloc[4], result.observed[4, 0] + 1)
