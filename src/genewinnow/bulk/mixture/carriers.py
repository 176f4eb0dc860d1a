"""Samples that carry RNA which the others of their cohort lack, such as tumours among normal tissue.

In a mean of all samples that RNA would pass for the platform's ratios, which hides it and moves every
sample. So the ratios come from the clean samples. Against those, the platform cancels: a marker that the
foreign cells leave alone shows the known types exactly, and any other lies above them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk import calibration
from genewinnow.bulk.mixture.fit import (
    MeanSample,
    Mixture,
    SolverPanel,
    excess_share,
    fit_mean_sample,
)
from genewinnow.bulk.mixture.intervals import draw_intervals, with_unknown
from genewinnow.bulk.mixture.modules import FEWEST_GENES, shared_genes
from genewinnow.bulk.mixture.regression import SampleFits, profile_error
from genewinnow.bulk.mixture.shortfall import N_FOREIGN, Shortfall
from genewinnow.bulk.mixture.unknown import Unknown
from genewinnow.bulk.reference.moments import Reference
from genewinnow.running.threads import parallel_map

# What foreign cells may add to a gene, in units of its level in a typical known type.
_ADDED = np.append(0, np.exp(np.arange(-4.0, 6)))
_ADDED_VARIANCE = 0.25  # fills the gaps between those steps
_N_STEPS = 30
_N_STARTING = 30  # of a type's purest markers, at whose lower quartile its amount starts
_N_TRACING = 30
_MOST_STRAYING = 0.25
_SCALE_RANGE = (0.01, 30.0)
_LOW = 0.05  # the quantile of the samples that stands for the clean ones
_FOREIGN_FOLD = 10  # above any known type
_COHORT_FOLD = 4  # above the clean samples
_FAINT = 0.05  # of the level of the genes that all types share
_FEWEST_COUNTS = 10
_CAPPED = 0.999  # no gene counts for more than this quantile, as the top few vary widely


@dataclass(frozen=True)
class Carried:
    """The fit of samples against the mean of clean ones, at its depth.

    `shares` is the foreign RNA, and `scales` the markers' variance beyond it, in units of that of donors.
    """

    fits: SampleFits
    sizes: Floats
    shares: Floats
    scales: Floats

    @property
    def is_confirmed(self) -> Mask:
        """The known types fall short, and are otherwise as in the clean samples."""
        is_short = self.shares > calibration.LEAST_CARRIED
        strays = is_short & (self.scales > calibration.MOST_CARRIER_SCALE)
        # If many stray, the samples are of another platform, or their cells in another state.
        return is_short & ~strays & (strays.sum() <= _MOST_STRAYING * is_short.sum())


def suspects(reference: Reference, values: Floats, usable: Mask) -> Mask:
    """Samples with many genes far above both the cohort's low samples and every known type."""
    none = np.zeros(values.shape[1], dtype=bool)
    mean = values.mean(axis=1)
    genes = np.flatnonzero(usable & (mean > 0))
    if len(none) < 2 or len(genes) < FEWEST_GENES:
        return none
    even = reference.profile[genes].mean(axis=1)
    rna = np.full(len(reference.types), mean[genes].sum() / even.sum() / len(reference.types))
    shared = genes[shared_genes(reference, genes, rna)[1]]
    shared = shared[mean[shared] >= np.median(mean[shared])] if len(shared) >= FEWEST_GENES else shared[:0]
    if not len(shared):
        return none
    sizes = (values[shared] / mean[shared, None]).mean(axis=0) + 1e-12
    faint = max(_FAINT * float(np.median(mean[shared])), _FEWEST_COUNTS)
    highest = reference.profile[genes].max(axis=1)
    highest *= np.median(mean[shared] / reference.profile[shared].mean(axis=1))
    # Few genes pass in any sample, so only those are copied.
    is_high = values.max(axis=1)[genes] / sizes.min() > _FOREIGN_FOLD * highest + faint
    levels = values[genes[is_high]] / sizes
    low = np.quantile(levels, _LOW, axis=1, method="lower")
    allowed = np.maximum(_COHORT_FOLD * low, _FOREIGN_FOLD * highest[is_high])
    foreign = (levels > allowed[:, None] + faint).sum(axis=0) / (mean[genes] > faint).sum()
    return foreign > np.quantile(foreign, _LOW, method="lower") + calibration.CARRIED_GENES


