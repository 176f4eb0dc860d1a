"""AnnData: in memory, backed or lazy, and as an .h5ad file of any age or a Zarr store."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import pandas as pd
from scipy import sparse

from genewinnow.errors import InputError
from genewinnow.io.cells.contents import Contents, by_rows, choose_maps
from genewinnow.io.cells.stored import open_matrix, open_store
from genewinnow.io.sources import reading

if TYPE_CHECKING:
    import anndata as ad


def from_anndata(adata: ad.AnnData) -> Contents:
    """The contents of an AnnData, which is not changed."""

    def layer(name: str) -> Any:
        return by_rows(adata.layers[name])

    matrices: dict[str, Callable[[], Any]] = {
        name: partial(layer, name) for name in adata.layers if name is not None
    }
    if (main := adata.X) is not None:
        matrices["X"] = lambda: _unless_backed(main)
    from_raw = adata.raw is not None and "raw" not in matrices
    if from_raw:
        matrices["raw"] = lambda: _unless_backed(adata.raw.X)

    def read_var(name: str) -> pd.DataFrame:
        return _in_memory(adata.raw.var if name == "raw" and from_raw else adata.var)

    return Contents(matrices, _in_memory(adata.obs), read_var, maps=lambda: choose_maps(adata.obsm))


def _unless_backed(matrix: Any) -> Any:
    """A backed matrix is named by its file, so that other processes can read it too."""
    from anndata.abc import CSRDataset

    node = matrix.group if isinstance(matrix, CSRDataset) else matrix
    # A file that is open for writing is locked against them.
    if isinstance(node, h5py.Group | h5py.Dataset) and node.file.mode == "r":
        path = Path(node.file.filename)
        if path.is_file() and path.stat().st_size == node.file.id.get_filesize():
            return open_matrix(path, node.name, matrix.shape)
    return by_rows(matrix)


def _in_memory(table: Any) -> pd.DataFrame:
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def read_annotated(path: Path) -> Contents:
    """The contents of an .h5ad file or a Zarr store. Matrices that can be read by rows stay on disk."""
    with open_store(path) as root:
        if not ("obs" in root and "var" in root):
            raise InputError(
                f"'{path}' is not an AnnData, nor a matrix from Cell Ranger. "
                "Read it with the tool that wrote it, and save it with AnnData's write_h5ad."
            )
        has_records = hasattr(root["obs"], "dtype")
        keys = {name: key for name, key in (("X", "X"), ("raw", "raw/X")) if key in root}
        keys |= {name: f"layers/{name}" for name in sorted(root.get("layers", ()))}
    if has_records:  # from before anndata 0.7
        import anndata as ad

        with warnings.catch_warnings(action="ignore"):
            return from_anndata(ad.read_zarr(path) if path.is_dir() else ad.read_h5ad(path, backed="r"))
    return Contents(
        {name: partial(_matrix, path, key) for name, key in keys.items()},
        _table(path, "obs"),
        lambda name: _table(path, "raw/var" if keys[name] == "raw/X" else "var"),
        maps=partial(_maps, path),
    )


def _matrix(path: Path, key: str) -> Any:
    with open_store(path) as root:
        node = root[key]
        if hasattr(node, "shape"):
            return open_matrix(path, key, node.shape)
        kind = node.attrs["encoding-type"]
        shape = tuple(node.attrs["shape"])
    if "csc" not in str(kind):
        return open_matrix(path, key, shape)
    by_genes = open_matrix(path, key, shape[::-1])[0 : shape[1]]
    by_genes.check_format()  # the conversion writes wherever the indices point
    return sparse.csr_matrix(by_genes.T)


def _table(path: Path, key: str) -> pd.DataFrame:
    import anndata as ad

    with open_store(path) as root, warnings.catch_warnings():
        node = root[key]
        if node.attrs.get("encoding-type") != "dataframe":
            raise ValueError(f"'{key}' is not a table")
        warnings.simplefilter("ignore", ad.OldFormatWarning)
        table = ad.io.read_elem(node)
    if path.is_dir() and (table.index == "").sum() > 1:  # Zarr reads a lost chunk of text as blanks
        raise ValueError(f"chunks of '{key}' are missing")
    return table


def _maps(path: Path) -> dict[str, Any]:
    with reading(path), open_store(path) as root:
        entries = root.get("obsm", {})
        return choose_maps({name: entries[name] for name in sorted(entries)})
