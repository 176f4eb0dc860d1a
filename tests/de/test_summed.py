"""Pseudobulk and bulk counts get the donor test, and nothing that needs single cells."""

import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import (
    ROLES,
    analyse,
    assert_identical,
    assert_recovers,
    assert_same,
    cohort,
    paired_cohort,
    refusal,
    said,
    shared_file,
    simulate,
    typed_cohort,
    with_matrix,
    write,
)
from typed_sums import analyse_sums, patterned, typed_sums

import genewinnow as gw
from genewinnow.de.page.methods import describe_methods


def summed(cells: ad.AnnData, *more: str, n_cells: bool = False) -> ad.AnnData:
    groups = cells.obs.groupby(["donor", "condition", *more], observed=True)
    counts = pd.DataFrame(cells.X.toarray()).groupby(groups.ngroup().to_numpy()).sum().to_numpy(dtype=float)
    obs = groups.size().reset_index(name="n_cells").rename(index="s{}".format)
    return ad.AnnData(counts, obs if n_cells else obs.drop(columns="n_cells"), cells.var)


def as_table(rows: ad.AnnData) -> tuple[pd.DataFrame, pd.DataFrame]:
    return rows.to_df().T.rename_axis("gene"), rows.obs.rename_axis("sample").reset_index()


def visits(n_visits: int) -> ad.AnnData:
    donor, visit = np.divmod(np.arange(8 * n_visits), n_visits)
    columns = {"donor": donor, "condition": np.where(donor < 4, "control", "case"), "visit": visit}
    return summed(simulate(columns, true_log2fc="condition == 'case'"), "visit")


@pytest.mark.parametrize("make", [cohort, paired_cohort])
def test_sums_agree_with_their_cells(make):
    cells = make()
    expected, result = analyse(cells), analyse(summed(cells, n_cells=True), summed=True)
    np.testing.assert_allclose(result.genes["mean_count"], expected.genes["mean_count"])
    np.testing.assert_allclose(result.genes["log2fc"], expected.genes["log2fc"], atol=0.25)
    assert result.genes["statistic"].corr(expected.genes["statistic"]) > 0.98
    pd.testing.assert_series_equal(result.donors["n_cells"], expected.donors["n_cells"])
    assert (result.cell_type().cohort.overdispersion == 1).all()


@pytest.mark.parametrize("fractional", [False, True])
def test_tables_and_anndata_give_one_result(fractional, tmp_path):
    rows = summed(cohort())
    if fractional:
        rows.X = (rows.X * np.random.default_rng(0).uniform(0.9, 1.1, rows.shape)).round(2)
    table, sheet = as_table(rows)
    table.to_csv(tmp_path / "counts.tsv", sep="\t")
    sheet[::-1].to_csv(tmp_path / "sheet.csv", index=False)
    expected = analyse(rows, summed=True, checks=True)
    assert_recovers(expected, rows.var["true_log2fc"])
    for data, metadata in [
        (table, sheet),
        (table, rows.obs),
        (tmp_path / "counts.tsv", tmp_path / "sheet.csv"),
        (write(rows, tmp_path / "rows.h5ad"), None),
        (ad.AnnData(rows.to_df()), sheet),
    ]:
        assert_identical(analyse(data, summed=True, metadata=metadata, checks=True), expected)


def test_a_file_for_each_sample(tmp_path):
    rows = summed(cohort())
    table, sheet = as_table(rows)
    for name in table:
        table[name].to_csv(tmp_path / f"{name}.txt", sep="\t", header=False)
    result = analyse(sorted(tmp_path.iterdir()), summed=True, metadata=sheet)
    assert_same(result, analyse(rows, summed=True))


