"""From any input to a table of labels, with a row for each cell or for each sample and type."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.design import labels
from genewinnow.design.question import Question
from genewinnow.design.summed import N_CELLS, read_cell_numbers
from genewinnow.errors import InputError, listing, not_found, option
from genewinnow.io.cells import open_counts
from genewinnow.io.cells.contents import Contents
from genewinnow.io.cells.file_sheet import files_of_sheet
from genewinnow.io.cells.formats import read_contents
from genewinnow.io.metadata import join_metadata, with_named_index
from genewinnow.io.sources import PathLike, as_list, is_path, require_present, unwrapped
from genewinnow.io.text import is_delimited, is_workbook, table_from

_TYPE = "cell_type"
_LEAST_DISTINCT = 0.2  # of rows that count cells; a note of its sample's size repeats in every cell


def read_labels(
    data: Any, question: Question, type_columns: Sequence[str], metadata: pd.DataFrame | PathLike | None
) -> tuple[pd.DataFrame, Question, list[str]]:
    """The table, the question with what its rows are, and notes."""
    if bool(question.cell_type) == bool(type_columns):
        raise InputError(
            f"Name the column of cell types with {option('cell_type')}. If instead each type has a column of "
            f"its own, name those with {option('type_columns')}. Give one of the two."
        )
    require_present(data)
    added = None if metadata is None else table_from(metadata)
    notes: list[str] = []
    if _is_table_of_labels(data, question, added):
        table = table_from(unwrapped(data))
        if type_columns or table.index.name is not None:
            table = with_named_index(table)
        if type_columns:
            table = _lengthen(table, type_columns, question)
            question = replace(question, cell_type=_TYPE, summed=True)
        if added is not None:
            table, notes = join_metadata(table, added, question.units)
    elif type_columns:
        raise InputError(f"{option('type_columns')} is for one table. Give cells {option('cell_type')}.")
    else:
        table, notes = _labels_of_cells(data, question, metadata, added)
    if not len(table):
        raise InputError("The table of cells has no rows. Check how it was made.")
    if _counts_cells(table, question):
        return _without_empty_combinations(table, question), replace(question, summed=True), notes
    return table, question, notes


def _is_table_of_labels(data: Any, question: Question, added: pd.DataFrame | None) -> bool:
    """A table is one of counts of genes, as for `de`, if the cell types come from the metadata."""
    if isinstance(source := unwrapped(data), pd.DataFrame):
        return True
    if not (is_path(source) and (is_delimited(Path(source)) or is_workbook(Path(source)))):
        return False
    has_types = added is not None and labels.own_name(added, question.cell_type or "") in added
    return not has_types and files_of_sheet(source) is None


@dataclass(frozen=True)
class _File(Contents):
    """Contents that keep their file's path, by which metadata can name them."""

    path: str = ""

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path


def _without_matrix(source: Any, added: pd.DataFrame | None) -> Contents:
    """A data set with one made-up gene for its matrix, so that files are joined as for every analysis.

    The gene's counts follow the labels, as two files with equal cells and counts are refused.
    """
    obs = read_contents(source, added).obs
    counts = np.ones((len(obs), 1))
    counts[-200:, 0] += pd.util.hash_pandas_object(obs[-200:].astype(str)).to_numpy() % 100
    parts: Any = {"X": lambda: sparse.csr_matrix(counts)}, obs, lambda _: pd.DataFrame(index=["none"])
    return replace(_File(*parts), path=str(source)) if is_path(source) else Contents(*parts)


def _labels_of_cells(
    data: Any, question: Question, metadata: pd.DataFrame | PathLike | None, added: pd.DataFrame | None
) -> tuple[pd.DataFrame, list[str]]:
    sources = as_list(data)
    if len(sources) == 1 and files_of_sheet(sources[0]) is None and added is None:
        return read_contents(data).obs, []
    sources = [source if files_of_sheet(source) else _without_matrix(source, added) for source in sources]
    with open_counts(sources, metadata=metadata, metadata_keys=question.units) as counts:
        return counts.obs, [note for note in counts.notes if note != "Counts come from X."]


def _lengthen(table: pd.DataFrame, patterns: Sequence[str], question: Question) -> pd.DataFrame:
    """A row for each sample and type. A type is called what a pattern's only '*' stands for."""
    named = [*question.roles, *question.covariates, *question.batches]
    free = table.columns.difference([labels.own_name(table, name) for name in named if name], sort=False)
    types: dict[str, str] = {}
    for pattern in patterns:
        wanted = re.compile("(.*)".join(map(re.escape, pattern.split("*"))), re.DOTALL)
        found = {name: match for name in free if (match := wanted.fullmatch(str(name)))}
        if not found:
            raise not_found(pattern, f"a column of the table ({option('type_columns')})", free)
        is_affix = len(patterns) == 1 and pattern.count("*") == 1
        types |= {name: match[1] if is_affix else match[0] for name, match in found.items()}
    numbers = {
        name: labels.parse_numbers(labels.as_labels(labels.column(table, name, "type_columns")))
        for name in types
    }
    if faulty := [name for name, values in numbers.items() if not np.all((values >= 0) & (values % 1 == 0))]:
        raise InputError(
            f"Column {listing(faulty)} does not hold a whole number of cells for each sample. Give counts, "
            f"not shares, with 0 for none, and only those columns in {option('type_columns')}."
        )
    rows = table.drop(columns=list(types)).iloc[np.tile(np.arange(len(table)), len(types))]
    cells = np.concatenate(list(numbers.values())).astype(np.int64)
    return rows.assign(**{_TYPE: np.repeat(list(types.values()), len(table)), N_CELLS: cells})


def _keys(table: pd.DataFrame, question: Question, roles: Sequence[str]) -> pd.DataFrame:
    named = {role: name for role in roles if (name := getattr(question, role))}
    return pd.DataFrame(
        {role: pd.factorize(labels.column(table, name, role))[0] for role, name in named.items()}
    )


def _counts_cells(table: pd.DataFrame, question: Question) -> bool:
    """Whether each row holds a number of cells, and is not one cell."""
    keys = _keys(table, question, ("donor", "condition", "cell_type", "sample"))
    if labels.own_name(table, N_CELLS) in table:
        keys[N_CELLS] = pd.factorize(labels.column(table, N_CELLS, "summed"))[0]
        return question.summed or (~keys.duplicated()).sum() >= _LEAST_DISTINCT * len(keys)
    if question.summed or not keys.duplicated().any():
        raise InputError(
            f"These rows are not single cells, and no column '{N_CELLS}' says how many cells each holds. "
            f"Give that name to the column that does. If they are cells, check that {option('donor')} names "
            "the individuals."
        )
    return False


def _without_empty_combinations(table: pd.DataFrame, question: Question) -> pd.DataFrame:
    """A cross-tabulation lists every donor under every condition, which does not make the study paired."""
    keys = _keys(table, question, ("donor", "condition", "sample"))
    cells = pd.Series(read_cell_numbers(table))
    is_empty = cells.groupby([values for _, values in keys.items()]).transform("sum") == 0
    has_others = cells.groupby(keys[keys.columns[-1] if question.sample else "donor"]).transform("sum") > 0
    return table[~(is_empty & has_others).to_numpy()]
