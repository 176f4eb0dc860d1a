"""R's data.frame and Bioconductor's DataFrame as pandas tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.io.cells.r_objects.values import NUMBER_KINDS, RValue

_TIME_UNITS = {"Date": "D", "POSIXct": "s"}


def is_frame(value: RValue) -> bool:
    return bool(value.slot("nrows")) or "data.frame" in value.slot("class").names()


def row_names(frame: RValue) -> list[str]:
    """The names of the rows, or none where R only counts them."""
    names = frame.slot("rownames") or frame.slot("row.names")
    return [] if _is_count(names) else names.names()


def count_rows(frame: RValue) -> int:
    if frame.slot("nrows"):
        return int(frame.slot("nrows").numbers(np.int64)[0])
    names = frame.slot("row.names")
    return abs(int(names.numbers(np.int64)[1])) if _is_count(names) else len(names.texts())


def _is_count(names: RValue) -> bool:
    """R writes the row names 1 to n as c(NA, -n)."""
    return names.kind == "INT" and bool(np.isnan(names.numbers(np.float64)[:1]).any())


def as_table(frame: RValue) -> tuple[pd.DataFrame, list[str]]:
    """The table with numbered rows, and the names of the columns that hold no single value per row."""
    n_rows = count_rows(frame)
    columns = dict(_columns(frame, ""))
    kept = {name: values for name, values in columns.items() if values is not None and len(values) == n_rows}
    return pd.DataFrame(kept, index=pd.RangeIndex(n_rows)), [name for name in columns if name not in kept]


def _columns(frame: RValue, prefix: str) -> Iterator[tuple[str, Any]]:
    """Tables and matrices within a table become columns 'outer.inner', as in R's as.data.frame."""
    for name, column in (frame.slot("listData") or frame).entries().items():
        if is_frame(column):
            yield from _columns(column, f"{prefix}{name}.")
        elif len(shape := column.shape) == 2 and shape[1] > 1 and (values := as_column(column)) is not None:
            for at, inner in enumerate(column.names_along(1) or range(1, shape[1] + 1)):
                yield f"{prefix}{name}.{inner}", values[at * shape[0] : (at + 1) * shape[0]]
        else:
            yield prefix + name, as_column(column)


def as_column(vector: RValue) -> Any:
    """A vector in the type that pandas has for it, or None if there is none."""
    if vector.r_class == "Rle":
        runs, lengths = as_column(vector.slot("values")), vector.slot("lengths").numbers(np.int64)
        return None if runs is None else runs.take(np.repeat(np.arange(len(lengths)), lengths))
    if vector.kind == "STR":
        return np.array(vector.texts(), dtype=object)
    if vector.kind not in NUMBER_KINDS:
        return None
    if "factor" in vector.slot("class").names():
        return _categories(vector)
    numbers = vector.numbers(np.float64)
    if vector.r_class == "integer64":
        whole = numbers.view(np.int64)
        return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
    missing = np.isnan(numbers)
    numbers = np.where(missing, np.nan, numbers)  # arithmetic on R's own NA raises a warning
    if unit := _TIME_UNITS.get("Date" if vector.r_class == "IDate" else vector.r_class):
        # As text, since a date in a table of cells names a batch.
        missing = ~np.isfinite(numbers)
        times = np.datetime_as_string(np.where(missing, 0, numbers).astype(f"datetime64[{unit}]"))
        return np.where(missing, np.array(None), times.astype(object))
    if vector.kind == "REAL":
        return numbers
    if missing.any():
        return pd.array(numbers, dtype="boolean" if vector.kind == "LGL" else "Int64")
    return numbers.astype(bool if vector.kind == "LGL" else np.int64)


def _categories(factor: RValue) -> pd.Categorical:
    """R allows NA and repeats among the levels, and pandas neither."""
    of_level, levels = pd.factorize(np.array(factor.slot("levels").texts(), dtype=object))
    codes = np.append(-1, of_level)[factor.numbers(np.int64).clip(0)]
    return pd.Categorical.from_codes(codes, levels, ordered="ordered" in factor.slot("class").names())
