"""Seurat objects of versions 3 to 5."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.errors import InputError, listing
from genewinnow.io.cells.r_objects.experiment import Assay, Experiment, as_maps, note_left_out
from genewinnow.io.cells.r_objects.matrices import Piece
from genewinnow.io.cells.r_objects.values import RValue, as_column, as_table, count_rows, is_frame, row_names

_LAYERS = ("counts", "data", "scale.data")
_DERIVED = ("SCTAssay", "ChromatinAssay")


def is_seurat(value: RValue) -> bool:
    return bool(value.slot("assays") and value.slot("meta.data"))


def from_seurat(seurat: RValue) -> Experiment:
    obs, left_out = as_table(seurat.slot("meta.data"))
    identities = seurat.slot("active.ident")
    named = identities.slot("names").names()
    obs.index = _cell_names(seurat.slot("meta.data"), obs, named)
    if named and "ident" not in obs and (obs.index.is_unique or named == list(obs.index)):
        ident = pd.Series(as_column(identities), index=named)
        obs["ident"] = ident if named == list(obs.index) else ident[~ident.index.duplicated()]
    stored = seurat.slot("assays").entries()
    active = seurat.slot("active.assay").names()
    assays = {name: _assay(stored[name], obs.index) for name in sorted(stored, key=lambda n: n not in active)}
    maps = {}
    for name, reduction in seurat.slot("reductions").entries().items():
        embedding = reduction.slot("cell.embeddings")
        for values in as_maps({name: embedding}, len(obs)).values():
            if set(cells := embedding.names_along(0)) == set(obs.index) and obs.index.is_unique:
                maps[name] = values[pd.Index(cells).get_indexer(obs.index)]
    return Experiment("a Seurat object", obs, assays, maps, note_left_out(left_out))


def _cell_names(frame: RValue, obs: pd.DataFrame, cells: list[str]) -> pd.Index:
    """dplyr and merge() drop the row names of meta.data, and can reorder its rows."""
    names = row_names(frame) or [str(row + 1) for row in range(len(obs))]
    if cells and set(names).isdisjoint(cells):
        names = next((list(column) for _, column in obs.items() if set(column) == set(cells)), names)
    return pd.Index(names, dtype=object)


def _rows_of(names: list[str], cells: pd.Index) -> Ints:
    if not names or names == list(cells):
        return np.arange(len(cells))
    rows = cells.get_indexer(names) if cells.is_unique else np.full(len(names), -1)
    if (rows < 0).any() or len(set(names)) < len(names):
        raise InputError(
            f"The row names of the Seurat object's meta.data ({listing(cells, 2)}) do not match its cells "
            f"({listing(names, 2)}). In R, put the rows in the order of colnames(object), give them "
            "those names, and save the object again."
        )
    return rows


def _assay(assay: RValue, cells: pd.Index) -> Assay:
    genes, layers = (_layers if assay.slot("layers") else _slots)(assay, cells)
    about = assay.slot("meta.features") or assay.slot("meta.data")
    var = pd.DataFrame(index=genes)
    if is_frame(about) and count_rows(about) == len(genes):
        var = as_table(about)[0].set_axis(genes)
        if (named := row_names(about)) != list(genes) and genes.is_unique and set(named) == set(genes):
            var = var.set_axis(named).loc[genes]
    return Assay(var, layers, may_be_rna=assay.r_class not in _DERIVED)


def _slots(assay: RValue, cells: pd.Index) -> tuple[pd.Index, dict[str, tuple[Piece, ...]]]:
    """Up to version 4, each matrix names its own genes and cells."""
    filled = {name: matrix for name in _LAYERS if (matrix := assay.slot(name)) and 0 not in matrix.shape}
    names = {name: matrix.names_along(0) for name, matrix in filled.items()}
    genes = pd.Index(next(iter(names.values()), []), dtype=object)
    layers = {}
    for name, matrix in filled.items():
        held = pd.Index(names[name], dtype=object)
        if held.equals(genes):
            at = np.arange(len(genes))
        elif genes.is_unique and held.is_unique:
            genes = genes.append(held.difference(genes, sort=False))
            at = genes.get_indexer(held)
        else:
            at = len(genes) + np.arange(len(held))
            genes = genes.append(held)
        layers[name] = (Piece(matrix, at, _rows_of(matrix.names_along(1), cells)),)
    return genes, dict(layers)


def _layers(assay: RValue, cells: pd.Index) -> tuple[pd.Index, dict[str, tuple[Piece, ...]]]:
    """In version 5, two tables of TRUE and FALSE say which genes and cells each layer has."""
    genes_in = _members(assay.slot("features"))
    cells_in = _members(assay.slot("cells"))
    rows = _rows_of(assay.slot("cells").names_along(0), cells)
    pieces = {
        name: Piece(matrix, genes_in[name], rows[cells_in[name]])
        for name, matrix in assay.slot("layers").entries().items()
        if 0 not in matrix.shape
    }
    layers: dict[str, tuple[Piece, ...]] = {}
    for whole in _LAYERS:
        parts = [name for name in pieces if name == whole or name.startswith(f"{whole}.")]
        # Read10X's list of feature types becomes a layer for each.
        parts = [name for name in parts if name.startswith(f"{whole}.Gene Expression")] or parts
        covered = [cell for name in parts for cell in pieces[name].cells.tolist()]
        if parts and len(set(covered)) == len(covered):
            layers[whole] = tuple(pieces.pop(name) for name in parts)
    layers = {name: (piece,) for name, piece in pieces.items()} | layers
    return pd.Index(assay.slot("features").names_along(0), dtype=object), layers


def _members(table: RValue) -> dict[str, Ints]:
    is_member = table.numbers(np.int32).reshape(table.shape[::-1]) == 1
    return {layer: np.flatnonzero(row) for layer, row in zip(table.names_along(1), is_member, strict=True)}
