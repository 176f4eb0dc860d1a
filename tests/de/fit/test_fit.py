from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, optimize, sparse
from statsmodels.genmod.families import Poisson
from statsmodels.genmod.generalized_linear_model import GLM
from support import analyse, as_counts, cohort

import genewinnow as gw
from genewinnow import FitSettings
from genewinnow.counts.sampling import draw_evenly
from genewinnow.de.fit.model import Factors, reparameterise
from genewinnow.de.fit.optimise import _Problem, optimise
from genewinnow.de.fit.project import Projection
from genewinnow.de.fit.start import start
from genewinnow.de.fit.tiles import CountTiles, read_tiles
from genewinnow.design.layout import CellCovariates

TIGHT = FitSettings(tolerance=1e-9, max_iterations=1000)


def planted(rank, n_cells=300, n_genes=120):
    """Poisson counts with cell states, a condition and a batch; their covariates; and the true loadings."""
    rng = np.random.default_rng(rank)
    arm, batch = rng.integers(2, size=(2, n_cells))
    loadings = rng.normal(0, 0.3, (n_genes, rank))
    eta = rng.normal(size=(n_cells, rank)) @ loadings.T + rng.normal(1, 0.5, n_genes)
    eta += np.column_stack([arm, batch]) @ rng.normal(0, 0.3, (2, n_genes)) + rng.normal(0, 0.3, (n_cells, 1))
    counts = rng.poisson(np.exp(eta))
    values = np.column_stack([np.ones(n_cells), np.log(counts.sum(axis=1)), arm, batch]).astype(np.float32)
    names = ("Intercept", "log depth", "arm", "batch")
    return counts, CellCovariates(values, names, np.arange(4) == 2, np.arange(4) == 3), loadings


def tiled(counts):
    return CountTiles.of(sparse.csr_matrix(counts))


def log_means(factors, covariates):
    cells = np.hstack([factors.scores, covariates.values], dtype=float)
    return cells @ np.hstack([factors.loadings, factors.coefficients]).T


def dense_objective(counts, factors, covariates, penalty):
    eta = log_means(factors, covariates)
    squares = sum((part.astype(float) ** 2).sum() for part in vars(factors).values())
    return (np.exp(eta) - counts * eta).sum() + penalty * squares


def fitted(counts, covariates, settings):
    tiles = tiled(counts)
    return optimise(tiles, covariates.values, start(tiles, covariates, settings), settings)


def test_objective_and_gradient_match_the_dense_formula():
    counts, covariates, _ = planted(2)
    rng = np.random.default_rng(0)
    factors = Factors(
        *(rng.normal(0, 0.1, size).astype(np.float32) for size in [(300, 2), (120, 2), (120, 4)])
    )
    problem = _Problem(tiled(counts), covariates.values, 2, 3.0)
    point = problem.evaluate(problem.pack(factors))
    assert point.value == pytest.approx(dense_objective(counts, factors, covariates, 3.0), rel=1e-5)
    excess = np.exp(log_means(factors, covariates)) - counts
    by_cell, by_gene = problem.unpack(point.gradient)
    for found, expected in [
        (by_cell, excess @ factors.loadings + 6 * factors.scores),
        (by_gene[:, :2], excess.T @ factors.scores + 6 * factors.loadings),
        (by_gene[:, 2:], excess.T @ covariates.values + 6 * factors.coefficients),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)


def test_the_trace_falls_to_the_objective_of_the_returned_fit():
    counts, covariates, _ = planted(2)
    factors, convergence = fitted(counts, covariates, FitSettings())
    assert convergence.converged
    assert (np.diff(convergence.objective) <= 0).all()
    expected = dense_objective(counts, factors, covariates, 0.1) / counts.size
    assert convergence.objective[-1] == pytest.approx(expected, rel=1e-4)


def test_given_the_scores_each_gene_is_a_poisson_regression():
    counts, covariates, _ = planted(2)
    factors, _ = fitted(counts, covariates, replace(TIGHT, penalty=1e-4))
    design = np.hstack([factors.scores, covariates.values], dtype=float)
    expected = [GLM(gene, design, Poisson()).fit().mu for gene in counts.T[:10]]
    np.testing.assert_allclose(log_means(factors, covariates).T[:10], np.log(expected), atol=0.02)


