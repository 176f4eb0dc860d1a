"""The one reader of tables: delimited text or a workbook, gzipped or not.

It finds the cells, the header and the numbers. What rows and columns mean is for the callers to decide.
"""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd
from python_calamine import CalamineError

from genewinnow.arrays import Floats
from genewinnow.errors import InputError, as_text, listing
from genewinnow.io.names import HEADS_NAMES
from genewinnow.io.sources import PathLike, open_bytes, reading, suffix

Rows: TypeAlias = list[list[str]]

_DELIMITERS = "\t;, "
_TEXTS = (".csv", ".tsv", ".txt", ".tab")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SAVE_AGAIN = "Save it as UTF-8 CSV or TSV, or as .xlsx."
_FIRST_ROWS = 200
_FIRST_CHARACTERS = 200_000
_SAMPLE_LINES = 12
_SAMPLE_WIDTH = 2000
_MISSING = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", "-", "."})
_GAP = re.compile("[ \u00a0\u202f'’]")
_NUMBER = re.compile(
    rf"[-+−]?(?:\d+(?:(?:[.,]|{_GAP.pattern})\d{{3}})*(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
)
_ONLY_DECIMAL_COMMAS = re.compile(r"(?:[^,]|(?<=\d),(?=\d))*")
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def is_delimited(path: Path) -> bool:
    """Whether a file is named as a text table is."""
    return suffix(path) in _TEXTS or (suffix(path) == ".xls" and not is_workbook(path))


