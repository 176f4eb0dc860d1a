"""Result tables as text."""

from __future__ import annotations

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from isal import igzip

from genewinnow.core.parallel import spans

_ROWS_PER_WRITE = 20_000
_STARTS_A_FORMULA = ("=", "+", "-", "@")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a TSV in which no name can run as a spreadsheet formula."""
    with path.open("wb") as file:
        # No time stamp, so that the same table gives the same file.
        gzip: Any = igzip.GzipFile
        packed = gzip(fileobj=file, mode="wb", mtime=0) if path.suffix == ".gz" else file
        with io.TextIOWrapper(packed, encoding="utf-8", newline="") as text:
            writer = csv.writer(text, delimiter="\t", lineterminator="\n")
            writer.writerow(map(_as_plain_text, table.columns))
            for rows in spans(len(table), _ROWS_PER_WRITE):
                writer.writerows(
                    zip(*(_spell(values) for _, values in table.iloc[rows].items()), strict=True)
                )


def _spell(column: pd.Series) -> list[object]:
    """A column's cells, empty where missing. pandas' own writer takes several times as long over numbers."""
    known, cells = column.notna().to_numpy(), np.full(len(column), "", dtype=object)
    spell = "%.10g".__mod__ if pd.api.types.is_float_dtype(column) else _as_plain_text
    cells[known] = list(map(spell, column[known].tolist()))
    return cells.tolist()


def _as_plain_text(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = value.replace("\r", "\n")  # Python 3.11 leaves a bare return unquoted, and it would start a row
    return f"'{text}" if text.lstrip().startswith(_STARTS_A_FORMULA) else text
