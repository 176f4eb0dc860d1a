"""The union of four scores: donors' contrasts, a stable sparse classifier, Jeffreys, and overlap."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.panel.choose import in_turns
from genewinnow.bulk.search import classifiers, separation
from genewinnow.bulk.search.pool import Choice, Pool, merged
from genewinnow.bulk.settings import GENERATOR_METHODS
from genewinnow.counts.sampling import draw_evenly
from genewinnow.errors import InputError, option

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
    training = Training(pool, genes, values, kinds, unit, max(min(size, len(genes)) // 2, 1), rng)
    propose: Callable[[Training], Ints] = resolve_name(GENERATOR_METHODS[search.generator].function)
    return propose(training)


@dataclass(frozen=True)
class Training:
    """Standardised `values` of cells × `genes`, each cell's type, and its `unit` of resampling."""

    pool: Pool
    genes: Ints
    values: Floats
    cell_type: Ints
    unit: Ints
    wanted: int
    rng: np.random.Generator

    def steadiest(self, classify: Callable[[Floats, Ints, int], Floats]) -> Ints:
        """The genes that a classifier keeps in most halves of the units."""
        n_units = self.unit.max() + 1
        halves = [
            np.flatnonzero(self.rng.permutation(n_units)[self.unit] < n_units / 2)
            for _ in range(self.pool.settings.search.resamples)
        ]
        scores = classifiers.stability(
            lambda cells: classify(self.values[cells], self.cell_type[cells], self.wanted),
            halves,
            self.wanted,
        )
        return self.genes[np.argsort(-scores, kind="stable")[: (scores >= _STABLE).sum()]]


def elastic_net(training: Training) -> Ints:
    return training.steadiest(classifiers.elastic_net)


def discriminant(training: Training) -> Ints:
    return training.steadiest(classifiers.discriminant)


def group_lasso(training: Training) -> Ints:
    """A gene's group is the first gene set that has it, or itself alone."""
    gene_sets = training.pool.knowledge.gene_sets
    if not gene_sets:
        raise InputError(
            f"The group lasso takes its groups from {option('gene_sets')}. Give some, or another generator."
        )
    group = np.arange(len(training.genes))
    for index, members in reversed(list(enumerate(gene_sets.values()))):
        group[np.isin(training.genes, members)] = len(group) + index
    return training.steadiest(
        partial(classifiers.elastic_net, group=np.unique(group, return_inverse=True)[1])
    )


def berm(training: Training) -> Ints:
    unit = training.unit
    n_units = unit.max() + 1
    n_resamples = training.pool.settings.search.resamples
    draws = training.rng.multinomial(n_units, np.full(n_units, 1 / n_units), n_resamples)
    resamples = [np.repeat(np.arange(len(unit)), times[unit]) for times in draws]
    scores = classifiers.berm(training.values, training.cell_type, resamples, training.wanted)
    return training.genes[np.argsort(-scores, kind="stable")[: (scores > 0).sum()]]
