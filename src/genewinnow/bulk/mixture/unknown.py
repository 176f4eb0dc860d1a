"""RNA of a kind that the reference lacks, found from how it varies between samples.

Its genes are far more abundant than the reference allows, rise and fall together in a way that the
known types do not explain, and leave less room for those types when they rise. Whatever of it
looks like a known type is counted as that type, so the estimate is a lower bound.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.core.arrays import Floats, Ints

FEWEST_SAMPLES = 5
FEWEST_GENES = 200
_MOST_CANDIDATES, _SEEDS, _GROUP = 400, 12, 10
_HALF_TRUSTED_T = 3.5
_MOST = 0.95


@dataclass(frozen=True)
class Unknown:
    """Each sample's share of unknown RNA is `share` × its `level`, whose mean is one."""

    share: float
    se: float
    level: Floats
    genes: Ints

    def by_sample(self, share: Floats | float | None = None) -> Floats:
        return np.clip(np.multiply.outer(self.level, self.share if share is None else share), 0, _MOST)


def find_unknown(
    levels: Floats, explained: Floats, weights: Floats, log_ratio: Floats, surprise: Floats
) -> Unknown:
    """Find the most telling group of foreign genes, and the share of RNA that goes with it.

    `levels` are genes' values over their mean (genes × samples), scaled so that each sample's sum by
    `weights` is one, and `explained` is what the known types give. `log_ratio` is each gene's mean over
    the reference's prediction, and `surprise` that in standard deviations of the platform.
    """
    known = weights @ explained
    known /= known.mean()
    candidates = np.argsort(-surprise, kind="stable")[
        : int(np.clip(0.15 * len(surprise), 30, _MOST_CANDIDATES))
    ]
    rest = np.log((levels[candidates] + 0.2) / (explained[candidates] + 0.2))
    rest -= rest.mean(axis=1, keepdims=True)
    spread = rest.std(axis=1) + 1e-9
    foreign = np.clip(1 - np.exp(-log_ratio[candidates]), 0, 1) * np.clip(surprise[candidates] / 3, 0, 1)
    foreign *= np.minimum(spread, 0.5)
    correlation = (rest / spread[:, None]) @ (rest / spread[:, None]).T / rest.shape[1]
    kinship = np.clip(2 * correlation - 1, 0, 1) ** 2 * foreign + 1e-12
    coherence = np.sort(kinship, axis=1)[:, -_GROUP:].sum(axis=1) * foreign

    found = []
    for seed in np.argsort(-coherence, kind="stable")[:_SEEDS]:
        group = np.argsort(-kinship[seed], kind="stable")[:_GROUP]
        level = kinship[seed, group] ** 2 @ levels[candidates[group]]
        level /= level.mean()
        # Each sample is (1 − share) × known + share × level, which is a regression through zero.
        apart = level - known
        share = apart @ (1 - known) / (apart @ apart + 1e-12)
        se = np.sqrt(((1 - known - share * apart) ** 2).sum() / (len(level) - 2) / (apart @ apart + 1e-12))
        t = share / (se + 1e-12)
        # The group was picked from many, so weak evidence is discounted, the more so with few samples.
        trust = (
            t**2
            / (t**2 + _HALF_TRUSTED_T**2 * (1 + 8 / (len(level) - 2)))
            * foreign_share(log_ratio, candidates[group], kinship[seed, group])
        )
        members = candidates[group[kinship[seed, group] > 0.1 * kinship[seed, group[0]]]]
        found.append(
            (t * np.sqrt(coherence[seed]), Unknown(max(share, 0) * trust, se * trust, level, members))
        )
    return max(found, key=lambda pair: pair[0])[1]


def foreign_share(log_ratio: Floats, genes: Ints, kinship: Floats) -> float:
    """How much of the group's RNA the known types leave unexplained."""
    return float(np.clip(1 - np.exp(-np.average(log_ratio[genes], weights=kinship**2)), 0, 1))
