"""What changes with the size and the scale of a study must not change its answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import genewinnow as gw
from genewinnow.counts import sums
from genewinnow.de.fit.gradient import loss_and_gradients
from genewinnow.de.fit.tiles import CountTiles

OPTIONS = {"donor": "donor", "condition": "condition", "control": "control", "method": "pseudobulk"}


@pytest.fixture(scope="module")
def cells():
    cells = gw.simulate.case_control(n_cells=30, biology=gw.simulate.Biology(n_genes=300))
    cells.obs["cell_type"] = np.resize(["a", "b"], cells.n_obs)
    return cells


@pytest.mark.parametrize("method", ["pseudobulk", "esvd"])
def test_cell_types_side_by_side_give_the_same_tables(cells, method):
    options = OPTIONS | {"method": method, "cell_type": "cell_type"}
    one, two = (gw.differential_expression(cells, **options, threads=n) for n in (1, 2))
    pd.testing.assert_frame_equal(one.genes, two.genes, check_exact=True)
    pd.testing.assert_frame_equal(one.shuffles, two.shuffles)


def test_narrow_sums_give_the_same_pvalues(cells, monkeypatch):
    exact = gw.differential_expression(cells, **OPTIONS, checks=False)
    monkeypatch.setattr(sums, "_MOST_EXACT_SUMS", 0)
    narrow = gw.differential_expression(cells, **OPTIONS, checks=False)
    np.testing.assert_allclose(narrow.genes["pvalue"], exact.genes["pvalue"], rtol=1e-4)


def test_amplified_reads_let_in_no_gene_of_a_few_molecules(cells):
    molecules = np.random.default_rng(0).poisson(np.geomspace(0.002, 3, 300), cells.shape)
    totals = molecules.sum(axis=0)
    reads = cells.copy()
    reads.X = sparse.csr_matrix(300 * molecules, dtype=np.float32)
    reads.layers["reads"] = reads.X
    genes = gw.differential_expression(reads, **OPTIONS, layer="reads", checks=False).genes
    is_tested = genes.sort_values("gene_index")["pvalue"].notna().to_numpy()
    assert ((totals > 0) & (totals < 9)).sum() > 10
    assert not is_tested[totals < 9].any()
    assert is_tested[totals >= 11].all()


@pytest.mark.parametrize(("n_cells", "n_genes", "rank"), [(1, 3, 1), (449, 7, 5), (1280, 12, 9)])
def test_the_fits_gradients_are_those_of_dense_algebra(n_cells, n_genes, rank):
    rng = np.random.default_rng(0)
    cells, genes = (rng.normal(0, 0.8, (size, rank)).astype(np.float32) for size in (n_cells, n_genes))
    counts = rng.poisson(0.5, (n_cells, n_genes))
    loss, by_cell, by_gene = loss_and_gradients(CountTiles.of(sparse.csr_matrix(counts)), cells, genes)
    eta = cells.astype(float) @ genes.T
    residuals = np.exp(eta) - counts
    assert loss == pytest.approx((np.exp(eta) - counts * eta).sum(), rel=1e-5)
    np.testing.assert_allclose(by_cell, residuals @ genes, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(by_gene, residuals.T @ cells, rtol=1e-4, atol=1e-3)


def test_a_row_that_its_counts_leave_out_adds_nothing_to_the_overdispersion(cells):
    donor = cells.obs["donor"].iloc[0]
    is_own = (cells.obs["donor"] == donor).to_numpy()
    counts = sparse.csr_matrix(cells.X).toarray()
    counts[np.flatnonzero(is_own)[2:]] = 0  # by its labels it has cells enough
    counts[np.flatnonzero(is_own)[0], :50] += 20
    emptied = cells.copy()
    emptied.X = counts
    found, expected = (gw.differential_expression(own, **OPTIONS) for own in (emptied, cells[~is_own]))
    assert found.donors.set_index("donor").loc[donor, "status"].startswith("fewer than")
    np.testing.assert_allclose(found.genes["pvalue"], expected.genes["pvalue"], rtol=1e-5)
