"""Cell types lend one another evidence, as weights on each type's own p-values.

A weight is read from the other types, less what this type's noise explains of them. It is then independent
of the p-value wherever the gene did not change in this type, so the error rate holds in each type,
whatever the gene does in the others.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Mask
from genewinnow.running.threads import parallel_map
from genewinnow.stats.across_types import calibration
from genewinnow.stats.across_types.combining import Changes
from genewinnow.stats.donor_model.calibration import CHANGED_BY_CHANCE
from genewinnow.stats.donor_model.chunks import by_genes
from genewinnow.stats.donor_model.moderation import nearness_to, nearness_to_knots
from genewinnow.stats.fdr import unchanged_share
from genewinnow.stats.mixtures import weights_at_knots

_CORRELATIONS = np.tanh(np.linspace(-0.75, 2.25, 13))
_MOST_KNOTS = 4
_MOST_GENES = 4000  # that the prior of the correlations is learnt from
_EM_STEPS = 15
_MEDIAN_Z = 0.6745
_TINY = 1e-12


def others_scores(changes: Changes) -> Floats:
    """What the other types say of each gene, types × genes: a z-score free of the type's own noise."""
    scores, spread, correlation = _others_sums(changes)
    noise = changes.noise
    has_others = changes.is_tested.sum(axis=0) > 1

    def of_type(own: int) -> Floats:
        found = np.zeros(len(has_others))
        if not (genes := changes.is_tested[own] & has_others).any():
            return found
        # Only the donors' own variation is shared, so genes in which it rules are the more correlated.
        of_donors = np.log(noise.spread[own, genes] ** 2 / noise.sampling[own, genes] + _TINY)
        mean, square = _moderated_correlation(correlation[own, genes], noise.df[own, genes], of_donors)
        variance = spread[own, genes] ** 2
        others = scores[own, genes] / np.sqrt((variance + variance.mean()) / 2 + _TINY)
        z = changes.z[own, genes]
        found[genes] = (others - mean * z) / np.sqrt(1 - square + (square - mean**2) * z**2)
        return found

    return np.array(list(parallel_map(of_type, range(len(scores)))))


def _others_sums(changes: Changes) -> list[Floats]:
    """For each type: a sum of the others' scores, its noise's size, and its correlation with the type's.

    Types count by their precision for the gene, and by how far other genes change alike in the two.
    """
    is_tested = changes.is_tested
    n_types, n_genes = is_tested.shape
    parts = changes.noise.parts
    cut = np.clip(changes.z, -calibration.LIKENESS_Z, calibration.LIKENESS_Z)
    by_chance = sum(group @ group.T for group in (each.astype(np.float32) for each in parts.swapaxes(0, 1)))
    n_both = np.maximum(is_tested @ is_tested.T.astype(float), 1)
    likeness = cut @ cut.T - by_chance + calibration.PRIOR_LIKENESS * np.sqrt(n_both)
    relative = np.sqrt(changes.precision)
    relative /= relative.sum(axis=1, keepdims=True) / is_tested.sum(axis=1, keepdims=True)
    off_diagonal = (1 - np.eye(n_types)) / n_both

    def sums(genes: slice) -> list[Floats]:
        own = np.ascontiguousarray(parts[..., genes].transpose(2, 0, 1), np.float32)
        scores = cut[:, genes].T
        # A gene's own scores are left out of the likeness, or they would pick the signs of their weights.
        weights = (likeness - scores[:, :, None] * scores[:, None]) * off_diagonal
        weights *= relative[:, genes].T[:, None]
        weights /= np.sqrt(np.einsum("gts,gts->gt", weights, weights))[..., None] + _TINY
        others = weights.astype(np.float32) @ own
        spread = np.sqrt(np.einsum("gtd,gtd->tg", others, others))
        correlation = np.einsum("gtd,gtd->tg", others, own) / (spread + _TINY)
        return [np.einsum("gts,sg->tg", weights, changes.z[:, genes]), spread, correlation]

    return by_genes(sums, n_genes, n_types * max(n_types, parts.shape[1]))


