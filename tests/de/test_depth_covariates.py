"""A covariate that only measures depth is left out, and no other."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import analyse, assert_same, cohort, said, shared_file, typed_cohort

LEFT_OUT = "'x' is left out: it only measures sequencing depth"


def totals(cells: ad.AnnData) -> np.ndarray:
    return np.asarray(cells.X.sum(axis=1), dtype=float).ravel()


@pytest.mark.parametrize(
    "measure", [totals, lambda cells: np.log(totals(cells)), lambda cells: cells.X.getnnz(axis=1).astype(str)]
)
def test_a_measure_of_depth_changes_nothing(measure):
    cells = typed_cohort()
    cells.obs["x"] = measure(cells)
    result = analyse(cells, covariates="x", cell_type="cell_type")
    assert LEFT_OUT in said(result)
    assert_same(result, analyse(cells, cell_type="cell_type"))


@pytest.mark.parametrize("rest", ["condition", "condition * `the sex`", "0 + condition + {np.sqrt(age) + 1}"])
def test_it_is_taken_out_of_a_formula(rest):
    cells = cohort(age=[31, 45, 52, 38, 60, 33, 47, 58, 41, 36], **{"the sex": list("FM") * 5})
    cells.obs["x"] = totals(cells)
    result = analyse(cells, formula=f"~ {rest} + log(x)")
    assert LEFT_OUT in said(result)
    assert_same(result, analyse(cells, formula=f"~ {rest}"))


def test_it_stays_where_it_is_tested_or_published():
    cells = cohort()
    cells.obs["x"] = totals(cells)
    assert "kept because it is tested" in said(analyse(cells, covariates="x", contrast="x"))
    assert "x" in analyse(cells, covariates="x", method="published", k=2).census.columns.names


def test_real_cells_cut_to_few_genes():
    cells = ad.read_h5ad(shared_file("cells/velmeshev2019_asd.h5ad"))
    cells.obs["x"] = cells.X.getnnz(axis=1)
    cells.obs["malat1"] = totals(cells[:, "MALAT1"]) / totals(cells)
    result = analyse(cells[:, ::30], covariates=["x", "malat1"], cell_type="cell_type")
    assert LEFT_OUT in said(result)
    assert result.question.covariates == ("malat1",)


def test_few_samples_need_strong_evidence():
    rng, depth = np.random.default_rng(0), np.array([1, 1.3, 2, 3, 1.1, 1.6, 2.2, 4])
    obs = pd.DataFrame({"donor": list("abcdefgh"), "condition": ["control"] * 4 + ["case"] * 4})
    rows = ad.AnnData(rng.poisson(np.outer(depth, rng.gamma(2, 100, 200))), obs.set_axis(list("abcdefgh")))
    rows.obs["x"] = np.log10(totals(rows))
    rows.obs["age"] = [30, 41, 45, 60, 33, 38, 55, 58]  # in the order of depth, by chance
    result = analyse(rows, summed=True, covariates=["x", "age"])
    assert LEFT_OUT in said(result)
    assert result.question.covariates == ("age",)
