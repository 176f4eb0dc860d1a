"""Joining a table of labels to the cells: by cell, by sample or by donor."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from genewinnow.design.labels import as_identifiers, column, own_name
from genewinnow.design.vocabulary import SAMPLE, read_name
from genewinnow.errors import InputError, as_text, listing, not_found


class _Key(NamedTuple):
    """What a table's rows are, each cell's name of that kind, and each row's."""

    kind: str
    of_cells: pd.Categorical
    of_rows: pd.Index


def join_metadata(
    obs: pd.DataFrame, table: pd.DataFrame, keys: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Add a table's columns in place of the cells' own, and say which those are.

    It has a row for each cell, for each value of one of the `keys`, or else for each of the cells' samples.
    """
    table, keys = with_named_index(table), [own_name(obs, key) for key in keys]
    try:
        kind, added = _rows_by_cell(obs, table, keys)
    except InputError:
        if (by_sample := _rows_by_sample(obs, table, keys)) is None:
            raise
        kind, added = by_sample
    return with_columns(obs, added), describe_replacing(obs, table, [kind, *keys])


def with_columns(obs: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """Add a table that has a row for each cell, in order. Its columns replace those of the same names."""
    return pd.concat([obs.drop(columns=added.columns, errors="ignore"), added.set_axis(obs.index)], axis=1)


def describe_replacing(obs: pd.DataFrame, table: pd.DataFrame, keys: Sequence[str] = ()) -> list[str]:
    """Say which of the cells' columns a table has too, other than the `keys`."""
    replaced = [own for own in obs.columns if own in table.columns and own not in keys]
    return [f"The metadata table replaces the cells' own {listing(replaced)}."] if replaced else []


def with_named_index(table: pd.DataFrame) -> pd.DataFrame:
    """Put the index among the columns, unless it only counts the rows."""
    is_numbered = table.index.name is None and table.index.equals(pd.RangeIndex(len(table)))
    return table if is_numbered or table.index.name in table.columns else table.reset_index()


def _rows_by_cell(obs: pd.DataFrame, table: pd.DataFrame, keys: Sequence[str]) -> tuple[str, pd.DataFrame]:
    """What the table's rows are, and each cell's row."""
    kind, labels, names = _find_key(obs, table, keys)
    table = table.set_axis(names)
    table = table[table.index.isin(labels.categories)].drop_duplicates()
    if table.index.has_duplicates:
        repeated = listing(table.index[table.index.duplicated()].unique())
        raise InputError(
            f"The metadata table has differing rows for {kind} {repeated}. Keep one of each, or if the rows "
            "are samples, call their column 'sample' in both the table and the cells."
        )
    lacking = labels.categories.difference(table.index)
    if len(lacking):
        raise InputError(f"The metadata table has no row for {kind} {listing(lacking)}. Add what is missing.")
    return kind, table.drop(columns=[kind], errors="ignore").reindex(np.asarray(labels))


def _rows_by_sample(
    obs: pd.DataFrame, table: pd.DataFrame, keys: Sequence[str]
) -> tuple[str, pd.DataFrame] | None:
    """The same by a column of samples that both tables have, if the join leaves each cell its own `keys`."""
    shared = [name for name in table.columns if name in obs and name not in keys]
    for name in (name for name in shared if read_name(str(name)) == SAMPLE):
        with suppress(InputError):
            kind, added = _rows_by_cell(obs, table, [name])
            if kind == name and all(_agree(obs, added, key) for key in keys):
                return kind, added
    return None


def _agree(obs: pd.DataFrame, added: pd.DataFrame, key: str) -> bool:
    if key not in obs or key not in added:
        return True
    own, given = (as_identifiers(column(table, key, "--metadata")) for table in (obs, added))
    return bool((own.isna() | (np.asarray(own) == np.asarray(given))).all())


def _find_key(obs: pd.DataFrame, table: pd.DataFrame, keys: Sequence[str]) -> _Key:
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
        if keys and len(targets) == 1 and len(obs.columns):
            raise not_found(keys[0], "a column of the cell table, to join --metadata on", obs.columns)
        examples = "; ".join(f"{kind}: {listing(labels.categories, 3)}" for kind, labels in targets)
        raise InputError(
            f"No column of the metadata table ({listing(table.columns)}) names the cells or donors "
            f"({examples}). Its first row is {listing(table.iloc[:1].to_numpy().ravel(), 3)}. "
            "The table needs a header row, and one row per cell or per donor, with names spelt alike."
        )
    best, kind, labels, name, values = max(matches, key=lambda match: match[0])
    for merit, other_kind, _, other, other_values in matches:
        if (merit, other_kind) == (best, kind) and not other_values.equals(values):
            raise InputError(
                f"In the metadata table, both '{name}' and '{other}' could name the {kind}. "
                f"Call the right one '{kind}'."
            )
    return _Key(kind, labels, values)