@pytest.mark.parametrize("rank", [1, 3, 5])
def test_planted_axes_and_their_number_are_recovered(rank):
    counts, covariates, loadings = planted(rank)
    factors, _ = fitted(counts, covariates, FitSettings())
    assert factors.rank == rank
    found = np.column_stack([factors.loadings, factors.coefficients[:, 1]])  # depth carries part of an axis
    assert np.cos(linalg.subspace_angles(found, loadings)).min() > 0.95


def test_reparameterising_keeps_the_means_and_makes_the_axes_orthogonal():
    _, covariates, _ = planted(2)
    rng = np.random.default_rng(0)
    before = Factors(
        *(rng.normal(0.3, 1, size).astype(np.float32) for size in [(300, 3), (120, 3), (120, 4)])
    )
    after = reparameterise(before, covariates)
    np.testing.assert_allclose(log_means(after, covariates), log_means(before, covariates), atol=1e-4)
    np.testing.assert_allclose(covariates.values[:, :3].T @ after.scores / 300, 0, atol=1e-4)
    np.testing.assert_array_equal(after.coefficients[:, 3], before.coefficients[:, 3])
    of_cells, of_genes = after.scores.T @ after.scores / 300, after.loadings.T @ after.loadings / 120
    np.testing.assert_allclose(of_cells, of_genes, atol=1e-4)
    np.testing.assert_allclose(of_cells, np.diag(np.sort(np.diag(of_cells))[::-1]), atol=1e-4)


def test_cells_outside_the_sample_are_projected():
    def fit_on(max_cells):
        return (
            analyse(cohort(), method="esvd", fit=FitSettings(k=1, max_cells=max_cells)).cell_type().embedding
        )

    whole, part = fit_on(1000), fit_on(120)
    assert (whole.n_fitted_cells, part.n_fitted_cells) == (250, 120)
    # Unprojected cells would keep scores of zero, and hold the cosines near √(120/250).
    assert np.cos(linalg.subspace_angles(whole.factors.scores, part.factors.scores)).min() > 0.85


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_single_fitted_cell_can_score_others():
    rng = np.random.default_rng(0)
    fitted = Factors(np.zeros((1, 1)), rng.normal(0, 0.1, (2000, 1)), np.zeros((2000, 1)))
    counts = sparse.csr_matrix(np.exp(fitted.loadings.T * 2), dtype=np.float32)
    found = Projection.of(fitted, np.ones((1, 1)), 1e-6).score(counts, np.arange(2000), np.ones((1, 1)))
    assert found.scores.item() == pytest.approx(2, abs=0.05)


def test_a_fit_that_is_cut_short_or_cut_down_says_so():
    notes = analyse(cohort(), method="esvd", fit=FitSettings(k=150, max_iterations=2)).notes
    assert any("rank is 100" in note for note in notes)
    assert any("stopped at 2 iterations" in note for note in notes)


def test_the_sample_is_shared_evenly_among_groups():
    group = np.repeat([0, 1, 2], [500, 4, 100])
    drawn = draw_evenly(group, 64, np.random.default_rng(0))
    assert np.bincount(group[np.unique(drawn)]).tolist() == [30, 4, 30]


@pytest.mark.parametrize("block_size", [7, 1000])
def test_tiles_hold_the_chosen_counts(block_size):
    counts, cells, genes = planted(1)[0], np.arange(3, 290), np.arange(0, 120, 3)
    tiles = read_tiles(as_counts(counts, block_size), cells, genes)
    chosen = counts[np.ix_(cells, genes)]
    np.testing.assert_array_equal(tiles.at(*np.indices(chosen.shape).reshape(2, -1)), chosen.ravel())
    np.testing.assert_array_equal(tiles.cell_totals, chosen.sum(axis=1))
    np.testing.assert_array_equal(tiles.gene_totals, chosen.sum(axis=0))
    assert tiles.largest == chosen.max() < counts.max()


