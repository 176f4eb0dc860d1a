"""The parts that columns of the cell table play, read and reported alike by every analysis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, Mask
from genewinnow.design import labels
from genewinnow.design.labels import DE, Caller
from genewinnow.design.vocabulary import TECHNICAL, nobodies, read_name
from genewinnow.errors import InputError, listing, option, plural

_NAME_INDIVIDUALS = ("donor", "sample", "batch")


def adjusting_options(covariates: Sequence[str], batches: Sequence[str]) -> dict[str, str]:
    """Each column to adjust for, and its role."""
    return dict.fromkeys(covariates, "covariates") | dict.fromkeys(batches, "batch")


def require_one_role(
    name: str | None, role: str, others: Mapping[str | None, str], caller: Caller = DE
) -> None:
    """Refuse the column under study in a second role. `others` has the role of each other column."""
    if name and name in others:
        other = caller.option(others[name])
        raise InputError(
            f"Column '{name}' is given as {caller.option(role)} and as {other}, so the two are confounded. "
            f"Name another column for {other}, or leave it out."
        )


def choose_cells(
    obs: pd.DataFrame, where: Sequence[str], notes: list[str], noun: str = "cell"
) -> tuple[Ints, pd.DataFrame]:
    """The positions and rows of the cells that `where` keeps."""
    chosen = np.flatnonzero(labels.select_cells(obs, where))
    if len(chosen) == len(obs):
        return chosen, obs
    notes.append(f"{option('where')} keeps {plural(len(chosen), noun)} of {len(obs):,}.")
    return chosen, obs.iloc[chosen]


def read_labels(
    table: pd.DataFrame, name: str, role: str, caller: Caller = DE, exact_labels: bool = False
) -> pd.Categorical:
    """The labels of the column that has a role, each with one spelling."""
    read = labels.as_identifiers if role in _NAME_INDIVIDUALS else labels.as_labels
    values = read(labels.column(table, name, role, caller=caller))
    if role == "donor":
        values = _people(values, name, caller)
    if not exact_labels:
        labels.require_one_spelling(values, name)
    return values


def _people(donors: pd.Categorical, name: str, caller: Caller) -> pd.Categorical:
    """The donors, with a missing value where a name like 'pooled' stands for no one person."""
    if labels.looks_measured(donors, read_name(name) == TECHNICAL):
        raise InputError(
            f"Column '{name}' holds a measurement of each cell ({listing(donors[:3])}), and names nobody: "
            f"its {len(donors.categories):,} numbers thin out from the middle to the ends. Name the "
            f"column of donors with {caller.option('donor')}. If these are donors, put a letter before "
            "their numbers."
        )
    blanks = nobodies(list(donors.categories))
    if blanks and len(blanks) == len(donors.categories):
        return one_label(", ".join(blanks), len(donors))  # one specimen, as if no donor were named
    return donors.remove_categories(blanks) if blanks else donors


def one_label(label: str, n_cells: int) -> pd.Categorical:
    """What stands in for a column that was not named."""
    return pd.Categorical.from_codes(np.zeros(n_cells, dtype=int), [label])


def describe_dropped(donor: pd.Categorical, dropped: Mask, why: str, noun: str = "cell") -> str:
    """Count the dropped cells, and name the donors that have no others."""
    before = donor.remove_unused_categories().categories
    after = donor[~dropped].remove_unused_categories().categories
    lost = before[~before.isin(after)]
    whole = f", among them all of {plural(len(lost), 'donor')}: {listing(lost, len(lost))}"
    return f"Dropped {plural(int(dropped.sum()), noun)} {why}{whole if len(lost) and len(after) else ''}."
