"""Telling rows that are sums of cells, or bulk libraries, from rows that are single cells.

Counts alone cannot: ten nuclei together look like one deep cell. But cells come many to a sample,
and sums one to each combination of labels.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.counts.blocks import probe_rows
from genewinnow.counts.counts import Counts
from genewinnow.design import labels
from genewinnow.design.limits import require_shared_donors
from genewinnow.design.question import Question
from genewinnow.errors import InputError, listing, option

N_CELLS = "n_cells"
_ROLES = ("donor", "condition", "cell_type", "sample")
_LEAST_DEPTH = 5000  # of a row
_LEAST_MEAN_COUNT = 10  # suits a small panel of genes
_SURELY_SEEN = 20  # expected counts, which chance does not bring to zero
_MOST_DROPOUTS = 0.12  # real sums have up to 0.04, and Smart-seq2 cells 0.25
_FEW_ROWS = 6  # of one donor, condition and cell type
_MANY_ROWS = 20
_MOST_LEVELS = 50  # of visits or cell types; a plate has more wells
_LEAST_FILLED = 1 / 3  # in a grid this full, cells would often share a place by chance
_ROWS_COMPARED = 5000
_COLUMNS_COMPARED = 12


def could_be_sums(matrix: Any) -> bool:
    """Whether rows are deep, and have the abundant genes that a deep single cell often lacks."""
    values = np.maximum(probe_rows(matrix).toarray(), 0)
    values = values[values.any(axis=1)]
    depth = values.sum(axis=1, keepdims=True)
    if not len(values) or np.median(depth) < min(_LEAST_DEPTH, _LEAST_MEAN_COUNT * values.shape[1]):
        return False
    seen = values[depth * (values / depth).mean(axis=0) >= _SURELY_SEEN]
    return bool(np.sum(seen == 0) <= _MOST_DROPOUTS * len(seen))


def rows_stand_alone(obs: pd.DataFrame, roles: Sequence[str | None]) -> bool:
    """Whether few rows share the `roles`, of which the donor is first, or other labels tell them apart."""
    rows, group = _groups(obs, roles)
    if not len(rows):
        return False
    if np.quantile(np.bincount(group)[group], 0.9) <= _FEW_ROWS:
        return True
    compared = group % (len(group) // _ROWS_COMPARED + 1) == 0
    return _fill_a_grid(obs.iloc[rows[compared]], group[compared])


def _groups(obs: pd.DataFrame, roles: Sequence[str | None]) -> tuple[Ints, Ints]:
    """The rows that have a value in all the named columns, and a number for each combination."""
    names = [labels.own_name(obs, name) for name in roles if name is not None]
    if any(list(obs.columns).count(name) != 1 for name in names):
        return np.empty(0, dtype=int), np.empty(0, dtype=int)
    rows = np.flatnonzero(obs[list(set(names))].notna().all(axis=1))
    group = np.zeros(len(obs), dtype=np.int64)
    for name in names:
        group = pd.factorize(_split(group, _codes(obs[name])))[0]
    return rows, group[rows]


def _codes(values: pd.Series) -> Ints:
    hashable = values.astype(str) if values.dtype == object else values
    return pd.factorize(hashable)[0] + 1  # missing values are a label too


def _split(group: Ints, codes: Ints) -> Ints:
    return group * (codes.max() + 1) + codes


def _fill_a_grid(obs: pd.DataFrame, group: Ints) -> bool:
    """Whether one or two more columns, such as visit and cell type, give each row a place of its own."""
    n_groups = len(np.unique(group))
    columns = [codes for _, values in obs.items() if (codes := _codes(values)).max() <= _MOST_LEVELS]
    columns = [codes for codes in columns if len(np.unique(_split(group, codes))) > n_groups]
    for first, second in combinations([np.ones_like(group), *columns[:_COLUMNS_COMPARED]], 2):
        is_filled = len(group) >= _LEAST_FILLED * n_groups * first.max() * second.max()
        if is_filled and len(np.unique(_split(_split(group, first), second))) >= 0.98 * len(group):
            return True
    return False


def looks_summed(counts: Counts, question: Question) -> bool:
    """Whether the rows are deep enough, and few enough, to be samples."""
    return rows_stand_alone(counts.obs, question.roles) and could_be_sums(counts.matrix)


def not_cells() -> InputError:
    """The error for summed rows that were given as cells."""
    return InputError(
        "These rows look like samples, not single cells: they are deep, and few belong to each donor. For "
        f"pseudobulk or bulk counts pass {option('summed', True)}, with a table's sample sheet as "
        f"{option('metadata')}. If they are cells, check that {option('donor')} names the individuals."
    )


def check_rows(counts: Counts, question: Question) -> list[str]:
    """Refuse rows that are not what `summed`, or its absence, says. Give a note where that is in doubt."""
    if not question.summed:
        if looks_summed(counts, question):
            raise not_cells()
        return []
    for role, name in zip(_ROLES, question.roles, strict=True):
        if name is not None:
            labels.column(counts.obs, name, role, "the sample table")
    group = _groups(counts.obs, question.roles)[1]
    if not len(group) or looks_summed(counts, question):
        return []
    if not could_be_sums(counts.matrix):
        if np.median(np.bincount(group)[group]) >= _MANY_ROWS:
            raise InputError(
                "These rows look like single cells, not sums: they are sparse, and many belong to each "
                f"donor. Leave out {option('summed', True)}."
            )
        if _has_cell_numbers(counts.obs):
            return []
        donors = labels.column(counts.obs, question.donor, "donor")
        require_shared_donors(donors.nunique(), len(donors), question.donor)
    return [
        "The rows are sparser, or more to a donor, than sums usually are. If they are single cells, leave "
        f"out {option('summed', True)}, and check that {option('donor')} names the individuals."
    ]


def _has_cell_numbers(obs: pd.DataFrame) -> bool:
    return labels.own_name(obs, N_CELLS) in obs.columns


def read_cell_numbers(table: pd.DataFrame) -> Ints | None:
    """How many cells each summed row holds, if a column says so."""
    if not _has_cell_numbers(table):
        return None
    numbers = labels.parse_numbers(labels.as_labels(labels.column(table, N_CELLS, "summed")))
    is_count = np.isfinite(numbers) & (numbers >= 0) & (numbers == np.round(numbers))
    if not is_count.all():
        raise InputError(
            f"Column '{N_CELLS}' has no whole number of cells for {listing(table.index[~is_count])}. "
            "Fill it in, or rename the column to run without numbers of cells."
        )
    return numbers.astype(np.int64)
