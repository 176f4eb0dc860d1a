from itertools import combinations

import numpy as np
import pytest
from scipy import linalg, stats

from genewinnow.bulk.reference.covariance import Covariances, LowRank
from genewinnow.bulk.search import exchange, separation
from genewinnow.bulk.search.criteria import optimality, robust_criteria
from genewinnow.bulk.search.model import BulkModel, composition_grid, contrast_basis

PANEL_A, PANEL_B = [[4, 2, 2], [4, 2, 0], [2, 1, 4]], [[2, 4, 2], [0, 2, 4], [0, 2, 3]]
NO_LINKS = np.empty((0, 2), dtype=int)


def low_rank(rng, n_genes, rank=2, scale=1.0):
    return LowRank(scale * rng.uniform(0.5, 2, n_genes), scale**0.5 * rng.normal(0, 0.6, (n_genes, rank)))


def nothing(n_genes):
    return LowRank(np.zeros(n_genes), np.empty((n_genes, 0)))


def random_law(n_genes, seed=0, **options):
    rng = np.random.default_rng(seed)
    parts = (tuple(low_rank(rng, n_genes, scale=scale) for _ in range(3)) for scale in (2, 0.3))
    return BulkModel(rng.gamma(1, 4, (n_genes, 3)), Covariances(*parts), **options)


@pytest.mark.parametrize(
    ("means", "correlation", "determinant", "smallest", "trace"),
    [
        (PANEL_A, 0, 116 / 3, 3.18, 23 / 58),
        (PANEL_B, 0, 104 / 3, 2.76, 23 / 52),
        (PANEL_A, 0.8, 60, 2.05, 47 / 90),
    ],
)
def test_the_worked_example_of_decovart(means, correlation, determinant, smallest, trace):
    linked = np.array([1.0, 0, 1])
    within = LowRank(1 - correlation * linked, correlation**0.5 * linked[:, None])
    model = BulkModel(np.array(means, float), Covariances((within,) * 3, (nothing(3),) * 3), known_scale=True)
    found = robust_criteria(model, composition_grid(model.mean)[1])
    assert np.exp(found["robust_d"]) == pytest.approx(determinant, rel=1e-12)
    assert found["robust_a"] == pytest.approx(trace, rel=1e-12)
    assert round(found["robust_e"], 2) == smallest


@pytest.mark.parametrize("known_scale", [True, False])
def test_information_is_the_variance_of_simulated_scores(known_scale):
    model, start = random_law(6, n_cells=2, noise=0.01, known_scale=known_scale), np.array([0.5, 0.3, 0.2])
    own, basis = model.covariances, contrast_basis(3)

    def normal(point):
        p, scale, phi = start + basis @ point[:2], 1 + point[2], 1 + point[3]
        parts = zip(p, own.between, own.within, strict=True)
        covariance = sum((scale * x) ** 2 * b.dense() + phi * x / 2 * w.dense() for x, b, w in parts)
        return stats.multivariate_normal(
            scale * model.mean @ p, covariance + np.diag(0.01 * (model.mean @ start) ** 2)
        )

    draws = normal(np.zeros(4)).rvs(100_000, random_state=0)
    scores = [(normal(step).logpdf(draws) - normal(-step).logpdf(draws)) / 2e-5 for step in 1e-5 * np.eye(4)]
    expected = np.cov(scores)[:2, :2] if known_scale else linalg.inv(linalg.inv(np.cov(scores))[:2, :2])
    np.testing.assert_allclose(model.information(start), expected, atol=0.02 * expected.max())


def test_too_few_genes_have_no_information():
    assert optimality(np.ones((1, 2, 2))) == {"robust_d": -np.inf, "robust_e": 0, "robust_a": np.inf}
    assert separation.condition_number(np.ones((2, 3))) == np.inf


@pytest.mark.parametrize("n_types", [2, 3, 11, 100])
def test_the_grid_makes_every_type_rare_once(n_types):
    kinds, grid = composition_grid(np.random.default_rng(0).random((50, n_types)))
    np.testing.assert_allclose(grid.sum(axis=1), 1)
    assert len(grid) <= 10
    assert grid.min() > 0
    assert (grid[np.array(kinds) == "rare type"].min(axis=0) <= 0.01 + 1e-12).all()


def test_separation_matches_simulation():
    rng = np.random.default_rng(1)
    first, second, difference = low_rank(rng, 12), low_rank(rng, 12, 3), rng.normal(0, 0.8, 12)
    of_types = (
        stats.multivariate_normal(difference, first.dense()),
        stats.multivariate_normal(cov=second.dense()),
    )
    draws = [model.rvs(100_000, random_state=rng) for model in of_types]
    ours, theirs = (of_types[0].logpdf(own) - of_types[1].logpdf(own) for own in draws)
    exponent = separation.exponents(difference, first, second)
    assert np.exp(separation.log_overlap(exponent)) == pytest.approx(
        (ours < 0).mean() + (theirs > 0).mean(), rel=0.06
    )
    assert separation.jeffreys(difference, first, second) == pytest.approx(
        ours.mean() - theirs.mean(), rel=0.01
    )
    assert 1 - separation.hellinger(exponent) ** 2 == pytest.approx(np.exp(theirs / 2).mean(), rel=0.04)


