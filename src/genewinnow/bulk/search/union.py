"""The union of four scores: donors' contrasts, a stable sparse classifier, Jeffreys, and overlap."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.panel.choose import in_turns, mean_of_others
from genewinnow.bulk.reference.cells import draw_by_type
from genewinnow.bulk.search import classifiers, separation
from genewinnow.bulk.search.pool import Choice, Pool, in_rounds, merged
from genewinnow.bulk.settings import GENERATOR_METHODS
from genewinnow.errors import InputError, option

FEWEST_DONORS = 3
_CELLS_PER_TYPE = 120
_LEAST_CLASSIFIED = 400
_STABLE = 0.6  # of the resamples


def has_donors(pool: Pool) -> bool:
    """Whether donors can serve as replicates."""
    return len(pool.screened.cells.donor.categories) >= FEWEST_DONORS


def four_scores(pool: Pool, size: int) -> Choice:
    """The scores take turns to name their best remaining gene, as do any further candidates."""
    reference = pool.screened.reference
    genes = pool.gated
    profile = reference.profile[genes]
    others = mean_of_others(profile)
    errors = profile**2 * reference.error[genes]
    of_others = (errors.sum(axis=1, keepdims=True) - errors) / ((profile.shape[1] - 1) * others) ** 2
    contrasts = np.log(profile / others) / np.sqrt(reference.error[genes] + np.maximum(of_others, 0))

    mean = reference.mean[genes]
    variances = mean * reference.overdispersion[genes] + reference.between[genes] * mean**2
    divergences = []
    overlaps = []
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
    chosen = in_rounds(lists.values())[:size]
    depth = next(
        n
        for n in range(size + 1)
        if np.isin(chosen, merged(*(listed[:n] for listed in lists.values()))).all()
    )
    notes = ("With fewer than three donors, four-scores took cells as its replicates.",)
    return Choice(
        chosen,
        proposed={name: listed[:depth] for name, listed in lists.items()},
        notes=() if has_donors(pool) else notes,
    )


def classified(pool: Pool, size: int) -> Ints:
    """The genes that the chosen classifier keeps in most resamples of donors, steadiest first."""
    sample = pool.screened.sample
    search = pool.settings.search
    rng = np.random.default_rng(pool.settings.seed)
    count = max(_LEAST_CLASSIFIED, size) // 2
    genes = merged(pool.markers(count), pool.by_effect_size(count))
    if len(genes) < 2:
        return genes
    cells = draw_by_type(sample.cell_type, sample.donor, _CELLS_PER_TYPE, rng)
    values = np.log1p(sample.dense(genes)[cells] * (np.median(sample.depth) / sample.depth[cells, None]))
    values = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
    kinds = sample.cell_type[cells]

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
    if not training.pool.knowledge.gene_sets:
        raise InputError(
            f"The group lasso takes its groups from {option('gene_sets')}. Give some, or another generator."
        )
    group = np.arange(len(training.genes))
    for index, members in reversed(list(enumerate(training.pool.knowledge.gene_sets.values()))):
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
