"""Opening an AnnData or an .h5ad file as `Counts`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.core.counts import Counts
from genewinnow.core.errors import InputError, listing, plural
from genewinnow.io.find_counts import find_counts
from genewinnow.io.tables import join_metadata, read_table

PathLike = str | os.PathLike[str]
_Contents = tuple[dict[str, Callable[[], Any]], pd.DataFrame, Callable[[str], pd.DataFrame]]

# Reading a small matrix once beats decompressing it again for every pass.
_MOST_VALUES_IN_MEMORY = 20_000_000


@contextmanager
def open_counts(
    source: ad.AnnData | PathLike,
    *,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    metadata_keys: Sequence[str] = (),
) -> Iterator[Counts]:
    """Find the raw counts of a data set. A file stays open, and on disk, until the block ends."""
    with _contents(source) as (matrices, obs, read_var):
        if not len(obs):
            raise InputError("The data set has no cells.")
        name, matrix = find_counts(matrices, layer)
        var = read_var(name)
        if tuple(matrix.shape) != (len(obs), len(var)) or not len(var):
            raise InputError(
                f"'{name}' is {matrix.shape[0]} × {matrix.shape[1]}, but the data set names "
                f"{plural(len(obs), 'cell')} and {plural(len(var), 'gene')}. Save it again from AnnData."
            )
        notes = [f"Counts come from {name if name in ('X', 'raw') else f'layer {name!r}'}."]
        if metadata is not None:
            table = metadata if isinstance(metadata, pd.DataFrame) else read_table(Path(metadata))
            if replaced := [own for own in obs.columns if own in table.columns and own not in metadata_keys]:
                notes.append(f"The metadata table replaces the cells' own {listing(replaced)}.")
            obs = join_metadata(obs, table, list(metadata_keys))
        is_gene = np.ones(len(var), dtype=bool)
        if "feature_types" in var and (var["feature_types"] == "Gene Expression").any():
            is_gene = (var["feature_types"] == "Gene Expression").to_numpy(dtype=bool, na_value=False)
        if not is_gene.all():
            kinds = listing(var["feature_types"][~is_gene].unique())
            notes.append(f"Left out {plural(int((~is_gene).sum()), 'feature')} of type {kinds}.")
        genes = pd.Index(var.index.astype(str), dtype=object)
        yield Counts(matrix, obs, genes, is_gene, name, tuple(notes), var)


@contextmanager
def _contents(source: ad.AnnData | PathLike) -> Iterator[_Contents]:
    if isinstance(source, ad.AnnData):
        yield _anndata_contents(source)
        return
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected an AnnData or the path of an .h5ad file, not {type(source).__name__}.")
    path = Path(source)
    if not path.exists():
        raise InputError(f"There is no file '{path}'. Check the path.")
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise InputError(
            f"'{path}' cannot be opened as .h5ad: it is cut off, empty, in use or of another format. "
            "Copy it again, or save the data with AnnData's write_h5ad."
        ) from error
    with file:
        yield _file_contents(file, path)


def _anndata_contents(adata: ad.AnnData) -> _Contents:
    def layer(name: str) -> Any:
        return _by_rows(adata.layers[name])

    matrices: dict[str, Callable[[], Any]] = {
        name: partial(layer, name) for name in adata.layers if name is not None
    }
    if (main := adata.X) is not None:
        matrices["X"] = lambda: _by_rows(main)
    from_raw = adata.raw is not None and "raw" not in matrices
    if from_raw:
        matrices["raw"] = lambda: _by_rows(adata.raw.X)

    def read_var(name: str) -> pd.DataFrame:
        return _in_memory(adata.raw.var if name == "raw" and from_raw else adata.var)

    return matrices, _in_memory(adata.obs), read_var


def _in_memory(table: Any) -> pd.DataFrame:
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def _file_contents(file: h5py.File, path: Path) -> _Contents:
    if not (isinstance(file.get("obs"), h5py.Group) and "var" in file):
        raise InputError(
            f"'{path}' is an HDF5 file, but not an AnnData of version 0.7 or later. "
            "Read it with the tool that wrote it, and save it with AnnData's write_h5ad."
        )

    def stored(key: str) -> Any:
        node = file[key]
        is_dense = isinstance(node, h5py.Dataset)
        if (node if is_dense else node["data"]).size <= _MOST_VALUES_IN_MEMORY:
            return _by_rows(read(key))
        return node if is_dense else _by_rows(ad.io.sparse_dataset(node))

    def read(key: str) -> Any:
        try:
            return ad.io.read_elem(file[key])
        except (OSError, KeyError, ValueError) as error:
            raise InputError(f"'{key}' in '{path}' is damaged ({error}). Save the file again.") from error

    keys = {name: key for name, key in (("X", "X"), ("raw", "raw/X")) if key in file}
    keys |= {name: f"layers/{name}" for name in file.get("layers", ())}
    matrices: dict[str, Callable[[], Any]] = {name: partial(stored, key) for name, key in keys.items()}
    return matrices, read("obs"), lambda name: read("raw/var" if keys[name] == "raw/X" else "var")


def _by_rows(matrix: Any) -> Any:
    """Convert, once, a matrix that cannot be sliced by rows cheaply."""
    if isinstance(matrix, ad.abc.CSCDataset):
        matrix = matrix.to_memory()
    if sparse.issparse(matrix) and matrix.format != "csr":
        # Repeated entries of a COO matrix are added up, which must not overflow a small type.
        return (matrix.astype(np.float32) if matrix.format == "coo" else matrix).tocsr()
    return matrix