def test_without_n_cells_nothing_claims_any(tmp_path):
    rows = summed(cohort())
    result = gw.differential_expression(rows, **ROLES, summed=True)
    assert result.settings.method == "pseudobulk"
    assert result.summary["n_cells"].isna().all()
    assert result.donors["n_cells"].isna().all()
    np.testing.assert_allclose(result.genes["mean_count"], rows.X.mean(axis=0))
    assert "10 donors and 10 samples" in repr(result)
    assert "cell" not in repr(result) + describe_methods(result)[0]
    result.save(tmp_path / "out", counts=True)
    assert "The input has 10 samples" in (tmp_path / "out" / "report.html").read_text()
    assert "n_cells" not in json.loads((tmp_path / "out" / "run.json").read_text())["input"]
    assert_identical(gw.load(tmp_path / "out").retest(), result)
    result.annotate(rows)
    np.testing.assert_array_equal(rows.var["de_padj"], result.genes["padj"])
    for plot in (gw.plot.volcano, gw.plot.donor_map, gw.plot.detectable_change, gw.plot.shuffles):
        plot(result)
    gw.plot.gene(result, rows.var_names[0])
    with pytest.raises(gw.InputError, match="summed rows have none"):
        gw.plot.convergence(result)


def test_n_cells_brings_the_limits_on_cells():
    rows = summed(cohort(), n_cells=True)
    rows.obs.loc["s0", "n_cells"] = 2
    result = analyse(rows, summed=True)
    assert (result.donors["status"] == "fewer than 3 cells").sum() == 1
    assert result.summary["n_cells"][0] == rows.obs["n_cells"].sum() - 2
    rows.obs["n_cells"] = rows.obs["n_cells"].where(rows.obs_names != "s3")
    assert "no whole number of cells for 's3'" in refusal(rows, summed=True)


@pytest.mark.parametrize("form", ["dense", "sparse", "file", "table"])
def test_deep_counts_stay_exact(form, tmp_path):
    rows = summed(cohort())
    rows.X = rows.X.astype(np.int64)
    rows.X[:, 0] = 2**25 + 1 + 2 * np.arange(10)
    compressed, (table, sheet) = with_matrix(rows, sparse.csr_matrix(rows.X)), as_table(rows)
    data = {
        "dense": rows,
        "sparse": compressed,
        "file": write(compressed, tmp_path / "a.h5ad"),
        "table": table,
    }
    result = analyse(data[form], summed=True, metadata=sheet)
    assert sorted(result.donor_counts().iloc[0]) == list(rows.X[:, 0])
    assert result.donors["total_count"].sum() == rows.X.sum()


def test_rows_of_a_donor_are_pooled_unless_kept_apart():
    rows = visits(3)
    pooled, apart = analyse(rows, summed=True), analyse(rows, summed=True, sample="visit")
    assert (len(pooled.donors), len(apart.donors)) == (8, 24)
    assert "24 rows share their donor" in said(pooled)
    assert_same(pooled, analyse(summed(with_matrix(rows, sparse.csr_matrix(rows.X))), summed=True))
    assert_recovers(apart, rows.var["true_log2fc"])


def test_designs_need_no_cells():
    rows = visits(6)
    rows.obs["quality"] = np.random.default_rng(0).normal(size=len(rows))
    truth = rows.var["true_log2fc"]
    assert_recovers(analyse(rows, summed=True, sample="visit", formula="~ condition + quality"), truth)
    assert_recovers(analyse(rows, summed=True, where={"visit": [0, 1]}, contrast="case - control"), truth)
    assert not analyse(rows, summed=True, covariates="quality").cell_type().cohort.within_rows.any()
    rows.obs["dose"] = (rows.obs["condition"] == "case") + 0.5
    assert_recovers(analyse(rows, summed=True, condition="dose", control=None), truth)


