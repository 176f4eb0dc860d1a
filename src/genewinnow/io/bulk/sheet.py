"""From a file or a DataFrame to headings and cells, whose meaning is not yet decided."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import pandas as pd

from genewinnow.errors import InputError, as_text, listing, option
from genewinnow.io.text import (
    Rows,
    Start,
    as_rows,
    decimal_mark,
    find_start,
    has_numbers,
    is_number,
    is_workbook,
    open_text,
    read_cells,
    read_head,
    read_workbook,
)

_NO_MARK = "\x01"


@dataclass(frozen=True)
class Sheet:
    """A table's cells, in columns numbered from 0. The first is kept as typed, as it mostly holds names."""

    where: str
    headings: list[str] | None
    cells: pd.DataFrame
    notes: tuple[str, ...] = ()
    delimiter: str = ""


def from_frame(frame: pd.DataFrame) -> Sheet:
    """Put the index among the columns, unless it only counts rows that a column names."""
    if frame.empty:
        raise InputError("The bulk table is empty. Give a table of genes by samples.")
    levels = [frame.columns.get_level_values(level).tolist() for level in range(frame.columns.nlevels)]
    headings = [" ".join(filter(None, map(as_text, parts))) for parts in zip(*levels, strict=True)]
    cells = frame.copy(deep=False)
    cells.index = pd.RangeIndex(len(frame))
    is_counter = frame.index.name is None and frame.index.dtype.kind == "i"
    if not (is_counter and frame.dtypes.iloc[0].kind == "O" and not is_number(str(frame.iat[0, 0]))):
        headings = ["" if name is None else str(name) for name in frame.index.names] + headings
        index = frame.index.set_names([None] * frame.index.nlevels).to_frame(index=False)
        cells = pd.concat([index, cells], axis=1, ignore_index=True)
    return Sheet("the bulk table", headings, cells.set_axis(range(len(headings)), axis=1))


def require_file(path: Path) -> None:
    """Refuse a path that leads to no file."""
    where = f"'{path}'"
    if path.is_dir():
        raise InputError(
            f"{where} is a folder. Name the bulk tables in it, as in '{path / '*'}'. "
            f"For Space Ranger's output, add {option('spots', True)}."
        )
    if not path.exists():
        raise InputError(f"There is no file {where}. Check the path of the bulk table.")


def from_file(path: Path) -> Sheet:
    """Read delimited text or a workbook, gzipped or not."""
    where = f"'{path}'"
    require_file(path)
    if is_workbook(path):
        return _read_workbook(read_workbook(path), where)
    with open_text(path) as text:
        first = text.readline(100)
        text.seek(0)
        if first.startswith(("!Series_", "!Sample_", "!series_matrix")):
            return _read_text(_series_table(text, where), where)
        return _read_text(text, where)


def _series_table(text: IO[str], where: str) -> IO[str]:
    """The table of a GEO series matrix, in which all other lines start with '!'."""
    lines = [line for line in text if line.strip() and not line.startswith("!")]
    if len(lines) < 2:
        raise InputError(
            f"{where} is a GEO series matrix with no table of values, as is usual for RNA-seq. Give the "
            "table of counts from the supplementary files on the series' page."
        )
    return io.StringIO("".join(lines))


def _find_start(rows: Rows, where: str) -> Start:
    """As `find_start`, for headers that go on below the samples' names."""
    shape = rows[1] if len(rows) > 3 and rows[0][0] == "#1.3" else []
    if len(shape) > 3 and all(map(str.isdecimal, shape[:4])):
        # GCT 1.3 says how many columns describe the genes, and how many rows the samples.
        return Start(3 + int(shape[3]), rows[2], [], n_about_genes=int(shape[2]))
    start = find_start(rows, where)
    above = [row for row in rows[: start.row] if any(row)]
    if not start.headings or len(above) < 2 or len(above[-2]) != len(start.headings):
        return start
    upper = above[-2]
    lower = start.headings
    if len(set(lower[1:])) == len(lower[1:]) and (len(lower) > 2 or "REF" not in upper[0]):
        return start
    # As in TCGA's Firehose: the samples' names, and under each its unit.
    if len(set(zip(upper[1:], lower[1:], strict=True))) < len(lower[1:]) or not all(upper[1:]):
        return start
    names = upper[1:]
    if len(set(names)) < len(names):
        names = [f"{name} {unit}" for name, unit in zip(names, lower[1:], strict=True)]
    return replace(start, headings=[lower[0], *names], titles=start.titles[:-1])


def _read_workbook(sheets: dict[str, pd.DataFrame], where: str) -> Sheet:
    heads = {name: as_rows(cells) for name, cells in sheets.items()}
    tables = [name for name, rows in heads.items() if any(map(has_numbers, rows))]
    name = (tables or list(heads))[0]
    if len(tables) > 1:  # a cover sheet may hold a few numbers too
        name = next(name for name in tables if 10 * sheets[name].size >= max(sheets[t].size for t in tables))
    start = _find_start(heads[name], where)
    others = [other for other in sheets if other != name and sheets[other].size]
    notes = [f"Sheet '{name}' was read, and not {listing(others)}."] if others else []
    cells = sheets[name].iloc[start.row :]
    return _sheet(where, start, cells.where(cells != ""), notes, "")


def _read_text(text: IO[str], where: str) -> Sheet:
    delimiter, head = read_head(text)
    start = _find_start(head, where)
    rows = head[start.row :]
    if not rows:
        raise InputError(f"There is a header but no values in {where}. Give a table of genes by samples.")
    if delimiter == "," and all(re.search(r"[\t;]\d+$", row[0]) for row in rows):
        raise InputError(
            f"It is not clear whether the commas in {where} separate columns or mark decimals. "
            "Give it a header, with no lines above."
        )
    decimal = decimal_mark((cell for row in rows for cell in row[1:]), where, delimiter)
    cells = read_cells(
        text,
        delimiter,
        start.row,
        max(map(len, [*rows, start.headings or []])),
        dtype=dict.fromkeys(_name_columns(rows), object),
        # Numbers with any other mark stay text, which `to_numbers` checks.
        decimal=_NO_MARK if decimal in ("", delimiter) else decimal,
    )
    return _sheet(where, start, cells, [], delimiter)


def _name_columns(rows: Rows) -> range:
    """The columns up to the first that is not empty, which stay text so that sample '007' does."""
    return range(1 + min((next(at for at, cell in enumerate(r) if cell) for r in rows if any(r)), default=0))


def _sheet(where: str, start: Start, cells: pd.DataFrame, notes: list[str], delimiter: str) -> Sheet:
    """Drop the columns that have neither a heading nor a value."""
    width = cells.shape[1]
    headings = [*(start.headings or []), *[""] * width][:width]
    kept = [at for at in range(width) if headings[at] or cells[at].notna().any()]
    about_genes = range(1, min(1 + start.n_about_genes, width))
    if numeric := [at for at in about_genes if cells[at].dtype.kind in "iuf" and at in kept]:
        notes = [*notes, f"Columns about the genes were left out: {listing(headings[at] for at in numeric)}."]
        kept = [at for at in kept if at not in numeric]
    if len(kept) < width:
        cells = cells[kept].set_axis(range(len(kept)), axis=1)
    if start.titles:
        notes = [*notes, f"Text above the table was left out: {listing(start.titles, 2)}."]
    named = None if start.headings is None else [headings[at] for at in kept]
    return Sheet(where, named, cells.reset_index(drop=True), tuple(notes), delimiter)
