import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import write
from tissues import LABELS, TISSUE, TYPES, cells, numbers, panel, profiles, rmse, select

import genewinnow as gw
from genewinnow.bulk.settings import SOLVERS

BULK, TRUTH = TISSUE.bulk(12, platform_spread=0.3)


def as_rna(fractions, content):
    return (fractions * content).div((fractions * content).sum(axis=1), axis=0)


def noiseless(fractions):
    means = pd.DataFrame(panel().reference.mean, TISSUE.means.index, TYPES)
    return (1000 * means @ fractions.T).round()


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_recovers_fractions(solver):
    exact = gw.deconvolve(noiseless(TRUTH[:5]), panel(), solver=solver)
    assert rmse(exact, TRUTH[:5]) < 0.005
    rna = exact.estimates.pivot(index="sample", columns="cell_type", values="rna_fraction")[TYPES]
    np.testing.assert_allclose(rna, as_rna(TRUTH[:5], panel().reference.rna_content), atol=0.01)
    result = gw.deconvolve(BULK.iloc[:, :6], panel(), solver=solver)
    assert rmse(result, TRUTH[:6]) < 0.04
    np.testing.assert_allclose(numbers(result).sum(axis=1), 1)
    assert len(result.estimates.query("0 <= ci_low <= fraction <= ci_high <= 1")) == len(result.estimates)


def test_a_type_may_be_zero():
    truth = TRUTH.copy()
    truth.iloc[0] = [0.5, 0, 0.3, 0.2]
    bulk = noiseless(truth)
    row = gw.deconvolve(bulk, panel()).estimates.iloc[1]
    assert 0 == row["ci_low"] <= row["fraction"] < 0.002
    assert row["ci_high"] < 0.03
    bulk.loc[panel().genes["highest_in"].to_numpy() == "type2", "sample1"] *= 0.8
    assert numbers(gw.deconvolve(bulk.round(), panel())).iloc[0, 1] == 0


def test_tpm_gives_what_counts_give():
    result = gw.deconvolve(BULK / BULK.sum() * 1e6, panel())
    assert "taken as TPM" in repr(result)
    np.testing.assert_allclose(numbers(result), numbers(gw.deconvolve(BULK, panel())), atol=0.01)


def test_one_sample():
    result = gw.deconvolve(BULK.iloc[:, :1], panel())
    assert rmse(result, TRUTH[:1]) < 0.05
    assert numbers(result)["unknown"].iloc[0] == 0
    assert list(result.genes.columns[:2]) == ["gene", "symbol"]


def test_an_empty_sample_and_absent_genes_get_reasons():
    first, second = panel().selected[:2]
    bulk = BULK.drop(first).assign(empty=0)
    bulk.loc[second] = 0
    result = gw.deconvolve(bulk, panel())
    assert numbers(result).loc["empty"].isna().all()
    assert "no counts in the panel's genes: 'empty'" in repr(result)
    assert list(result.genes["status"][:3]) == ["not in the bulk table", "no counts", "used"]
    np.testing.assert_allclose(numbers(result)[:12], numbers(gw.deconvolve(bulk.iloc[:, :12], panel())))


def test_a_tiny_type_and_reserved_names(tmp_path):
    data = cells()
    names = dict(zip(TYPES, ["unknown", "unknown (reference)", "sample", "T/NK"], strict=True))
    data.obs["cell_type"] = ["tiny"] * 3 + list(data.obs["cell_type"].map(names))[3:]
    result = gw.deconvolve(BULK.rename(columns={"sample1": "007", "sample2": "é/2"}), data, **LABELS)
    assert result.fractions.columns.is_unique
    assert "The type 'unknown' is called" in repr(result)
    np.testing.assert_allclose(numbers(result)["unknown (reference)"], TRUTH["type2"], atol=0.1)
    assert set(result.estimates.query("cell_type == 'tiny'")["status"]) == {"too few cells in the reference"}

    result.save(tmp_path / "out", report=False)
    loaded = gw.load(tmp_path / "out")
    assert repr(loaded) == repr(result)
    for name in gw.Deconvolution.TABLES:
        pd.testing.assert_frame_equal(
            getattr(loaded, name), getattr(result, name), check_dtype=False, check_column_type=False
        )
    samples = ad.AnnData(obs=pd.DataFrame(index=["é/2", "007"]))
    loaded.annotate(samples)
    again = ad.read_h5ad(write(samples, tmp_path / "samples.h5ad"))
    np.testing.assert_array_equal(again.obsm["fractions"], numbers(result).iloc[[1, 0]])
    with pytest.raises(gw.InputError, match="does not have"):
        loaded.annotate(data)


