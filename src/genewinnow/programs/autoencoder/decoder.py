"""The decoder: a small dense network, its gradients by hand, and AdamW."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.programs.settings import AutoencoderSettings

_LEAKS = {"relu": 0.0, "leaky_relu": 0.2}
_BETAS = (0.9, 0.999)
_EPSILON = 1e-8


def split_softmax(scores: Floats) -> Floats:
    """Each cell's soft membership of 2k groups, in the order z₁, −z₁, z₂, −z₂ ..."""
    both = np.stack([scores, -scores], axis=2).reshape(len(scores), -1)
    powers = np.exp(both - both.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _activate(name: str, values: Floats) -> Floats:
    if name == "tanh":
        return np.tanh(values)
    below = np.minimum(values, 0)
    return np.maximum(values, 0) + (np.expm1(below) if name == "elu" else below * _LEAKS[name])


def _slope(name: str, output: Floats) -> Floats:
    if name == "tanh":
        return 1 - output * output
    below = output + 1 if name == "elu" else output.dtype.type(_LEAKS[name])
    return np.where(output > 0, 1, below)


@dataclass(frozen=True)
class Decoder:
    """Each layer is a matrix whose last row is the bias. Covariates, if any, follow the scores as input."""

    layers: tuple[Floats, ...]
    activation: str
    split: bool

    @classmethod
    def random(
        cls, k: int, n_covariates: int, n_genes: int, settings: AutoencoderSettings, rng: np.random.Generator
    ) -> Decoder:
        n_scores = 2 * k if settings.split_softmax else k
        widths = (n_scores + n_covariates, *settings.hidden, n_genes)
        layers = (rng.uniform(-1, 1, (a + 1, b)) / np.sqrt(a) for a, b in pairwise(widths))
        return cls(
            tuple(each.astype(np.float32) for each in layers), settings.activation, settings.split_softmax
        )

    def copy(self) -> Decoder:
        return Decoder(tuple(layer.copy() for layer in self.layers), self.activation, self.split)

    def _inputs(self, scores: Floats, covariates: Floats) -> list[Floats]:
        """What each layer is fed, with a column of ones for its bias."""
        ones = np.ones((len(scores), 1), scores.dtype)
        inputs = [np.hstack([split_softmax(scores) if self.split else scores, covariates, ones])]
        for layer in self.layers[:-1]:
            inputs.append(np.hstack([_activate(self.activation, inputs[-1] @ layer), ones]))
        return inputs

    def __call__(self, scores: Floats, covariates: Floats) -> Floats:
        return self._inputs(scores, covariates)[-1] @ self.layers[-1]

    def error(self, scores: Floats, covariates: Floats, seen: Floats) -> float:
        """E of `gradients`, where `seen` is xBᵀ, which serves any scores."""
        hidden = self._inputs(scores, covariates)[-1]
        last = self.layers[-1]
        return float(np.einsum("ch,ch->", hidden, hidden @ (last @ last.T) - seen - seen, dtype=float))

    def gradients(self, scores: Floats, covariates: Floats, x: Floats) -> tuple[float, Floats, list[Floats]]:
        """E = Σ(f − x)² − Σx², and the gradients of E/2 by the scores and by each layer.

        With H the last layer's input and B its weights, all follow from xBᵀ and Hᵀx. The reconstruction
        itself is never formed.
        """
        inputs = self._inputs(scores, covariates)
        last = self.layers[-1]
        seen = x @ last.T
        back = inputs[-1] @ (last @ last.T) - seen
        error = float(np.einsum("ch,ch->", inputs[-1], back - seen, dtype=float))
        by_layer: list[Floats] = [(inputs[-1].T @ inputs[-1]) @ last - inputs[-1].T @ x]
        return error, self._backward(inputs, back, scores.shape[1], by_layer), by_layer[::-1]

    def score_gradient(self, scores: Floats, covariates: Floats, x: Floats) -> Floats:
        """The gradient of E/2 by the scores alone."""
        inputs = self._inputs(scores, covariates)
        last = self.layers[-1]
        return self._backward(inputs, inputs[-1] @ (last @ last.T) - x @ last.T, scores.shape[1], [])

    def _backward(self, inputs: list[Floats], back: Floats, k: int, by_layer: list[Floats]) -> Floats:
        for depth in range(len(self.layers) - 2, -1, -1):
            back = back[:, :-1] * _slope(self.activation, inputs[depth + 1][:, :-1])
            by_layer.append(inputs[depth].T @ back)
            back = back @ self.layers[depth].T
        if not self.split:
            return back[:, :k]
        shares = inputs[0][:, : 2 * k]
        back = back[:, : 2 * k]
        back = shares * (back - (back * shares).sum(axis=1, keepdims=True))
        return back[:, ::2] - back[:, 1::2]


@dataclass
class AdamW:
    """The optimiser's moments, which outlast an iteration."""

    first: tuple[Floats, ...]
    second: tuple[Floats, ...]
    steps: int = 0

    @classmethod
    def fresh(cls, decoder: Decoder) -> AdamW:
        return cls(tuple(map(np.zeros_like, decoder.layers)), tuple(map(np.zeros_like, decoder.layers)))

    def copy(self) -> AdamW:
        return AdamW(tuple(map(np.copy, self.first)), tuple(map(np.copy, self.second)), self.steps)

    def update(self, decoder: Decoder, gradients: list[Floats], rate: float, decay: float) -> None:
        """Move the decoder's layers in place."""
        self.steps += 1
        first_bias, second_bias = (1 - beta**self.steps for beta in _BETAS)
        for layer, gradient, first, second in zip(
            decoder.layers, gradients, self.first, self.second, strict=True
        ):
            first += (1 - _BETAS[0]) * (gradient - first)
            second += (1 - _BETAS[1]) * (gradient * gradient - second)
            layer -= rate * (
                decay * layer + first / (first_bias * (np.sqrt(second / second_bias) + _EPSILON))
            )
