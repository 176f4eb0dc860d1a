"""AnnData: in memory, backed or lazy, and as an .h5ad file of any age or a Zarr store; and MuData."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import pandas as pd
from scipy import sparse

from genewinnow.errors import InputError, listing
from genewinnow.io.cells.chunks import column_with_lost_chunks, unwritten_labels
from genewinnow.io.cells.contents import Contents, by_rows, choose_maps
from genewinnow.io.cells.stored import open_matrix, open_store
from genewinnow.io.sources import reading

if TYPE_CHECKING:
    import anndata as ad

_RNA = re.compile(r"(s[cn]|m)?rna([\W_]?seq)?|gex|(gene[\W_]?)?expression|genes?", re.IGNORECASE)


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
    """The contents of an AnnData, or of a MuData's RNA. Matrices that can be read by rows stay on disk."""
    with open_store(path) as root:
        if not ("obs" in root and "var" in root):
            raise InputError(
                f"'{path}' is not an AnnData, a MuData, a Loom file or a matrix from Cell Ranger. "
                "Read it with the tool that wrote it, and save it with AnnData's write_h5ad."
            )
        has_records = hasattr(root["obs"], "dtype")
        modality = _rna_modality(path, sorted(root["mod"])) if "mod" in root else ""
        top = modality and f"mod/{modality}/"
        keys = {name: top + key for name, key in (("X", "X"), ("raw", "raw/X")) if top + key in root}
        keys |= {name: f"{top}layers/{name}" for name in sorted(root.get(f"{top}layers", ()))}
    if has_records:  # from before anndata 0.7
        import anndata as ad

        with warnings.catch_warnings(action="ignore"):
            return from_anndata(ad.read_zarr(path) if path.is_dir() else ad.read_h5ad(path, backed="r"))
    obs = _table(path, f"{top}obs")
    notes = _describe_unwritten(path, f"{top}obs", obs)
    if modality:
        obs = _with_shared_labels(obs, _table(path, "obs"), modality)
        notes.append(f"Read the MuData's modality '{modality}'.")
    return Contents(
        {name: partial(_matrix, path, key) for name, key in keys.items()},
        obs,
        lambda name: _table(path, top + ("raw/var" if keys[name] == f"{top}raw/X" else "var")),
        tuple(notes),
        partial(_maps, path, f"{top}obsm"),
    )


def _rna_modality(path: Path, modalities: list[str]) -> str:
    found = [name for name in modalities if _RNA.fullmatch(name)] or modalities
    if len(found) != 1:
        raise InputError(
            f"The MuData '{path}' has the modalities {listing(modalities)}, and none is plainly the RNA. "
            "Save that one alone, as in mdata['NAME'].write_h5ad('cells.h5ad')."
        )
    return found[0]


def _with_shared_labels(obs: pd.DataFrame, shared: pd.DataFrame, modality: str) -> pd.DataFrame:
    """Add the labels that a MuData keeps for all of its modalities."""
    added = [name for name in shared.columns if name not in obs and not name.startswith(f"{modality}:")]
    if shared.index.equals(obs.index):
        return pd.concat([obs, shared[added]], axis=1)
    return obs.join(shared.loc[~shared.index.duplicated(keep=False), added])


def _describe_unwritten(path: Path, key: str, table: pd.DataFrame) -> list[str]:
    if not path.is_dir():
        return []
    with open_store(path) as root:
        names = unwritten_labels(table, root[key], path / key)
    return [
        f"The store has no file of values for '{name}', so every cell is '{table[name].iloc[0]}'. "
        "If the cells should differ, copy the store again."
        for name in names
    ]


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
        if path.is_dir() and (name := column_with_lost_chunks(table, node, path / key)):
            raise ValueError(f"chunks of '{key}/{name}' are missing")
    if path.is_dir() and (table.index == "").sum() > 1:  # Zarr reads a lost chunk of text as blanks
        raise ValueError(f"chunks of '{key}' are missing")
    return table


def _maps(path: Path, key: str) -> dict[str, Any]:
    with reading(path), open_store(path) as root:
        entries = root.get(key, {})
        return choose_maps({name: entries[name] for name in sorted(entries)})