def is_workbook(path: Path) -> bool:
    """Whether a file is of a spreadsheet's own format. Sequencing services name text tables .xls."""
    if suffix(path) == ".xls" and path.is_file():
        with reading(path), open_bytes(path) as stream:
            return stream.read(4) in (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")
    return suffix(path) in _WORKBOOKS


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """The file as text. Any fault in reading it becomes an `InputError`."""
    with reading(path, _SAVE_AGAIN), io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as text:
        yield text


def read_workbook(path: Path) -> dict[str, pd.DataFrame]:
    """Each sheet's cells, with '' for the empty ones."""
    with reading(path, _SAVE_AGAIN), open_bytes(path) as stream:
        content = io.BytesIO(stream.read())
        try:
            return pd.read_excel(content, None, header=None, dtype=object, na_filter=False, engine="calamine")
        except CalamineError as error:
            raise ValueError(error) from error


def as_rows(cells: pd.DataFrame, most: int | None = _FIRST_ROWS) -> Rows:
    """The top of a workbook's sheet, as text."""
    return [[as_text(cell) for cell in row] for row in cells.iloc[:most].to_numpy()]


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Rows as long as they were typed, which pandas would pad to one length."""
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in row] or [""]


def read_head(text: IO[str]) -> tuple[str, Rows]:
    """A table's delimiter, and enough of its rows to see its layout."""
    import clevercsv  # slow to import

    lines = []
    size = 0
    for line in islice(iter(text.readline, ""), _FIRST_ROWS):
        lines.append(line)
        size += len(line)
        if size > _FIRST_CHARACTERS and len(lines) >= 8:
            break
    if any("\0" in line for line in lines):
        raise ValueError("it is not plain text")
    used = [line[:_SAMPLE_WIDTH].rstrip("\n") for line in lines if line.strip() and not line.startswith("# ")]
    # The first lines hold the header, and the last are past any titles.
    del used[_SAMPLE_LINES:-_SAMPLE_LINES]
    dialect = clevercsv.Detector().detect("\n".join(used), delimiters=_candidates(used))
    delimiter = (dialect and dialect.delimiter) or "\t"  # a table of one column has none
    return delimiter, list(split(lines, delimiter))


def _candidates(lines: list[str]) -> str:
    """Names hold spaces, so those part the columns only where nothing else does in every line."""
    marks = [mark for mark in "\t;," if all(mark in line for line in lines)]
    if marks == [","] and all(_ONLY_DECIMAL_COMMAS.fullmatch(line) for line in lines):
        marks = []
    return "".join(marks) or _DELIMITERS


def pass_rows(text: IO[str], delimiter: str, count: int) -> None:
    """Go to the row that has so many above it."""
    text.seek(0)
    list(islice(split(iter(text.readline, ""), delimiter), count))


def read_cells(text: IO[str], delimiter: str, skip: int, width: int, **options: Any) -> pd.DataFrame:
    """All rows after the first `skip`, in columns numbered from 0. Only empty cells are missing."""
    pass_rows(text, delimiter, skip)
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


def read_rows(path: Path) -> tuple[str, Rows]:
    """The delimiter and all rows of a short file, or of a workbook's first sheet that is not empty."""
    if is_workbook(path):
        return "", next((as_rows(cells, None) for cells in read_workbook(path).values() if cells.size), [])
    with open_text(path) as text:
        delimiter, _ = read_head(text)
        text.seek(0)
        return delimiter, [list(map(as_text, row)) for row in split(text, delimiter)]


def trimmed(row: list[str]) -> list[str]:
    """A row without the empty cells at its end."""
    return row[: _span(row)]


def _span(row: list[str]) -> int:
    return next((at for at in range(len(row), 0, -1) if row[at - 1]), 0)


def with_row_names(header: list[str], body: Rows) -> list[str]:
    """The header, with the heading that R does not give to its row names."""
    is_short = all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    return ["", *header] if is_short else header


# Tables of labels


def table_from(source: pd.DataFrame | PathLike) -> pd.DataFrame:
    """A table as given, or read from its file."""
    return source if isinstance(source, pd.DataFrame) else read_table(Path(source))


def read_table(path: Path) -> pd.DataFrame:
    """Read a table with every value as typed. Titles, comments and empty rows are skipped."""
    delimiter, head, cells = _read_as_typed(path)
    at = _find_header(head)
    body = cells.iloc[at + 1 :]
    body = body[(body != "").any(axis=1)]
    if at == len(head) or body.empty:
        raise InputError(f"'{path}' holds no table. It needs a header row, and two or more columns under it.")
    header = with_row_names(list(map(as_text, head[at])), [row for row in head[at + 1 :] if any(row)])
    if (
        any(mark in "".join(header) and mark in "".join(body.iloc[-1]) for mark in "\t;,")
        and delimiter == " "
    ):
        raise InputError(
            f"It is not clear what separates the columns of '{path}', whose header reads as "
            f"{listing(header)}. Remove any lines above it, and give every row the same number of cells."
        )
    if (is_long := (body.iloc[:, len(header) :] != "").any(axis=1)).any():
        raise InputError(
            f"In '{path}', the row of '{body[0][is_long].iloc[0]}' has more values than the header "
            f"({listing(header)}). Put quotes around values that hold the delimiter, and remove any lines "
            "above the header."
        )
    names = [name or f"column {number}" for number, name in enumerate(header, start=1)]
    return body.iloc[:, : len(names)].set_axis(names, axis=1).reset_index(drop=True)


def _read_as_typed(path: Path) -> tuple[str, Rows, pd.DataFrame]:
    """The delimiter, the top rows as long as they were typed, and all rows as text."""
    if is_workbook(path):
        delimiter = ""
        sheets = ((as_rows(cells), cells) for cells in read_workbook(path).values())
        head, cells = max(sheets, key=lambda sheet: _find_header(sheet[0]) < len(sheet[0]))
    else:
        with open_text(path) as text:
            delimiter, head = read_head(text)
            text.seek(0)
            width = 1 + max((line.count(delimiter) for line in text), default=0)
            width = max([width, *map(len, head)])  # a quoted cell may run over several lines
            cells = read_cells(text, delimiter, 0, width, dtype=object, skip_blank_lines=False)
    return delimiter, head, pd.DataFrame({at: _as_texts(cells[at]) for at in cells}, dtype=object)


def _as_texts(values: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return np.array([*map(as_text, distinct), ""], dtype=object)[codes]


def _find_header(rows: Rows) -> int:
    """The first row with several cells that is no comment, and does not just head the headings."""
    wide = [at for at, row in enumerate(rows) if any(row[1:]) and not row[0].startswith("# ")]
    for at, after in pairwise(wide[:-1]):
        row = list(filter(None, rows[at]))
        below = list(filter(None, rows[after]))
        is_sparse = len(row) < len(below) - 1 and 2 * len(row) <= len(below)
        if not is_sparse or any(map(is_number, below)):
            return at
    return wide[max(len(wide) - 2, 0)] if wide else len(rows)


# Tables of numbers


@dataclass(frozen=True)
class Start:
    """The first row of values, the headings above it if any, and the titles above those."""

    row: int
    headings: list[str] | None
    titles: list[str]
    n_about_genes: int = 0  # columns after the first, where the format counts them


def find_start(rows: Rows, where: str) -> Start:
    """Pass over titles, comments and empty rows."""
    used = [at for at, row in enumerate(rows) if any(row)]
    if used and rows[used[0]][0] in ("#1.2", "#1.3"):
        used = used[2:]  # GCT's version and shape
    spans = Counter(_span(rows[at]) for at in reversed(used) if has_numbers(rows[at]))
    if not spans:
        raise InputError(
            f"No table of numbers was found in {where}. It needs gene names in its first column and a "
            "column of counts or TPM for each sample, separated by tabs, commas or semicolons."
        )
    width = spans.most_common(1)[0][0]
    titles: list[str] = []
    for at, after in zip(used, [*used[1:], len(rows)], strict=True):
        row = rows[at]
        below = rows[after] if after < len(rows) else []
        if not _is_title(row, below, width):
            if not _is_header(row, below, width):
                return Start(at, None, titles)
            # A spreadsheet pads R's short header at the wrong end.
            is_padded = row[0] and not HEADS_NAMES.fullmatch(row[0])
            header = trimmed(row) if is_padded else row
            body = [trimmed(full) for full in rows[after:] if _span(full) == width]
            return Start(after, with_row_names(header, body), titles)
        if not row[0].startswith("#"):
            titles.append(" ".join(filter(None, row)))
    raise InputError(f"There are only titles and comments in {where}. Give a table of genes by samples.")


def has_numbers(row: list[str]) -> bool:
    """Whether any cell after the row's name is a number."""
    return any(is_number(cell) for cell in row[1:])


def _is_title(row: list[str], below: list[str], width: int) -> bool:
    if _span(row) >= width and HEADS_NAMES.fullmatch(row[0]):
        return False
    if row[0].startswith("#") and (_span(row) != width or " " in row[0] or not has_numbers(below)):
        return True
    if _span(row) == width and not row[0] and below and below[0] and not HEADS_NAMES.fullmatch(below[0]):
        return False
    if below and (HEADS_NAMES.fullmatch(below[0]) or _is_text(below)):
        return not (_span(row) >= width and has_numbers(row) and _span(below) < width - 1)
    if sum(map(bool, row)) == 1:
        return width > 2 or (bool(below) and not below[0])
    return _span(row) < width - 1 and not HEADS_NAMES.fullmatch(row[0])


def _is_text(row: list[str]) -> bool:
    """Whether a row is a title or a header, and not a gene whose values are missing."""
    if has_numbers(row):
        return False
    return " " in row[0] or any(not is_missing(cell) for cell in row[1:])


def _is_header(row: list[str], below: list[str], width: int) -> bool:
    """Samples may be numbered, so a row of numbers can still be the header."""
    if not below:
        return not has_numbers(row)
    first = next((at for at, cell in enumerate(below) if cell), 0)
    if len(row) <= first or not row[first] or HEADS_NAMES.fullmatch(row[first]) or _span(row) < width:
        return True
    over_numbers = [cell for cell, under in zip(row[1:], below[1:], strict=False) if is_number(under)]
    if not over_numbers or any(not is_number(cell) or re.match(r"0\d", cell) for cell in over_numbers):
        return True
    return len(over_numbers) > 3 and over_numbers == [str(n + 1) for n in range(len(over_numbers))]


def is_number(cell: str) -> bool:
    """Whether text is a number in some country's spelling."""
    return cell.isdecimal() or bool(_NUMBER.fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Whether text stands in for a number that is not known."""
    return cell.lower() in _MISSING


def decimal_mark(cells: Iterable[str], where: str, delimiter: str = "") -> str:
    """The decimal mark of some cells, or '' if none has one. Marks that may group thousands are refused."""
    distinct = set(cells)
    numbers = sorted(cell for cell in distinct if not cell.isdecimal() and is_number(cell))
    commas = [number for number in numbers if "," in number]
    points = [number for number in numbers if "." in number]
    doubtful = [number for number in numbers if _GAP.search(number)]
    if all(map(_GROUPED[","].fullmatch, commas)):
        doubtful += commas
    # Points are decimal in files with commas between the values, and where a thousand goes without one.
    has_thousands = any(len(cell) > 3 and cell.isdecimal() for cell in distinct)
    are_decimal = not commas and (delimiter == "," or (delimiter != ";" and has_thousands))
    if not are_decimal and all(map(_GROUPED["."].fullmatch, points)):
        doubtful += points
    if doubtful:
        raise InputError(
            f"In {where}, '{doubtful[0]}' could be written with a thousands separator. Save the table "
            "without thousands separators, or if these are decimals, with another number of them than three."
        )
    return "," if commas else "." if points else ""


def to_numbers(cells: pd.DataFrame, where: str, delimiter: str = "") -> Floats:
    """The cells as numbers, with NaN for those that are not."""
    is_text = np.array([dtype.kind not in "iuf" for dtype in cells.dtypes], dtype=bool)
    if not is_text.any():
        return cells.to_numpy(dtype=np.float64, na_value=np.nan)
    values = np.empty(cells.shape)
    values[:, ~is_text] = cells.loc[:, ~is_text].to_numpy(dtype=np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(cells.loc[:, is_text].to_numpy(dtype=object).ravel())
    decimal_mark((cell.strip() for cell in distinct if isinstance(cell, str)), where, delimiter)
    plain = [
        cell.strip().replace(",", ".").replace("−", "-") if isinstance(cell, str) else cell
        for cell in distinct
    ]
    numbers = pd.to_numeric(pd.Series([*plain, None], dtype=object), errors="coerce")
    values[:, is_text] = numbers.to_numpy(dtype=np.float64)[codes].reshape(len(cells), is_text.sum())
    return values
