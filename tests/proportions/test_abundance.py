"""Which cell types became more or less common: planted truth, every kind of input, and the result."""

import json
from dataclasses import replace
from functools import cache

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from odd_text import NAMES
from scipy import stats
from support import ROLES, shared_file, write

import genewinnow as gw
from genewinnow.design.question import Question
from genewinnow.design.samples import read_samples
from genewinnow.proportions import model
from genewinnow.proportions.settings import Settings
from genewinnow.proportions.tabulate import compare_types
from genewinnow.stats.compare import compare

MEANS = np.array([900, 400, 300, 150, 100, 60, 30, 12.0])
IS_CASE = np.arange(16) >= 8


def draw(seed=0, fall=1.0, spread=0.25, depth=1.0, means=MEANS, is_case=IS_CASE):
    """Samples × types. Cases have `fall` times the first type, `spread` and `depth`."""
    rng = np.random.default_rng(seed)
    case = is_case[:, None]
    noise = rng.normal(0, np.where(case, spread, 0.25), (len(case), len(means)))
    rates = means * np.exp(noise + rng.normal(0, 0.3, case.shape)) * np.where(case, depth, 1)
    rates[is_case, 0] *= fall
    return rng.poisson(rates)


def long(counts, is_case=IS_CASE, **columns):
    table = pd.DataFrame(counts).add_prefix("t")
    labels = {
        "donor": [f"d{at}" for at in range(len(table))],
        "condition": np.where(is_case, "case", "control"),
    }
    labels |= columns
    return table.assign(**labels).melt(list(labels), var_name="cell_type", value_name="n_cells")


def as_cells(table):
    cells = table.loc[table.index.repeat(table["n_cells"])].drop(columns="n_cells")
    return cells.set_axis([f"c{at}" for at in range(len(cells))])


def run(data, **options):
    return gw.differential_abundance(data, **(ROLES | {"cell_type": "cell_type"} | options))


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.types, expected.types, rtol=1e-9)
    pd.testing.assert_frame_equal(found.samples, expected.samples)


@cache
def table():
    return long(draw(fall=0.25, means=MEANS / 4), age=np.arange(16) * 7 % 16 + 30.5, run=["a", "b"] * 8)


@cache
def result():
    return run(table())


def changes(counts, is_case=IS_CASE):
    each = np.arange(len(counts))
    cohort = model.Cohort(counts, np.c_[np.ones(len(each)), is_case], each, np.ones(len(each)), each)
    return model.estimate_changes(cohort, np.array([0.0, 1]))


@pytest.mark.parametrize("n_types", [3, 8])
def test_types_that_grow_only_because_another_shrank_are_not_called(n_types):
    found = run(long(draw(fall=0.125, means=MEANS[:n_types])))
    first, others = found.types.iloc[0], found.types.iloc[1:]
    assert (others["mean_share_case"] > 1.3 * others["mean_share_control"]).all()
    assert list(found.calls["cell_type"]) == ["t0"]
    assert first["ci_low"] < -3 < first["ci_high"] < -2
    assert first["reference_weight"] < 0.05
    assert "Less common: 't0'. Changes are relative to the steady types" in repr(found)


def test_a_named_reference_gives_the_mean_log_ratio():
    counts = draw(fall=0.25, means=MEANS * 1000)
    found = run(long(counts), reference_type="t0")
    ratios = np.log2(counts[:, 1:] / counts[:, :1])
    np.testing.assert_allclose(found.types["log2fc"][1:], ratios[8:].mean(0) - ratios[:8].mean(0), atol=0.06)
    assert list(found.types["status"][:2]) == ["reference", "tested"]
    assert set(found.calls["relative_to"]) == {"t0"}
    assert len(found.calls) == 7


def test_of_two_types_the_commoner_is_the_reference():
    found = run(long(draw(fall=4, means=np.array([20, 400.0]))))
    assert list(found.types["status"]) == ["tested", "reference"]
    assert found.types["log2fc"][0] == pytest.approx(2, abs=0.5)
    assert "cannot be told" in repr(found)