def _moderated_correlation(measured: Floats, df: Floats, kind: Floats) -> tuple[Floats, Floats]:
    """The posterior mean of each correlation and of its square. Genes of like `kind` share a free prior."""
    grid = _CORRELATIONS.astype(np.float32)[:, None]
    df = np.maximum(df, 0.5, dtype=np.float32)
    # The density of a sample correlation, but for a factor that hardly depends on the true one.
    logs = df / 2 * np.log(1 - grid**2) - (df - 0.5) * np.log(1 - grid * np.clip(measured, -1, 1))
    likelihood = np.exp(np.maximum(logs - logs.max(axis=0), -40))
    nearness = nearness_to_knots(kind, _MOST_KNOTS)
    sampled = np.argsort(kind)[:: len(kind) // _MOST_GENES + 1]
    evidence = likelihood.take(sampled, axis=1)
    prior = weights_at_knots(evidence, nearness.take(sampled, axis=1), _EM_STEPS, 1 / len(grid))
    total, first, second = grid.T ** np.arange(3)[:, None] @ (likelihood * (prior.T @ nearness))
    return first / total, second / total


def lent_weights(others: Floats, z: Floats, pvalue: Floats, earlier: Floats, has_threshold: bool) -> Floats:
    """Weights for one type's p-values, from how often it changes in genes of which the `others` say the same.

    The weights multiply the `earlier` ones, and keep their sum over unchanged genes. Such a gene's own
    score `z` goes either way as often, unless it may have a change below the test's threshold.
    """
    along = _nearness(others * np.sign(z))
    against = _nearness(-others * np.sign(z))
    unchanged = _unchanged_shares(along + against, np.abs(z) < _MEDIAN_Z)
    by_knot = (_changed_shares(along, against, pvalue) / unchanged) ** calibration.SHARPNESS
    weights = np.einsum("kg,kg->g", along, by_knot)
    spent = np.array([np.einsum("kg,kg->g", side, by_knot * unchanged) for side in (along, against)])
    by_chance = spent.max(axis=0) if has_threshold else spent.mean(axis=0)
    even = calibration.EVEN_WEIGHT
    weights = even + (1 - even) * weights / np.average(by_chance, weights=earlier)
    # Where many genes change, the type's own p-values are lowered already. A gene gets the larger of the
    # two gains: with both, real lists reach down to changes so small that their signs do not replicate.
    lowered = min(unchanged_share(np.abs(z) < _MEDIAN_Z) / (1 - CHANGED_BY_CHANCE), 1)
    return np.maximum(weights * lowered, np.minimum(weights, 1))


def _unchanged_shares(nearness: Floats, is_small: Mask) -> Floats:
    """Storey's share at each knot, raised by its standard error, over the one that all p-values have had."""
    n_small = nearness @ is_small / 2
    shares = 4 * (n_small + 1 + np.sqrt(n_small)) / (nearness.sum(axis=1) + _TINY)
    most = 1 - CHANGED_BY_CHANCE
    return (np.minimum(shares, most) / min(unchanged_share(is_small), most))[:, None]


def _changed_shares(along: Floats, against: Floats, pvalue: Floats) -> Floats:
    """The share of genes at each knot that change in the direction counted, by EM; knots × genes.

    Each gene's column is learnt from the others, so that no gene raises its own weight.
    """
    n_genes = along.sum(axis=1) + against.sum(axis=1)
    lift = np.array(calibration.PRIOR_LIFT)
    lift /= np.average(lift, weights=n_genes)
    z = -special.ndtri(np.clip(pvalue, 1e-20, 1) / 2)
    for_along, for_against = np.exp(calibration.CHANGED_Z * (np.array([z, -z]) - calibration.CHANGED_Z / 2))
    rates = np.full(len(lift), 0.01)
    for _ in range(_EM_STEPS):
        same = rates @ along
        opposite = rates @ against
        density = np.maximum(1 - same - opposite, 0.05) + same * for_along + opposite * for_against
        fitted = rates
        changed = rates * (along @ (for_along / density) + against @ (for_against / density))
        expected = np.clip(lift * changed.sum() / n_genes.sum(), _TINY, 0.5)
        exposure = n_genes + calibration.PRIOR_GENES / expected
        rates = (changed + calibration.PRIOR_GENES) / exposure
    others = np.maximum(changed[:, None] - fitted[:, None] * along * (for_along / density), 0)
    return (others + calibration.PRIOR_GENES) / exposure[:, None]


def _nearness(agreement: Floats) -> Floats:
    return nearness_to(agreement, np.array(calibration.KNOTS)).astype(float)
