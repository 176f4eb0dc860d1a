"""Each gene's ratio between the spots' platform and the reference's, from the sum of all spots."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.bulk.panel.choose import highest
from genewinnow.bulk.spots import calibration

_MOST_STEPS = 40
_SETTLED = 2e-3
_LEAST_VARIANCE = 0.01
_MEDIAN_OF_SQUARE = 0.455  # of a standard normal
_WELL_COUNTED = 5


@dataclass(frozen=True)
class Platform:
    """`error` is the variance that the ratios leave in each type's log amount, alike in all spots."""

    ratios: Floats
    amounts: Floats  # of each type's profile, in the sum of all spots
    error: Floats
    spread: float  # of the log ratios


def learn_platform(totals: Floats, profiles: Floats, sampling: Floats) -> Platform:
    """A gene's ratio is its counts over those that the tissue's composition gives, shrunk where both are few.

    Only markers set that composition. A platform moves whole classes of genes, such as the long ones, and
    thousands of weak genes would pass that off as a change of types.
    """
    others = (profiles.sum(axis=1, keepdims=True) - profiles) / (profiles.shape[1] - 1)
    merit = np.log(profiles / others) - np.sqrt(sampling)
    markers = np.unique([highest(column, calibration.MARKERS_PER_TYPE) for column in merit.T])
    amounts, error = _composition(totals[markers], profiles[markers])
    expected = profiles @ amounts
    level = np.exp(np.average(np.log((totals + 1) / (expected + 1)), weights=expected / (expected + 1)))
    variance = _ratio_variance(totals, level * expected)
    ratios = (totals + 1 / variance) / (level * expected + 1 / variance)
    return Platform(ratios, level * amounts, error, float(np.sqrt(variance)))


def _composition(totals: Floats, profiles: Floats) -> tuple[Floats, Floats]:
    """The amounts under which no type's genes have high or low ratios on the whole, and their error."""
    n_types = profiles.shape[1]
    amounts = np.full(n_types, (totals.sum() + 1) / profiles.mean(axis=1).sum() / n_types)
    variance = 1.0
    for _ in range(_MOST_STEPS):
        expected = profiles @ amounts
        noise = variance + 1 / expected
        logs = np.log((totals + 1 / variance) / (expected + 1 / variance))
        misfit = logs * noise / variance  # as it would be unshrunk
        weights = (calibration.TAIL_DF + 1) / (calibration.TAIL_DF * noise + misfit**2)
        shares = profiles * amounts / expected[:, None]
        composition = amounts / amounts.sum()
        prior = calibration.TISSUE_PRIOR
        information = shares.T @ (weights[:, None] * shares) + prior * np.eye(n_types)
        score = shares.T @ (weights * misfit) + prior * (1 - n_types * composition)
        change = np.clip(np.linalg.solve(information, score), -1, 1)
        amounts = amounts * np.exp(change)
        variance = _ratio_variance(totals, expected)
        if np.abs(change) @ composition < _SETTLED:
            break
    of_platform = weights * variance / noise  # the counts' own noise is in each spot's fit
    covariance = np.linalg.inv(information)
    error = np.diag(covariance @ shares.T @ (of_platform[:, None] * shares) @ covariance)
    return amounts, error


def _ratio_variance(totals: Floats, expected: Floats) -> float:
    """The variance of the log ratios beyond that of counting, from the genes that can show it."""
    telling = expected >= min(_WELL_COUNTED, float(np.quantile(expected, 0.9)))
    squares = np.log((totals[telling] + 0.5) / (expected[telling] + 0.5)) ** 2
    counting = 1 / (expected[telling] + 0.5)
    return max(float(np.median(squares) / _MEDIAN_OF_SQUARE - np.median(counting)), _LEAST_VARIANCE)
