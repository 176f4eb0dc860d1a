"""Result tables as text."""

from __future__ import annotations

import io
from collections.abc import Iterator
from itertools import groupby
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
            text.write(_lines([[_as_field(name)] for name in table.columns]))
            for rows in spans(len(table), _ROWS_PER_WRITE):
                text.write(_lines(list(_spell(table.iloc[rows]))))


def _lines(columns: list[list[str]]) -> str:
    lines = map("\t".join, zip(*columns, strict=True))
    return "".join([line + "\n" if line else '""\n' for line in lines])  # a blank line would be skipped


def _spell(table: pd.DataFrame) -> Iterator[list[str]]:
    """Each column's cells, which are empty where missing. Neighbouring columns of numbers come as one."""
    columns = (column for _, column in table.items())
    for is_float, run in groupby(columns, pd.api.types.is_float_dtype):
        if is_float:
            # One format for them all is several times quicker than `csv` or pandas.
            numbers = np.column_stack([column.to_numpy(float, na_value=np.nan) for column in run])
            lines = ("\t".join([_NUMBER] * numbers.shape[1]) + "\n") * len(numbers)
            yield (lines % tuple(numbers.ravel().tolist())).replace("nan", "").splitlines()
            continue
        for column in run:
            codes, distinct = pd.factorize(column)  # a missing value's code is −1
            yield np.array([*map(_as_field, distinct.tolist()), ""], dtype=object)[codes].tolist()


def _as_field(value: object) -> str:
    text = str(value).replace("\r", "\n")
    if isinstance(value, str) and text.lstrip().startswith(_STARTS_A_FORMULA):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if "\t" in text or "\n" in text or '"' in text else text