def test_a_missing_type_shows_as_unknown():
    data, (bulk, truth) = cells(), TISSUE.bulk(24, platform_spread=0.3)
    result = gw.deconvolve(bulk, data[data.obs["cell_type"] != "type1"], **LABELS)
    assert numbers(result)["unknown"].corr(truth["type1"]) > 0.8
    assert "may lack a cell type" in repr(result)
    assert numbers(gw.deconvolve(bulk, panel()))["unknown"].mean() < 0.05
    assert list(numbers(gw.deconvolve(bulk, panel(), unknown=False))) == TYPES


@pytest.mark.parametrize("solver", ["robust", "ml"])
@pytest.mark.parametrize("n_replicates", [1, 3])
def test_sorted_profiles_give_shares_of_rna(n_replicates, solver):
    table = profiles(n_replicates).set_axis(np.repeat(TYPES, n_replicates), axis=1)
    result = gw.deconvolve(BULK.iloc[:, :4], table / table.sum() * 1e6, solver=solver)
    assert rmse(result, as_rna(TRUTH[:4], TISSUE.means.sum())) < 0.04


def test_matched_bulks_correct_a_platform_that_favours_a_type():
    data = cells()
    ratio = np.where(TISSUE.means["type1"] > 2 * TISSUE.means.mean(axis=1), 4, 1)[:, None]
    matched = data.to_df().groupby(data.obs["donor"], observed=True).sum().T * ratio * 5
    result = gw.deconvolve(BULK * ratio, panel(), matched=matched, unknown=False)
    assert rmse(result, TRUTH) < min(0.04, rmse(gw.deconvolve(BULK * ratio, panel()), TRUTH) / 2)
    planted = np.log2(ratio[panel().chosen, 0])
    np.testing.assert_allclose(result.genes["matched_log2_ratio"], planted, atol=0.35)


def test_range_filter_drops_genes_far_out_of_range():
    bulk, genes = noiseless(TRUTH), panel().selected[3:6]
    bulk.loc[genes] *= 200
    result = gw.deconvolve(bulk, panel(), range_filter=True)
    assert list(result.genes.query("status == 'out of range'")["gene"]) == genes


def test_groups_are_joined_by_name_not_by_a_column_of_numbers():
    truth = pd.DataFrame(np.repeat([[0.1, 0.4, 0.25, 0.25], [0.4, 0.1, 0.25, 0.25]], 6, axis=0))
    bulk = TISSUE.bulk(truth.to_numpy())[0]
    groups = [None, *["well"] * 5, *["ill"] * 6]
    sheet = pd.DataFrame({"patient": range(11, -1, -1), "sample": bulk.columns, "arm": groups})
    for form in (sheet[::-1], sheet.set_index("sample"), pd.concat([sheet, sheet], ignore_index=True)):
        result = gw.deconvolve(bulk, panel(), samples=form, condition="arm", control="well")
        np.testing.assert_allclose(result.comparisons["difference"][:4], [0.3, -0.3, 0, 0], atol=0.06)
    assert "ill vs well: type1 +" in repr(result)
    assert "with no value in 'arm' ('sample1')" in repr(result)


def test_order_and_threads_change_nothing():
    bulk = TISSUE.bulk(40)[0]
    before = bulk.copy()
    results = (
        gw.deconvolve(bulk, panel(), threads=1),
        gw.deconvolve(bulk.iloc[::-1, ::-1], panel(), threads=2),
    )
    tables = (result.estimates.set_index(["sample", "cell_type"]).sort_index() for result in results)
    pd.testing.assert_frame_equal(*tables, atol=1e-3)
    pd.testing.assert_frame_equal(bulk, before)


