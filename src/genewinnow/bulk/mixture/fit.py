"""From bulk values and a panel to fractions, stage by stage."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Protocol

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk import calibration
from genewinnow.bulk.mixture.intervals import Intervals, draw_intervals, with_unknown
from genewinnow.bulk.mixture.normal import fit_samples_normally
from genewinnow.bulk.mixture.regression import (
    Platform,
    SampleFits,
    fit_platform,
    fit_samples,
    profile_error,
    range_bound,
)
from genewinnow.bulk.mixture.shortfall import find_shortfall
from genewinnow.bulk.mixture.unknown import MeasuredGenes, Unknown, Varying, can_find_varying, find_varying
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.reference.covariance import Covariances
from genewinnow.bulk.reference.moments import Reference
from genewinnow.bulk.settings import ROBUST, MixtureSettings, Solver
from genewinnow.errors import InputError, option, plural
from genewinnow.running.threads import parallel_map, spans

_READS_BEHIND_TPM = 5e6  # TPM hides its depth; this sets the counting noise that is assumed
_WELL_MEASURED = 20
SHALLOW = 0.1  # below this share of the usual depth, a sample weighs less in the mean
_MOST_EXCESS_OF_A_GENE = 0.01  # one gene may be a platform's quirk, however abundant
_SAMPLES_PER_CHUNK = 64
RANGE_LEVEL = 0.05


class SolverPanel(Protocol):
    """What the solvers read of a panel."""

    @property
    def reference(self) -> Reference: ...
    @property
    def chosen(self) -> Ints: ...
    @property
    def background(self) -> Mask: ...
    @property
    def covariances(self) -> Covariances: ...


@dataclass(frozen=True)
class Mixture:
    """The fit of the samples that have counts. Per-gene arrays follow `genes`, positions in the reference.

    `observed` and `fitted` are at the mean depth. `expected` is the fit without the platform ratios.
    `excess` is each sample's share of RNA beyond ten times what the reference allows, and `unconfirmed`
    the log shortfall of its markers that is not counted as unknown RNA.
    """

    genes: Ints
    platform: Platform
    unknown: Unknown | None
    cells: Floats
    rna: Floats
    intervals: Intervals
    observed: Floats
    fitted: Floats
    expected: Floats
    excess: Floats
    unconfirmed: Floats
    range_bound: Floats


def as_counts(values: Floats, present: Mask, reference: Reference, units: str | None) -> tuple[Floats, str]:
    """Put a table on the scale of reads, and say what its units were taken to be."""
    if units is None:
        is_deep = np.median(values.sum(axis=0)) > 2e6
        units = "counts" if is_deep or np.array_equal(values, np.round(values)) else "tpm"
    if units == "counts":
        return values, units
    covered = reference.profile[present].sum() / reference.profile.sum()
    return values * (_READS_BEHIND_TPM * covered / np.maximum(values.sum(axis=0), 1e-300)), units


@dataclass(frozen=True)
class MeanSample:
    """The cohort's mean on the reference's genes, its fit, and each sample's depth and weight in it."""

    values: Floats
    sizes: Floats
    weights: Floats
    background: Ints
    genes: Ints
    platform: Platform


def fit_mean_sample(panel: SolverPanel, bulk: Floats, present: Mask) -> MeanSample:
    is_used = present & panel.background
    is_used[panel.chosen] = present[panel.chosen]
    sizes = _sizes(bulk if is_used.all() else bulk[is_used])
    weights = np.minimum(sizes / (SHALLOW * np.median(sizes)), 1)
    mean = bulk @ (weights / sizes) / weights.sum()
    is_used &= mean > 0
    genes = require_enough_genes(
        panel, panel.chosen[is_used[panel.chosen]], "are in the bulk table, with counts"
    )
    background = np.flatnonzero(is_used)
    platform = fit_platform(panel.reference, genes, background, mean)
    return MeanSample(mean, sizes, weights, background, genes, platform)


def fit_robustly(panel: SolverPanel, mean: MeanSample, bulk: Floats, _solver: Solver = ROBUST) -> SampleFits:
    """Fit each sample by the default solver."""
    reference = panel.reference
    shares = mean.platform.shares(reference, mean.genes)
    per_cell = reference.cell_sizes.values / mean.platform.amounts
    return fit_samples(reference, mean.genes, shares, mean.values[mean.genes], bulk[mean.genes], per_cell)


