"""One file's raw counts, with the barcodes that are cells."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Mask
from genewinnow.counts.blocks import read_rows
from genewinnow.errors import InputError, as_text, listing, option, plural
from genewinnow.io.cells.contents import GENE, LeftOut
from genewinnow.io.cells.features import describe_lack_of_genes, with_feature_types
from genewinnow.io.cells.find_counts import find_counts
from genewinnow.io.cells.formats import read_contents
from genewinnow.io.cells.stacked import genes_per_cell, take_rows
from genewinnow.io.sources import is_path, reading

_FEWEST_DROPLETS = 1000
_EMPTY_BELOW = 20
_FEWEST_CELLS = 20


@dataclass(frozen=True)
class RawCounts:
    """Raw counts, and the `name` of the matrix that they were found in."""

    matrix: Any
    name: str
    obs: pd.DataFrame
    var: pd.DataFrame
    notes: tuple[str | LeftOut, ...]
    maps: Callable[[], Mapping[str, Floats]]
    unlisted: tuple[int, ...] = ()  # features that some part of the file does not list

    @property
    def is_shared(self) -> Mask:
        """The features that were measured in all cells."""
        return ~np.isin(np.arange(len(self.var)), self.unlisted)

    @property
    def is_gene(self) -> Mask:
        """All features, unless some are marked as genes."""
        if "feature_types" in self.var and (self.var["feature_types"] == GENE).any():
            return (self.var["feature_types"] == GENE).to_numpy(dtype=bool, na_value=False)
        return np.ones(len(self.var), dtype=bool)

    def digest(self) -> bytes:
        """Equal for two copies of the same cells, whatever their formats."""
        some = read_rows(self.matrix, max(len(self.obs) - 200, 0), len(self.obs)).data
        names = "\n".join(map(str, self.obs.index[-200:]))
        return hashlib.sha256(np.sort(some[some != 0]).tobytes() + names.encode()).digest()


def guarded(source: object) -> Any:
    """A context in which a damaged file gives one message."""
    return reading(source) if is_path(source) else nullcontext()


def open_sample(
    source: object, layer: str | None, metadata: pd.DataFrame | None, summed: bool = False
) -> RawCounts:
    """Find the raw counts of one file or AnnData."""
    contents = read_contents(source, metadata)
    if not len(obs := contents.obs):
        raise InputError("The data set has no cells.")
    with guarded(source):
        name, matrix = find_counts(contents.matrices, layer, summed)
        var = with_feature_types(contents.read_var(name))
    if tuple(matrix.shape) != (len(obs), len(var)) or not len(var):
        raise InputError(
            f"'{name}' is {matrix.shape[0]} × {matrix.shape[1]}, but the data set names "
            f"{plural(len(obs), 'cell')} and {plural(len(var), 'gene')}. Save it again."
        )
    origin = f"Counts come from {name if name in ('X', 'raw') else f'layer {name!r}'}."
    notes = (origin, *describe_lack_of_genes(var), *contents.notes)
    unlisted = tuple(contents.find_unlisted(name).tolist())
    if unlisted:
        notes += (
            f"Left out {plural(len(unlisted), 'gene')} that not every part of the object lists "
            f"({listing(var.index[list(unlisted)], 3)}).",
        )
    return RawCounts(matrix, name, obs, var, notes, contents.maps, unlisted)


def name_columns(table: pd.DataFrame | None) -> list[pd.Index]:
    """The columns of a table that could name cells: text that mostly differs from row to row."""
    if table is None:
        return []
    columns = [table.index.to_series(), *(column for _, column in table.items())]
    texts = (column for column in columns if column.dtype.kind == "O" and 2 * column.nunique() > len(column))
    names = (pd.Index([as_text(name) for name in text.unique()], dtype=object) for text in texts)
    return [index for index in names if not index.str.isdecimal().all()]


def find_listed(cells: pd.Index, columns: Iterable[pd.Index], least: float = 0.5) -> Mask:
    """The cells that the best column lists. Under the share `least` is chance, as samples share barcodes."""
    found = [np.zeros(len(cells), dtype=bool)]
    for names in columns:
        if (is_listed := cells.isin(names)).sum() > least * min(len(cells), len(names)):
            found.append(is_listed)
    return max(found, key=np.sum)


def keep_cells(sample: RawCounts, is_listed: Mask) -> RawCounts:
    """Of barcodes that came with no labels, keep those that the metadata lists. Refuse empty droplets."""
    if len(sample.obs.columns):
        return sample
    if is_listed.any() and not is_listed.all():
        rows = np.flatnonzero(is_listed)
        maps = sample.maps
        note = LeftOut(len(is_listed) - len(rows), "barcode", "that the metadata table does not list")
        sample = replace(
            sample,
            matrix=take_rows(sample.matrix, rows),
            obs=sample.obs.iloc[rows],
            notes=(*sample.notes, note),
            maps=lambda: {name: places[rows] for name, places in maps().items()},
        )
    require_filtered(sample.matrix)
    return sample


def require_filtered(matrix: Any) -> None:
    """Refuse a matrix in which most barcodes are empty droplets."""
    if matrix.shape[0] >= _FEWEST_DROPLETS:
        sizes = np.sort(genes_per_cell(matrix))
        typical = int(sizes[len(sizes) // 2])
        # The cells of a small gene panel are all shallow. Empty droplets are far below the cells beside them.
        if typical < _EMPTY_BELOW and sizes[-_FEWEST_CELLS] > 20 * max(typical, 1):
            raise InputError(
                f"This is an unfiltered matrix of droplets: half of its {len(sizes):,} barcodes have at most "
                f"{plural(typical, 'gene')}. Give the filtered matrix, or list the cells in "
                f"{option('metadata')}."
            )
