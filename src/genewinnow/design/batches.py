"""Batches that are nested in the arms, and so are random effects: the replicates are then whole batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.design.contrasts import Columns, Contrast
from genewinnow.stats.matrices import independent_columns, is_estimable

_LEAST_INFORMATION = 0.5
FEWEST_PER_ARM = 2
_FEWEST_BY_CHOICE = 4  # with fewer batches, what fixed effects leave of a contrast is the better test


def information_left(matrix: Floats, columns: Columns, contrasts: Sequence[Contrast], batch: str) -> float:
    """The least share of a contrast's information that survives fixed effects for a batch."""
    without = matrix * ~(columns.is_batch & columns.is_adjustment)
    fixed = np.where(columns.of_term(batch), matrix, without)
    single = [contrast.weights for contrast in contrasts if not contrast.is_joint]
    directions = np.vstack(single or [contrast.weights for contrast in contrasts])
    shares = [
        _variance(without, weights) / _variance(fixed, weights) if is_estimable(fixed, weights[None]) else 0
        for weights in directions
        if is_estimable(without, weights[None])
    ]
    return min(shares, default=1)


def _variance(matrix: Floats, weights: Floats) -> float:
    kept = independent_columns(matrix)
    return float(np.sum((weights[kept] @ np.linalg.pinv(matrix[:, kept])) ** 2))


def choose_random(
    information: Mapping[str, float],
    batches: Mapping[str, pd.Categorical],
    member: Ints,
    members: pd.DataFrame,
) -> tuple[tuple[str, ...], pd.Categorical | None]:
    """The batches to fit as a random effect, and each member's unit; nothing if they have no replicates.

    A member is a donor under one condition. `members` has their `donor` and `arm`, and `member` each cell's.
    """
    needed = tuple(name for name, share in information.items() if share == 0)
    wanted = tuple(name for name, share in information.items() if share < _LEAST_INFORMATION)
    for names in filter(None, dict.fromkeys([wanted, needed])):
        unit = _units([batches[name] for name in names], member)
        codes = pd.Series(unit.codes, members.index)
        per_arm = codes.groupby(members["arm"]).nunique()
        is_replicated = (per_arm >= FEWEST_PER_ARM).sum() >= min(2, len(per_arm))
        keeps_pairs = codes.groupby(members["donor"]).nunique().max() == 1
        is_better = keeps_pairs and len(unit.categories) >= _FEWEST_BY_CHOICE
        if is_replicated and (names == needed or is_better):
            return names, unit
    return (), None


def _units(batches: Sequence[pd.Categorical], member: Ints) -> pd.Categorical:
    """Batches that share a member are one unit, which is named after those of the coarsest column."""
    from scipy.sparse.csgraph import connected_components

    batches = sorted(batches, key=lambda batch: len(batch.categories))
    links = sparse.hstack(
        [sparse.csr_matrix((np.ones(len(member)), (member, batch.codes))) for batch in batches]
    )
    component = connected_components(sparse.bmat([[None, links], [links.T, None]]), directed=False)[1]
    levels = batches[0].categories
    n_members = links.shape[0]
    names = pd.Series(levels).groupby(component[n_members:][: len(levels)], sort=False).agg(" + ".join)
    return pd.Categorical(names[component[:n_members]].to_numpy(), names.unique())
