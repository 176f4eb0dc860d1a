"""From summed counts to log values with a known sampling variance."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genewinnow.core.arrays import Floats

_OFFSET = 4.0  # counts, in units of overdispersion, below which the transform turns from log to linear
_HUBER_LIMIT = 1.0


@dataclass(frozen=True)
class Response:
    """Log expression and its sampling variance, rows × genes, and each gene's log total count."""

    values: Floats
    sampling: Floats
    abundance: Floats


@dataclass(frozen=True)
class SummedCounts:
    """Counts, rows × genes, whose sampling variance is `overdispersion` × their mean.

    `factors` are known multiples of the means, by row and gene.
    """

    counts: Floats
    overdispersion: Floats
    factors: Floats | float = 1.0

    @cached_property
    def sizes(self) -> Floats:
        """Each row's depth, as the Huber mean of its log ratios to the pooled profile.

        Unlike the total count, it does not follow a few abundant genes or a one-sided change.
        """
        totals = np.maximum(self.counts.sum(axis=1, keepdims=True), 0.5)
        expected = self._pooled(totals * self.factors)
        ratios = log_ratio(self.counts, expected, self.overdispersion)
        weights = 1 / (self.overdispersion / expected + 0.05)
        limit = _HUBER_LIMIT / np.sqrt(weights)
        shift = np.zeros_like(totals)
        for _ in range(6):
            pull = np.clip(ratios - shift, -limit, limit)
            shift += 1.3 * np.einsum("rg,rg->r", weights, pull)[:, None] / weights.sum(axis=1, keepdims=True)
        return totals * np.exp(shift)

    @cached_property
    def pooled_means(self) -> Floats:
        """The means if no gene differed between rows."""
        return self._pooled(self._exposure)

    @cached_property
    def _exposure(self) -> Floats:
        return self.sizes * self.factors

    def _pooled(self, exposure: Floats) -> Floats:
        return exposure * (self.counts.sum(axis=0) / exposure.sum(axis=0))

    def means(self, fitted: Floats) -> Floats:
        """The means for fitted log expression, kept finite where a gene is absent from some rows."""
        highest = np.log(((self.counts + 0.5) / self._exposure).max(axis=0))
        lowest = np.minimum(self.pooled_means, self.overdispersion) / 2
        return np.maximum(self._exposure * np.exp(np.minimum(fitted, highest)), lowest)

    def around(self, means: Floats) -> Response:
        """The working response of a count model at these means."""
        values = np.log(means / self._exposure) + log_ratio(self.counts, means, self.overdispersion)
        return Response(values, self.overdispersion / means, np.log(self.counts.sum(axis=0)))


def log_ratio(counts: Floats, means: Floats, overdispersion: Floats | float) -> Floats:
    """log(y/μ) for large counts and (y − μ)/μ for small ones, with mean zero under sampling noise."""
    offset = _OFFSET * overdispersion
    padded = means + offset
    return np.log((counts + offset) / padded) * (padded / means) + overdispersion / (2 * padded)
