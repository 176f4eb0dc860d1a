"""From summed counts to log values with a known sampling variance."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from genewinnow.arrays import Floats, Mask
from genewinnow.cached import cached_property
from genewinnow.running.threads import parallel_map, spans
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.chunks import VALUES_PER_CHUNK, by_genes

_HUBER_LIMIT = 1.0
_HUBER_PACE = 1.3  # about one over the share of genes within the limit, which makes each step Newton's
_HUBER_STEPS = 6


@dataclass(frozen=True)
class Response:
    """Log expression and its sampling variance, rows × genes in float32, and each gene's log total count."""

    values: Floats
    sampling: Floats
    abundance: Floats
    _ranked: dict[int, Floats] = field(default_factory=dict)  # shared with copies that change the values

    def ranked_sampling(self, rank: int) -> Floats:
        """Each gene's sampling variance in the row with this rank, from the most precise."""

        def select(genes: slice) -> list[Floats]:
            by_gene = self.sampling[:, genes].T.copy()
            by_gene.sort()  # quicker than a partition, for rows this short
            return [by_gene[:, rank].astype(float)]

        if rank not in self._ranked:
            [self._ranked[rank]] = by_genes(select, *self.sampling.shape[::-1])
        return self._ranked[rank]


@dataclass(frozen=True)
class SummedCounts:
    """Counts, rows × genes, whose sampling variance is `overdispersion` × their mean.

    `factors` are known multiples of the means, by row and gene. `is_control` marks genes known not to change.
    A part of a larger table has that table's `known_sizes`, and its counts for each unit of size as `rates`.
    """

    counts: Floats
    overdispersion: Floats
    factors: Floats | None = None
    is_control: Mask | None = None
    known_sizes: Floats | None = None
    rates: Floats | None = None

    @cached_property
    def gene_totals(self) -> Floats:
        return self.counts.sum(axis=0, dtype=float) if self.rates is None else self.rates * self.sizes.sum()

    @cached_property
    def sizes(self) -> Floats:
        """Each row's depth, as the Huber mean of its log ratios to the pooled profile.

        Unlike the total count, it does not follow a few abundant genes. Control genes, if any, set it alone.
        """
        if self.known_sizes is not None:
            return self.known_sizes
        if (controls := self.is_control) is not None:
            factors = None if self.factors is None else self.factors[:, controls]
            sizes = SummedCounts(self.counts[:, controls], self.overdispersion[controls], factors).sizes
            return sizes * (self.gene_totals.sum() / sizes.sum())
        totals = np.maximum(self.counts.sum(axis=1, keepdims=True, dtype=float), 0.5)
        profile = self.gene_totals / (totals.sum() if self.factors is None else totals[:, 0] @ self.factors)

        def log_shift(rows: slice) -> Floats:
            expected = totals[rows] * (profile if self.factors is None else profile * self.factors[rows])
            ratios = log_ratio(self.counts[rows], expected, self.overdispersion)
            weights = 1 / (self.overdispersion / expected + calibration.SIZE_VARIANCE)
            high = _HUBER_LIMIT / np.sqrt(weights)
            low = -high
            pace = _HUBER_PACE / weights.sum(axis=1)
            shift = np.zeros(len(ratios))
            for _ in range(_HUBER_STEPS):
                pull = ratios - shift[:, None]
                np.minimum(np.maximum(pull, low, out=pull), high, out=pull)
                shift += pace * np.vecdot(weights, pull)
            return shift

        chunks = spans(len(totals), VALUES_PER_CHUNK // len(profile) + 1)
        return totals * np.exp(np.concatenate(list(parallel_map(log_shift, chunks))))[:, None]

    def around(
        self,
        fitted: Callable[[slice], Floats] | None,
        spent: Response | None = None,
        tested: Callable[[slice], Floats] | None = None,
    ) -> Response:
        """The working response of a count model, at the log expression that `fitted` gives for some genes.

        Without a fit, the means lie halfway between the counts and their pool. With `tested`, a part of
        the fit, they move toward the means without that part. A `spent` response is overwritten.
        """
        sizes = _single(self.sizes)
        totals = self.gene_totals

        def respond(genes: slice) -> list[Floats]:
            counts = _single(self.counts[:, genes])
            overdispersion = _single(self.overdispersion[genes])
            exposure = sizes if self.factors is None else sizes * _single(self.factors[:, genes])
            pooled = exposure * _single(totals[genes] / exposure.sum(axis=0, dtype=float))
            if fitted is None:
                means: Floats = (counts + pooled) / 2
            else:  # kept finite where a gene is absent from some rows
                highest = np.log(((counts + 0.5) / exposure).max(axis=0))
                means = np.minimum(fitted(genes), highest, dtype=np.float32)
                np.exp(means, out=means)
                means *= exposure
                if tested is not None:
                    means = _toward_null(means, _single(tested(genes)), overdispersion)
                np.maximum(means, np.minimum(pooled, overdispersion) / 2, out=means)
            values = log_ratio(counts, means, overdispersion)
            values += np.log(means / exposure)
            return [values, np.divide(overdispersion, means, out=means)]

        into = None if spent is None else [spent.values, spent.sampling]
        values, sampling = by_genes(respond, self.counts.shape[1], len(self.counts), into)
        return Response(values, sampling, np.log(totals))


def _single(values: Floats) -> Floats:
    """Single precision is twice as quick, and its rounding is far below the noise of any count.

    Sums stay in double precision, so that the order of rows and genes does not show in the result.
    """
    return np.ascontiguousarray(values, np.float32)


def _toward_null(means: Floats, tested: Floats, overdispersion: Floats) -> Floats:
    """Means at which Wald's statistic is close to the likelihood ratio's, however shallow a group is."""
    null = means * np.exp(tested.min(axis=0) - tested)
    null *= _single(means.sum(axis=0, dtype=float) / null.sum(axis=0, dtype=float))
    # One group that towers over two others must not make those two look deep.
    return np.minimum(means + calibration.TOWARD_NULL * (null - means), 2 * means + overdispersion)


def log_ratio(counts: Floats, means: Floats, overdispersion: Floats | float) -> Floats:
    """log(y/μ) for large counts and (y − μ)/μ for small ones, with mean zero under sampling noise."""
    offset = calibration.LINEAR_BELOW * overdispersion
    padded = means + offset
    ratios = (counts + offset) / padded
    np.log(ratios, out=ratios)
    ratios *= padded
    ratios /= means
    ratios += overdispersion / 2 / padded
    return ratios
