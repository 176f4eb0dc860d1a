"""Which columns of numbers are samples, told from their values wherever those can tell."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from genewinnow.arrays import Floats, Mask
from genewinnow.io.bulk.computed import are_computed, are_headed_as_statistics, percentiles

UNLIKE_EXPRESSION = "values that do not follow gene expression"
COMPUTED = "values computed from other columns"
FEW_GENES = "reads in too few genes for their number"
NO_VALUES = "no values"

FEWEST_GENES = 100  # fewer show nothing for sure
_PROBE = 3000  # genes that stand for the table
_MOST_PROBED = 2_000_000  # values, in a table of very many samples
_LEAST_PROBE = 1000
_WHOLE_TRANSCRIPTOME = 5000
# Bulk samples are at least 10 times higher in a table's high genes than in its low ones.
LEAST_CONTRAST = 3.0
_CONCENTRATED = 0.4  # of a column's sum, in its highest tenth of genes
_REPLICATES_AGREE = 0.8  # rank correlations
_GROUPS_AGREE = 0.2  # positions also agree among themselves, but not with expression
_FEWEST_REPLICATES = 3
_HIGHEST_LOG = 30  # log2 of a billion reads


def _probe(values: Floats) -> Floats:
    """A spread of the genes, with zero for what is not finite."""
    n_genes = int(np.clip(_MOST_PROBED // max(values.shape[1], 1), _LEAST_PROBE, _PROBE))
    probe = values[:: max(len(values) // n_genes, 1)]
    return np.where(np.isfinite(probe), probe, 0)


def reasons_against(values: Floats, headings: Sequence[str] = ()) -> list[str]:
    """Why each column of genes × columns is no sample, or ''. Columns of zeros are samples with no reads."""
    reasons = np.full(values.shape[1], "", dtype=object)
    if values.shape[1] < 2 or len(values) < FEWEST_GENES:
        return list(reasons)
    reasons[np.isnan(values).all(axis=0) & ~np.isnan(values).all()] = NO_VALUES
    probe = _probe(values)
    if np.count_nonzero(np.ptp(probe, axis=1)) < FEWEST_GENES // 2:  # a few genes, padded with a constant
        return list(reasons)
    if len(headings):
        reasons[are_headed_as_statistics(headings, probe) & (reasons == "")] = COMPUTED
    held = np.flatnonzero(probe.any(axis=0) & (reasons == ""))
    is_wide = len(values) >= _WHOLE_TRANSCRIPTOME
    reasons[held[_unlike_the_rest(probe[:, held], is_wide)]] = UNLIKE_EXPRESSION
    held = held[reasons[held] == ""]
    if len(held) > 2 and (is_computed := are_computed(probe[:, held])).any():
        reasons[held[is_computed]] = COMPUTED
        held = held[~is_computed]  # the samples alone show more sharply what is unlike them
        reasons[held[_unlike_the_rest(probe[:, held], is_wide)]] = UNLIKE_EXPRESSION
    return list(reasons)


def lack_genes(values: Floats) -> Mask:
    """Libraries that have none of most genes which all the others have, though they are deep enough to."""
    is_lacking = np.zeros(values.shape[1], dtype=bool)
    depths = values.sum(axis=0)
    if len(held := np.flatnonzero(depths > 0)) < 4 or len(values) < FEWEST_GENES:
        return is_lacking
    probe = _probe(values)[:, held]
    expected = np.outer(percentiles(np.sort(probe / depths[held], axis=1), 25), depths[held])
    is_due = expected >= 5
    n_due = is_due.sum(axis=0)
    is_lacking[held] = (n_due >= 20) & (2 * (is_due & (probe == 0)).sum(axis=0) > n_due)
    return is_lacking


def contrast(values: Floats, level: Floats) -> Floats:
    """Each column's mean in the tenth of genes of highest `level`, over its mean in the lower half.

    Unlike a correlation, it does not fall with a library's depth.
    """
    order = np.argsort(level, kind="stable")
    high = values[order[-(len(order) // 10) :]].mean(axis=0)
    low = values[level <= level[order[len(order) // 2]]].mean(axis=0)
    return high / (low + 1e-6 * high + 1e-300)


def _ranks(values: Floats) -> Floats:
    """Columns whose products are Spearman's correlations."""
    ranks = np.empty(values.shape)
    for at, column in enumerate(values.T):
        _, place, count = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:, at] = (np.cumsum(count) - count / 2)[place]
    ranks -= ranks.mean(axis=0)
    return ranks / (np.linalg.norm(ranks, axis=0) + 1e-300)


def _are_replicates(values: Floats, level: Floats) -> Mask:
    """Columns that form a group of their own, as one arm does in a panel of genes chosen to change."""
    ranks = _ranks(values)
    has_mates = (ranks.T @ ranks > _REPLICATES_AGREE).sum(axis=0) >= _FEWEST_REPLICATES
    return has_mates & (ranks.T @ _ranks(level[:, None])[:, 0] > _GROUPS_AGREE)


