"""Which type carries a change: each kind of change is weighed by how well it fits and how common it is.

A kind is a fold change in one type, a rise in one type whatever it expressed before, one fold change in all
types, or a change of its own in each. Last, the gene may come from cells that the reference lacks, which then
became more or less common. How common each kind is, is learnt from all genes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.expression import calibration
from genewinnow.bulk.expression.evidence import Evidence
from genewinnow.bulk.expression.shared import VALUES_PER_CHUNK
from genewinnow.running.threads import parallel_map, spans
from genewinnow.stats.fdr import benjamini_hochberg

_SIZES = np.array(calibration.EFFECT_SIZES) ** 2
_MOST_PRIOR_DF = 50
_EM_STEPS = 100
_TINY = 1e-12


@dataclass(frozen=True)
class Carriers:
    """Genes × types: the change in logs, as linearised, and its tests. `gene_padj` is of any change."""

    change: Floats
    pvalue: Floats
    padj: Floats
    gene_padj: Floats


@dataclass(frozen=True)
class _Weighed:
    """One direction's log Bayes factors, genes × kinds × sizes, and what follows under each kind.

    The kinds are each type's fold change, each type's rise, all types alike, and each its own.
    """

    log_factors: Floats
    changes: Floats  # of all kinds but the last
    own_changes: Floats  # genes × types × sizes, under the last
    own_sureness: Floats  # of their signs
    alone: Floats  # the p-values of each type alone, and last of all types alike
    variance: Floats
    df: Floats


def find_carriers(
    directions: list[Evidence], extents: list[float], surplus: Floats, spread: float
) -> Carriers:
    """Test a contrast from the evidence of its directions. A usual effect is over a direction's extent.

    `surplus` is each gene's log level over the reference's prediction, and `spread` that of platform ratios.
    """
    parts = [_weigh(evidence, span) for evidence, span in zip(directions, extents, strict=True)]
    first = parts[0]
    n_genes, n_types = directions[0].score.shape
    log_factors = np.sum([part.log_factors for part in parts], axis=0)
    # Foreign RNA moves a gene much as all types together would. Only its surplus tells the two apart.
    surprise = _surprise(surplus, spread)[:, None, None]
    log_factors = np.hstack([log_factors, log_factors[:, [-2]] + surprise])
    log_factors[:, n_types : 2 * n_types] += np.logaddexp(surprise, 0) - np.log(2)
    posterior = _posterior(log_factors)[:, :-1]
    of_kind = posterior.sum(axis=2)
    single = of_kind[:, :n_types] + of_kind[:, n_types:-2]
    sureness = np.max([part.own_sureness for part in parts], axis=0)
    chance = single + of_kind[:, [-2]] + np.einsum("gjs,gs->gj", sureness, posterior[:, -1])

    alone = _bonferroni([part.alone for part in parts])
    leader = (single + _TINY * directions[0].shares).argmax(axis=1)
    beside = _bonferroni([_beside(*pair, leader) for pair in zip(directions, parts, strict=True)])
    pvalue = np.maximum(alone[:, :-1], beside * (np.arange(n_types) != leader[:, None]))
    # Half of the level goes to a change in all types, and half to the types by their shares of the gene.
    weights = np.column_stack([directions[0].shares, np.ones(n_genes)]) / 2
    gene_padj = benjamini_hochberg(_combined(alone, weights))

    doubt = np.maximum(1 - chance, pvalue).clip(0, 1)
    # The amount of unknown content is too unsure to be taken out of a gene that is mostly its own.
    doubt[directions[0].unknown > 0.5] = 1
    padj = np.maximum(np.column_stack([_running_mean(column) for column in doubt.T]), pvalue)
    # Sure calls make room in a list, which must not go to a type that is more likely wrong than right.
    padj = np.maximum(np.where(doubt < 0.5, padj, doubt), gene_padj[:, None])

    by_kind = (posterior[:, :-1] * first.changes).sum(axis=2)
    change = by_kind[:, :n_types] + by_kind[:, n_types:-1] + by_kind[:, [-1]]
    change += np.einsum("gjs,gs->gj", first.own_changes, posterior[:, -1])
    return Carriers(change, pvalue, padj, gene_padj)


def _weigh(evidence: Evidence, span: float) -> _Weighed:
    score = evidence.score
    information = evidence.information
    n_types = score.shape[1]
    sizes = _SIZES / span**2
    own = np.maximum(np.einsum("gjj->gj", information), _TINY)
    scores = np.column_stack([score, score, score.sum(axis=1)])
    informations = np.column_stack([own, own, np.maximum(information.sum(axis=(1, 2)), _TINY)])
    explained = scores**2 / informations
    df = np.maximum(evidence.df - 1, _TINY)
    prior_df, prior = _variance_prior(np.maximum(evidence.squares - explained[:, -1], _TINY) / df, df)
    total = (evidence.squares + prior_df * prior)[:, None]
    df = df + prior_df

    def left(part: Floats) -> Floats:
        """What a change that explains this much leaves, with the prior's share."""
        return np.maximum(total - part, prior_df * prior)

    variance = left(explained).min(axis=1) / df
    statistics = np.sqrt(explained / left(explained) * df[:, None])[:, n_types:]

    def log_factor(log_determinant: Floats, part: Floats) -> Floats:
        return -log_determinant / 2 - (df[:, None] + 1) / 2 * np.log(left(part) / total)

    reach = np.ones_like(scores)
    reach[:, n_types:-1] = np.maximum(1 / evidence.abundance**2, 1)
    spreads = sizes / variance[:, None]
    determinants, explained_by_each, own_changes, own_variances = _each_its_own(evidence, spreads)
    own_sureness = special.erf(np.abs(own_changes) / np.sqrt(2 * own_variances * variance[:, None, None]))
    of_one = (spreads[:, None] * reach[..., None]).reshape(len(reach), -1)
    informations, scores = (np.repeat(values, len(sizes), axis=1) for values in (informations, scores))
    changes = scores / (informations + 1 / of_one)
    one = log_factor(np.log1p(of_one * informations), scores * changes)
    factors = np.hstack([one, log_factor(determinants, explained_by_each)])
    factors, changes = (values.reshape(len(reach), -1, len(sizes)) for values in (factors, changes))
    return _Weighed(
        factors, changes, own_changes, own_sureness, _two_sided(statistics, df[:, None]), variance, df
    )


