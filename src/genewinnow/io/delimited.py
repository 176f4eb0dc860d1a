"""The cells of a text table or a workbook, gzipped or not. What they mean is for the callers to decide."""

from __future__ import annotations

import csv
import gzip
import io
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd
from python_calamine import CalamineError

from genewinnow.errors import InputError, as_text

Rows: TypeAlias = list[list[str]]

MATRIX_DELIMITERS = "\t;,| "  # a tie goes to the first
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_FIRST_ROWS, _FIRST_CHARACTERS = 200, 200_000


def suffix(path: Path) -> str:
    """A file's ending in lower case, before any '.gz'."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_workbook(path: Path) -> bool:
    """Whether a file is named as a spreadsheet's own format."""
    return suffix(path) in _WORKBOOKS


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as stream:
            yield stream
    except InputError:
        raise
    except (OSError, EOFError, ValueError, csv.Error, zlib.error, CalamineError) as error:
        raise InputError(
            f"'{path}' cannot be read ({str(error).strip()}). Check that it is whole, and save it as UTF-8 "
            "CSV or TSV, or as .xlsx."
        ) from error


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """The file as text. Any fault in reading it becomes an `InputError`."""
    with _open(path) as stream, io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        yield text


def read_workbook(path: Path) -> dict[str, pd.DataFrame]:
    """Each sheet's cells, with '' for the empty ones."""
    with _open(path) as stream:
        content = io.BytesIO(stream.read())
        return pd.read_excel(content, None, header=None, dtype=object, na_filter=False, engine="calamine")


def first_rows(cells: pd.DataFrame) -> Rows:
    """The top of a workbook's sheet, as text."""
    return [[as_text(cell) for cell in row] for row in cells.head(_FIRST_ROWS).to_numpy()]


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Rows as long as they were typed, which pandas would pad to one length."""
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in row] or [""]


def split_line(line: str, delimiter: str) -> list[str]:
    """One line's cells."""
    return next(split([line], delimiter)) if delimiter in line else [line.strip().strip('"')]


def first_lines(text: IO[str]) -> list[str]:
    """Enough of a table to see its layout."""
    lines, size = [], 0
    for line in islice(iter(text.readline, ""), _FIRST_ROWS):
        lines.append(line)
        size += len(line)
        if size > _FIRST_CHARACTERS and len(lines) >= 8:
            break
    return lines


def split_head(text: IO[str], delimiters: Iterable[str], merit: Callable[[Rows], int]) -> tuple[str, Rows]:
    """The first delimiter under which the top rows have most merit, and those rows."""
    lines = first_lines(text)
    heads: dict[str, Rows] = {delimiter: [] for delimiter in delimiters}
    for delimiter in heads:
        with suppress(csv.Error):  # under the wrong delimiter, a wide row is one overlong cell
            heads[delimiter] = list(split(lines, delimiter))
    return max(heads.items(), key=lambda head: merit(head[1]))


def read_cells(text: IO[str], delimiter: str, skip: int, width: int, **options: Any) -> pd.DataFrame:
    """All rows after the first `skip`, in columns numbered from 0. Only empty cells are missing."""
    text.seek(0)
    list(islice(csv.reader(text, delimiter=delimiter, skipinitialspace=True), skip))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # callers parse mixed columns
        return pd.read_csv(
            text,
            sep=delimiter,
            header=None,
            names=range(width),
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            low_memory=width < 2000,  # chunks of a wide table are only a few rows long
            **options,
        )


def read_as_typed(
    path: Path, delimiters: Sequence[str], merit: Callable[[Rows], int]
) -> tuple[Rows, pd.DataFrame]:
    """The top rows at their own lengths, and all rows as text. Of a workbook, the first sheet with merit."""
    if is_workbook(path):
        sheets = ((first_rows(cells), cells) for cells in read_workbook(path).values())
        head, cells = max(sheets, key=lambda sheet: merit(sheet[0]) > 0)
    else:
        with open_text(path) as text:
            delimiter, head = split_head(text, delimiters, merit)
            text.seek(0)
            width = 1 + max((line.count(delimiter) for line in text), default=0)
            width = max([width, *map(len, head)])  # a quoted cell may run over several lines
            cells = read_cells(text, delimiter, 0, width, dtype=object, skip_blank_lines=False)
    return head, pd.DataFrame({at: _as_texts(cells[at]) for at in cells}, dtype=object)


def _as_texts(values: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return np.array([*map(as_text, distinct), ""], dtype=object)[codes]
