"""Loom, as loompy, velocyto and SCope write it: HDF5 with dense matrices of genes × cells."""

from __future__ import annotations

import html
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.counts.blocks import compress
from genewinnow.errors import InputError, listing
from genewinnow.io.cells.contents import Contents, choose_maps
from genewinnow.io.cells.stored import open_store
from genewinnow.io.cells.tenx import decoded
from genewinnow.io.names import heading_key
from genewinnow.io.sources import reading

_NAMES_CELLS = ("cellid", "obsnames", "barcode", "cellname", "cellnames")
_NAMES_GENES = ("gene", "varnames", "genename", "genenames", "genesymbol", "accession", "ensemblids")
_CELLS_AT_ONCE = 512


def is_loom(root: Any) -> bool:
    """Whether an open HDF5 file is laid out as Loom."""
    return all(key in root for key in ("matrix", "row_attrs", "col_attrs"))


def read_loom(path: Path) -> Contents:
    """The main matrix as 'X', the layers, and the attributes of cells and genes."""
    with open_store(path) as root:
        n_genes, n_cells = root["matrix"].shape
        keys = {name: f"layers/{name}" for name in root.get("layers", ())} | {"X": "matrix"}
        obs = _attributes(root["col_attrs"], n_cells, _NAMES_CELLS)
        var = _attributes(root["row_attrs"], n_genes, _NAMES_GENES)
        maps = choose_maps(root["col_attrs"])
    if isinstance(var.index, pd.RangeIndex):
        raise InputError(
            f"The Loom file '{path}' does not name its genes (its row attributes are "
            f"{listing(var.columns) or 'none'}). Save their names as the row attribute 'Gene'."
        )
    matrices = {name: partial(_matrix, path, key) for name, key in keys.items()}
    return Contents(matrices, obs.set_axis(obs.index.astype(str)), lambda _: var, maps=lambda: maps)


def _attributes(group: Any, length: int, headings: tuple[str, ...]) -> pd.DataFrame:
    columns = {
        name: _unescaped(decoded(values[:]))
        for name, values in group.items()
        if getattr(values, "shape", ()) == (length,) and not values.dtype.names
    }
    names = [name for heading in headings for name in columns if heading_key(name) == heading]
    index = pd.Index(columns.pop(names[0]), dtype=object) if names else pd.RangeIndex(length)
    return pd.DataFrame(columns, index)


def _unescaped(values: np.ndarray) -> np.ndarray:
    """Loom 2 writes letters beyond ASCII as XML does."""
    if values.dtype != object:
        return values
    return np.array([html.unescape(text) if "&#" in text else text for text in values], object)


def _matrix(path: Path, key: str) -> sparse.csr_matrix:
    with reading(path), open_store(path) as root:
        node = root[key]
        starts = range(0, node.shape[1], _CELLS_AT_ONCE)
        dense = (node[:, start : start + _CELLS_AT_ONCE].T for start in starts)
        return sparse.vstack([compress(cells, 0, len(cells)) for cells in dense], format="csr")
