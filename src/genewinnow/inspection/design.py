"""The study as its labels show it: cells by donor and group, and what goes along with the condition."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.design import vocabulary as words
from genewinnow.design.labels import looks_like_codes
from genewinnow.design.variables import MOST_COLUMNS, standardise
from genewinnow.inspection.columns import Grouping, crossed, is_constant_within
from genewinnow.inspection.roles import Roles
from genewinnow.inspection.text import examples
from genewinnow.stats.matrices import is_estimable

WHOLLY, LARGELY = "wholly", "largely"
_LARGE_SHARE = 0.4
_MOST_NUMERIC_ARMS = 6


def is_continuous(condition: Grouping) -> bool:
    """Whether a condition is better tested as a slope than level by level."""
    return condition.numbers is not None and len(condition.levels) > _MOST_NUMERIC_ARMS


def count_cells(roles: Roles, noun: str = "cell") -> pd.DataFrame:
    """The labelled cells, or samples, of each donor, condition and cell type, as far as those are known."""
    parts = {role: roles.column(role) for role in (words.DONOR, words.CONDITION, words.CELL_TYPE)}
    table = pd.DataFrame({role.replace(" ", "_"): own.labels for role, own in parts.items() if own})
    if table.empty:
        return pd.DataFrame({f"n_{noun}s": []}, dtype=int)
    return table.groupby(list(table), observed=True).size().reset_index(name=f"n_{noun}s")


def hidden_pairing(roles: Roles, cells: pd.DataFrame) -> str:
    """Say so if the donors' names, like 'P1_ctrl' and 'P1_stim', are alike but for their condition."""
    if not {"donor", "condition"} <= set(cells) or not roles.chosen[words.DONOR].is_guess:
        return ""
    named = cells[["donor", "condition"]].drop_duplicates().astype(str).to_numpy().tolist()
    stems: dict[str, set[str]] = {}
    for donor, arm in named:
        if arm.casefold() in donor.casefold():
            stems.setdefault(donor.casefold().replace(arm.casefold(), ""), set()).add(donor)
    alike = [sorted(own) for stem, own in stems.items() if len(own) > 1 and re.search(r"[^\W\d_]", stem)]
    if 2 * sum(map(len, alike)) <= len(named):
        return ""
    return (
        f"{examples(alike[0])} may be samples of one donor, and the study paired. If so, add a column of "
        "donors with --metadata TABLE."
    )


def thin_out(roles: Roles, n_cells: int) -> Ints:
    """A few cells of each combination of labels: as many as any command's lower limits ask for."""
    adjusting = roles.candidates[words.BATCH][:2] + roles.candidates[words.COVARIATE][:2]
    columns = [own.column.labels.codes for own in (*roles.chosen.values(), *adjusting)]
    group = crossed(*columns) if columns else np.zeros(n_cells, dtype=int)
    most = 20 if group.max() < 2000 else 4
    return np.flatnonzero(pd.Series(group).groupby(group).cumcount().to_numpy() < most)


def find_confounders(roles: Roles, cells: Ints) -> pd.DataFrame:
    """The possible batches and covariates that tell the condition, wholly or largely.

    `share` is how much of the condition's variance among donors they explain, beyond chance.
    """
    condition, donor = roles.column(words.CONDITION), roles.column(words.DONOR)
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
    codes = np.array([own.labels.codes[cells] for own in (donor, condition, other)])
    codes = codes[:, (codes >= 0).all(axis=0)]
    for at, own in ((1, condition), (2, other)):
        if own.numbers is not None:
            codes = codes[:, np.isfinite(own.numbers[codes[at]])]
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