def _unlike_the_rest(values: Floats, is_wide: bool) -> Mask:
    """Columns that are no higher in the genes in which the samples are: annotation, statistics, blanks."""
    sizes = np.abs(values)
    shares = sizes / sizes.sum(axis=0)
    concentration = np.sort(shares, axis=0)[-(len(values) // 10) :].sum(axis=0)
    is_signed = (values < 0).mean(axis=0) > 0.05
    zeros = (values == 0).mean(axis=0)
    is_whole = (values == np.rint(values)).all(axis=0)
    is_noise = is_whole & (values.var(axis=0) < 2 * values.mean(axis=0))  # Poisson's
    can_lead = (concentration >= _CONCENTRATED) & ~is_signed & ~is_noise & (zeros < 0.95)
    can_lead &= (sizes.max(axis=0) > 1) | (sizes.max() <= _HIGHEST_LOG)  # p-values are skewed too
    leaders = np.flatnonzero(can_lead)
    if not len(leaders):
        return np.zeros(values.shape[1], dtype=bool)
    leaders = leaders[:: len(leaders) // 100 + 1]
    ranks = _ranks(values[:, leaders])
    agreement = ranks.T @ ranks
    typical = np.argmax((np.maximum(agreement, 0) ** 3).sum(axis=0) * concentration[leaders])
    core = leaders[agreement[typical] > 0.5]
    level = shares[:, core].mean(axis=1)
    contrasts = contrast(sizes, level)
    usual = np.median(contrasts[core])
    is_unlike = contrasts < min(LEAST_CONTRAST, np.sqrt(usual))
    # Expressed genes are longer than silent ones, but no gene has length zero, and lengths are more even.
    is_even = (zeros == 0) & (concentration < 0.9 * concentration[core].min())
    most = np.inf if np.median(zeros[core]) > 0.1 else 2 * LEAST_CONTRAST
    is_unlike |= is_even & (contrasts < min(np.sqrt(usual), most))
    # Samples need not agree in a table of markers, or where all of them are noisy.
    do_agree = 2 * len(core) > max(len(leaders), int((zeros[~is_noise] > 0).sum()))
    if not (is_wide and do_agree):
        is_sure = do_agree or concentration[core].min() > 1.5 * _CONCENTRATED
        is_flat = concentration < 0.6 * np.median(concentration[core])
        is_unlike &= is_noise | is_flat | (is_sure & (is_even | ~can_lead))
        odd = np.flatnonzero(is_unlike)
        is_unlike[odd[_are_replicates(values[:, odd], level)]] = False
    is_unlike |= is_signed & (contrasts < np.sqrt(usual))
    # A sample in logs is a fault that the user should mend, unless it is the log of the samples' mean.
    small = np.flatnonzero(values.max(axis=0) <= _HIGHEST_LOG)
    small = small[~np.isin(small, core) & (values[:, small] % 1 != 0).any(axis=0)]
    follows = _ranks(values[:, small]).T @ _ranks(level[:, None])[:, 0]
    for at, correlation in zip(small, follows, strict=True):
        if correlation > 0.7 and not is_signed[at] and concentration[at] < _CONCENTRATED:
            is_unlike[at] = correlation > 0.999
        elif correlation > 0.7 and is_signed[at]:
            is_unlike[at] = True
    return is_unlike & (np.count_nonzero(values, axis=0) >= 5)  # fewer genes show nothing


def in_other_units(values: Floats, columns: Sequence[int]) -> Mask:
    """Which of some columns repeat the counts of each sample in another unit, in blocks or side by side.

    A unit such as FPKM differs from the counts by a factor for each gene and one for each sample.
    """
    is_repeat = np.zeros(len(columns), dtype=bool)
    probe = _probe(values)[:, columns]
    is_whole = (probe % 1 == 0).all(axis=0)
    counts = np.flatnonzero(is_whole & probe.any(axis=0))
    others = np.flatnonzero(~is_whole)
    if len(counts) < 2 or not len(others) or len(others) % len(counts):
        return is_repeat
    lowest = probe[:, others].min(axis=1)
    probe = probe[(lowest > 0) & (lowest >= np.median(lowest)) & (probe[:, counts].min(axis=1) > 0)]
    if len(probe) < FEWEST_GENES // 4:
        return is_repeat
    logs = np.log(probe)

    def scatter(logs: Floats) -> float:
        logs = logs - logs.mean(axis=1, keepdims=True)
        return float(np.median(np.abs(logs - np.median(logs, axis=0))))

    for unit in (*others.reshape(-1, len(counts)), *others.reshape(len(counts), -1).T):
        if scatter(logs[:, unit] - logs[:, counts]) < 0.25 * scatter(logs[:, counts]):
            is_repeat[unit] = True
    return is_repeat
