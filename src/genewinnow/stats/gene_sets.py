"""Whether a set's genes change more than other genes of like abundance. See `docs/more-methods.md`.

Two things are left to chance: the donors, in whom a set's genes rise and fall together, and, where change
is widespread, which genes the set happens to hold. Sets are the rows of a sparse matrix of weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from genewinnow.arrays import Floats, Ints
from genewinnow.cached import cached_property
from genewinnow.stats.donor_model.deletion import donor_deletion
from genewinnow.stats.donor_model.donor_spread import Effect, jackknife_errors
from genewinnow.stats.donor_model.linear import LinearFit
from genewinnow.stats.donor_model.model import DonorModel
from genewinnow.stats.matrices import membership

_GENES_PER_BIN = 200
_MOST_BINS = 10
_LEAST_INFLUENCE = 0.01  # of the largest; donors below it count less in a pooled variance
_DRAWS = 256
_ONE_AXIS_SKEW = np.sqrt(8)  # that of χ² on one degree of freedom, the most that correlation can give
_TINY = 1e-300


@dataclass(frozen=True)
class GeneChanges:
    """The genes' effects along one direction of the design.

    `parts` (genes × donors) is each donor's part in a gene's error, scaled so that the product of two
    genes' rows is their correlation. `influence` is how much each donor counts in the effects, with a mean
    of one. A variance has `df` degrees of freedom if the donors are pooled, and `own_df` if they are
    weighted by their influence. `bins` group like genes.
    """

    effect: Effect
    parts: Floats
    influence: Floats
    df: float
    own_df: float
    bins: Ints

    @cached_property
    def precision(self) -> Floats:
        return 1 / self.effect.se**2

    @cached_property
    def relative(self) -> Floats:
        """Each gene's effect, less the mean of the genes like it."""
        return self.centred(self.effect.value, self.precision)

    @cached_property
    def z(self) -> Floats:
        return Effect(self.relative, self.effect.se, self.effect.df).z

    def usual(self, values: Floats, weights: Floats | None = None) -> Floats:
        """For each gene, the mean over its bin. Genes are the first axis."""
        weights = np.ones(len(self.bins)) if weights is None else weights
        shares = weights / np.bincount(self.bins, weights)[self.bins]
        return (membership(self.bins, shares.astype(values.dtype)) @ values)[self.bins]

    def centred(self, values: Floats, weights: Floats | None = None) -> Floats:
        return values - self.usual(values, weights)


