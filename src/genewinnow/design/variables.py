"""Covariates and batches: labels or numbers, one for each cell."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.design import labels
from genewinnow.design.labels import DE, Caller
from genewinnow.errors import InputError, listing

MOST_COLUMNS = 200

Variable: TypeAlias = pd.Categorical | Floats


def read_variable(
    table: pd.DataFrame,
    name: str,
    role: str,
    donor: pd.Categorical,
    notes: list[str],
    caller: Caller = DE,
    exact_labels: bool = False,
) -> Variable:
    """Read a column as labels or numbers, note the choice, and refuse missing values."""
    values = labels.column(table, name, role, caller=caller)
    is_batch = role == "batch"
    variable = None if is_batch else labels.as_numbers(values, name, caller)
    if variable is not None and labels.looks_like_codes(variable, name):
        notes.append(f"'{name}' holds codes such as 1, 2, 3, and is fitted as groups, not as a slope.")
        variable = None
    elif variable is not None and len(np.unique(variable)) > 2:
        way = labels.as_groups(name, caller)
        notes.append(f"'{name}' is fitted as a slope. If its numbers are labels, give it {way}.")
    if variable is None:
        variable = labels.as_labels(values)
        if not exact_labels:
            labels.require_one_spelling(variable, name)
        if not is_batch and _are_amounts_with_units(variable.categories):
            notes.append(
                f"'{name}' holds text such as '{variable.categories[0]}', and is fitted as "
                f"{len(variable.categories)} groups. For a slope, give it as plain numbers."
            )
    if (missing := pd.isna(variable)).any():
        raise InputError(
            f"Column '{name}' has no value for donor {listing(donor[missing].unique())}. "
            f"Fill it in, remove those cells, or leave '{name}' out of {caller.option(role)}."
        )
    return variable


def _are_amounts_with_units(levels: pd.Index) -> bool:
    """Like '34 y' or '34-year-old'. With only two of them, a slope is the same model."""
    return len(levels) > 2 and bool(levels.str.fullmatch(r"\d+([.,]\d+)?[\s-]*[^\W\d_]\D*").all())


def without_redundant(variables: dict[str, Variable], notes: list[str]) -> dict[str, Variable]:
    """Leave out, and note, each variable that is constant or that another one determines."""
    kept = dict(variables)
    for name, values in reversed(variables.items()):
        others = (other for other in kept if other != name and _determines(kept[other], values))
        if len(pd.unique(values)) < 2:
            notes.append(f"'{name}' is the same for all cells, and is left out.")
        elif (other := next(others, None)) is not None:
            notes.append(f"'{name}' is left out: it repeats '{other}'. The model is the same.")
        else:
            continue
        del kept[name]
    return kept


def _determines(first: Variable, second: Variable) -> bool:
    """Whether fitting `first` fits `second` too."""
    if isinstance(first, pd.Categorical) or len(pd.unique(first)) < 3:
        return bool(pd.Series(second).groupby(pd.factorize(first)[0]).nunique().max() == 1)
    if isinstance(second, pd.Categorical):
        return False
    return bool(abs(np.mean(standardise(first) * standardise(second))) > 1 - 1e-10)


def require_few_levels(variables: dict[str, Variable]) -> None:
    """Refuse labels too many to give each a column."""
    for name, values in variables.items():
        if isinstance(values, pd.Categorical) and len(values.categories) > MOST_COLUMNS:
            raise InputError(
                f"Column '{name}' has {len(values.categories):,} different labels, and a design may have "
                f"{MOST_COLUMNS} columns. Merge its labels into fewer groups, or leave it out."
            )


def centre(values: Floats) -> Floats:
    """A constant column becomes exactly zero, whatever the rounding of its mean."""
    return (values - values.mean(axis=0)) * (np.ptp(values, axis=0) > 0)


def standardise(values: Floats) -> Floats:
    """Give columns mean zero and, unless constant, variance one."""
    centred = centre(values)
    return centred / np.where(centred.any(axis=0), centred.std(axis=0), 1)
