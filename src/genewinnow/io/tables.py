"""Text tables: metadata in, results out."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.core.errors import InputError, listing
from genewinnow.core.labels import as_identifiers, as_text

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def read_table(path: Path) -> pd.DataFrame:
    """Read a delimited table with every value as typed."""
    try:
        table = pd.read_csv(
            path, sep=None, engine="python", dtype=str, keep_default_na=False, encoding="utf-8-sig"
        )
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"'{path}' cannot be read ({error}). Save it as UTF-8 CSV or TSV.") from error
    table = table.fillna("").rename(columns=str.strip)
    return table[(table != "").any(axis=1)]


def join_metadata(obs: pd.DataFrame, table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Add a table with a row per cell, or per value of one of the `keys`. Its columns replace the cells'."""
    if not isinstance(table.index, pd.RangeIndex) and table.index.name not in table.columns:
        table = table.reset_index(drop=table.index.name is None and table.index.dtype.kind == "i")
    names = {name: pd.Index(table[name].map(as_text)) for name in table.columns}
    targets = [("cell", pd.Categorical(obs.index.map(as_text)))]
    targets += [(key, as_identifiers(obs[key])) for key in keys if key in obs.columns]
    # A column called like the key wins; otherwise the one that names most of the cells or donors.
    matches = [
        (name == kind, labels.categories.isin(values).mean(), kind, labels, name)
        for kind, labels in targets
        for name, values in names.items()
    ]
    matches = [match for match in matches if match[1] > (0 if match[0] else 0.5)]
    if not matches:
        examples = "; ".join(f"{kind}: {listing(labels.categories, 3)}" for kind, labels in targets)
        raise InputError(
            f"No column of the metadata table ({listing(table.columns)}) names the cells or donors "
            f"({examples}). The table needs a header row, and one row per cell or per donor."
        )
    *_, kind, labels, name = max(matches, key=lambda match: (match[2] == "cell", *match[:2]))
    table = table.set_axis(names[name])
    table = table[table.index.isin(labels.categories)].drop_duplicates()
    if table.index.has_duplicates:
        repeated = listing(table.index[table.index.duplicated()].unique())
        raise InputError(f"The metadata table has differing rows for {kind} {repeated}. Keep one of each.")
    lacking = labels.categories.difference(table.index)
    if len(lacking):
        raise InputError(f"The metadata table has no row for {kind} {listing(lacking)}. Add what is missing.")
    added = table.drop(columns=[kind], errors="ignore").reindex(np.asarray(labels)).set_axis(obs.index)
    return pd.concat([obs.drop(columns=added.columns, errors="ignore"), added], axis=1)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a TSV in which no name can run as a spreadsheet formula."""
    safe = table.rename(columns=_as_plain_text)
    for position, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, safe.iloc[:, position].astype("category").map(_as_plain_text, "ignore"))
    safe.to_csv(path, sep="\t", index=False, float_format="%.10g", lineterminator="\n")


def _as_plain_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_STARTS_A_FORMULA) else value
