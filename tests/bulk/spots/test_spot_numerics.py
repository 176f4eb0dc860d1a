"""The pieces of the fit for spots, against integrals, closed forms and planted truth."""

import numpy as np
import pytest
from scipy import integrate, sparse

from genewinnow.bulk.spots.platform import learn_platform
from genewinnow.bulk.spots.pools import make_pools
from genewinnow.bulk.spots.posterior import Posterior, Prior, learn_prior, tilted
from genewinnow.counts.blocks import Block


def draw_profiles(rng, n_genes=900, n_types=4):
    profiles = rng.gamma(1, size=(n_genes, 1)) * rng.gamma(2, size=(n_genes, n_types))
    return profiles / profiles.sum(axis=0)


def pooled_counts(profiles, counts):
    n_genes, n_types = profiles.shape
    everything = np.ones(n_genes, bool)
    pools = make_pools(
        profiles, np.ones(n_genes), np.full(n_types, 1 / n_types), np.arange(n_genes), everything
    )
    return pools, pools.of(Block(sparse.csr_matrix(counts, dtype=np.float32), np.arange(len(counts))))


@pytest.mark.parametrize(("precision", "shift"), [(400, 60), (400, -30), (4, 1), (400, -700)])
def test_a_types_moments_are_the_integrals(precision, shift):
    odds, rate = 0.7, 5.0

    def weighted(amount, power):
        return amount**power * odds * rate * np.exp((shift - rate) * amount - precision * amount**2 / 2)

    slab, first, second = (
        integrate.quad(weighted, 0, 5, (power,), points=[0.01, 0.2])[0] for power in range(3)
    )
    mean = first / (1 + slab)
    expected = slab / (1 + slab), mean, second / (1 + slab) - mean**2
    assert tilted(precision, shift, odds, rate) == pytest.approx(expected, rel=0.01)


def test_pools_and_scores_keep_the_information_of_single_genes():
    profiles = draw_profiles(np.random.default_rng(0))
    pools, pooled = pooled_counts(profiles, 1000 * profiles.T)
    of_pools = (pools.profiles / pools.profiles.mean(axis=0)) @ pools.profiles.T
    assert pools.profiles.shape[1] < 100
    assert of_pools + pools.within == pytest.approx((profiles.T / profiles.mean(axis=1)) @ profiles, rel=1e-4)
    assert pooled[:, -4:] == pytest.approx(1000 * pools.within, abs=0.01)


def test_the_platform_is_told_from_the_composition():
    rng = np.random.default_rng(1)
    profiles = draw_profiles(rng) * np.where(rng.random((900, 4)) < 0.05, 20, 1)
    amounts = np.array([5, 3, 1.5, 0.5]) * 1e6
    logs = rng.normal(0, 0.6, 900)
    found = learn_platform(rng.poisson(profiles @ amounts * np.exp(logs)), profiles, np.zeros((900, 4)))
    assert found.amounts / found.amounts.sum() == pytest.approx(amounts / amounts.sum(), abs=0.05)
    assert found.spread == pytest.approx(0.6, abs=0.06)
    assert np.corrcoef(np.log(found.ratios), logs)[0, 1] > 0.98


def test_the_prior_is_learnt_and_absent_types_are_found():
    rng = np.random.default_rng(2)
    profiles = draw_profiles(rng)
    chances = np.array([0.95, 0.6, 0.3, 0.1])
    shares = (rng.random((400, 4)) < chances) * rng.gamma(3, size=(400, 4))
    shares = shares[shares.any(axis=1)]
    shares /= shares.sum(axis=1, keepdims=True)
    pools, pooled = pooled_counts(profiles, rng.poisson(5000 * shares @ profiles.T))
    prior, fit = learn_prior(pooled, pools, np.ones(4), np.full(4, 0.25))
    assert prior.presence == pytest.approx((shares > 0).mean(axis=0), abs=0.1)
    assert fit.shares[shares == 0].mean() < 0.01
    assert np.abs(fit.shares - shares).max() < 0.15


def test_twin_types_and_single_counts_give_fractions():
    rng = np.random.default_rng(3)
    profiles = draw_profiles(rng, 100, 3)[:, [0, 0, 1, 2]]
    counts = np.vstack([np.eye(100), rng.poisson(1e7 * profiles.T)])
    pools, pooled = pooled_counts(profiles, counts)
    prior = Prior(np.full(4, 0.5), np.full(4, 0.5))
    fit = Posterior(pooled, pools, np.ones(4), prior).refine(prior)
    assert np.isfinite(fit.variance).all()
    assert fit.cells.sum(axis=1) == pytest.approx(1)
    assert fit.cells[100, :2].sum() > 0.95


def test_rounding_does_not_depend_on_where_arrays_lie():
    rng = np.random.default_rng(0)
    profiles = draw_profiles(rng, n_types=9)
    pools, pooled = pooled_counts(profiles, rng.poisson(300 * rng.dirichlet(np.ones(9), 3) @ profiles.T))
    prior = Prior(np.full(9, 0.5), np.full(9, 0.2))
    fits, clutter = set(), []
    for _ in range(1000):
        # Small blocks, freed in a random order, move the arrays that are made next.
        clutter += [np.empty(size, np.uint8) for size in rng.integers(20, 24, 60) * 8]
        clutter = [clutter[at] for at in rng.permutation(len(clutter))[:40]]
        fits.add(Posterior(pooled, pools, np.ones(9), prior).refine(prior).shares.tobytes())
    assert len(fits) == 1
