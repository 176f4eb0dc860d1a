"""Does a gene follow a program, given the other programs that it follows?"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.cached import cached_property
from genewinnow.programs import calibration
from genewinnow.programs.anchors import Anchors, floored
from genewinnow.running.threads import parallel_map
from genewinnow.stats.fdr import benjamini_hochberg

_MOST_ADJUSTERS = 3
_ADJUSTER_Z = 3.0
_LEAST_APART = 0.1  # variance that a program must have beyond a gene's others, to be told from them
_DRIFT_GENES = 300


@dataclass(frozen=True)
class Moments:
    """With r a gene's residuals and s the scores without that gene: the means of rs, ssᵀ and r²ssᵀ."""

    first: Floats  # genes × groups of cells × programs, as sums over all cells' number
    plain: Floats
    robust: Floats
    sensitivity: Floats

    @classmethod
    def joined(cls, parts: list[Moments]) -> Moments:
        return cls(*(np.concatenate(field) for field in zip(*(vars(p).values() for p in parts), strict=True)))


class Scores:
    """The programs' scores, laid out so that matrix products give many genes' moments at once.

    `group` numbers runs of cells, in rising order.
    """

    def __init__(self, anchors: Anchors, size_noise: Floats, group: Ints | None) -> None:
        self.anchors = anchors
        self.values = anchors.scores
        group = np.zeros(self.values.shape[1], int) if group is None else group
        self._group = group
        self._upper = np.triu_indices(anchors.count)
        self._pairs = self.values[self._upper[0]] * self.values[self._upper[1]]
        starts = np.searchsorted(group, np.arange(group.max() + 2))
        self._groups = [slice(start, stop) for start, stop in pairwise(starts)]
        self._by_group = [self.values[:, cells].T for cells in self._groups]
        self._plain = self.values @ self.values.T
        self._noise = (size_noise * [1, -1]).T @ anchors.weights
        self.group_shares = np.bincount(group) / len(group)

    def moments(self, values: Floats, position: Ints, sensitivity: Floats, size_noise: Floats) -> Moments:
        """`position` is each gene's row among the anchors' weights, or −1."""
        k, n = self.values.shape
        squares = values * values
        parts = [values[:, cells] for cells in self._groups]
        first = np.stack([part @ scores for part, scores in zip(parts, self._by_group, strict=True)], axis=1)
        robust = np.empty((len(values), k, k), np.float32)
        robust[:, *self._upper] = robust[:, *self._upper[::-1]] = squares @ self._pairs.T
        plain = np.repeat(self._plain[None], len(values), axis=0)
        weights = self.anchors.weights[position] * (position >= 0)[:, None]
        for gene, program in zip(*np.nonzero(weights), strict=True):
            rest = max(1 - self.anchors.shares[position[gene], program], 0.05)
            without_gene = (self.values[program] - weights[gene, program] * values[gene]) / np.float32(rest)
            first[gene, :, program] = np.bincount(self._group, values[gene] * without_gene)
            for table, weighted in ((plain, without_gene), (robust, without_gene * squares[gene])):
                row = self.values @ weighted
                row[program] = without_gene @ weighted
                table[gene, program] = table[gene, :, program] = row
        shared = (size_noise @ self._noise)[:, None, :] * self.group_shares[:, None]
        return Moments((first / n - shared).astype(np.float32), plain / n, robust / n, sensitivity)


@dataclass(frozen=True)
class GeneTests:
    """Genes × programs. A loading is tested against ± its `margin`, not against zero."""

    loading: Floats
    se: Floats
    margin: Floats
    up_share: Floats  # of each program's error rate, spent on induced genes
    priority: Floats  # weights of the genes' tests, which average one in each program
    by_group: Floats  # genes × groups × programs: parts that sum to the loading

    @cached_property
    def pvalue(self) -> Floats:
        share = np.where(self.loading > 0, self.up_share, 1 - self.up_share)
        size = np.abs(self.loading)
        return np.minimum(special.ndtr((self.margin - size) / self.se) / (share * self.priority), 1)

    @cached_property
    def padj(self) -> Floats:
        """Adjusted within each program, so that a short list does not borrow a long one's errors."""
        adjusted = np.array([benjamini_hochberg(column) for column in self.pvalue.T])
        return adjusted.reshape(self.se.shape[::-1]).T

    def frequency(self, group_shares: Floats, fdr: float, draws: int, rng: np.random.Generator) -> Floats:
        """How often each gene is listed, with its sign, when groups of cells are drawn with replacement."""
        n_groups = len(group_shares)

        def listed(drawn: Ints) -> Mask:
            loading = (drawn / (drawn @ group_shares)).astype(np.float32) @ self.by_group
            return (replace(self, loading=loading).padj <= fdr) & (loading * self.loading > 0)

        drawings = rng.multinomial(n_groups, np.full(n_groups, 1 / n_groups), draws)
        return sum(parallel_map(listed, drawings), np.zeros(self.loading.shape)) / draws


