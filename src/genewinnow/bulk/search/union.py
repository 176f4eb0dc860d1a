"""The union of four scores: donors' contrasts, a stable sparse classifier, Jeffreys, and overlap."""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.panel.choose import in_turns
from genewinnow.bulk.search import classifiers, separation
from genewinnow.bulk.search.pool import Choice, Pool, merged
from genewinnow.counts.sampling import draw_evenly
from genewinnow.errors import InputError

FEWEST_DONORS = 3
_CELLS_PER_TYPE, _LEAST_CLASSIFIED = 120, 400
_STABLE = 0.6  # of the resamples


def has_donors(pool: Pool) -> bool:
    """Whether donors can serve as replicates."""
    return len(pool.screened.cells.donor.categories) >= FEWEST_DONORS


def four_scores(pool: Pool, size: int) -> Choice:
    """The scores take turns to name their best remaining gene, as do any further candidates."""
    reference, genes = pool.screened.reference, pool.gated
    profile = reference.profile[genes]
    others = (profile.sum(axis=1, keepdims=True) - profile) / (profile.shape[1] - 1)
    errors = profile**2 * reference.error[genes]
    of_others = (errors.sum(axis=1, keepdims=True) - errors) / ((profile.shape[1] - 1) * others) ** 2
    contrasts = np.log(profile / others) / np.sqrt(reference.error[genes] + np.maximum(of_others, 0))

    mean = reference.mean[genes]
    variances = mean * reference.overdispersion[genes] + reference.between[genes] * mean**2
    divergences, overlaps = [], []
    for first, second in separation.closest_pairs(mean, variances).T:
        pair = mean[:, first] - mean[:, second], variances[:, first], variances[:, second]
        divergences.append(separation.gene_jeffreys(*pair))
        overlaps.append(separation.log_overlap(separation.gene_exponents(*pair)))

    lists = {
        "contrasts": genes[in_turns(contrasts, size)],
        pool.settings.search.generator: classified(pool, size),
        "jeffreys": genes[in_turns(np.column_stack(divergences), size)],
        "overlap": genes[in_turns(-np.column_stack(overlaps), size)],
        **pool.proposed,
    }
    turn = np.concatenate([np.arange(len(own)) for own in lists.values()])
    chosen = merged(np.concatenate(list(lists.values()))[np.argsort(turn, kind="stable")])[:size]
    depth = next(
        n for n in range(size + 1) if np.isin(chosen, merged(*(own[:n] for own in lists.values()))).all()
    )
    notes = ("With fewer than three donors, four-scores took cells as its replicates.",)
    return Choice(
        chosen,
        proposed={name: own[:depth] for name, own in lists.items()},
        notes=() if has_donors(pool) else notes,
    )


def classified(pool: Pool, size: int) -> Ints:
    """The genes that the chosen classifier keeps in most resamples of donors, steadiest first."""
    sample, search = pool.screened.sample, pool.settings.search
    rng, count = np.random.default_rng(pool.settings.seed), max(_LEAST_CLASSIFIED, size) // 2
    genes = merged(pool.markers(count), pool.by_effect_size(count))
    if len(genes) < 2:
        return genes
    of_type = [np.flatnonzero(sample.cell_type == kind) for kind in np.unique(sample.cell_type)]
    cells = np.concatenate([own[draw_evenly(sample.donor[own], _CELLS_PER_TYPE, rng)] for own in of_type])
    values = np.log1p(sample.dense(genes)[cells] * (np.median(sample.depth) / sample.depth[cells, None]))
    values, kinds = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12), sample.cell_type[cells]

    unit = (
        np.unique(sample.donor[cells], return_inverse=True)[1] if has_donors(pool) else np.arange(len(cells))
    )
    n_units, wanted = unit.max() + 1, max(min(size, len(genes)) // 2, 1)
    if search.generator == "berm":
        times = rng.multinomial(n_units, np.full(n_units, 1 / n_units), search.resamples)
        scores = classifiers.berm(
            values, kinds, [np.repeat(np.arange(len(cells)), n[unit]) for n in times], wanted
        )
        return genes[np.argsort(-scores, kind="stable")[: (scores > 0).sum()]]

    group = _groups(pool, genes) if search.generator == "group-lasso" else None

    def score(own: Ints) -> Floats:
        if search.generator == "discriminant":
            return classifiers.discriminant(values[own], kinds[own], wanted)
        return classifiers.elastic_net(values[own], kinds[own], wanted, group)

    halves = [np.flatnonzero(rng.permutation(n_units)[unit] < n_units / 2) for _ in range(search.resamples)]
    scores = classifiers.stability(score, halves, wanted)
    return genes[np.argsort(-scores, kind="stable")[: (scores >= _STABLE).sum()]]


def _groups(pool: Pool, genes: Ints) -> Ints:
    """Each gene's group: the first gene set that has it, or itself alone."""
    if not pool.knowledge.gene_sets:
        raise InputError("The group lasso takes its groups from gene_sets=. Give some, or another generator.")
    group = np.arange(len(genes))
    for index, members in reversed(list(enumerate(pool.knowledge.gene_sets.values()))):
        group[np.isin(genes, members)] = len(genes) + index
    return np.unique(group, return_inverse=True)[1]
