"""RNA of a kind that the reference lacks, from how it varies between samples and what each shows alone.

Where it varies, its genes are far more abundant than the reference allows, rise and fall together in a way
that the known types do not explain, and leave less room for those types when they rise. That finds a type
too like the known ones for `shortfall`, but only a part of its RNA.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk import calibration
from genewinnow.bulk.mixture.shortfall import Shortfall
from genewinnow.cached import cached_property

_FEWEST_SAMPLES = 5
_FEWEST_GENES = 200
_FEWEST_MARKERS = 10
NEEDS = "some hundreds of well-measured genes, with 100 markers among them or else 5 samples"
TRACE = 0.01  # a share below this is found in any reference
_MOST = 0.95


@dataclass(frozen=True)
class Varying:
    """Each sample's share of unknown RNA is `share` × its `level`, whose mean is one."""

    share: float
    se: float
    level: Floats
    absorbed: Floats  # the share of each known type's amount that belongs here
    genes: Ints

    def by_sample(self) -> Floats:
        return np.clip(self.level * self.share, 0, _MOST)


@dataclass(frozen=True)
class Unknown:
    """The evidence from all samples together and from each alone. One of the two may be lacking."""

    varying: Varying | None
    shortfall: Shortfall | None

    @cached_property
    def shares(self) -> Floats:
        """Each sample's share of unknown RNA. Both methods miss some, so the larger is taken."""
        found = [] if self.varying is None else [self.varying.by_sample()]
        if self.shortfall is not None:
            found.append(_as_share(self.shortfall.confirmed))
        return np.max(found, axis=0)

    @property
    def unconfirmed(self) -> Floats:
        """The markers' shortfall, in logs, that the shares do not account for."""
        seen = 0 if self.shortfall is None else self.shortfall.seen
        return np.maximum(seen + np.log1p(-self.shares), 0)

    @property
    def genes(self) -> Ints:
        """Genes that stand for it, by the method that finds more."""
        if self.shares.max() < TRACE:
            return np.empty(0, dtype=int)
        if self.varying is not None and self.varying.by_sample().sum() >= self.shares.sum() / 2:
            return self.varying.genes
        assert self.shortfall is not None
        return self.shortfall.foreign

    @property
    def ceiling(self) -> Floats:
        """The largest share that the markers leave room for. NaN where they set no limit."""
        if self.shortfall is None:
            return np.full(len(self.shares), np.nan)
        # Markers that the unknown cells express too hide some of the shortfall.
        most = np.maximum(self.shortfall.measured, 0) + 2 * self.shortfall.se
        share = _as_share(most / (1 - calibration.MOST_ABSORBED / 2))
        return np.where(share < _MOST, share, np.nan)

    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        """Shares that the evidence allows, samples × draws."""
        draws: Floats = np.zeros((len(self.shares), n_draws))
        if (varying := self.varying) is not None:
            share = np.maximum(
                rng.normal(varying.share, calibration.UNKNOWN_SE_FACTOR * varying.se, n_draws), 0
            )
            share /= 1 - rng.uniform(0, calibration.MOST_ABSORBED, n_draws)
            # What its genes hold in the lowest sample may be the known types' own.
            floor = varying.level.min() * np.clip(rng.uniform(-1, 1.2, n_draws), 0, 1)
            draws = np.clip((varying.level[:, None] - floor) * share, 0, _MOST)
        if (shortfall := self.shortfall) is not None:
            # What nothing confirms is as likely the platform's alone, and otherwise up to half unknown RNA.
            part = np.maximum(rng.uniform(-0.5, 0.5, n_draws), 0)
            gaps = shortfall.confirmed[:, None] + np.outer(shortfall.seen - shortfall.confirmed, part)
            gaps += np.outer(np.minimum(2 * shortfall.se, shortfall.confirmed), rng.standard_normal(n_draws))
            draws = np.maximum(draws, _as_share(gaps))
        return draws


def _as_share(shortfall: Floats) -> Floats:
    return np.clip(-np.expm1(-shortfall), 0, _MOST)


@dataclass(frozen=True)
class MeasuredGenes:
    """Well-measured genes across the samples, and what the known types make of them.

    `levels` are genes' values over their mean (genes × samples), scaled so that each sample's sum by
    `weights` is one. The known types give `shares` (genes × types) × `amounts`ᵀ of that, and `purity`
    is each type's share if all had equal RNA. `log_ratio` is each gene's mean over the reference's
    prediction, and `surprise` that in standard deviations of the platform.
    """

    levels: Floats
    weights: Floats
    shares: Floats
    purity: Floats
    amounts: Floats
    log_ratio: Floats
    surprise: Floats

    def explained(self, genes: Ints) -> Floats:
        return self.shares[genes] @ self.amounts.T


def can_find_varying(n_samples: int, n_measured: int, markers_per_type: float) -> bool:
    """Whether there is enough to tell unknown RNA from the known types' errors."""
    return (
        n_samples >= _FEWEST_SAMPLES and n_measured >= _FEWEST_GENES and markers_per_type >= _FEWEST_MARKERS
    )