def test_genes(moments: Moments, anchors: Anchors, inflation: float, group_shares: Floats) -> GeneTests:
    """Estimate each loading with the scores as instruments, which undoes the dilution by their noise."""
    correlation = floored(anchors.correlation, 0.02)
    sensitivity = moments.sensitivity
    common = _common_change(moments.first.sum(axis=1), sensitivity, correlation)
    first = moments.first - np.outer(sensitivity, common)[:, None, :] * group_shares[:, None]
    covariances = first.sum(axis=1)
    plain, robust = (np.einsum("gjj->gj", table) for table in (moments.plain, moments.robust))
    se_alone = np.sqrt(np.maximum(plain, robust / inflation) / anchors.data.n)
    usual = calibration.DRIFT_MARGIN * _drift(np.abs(covariances), se_alone, sensitivity)
    contrasts, adjusted = _contrasts(covariances, moments, correlation, anchors.data.n, inflation, usual)
    apart = np.maximum(_quadratic(contrasts, correlation), _LEAST_APART / 2)
    by_group = (first @ contrasts.transpose(0, 2, 1) / apart[:, None, :]).astype(np.float32)
    loading = by_group.sum(axis=1, dtype=float)
    se = np.sqrt(_variance(contrasts, moments.plain, moments.robust, inflation) / anchors.data.n) / apart

    size = np.abs(loading)
    clear = size > calibration.CLEAR_Z * se
    followed = np.sort(np.pad(size * adjusted, ((0, 0), (1, 0))), axis=1)
    other = np.where(adjusted & (size == followed[:, -1:]), followed[:, -2:-1], followed[:, -1:])
    folds = size / sensitivity[:, None]
    typical = np.array([np.median(f[c]) if c.any() else 0 for f, c in zip(folds.T, clear.T, strict=True)])
    margin = (
        calibration.LEAK_MARGIN * other
        + calibration.FOLD_MARGIN * np.outer(sensitivity, typical)
        + calibration.DRIFT_MARGIN * _drift(size, se, sensitivity)
    )
    clear = size - margin > calibration.CLEAR_Z * se
    up_share = np.clip(((clear & (loading > 0)).sum(axis=0) + 1) / (clear.sum(axis=0) + 2), 0.1, 0.9)
    priority = _priority(np.outer(sensitivity, typical) * np.sqrt(anchors.data.n / anchors.score_variance))
    return GeneTests(loading, se, margin, up_share, priority, by_group)


def _drift(size: Floats, se: Floats, sensitivity: Floats) -> Floats:
    """How far ordinary well-measured genes move with each program, beyond their standard errors.

    Most genes differ a little between two real cell types. A list should hold those that stand out.
    """
    best = np.argsort(-sensitivity, kind="stable")[:_DRIFT_GENES]
    spread = np.quantile(size[best], 0.68, axis=0)
    return np.sqrt(np.maximum(spread**2 - calibration.CHANCE_DRIFT * np.median(se[best], axis=0) ** 2, 0))


def _priority(expected_z: Floats) -> Floats:
    """Spend the error rate where it buys power: not on genes that are sure to pass, or to fail."""
    z = np.maximum(expected_z, 0.1) * np.array(calibration.PRIORITY_FOLDS)[:, None, None]
    useful = special.ndtr(-z / 2 - calibration.PRIORITY_CONSTANT / z).mean(axis=0) + 1e-12
    return calibration.LEAST_PRIORITY + (1 - calibration.LEAST_PRIORITY) * useful / useful.mean(axis=0)


def _common_change(covariances: Floats, sensitivity: Floats, correlation: Floats) -> Floats:
    """What the typical gene shares with each program. That is an error in the cells' sizes."""
    folds = np.linalg.solve(correlation, covariances.T) / sensitivity
    weights = np.broadcast_to(np.minimum(sensitivity, 1) ** 2, folds.shape)
    return correlation @ np.quantile(folds, 0.5, axis=1, weights=weights, method="inverted_cdf")


def _quadratic(contrasts: Floats, matrix: Floats) -> Floats:
    return np.einsum("gjk,gjk->gj", contrasts @ matrix.astype(np.float32), contrasts)


def _variance(contrasts: Floats, plain: Floats, robust: Floats, inflation: float) -> Floats:
    """The larger of two estimates: each is too small in one tail when counts are sparse."""
    return np.maximum(
        np.maximum(_quadratic(contrasts, plain), _quadratic(contrasts, robust) / inflation), 1e-9
    )


def _contrasts(
    covariances: Floats, moments: Moments, correlation: Floats, n: float, inflation: float, usual: Floats
) -> tuple[Floats, Mask]:
    """Choose each gene's programs one by one. Row j of its matrix is program j less those others.

    After the first, a program must move the gene by more than is `usual` for any gene. Real genes drift
    with every cell type, and which of those were adjusted for would be a matter of chance.
    """
    n_genes, k = covariances.shape
    contrasts = np.repeat(np.eye(k, dtype=np.float32)[None], n_genes, axis=0)
    adjusted = np.zeros((n_genes, k), bool)
    active = np.arange(n_genes)
    chosen = np.zeros((n_genes, 0), int)
    for turn in range(min(_MOST_ADJUSTERS, k)):
        current = contrasts[active]
        left = np.einsum("gjk,gk->gj", current, covariances[active])
        size = np.abs(left)
        variance = _variance(current, moments.plain[active], moments.robust[active], inflation)
        z = (size - usual if turn else size) * np.sqrt(n / variance)
        allowed = (z > _ADJUSTER_Z) & ~adjusted[active] & (_quadratic(current, correlation) > _LEAST_APART)
        gain = allowed * size / np.sqrt(np.maximum(_quadratic(current, moments.plain[active]), 1e-9))
        gain *= np.where(left < 0, calibration.FALL_WEIGHT, 1)
        more = allowed.any(axis=1)
        active = active[more]
        chosen = np.column_stack([chosen, gain.argmax(axis=1)])[more]
        adjusted[active, chosen[:, -1]] = True
        picks = np.eye(k)[chosen]
        rows = np.linalg.inv(correlation[chosen[:, :, None], chosen[:, None, :]]) @ picks
        updated = np.eye(k) - correlation[chosen].transpose(0, 2, 1) @ rows
        updated[np.arange(len(active))[:, None], chosen] = rows / (rows * picks).sum(axis=2, keepdims=True)
        contrasts[active] = updated
    return contrasts, adjusted