@pytest.mark.parametrize("scale", [0, 1, 40])
def test_overlap_is_exact_for_equal_covariances(scale):
    shared, difference = low_rank(np.random.default_rng(0), 5), np.full(5, float(scale))
    distance = np.sqrt(difference @ linalg.solve(shared.dense(), difference))
    found = separation.log_overlap(separation.exponents(difference, shared, shared))
    assert found == pytest.approx(np.log(2) + stats.norm.logcdf(-distance / 2), abs=1e-6)


def test_effective_rank_runs_from_one_to_the_genes():
    assert np.exp(separation.spectral_entropy(LowRank(np.arange(1.0, 8), np.empty((7, 0))))) == pytest.approx(
        7
    )
    assert np.exp(separation.spectral_entropy(LowRank(np.full(7, 1e-12), np.ones((7, 1))))) == pytest.approx(
        1
    )


def test_hotelling_has_its_formula_and_its_level_with_more_genes_than_cells():
    rng, is_first = np.random.default_rng(0), np.arange(30) % 3 == 0
    donor = np.where(is_first, np.arange(30) < 24, np.arange(30) < 9).astype(
        int
    )  # types are uneven in donors

    def draw():
        return rng.standard_t(4, (30, 50)) + rng.normal(size=(30, 1)) + np.outer(donor, rng.normal(size=50))

    pvalues = np.array([separation.hotelling_test(draw(), is_first, donor, 99, rng)[1] for _ in range(300)])
    assert stats.kstest(pvalues - 0.005, "uniform").pvalue > 0.01

    values = stats.zscore(draw() + np.outer(is_first, rng.normal(0, 2, 50)))
    statistic, pvalue = separation.hotelling_test(values, is_first, donor, 99, rng)
    pooled = (9 * np.cov(values[is_first].T) + 19 * np.cov(values[~is_first].T)) / 28
    difference = values[is_first].mean(axis=0) - values[~is_first].mean(axis=0)
    assert statistic == pytest.approx(
        10 * 20 / 30 * difference @ linalg.solve(pooled + np.eye(50), difference)
    )
    assert pvalue == 0.01


def design(model, criterion="A", links=NO_LINKS):
    return exchange.WorkingPanel(model, composition_grid(model.mean)[1], criterion, links, np.eye(3))


def test_rank_one_updates_equal_a_refit():
    model = random_law(30, n_cells=1e12, noise=0.05)
    searched, genes, basis = design(model), np.arange(4, 20), contrast_basis(3)
    for gene in [*range(20), *range(4)]:
        searched.switch(gene)
    for fractions, errors in zip(composition_grid(model.mean)[1], searched.errors, strict=True):
        slopes = model.mean[genes] @ np.column_stack([basis, fractions])
        information = slopes.T @ linalg.solve(model.of(genes).covariance(fractions).dense(), slopes)
        expected = linalg.inv(information + np.diag([12, 12, 1 / 25]))[:2, :2]
        np.testing.assert_allclose(errors, expected, atol=0.01 * expected.max())


@pytest.mark.parametrize("criterion", ["A", "D", "E"])
def test_search_comes_near_the_best_of_all_panels(criterion):
    model, gaps, gained = random_law(10, seed=3, n_cells=1e12, noise=0.05), [], []
    for size in (3, 4):
        every = []
        for genes in combinations(range(10), size):
            exchange.search(own := design(model, criterion), size, genes, passes=0)
            every.append(own.loss)
        exchange.search(greedy := design(model, criterion), size, passes=0)
        exchange.search(found := design(model, criterion), size)
        gaps.append((found.loss - min(every)) / (np.median(every) - min(every)))
        gained.append(greedy.loss - found.loss)
    assert max(gaps) < 0.15
    assert min(gained) > -1e-9


def test_only_a_move_by_pairs_finds_genes_that_differ_in_correlation_alone():
    signs = [np.zeros((20, 1)) for _ in range(3)]
    signs[0][-2:, 0], signs[1][-2:, 0] = (0.95, 0.95), (0.95, -0.95)
    within = tuple(LowRank(1 - own[:, 0] ** 2, own) for own in signs)
    mean = np.full((20, 3), 5.0)
    mean[:18, 2] += np.linspace(-4, 4, 18)
    model = BulkModel(mean, Covariances(within, (nothing(20),) * 3), n_cells=50)
    assert {18, 19} <= set(exchange.search(design(model, links=np.array([[18, 19]])), 6))
    assert not {18, 19} & set(exchange.search(design(model), 6))