@pytest.mark.parametrize(
    "trouble",
    [{}, {"depth": 0.03}, {"spread": 0.7, "is_case": np.arange(26) >= 20}],
    ids=["plain", "shallow cases with zeros", "a small and variable group"],
)
def test_null_pvalues_are_not_too_small(trouble):
    is_case = trouble.get("is_case", IS_CASE)
    pvalues = np.array([changes(draw(seed, **trouble), is_case).pvalue for seed in range(40)])
    assert (pvalues < 0.05).mean() < 0.08
    assert (pvalues < 0.5).mean() > 0.35


def test_pairs_cancel_their_donors():
    rng = np.random.default_rng(1)
    own = np.tile(rng.lognormal(0, 1, (8, len(MEANS))), (2, 1))
    counts = rng.binomial(draw(fall=0.4, means=MEANS * 200), own / own.max() / 2)
    paired = long(counts, donor=np.tile(np.arange(8), 2))
    assert list(run(paired).calls["cell_type"]) == ["t0"]
    assert run(paired, unpaired=True).calls.empty


def test_a_covariate_takes_its_own_effect():
    is_old = np.resize([True, False, False, False], 16) ^ IS_CASE
    counts = draw(means=MEANS * 10)
    counts[is_old, 1] *= 6
    data = long(counts, old=is_old)
    assert run(data).types["log2fc"][1] > 0.8
    assert abs(run(data, covariates="old").types["log2fc"][1]) < 0.4


def test_a_property_of_cells_does_not_explain_the_change_away():
    cells = as_cells(table())
    cells["mito"] = (cells["cell_type"] == "t0") + np.random.default_rng(0).normal(0, 0.1, len(cells))
    found = run(cells, covariates="mito")
    assert_same(found, result())
    assert "'mito' is not adjusted for" in repr(found)


def test_another_group_does_not_move_a_contrast():
    third = long(draw(5, spread=1), condition="other", donor=[f"x{at}" for at in range(16)])
    types = run(pd.concat([table(), third])).types.set_index("contrast")
    np.testing.assert_allclose(types.loc["case vs control", "pvalue"], result().types["pvalue"])
    assert types.loc["condition (joint)", "padj"].iloc[0] < 0.01


def test_every_type_and_sample_has_a_result_or_a_reason():
    counts = np.c_[draw(), np.zeros(16), np.eye(16)[3] * 500, np.ones(16), IS_CASE * 40].astype(int)
    counts[0] = 0
    counts[1] = np.eye(12)[0] * 5
    found = run(long(counts))
    assert list(found.types["status"][7:]) == [
        *("tested", "fewer than 20 cells", "found in only one donor", "fewer than 20 cells", "tested")
    ]
    assert list(found.calls["cell_type"]) == ["t11"]
    assert np.isfinite(found.calls["ci_high"]).all()
    assert list(found.samples.query("status != 'used'")["donor"].unique()) == ["d0", "d1"]
    assert found.samples["n_cells"].sum() == counts.sum()


def test_equal_counts_give_no_call_and_no_missing_value():
    types = run(long(np.tile([50, 30, 20], (16, 1)))).types
    np.testing.assert_allclose(types["pvalue"], 1, atol=1e-6)


def test_every_form_of_input_gives_one_result(tmp_path):
    options = {"covariates": "age", "batch": "run"}
    expected = run(table(), **options)
    cells = as_cells(table())
    sheet = table().drop_duplicates("donor")[["donor", "condition", "age", "run"]]
    wide = table().pivot(index="donor", columns="cell_type", values="n_cells").add_prefix("n:")
    crossed = table().groupby(["donor", "condition", "cell_type"])["n_cells"].sum().unstack("condition")
    crossed = crossed.fillna(0).stack().reset_index(name="n_cells")
    cells.to_csv(tmp_path / "cells.csv")
    table().to_csv(tmp_path / "numbers.tsv", sep="\t", index=False)
    forms = [
        (cells, {}),
        (cells.assign(n_cells=cells.groupby("donor")["age"].transform("size")), {}),
        (table().query("n_cells > 0").sample(frac=1, random_state=0), {}),
        (ad.AnnData(obs=cells), {}),
        (ad.AnnData(obs=cells[["donor", "cell_type"]]), {"metadata": sheet}),
        (tmp_path / "cells.csv", {}),
        (tmp_path / "numbers.tsv", {}),
        (crossed, {"metadata": sheet.drop(columns="condition")}),
        (wide, {"cell_type": None, "type_columns": "n:*", "metadata": sheet}),
    ]
    for data, more in forms:
        assert_same(run(data, **options | more), expected)


