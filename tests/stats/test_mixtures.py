"""The compiled EM against the same steps in plain NumPy, and against planted weights."""

import numpy as np
from scipy import stats

from genewinnow.stats.donor_model.moderation import nearness_to_knots
from genewinnow.stats.mixtures import mixture_weights, weights_at_knots


def test_planted_weights_are_found():
    rng = np.random.default_rng(0)
    centres, weights = np.array([-4.0, 0, 4]), [0.1, 0.6, 0.3]
    values = rng.normal(rng.choice(centres, 20_000, p=weights))
    np.testing.assert_allclose(
        mixture_weights(stats.norm.pdf(values, centres[:, None]), 50), weights, atol=0.01
    )


def test_weights_at_knots_follow_the_formula():
    rng = np.random.default_rng(1)
    likelihood = rng.random((7, 1003)) ** 4
    nearness = nearness_to_knots(np.sort(rng.normal(size=1003)), 4)
    expected = np.full((4, 7), 1 / 7)
    for _ in range(9):
        whole = np.einsum("kg,kc,cg->g", nearness, expected, likelihood)
        expected = expected * ((nearness / whole) @ likelihood.T) + 0.5
        expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(weights_at_knots(likelihood, nearness, 9, 0.5), expected, rtol=1e-4)
