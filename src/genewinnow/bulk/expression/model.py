"""DeCovarT's model of a bulk sample, gene by gene, and the types' expression given the sample.

A gene's level in a sample is Σ q μ x over the types: their shares of RNA q, their means μ in this cohort and
on this platform, and the sample's own deviations x, which have mean one. The reference is the prior of μ,
and gives the variances of x up to factors that are learnt from all genes together.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.expression import calibration
from genewinnow.bulk.expression.shared import VALUES_PER_CHUNK, SharedBulk
from genewinnow.bulk.reference.moments import Reference
from genewinnow.cached import cached_property
from genewinnow.running.threads import parallel_map, spans

_RATIO_VARIANCE = 4.0  # leaves a gene's platform ratio to the cohort
_LEAST_UNKNOWN = 0.01
_MOST_LEARNT = 60_000  # genes × samples that the factors of the variances are learnt from
_FEWEST_LEARNT = 300
_MOST_SIZED = 2000
_WELL_COUNTED = 20
_MOST_SQUARE = 25  # a squared z-score, so that one sample cannot set the factors
_OVERSHOOT = 1.5  # the plain step is sure but slow
_LEAST_SIZE = 1e-3
_TINY = 1e-12


@dataclass(frozen=True)
class Factors:
    """The factors on the parts of the variance. `own` and `weak` have one for each type.

    `own` and `common` scale the variance between donors, in one type and in all at once. `weak` is the
    further variance of weakly expressed genes, `cells` that from the sample's finite number of cells, and
    `fractions` the variance of an estimated share of RNA. `samples` (samples × types) scales `own` and
    `weak` again, as a type may stray further in one donor than in another.
    """

    own: Floats
    weak: Floats
    common: float
    cells: float
    fractions: float
    samples: Floats


@dataclass(frozen=True)
class Genes:
    """Some genes' levels (genes × samples) and their counting noise, with the types' moments (genes × types).

    Levels and means are relative to the gene's mean in the bulk. `unit` is the level of one count. `prior`
    and `error` are the reference's means and the variances of their logs. `rarity` is the variance
    between cells, relative to that of a gene of average abundance. Columns after the first
    `n_known` are unknown content.
    """

    levels: Floats
    unit: Floats
    prior: Floats
    error: Floats
    between: Floats
    rarity: Floats
    n_known: int

    @cached_property
    def precision(self) -> Floats:
        return prior_precision(self.error)


@dataclass(frozen=True)
class Fit:
    """The cohort's `means` of some genes, the `covariance` of their logs, and each gene's `scale`."""

    genes: Genes
    rna: Floats
    factors: Factors
    means: Floats
    scale: Floats
    covariance: Floats

    @cached_property
    def expected(self) -> Floats:
        return self.means @ self.rna.T

    @cached_property
    def _own(self) -> Floats:
        return self.factors.own * self.genes.between + self.factors.weak * self.genes.rarity

    @cached_property
    def _together(self) -> Floats:
        """How far each level moves when all types move by their own standard deviations."""
        return (self.means * np.sqrt(self.genes.between)) @ self.rna.T

    @cached_property
    def biological(self) -> Floats:
        """The variance of the levels that comes from the types, before the gene's scale."""
        squares = self.means**2
        own = (squares * self._own) @ (self.rna**2 * self.factors.samples).T
        cells = (squares * self.genes.rarity) @ self.rna.T
        return own + self.factors.cells * cells + self.factors.common * self._together**2

    @cached_property
    def counting(self) -> Floats:
        unit = self.genes.unit
        return unit * (self.expected + unit / 4) + calibration.TECHNICAL_VARIANCE * self.expected**2

    @cached_property
    def noise(self) -> Floats:
        """The variance of the levels that is no type's expression."""
        return self.counting + self.factors.fractions * (self.means**2).sum(axis=1, keepdims=True)

    @cached_property
    def variance(self) -> Floats:
        return self.scale[:, None] * self.biological + self.noise

    @property
    def df(self) -> Floats:
        """What the means leave of each gene's degrees of freedom."""
        used = self.means.shape[1] - np.einsum("gjk,gjk->g", self.covariance, self.genes.precision)
        return np.maximum(len(self.rna) - used, 0)

    def improved(self, pairs: Floats) -> Fit:
        """One scoring step for the means, then one for the scales. `pairs` are the products of `rna`."""
        means = self.means
        precision = self.genes.precision
        information = (1 / self.variance @ pairs).reshape(precision.shape) * means[:, None] * means[..., None]
        covariance = np.linalg.inv(information + precision)
        score = (self.genes.levels - self.expected) / self.variance @ self.rna * means
        score -= np.einsum("gjk,gk->gj", precision, np.log(means / self.genes.prior))
        step = np.einsum("gjk,gk->gj", covariance, score)
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
        means = means * np.exp(step)
        unknown = np.s_[:, self.genes.n_known :]
        means[unknown] = np.minimum(means[unknown], calibration.MOST_ENRICHED * self.genes.prior[unknown])
        return replace(self, means=means, covariance=covariance)._rescaled()

    def _rescaled(self) -> Fit:
        share = self.scale[:, None] * self.biological / self.variance
        squares = (self.genes.levels - self.expected) ** 2 / self.variance
        seen = self.scale * (share * squares).sum(axis=1) + calibration.PRIOR_SAMPLES
        due = share.mean(axis=1) * self.df + calibration.PRIOR_SAMPLES
        return replace(self, scale=seen / due)

    def of_type(self, index: int) -> tuple[Floats, Floats]:
        """The variance of a type's deviation in each sample, and its covariance with the level."""
        genes = self.genes
        share = self.rna[:, index]
        alone = self._own[:, [index]] * self.factors.samples[:, index]
        alone += self.factors.cells * genes.rarity[:, [index]] / share
        common = self.factors.common * np.sqrt(genes.between[:, [index]])
        variance = alone + common * np.sqrt(genes.between[:, [index]])
        covariance = alone * self.means[:, [index]] * share + common * self._together
        return self.scale[:, None] * variance, self.scale[:, None] * covariance

    def reliability(self, index: int) -> Floats:
        """The share of a type's variance between samples that the bulk shows."""
        variance, covariance = self.of_type(index)
        return (covariance**2 / self.variance / variance).mean(axis=1)

    def conditional(self, index: int, pairs: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of a type's expression in each sample, given the sample."""
        variance, covariance = self.of_type(index)
        gain = covariance / self.variance
        deviation = np.maximum(1 + gain * (self.genes.levels - self.expected), 0)
        # An error of the means moves both the type's level and the residual, which partly cancel.
        of_means = self.covariance * self.means[:, None]
        crossed = of_means[:, index] @ self.rna.T
        of_level = (of_means * self.means[..., None]).reshape(len(gain), -1) @ pairs.T
        from_means = self.covariance[:, index, [index]] - 2 * gain * crossed + gain**2 * of_level
        left = np.maximum(variance - gain * covariance + from_means, 0)
        # Deviations have heavy tails, so a far level leaves more in doubt, as under Student's law.
        squares = (self.genes.levels - self.expected) ** 2 / self.variance
        left *= (calibration.TAIL_DF + squares) / (calibration.TAIL_DF - 1)
        mean = self.means[:, [index]]
        return mean * deviation, mean**2 * left


def prior_precision(error: Floats) -> Floats:
    """The inverse of the log means' covariance: their own errors, and a ratio that all types share."""
    own = 1 / error
    precision = own[:, None] * (-own / (own.sum(axis=1, keepdims=True) + 1 / _RATIO_VARIANCE))[..., None]
    np.einsum("gjj->gj", precision)[:] += own
    return precision


@dataclass(frozen=True)
class Cohort:
    """The bulk samples with all that their genes share. `sizes` corrects the samples' depths."""

    bulk: SharedBulk
    reference: Reference
    rna: Floats
    sizes: Floats
    factors: Factors

    @cached_property
    def pairs(self) -> Floats:
        return (self.rna[:, None] * self.rna[..., None]).reshape(len(self.rna), -1)

    @cached_property
    def counted(self) -> Ints:
        """The rows of the bulk that have counts."""
        return np.flatnonzero(self.bulk.mean > 0)

    @cached_property
    def surplus(self) -> tuple[Floats, float]:
        """Each row's log level over the reference's prediction, and the spread of that among genes."""
        profile = self.reference.profile[self.bulk.genes]
        expected = profile @ self.rna[:, : profile.shape[1]].mean(axis=0)
        logs = np.log((self.bulk.mean + _TINY) / expected)
        low, middle, high = np.quantile(logs[self.counted], [0.16, 0.5, 0.84])
        return logs - middle, max(float(high - low) / 2, 0.05)

    def chunks(self, rows: Ints, width: int = 1) -> list[Ints]:
        """Rows in pieces that bound the memory, if each gene and sample needs `width` values."""
        size = VALUES_PER_CHUNK // max(len(self.rna) * width, self.rna.shape[1] ** 2, width**2) + 1
        return [rows[span] for span in spans(len(rows), size)]

    def fit(self, rows: Ints, steps: int = 4) -> Fit:
        """Fit some rows of the bulk that have counts."""
        genes = self._genes(rows)
        fit = Fit(genes, self.rna, self.factors, genes.prior, np.ones(len(rows)), np.empty(0))
        for _ in range(steps):
            fit = fit.improved(self.pairs)
        return fit

    def _genes(self, rows: Ints) -> Genes:
        bulk = self.bulk
        reference = self.reference
        genes = bulk.genes[rows]
        profile = reference.profile[genes]
        n_known = profile.shape[1]
        usual = self.rna[:, :n_known].mean(axis=0)
        prior = profile / (profile @ usual / usual.sum())[:, None]
        error = reference.error[genes] + calibration.TYPE_VARIANCE + np.log1p(calibration.LEAK / prior**2)
        between = reference.between[genes]
        rarity = reference.overdispersion[genes] / (profile * len(reference.profile))
        # Beyond this, a count or two in the reference would say that a gene varies without bound.
        rarity = 1 / (1 / rarity + 0.01)
        if self.rna.shape[1] > n_known:  # unknown content is like the bulk, but in the genes that are its own
            unknown = 1 - usual.sum()
            surplus, spread = self.surplus
            share = np.clip(1 - np.exp(2 * spread - surplus[rows, None]), unknown, max(unknown, 0.99))
            prior = np.hstack([prior * (1 - share) / (1 - unknown), share / unknown])
            error = np.column_stack([error, np.full(len(rows), calibration.UNKNOWN_VARIANCE)])
            between = np.column_stack([between, between.max(axis=1)])
            rarity = np.column_stack([rarity, rarity.min(axis=1)])
        levels = bulk.levels[rows].astype(float) / self.sizes
        unit = 1 / np.outer(bulk.mean[rows], bulk.depth * self.sizes)
        if bulk.platform.any():
            ratios = _platform_ratios(levels + unit / 2, prior @ self.rna.T, bulk.platform)
            levels /= ratios
            unit /= ratios
        prior *= np.maximum(levels.mean(axis=1, keepdims=True), _TINY)
        error = np.minimum(error, calibration.MOST_VARIANCE)
        return Genes(levels, unit, prior, error, between, rarity, n_known)


def _platform_ratios(levels: Floats, expected: Floats, platform: Ints) -> Floats:
    """For each gene and sample, what its platform measures over what the largest does."""
    members = np.eye(platform.max() + 1)[platform]
    ratios = (levels @ members) / (expected @ members)
    return (ratios / ratios[:, :1])[:, platform]


def fit_cohort(bulk: SharedBulk, reference: Reference) -> Cohort:
    """Learn the samples' sizes and the factors of the variances from a spread of well-counted genes."""
    rna = bulk.rna
    n_known = len(reference.types)
    if rna[:, n_known:].sum() < _LEAST_UNKNOWN * len(rna):
        rna = rna[:, :n_known]
    rna = rna + calibration.LEAST_FRACTION
    rna /= rna.sum(axis=1, keepdims=True)
    ones = np.ones(rna.shape[1])
    factors = Factors(
        own=ones / 2, weak=ones / 100, common=0.5, cells=1e-3, fractions=1e-4, samples=np.ones_like(rna)
    )
    cohort = Cohort(bulk, reference, rna, np.ones(len(rna)), factors)
    counted = np.flatnonzero(bulk.mean >= np.minimum(_WELL_COUNTED, np.median(bulk.mean[cohort.counted])))
    counted = counted[np.argsort(bulk.mean[counted], kind="stable")]
    sized = _spread_out(counted, _MOST_SIZED)
    learnt = _spread_out(counted, np.clip(_MOST_LEARNT // len(rna), _FEWEST_LEARNT, _MOST_SIZED // 2))
    for _ in range(2):
        cohort = replace(cohort, sizes=cohort.sizes * _size_errors(cohort, sized))
        cohort = replace(cohort, factors=_learn_factors(cohort.fit(learnt, steps=3)))
    return cohort


def _spread_out(rows: Ints, most: int) -> Ints:
    return rows[:: -(-len(rows) // most)]


def _size_errors(cohort: Cohort, rows: Ints) -> Floats:
    """How far each sample's genes are from their fit. A total would follow a few abundant genes."""

    def measure(chunk: Ints) -> Floats:
        fit = cohort.fit(chunk, steps=2)
        return np.stack([fit.genes.levels / fit.expected, fit.expected / np.sqrt(fit.variance)])

    ratios, precision = np.concatenate(list(parallel_map(measure, cohort.chunks(rows))), axis=1)
    # Levels are skewed, so a median would take a noisy sample for a shallow one. Only far values are cut.
    errors = np.median(ratios, axis=0)
    reach = np.sqrt(_MOST_SQUARE) / precision
    for _ in range(3):
        cut = np.clip(ratios, errors * (1 - reach), errors * (1 + reach) + _LEAST_SIZE)
        errors = np.maximum(np.average(cut, axis=0, weights=precision**2), _LEAST_SIZE)
    return errors / np.exp(np.log(errors).mean())


def fraction_error(cohort: Cohort, markers: Ints) -> Floats:
    """The covariance of a sample's shares of RNA, as estimated from these rows; its mean over samples."""
    n_types = cohort.rna.shape[1]

    def measure(chunk: Ints) -> Floats:
        fit = cohort.fit(chunk)
        return (1 / fit.variance).T @ (fit.means[:, None] * fit.means[..., None]).reshape(len(chunk), -1)

    information = sum(parallel_map(measure, cohort.chunks(markers)), np.zeros(1))
    of_amounts = np.linalg.inv(information.reshape(-1, n_types, n_types) + np.eye(n_types))
    to_shares = np.eye(n_types) - cohort.rna[..., None]
    return (to_shares @ of_amounts @ to_shares.transpose(0, 2, 1)).mean(axis=0)


def _by_sample(fit: Fit, scaled: Floats) -> Floats:
    """One step for the samples' factors, which are pulled toward one as far as they are noise."""
    factors = fit.factors.samples
    of_genes = fit.means**2 * fit._own
    of_samples = fit.rna**2 * factors
    found, due = scaled.transpose(0, 2, 1) @ of_genes * of_samples
    information = scaled[1].T ** 2 @ of_genes**2 * of_samples**2 / calibration.SQUARE_VARIANCE + _TINY
    logs = np.log(factors)
    measured = logs + np.clip((found - due) / (calibration.SQUARE_VARIANCE * information), -1, 1)
    spread = np.maximum(
        np.average(measured**2, axis=0, weights=information) - 1 / information.mean(axis=0), 0
    )
    # All types step at once, and each takes only half of its step.
    factors = np.exp((logs + measured * spread / (spread + 1 / information)) / 2)
    return factors / factors.mean(axis=0)


def _learn_factors(fit: Fit) -> Factors:
    """Maximise the residuals' normal likelihood by multiplicative steps, which keep each factor positive."""
    genes = fit.genes
    rna = fit.rna
    squares = (genes.levels - fit.expected) ** 2
    kept = (fit.df / len(rna))[:, None]
    means = fit.means**2
    for _ in range(15):
        factors = fit.factors
        seen = np.minimum(squares / fit.variance, _MOST_SQUARE) / fit.variance
        both = np.stack([seen, kept / fit.variance])
        scaled = both * fit.scale[:, None]
        by_type = scaled @ (rna**2 * factors.samples) * means
        sums = {
            "own": (by_type * genes.between).sum(axis=1),
            "weak": (by_type * genes.rarity).sum(axis=1),
            "common": (scaled * fit._together**2).sum(axis=(1, 2)),
            "cells": (scaled @ rna * means * genes.rarity).sum(axis=(1, 2)),
            "fractions": both.sum(axis=2) @ means.sum(axis=1),
        }
        # With no residuals to learn from, as in one sample, the factors stay as they are.
        steps = {
            name: (getattr(factors, name) * found + 1) / (getattr(factors, name) * due + 1)
            for name, (found, due) in sums.items()
        }
        factors = Factors(
            **{name: getattr(factors, name) * step**_OVERSHOOT for name, step in steps.items()},
            samples=_by_sample(fit, scaled),
        )
        fit = replace(fit, factors=factors)._rescaled()
    return fit.factors
