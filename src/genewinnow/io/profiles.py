"""A table of purified bulk profiles as a reference: each profile stands where a donor's cells would."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.counts.counts import Counts
from genewinnow.errors import InputError, listing
from genewinnow.io.bulk import read_profiles
from genewinnow.io.cells.contents import Contents
from genewinnow.io.cells.file_sheet import files_of_sheet
from genewinnow.io.cells.table import from_grid, read_grid, rows_are_genes
from genewinnow.io.metadata import read_sheet, with_columns
from genewinnow.io.sources import PathLike, is_path, suffix, unwrapped
from genewinnow.io.text import is_delimited, is_workbook, table_from

PROFILE = "profile"
NAMED_TYPE = "named type"
_REPLICATE = re.compile(r"(?<=.)([._ -]+(rep(licate)?[._ -]?)?\d+| \(\d+\))$", re.IGNORECASE)
_DEPTH = 5e6  # given to profiles that are not counts
_FEWEST_CELLS = 50
_CELLS_PER_TYPE = 3  # at least, on average
_LEAST_BULK_DEPTH = 100_000
_MORE_THAN_MARKERS = 5000


def sort_out(source: Any, metadata: pd.DataFrame | PathLike | None) -> tuple[bool, Any]:
    """Whether a reference is a table of profiles and not single cells; and what to read it from."""
    source = unwrapped(source)
    if isinstance(source, pd.DataFrame):
        numbers = source.select_dtypes("number").to_numpy(np.float32, na_value=0)
        if numbers.shape[1] >= _FEWEST_CELLS and _are_cells(sparse.csr_matrix(numbers.T)):
            raise InputError("This DataFrame holds single cells, not bulk profiles. Give them as an AnnData.")
        return True, source
    if not is_path(source) or files_of_sheet(source):
        return False, source
    path = Path(source)
    if not (is_delimited(path) or is_workbook(path) or suffix(path) == ".gct") or path.is_dir():
        return False, source
    grid = None
    with suppress(InputError):  # the reader of profiles takes more layouts, and names any fault
        grid = read_grid(path, _FEWEST_CELLS) if is_delimited(path) else None
    if grid is None:
        return True, source
    table = None if metadata is None else table_from(metadata)
    is_by_cells = rows_are_genes(grid.texts, grid.headings, table) is False
    if _are_cells(grid.values if is_by_cells else grid.values.T):
        return False, _with_named_types(from_grid(grid, table))
    return True, source


def _with_named_types(contents: Contents) -> Contents:
    """Cells that are headed by their types, as for CIBERSORTx, get those as column `NAMED_TYPE`."""
    names = pd.Series(contents.obs.index, dtype=object)
    if names.is_unique:  # R and pandas number the repeats of a heading, but not its first use
        stems = names.str.replace(r"\.\d+$", "", regex=True)
        names = stems if stems.isin(names).all() else names
    if not 1 < names.nunique() <= len(names) / _CELLS_PER_TYPE:
        return contents
    note = f"The cells are headed by their types, which are column '{NAMED_TYPE}'."
    obs = contents.obs.assign(**{NAMED_TYPE: names.to_numpy()})
    return replace(contents, obs=obs, notes=(*contents.notes, note))


def names_types(source: object) -> bool:
    """Whether what `sort_out` gave holds cells that are headed by their types."""
    return isinstance(source, Contents) and NAMED_TYPE in source.obs


def _are_cells(values: sparse.spmatrix) -> bool:
    """Single cells are many, and either shallow, or deep yet lacking genes that are abundant in others."""
    n_profiles, n_genes = values.shape
    if n_profiles < _FEWEST_CELLS or not values.nnz:
        return False
    some = values.data[:: values.nnz // 100_000 + 1]
    depth = np.median(np.asarray(values.sum(axis=1)))
    if depth < _LEAST_BULK_DEPTH and np.median(some) <= 10 and np.mean(some == np.round(some)) > 0.9:
        return True
    totals = np.asarray(values.sum(axis=0)).ravel()
    detected = values.getnnz(axis=0)
    abundant = totals >= np.quantile(totals[detected > 0], 0.75)
    # A table of markers alone is full of zeros too.
    return bool(n_genes >= _MORE_THAN_MARKERS and detected[abundant].mean() < 0.75 * n_profiles)


def profiles_as_counts(source: pd.DataFrame | PathLike, metadata: pd.DataFrame | PathLike | None) -> Counts:
    """Profiles × genes. Column `NAMED_TYPE` is each name without its replicate number, as in 'B_2'."""
    names, table, said = read_profiles(source)
    notes = [f"In the profiles: {note}" for note in said]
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
    if metadata is not None:
        obs = with_columns(obs, read_sheet(metadata, list(labels)))
    elif len(merged := types[types != labels].unique()):
        notes.append(f"Profiles whose names differ only in a number are replicates of {listing(merged, 30)}.")
    genes = pd.Index(names.names, dtype=object)
    var = pd.DataFrame({"gene_symbols": names.symbols, "gene_ids": names.ids}, index=genes)
    return Counts(values, obs, genes, np.ones(len(genes), dtype=bool), "table", tuple(notes), var)