def _each_its_own(evidence: Evidence, spreads: Floats) -> Iterator[Floats]:
    """If every type changes, with each of the `spreads`: the log determinant, and what is explained.

    Those are genes × sizes. Then come the changes and their relative variances, genes × types × sizes.
    """

    def of_genes(genes: slice) -> tuple[Floats, ...]:
        strength, axes = np.linalg.eigh(evidence.information[genes])
        strength = np.maximum(strength, 0)[..., None]
        along = axes.transpose(0, 2, 1) @ evidence.score[genes, :, None]
        spread = spreads[genes, None]
        shrunk = 1 / (strength + 1 / spread)
        explained = (along**2 * shrunk).sum(axis=1)
        return np.log1p(spread * strength).sum(axis=1), explained, axes @ (along * shrunk), axes**2 @ shrunk

    chunks = spans(len(spreads), VALUES_PER_CHUNK // evidence.score.shape[1] ** 2 + 1)
    return map(np.concatenate, zip(*parallel_map(of_genes, chunks), strict=True))


def _beside(evidence: Evidence, weighed: _Weighed, leader: Ints) -> Floats:
    """Genes × types: the p-value of each type's change, beside one in the gene's `leader`."""
    leading = np.arange(len(leader)), leader
    own = np.maximum(np.einsum("gjj->gj", evidence.information), _TINY)
    shared = evidence.information[leading]
    slopes = shared / own[leading][:, None]
    remaining = np.maximum(own - slopes * shared, _TINY + 1e-9 * own)
    score = evidence.score - slopes * evidence.score[leading][:, None]
    return _two_sided(score / np.sqrt(remaining * weighed.variance[:, None]), weighed.df[:, None])


def _surprise(surplus: Floats, spread: float) -> Floats:
    """The log odds that a surplus is RNA which the reference lacks, and not a platform's ratio."""
    wide = np.hypot(spread, calibration.FOREIGN_SPREAD)
    # A normal ratio plus a half-normal surplus is skew-normal.
    skew = special.log_ndtr(surplus * calibration.FOREIGN_SPREAD / (spread * wide))
    foreign = np.log(2 / wide) - (surplus / wide) ** 2 / 2 + skew
    tails = calibration.TAIL_DF
    return foreign + np.log(spread) + (tails + 1) / 2 * np.log1p((surplus / spread) ** 2 / tails)


def _two_sided(statistic: Floats, df: Floats) -> Floats:
    return 2 * special.stdtr(df, -np.abs(statistic))


def _bonferroni(pvalues: list[Floats]) -> Floats:
    return np.minimum(len(pvalues) * np.min(pvalues, axis=0), 1)


def _combined(pvalues: Floats, weights: Floats) -> Floats:
    """Simes's weighted combination of each row, which holds for tests that are positively correlated."""
    order = np.argsort(pvalues, axis=1, kind="stable")
    reached = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    return np.minimum((np.take_along_axis(pvalues, order, axis=1) / (reached + _TINY)).min(axis=1), 1)


def _variance_prior(variances: Floats, df: Floats) -> tuple[float, float]:
    """The degrees of freedom and the scale of the variances' prior, by moments of their logs (Smyth 2004)."""
    df = np.maximum(df, 1)
    logs = np.log(variances) - special.digamma(df / 2) + np.log(df / 2)
    logs = np.clip(logs, *np.quantile(logs, [0.005, 0.995]))
    excess = logs.var() - special.polygamma(1, df / 2).mean()
    grid = np.geomspace(_MOST_PRIOR_DF, 0.5, 100)
    prior_df = float(np.interp(excess, special.polygamma(1, grid / 2), grid))
    return prior_df, float(np.exp(logs.mean() + special.digamma(prior_df / 2) - np.log(prior_df / 2)))


def _posterior(log_factors: Floats) -> Floats:
    """Each gene's chance of each kind and size of change. What is left of one is that of no change."""
    n_genes, n_kinds, n_sizes = log_factors.shape
    logs = np.column_stack([np.zeros(n_genes), log_factors.reshape(n_genes, -1)])
    likelihood = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -200))
    pseudo = np.full(logs.shape[1], calibration.PRIOR_GENES / (n_kinds * n_sizes))
    pseudo[0] = 10
    weights = pseudo / pseudo.sum()
    for _ in range(_EM_STEPS):
        weights = weights * (1 / (likelihood @ weights) @ likelihood) + pseudo
        weights /= weights.sum()
    posterior = likelihood * weights / (likelihood @ weights)[:, None]
    return posterior[:, 1:].reshape(log_factors.shape)


def _running_mean(doubt: Floats) -> Floats:
    """For each row, the mean doubt of the rows that are at least as sure."""
    ordered = np.sort(doubt)
    means = np.cumsum(ordered) / np.arange(1, len(doubt) + 1)
    return means[np.searchsorted(ordered, doubt, side="right") - 1]
