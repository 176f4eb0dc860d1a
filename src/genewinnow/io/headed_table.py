"""A table of labels under a header: metadata, a sample sheet, a lineage or a prior."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path

import pandas as pd

from genewinnow.errors import InputError, as_text, listing
from genewinnow.io.bulk.numbers import is_number
from genewinnow.io.delimited import Rows, read_as_typed
from genewinnow.io.sources import PathLike


def read_table(path: Path) -> pd.DataFrame:
    """Read a table with every value as typed. Titles, comments and empty rows are skipped."""
    head, cells = read_as_typed(path, "\t;,|", _regular_rows)
    if not _regular_rows(head):  # spaces come last, as values hold them too
        head, cells = read_as_typed(path, " ", _regular_rows)
    at = _find_header(head)
    body = cells.iloc[at + 1 :]
    body = body[(body != "").any(axis=1)]
    if at == len(head) or body.empty:
        raise InputError(f"'{path}' holds no table. It needs a header row, and two or more columns under it.")
    header, below = list(map(as_text, head[at])), [row for row in head[at + 1 :] if any(row)]
    if all(len(row) == len(header) + 1 for row in below) and any(row[-1] for row in below):
        header = ["", *header]  # R gives row names no heading
    if (is_long := (body.iloc[:, len(header) :] != "").any(axis=1)).any():
        raise InputError(
            f"In '{path}', the row of '{body[0][is_long].iloc[0]}' has more values than the header "
            f"({listing(header)}). Put quotes around values that hold the delimiter, and remove any lines "
            "above the header."
        )
    names = [name or f"column {number}" for number, name in enumerate(header, start=1)]
    return body.iloc[:, : len(names)].set_axis(names, axis=1).reset_index(drop=True)


def _find_header(rows: Rows) -> int:
    """The first row with several cells that is no comment, and does not just head the headings."""
    wide = [at for at, row in enumerate(rows) if any(row[1:]) and not row[0].startswith("# ")]
    for at, after in pairwise(wide[:-1]):
        own, below = ([cell for cell in rows[row] if cell] for row in (at, after))
        is_sparse = len(own) < len(below) - 1 and 2 * len(own) <= len(below)
        if not is_sparse or any(map(is_number, below)):
            return at
    return wide[max(len(wide) - 2, 0)] if wide else len(rows)


def _regular_rows(rows: Rows) -> int:
    """How many rows have the header's width, allowing for row names."""
    table = [row for row in rows[_find_header(rows) :] if any(row)]
    return sum(len(row) - len(table[0]) in (0, 1) for row in table)


def table_from(source: pd.DataFrame | PathLike) -> pd.DataFrame:
    """A table as given, or read from its file."""
    return source if isinstance(source, pd.DataFrame) else read_table(Path(source))