def test_files_of_cells_need_no_readable_matrix(tmp_path):
    cells = as_cells(table())
    files = []
    for arm, obs in cells.groupby("condition"):
        data = ad.AnnData(np.zeros((len(obs), 2)), obs.drop(columns="condition"))
        files.append(write(data, tmp_path / f"{arm}.h5ad"))
        with h5py.File(files[-1], "a") as file:
            del file["X"]
            file.create_group("X")
    found = run(files, metadata=pd.DataFrame({"file": files, "condition": ["case", "control"]}).astype(str))
    assert_same(found, result())
    assert "Counts come" not in repr(found)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda t: t.rename(columns={"n_cells": "Freq"}), {}, "no column 'n_cells'"),
        (lambda t: t.assign(n_cells=t["n_cells"] / 7), {}, "whole number"),
        (lambda t: t, {"cell_type": None}, "Name the column of cell types"),
        (lambda t: t, {"cell_type": None, "type_columns": "*"}, "'age'.* does not hold a whole number"),
        (lambda t: t, {"reference_type": "T0"}, "Did you mean 't0'"),
        (lambda t: t, {"where": "cell_type=t0"}, "two cell types"),
        (lambda t: t, {"where": ["donor=d0", "donor=d1", "donor=d9"]}, "too few donors"),
        (lambda t: t.iloc[:-14], {"reference_type": "t7"}, "too rare"),
        (lambda t: t.iloc[:0], {}, "has no rows"),
    ],
)
def test_faults_name_their_cause(change, options, words):
    with pytest.raises(gw.InputError, match=words):
        run(change(table()), **options)


def test_the_stage_equals_the_call_and_gives_reasons_where_the_call_refuses():
    cells = as_cells(table())
    question = Question(**ROLES, cell_type="cell_type")

    def stage(obs, **changes):
        asked = replace(question, **changes)
        return compare_types(read_samples(obs, asked), asked, Settings())

    assert_same(stage(cells), result())
    for found, words in (
        (stage(cells.assign(site=cells["condition"]), covariates=("site",)), "confounded"),
        (stage(table().drop(columns="n_cells"), summed=True), "n_cells"),
        (stage(cells.assign(cell_type="one")), "two cell types"),
    ):
        assert found.types["status"].str.contains(words).all()
        assert "Not tested" in repr(found)


def test_odd_names_are_saved_loaded_drawn_and_annotated(tmp_path):
    data = table().replace({f"t{at}": NAMES[at] for at in range(8)} | {"case": "a/b"})
    found = run(data)
    found.types.sort_values("padj", ascending=False, inplace=True)
    found.save(tmp_path / "out")
    loaded = gw.load(tmp_path / "out")
    assert_same(loaded, found.in_order())
    assert "</script><b>" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert gw.plot.type_changes(loaded).axes[0].has_data()
    cells = ad.AnnData(obs=as_cells(data))
    loaded.annotate(cells)
    back = ad.read_h5ad(write(cells, tmp_path / "cells.h5ad"))
    assert set(back.obs.query("proportions_padj <= 0.05")["cell_type"]) == {NAMES[0]}
    assert len(back.uns["proportions"]["types"]) == 8


def test_a_plot_shows_each_samples_share():
    [axes] = gw.plot.type_shares(result(), "t0").axes
    drawn = np.concatenate([each.get_offsets()[:, 1] for each in axes.collections])
    assert np.isin(result().samples.query("cell_type == 't0'")["share"], drawn).all()
    with pytest.raises(gw.InputError, match="not a cell type"):
        gw.plot.type_shares(result(), "absent")