def fit_against(reference: Reference, clean: MeanSample, bulk: Floats) -> Carried:
    """Fit each sample as the clean samples' types, and an unknown addition to each gene."""
    genes = clean.genes
    platform = clean.platform
    background = clean.background
    usual = clean.values[background]
    values = bulk[background]
    # Genes are capped by their level on both sides, or the foreign ones would count in full.
    both = usual + values @ (usual.sum() / values.sum(axis=0)) / values.shape[1]
    weights = np.minimum(np.quantile(both, _CAPPED) / both, 1)
    sizes = weights @ values / (weights @ usual)
    of_types = (weights * usual) @ platform.shares(reference, background) / (weights @ usual)

    shares = platform.shares(reference, genes)
    ratios = clean.values[genes] / platform.expected(reference, genes)
    typical = np.exp(np.log(reference.profile[genes]).mean(axis=1)) * ratios * platform.amounts.sum()
    markers = _Markers(
        shares,
        clean.values[genes],
        np.outer(typical, _ADDED),
        profile_error(reference, genes),
        reference.between[genes],
    )
    fitted = parallel_map(markers.fit, list((bulk[genes] / sizes).T))
    amounts, covariance, transfer, scales = (np.array(part) for part in zip(*fitted, strict=True))
    fits = SampleFits(amounts, covariance, transfer, np.full(len(of_types), calibration.USUAL_MODULE))
    # Known cells in another state may add RNA too, but only further cells add to the genes that all share.
    shared = shared_genes(reference, background, platform.amounts)[1]
    of_shared = np.median(values[shared] / usual[shared, None], axis=0) / sizes if len(shared) else 1
    return Carried(fits, sizes, 1 - amounts @ of_types / np.clip(of_shared, 1e-6, 1), scales)


@dataclass(frozen=True)
class _Markers:
    """The panel in the clean mean sample. `added` is genes × the steps of what foreign cells may add."""

    shares: Floats
    mean: Floats
    added: Floats
    error: Floats
    between: Floats

    def fit(self, values: Floats) -> tuple[Floats, Floats, Floats, float]:
        """One sample's amounts, their covariance and transfer, and its scale.

        Which step each gene has is unknown. Expectation-maximisation learns how common each step is.
        """
        n_types = self.shares.shape[1]
        df = calibration.TAIL_DF
        purest = np.argsort(-self.shares, axis=0, kind="stable")[:_N_STARTING]
        logs = np.log(np.quantile(((values + 1) / (self.mean + 1))[purest], 0.25, axis=0))
        common = np.ones(len(_ADDED))
        scale = 0.5
        for _ in range(_N_STEPS):
            own = self.shares * np.exp(logs)
            known = own.sum(axis=1, keepdims=True)
            own /= known
            fitted = known * self.mean[:, None] + self.added
            part = 1 - self.added / fitted
            of_profiles = ((own - self.shares) ** 2 * self.error).sum(axis=1, keepdims=True)
            of_donors = (own**2 * self.between).sum(axis=1, keepdims=True) + calibration.SAMPLE_VARIANCE
            variances = part**2 * (of_profiles + scale * of_donors)
            variances += (1 - part) ** 2 * _ADDED_VARIANCE + 1 / fitted
            residuals = np.log((values[:, None] + 1) / (fitted + 1))
            squares = residuals**2 / variances
            chances = common / np.sqrt(variances) * (df + squares) ** (-(df + 1) / 2)
            chances /= chances.sum(axis=1, keepdims=True)
            common = chances.mean(axis=0)
            weights = chances * (df + 1) / ((df + squares) * variances)
            scores = (weights * residuals * part).sum(axis=1)
            prior = _prior(logs)
            hessian = (own.T * (weights * part**2).sum(axis=1)) @ own + prior
            logs += np.clip(np.linalg.solve(hessian, scores @ own - prior @ logs), -1, 1)
            bearing = part**2 * of_donors / variances
            change = (weights * residuals**2 * bearing).sum() / (chances * bearing).sum()
            scale = float(np.clip(scale * change, *_SCALE_RANGE))
        # The scores' own scatter allows for the steps being unknown, which the Hessian does not.
        weighted = own.T * scores**2
        covariance = np.linalg.inv(weighted @ own + prior + 1e-6 * np.eye(n_types))
        amounts = np.exp(logs)
        transfer = amounts[:, None] * covariance @ (weighted @ self.shares + prior)
        return amounts, covariance * np.outer(amounts, amounts), transfer, scale