def test_a_panels_own_columns_may_be_repeated():
    options = {"batch": "donor", "where": {"cell_type": TYPES[:3]}}
    made = select(cells(), **options)
    assert gw.deconvolve(BULK, made, **LABELS, **options).panel is made


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": np.array(["a", "b"])}, "already made"),
        ({"donor": "other"}, "already made"),
        ({"control": "well"}, "needs both"),
        ({"matched": BULK}, "named as they are"),
        ({"samples": pd.DataFrame({"id": BULK.columns}), "condition": "arm"}, "column of the sheet"),
        ({"samples": pd.DataFrame({"id": BULK.columns[1:]}), "condition": "id"}, "no row for 'sample1'"),
        (
            {"samples": pd.DataFrame({"id": BULK.columns, "arm": "a"}), "condition": "arm"},
            "has the one value 'a'",
        ),
        ({"samples": pd.DataFrame({"id": [*BULK] * 2, "n": range(24)}), "condition": "n"}, "differing rows"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(gw.InputError, match=message):
        gw.deconvolve(BULK, panel(), **options)


@pytest.mark.parametrize("name", ["celltype", "solvr"])
def test_a_misspelt_option_is_refused(name):
    with pytest.raises(TypeError, match=name):
        gw.deconvolve(BULK, panel(), **{name: None})


@pytest.mark.parametrize("solver", ["robust", "wls"])
def test_failed_libraries_leave_the_other_samples_alone(solver):
    shallow = np.random.default_rng(0).binomial(BULK["sample1"], 0.001)
    spoilt = BULK.assign(one_gene=(BULK.index == panel().selected[0]) * 1000, shallow=shallow)
    result = gw.deconvolve(spoilt, panel(), solver=solver)
    assert list(result.samples["status"][-2:]) == ["counts in too few of the panel's genes", "fitted"]
    np.testing.assert_allclose(
        numbers(result)[:-2], numbers(gw.deconvolve(BULK, panel(), solver=solver)), atol=0.03
    )


def test_a_tiny_panel_invents_no_unknown_content():
    result = gw.deconvolve(BULK, cells(), size=4, **LABELS)
    assert "unknown" not in result.fractions
    assert "Unknown content is not estimated" in repr(result)


SHEET = pd.DataFrame(
    {
        "sample": [f"sample{number + 1}" for number in range(12)],
        "arm": np.repeat(["pre", "post"], 6),
        "person": [*"abcdef"] * 2,
        "dose": ["low", "mid", "high"] * 4,
        "sex": [*"fm"] * 6,
        "age": np.arange(12) ** 1.5 + 20,
        "pool": np.repeat([*"pqrstu"], 2),
    }
)
DESIGNS = {
    "paired": ({"condition": "arm", "subject": "person"}, ["post vs pre"]),
    "unpaired": ({"condition": "arm", "subject": "person", "unpaired": True}, ["post vs pre"]),
    "adjusted": ({"condition": "arm", "adjust": ["age", "sex"]}, ["post vs pre"]),
    "slope": ({"condition": "age"}, ["age"]),
    "joint": ({"condition": "dose", "control": "low"}, ["high vs low", "mid vs low", "dose (joint)"]),
    "case": ({"condition": "dose", "control": "low", "case": "mid"}, ["mid vs low"]),
    "contrast": ({"condition": "dose", "contrast": "high - mid"}, ["high - mid"]),
    "interaction": ({"condition": "arm", "formula": "~ arm * sex"}, ["arm[post]", "arm[post]:sex[m]"]),
    "nested": ({"condition": "arm", "formula": "~ arm + (1|pool)"}, ["post vs pre"]),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_every_design_is_tested_drawn_and_saved(name, tmp_path):
    options, contrasts = DESIGNS[name]
    bulk = TISSUE.bulk(12)[0]
    bulk["sample12"] = 0
    result = gw.deconvolve(bulk, panel(), samples=SHEET, **options)
    assert list(result.comparisons["contrast"].unique()) == contrasts
    assert result.comparisons["pvalue"].between(0, 1).all()
    assert ("Paired design" in repr(result)) == (name == "paired")
    assert result.random_batches == (("pool",) if name == "nested" else ())
    gw.plot.fractions(result, cell_types="type1")
    result.save(tmp_path / "out")
    assert repr(gw.load(tmp_path / "out")) == repr(result)


def test_a_hopeless_design_is_refused_before_the_fit(monkeypatch):
    monkeypatch.setattr("genewinnow.bulk.mixture.cohorts.fit_mixture", None)
    bulk = TISSUE.bulk(12)[0]
    with pytest.raises(gw.InputError, match="confounded"):
        gw.deconvolve(bulk, panel(), samples=SHEET, condition="arm", adjust="pool")
    with pytest.raises(gw.InputError, match="needs both a sheet"):
        gw.deconvolve(bulk, panel(), subject="person")
    bulk.iloc[:, 1:6] = 0
    with pytest.raises(gw.InputError, match="'pre' has 1"):
        gw.deconvolve(bulk, panel(), samples=SHEET, condition="arm")


def test_exact_labels_keep_types_and_groups_apart():
    cells = TISSUE.cells()
    cells.obs["cell_type"] = cells.obs["cell_type"].replace({"type2": "TYPE1"})
    with pytest.raises(gw.InputError, match="exact"):
        gw.select_panel(cells, cell_type="cell_type")
    sheet = SHEET.assign(arm=np.repeat(["b", "B"], 6))
    options = {"cell_type": "cell_type", "condition": "arm", "control": "b", "exact_labels": True}
    result = gw.deconvolve(TISSUE.bulk(12)[0], cells, samples=sheet, **options)
    assert {"type1", "TYPE1"} <= set(result.comparisons.query("contrast == 'B vs b'")["cell_type"])
