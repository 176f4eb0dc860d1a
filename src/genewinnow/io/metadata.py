"""Tables of labels: metadata that is joined to the cells, sheets of bulk samples, and lineages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from genewinnow.arrays import Mask
from genewinnow.design.labels import as_identifiers, column, own_name
from genewinnow.design.vocabulary import SAMPLE, nobodies, read_name
from genewinnow.errors import InputError, as_text, listing, not_found, option
from genewinnow.io.sources import PathLike
from genewinnow.io.text import table_from

Lineage: TypeAlias = PathLike | pd.DataFrame | Mapping[str, Iterable[str]]


class KeyColumn(NamedTuple):
    """A column that could say what each row of a table is about, and what it says of each."""

    merit: tuple[float, ...]
    heading: object
    rows: Any
    kind: str


def choose_key(candidates: Sequence[KeyColumn], where: str) -> KeyColumn:
    """The candidate of most merit. Two that tie and disagree are not guessed between."""
    best = max(candidates, key=lambda candidate: candidate.merit)
    for other in candidates:
        if (other.merit, other.kind) == (best.merit, best.kind) and not np.array_equal(other.rows, best.rows):
            raise InputError(
                f"In {where}, both '{best.heading}' and '{other.heading}' could name the {best.kind}s. "
                f"Call the right one '{best.kind}'."
            )
    return best


def join_metadata(
    obs: pd.DataFrame, table: pd.DataFrame, keys: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Add a table's columns in place of the cells' own, and say which those are.

    It has a row for each cell, for each value of one of the `keys`, or else for each of the cells' samples.
    """
    table = with_named_index(table)
    keys = [own_name(obs, key) for key in keys]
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
    replaced = [name for name in obs.columns if name in table.columns and name not in keys]
    return [f"The metadata table replaces the cells' own {listing(replaced)}."] if replaced else []


def with_named_index(table: pd.DataFrame) -> pd.DataFrame:
    """Put the index among the columns, unless it only counts the rows."""
    is_numbered = table.index.name is None and table.index.equals(pd.RangeIndex(len(table)))
    return table if is_numbered or table.index.name in table.columns else table.reset_index()


def _rows_by_cell(obs: pd.DataFrame, table: pd.DataFrame, keys: Sequence[str]) -> tuple[str, pd.DataFrame]:
    """What the table's rows are, and each cell's row."""
    key, labels = _find_key(obs, table, keys)
    kind = key.kind
    table = table.set_axis(key.rows)
    table = table[table.index.isin(labels.categories)].drop_duplicates()
    if table.index.has_duplicates:
        repeated = listing(table.index[table.index.duplicated()].unique())
        raise InputError(
            f"The metadata table has differing rows for {kind} {repeated}. Keep one of each, or if the rows "
            "are samples, call their column 'sample' in both the table and the cells."
        )
    lacking = labels.categories.difference(table.index)
    if len(lacking := lacking.difference(nobodies(list(labels.categories)))):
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
    held = _identifiers(obs, key)
    given = _identifiers(added, key)
    return bool((held.isna() | (np.asarray(held) == np.asarray(given))).all())


def _find_key(
    obs: pd.DataFrame, table: pd.DataFrame, keys: Sequence[str]
) -> tuple[KeyColumn, pd.Categorical]:
    """The column that names the cells or one of their `keys`, and each cell's name of that kind."""
    columns = [(name, _as_texts(values)) for name, values in table.items()]
    targets = {key: _identifiers(obs, key) for key in keys if key in obs.columns}
    kinds = [("cell", pd.Categorical(obs.index.map(as_text))), *targets.items()]
    candidates = []
    for kind, labels in kinds:
        for name, values in columns:
            is_named = str(name).lower() == kind.lower()
            share = values.unique().isin(labels.categories).sum() / max(len(labels.categories), 1)
            # A column called like the key wins; otherwise the one that names most of the cells or donors.
            if share > (0 if is_named else 0.5):
                candidates.append(KeyColumn((kind == "cell", is_named, share), name, values, kind))
    if candidates:
        best = choose_key(candidates, "the metadata table")
        return best, dict(kinds)[best.kind]
    if keys and not targets and len(obs.columns):
        raise not_found(keys[0], f"a column of the cell table, to join {option('metadata')} on", obs.columns)
    examples = "; ".join(f"{kind}: {listing(labels.categories, 3)}" for kind, labels in kinds)
    raise InputError(
        f"No column of the metadata table ({listing(table.columns)}) names the cells or donors "
        f"({examples}). Its first row is {listing(table.iloc[:1].to_numpy().ravel(), 3)}. "
        "The table needs a header row, and one row per cell or per donor, with names spelt alike."
    )


