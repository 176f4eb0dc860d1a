"""The normal model, the tail bound and the comparisons, against dense algebra and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats
from tissues import panel

from genewinnow.bulk.mixture.fit import _corrected_covariances
from genewinnow.bulk.mixture.matched import paired_test
from genewinnow.bulk.mixture.normal import Inverse, NormalModel, fit_normal
from genewinnow.bulk.mixture.regression import Platform, chernoff_rate, range_bound
from genewinnow.bulk.reference.covariance import Covariances, LowRank
from genewinnow.bulk.settings import SOLVER_METHODS, SOLVERS

RNG = np.random.default_rng(0)
MEAN = np.exp(RNG.normal(4, 1.2, (60, 3)))
CELLS = np.array([2.0, 1.0, 0.5])


def parts(spread):
    return tuple(LowRank((spread * m) ** 2, spread * m[:, None] * RNG.normal(size=(60, 2))) for m in MEAN.T)


MODEL = NormalModel(MEAN, Covariances(parts(0.8), parts(0.12)), n_cells=100, noise=0.01)


def dense_covariance(model, cells, phi):
    pairs = zip(cells, model.covariances.between, model.covariances.within, strict=True)
    fitted = MEAN @ cells
    own = sum(x**2 * between.dense() + phi * x * within.dense() for x, between, within in pairs)
    return own + np.diag(fitted + model.noise * fitted**2)


def draws(count):
    covariance = dense_covariance(MODEL, CELLS, 0.035)
    return np.random.default_rng(1).multivariate_normal(MEAN @ CELLS, covariance, count)


def test_woodbury_matches_dense_algebra():
    dense, values = dense_covariance(MODEL, CELLS, 0.035), MEAN[:, 0]
    inverse = Inverse(MODEL.covariance(CELLS))
    np.testing.assert_allclose(inverse.solve(MEAN), np.linalg.solve(dense, MEAN), 1e-6)
    np.testing.assert_allclose(inverse.diagonal, np.diag(np.linalg.inv(dense)))
    density = stats.multivariate_normal.logpdf(values, cov=dense)
    assert inverse.deviance(values) == pytest.approx(-2 * density - 60 * np.log(2 * np.pi))
    np.testing.assert_allclose(MODEL.covariance(CELLS, full=False).dense(), np.diag(np.diag(dense)))


def test_information_is_the_dense_formula_and_the_variance_of_the_score():
    precision = np.linalg.inv(dense_covariance(MODEL, CELLS, 0.035))
    slopes = [
        precision @ (dense_covariance(MODEL, CELLS + h, 0.035) - dense_covariance(MODEL, CELLS - h, 0.035))
        for h in np.eye(3) / 2
    ]
    expected = MEAN.T @ precision @ MEAN + np.einsum("aij,bji->ab", slopes, slopes) / 2
    np.testing.assert_allclose(MODEL.information(CELLS), expected, 1e-6)

    inverse = Inverse(MODEL.covariance(CELLS))
    residuals = draws(1500) - MEAN @ CELLS
    scores = [MEAN.T @ inverse.solve(r) + MODEL.score_of_covariance(CELLS, inverse, r) for r in residuals]
    white = scores @ np.linalg.inv(np.linalg.cholesky(expected)).T
    np.testing.assert_allclose(white.T @ white / 1500, np.eye(3), atol=0.12)


@pytest.mark.parametrize("solver", SOLVERS[1:])
def test_each_rung_recovers_planted_cells(solver):
    planted = np.array([3.0, 0, 0.4])
    np.testing.assert_allclose(
        fit_normal(MODEL, MEAN @ planted, SOLVER_METHODS[solver])[0], planted, 0.06, 0.01
    )
    found, covariance, _ = map(
        np.array, zip(*(fit_normal(MODEL, y, SOLVER_METHODS[solver]) for y in draws(30)), strict=True)
    )
    np.testing.assert_allclose(found.mean(axis=0), CELLS, 0.07)
    if solver in ("fgls", "ml", "sandwich"):
        np.testing.assert_allclose(np.sqrt(np.einsum("sjj->j", covariance) / 30), found.std(axis=0), 0.4)


def test_maximum_likelihood_reaches_scipys_optimum(monkeypatch):
    monkeypatch.setattr(NormalModel, "profiled", lambda self, *_: self)
    for bulk in draws(3):
        found = fit_normal(MODEL, bulk, SOLVER_METHODS["ml"])[0]

        held = found.sum() / MODEL.n_cells

        def loss(cells, bulk=bulk, phi=held):
            return -stats.multivariate_normal.logpdf(bulk, MEAN @ cells, dense_covariance(MODEL, cells, phi))

        best = optimize.minimize(loss, CELLS, bounds=[(0.01, None)] * 3)
        np.testing.assert_allclose(found, best.x, 2e-3)
        assert loss(found) < loss(fit_normal(MODEL, bulk, SOLVER_METHODS["fgls"])[0])


def test_corrected_covariances_are_those_of_summed_cells():
    own, cells = panel(), np.array([500.0, 300, 150, 50])
    genes, reference = own.chosen[1::9], own.reference
    platform = Platform(cells * reference.rna_content, np.eye(4), 1, np.ones(len(genes)))
    ratio = np.linspace(0.5, 3, len(genes))
    mean = ratio * (reference.mean[genes] @ cells)
    signature = platform.shares(reference, genes) * mean[:, None]
    model = NormalModel(signature, _corrected_covariances(own, genes, platform, mean), cells.sum(), 0)
    triples = zip(cells, own.covariances.within, own.covariances.between, strict=True)
    summed = sum(n * within.dense() + n**2 * between.dense() for n, within, between in triples)
    expected = summed[1::9, 1::9] * np.outer(ratio, ratio) + np.diag(mean)
    np.testing.assert_allclose(model.covariance(np.ones(4)).dense(), expected, 1e-6, 1e-9)


@pytest.mark.parametrize(("value", "mean", "size"), [(3, 1, 2), (0.1, 2, 0.5), (9, 8, 50), (1, 1, 1)])
def test_chernoff_rate_is_its_supremum(value, mean, size):
    def loss(t):
        return -t * value - size * np.log(1 - mean / size * np.expm1(t))

    best = optimize.minimize_scalar(loss, bounds=(-20, np.log1p(size / mean) - 1e-9))
    assert chernoff_rate(*np.array([value, mean, size], float)) == pytest.approx(-best.fun, abs=1e-8)


def test_range_bound_is_one_inside_and_falls_with_distance_and_cells():
    reference = panel().reference
    genes = np.flatnonzero(reference.mean.min(axis=1) > 1)
    means = reference.mean[genes]
    assert (range_bound(reference, genes, means.mean(axis=1)) == 1).all()
    near = range_bound(reference, genes, 1.4 * means.max(axis=1))
    assert (range_bound(reference, genes, 5 * means.max(axis=1)) < np.minimum(near, 1e-6)).all()
    assert (range_bound(reference, genes, means.min(axis=1) / 5) < 1e-3).all()
    larger = replace(reference, n_cells=10 * reference.n_cells)
    assert (range_bound(larger, genes, 1.4 * means.max(axis=1)) < near).all()


def test_paired_test_matches_scipy():
    rng = np.random.default_rng(3)
    summed = np.exp(rng.normal(16, 1, (101, 5)))
    shift = np.where(np.arange(101) < 15, 1.0, 0)
    bulk = summed * np.exp(shift[:, None] + rng.normal(0, 0.1, (101, 5))) * [1, 2, 3, 4, 5]
    logs = np.log(bulk) - np.median(np.log(bulk / summed), axis=0)
    expected = stats.false_discovery_control(stats.ttest_rel(logs, np.log(summed), axis=1).pvalue)
    found = paired_test(bulk, summed)
    np.testing.assert_allclose(found["padj"], expected, 1e-3)
    np.testing.assert_allclose(found["log_ratio"], shift, atol=0.2)
