"""Text tables: metadata in, results out."""

from __future__ import annotations

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from isal import igzip

from genewinnow.core.errors import InputError, listing, not_found
from genewinnow.core.labels import as_identifiers, as_text, column
from genewinnow.core.parallel import spans
from genewinnow.io.headed_table import read_table as read_table

_ROWS_PER_WRITE = 20_000
_STARTS_A_FORMULA = ("=", "+", "-", "@")


def _find_key(
    obs: pd.DataFrame, table: pd.DataFrame, keys: list[str]
) -> tuple[str, pd.Categorical, pd.Index]:
    """What the table's rows are, each cell's name of that kind, and each row's."""
    columns = [(name, pd.Index(values.map(as_text), dtype=object)) for name, values in table.items()]
    targets = [("cell", pd.Categorical(obs.index.map(as_text)))]
    targets += [(key, as_identifiers(column(obs, key, "--metadata"))) for key in keys if key in obs.columns]
    matches = []
    for kind, labels in targets:
        for name, values in columns:
            is_named = str(name).lower() == kind.lower()
            share = values.unique().isin(labels.categories).sum() / max(len(labels.categories), 1)
            # A column called like the key wins; otherwise the one that names most of the cells or donors.
            if share > (0 if is_named else 0.5):
                matches.append(((kind == "cell", is_named, share), kind, labels, name, values))
    if not matches:
        if keys and len(targets) == 1:
            raise not_found(keys[0], "a column of the cell table, to join --metadata on", obs.columns)
        examples = "; ".join(f"{kind}: {listing(labels.categories, 3)}" for kind, labels in targets)
        raise InputError(
            f"No column of the metadata table ({listing(table.columns)}) names the cells or donors "
            f"({examples}). The table needs a header row, and one row per cell or per donor."
        )
    best, kind, labels, name, values = max(matches, key=lambda match: match[0])
    for merit, other_kind, _, other, other_values in matches:
        if (merit, other_kind) == (best, kind) and not other_values.equals(values):
            raise InputError(
                f"In the metadata table, both '{name}' and '{other}' could name the {kind}. "
                f"Call the right one '{kind}'."
            )
    return kind, labels, values


def with_named_index(table: pd.DataFrame) -> pd.DataFrame:
    """Put the index among the columns, unless it only counts the rows."""
    is_numbered = table.index.name is None and table.index.equals(pd.RangeIndex(len(table)))
    return table if is_numbered or table.index.name in table.columns else table.reset_index()


def join_metadata(obs: pd.DataFrame, table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Add a table with a row per cell, or per value of one of the `keys`. Its columns replace the cells'."""
    table = with_named_index(table)
    kind, labels, names = _find_key(obs, table, keys)
    table = table.set_axis(names)
    table = table[table.index.isin(labels.categories)].drop_duplicates()
    if table.index.has_duplicates:
        repeated = listing(table.index[table.index.duplicated()].unique())
        raise InputError(
            f"The metadata table has differing rows for {kind} {repeated}. Keep one of each, or if the rows "
            "are samples, name their column with --sample."
        )
    lacking = labels.categories.difference(table.index)
    if len(lacking):
        raise InputError(f"The metadata table has no row for {kind} {listing(lacking)}. Add what is missing.")
    added = table.drop(columns=[kind], errors="ignore").reindex(np.asarray(labels)).set_axis(obs.index)
    return pd.concat([obs.drop(columns=added.columns, errors="ignore"), added], axis=1)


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