def test_the_command_writes_the_same_table(command, tmp_path):
    table().to_csv(tmp_path / "n.csv", index=False)
    line = (
        "proportions n.csv --donor donor --condition condition --control control --cell-type cell_type -o out"
    )
    assert "Less common: 't0'" in command(*line.split()).err
    written = pd.read_csv(tmp_path / "out" / "types.tsv", sep="\t")
    np.testing.assert_allclose(written["pvalue"], result().types["pvalue"], rtol=1e-4)
    assert (
        json.loads((tmp_path / "out" / "run.json").read_text())["input"]["n_cells"]
        == table()["n_cells"].sum()
    )


def test_pooled_and_weighted_comparisons_are_the_textbook_ones():
    rng = np.random.default_rng(0)
    values, precision, is_case = rng.normal(size=(12, 3)), rng.uniform(1, 5, 12), np.arange(12) >= 8
    design = np.c_[np.ones(12), is_case], np.arange(12), np.array([0.0, 1])
    student = stats.ttest_ind(values[is_case], values[~is_case])
    np.testing.assert_allclose(compare(values, *design, pooled=True).pvalue, student.pvalue)
    root = np.sqrt(precision)[:, None]
    coefficients, squares, *_ = np.linalg.lstsq(design[0] * root, values * root, rcond=None)
    variance = squares / 10 * np.linalg.inv(design[0].T @ (design[0] * root**2))[1, 1]
    weighted = compare(values, *design, precision, pooled=True)
    np.testing.assert_allclose([weighted.effect, weighted.se**2], [coefficients[1], variance])


@pytest.mark.parametrize(
    ("name", "control", "contrast", "kind", "sign"),
    [
        ("perez2022_lupus", "Healthy", "SLE vs Healthy", "T4", -1),
        ("haber2017_intestine", "Control", "Salm vs Control", "Enterocyte", 1),
    ],
)
def test_known_changes_are_found(name, control, contrast, kind, sign):
    found = run(shared_file(f"proportions/{name}.tsv"), control=control, cell_type=None, type_columns="n:*")
    assert np.sign(found.calls.set_index(["contrast", "cell_type"])["log2fc"][contrast, kind]) == sign


def test_a_screen_gets_a_reason_and_a_page(tmp_path):
    guides = ["control", *(f"g{at}" for at in range(15))]
    data = pd.concat(long(draw(seed), condition=guides, donor=f"r{seed}") for seed in range(3))
    question = Question(**ROLES, cell_type="cell_type", summed=True)
    found = compare_types(read_samples(data, question, takes_screens=True), question, Settings())
    assert found.types["status"].str.contains("screen").sum() == len(MEANS)
    found.save(tmp_path / "out")
    assert set(run(data, case="g3").types["status"]) == {"tested"}


def test_a_group_of_one_donor_leaves_the_others_their_tests():
    lone = long(draw(5)[:1], [True], condition="lone", donor="x")
    statuses = run(pd.concat([table(), lone])).types.groupby("contrast")["status"].first()
    assert statuses["case vs control"] == statuses["condition (joint)"] == "tested"
    assert "too few donors" in statuses["lone vs control"]


def test_the_reference_is_named_as_it_was_used():
    counts = draw(means=np.full(9, 500.0), spread=0.1)
    apart = run(long(np.round(counts * np.exp(np.outer(IS_CASE, np.linspace(-1.5, 1.5, 9)))).astype(int)))
    assert set(apart.types["relative_to"]) == {"the middle of all types"}
    assert "relative to the middle of all types" in repr(apart)
    assert "steady" not in repr(apart)
    assert gw.plot.type_changes(apart).axes[0].get_xlabel().endswith("the middle of all types")
    assert set(result().types["relative_to"]) == {"the steady types"}


def test_a_slope_is_drawn_per_unit():
    by_age = run(table(), condition="age", control=None)
    assert "per unit" in gw.plot.type_changes(by_age).axes[0].get_xlabel()
    assert "per unit" not in gw.plot.type_changes(result()).axes[0].get_xlabel()
