"""What `de` hands to other tools, and what `annotate` leaves out."""

from dataclasses import replace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from plot.cases import case
from support import analyse, cohort, simulate, typed_cohort

import genewinnow as gw


def read_ranks(path):
    return pd.read_csv(path, sep="\t", header=None, index_col=0)[1]


def test_a_rank_file_has_each_tested_gene_in_order(tmp_path):
    result = case("types")
    paths = result.write_rnk(tmp_path / "new" / "ranks")
    assert [path.name for path in paths] == ["B_case_vs_control.rnk", "CD4+_T_NK_case_vs_control.rnk"]
    expected = result.tested_genes("B").set_index("symbol")["statistic"].sort_values(ascending=False)
    ranks = read_ranks(paths[0])
    assert list(ranks.index) == list(expected.index)
    np.testing.assert_allclose(ranks, expected, rtol=1e-9)
    result.save(tmp_path / "out", report=False, ranks=True)
    assert (tmp_path / "out" / paths[0].name).read_bytes() == paths[0].read_bytes()
    result.save(tmp_path / "out", report=False, overwrite=True)
    assert not list((tmp_path / "out").glob("*.rnk"))
    with pytest.raises(gw.InputError, match="cannot be written"):
        result.write_rnk(paths[0])


def test_alike_names_get_files_of_their_own_and_a_repeated_symbol_its_strongest_gene(tmp_path):
    cells = typed_cohort(("T/NK", "t nk"))
    cells.var["gene_symbols"] = ["TWIN", "TWIN", "=1+1", *cells.var_names[3:]]
    cells.var_names = [f"ENSG{number:011}" for number in range(cells.n_vars)]
    result = analyse(cells, cell_type="cell_type")
    paths = result.write_rnk(tmp_path, "log2fc")
    assert len({path.name.lower() for path in paths}) == 2
    twins = result.tested_genes("T/NK").query("symbol == 'TWIN'").sort_values("mean_count")
    ranks = read_ranks(paths[0])
    assert len(twins) == 2 and ranks["TWIN"] == pytest.approx(twins["log2fc"].iloc[-1])
    assert "'=1+1" in ranks


def test_the_matrix_holds_the_genes_that_every_row_tested():
    cells = typed_cohort()
    counts = cells.X.toarray()
    counts[(cells.obs["cell_type"] == "T").to_numpy(), 5] = 0
    result = analyse(ad.AnnData(counts, cells.obs, cells.var), cell_type="cell_type")
    both, alone = result.to_decoupler(), result.to_decoupler("log2fc", cell_type="B")
    assert set(both.columns) == set(result.tested_genes("B")["gene"]) & set(result.tested_genes("T")["gene"])
    assert cells.var_names[5] in alone.columns.difference(both.columns)
    for matrix, name, column in ((both, "T", "statistic"), (alone, "B", "log2fc")):
        expected = result.tested_genes(name).set_index("gene")[column]
        np.testing.assert_array_equal(matrix.loc[name], expected[matrix.columns])
    with pytest.raises(gw.InputError, match="'C' is not a cell type"):
        result.to_decoupler(cell_type="C")
    with pytest.raises(gw.InputError, match="'padj' is not a column that ranks"):
        result.to_decoupler("padj")


def test_joint_tests_rank_nothing():
    result = case("levels")
    assert sorted(result.to_decoupler().index) == ["high vs control", "low vs control"]
    with pytest.raises(gw.InputError, match="not a contrast with fold changes"):
        result.to_decoupler(contrast="condition (joint)")


def test_the_sheet_is_saved_with_the_counts_in_their_order(tmp_path):
    result = case("paired")
    result.save(tmp_path, report=False, counts=True)
    counts = pd.read_csv(tmp_path / "donor_counts.tsv", sep="\t", index_col=0)
    sheet = pd.read_csv(tmp_path / "sample_sheet.tsv", sep="\t", index_col=0)
    assert list(sheet.index) == list(counts.columns)
    assert list(sheet["donor"] + "|" + sheet["condition"]) == [name[4:] for name in sheet.index]
    assert result.sample_sheet()["condition"].cat.categories[0] == "control"