@pytest.mark.parametrize(("n_cells", "n_genes", "width"), [(1, 1, 1), (65, 1100, 9), (1300, 40, 40)])
@pytest.mark.parametrize("density", [0.01, 0.9])
def test_the_tiles_multiply_as_their_matrix_does(n_cells, n_genes, width, density):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 9, (n_cells, n_genes)) * (rng.random((n_cells, n_genes)) < density)
    counts[0, 0] = 1
    by_cell, by_gene = (rng.normal(size=(size, width)) for size in counts.shape)
    tiles = tiled(counts)
    np.testing.assert_allclose(tiles.cell_sums(by_gene), counts @ by_gene, atol=2e-3)
    np.testing.assert_allclose(tiles.gene_sums(by_cell), counts.T @ by_cell, atol=2e-3)
    np.testing.assert_array_equal(tiles.gene_powers(2), (counts**2).sum(axis=0))
    np.testing.assert_array_equal(tiles.at(*np.indices(counts.shape).reshape(2, -1)), counts.ravel())


def test_the_default_stop_predicts_fresh_counts_as_well_as_the_optimum():
    rng = np.random.default_rng(0)
    counts, covariates, _ = planted(3, 500, 400)
    seen = rng.binomial(counts, 0.5)
    values = covariates.values.copy()
    values[:, 1] = np.log(seen.sum(axis=1))
    covariates = replace(covariates, values=values)
    losses, steps = [], []
    for settings in (FitSettings(max_iterations=1), FitSettings(), TIGHT):
        factors, convergence = fitted(seen, covariates, settings)
        losses.append(dense_objective(counts - seen, factors, covariates, 0))
        steps.append(len(convergence.objective))
    first, usual, best = losses
    assert usual - best < 0.05 * (first - best)
    assert steps[1] < steps[2] / 3


@pytest.mark.parametrize("n_genes", [60, 4000], ids=["all genes", "with stand-ins"])
def test_projected_cells_reach_their_greatest_likelihood(n_genes):
    rng = np.random.default_rng(0)
    loadings = rng.standard_t(4, (n_genes, 3)) * 0.1
    coefficients = np.column_stack([rng.normal(-2, 1.5, n_genes), rng.normal(1, 0.1, n_genes)])
    scores = rng.normal(size=(40, 3))
    scores[:2, 0] = -9, 9  # cells of a kind that the stand-ins know nothing of
    covariates = np.column_stack([np.ones(40), rng.normal(0, 0.4, 40)])
    offsets = covariates @ coefficients.T
    counts = rng.poisson(np.exp(np.minimum(offsets + scores @ loadings.T, 8)))
    counts[-1] = 0
    with_others = np.repeat(counts, 2, axis=1)
    projection = Projection.of(Factors(scores[2:], loadings, coefficients), covariates[2:], 0.1)
    found = projection.score(
        sparse.csr_matrix(with_others, dtype=np.float32), np.arange(n_genes) * 2, covariates
    )

    def loss(score, cell):
        eta = offsets[cell] + loadings @ score
        gradient = (np.exp(eta) - counts[cell]) @ loadings + 0.2 * score
        return (np.exp(eta) - counts[cell] * eta).sum() + 0.1 * score @ score, gradient

    for cell, score in enumerate(found.scores.astype(float)):
        assert loss(score, cell)[0] - optimize.minimize(loss, score, (cell,), jac=True).fun < 1
    np.testing.assert_array_equal(found.depth, counts.sum(axis=1))
    np.testing.assert_allclose(found.products, counts.T @ found.scores, rtol=1e-4, atol=1e-2)


def test_the_cell_axes_come_from_all_cells_and_not_only_the_sample():
    cells = gw.simulate.case_control(4, 4, 400, gw.simulate.Biology(n_genes=300, n_states=2))

    def axes(max_cells):
        fitted = analyse(cells, method="esvd", fit=FitSettings(k=4, max_cells=max_cells))
        return np.linalg.qr(fitted.cell_type().embedding.cell_axes[:, :2])[0]

    assert np.linalg.svd(axes(400).T @ axes(10_000), compute_uv=False).min() > 0.9