def test_every_sample_has_a_result_or_a_reason():
    rows = summed(cohort())
    rows.X = rows.X.copy()
    rows.X[1] = 0
    rows.X[2] *= 100  # as a cell, it would be an outlier
    table, sheet = as_table(rows)
    result = analyse(table, summed=True, metadata=sheet[:-1])
    assert "no row for 1 sample: 's9'" in said(result)
    assert "Dropped 1 sample with no counts: 's1'" in said(result)
    assert result.donors["status"].value_counts().to_dict() == {"used": 8, "no counts": 1}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x / x.sum(axis=1, keepdims=True) * 1e6, "TPM or CPM"),
        (lambda x: (x / x.sum(axis=1, keepdims=True) * 1e6).round(), "TPM or CPM"),
        (lambda x: x / x.sum(axis=1, keepdims=True) * 1e4, "normalised for depth"),
        (lambda x: x / x.mean(axis=1, keepdims=True) * np.geomspace(0.3, 100, x.shape[1]), "FPKM"),
        (lambda x: np.log2(x + 1), "log-transformed"),
    ],
)
def test_values_that_are_not_counts_are_refused(change, cause):
    rows = summed(cohort())
    rows.X = change(rows.X)
    table, sheet = as_table(rows)
    for message in (refusal(rows, summed=True), refusal(table, summed=True, metadata=sheet)):
        assert cause in message
        assert "counts or TPM" not in message


def test_what_summed_rows_cannot_do():
    rows = summed(cohort())
    table, sheet = as_table(rows)
    assert "fits single cells" in refusal(rows, summed=True, method="published")
    assert "sample sheet" in refusal(table, summed=True)
    assert "names the samples" in refusal(table.add_prefix("x"), summed=True, metadata=sheet)


def test_summed_rows_are_not_taken_for_cells(tmp_path):
    table, sheet = as_table(rows := summed(cohort()))
    table.to_csv(tmp_path / "counts.csv")
    by_type = summed(typed_cohort(tuple("ABCDEFGH")), "cell_type")
    for data in (rows, visits(4), visits(10), by_type, table, tmp_path / "counts.csv"):
        assert "--summed" in refusal(data)
    assert "--summed" in refusal(tmp_path / "counts.csv", metadata=sheet)


def test_deep_cells_are_cells():
    cells, rng = cohort(), np.random.default_rng(0)
    cells.X = rng.poisson(cells.X.toarray() * 300 + 2)
    cells.obs["cluster"] = rng.choice(list("abcdefghijkl"), len(cells))
    analyse(cells)
    # A plate gives each cell a place of its own, but such cells lack many abundant genes.
    cells.obs["well"] = cells.obs.groupby("donor", observed=True).cumcount()
    cells.X = cells.X * (rng.random(cells.shape) < 0.7)
    analyse(cells)


def test_cells_are_not_taken_for_sums():
    cells = cohort()
    assert "Leave out --summed" in refusal(cells, summed=True)
    cells.obs["barcode"] = cells.obs_names
    assert "tells cells apart" in refusal(cells, summed=True, donor="barcode")
    assert "If they are single cells" in said(analyse(cells[::4], summed=True))


def test_inspect_proposes_the_command(command, tmp_path):
    table, sheet = as_table(rows := summed(cohort()))
    table.to_csv(tmp_path / "counts.csv")
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    write(rows, tmp_path / "rows.h5ad")
    assert "de counts.csv --summed --metadata SHEET" in command("inspect", "counts.csv").out
    for data, metadata in [("rows.h5ad", None), ("counts.csv", "sheet.csv")]:
        found = gw.inspect(data, metadata=metadata)
        words = found.commands["line"][0].replace("\\\n", "").split()
        assert (found.kind, "--summed" in words) == ("samples", True)
        assert "10 donors and 10 samples" in command(*words[1:], "--no-report").err


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("samples/kuppe2022_heart_pb.h5ad", "samples"),
        ("samples/montgomery2010_lcl_bulk.h5ad", "samples"),
        ("tissue/islets/reference.h5ad", "cells"),
        ("tissue/ovarian/reference.h5ad", "cells"),
    ],
)
def test_real_rows_are_told_apart(name, kind):
    found = gw.inspect(shared_file(name))
    assert (found.kind, "--summed" in found.commands["line"][0]) == (kind, kind == "samples")


def test_an_arm_that_differs_widely_in_a_short_panel_is_kept():
    assert (analyse_sums(typed_sums(patterned(100))).donors["status"] == "used").all()
