import numpy as np
import pytest

import genewinnow as gw
from genewinnow.programs.autoencoder.boosting import Predictors
from genewinnow.programs.autoencoder.decoder import AdamW, Decoder
from genewinnow.programs.autoencoder.fit import correlation_penalty, orthogonalised
from genewinnow.programs.autoencoder.stability import tally
from genewinnow.programs.view import principal_components

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 90)) * RNG.uniform(0.5, 2, 90)
TARGETS = X[:, :4] @ RNG.uniform(1, 2, (4, 2)) + RNG.normal(size=(120, 2))


def on_residuals(target, forced, start, steps):
    """Boosting as it is usually told: on the residuals, with no Gram matrix."""
    beta, rates = start.copy(), np.full(X.shape[1], 0.1)
    for _ in range(steps):
        beta[forced] += np.linalg.lstsq(X[:, forced], target - X @ beta)[0]
        slopes = X.T @ (target - X @ beta) / (X**2).sum(axis=0)
        best = np.argmax(rates * slopes**2 * (X**2).sum(axis=0))
        beta[best] += rates[best] * slopes[best]
        rates[best] = 1 - (1 - rates[best]) ** 0.9
    return beta


@pytest.mark.parametrize("whole", [True, False])
def test_boosting_matches_boosting_of_residuals(whole):
    offset, forced = np.eye(90, 2, -20), [[7, 8], []]
    settings = gw.BoostingSettings(steps=400)
    found = gw.boost(Predictors(X, whole), TARGETS, settings, mandatory=forced, offset=offset, paths=True)
    for at in range(2):
        for steps, own in ((400, found.coefficients), (5, found.paths[4])):
            np.testing.assert_allclose(
                own[:, at], on_residuals(TARGETS[:, at], forced[at], offset[:, at], steps), atol=1e-9
            )


def test_collinear_mandatory_columns_need_a_ridge():
    twice = X[:, [0, 0, 1]]
    with pytest.raises(gw.InputError, match=r"collinear.*ridge"):
        gw.boost(twice, TARGETS, mandatory=[[0, 1]])
    found = gw.boost(twice[:, :2], TARGETS[:, 0], gw.BoostingSettings(ridge=0.5), mandatory=[[0, 1]])
    np.testing.assert_allclose(found.coefficients, X[:, 0] @ TARGETS[:, 0] / (X[:, 0] @ X[:, 0]) / 2.5)


def slope_along(function, values, direction):
    return (function(values + 1e-6 * direction) - function(values - 1e-6 * direction)) / 2e-6


@pytest.mark.parametrize(
    ("activation", "hidden", "split"),
    [
        ("tanh", (5,), False),
        ("relu", (5, 4), True),
        ("elu", (5,), True),
        ("leaky_relu", (5,), False),
        ("tanh", (), False),
    ],
)
def test_decoder_gradients_match_finite_differences(activation, hidden, split):
    rng = np.random.default_rng(1)
    settings = gw.AutoencoderSettings(hidden=hidden, activation=activation, split_softmax=split)
    decoder, scores, fed = Decoder.random(3, 2, 90, settings, rng), rng.normal(size=(120, 3)), X[:, :2]
    layers = [layer.astype(float) for layer in decoder.layers]

    def half_error(own=scores, at=0, layer=layers[0]):
        return (
            (Decoder((*layers[:at], layer, *layers[at + 1 :]), activation, split)(own, fed) - X) ** 2
        ).sum() / 2

    error, by_scores, by_layer = Decoder(tuple(layers), activation, split).gradients(scores, fed, X)
    assert error + (X**2).sum() == pytest.approx(2 * half_error())
    np.testing.assert_allclose(decoder.score_gradient(scores, fed, X), by_scores, atol=1e-4)
    way = rng.normal(size=scores.shape)
    assert np.vdot(by_scores, way) == pytest.approx(slope_along(half_error, scores, way), rel=1e-4)
    for at, layer in enumerate(layers):
        way = rng.normal(size=layer.shape)
        expected = slope_along(lambda moved, at=at: half_error(scores, at, moved), layer, way)
        assert np.vdot(by_layer[at], way) == pytest.approx(expected, rel=1e-4)


def test_adamw_first_step_is_the_rate_plus_decay():
    decoder = Decoder((np.array([[2.0, -1.0]]),), "tanh", False)
    AdamW.fresh(decoder).update(decoder, [np.array([[5.0, -0.01]])], rate=0.1, decay=0.5)
    np.testing.assert_allclose(decoder.layers[0], [[2 * 0.95 - 0.1, -0.95 + 0.1]], atol=1e-6)


def test_disentangling():
    made = orthogonalised(TARGETS)
    np.testing.assert_allclose(made.T @ made, np.diag((TARGETS**2).sum(axis=0)), atol=1e-8)
    penalty, gradient = correlation_penalty(TARGETS)
    assert penalty == pytest.approx(np.corrcoef(TARGETS.T)[0, 1] ** 2, rel=1e-3)
    way = X[:, 10:12]
    expected = slope_along(lambda scores: correlation_penalty(scores)[0], TARGETS, way)
    assert np.vdot(gradient, way) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("x", [X, X.T])
def test_linear_ceiling_is_the_leading_singular_values(x):
    squares = np.linalg.svd(x - x.mean(axis=0), compute_uv=False) ** 2
    scores, share = principal_components(x, 3)
    assert share == pytest.approx(squares[:3].sum() / squares.sum())
    np.testing.assert_allclose((scores**2).sum(axis=0), squares[:3])


def test_runs_are_matched_and_signed_before_counting():
    fitted = np.array([[4.0, 0], [1, 0], [0, 3]])
    runs = [
        fitted,
        -fitted[:, ::-1],
        np.array([[6.0, 0], [-1, 0], [0, 3]]),
        np.array([[2.0, 0], [0, 1], [0, 3]]),
    ]
    found = tally(runs, fitted, 0.8, None, match=True)
    np.testing.assert_allclose(found.frequency, [[1, 0], [0.75, 0.25], [0, 1]])
    assert found.sign_consistency[1, 0] == pytest.approx(2 / 3)
    assert found.sd[0, 0] == pytest.approx(np.std([4, 4, 6, 2]))
    np.testing.assert_allclose(found.stable_encoder(), [[4, 0], [0, 0], [0, 3]])
    assert found.flat_union.all()


def test_subsample_stability_keeps_the_true_columns():
    found = gw.subsample_stability(X, TARGETS, gw.BoostingSettings(steps=40), runs=20)
    assert set(np.flatnonzero(found.stable_support.any(axis=1))) == {0, 1, 2, 3}
