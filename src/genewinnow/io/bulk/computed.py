"""Columns of a bulk table that were computed from the samples: sums, means, spreads and the like."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask

_FEWEST_GENES = 50
_GENES_FITTED = 80
_EXACT = 1e-3  # a relative error that counting noise exceeds, and printed digits do not
_MOST_ROUNDING = 0.05  # of a value
_NEARLY_ALL = 0.95  # of genes
_MOST_SUMMARIES = 6
_RIDGE = 1e-11  # just above rounding, as some summaries are sums of others
_MOST_RANKS = 16  # of a gene's values in order; wider tables are described by percentiles
_PERCENTILES = (0, 5, 10, 25, 50, 75, 90, 95, 100)
_FEWEST_RARE = 30  # genes with a read or two in one sample alone
_STRAYS = 0.01  # of the rare genes
_LEAST_PART = 0.02  # of the largest weight in a sum
_EQUAL_WEIGHTS = 0.05  # their range, over their mean
_EQUAL_SHARES = 0.2  # their deviation, over their mean
_HEADS_STATISTIC = re.compile(
    r"(geo|base|row)?means?|average|median|(st|std)(dev|err)|deviation|error|variance|iqr|"
    r"(quart|quant|percent)ile"
)
_MAY_HEAD_STATISTIC = re.compile(r"avg|sd|se|sem|std|mad|cv|var|range|rank")  # or a diet, or initials


def are_computed(values: Floats) -> Mask:
    """The columns of genes × columns that the others give: of all samples, or of groups of them."""
    is_computed = np.zeros(values.shape[1], dtype=bool)
    level = percentiles(np.sort(values, axis=1), 50)
    genes = np.argsort(-level, kind="stable")[: max(len(values) // 4, _FEWEST_GENES)]
    strong = values[genes[level[genes] > 0]]
    if len(strong) < _FEWEST_GENES:
        return is_computed
    if 2 < len(held := np.flatnonzero(strong.any(axis=0))) < len(strong) / 3:
        is_computed[held[_averages(strong[:, held])]] = True
    rest = np.flatnonzero(~is_computed)
    is_computed[rest] = _are_statistics(strong[:: max(len(strong) // _GENES_FITTED, 1), rest])
    rest = np.flatnonzero(~is_computed)
    is_computed[rest] = _lack_own_reads(values[:, rest], strong[:, rest])
    return is_computed


def are_headed_as_statistics(headings: Sequence[str], values: Floats) -> Mask:
    """Columns like 'mean TPM' beside samples. A word like 'SD' counts only for fractions among counts.

    A table may also hold nothing but means, as of cell types. Those are its samples.
    """
    words = [re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) for name in headings]
    is_named, may_be_named = (
        np.array([any(map(pattern.fullmatch, own)) for own in words], dtype=bool)
        for pattern in (_HEADS_STATISTIC, _MAY_HEAD_STATISTIC)
    )
    is_plain = ~(is_named | may_be_named)
    if is_plain.all() or is_plain.sum() < 2:
        return np.zeros(len(headings), dtype=bool)
    is_whole = (np.nan_to_num(values, posinf=0, neginf=0) % 1 == 0).all(axis=0)
    return is_named | (may_be_named & ~is_whole & is_whole[is_plain].all())


def percentiles(ordered: Floats, percents: Sequence[int] | int) -> Floats:
    """Of sorted rows, along the last axis. Sorting is several times quicker than NumPy's own selection."""
    place = np.asarray(percents) / 100 * (ordered.shape[-1] - 1)
    below, above = (ordered[..., side(place).astype(int)] for side in (np.floor, np.ceil))
    return below + place % 1 * (above - below)


def _rounding(values: Floats) -> Floats:
    """How far each column may be off, if it was printed whole or with two decimals."""
    return np.where((values == np.rint(values)).all(axis=0), 0.5, 0.005)


def _are_statistics(values: Floats) -> Mask:
    """Columns at either end that follow from the columns between, whichever sample is which.

    Quantiles, ranges, trimmed means and standard errors are all weighted sums of a gene's `_summaries`.
    No sample is, as it has noise of its own.
    """
    count = values.shape[1]
    is_statistic = np.zeros(count, dtype=bool)
    slack = np.minimum(_rounding(values), _MOST_ROUNDING * np.abs(values)) + _EXACT * np.abs(values)
    is_filled = 2 * np.count_nonzero(values, axis=0) > len(values)  # zeros fit any sum
    for n_outside in range(1, min(_MOST_SUMMARIES, count - 2) + 1):
        # Each way to share so many columns between the two ends is fitted at once with the others.
        width = count - n_outside
        blocks = np.stack([values[:, start : start + width] for start in range(n_outside + 1)])
        outside = np.array([[*range(start), *range(start + width, count)] for start in range(n_outside + 1)])
        targets, slacks = (table[:, outside].transpose(1, 0, 2) for table in (values, slack))
        level = _level(blocks)
        deviation = blocks.std(axis=-1, keepdims=True)
        fits = [
            _fit(_summaries(blocks, deviation), targets, level),
            _fit(deviation**2, targets, level**2),
            _fit(deviation / level, targets, 1),
        ]
        is_exact = (np.abs(np.array(fits) - targets) <= 2 * slacks).mean(axis=2).max(axis=0) > _NEARLY_ALL
        for start, place in np.argwhere(is_exact & is_filled[outside]):
            at = outside[start, place]
            is_statistic[at] |= not _is_mixed_from(blocks[start], values[:, at], slack[:, at])
    return is_statistic