def fit_normally(panel: SolverPanel, mean: MeanSample, bulk: Floats, solver: Solver) -> SampleFits:
    """Fit each sample by one of DeCovarT's solvers."""
    values = mean.values[mean.genes]
    shares = mean.platform.shares(panel.reference, mean.genes)
    covariances = _corrected_covariances(panel, mean.genes, mean.platform, values)
    amounts, covariance, transfer = fit_samples_normally(
        covariances, shares, values, bulk[mean.genes], solver
    )
    return SampleFits(amounts, covariance, transfer, fit_robustly(panel, mean, bulk).modules)


def plain_fractions(panel: SolverPanel, bulk: Floats, present: Mask) -> Floats:
    """The default solver's cell fractions with no unknown content, and without the cost of intervals.

    It is for samples summed from the reference's own cells, so a cell's size is its counts.
    """
    mean = fit_mean_sample(panel, bulk, present)
    fits = fit_robustly(panel, mean, bulk)
    return with_unknown(fits.amounts * mean.platform.amounts / panel.reference.rna_content, None)


def fit_mixture(panel: SolverPanel, bulk: Floats, present: Mask, settings: MixtureSettings) -> Mixture:
    """Fit samples (reference genes × samples) that all have counts in the panel."""
    reference = panel.reference
    mean = fit_mean_sample(panel, bulk, present)
    n_cells = (mean.platform.amounts / reference.rna_content).sum()
    bound = range_bound(reference, mean.genes, mean.values[mean.genes] / n_cells)
    if settings.range_filter:
        inside = bound > RANGE_LEVEL / len(mean.genes)
        genes = require_enough_genes(panel, mean.genes[inside], f"pass {option('range_filter', True)}")
        platform = fit_platform(reference, genes, mean.background, mean.values)
        mean = replace(mean, genes=genes, platform=platform)
        bound = bound[inside]

    genes = mean.genes
    platform = mean.platform
    sizes = mean.sizes
    fits = resolve_name(settings.method.function)(panel, mean, bulk, settings.method)
    relative = fits.amounts / sizes[:, None]
    unknown = _find_unknown(panel, mean, bulk, fits, settings) if settings.unknown else None
    if unknown is not None and (varying := unknown.varying) is not None:
        known = np.maximum(relative - np.outer(varying.level, varying.absorbed), 0)
        fits = replace(
            fits, amounts=np.where(known.any(axis=1, keepdims=True), known, relative) * sizes[:, None]
        )
    share = None if unknown is None else unknown.shares
    rna = fits.amounts * platform.amounts
    as_fitted = (relative * platform.amounts).T
    return Mixture(
        genes=genes,
        platform=platform,
        unknown=unknown,
        cells=with_unknown(rna / reference.cell_sizes.values, share),
        rna=with_unknown(rna, share),
        intervals=draw_intervals(fits, platform, reference, unknown, settings.seed),
        observed=bulk[genes] / sizes,
        fitted=(platform.shares(reference, genes) * mean.values[genes, None]) @ relative.T,
        expected=reference.profile[genes] @ as_fitted,
        excess=excess_share(reference, mean, bulk, as_fitted),
        unconfirmed=np.zeros(len(sizes)) if unknown is None else unknown.unconfirmed,
        range_bound=bound,
    )


def _gene_weights(mean: Floats) -> Floats:
    """Weights that sum genes to a sample's RNA, with no gene counting more than the 90th percentile."""
    capped = np.minimum(mean, np.quantile(mean[mean >= min(_WELL_MEASURED, mean.max())], 0.9))
    return capped / capped.sum()


def _sizes(bulk: Floats) -> Floats:
    """Each sample's depth, with mean one."""
    totals = bulk.sum(axis=0)
    mean = bulk @ (totals.mean() / totals) / len(totals)
    sizes = (_gene_weights(mean) / np.maximum(mean, 1e-300)) @ bulk
    return sizes / sizes.mean()


def require_enough_genes(panel: SolverPanel, genes: Ints, how: str) -> Ints:
    """Refuse fewer genes than cell types. `how` says which genes these are."""
    n_types = len(panel.reference.types)
    if len(genes) < n_types:
        raise InputError(
            f"{len(genes)} of the panel's {plural(len(panel.chosen), 'gene')} {how}, and {n_types} cell "
            f"types need at least {n_types}. Check that the reference's types differ and that both name "
            "genes alike, or choose a larger panel."
        )
    return genes


