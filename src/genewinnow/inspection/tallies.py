"""Inspecting a table without genes: labels for each cell, or numbers of cells of each type."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.design import vocabulary as words
from genewinnow.design.labels import as_labels, own_name, parse_numbers, select_cells
from genewinnow.design.question import Question
from genewinnow.design.summed import N_CELLS, read_cell_numbers
from genewinnow.errors import InputError, option, plural
from genewinnow.inspection.describe import CellLabels, describe_labels, likely_keys
from genewinnow.inspection.proposals import Proposal
from genewinnow.inspection.result import Inspection
from genewinnow.inspection.text import examples
from genewinnow.io.cells.file_sheet import files_of_sheet
from genewinnow.io.metadata import join_metadata, with_named_index
from genewinnow.io.sources import is_path, unwrapped
from genewinnow.io.text import is_delimited, is_number, is_workbook, read_rows, table_from
from genewinnow.proportions.reading import read_labels

_MOST_COLUMNS = 300  # more are genes
_ROWS_SEEN = 500
_FEWEST_GENES = 10
_MOST_ROWS_PER_SAMPLE = 2
_UNITS = (words.DONOR, words.SAMPLE)
_TYPES = (words.CELL_TYPE, words.CLUSTER)


def table_without_genes(data: object, donor: str | None) -> pd.DataFrame | None:
    """The table, if its rows belong to donors or samples, and it is not one of cells × genes."""
    source = unwrapped(data)
    if not isinstance(source, pd.DataFrame):
        if not (is_path(source) and Path(source).is_file()) or files_of_sheet(source):
            return None
        if not (is_workbook(Path(source)) or (is_delimited(Path(source)) and _may_hold_labels(Path(source)))):
            return None
    with suppress(InputError):  # the other readers name the fault
        table = with_named_index(table_from(source))
        if table.shape[1] <= _MOST_COLUMNS and table.columns.is_unique and _describes_samples(table, donor):
            return table
    return None


def _may_hold_labels(path: Path) -> bool:
    """A large table of genes is not read as text only to be turned down."""
    with suppress(InputError):
        rows = [row for row in read_rows(path)[1] if any(row)] or [[]]
        last = rows[-1]
        has_labels = not all(map(is_number, last[1:])) or words.read_values(rows[0]) == words.CELL_TYPE
        return len(last) <= _MOST_COLUMNS + 1 and has_labels
    return False


def _describes_samples(table: pd.DataFrame, donor: str | None) -> bool:
    """In a bulk table, a column called 'patient 1' holds counts, and no text names a group of rows."""
    top = table.iloc[:: len(table) // _ROWS_SEEN + 1]
    counts = _whole_numbers(top)
    texts = [name for name in top if not np.isfinite(parse_numbers(as_labels(top[name]))).any()]
    kinds = {name: _kind(top[name]) for name in texts}
    units = [
        name for name in top if words.read_name(str(name)) in _UNITS or name == own_name(top, donor or "")
    ]
    is_by_type = words.read_values(list(counts)) == words.CELL_TYPE and table.columns[0] in units
    if not (is_by_type or (units and {words.CONDITION, *_TYPES} & set(kinds.values()))):
        return False
    if not set(units) & set(texts) and any(str(name)[-1:].isdigit() for name in units):
        return False
    keys = [*units, *(name for name, kind in kinds.items() if kind == words.CONDITION)]
    has_cells = len(table) > _MOST_ROWS_PER_SAMPLE * len(table[keys].drop_duplicates())
    return not has_cells or sum(not words.read_name(name) for name in counts) < _FEWEST_GENES


def _unit(table: pd.DataFrame, donor: str | None) -> str:
    return donor or next(name for name in table if words.read_name(str(name)) in _UNITS)


def _kind(values: pd.Series) -> str:
    levels = list(as_labels(values).categories)
    if not 1 < len(levels) < len(values):
        return ""
    by_name = words.read_name(str(values.name))
    return by_name if by_name in (*_UNITS, *_TYPES) else words.read_values(levels) or by_name


def _whole_numbers(table: pd.DataFrame) -> dict[str, Floats]:
    numbers = {str(name): parse_numbers(as_labels(values)) for name, values in table.items()}
    return {name: each for name, each in numbers.items() if np.all((each >= 0) & (each == np.round(each)))}


def _type_columns(table: pd.DataFrame, named: Sequence[str]) -> tuple[str, ...]:
    """The columns that count cells, as one pattern if a prefix marks them. A total is not among them."""
    counts = _whole_numbers(table)
    labels = [name for name in table if name not in counts]
    units = [name for name in table if words.read_name(str(name)) in _UNITS or name in named]
    has_types = any(_kind(table[name]) in _TYPES for name in labels)
    if has_types or len(table) > _MOST_ROWS_PER_SAMPLE * len(table[[*{*units, *labels}]].drop_duplicates()):
        return ()
    # A first column that only numbers the rows is no type.
    is_numbered = np.all(np.diff(counts.get(table.columns[0], [0, 0])) == 1)
    counts = {name: each for name, each in list(counts.items())[int(is_numbered) :] if name not in named}
    types = [name for name in counts if words.read_name(name) in ("", *_TYPES)]
    total = sum(counts[name] for name in types)
    types = [name for name in types if len(types) < 3 or not np.array_equal(2 * counts[name], total)]
    if len(types) < 2:
        return ()
    prefix = re.match(r"[^\W_]*[\W_]", types[0])
    marked = [name for name in table.columns if prefix and str(name).startswith(prefix[0])]
    return (f"{prefix[0]}*",) if prefix and set(types) <= set(marked) <= set(counts) else tuple(types)


def inspect_tally(
    table: pd.DataFrame,
    metadata: pd.DataFrame | None,
    where: Sequence[str],
    donor: str | None,
    condition: str | None,
) -> tuple[Inspection, Sequence[Proposal]]:
    """What the labels show, and the one analysis that needs no genes."""
    patterns = _type_columns(table, [own_name(table, name) for name in (donor, condition) if name])
    summary = f"{plural(len(table), 'row')} of labels, and no genes."
    if patterns:
        n_samples = len(table)
        table = read_labels(table, Question(_unit(table, donor), ""), patterns, None)[0].reset_index(
            drop=True
        )
        types = table["cell_type"].unique()
        summary = (
            f"Numbers of cells in {plural(n_samples, 'sample')}, of {len(types)} types: {examples(types)}."
        )
    if metadata is not None:
        keys = likely_keys(table, list(metadata.columns[:1]), donor)
        table = join_metadata(table, metadata, keys)[0]
    table = table[select_cells(table, where)]
    numbers = read_cell_numbers(table) if _counts_types(table) else None
    if numbers is not None:  # a cross-tabulation lists every donor under every condition
        table = table[numbers > 0]
        numbers = numbers[numbers > 0]
    if table.empty:
        raise InputError("The table counts no cells. Check how it was made.")
    given = CellLabels(table, lambda rows, _: table.iloc[rows], (), numbers is not None, numbers, False)
    found, [proposal] = describe_labels(Inspection("cells", (summary,)), given, donor, condition)
    if patterns and not proposal.obstacle:
        options = proposal.options | {"cell_type": None, "type_columns": patterns}
        note = f"Check that the columns of {option('type_columns')} count cells, and are not genes."
        proposal = replace(proposal, options=options, notes=(*proposal.notes, note))
    return found, [proposal]


def _counts_types(table: pd.DataFrame) -> bool:
    """A note of its sample's size repeats in every cell, and a count of a type does not."""
    if (name := own_name(table, N_CELLS)) not in table:
        return False
    shared = [each for each, values in table.items() if each == name or not values.is_unique]
    return bool(table[shared].astype(str).duplicated().mean() < 0.5)