def test_the_sheet_of_an_older_result_says_that_it_lacks_the_covariates():
    result = case("esvd")
    with pytest.warns(UserWarning, match="kept no covariates"):
        replace(result, census=replace(result.census, covariates=None)).sample_sheet()


def test_only_a_fit_to_most_cells_is_annotated_unasked():
    cells = typed_cohort()
    cells.obs["cell_type"] = np.where(np.arange(cells.n_obs) % 3, "B", "T")
    result = analyse(cells, cell_type="cell_type", method="esvd")
    result.annotate(cells)
    assert [name for name in cells.obsm if "de" in name] == ["X_de_B"]
    shared = result.all_genes("T", "case vs control")["padj_shared"]
    assert shared.notna().any()
    np.testing.assert_array_equal(cells.var["de_T_case vs control_padj_shared"], shared)
    result.annotate(cells, embeddings=True)
    assert [name for name in cells.obsm if "de" in name] == ["X_de_B", "X_de_T"]


def test_each_contrast_of_several_types_has_its_rankings():
    columns = {"donor": [f"d{number}" for number in range(9)], "condition": ["control", "low", "high"] * 3}
    cells = simulate(columns, a="condition == 'high'")
    cells.obs["cell_type"] = ["B", "T"] * (cells.n_obs // 2)
    result = analyse(cells, cell_type="cell_type")
    result.annotate(cells)
    for contrast in ("low vs control", "high vs control"):
        best = result.tested_genes("T", contrast).nlargest(1, "statistic")["gene"].item()
        assert cells.uns[f"de_{contrast}"]["names"]["T"][0] == best


def test_rankings_of_oddly_named_types_are_written_as_zarr(tmp_path):
    cells = typed_cohort(("1: γδ T", "1_ γδ T"))
    cells.var = pd.DataFrame(index=[f"γ{number}" for number in range(cells.n_vars)])
    analyse(cells, cell_type="cell_type").annotate(cells)
    cells.write_zarr(tmp_path / "cells.zarr")
    back = ad.read_zarr(tmp_path / "cells.zarr")
    assert set(back.uns["de"]["names"].dtype.names) == set(back.obs["de_group"]) == {"1_ γδ T_", "1_ γδ T"}
    assert set(back.uns["de"]["names"]["1_ γδ T"]) == set(cells.var_names)


def test_a_notebook_shows_the_answer_then_the_calls_then_the_notes():
    result = analyse(cohort())
    html = result._repr_html_()
    places = [
        html.index(text) for text in ("case vs control:", result.calls["gene"].iloc[0] + "</td>", "<li>")
    ]
    assert places == sorted(places)
    assert html.count("<li>") == len(result.notes)


def test_the_sheet_has_each_samples_covariates_and_batches():
    cells = cohort()
    number = pd.factorize(cells.obs["donor"])[0]
    cells.obs["age"] = 30.5 + (number * 7) % 11
    cells.obs["status"] = np.random.default_rng(0).normal(size=cells.n_obs)  # a name that the sheet has
    cells.obs["lane"] = np.random.default_rng(1).choice(["x", "y"], cells.n_obs)
    sheet = (
        analyse(cells, covariates=["sex", "age", "status"], batch="lane").sample_sheet().set_index("donor")
    )
    by_donor = cells.obs.assign(in_y=cells.obs["lane"] == "y").groupby(cells.obs["donor"].astype(str))
    assert sheet["sex"].to_dict() == by_donor["sex"].first().to_dict()
    for column, source in {"age": "age", "covariate_status": "status", "lane[y]": "in_y"}.items():
        np.testing.assert_allclose(sheet[column], by_donor[source].mean()[sheet.index])


def test_a_masked_sheet_names_no_donor_in_a_batch(tmp_path):
    cells = cohort()
    donors = list(cells.obs["donor"].unique())
    cells.obs["pool"] = np.array([f"with {donors[0]}", "other"])[pd.factorize(cells.obs["donor"])[0] % 2]
    analyse(cells, batch="pool").save(tmp_path / "out", report=False, counts=True, mask_donors=True)
    text = (tmp_path / "out" / "sample_sheet.tsv").read_text()
    assert "\tother" in text
    assert not any(donor in text for donor in donors)
    assert gw.load(tmp_path / "out").sample_sheet()["pool"].nunique() == 2