def _corrected_covariances(panel: SolverPanel, genes: Ints, platform: Platform, mean: Floats) -> Covariances:
    """The panel's covariances, in units in which the mean sample has one of each type."""
    reference = panel.reference
    places = np.flatnonzero(np.isin(panel.chosen, genes))
    scales = np.outer(platform.amounts / reference.rna_content, mean / platform.expected(reference, genes))
    # A unit holds this many times the average type's cells, whose variances add.
    crowding = scales[:, 0] / scales[:, 0].mean()
    within = zip(panel.covariances.within, scales / np.sqrt(crowding)[:, None], strict=True)
    between = zip(panel.covariances.between, scales, strict=True)
    return Covariances(
        *(tuple(part.of(places, scale) for part, scale in pairs) for pairs in (within, between))
    )


def _find_unknown(
    panel: SolverPanel, mean: MeanSample, bulk: Floats, fits: SampleFits, settings: MixtureSettings
) -> Unknown | None:
    """The content of no known type, if the genes can show it."""
    if settings.method is not ROBUST:
        fits = fit_robustly(panel, mean, bulk)
    rna = fits.amounts * mean.platform.amounts
    shortfall = find_shortfall(panel.reference, mean.background, mean.genes, bulk, rna)
    measured = mean.background[mean.values[mean.background] >= _WELL_MEASURED]
    deep = mean.weights == 1
    if not can_find_varying(int(deep.sum()), len(measured), len(mean.genes) / len(panel.reference.types)):
        return None if shortfall is None else Unknown(None, shortfall)
    scaled = bulk[np.ix_(measured, deep)].astype(float, copy=False)
    scaled /= mean.sizes[deep]
    relative = (fits.amounts / mean.sizes[:, None])[deep]
    varying = _varying(panel.reference, mean.platform, measured, scaled, relative)
    level = np.ones(len(deep))  # a shallow sample is given the cohort's mean
    level[deep] = varying.level
    return Unknown(replace(varying, level=level), shortfall)


def _varying(
    reference: Reference, platform: Platform, genes: Ints, bulk: Floats, relative: Floats
) -> Varying:
    """`bulk` is overwritten, as it may be the largest array of the run."""
    mean = bulk.mean(axis=1)
    shares = platform.shares(reference, genes)
    weights = _gene_weights(mean)
    levels = np.divide(bulk, mean[:, None], out=bulk)
    totals = weights @ levels
    levels /= totals
    log_ratio = np.log(mean / platform.expected(reference, genes))
    log_ratio -= np.average(np.clip(log_ratio, *np.quantile(log_ratio, [0.25, 0.75])), weights=weights)
    variance = (
        platform.spread**2
        + calibration.SURPRISE_VARIANCE
        + (shares**2 * profile_error(reference, genes)).sum(axis=1)
    )
    purity = reference.profile[genes] * np.exp(-np.sqrt(reference.sampling[genes]))
    purity /= reference.profile[genes].sum(axis=1, keepdims=True)
    amounts = relative / totals[:, None]
    surprise = log_ratio / np.sqrt(variance)
    found = find_varying(MeasuredGenes(levels, weights, shares, purity, amounts, log_ratio, surprise))
    return replace(found, genes=genes[found.genes])


def excess_share(reference: Reference, mean: MeanSample, bulk: Floats, rna: Floats) -> Floats:
    """`rna` is types × samples, at the mean depth."""
    profile = reference.profile[mean.background]

    def of_samples(samples: slice) -> Floats:
        observed = bulk[mean.background, samples] / mean.sizes[samples]
        shares = np.maximum(observed - 10 * (profile @ rna[:, samples] + 1), 0) / observed.sum(axis=0)
        return np.minimum(shares, _MOST_EXCESS_OF_A_GENE).sum(axis=0)

    return np.concatenate(list(parallel_map(of_samples, spans(bulk.shape[1], _SAMPLES_PER_CHUNK))))


def with_measured_ratios(panel: Panel, genes: Ints, log_ratio: Floats) -> Panel:
    """The panel as the bulk platform would have measured it, for genes whose ratio is known."""
    ratio = np.ones(len(panel.reference.profile))
    ratio[genes] = np.exp(log_ratio)
    covariances = panel.covariances.of(np.arange(len(panel.chosen)), ratio[panel.chosen])
    reference = replace(panel.reference, profile=panel.reference.profile * ratio[:, None])
    return replace(panel, reference=reference, covariances=covariances)