def _level(block: Floats) -> Floats:
    """Each row's mean size, or 1 for a row of zeros."""
    level = np.abs(block).mean(axis=-1, keepdims=True)
    return np.where(level > 0, level, 1)


def _summaries(block: Floats, deviation: Floats) -> Floats:
    """What can be said of each row without knowing which column is which."""
    ordered = np.sort(block, axis=-1)
    mean = block.mean(axis=-1, keepdims=True)
    from_median = np.sort(np.abs(ordered - percentiles(ordered, [50])), axis=-1)
    spreads = deviation, np.abs(block - mean).mean(axis=-1, keepdims=True), percentiles(from_median, [50])
    sizes = np.abs(block)
    with np.errstate(divide="ignore"):
        geometric = [np.exp(np.log(part).mean(axis=-1, keepdims=True)) for part in (sizes, sizes + 1)]
    ranks = ordered if block.shape[-1] <= _MOST_RANKS else percentiles(ordered, _PERCENTILES)
    return np.concatenate([ranks, mean, *spreads, *geometric, np.ones_like(mean)], axis=-1)


def _fit(terms: Floats, values: Floats, scale: Floats | float) -> Floats:
    """The weighted sums of the terms that come closest to the values, with errors relative to `scale`."""
    scaled = terms / scale
    scaled /= np.maximum(np.abs(scaled).max(axis=-2, keepdims=True), 1e-300)
    gram = scaled.mT @ scaled + _RIDGE * np.eye(terms.shape[-1])
    return scaled @ np.linalg.solve(gram, scaled.mT @ (values / scale)) * scale


def _is_mixed_from(block: Floats, column: Floats, slack: Floats) -> bool:
    """Whether a column is a copy of one sample or an uneven mixture, which does care which is which."""
    if 2 * block.shape[1] > len(block):
        return bool(np.isclose(block, column[:, None]).all(axis=0).any())
    level = _level(block)
    weights = np.linalg.lstsq(block / level, column / level[:, 0])[0]
    is_exact = np.mean(np.abs(block @ weights - column) <= 2 * slack) > _NEARLY_ALL
    is_copy = np.isclose(block, column[:, None]).all(axis=0).any()
    return bool(is_copy or (is_exact and np.ptp(weights) > _EQUAL_WEIGHTS * np.abs(weights).mean()))


def _lack_own_reads(values: Floats, strong: Floats) -> Mask:
    """Columns that have a gene if any sample has a single read of it, and never else, as a mean TPM does."""
    is_held = values != 0
    n_missed = (is_held.any(axis=1, keepdims=True) & ~is_held).sum(axis=0)
    has_all = n_missed <= _STRAYS * np.median(n_missed)
    if not 0 < 2 * has_all.sum() < len(has_all):
        return np.zeros(len(has_all), dtype=bool)
    reads = values[:, ~has_all].sum(axis=1)
    n_rare = np.sum((reads == 1) | (reads == 2))
    n_own = is_held[reads == 0].sum(axis=0)
    is_lacking = has_all & (n_own <= _STRAYS * n_rare) & (n_rare >= _FEWEST_RARE)
    for at in np.flatnonzero(is_lacking):
        slack = _rounding(strong[:, [at]]) + _EXACT * strong[:, at]
        is_lacking[at] = not _is_mixed_from(strong[:, ~has_all], strong[:, at], slack)
    return is_lacking


def _averages(values: Floats) -> Ints:
    """Columns that add up some others with equal weights, before or after scaling them to one depth."""
    none = np.zeros(0, dtype=int)
    level = percentiles(np.sort(values, axis=1), 50)[:, None]
    scaled = values / level
    norms = np.linalg.norm(scaled, axis=0)
    scaled /= norms
    rounding = _rounding(values) * np.linalg.norm(1 / level) / norms
    slack = _EXACT + np.minimum(rounding, _LEAST_PART)
    unexplained = np.diag(np.linalg.inv(scaled.T @ scaled + 1e-12 * np.eye(len(norms)))) ** -0.5
    suspects = np.flatnonzero(unexplained < slack)
    if not len(suspects):
        return none
    from scipy.optimize import nnls  # slow to import

    triangle = np.linalg.qr(scaled).R
    kept = np.ones(len(norms), dtype=bool)
    # A sum is its parts with positive weights. A part is the sum less the others, which needs negative ones.
    for at in suspects[::-1]:
        if kept.sum() == 1:  # all are copies of one, and SciPy cannot fit on no columns
            break
        kept[at] = False
        kept[at] = nnls(triangle[:, kept], triangle[:, at], maxiter=100 * len(norms))[1] >= slack[at]
    found = []
    n_mixed = 0
    sizes = np.median(values / level, axis=0)[kept]
    for at in np.flatnonzero(~kept):
        weights = nnls(triangle[:, kept], triangle[:, at], maxiter=100 * len(norms))[0]
        parts = weights > _LEAST_PART * weights.max()
        raw = (weights / norms[kept])[parts]
        if len(raw) < 2:
            continue  # a copy of one sample
        at_one_depth = raw * sizes[parts]
        if (
            np.ptp(raw) <= _EQUAL_WEIGHTS * raw.mean()
            or at_one_depth.std() <= _EQUAL_SHARES * at_one_depth.mean()
        ):
            found.append(at)
        else:
            n_mixed += 1
    return none if n_mixed > 1 else np.array(found, dtype=int)  # mixtures made by computer are samples