def _identifiers(table: pd.DataFrame, key: str) -> pd.Categorical:
    return as_identifiers(column(table, key, "metadata"))


def read_sheet(source: pd.DataFrame | PathLike, samples: Sequence[str]) -> pd.DataFrame:
    """The samples' rows, found by the column that names most of them: 'sample' if it ties, or the first."""
    sheet = table_from(source)
    wanted = _as_texts(samples)
    names = _sample_names(sheet, wanted)
    if len(lacking := wanted.difference(names)):
        raise InputError(
            f"The sheet has no row for {listing(lacking)}. One of its columns ({listing(sheet.columns)}) "
            "must name every column of the table."
        )
    rows = sheet.set_axis(names)[names.isin(wanted)]
    rows = rows[~(rows.duplicated().to_numpy() & rows.index.duplicated())]
    if rows.index.has_duplicates:
        repeated = listing(rows.index[rows.index.duplicated()].unique())
        raise InputError(f"The sheet has differing rows for {repeated}. Keep one of each.")
    return rows.loc[wanted]


def listed_samples(sheet: pd.DataFrame, samples: Sequence[str]) -> Mask:
    """The samples that `read_sheet` would find."""
    wanted = _as_texts(samples)
    return wanted.isin(_sample_names(sheet, wanted))


def _sample_names(sheet: pd.DataFrame, wanted: pd.Index) -> pd.Index:
    """Each row's sample, or '' for one that is not wanted."""
    columns = list(sheet.items())
    if not isinstance(sheet.index, pd.RangeIndex):
        columns.insert(0, ("sample", sheet.index))
    candidates = []
    for at, (name, values) in enumerate(columns):
        names = _as_texts(values)
        rows = names.where(names.isin(wanted), "")
        merit = (wanted.isin(names).sum(), str(name).lower() == "sample", at == 0)
        candidates.append(KeyColumn(merit, name, rows, "sample"))
    return choose_key(candidates, "the sheet").rows if candidates else wanted[:0]


def _as_texts(names: Iterable[object]) -> pd.Index:
    return pd.Index([as_text(name) for name in names], dtype=object)


def read_lineage(source: Lineage) -> dict[str, str]:
    """Read a mapping from lineages to their members, or a table with a header.

    Each row of the table names a type or lineage, then its parent, then any further ancestors.
    """
    if isinstance(source, Mapping):
        rows = [
            [member, name]
            for name, members in source.items()
            for member in ([members] if isinstance(members, str) else members)
        ]
    else:
        rows = table_from(source).to_numpy().tolist()
    parents: dict[str, str] = {}
    for row in rows:
        path = list(dict.fromkeys(as_text(name) for name in row if not pd.isna(name) and as_text(name)))
        for child, parent in pairwise(path):
            if parents.setdefault(child, parent) != parent:
                raise InputError(
                    f"In {option('lineage')}, '{child}' has two parents, '{parents[child]}' and '{parent}'. "
                    "Keep one."
                )
    if not parents:
        raise InputError(
            f"{option('lineage')} names no parent. Give a table with a header, and a type and its lineage "
            "in each row."
        )
    return parents
