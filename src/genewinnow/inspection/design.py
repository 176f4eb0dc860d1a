"""The study as its labels show it: cells by donor and group, and what goes along with the condition."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.design import vocabulary as words
from genewinnow.design.labels import looks_like_codes
from genewinnow.design.variables import MOST_COLUMNS, standardise
from genewinnow.inspection.columns import Grouping, crossed, is_constant_within
from genewinnow.inspection.roles import Roles
from genewinnow.stats.matrices import is_estimable

WHOLLY = "wholly"
LARGELY = "largely"
_LARGE_SHARE = 0.4
_MOST_NUMERIC_ARMS = 6


def is_continuous(condition: Grouping) -> bool:
    """Whether a condition is better tested as a slope than level by level."""
    return condition.numbers is not None and len(condition.levels) > _MOST_NUMERIC_ARMS


def count_cells(roles: Roles, noun: str = "cell", numbers: Ints | None = None) -> pd.DataFrame:
    """The labelled cells, or samples, of each donor, condition and cell type, as far as those are known."""
    parts = {role: roles.column(role) for role in (words.DONOR, words.CONDITION, words.CELL_TYPE)}
    table = pd.DataFrame({role.replace(" ", "_"): column.labels for role, column in parts.items() if column})
    if table.empty:
        return pd.DataFrame({f"n_{noun}s": []}, dtype=int)
    counted = table.assign(n=1 if numbers is None else numbers)
    return counted.groupby(list(table), observed=True)["n"].sum().reset_index(name=f"n_{noun}s")


def thin_out(roles: Roles, n_cells: int) -> Ints:
    """A few cells of each combination of labels: as many as any command's lower limits ask for."""
    adjusting = roles.candidates[words.BATCH][:2] + roles.candidates[words.COVARIATE][:2]
    columns = [found.column.labels.codes for found in (*roles.chosen.values(), *adjusting)]
    group = crossed(*columns) if columns else np.zeros(n_cells, dtype=int)
    most = 20 if group.max() < 2000 else 4
    return np.flatnonzero(pd.Series(group).groupby(group).cumcount().to_numpy() < most)


def find_confounders(roles: Roles, cells: Ints) -> pd.DataFrame:
    """The possible batches and covariates that tell the condition, wholly or largely.

    `share` is how much of the condition's variance among donors they explain, beyond chance.
    """
    condition = roles.column(words.CONDITION)
    donor = roles.column(words.DONOR)
    rows = []
    if condition and donor:
        for other in roles.candidates[words.BATCH] + roles.candidates[words.COVARIATE]:
            is_whole, share = _association(donor, condition, other.column, cells)
            if is_whole or share > _LARGE_SHARE:
                rows.append((other.name, WHOLLY if is_whole else LARGELY, share))
    table = pd.DataFrame(rows, columns=["column", "extent", "share"])
    return table.sort_values("share", ascending=False, kind="stable", ignore_index=True)


def _association(donor: Grouping, condition: Grouping, other: Grouping, cells: Ints) -> tuple[bool, float]:
    """Each donor counts once for each combination that it has, however many cells it gave."""
    codes = np.array([column.labels.codes[cells] for column in (donor, condition, other)])
    codes = codes[:, (codes >= 0).all(axis=0)]
    for at, column in ((1, condition), (2, other)):
        if column.numbers is not None:
            codes = codes[:, np.isfinite(column.numbers[codes[at]])]
    if len(np.unique(codes[1])) < 2:
        return False, 0.0
    _, arm, level = codes[:, np.unique(crossed(*codes), return_index=True)[1]]
    if other.size > MOST_COLUMNS and not _is_slope(other):
        is_whole = is_constant_within(level, arm)
        return is_whole, float(is_whole)
    tested = _as_columns(condition, arm, is_continuous(condition))
    return _overlap(tested, _as_columns(other, level, _is_slope(other)))


def _is_slope(column: Grouping) -> bool:
    numbers = column.numbers
    return numbers is not None and column.kind != words.BATCH and not looks_like_codes(numbers, column.name)


def _as_columns(column: Grouping, codes: Ints, as_slope: bool) -> Floats:
    if as_slope and column.numbers is not None:
        return standardise(column.numbers[codes, None])
    return (codes[:, None] == np.unique(codes)[1:]).astype(float)


def _overlap(tested: Floats, other: Floats) -> tuple[bool, float]:
    """Whether adjusting for `other` leaves the condition beyond estimating, and its adjusted R²."""
    adjusting = np.column_stack([np.ones(len(other)), other])
    design = np.hstack([tested, adjusting])
    if not is_estimable(design, np.eye(design.shape[1])[: tested.shape[1]]):
        return True, 1.0
    left = tested - adjusting @ np.linalg.lstsq(adjusting, tested, rcond=None)[0]
    free = max(len(tested) - adjusting.shape[1], 1)
    return False, float(1 - np.square(left).sum() / free / tested.var(axis=0, ddof=1).sum())