def gene_changes(model: DonorModel, direction: int) -> GeneChanges:
    """Gather what the tests of sets need from a fit."""
    mix = model.fit.mixes[direction]

    def by_donor(part: LinearFit) -> list[Floats]:
        shift, added, assumed, *_ = donor_deletion(part)(mix)
        share = added / (added + assumed)
        # A donor with no bearing on the effect, such as one of a third group, says nothing of its error.
        counts = np.minimum(share / share.max(axis=0) / _LEAST_INFLUENCE, 1)
        df = counts.sum(axis=0) ** 2 / (counts**2).sum(axis=0) * assumed / added.sum(axis=0)
        return [shift * np.sqrt(counts / added), share / counts, counts, df]

    parts, influence, counts, df = model.fit.by_genes(by_donor)
    [effect] = jackknife_errors(model, mix[None], model.fit.effect(mix)[None])
    parts = parts / np.sqrt((parts**2).sum(axis=0) + _TINY)
    abundance = model.response.abundance
    n_bins = int(np.clip(len(abundance) // _GENES_PER_BIN, 1, _MOST_BINS))
    bins = np.digitize(abundance, np.quantile(abundance, np.arange(1, n_bins) / n_bins))
    bins = np.unique(bins, return_inverse=True)[1]
    counts = counts.mean(axis=1)
    influence = influence.mean(axis=1)
    influence /= np.average(influence, weights=counts)
    pooled_df = max(float(np.median(df)), 1)
    own_df = max(pooled_df * (counts @ counts) / np.sum((counts * influence) ** 2), 1)
    return GeneChanges(effect, np.ascontiguousarray(parts.T), influence, pooled_df, own_df, bins)


def _averaging(genes: GeneChanges, sets: sparse.csr_matrix) -> tuple[sparse.csr_matrix, Floats]:
    """The matrix that takes centred values to each set's difference from the other genes, and what is left.

    A set is part of the mean that it was centred on, and this gives that share back. Second comes the
    share that was not lost: none, if the set holds all genes of its bins.
    """
    weighted = sets @ sparse.diags(genes.precision)
    in_bins = (weighted @ membership(genes.bins).T).toarray()
    squares = sets.power(2) @ genes.precision + _TINY
    left = np.maximum(1 - in_bins**2 @ (1 / np.bincount(genes.bins, genes.precision)) / squares, 1e-9)
    total = abs(sets) @ genes.precision
    return sparse.diags(1 / (np.where(total > 0, total, 1) * left)) @ weighted, left


def set_shifts(genes: GeneChanges, sets: sparse.csr_matrix) -> Effect:
    """How far each set's genes move, in the direction of their weights, beyond the other genes."""
    averaging, left = _averaging(genes, sets)
    precision = genes.precision
    se = genes.effect.se
    squared = averaging.power(2)
    measured, df = _among_donors(genes, averaging)
    # However alike the donors happen to be, the interval is as wide as that of independent genes.
    least = left * (squared @ se**2) * (special.ndtri(0.975) / special.stdtrit(df, 0.975)) ** 2
    measured = np.maximum(measured, least)

    # Real effects make genes differ by more than their errors, and a random set must not pass for that.
    # The spread is in standard errors, as the genes that change most are also the least precise.
    spread = np.maximum(genes.usual(precision * genes.relative**2) - 1, 0) / precision
    drawn = left * (squared @ spread)
    variance = measured + drawn + _TINY

    # A few large effects give a small set's mean heavy tails, as those of the t with this kurtosis.
    pulls = precision * genes.relative
    cumulant = np.maximum(genes.usual(pulls**4) - 3 * genes.usual(pulls**2) ** 2, 0) / precision**4
    kurtosis = left**2 * (squared.power(2) @ cumulant) / variance / variance
    doubt = (measured / variance) ** 2 / df + kurtosis / (6 + 4 * kurtosis) + 1 / len(se)
    return Effect(averaging @ genes.relative, np.sqrt(variance), 1 / doubt)


def _among_donors(genes: GeneChanges, averaging: sparse.csr_matrix) -> tuple[Floats, Floats]:
    """The variance that donors give each set's shift, and its degrees of freedom.

    Donors are pooled, unless those that count most, as in a small arm, vary more than the others.
    """
    squares = (averaging @ genes.centred(genes.parts * genes.effect.se[:, None], genes.precision)) ** 2
    pooled = squares.sum(axis=1) + _TINY
    own = squares @ genes.influence
    share = np.clip(own / pooled - 1, 0, 1)
    return pooled + share * (own - pooled), 1 / ((1 - share) / genes.df + share / genes.own_df)


def set_scores(genes: GeneChanges, sets: sparse.csr_matrix, values: Floats) -> Floats:
    """Each set's level in each row of `values` (rows × genes), from its mean over the rows; sets × rows."""
    centred = genes.centred((values - values.mean(axis=0)).T, genes.precision)
    return _averaging(genes, sets)[0] @ centred


def correlation_of(model: DonorModel, directions: list[int]) -> Floats:
    """The correlation of the estimates along some directions, in the average gene."""
    fit = model.fit
    covariance = np.einsum("ap,bpg->abg", fit.directions[directions], fit.solved[directions])
    spread = np.sqrt(np.einsum("aag->ag", covariance))
    return (covariance / spread / spread[:, None]).mean(axis=2)


def shift_pvalues(shifts: Sequence[Effect], correlation: Floats) -> Floats:
    """The p-value of no shift along any of some directions, whose estimates have this correlation."""
    scores = np.array([shift.value / shift.se for shift in shifts])
    statistic = np.einsum("as,ab,bs->s", scores, np.linalg.inv(correlation), scores) / len(shifts)
    return special.fdtrc(len(shifts), np.min([shift.df for shift in shifts], axis=0), statistic)


def change_sizes(directions: Sequence[GeneChanges]) -> Floats:
    """How clearly each gene changes, whichever way."""
    return np.sqrt(sum(genes.z**2 for genes in directions))


def mixed_pvalues(directions: Sequence[GeneChanges], sets: sparse.csr_matrix, seed: int) -> Floats:
    """The p-value of a set's genes changing no more than others, whichever way each of them goes."""
    genes = directions[0]
    sets = abs(sets)
    draws = np.random.default_rng(seed).standard_normal((genes.parts.shape[1], _DRAWS), np.float32)
    # Statistics of no change that are correlated as the genes are.
    by_chance = genes.centred(
        np.sqrt(sum((each.parts.astype(np.float32) @ draws) ** 2 for each in directions))
    )
    sizes = genes.centred(change_sizes(directions))

    squared = sets.power(2)
    left = 1 - np.diff(sets.indptr) / len(sizes)
    noise = float(by_chance.var())
    measured = (sets.astype(np.float32) @ by_chance).var(axis=1).astype(float)
    shared = np.maximum(measured - noise * left * (squared @ np.ones(len(sizes))), 0)
    variance = shared + left * (squared @ np.maximum(genes.usual(sizes**2), noise)) + 1e-100

    third = _ONE_AXIS_SKEW * shared**1.5 + sets.power(3) @ genes.usual(sizes**3)
    shape = 4 / np.maximum(third / variance**1.5, 0.02) ** 2  # of the gamma law with these three moments
    tail = special.gammaincc(shape, np.maximum(shape + sets @ sizes * np.sqrt(shape / variance), 0))
    # The correlation is itself an estimate, so the tail is widened from the normal's to a t's.
    return special.stdtr(genes.df, special.ndtri(np.clip(tail, _TINY, 1 - 1e-16)))
