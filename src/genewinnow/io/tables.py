"""Result tables as text."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.io.deflate import igzip
from genewinnow.running.threads import spans

_ROWS_PER_WRITE = 20_000
_NUMBER = "%.10g"
_STARTS_A_FORMULA = ("=", "+", "-", "@")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a TSV in which no name can run as a spreadsheet formula."""
    with path.open("wb") as file:
        # No time stamp, so that the same table gives the same file.
        gzip: Any = igzip.GzipFile
        packed = gzip(fileobj=file, mode="wb", mtime=0) if path.suffix == ".gz" else file
        with io.TextIOWrapper(packed, encoding="utf-8", newline="") as text:
            text.write(_lines([("%s", [_as_field(name)]) for name in table.columns]))
            for rows in spans(len(table), _ROWS_PER_WRITE):
                text.write(_lines([_spell(values) for _, values in table.iloc[rows].items()]))


def _lines(columns: list[tuple[str, list[Any]]]) -> str:
    """Rows from each column's format and cells. One format for a row is twice as quick as `csv` or pandas."""
    line = "\t".join(form for form, _ in columns) + "\n"
    rows = zip(*(cells for _, cells in columns), strict=True)
    return "".join([line % row if row != ("",) else '""\n' for row in rows])  # a blank line would be skipped


def _spell(column: pd.Series) -> tuple[str, list[Any]]:
    """A column's format and its cells, which are empty where missing."""
    is_float = pd.api.types.is_float_dtype(column)
    if is_float and not column.hasnans:
        return _NUMBER, column.tolist()
    codes, distinct = pd.factorize(column)  # a missing value's code is −1
    spelled = [*map(_NUMBER.__mod__ if is_float else _as_field, distinct.tolist()), ""]
    return "%s", np.array(spelled, dtype=object)[codes].tolist()


def _as_field(value: object) -> str:
    text = str(value).replace("\r", "\n")
    if isinstance(value, str) and text.lstrip().startswith(_STARTS_A_FORMULA):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if "\t" in text or "\n" in text or '"' in text else text