def find_varying(measured: MeasuredGenes) -> Varying:
    """Find the most telling group of foreign genes, and the share of RNA that goes with it."""
    known = measured.weights @ measured.shares @ measured.amounts.T
    known /= known.mean()
    trials = []
    for genes, weights, coherence in _foreign_groups(measured):
        level = weights @ measured.levels[genes]
        level /= level.mean()
        # Each sample is (1 − share) × known + share × level, which is a regression through zero.
        share, se = _slope(level - known, 1 - known)
        # Genes of a known type that the reference underrates would pass too, so those types are held equal.
        beyond = _slope(*_beyond_known_types(measured.amounts, level - known, 1 - known))
        evidence = max(min(share / se, beyond[0] / beyond[1]), 0)
        trials.append((share / se * np.sqrt(coherence), evidence, share, se, level, genes, weights))
    _, evidence, share, se, level, genes, weights = max(trials, key=lambda trial: trial[0])

    # The group was picked from many, so weak evidence is discounted, the more so with few samples.
    power = calibration.TRUST_POWER
    doubt = calibration.HALF_TRUSTED_T**power * (1 + calibration.FEW_SAMPLES / (len(level) - 2))
    trust = evidence**power / (evidence**power + doubt)
    trust *= np.clip(1 - np.exp(-weights @ measured.log_ratio[genes]), 0, 1)
    absorbed = trust * _absorbed(measured, level)
    share = trust * max(share, 0) + measured.weights @ measured.shares @ absorbed
    return Varying(float(share), float(trust * se), level, absorbed, genes[weights > 0.01 * weights[0]])


def _slope(x: Floats, y: Floats) -> tuple[float, float]:
    """The slope through zero and its jackknife error, by which one or two odd samples are weak evidence."""
    slope = float(x @ y / (x @ x + 1e-12))
    return slope, float(np.linalg.norm(x * (y - slope * x) / (x @ x - x**2 + 1e-12))) + 1e-12


def _beyond_known_types(amounts: Floats, x: Floats, y: Floats) -> Floats:
    """What is left of x and y after the types that follow x most closely, as many as the samples allow."""
    relative = amounts / np.maximum(amounts.sum(axis=1, keepdims=True), 1e-12)
    relative -= relative.mean(axis=0)
    closeness = np.abs(x @ relative) / (np.linalg.norm(relative, axis=0) + 1e-12)
    held = relative[:, np.argsort(-closeness, kind="stable")[: max((len(x) - 4) // 4, 1)]]
    both = np.column_stack([x, y])
    return (both - held @ np.linalg.lstsq(held, both, rcond=1e-8)[0]).T


def _foreign_groups(measured: MeasuredGenes) -> Iterator[tuple[Ints, Floats, float]]:
    """Groups of too abundant genes that vary together: the genes, their weights, and how well they agree."""
    count = int(min(calibration.CANDIDATE_SHARE * len(measured.surprise), calibration.MOST_CANDIDATES))
    pseudocount = calibration.LEVEL_PSEUDOCOUNT
    candidates = np.argsort(-measured.surprise, kind="stable")[:count]
    rest = np.log(
        (measured.levels[candidates] + pseudocount) / (measured.explained(candidates) + pseudocount)
    )
    rest -= rest.mean(axis=1, keepdims=True)
    spread = rest.std(axis=1) + 1e-9
    foreign = np.clip(1 - np.exp(-measured.log_ratio[candidates]), 0, 1)
    foreign *= np.minimum(spread, calibration.FULL_SPREAD) ** 2
    foreign *= np.clip(measured.surprise[candidates] / calibration.FULL_SURPRISE, 0, 1)
    standard = rest / spread[:, None]
    kinship = np.clip(2 * standard @ standard.T / rest.shape[1] - 1, 0, 1) ** 2 * foreign + 1e-12
    coherence = np.sort(kinship, axis=1)[:, -calibration.GROUP_SIZE :].sum(axis=1) * foreign
    for seed in np.argsort(-coherence, kind="stable")[: calibration.N_GROUPS]:
        group = np.argsort(-kinship[seed], kind="stable")[: calibration.GROUP_SIZE]
        yield (
            candidates[group],
            kinship[seed, group] ** 2 / (kinship[seed, group] ** 2).sum(),
            coherence[seed],
        )


def _absorbed(measured: MeasuredGenes, level: Floats) -> Floats:
    """The share of each type's fitted amount that is really unknown RNA.

    The type's purest markers are free of it, so they fall short of the fit where the level is high.
    """
    purest = np.argsort(-measured.purity, axis=0, kind="stable")[: calibration.N_PUREST]
    explained = measured.explained(purest)
    apart = explained - level
    slopes = ((measured.levels[purest] - explained) * apart).sum(axis=2) / (apart**2).sum(axis=2)
    slope = np.maximum(np.median(slopes, axis=0), 0)
    return slope / (1 + slope)
