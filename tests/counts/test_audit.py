"""What is refused in the first pass over the cells, and that each error's advice works."""

from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import CLEAR, analyse, assert_same, cohort, paired_cohort, refusal, with_matrix, write

import genewinnow as gw
from genewinnow.counts.kinds import why_not_counts
from genewinnow.io.cells import open_counts
from genewinnow.simulate import case_control


def per_10k(counts):
    return counts / counts.sum(axis=1, keepdims=True) * 1e4


CHANGES = {
    "log": (lambda counts: np.log1p(per_10k(counts)), "log-transformed"),
    "per 10k": (per_10k, "normalised for depth"),
    "binarised": (np.sign, "binarised"),
    "rounded logs": (lambda counts: np.round(np.log2(1 + counts)), "flattened"),
    "rounded CPM": (lambda counts: np.round(100 * per_10k(counts)), "and rounded"),
}


@cache
def hundred_donors():
    return case_control(50, 50, 12, CLEAR)


def with_one_donor(change, donor="donor37"):
    cells = hundred_donors()
    values = cells.X.toarray().astype(float)
    is_changed = (cells.obs["donor"] == donor).to_numpy()
    assert is_changed.any()
    values[is_changed] = change(values[is_changed])
    return with_matrix(cells, sparse.csr_matrix(values, dtype=np.float32))


@pytest.mark.parametrize("form", CHANGES)
def test_one_donor_among_a_hundred_is_found(form):
    change, words = CHANGES[form]
    message = refusal(with_one_donor(change))
    assert words in message
    assert "donor 'donor37'" in message


def test_every_analysis_sees_it_wherever_the_cells_lie(tmp_path):
    cells = with_one_donor(CHANGES["log"][0])
    cells = cells[np.random.default_rng(0).permutation(cells.n_obs)]
    path = write(cells, tmp_path / "cells.h5ad", compression="gzip")
    for run in (gw.find_programs, lambda data: gw.select_panel(data, cell_type="condition")):
        with pytest.raises(gw.InputError, match="log-transformed in some cells"):
            run(path)


def test_the_advice_on_one_donor_works():
    cells = with_one_donor(CHANGES["rounded CPM"][0])
    assert "pass --layer X" in refusal(cells)
    assert analyse(cells, layer="X").summary["n_donors"].item() == 100
    assert analyse(cells[cells.obs["donor"] != "donor37"]).summary["n_donors"].item() == 99


def test_one_corrected_donor_is_taken():
    cells = with_one_donor(lambda counts: counts * np.random.default_rng(0).beta(8, 1, counts.shape))
    assert analyse(cells).summary["n_donors"].item() == 100


@pytest.mark.parametrize("form", ["binarised", "rounded logs"])
def test_flattened_values_are_refused_even_by_name(form):
    change, words = CHANGES[form]
    cells = with_matrix(cohort(), change(cohort().X.toarray()))
    assert words in refusal(cells)
    assert words in refusal(cells, layer="X")


@pytest.mark.parametrize("form", ["log", "per 10k"])
@pytest.mark.parametrize("genes", [slice(12), slice(40, 55), slice(-30, None)])
def test_normalised_values_are_known_from_a_few_genes(form, genes):
    counts = cohort().X.toarray().astype(float)
    counts = counts[:, np.argsort(-counts.sum(axis=0))[:150]]
    assert why_not_counts(sparse.csr_matrix(counts[:, genes])) is None
    assert why_not_counts(sparse.csr_matrix(CHANGES[form][0](counts)[:, genes], dtype=np.float32))


@pytest.mark.parametrize("suffix", ["", " again"], ids=["as the same donors", "as other donors"])
def test_the_same_cells_twice(suffix, clean):
    again = cohort()[:30].copy()
    again.obs["donor"] = again.obs["donor"].astype(str) + suffix
    twice = ad.concat([cohort(), again], label="copy", index_unique="-")
    assert "twice: 30 cells have exactly the counts of another" in refusal(twice)
    assert_same(analyse(twice, where="copy=0"), clean)


def test_cells_of_a_few_counts_may_be_equal():
    cells = cohort()
    values = cells.X.toarray()
    values[::3] = np.arange(cells.n_vars) < 8
    assert analyse(with_matrix(cells, values)).genes["pvalue"].notna().any()


def test_binned_depth_is_no_donor():
    cells = hundred_donors().copy()
    cells.obs = cells.obs[["condition"]]
    cells.obs["bin"] = pd.qcut(np.ravel(cells.X.sum(axis=1)), 12, labels=False)
    assert "follows each cell's counts" in refusal(cells, donor="bin")


def with_one_visit(change):
    cells = paired_cohort()
    values = cells.X.toarray().astype(float)
    is_changed = (cells.obs["condition"] == "case").to_numpy()
    values[is_changed] = change(values[is_changed])
    return with_matrix(cells, sparse.csr_matrix(values, dtype=np.float32))


@pytest.mark.parametrize("form", ["binarised", "rounded logs"])
def test_a_group_that_cuts_across_donors_is_checked(form):
    change, words = CHANGES[form]
    source = open_counts(with_one_visit(change), metadata_keys=["donor"], groups=["condition"])
    with source as counts, pytest.raises(gw.InputError, match=f"{words}.*condition 'case'"):
        list(counts.map_blocks(lambda block: None))


def test_every_analysis_checks_its_conditions_or_batches():
    cells = with_one_visit(CHANGES["rounded logs"][0])
    assert "condition 'case'" in refusal(cells)
    with pytest.raises(gw.InputError, match=r"flattened.*condition 'case'"):
        gw.find_programs(cells, donor="donor", batch="condition")
    cells.obs["type"] = np.resize(["B", "T"], cells.n_obs)
    with pytest.raises(gw.InputError, match=r"flattened.*condition 'case'"):
        gw.select_panel(cells, cell_type="type", donor="donor", batch="condition")
