"""A table of purified bulk profiles as a reference: each profile stands where a donor's cells would."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.core.counts import Counts
from genewinnow.core.errors import InputError, listing
from genewinnow.io.bulk import read_profiles
from genewinnow.io.cells import PathLike
from genewinnow.io.sample_sheet import read_sheet

PROFILE, NAMED_TYPE = "profile", "named type"
_TABLE_SUFFIXES = frozenset({".tsv", ".csv", ".txt", ".gct", ".xlsx", ".xls"})
_REPLICATE = re.compile(r"(?<=.)([._ -]+(rep(licate)?[._ -]?)?\d+| \(\d+\))$", re.IGNORECASE)
_DEPTH = 5e6  # given to profiles that are not counts


def as_table(source: object) -> pd.DataFrame | PathLike | None:
    """The table of profiles that a reference is, or None for single cells."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if isinstance(source, str | Path):
        return source if _TABLE_SUFFIXES & set(Path(str(source).lower()).suffixes[-2:]) else None
    return source if isinstance(source, pd.DataFrame) else None


def profiles_as_counts(source: pd.DataFrame | PathLike, metadata: pd.DataFrame | PathLike | None) -> Counts:
    """Profiles × genes. Column `NAMED_TYPE` is each name without its replicate number, as in 'B_2'."""
    names, table = read_profiles(source)
    values = table.to_numpy(dtype=float).T
    if not values.any(axis=1).all():
        raise InputError(f"Profile '{table.columns[values.any(axis=1).argmin()]}' is all zeros. Remove it.")
    if np.any(values != np.round(values)):
        values = values * (_DEPTH / values.sum(axis=1, keepdims=True))
    labels = pd.Series(table.columns.astype(str), dtype=object)
    stems = labels.str.replace(_REPLICATE, "", regex=True)
    # A number that no other profile's name shares a stem with is part of the type's name.
    types = stems.where(stems.duplicated(keep=False), labels) if stems.nunique() > 1 else labels
    obs = pd.DataFrame(
        {PROFILE: np.arange(len(labels)), NAMED_TYPE: types.to_numpy()}, index=labels.to_numpy()
    )
    notes = []
    if metadata is not None:
        sheet = read_sheet(metadata, list(labels)).set_axis(obs.index)
        obs = pd.concat([obs.drop(columns=sheet.columns, errors="ignore"), sheet], axis=1)
    elif len(merged := types[types != labels].unique()):
        notes.append(f"Profiles whose names differ only in a number are replicates of {listing(merged, 30)}.")
    genes = pd.Index(names.names, dtype=object)
    var = pd.DataFrame({"gene_symbols": names.symbols, "gene_ids": names.ids}, index=genes)
    return Counts(values, obs, genes, np.ones(len(genes), dtype=bool), "table", tuple(notes), var)
