import numpy as np
import pytest
from scipy import optimize, sparse, special

from genewinnow.de.dispersion import Dispersion, estimate_dispersion
from genewinnow.de.fit.model import Factors
from genewinnow.de.fit.tiles import CountTiles

N_CELLS = 1001
RNG = np.random.default_rng(0)
LOG_DEPTH, STATE = RNG.normal(0, 0.5, (2, N_CELLS, 1))


def estimate(counts, level):
    """Rates under the model ℓ = level × depth and μ = exp(state)."""
    ones = np.ones((len(level), 1))
    parts = (STATE, ones, np.column_stack([np.log(level), ones]))
    factors = Factors(*(part.astype(np.float32) for part in parts))
    covariates = np.column_stack([np.ones(N_CELLS), LOG_DEPTH]).astype(np.float32)
    return estimate_dispersion(
        CountTiles.of(sparse.csr_matrix(counts)), factors, covariates, np.ones(2, bool)
    )


def likeliest_rate(counts, library, mean):
    def loss(log_rate):
        rate = np.exp(log_rate)
        gammas = special.gammaln(counts + rate * mean) - special.gammaln(rate * mean)
        return -(gammas + rate * mean * log_rate - (counts + rate * mean) * np.log(library + rate)).sum()

    return np.exp(optimize.minimize_scalar(loss, bounds=(-8, 8), options={"xatol": 1e-7}).x)


@pytest.mark.parametrize("kept_share", [1, 0.93], ids=["whole", "fractional"])
def test_the_rate_maximises_the_negative_binomial_likelihood(kept_share):
    rng = np.random.default_rng(1)
    level, rate = np.array([0.1, 0.5, 2, 8, 60, 400]), np.array([0.1, 1, 0.3, 10, 3, 50])
    library, mean = np.exp(LOG_DEPTH) * level, np.exp(STATE)
    counts = rng.poisson(library * rng.gamma(rate * mean, 1 / rate)) * kept_share
    found = estimate(counts, level)
    expected = [likeliest_rate(counts[:, gene], library[:, gene], mean[:, 0]) for gene in range(6)]
    np.testing.assert_allclose(found.likeliest_rate, expected, rtol=5e-3)
    np.testing.assert_allclose(found.median_library, np.median(library, axis=0), rtol=1e-5)
    np.testing.assert_allclose(found.zero_share, (counts == 0).mean(axis=0))


def test_the_rate_is_found_whatever_its_size_and_the_genes_abundance():
    rng = np.random.default_rng(2)
    level, ratio = np.exp(rng.uniform([-3, -4], [5, 2], (40, 2))).T
    library, mean = np.exp(LOG_DEPTH) * level, np.exp(STATE)
    counts = rng.poisson(library * rng.gamma(level * ratio * mean, 1 / (level * ratio)))
    found = estimate(counts, level).likeliest_rate
    expected = np.array([likeliest_rate(counts[:, gene], library[:, gene], mean[:, 0]) for gene in range(40)])
    inside = (expected < 20 * level) & counts.any(axis=0) & (expected > np.exp(-7.9))
    assert inside.sum() > 30
    np.testing.assert_allclose(found[inside], expected[inside], rtol=0.02)


def test_counts_tighter_than_poisson_are_at_the_boundary_and_no_counts_fail():
    counts = np.column_stack([np.round(20 * np.exp(LOG_DEPTH + STATE)), np.zeros(N_CELLS)])
    assert estimate(counts, np.array([20.0, 1])).status(10).tolist() == ["boundary", "failed"]


def test_the_cap_and_its_statuses():
    dispersion = Dispersion(
        np.array([3, 50, np.inf, np.nan]), np.full(4, 2.0), np.full(4, 70.0), np.zeros(4), 9
    )
    assert dispersion.status(10).tolist() == ["estimated", "capped", "boundary", "failed"]
    np.testing.assert_allclose(dispersion.rate(10), [3, 20, 20, np.quantile([0, 3, 20, 20], 0.01)])
    assert dispersion.status(np.inf).tolist() == ["estimated", "estimated", "boundary", "failed"]
    assert dispersion.rate(np.inf)[:3].tolist() == [3, 50, 70]
