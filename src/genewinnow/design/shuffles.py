"""Reassigning the condition among donors, as the study's design allows."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.design.samples import Samples
from genewinnow.stats.matrices import independent_columns

_TRIES_PER_SHUFFLE = 10


def draw_shuffles(
    samples: Samples, rows: Ints, donor: Ints, matrix: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Up to `count` distinct reassignments, as the condition's columns; shuffles × rows × columns.

    A donor under several conditions swaps them among its own rows. Other donors swap with those
    who share their batch and other labels, or with anyone once those strata allow nothing new. Where a
    batch is a random effect, `donor` numbers the batches, which then move whole.
    """
    name = samples.columns.condition
    variables = samples.variables.iloc[rows]
    is_condition = samples.columns.is_condition[: samples.comparison.shape[1]]
    level = pd.factorize(variables[name])[0]
    rank = independent_columns(matrix).sum()
    found: list[Floats] = []
    seen: set[bytes] = set()
    for strata in (_strata(samples, matrix, donor), np.zeros(donor.max() + 1, dtype=int)):
        for _ in range(_TRIES_PER_SHUFFLE * count):
            if len(found) == count:
                break
            source = _reassign(level, donor, strata, rng)
            split = _split(level[source])
            if split not in seen:
                seen.add(split)
                shuffled = variables.copy()
                shuffled[name] = variables[name].array[source]
                columns = samples.terms.build(shuffled)[:, is_condition]
                if rank < independent_columns(np.hstack([matrix, columns])).sum() < len(rows):
                    found.append(columns)
    return np.reshape(found, (len(found), len(rows), is_condition.sum()))


def shuffle_levels(level: Ints, donor: Ints, count: int, rng: np.random.Generator) -> Floats:
    """The same for a few levels of a screen, numbered from 0: an indicator for each but the first."""
    indicators = np.eye(level.max() + 1)[level]
    found: dict[bytes, Floats] = {}
    for _ in range(_TRIES_PER_SHUFFLE * count):
        if len(found) == count:
            break
        source = _reassign(level, donor, np.zeros(donor.max() + 1, dtype=int), rng)
        columns = indicators[source, 1:]
        if indicators.shape[1] < independent_columns(np.hstack([indicators, columns])).sum() < len(level):
            found.setdefault(_split(level[source]), columns)
    return np.reshape(list(found.values()), (len(found), len(level), level.max()))


def _split(level: Ints) -> bytes:
    """What tells one assignment from another. A mirror image is no news."""
    return (level ^ level[0] if level.max() == 1 else level).tobytes()


def _strata(samples: Samples, matrix: Floats, donor: Ints) -> Ints:
    """Number the donors by the labels that most of their cells have, the condition aside."""
    first = matrix[np.unique(donor, return_index=True)[1]][:, ~samples.columns.is_condition]
    is_label = ((first >= 0) & (first <= 1 + 1e-9)).all(axis=0)
    return np.unique(first[:, is_label] > 0.5, axis=0, return_inverse=True)[1].ravel()


def _reassign(level: Ints, donor: Ints, strata: Ints, rng: np.random.Generator) -> Ints:
    """For each row, the row whose condition it takes."""
    _, first, unit = np.unique(donor * (level.max() + 1) + level, return_index=True, return_inverse=True)
    owner = donor[first]
    is_paired = np.bincount(owner)[owner] > 1
    block = np.where(is_paired, -1 - owner, strata[owner])
    source = np.empty(len(first), dtype=int)
    source[np.argsort(block, kind="stable")] = np.lexsort((rng.random(len(first)), block))
    return first[source][unit]