def _prior(logs: Floats) -> Floats:
    """The precision of log amounts about their centre. With heavy tails, an absent type drags no other."""
    weights = 2 / (calibration.CARRIER_SPREAD + (logs - np.median(logs)) ** 2)
    return np.diag(weights) - np.outer(weights, weights) / weights.sum()


def find_carriers(panel: SolverPanel, values: Floats, present: Mask) -> Floats:
    """Each sample's share of foreign RNA, if it has foreign genes and its known types fall short, or zero."""
    shares = np.zeros(values.shape[1])
    carries = suspects(panel.reference, values, present & panel.background)
    if carries.any():
        clean = fit_mean_sample(panel, values[:, ~carries], present)
        found = fit_against(panel.reference, clean, values[:, carries])
        shares[carries] = found.shares * found.is_confirmed
    return shares


def with_traces(values: Floats, shares: Floats) -> Mask:
    """The carriers, and the samples whose level of the carriers' own genes shows a little of the same RNA."""
    carries = shares > 0
    levels = values * (values.sum() / len(shares) / values.sum(axis=0))
    low = np.quantile(levels, _LOW, axis=1, method="lower")
    high = levels[:, carries].mean(axis=1)
    own = np.argsort((low + _FEWEST_COUNTS) / (high + _FEWEST_COUNTS), kind="stable")[:_N_TRACING]
    relative = (levels[own] - low[own, None]) / np.maximum(high - low, 1)[own, None]
    traced = carries | (np.median(relative, axis=0) * shares[carries].mean() > calibration.CARRIED_TRACE)
    return carries if traced.all() else traced


def is_same_but_for_foreign(panel: SolverPanel, clean: Floats, other: Floats, present: Mask) -> bool:
    """Whether most of `other` is `clean` with foreign RNA."""
    carries = suspects(panel.reference, np.hstack([clean, other]), present & panel.background)
    if carries[clean.shape[1] :].mean() <= 0.5:
        return False
    if (is_clean := ~carries[: clean.shape[1]]).any():
        clean = clean[:, is_clean]
    found = fit_against(panel.reference, fit_mean_sample(panel, clean, present), other)
    return bool(found.is_confirmed.mean() > 0.5)


def fit_carriers(reference: Reference, mean: MeanSample, clean: Mixture, bulk: Floats, seed: int) -> Mixture:
    """The carriers' fractions, given the clean samples' mean and fit, whose unknown content they share."""
    assert clean.unknown is not None
    genes = clean.genes
    platform = clean.platform
    found = fit_against(reference, replace(mean, genes=genes, platform=platform), bulk)
    own = -np.log1p(-np.clip(found.shares, 0, 1 - 1e-6))
    gap = own - np.log1p(-clean.unknown.shares.mean())
    se = calibration.CARRIED_SE * (1 + own)
    carried = bulk @ (1 / found.sizes) / len(found.sizes)
    foreign = _foreign_genes(carried[mean.background], mean.values[mean.background])
    shortfall = Shortfall(gap, gap + clean.unconfirmed.mean(), gap, se, mean.background[foreign])
    unknown = Unknown(None, shortfall)
    intervals = draw_intervals(found.fits, platform, reference, unknown, seed)
    # What the clean samples may hold unseen, the carriers may too.
    intervals.high[:, -1] = np.maximum(intervals.high[:, -1], np.median(clean.intervals.high[:, -1]))
    rna = found.fits.amounts * platform.amounts
    return replace(
        clean,
        unknown=unknown,
        cells=with_unknown(rna / reference.cell_sizes.values, unknown.shares),
        rna=with_unknown(rna, unknown.shares),
        intervals=intervals,
        observed=bulk[genes] / found.sizes,
        fitted=(platform.shares(reference, genes) * mean.values[genes, None]) @ found.fits.amounts.T,
        expected=reference.profile[genes] @ rna.T,
        excess=excess_share(reference, replace(mean, sizes=found.sizes), bulk, rna.T),
        unconfirmed=unknown.unconfirmed,
    )


def _foreign_genes(carried: Floats, clean: Floats) -> Ints:
    excess = carried - _COHORT_FOLD * clean
    return np.argsort(-excess, kind="stable")[: min(N_FOREIGN, np.count_nonzero(excess > 0))]
