"""AnnData: in memory, backed or lazy, and as an .h5ad file."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import pandas as pd

from genewinnow.core.errors import InputError
from genewinnow.io.cells.contents import Contents, by_rows, choose_maps
from genewinnow.io.cells.stored import StoredMatrix, open_store, stays_on_disk


def from_anndata(adata: ad.AnnData) -> Contents:
    """The contents of an AnnData, which is not changed."""

    def layer(name: str) -> Any:
        return by_rows(adata.layers[name])

    matrices: dict[str, Callable[[], Any]] = {
        name: partial(layer, name) for name in adata.layers if name is not None
    }
    if (main := adata.X) is not None:
        matrices["X"] = lambda: by_rows(main)
    from_raw = adata.raw is not None and "raw" not in matrices
    if from_raw:
        matrices["raw"] = lambda: by_rows(adata.raw.X)

    def read_var(name: str) -> pd.DataFrame:
        return _in_memory(adata.raw.var if name == "raw" and from_raw else adata.var)

    return Contents(matrices, _in_memory(adata.obs), read_var, maps=lambda: choose_maps(adata.obsm))


def _in_memory(table: Any) -> pd.DataFrame:
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def read_h5ad(path: Path) -> Contents:
    """The contents of an .h5ad file. Large matrices stay on disk."""
    with open_store(path) as file:
        if not (isinstance(file.get("obs"), h5py.Group) and "var" in file):
            raise InputError(
                f"'{path}' is an HDF5 file, but not an AnnData of version 0.7 or later. "
                "Read it with the tool that wrote it, and save it with AnnData's write_h5ad."
            )
        keys = {name: key for name, key in (("X", "X"), ("raw", "raw/X")) if key in file}
        keys |= {name: f"layers/{name}" for name in file.get("layers", ())}
    matrices = {name: partial(_matrix, path, key) for name, key in keys.items()}
    return Contents(
        matrices,
        _read(path, "obs"),
        lambda name: _read(path, "raw/var" if keys[name] == "raw/X" else "var"),
        maps=partial(_maps, path),
    )


def _maps(path: Path) -> dict[str, Any]:
    with open_store(path) as file:
        return choose_maps(file.get("obsm", {}))


def _matrix(path: Path, key: str) -> Any:
    with open_store(path) as file:
        node = file[key]
        is_dense = isinstance(node, h5py.Dataset)
        n_values = (node if is_dense else node["data"]).size
        if stays_on_disk(n_values) and (is_dense or node.attrs["encoding-type"] == "csr_matrix"):
            n_cells, n_genes = node.shape if is_dense else node.attrs["shape"]
            return StoredMatrix(path.resolve(), key, (int(n_cells), int(n_genes)))
    return by_rows(_read(path, key))


def _read(path: Path, key: str) -> Any:
    with open_store(path) as file:
        try:
            return ad.io.read_elem(file[key])
        except (OSError, KeyError, ValueError) as error:
            raise InputError(f"'{key}' in '{path}' is damaged ({error}). Save the file again.") from error
