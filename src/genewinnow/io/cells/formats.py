"""Which reader a source goes to."""

from __future__ import annotations

from pathlib import Path

import h5py
import pandas as pd

from genewinnow.errors import InputError
from genewinnow.io.cells import tenx
from genewinnow.io.cells.alevin import with_genes_summed
from genewinnow.io.cells.annotated import from_anndata, read_annotated
from genewinnow.io.cells.contents import Contents, is_anndata
from genewinnow.io.cells.loom import is_loom, read_loom
from genewinnow.io.cells.r_objects import read_r_object
from genewinnow.io.cells.stored import open_store
from genewinnow.io.cells.table import read_delimited
from genewinnow.io.sources import is_path, reading, require_present, unwrapped
from genewinnow.io.text import is_delimited

_R_SUFFIXES = (".rds", ".rdata", ".rda", ".robj")
_ARCHIVES = (".gz", ".tgz", ".tar", ".zip", ".bz2", ".xz", ".zst")
_FROM_R = "In R, load it and save it with saveRDS(object, 'cells.rds')."
_FROM_PANDAS = "Read it with pandas, and save it with to_csv('cells.csv')."
# Formats that are not read: each ending's name and way out.
_OTHERS = {
    ".h5seurat": ("SeuratDisk's h5Seurat", _FROM_R),
    ".qs": ("R's qs", _FROM_R),
    ".qs2": ("R's qs2", _FROM_R),
    ".parquet": ("Parquet", _FROM_PANDAS),
    ".feather": ("Feather", _FROM_PANDAS),
    ".xlsx": ("an Excel workbook", "Save the sheet of counts as CSV."),
    ".xls": ("an Excel workbook", "Save the sheet of counts as CSV."),
    ".cloupe": ("Loupe's own format", "Give the run's filtered_feature_bc_matrix.h5."),
    ".bus": ("BUS, which holds reads", "Give the folder that kb count writes."),
    ".bam": ("BAM, which holds reads", "Give the matrix that was counted from it."),
}


def read_contents(source: object, metadata: pd.DataFrame | None = None) -> Contents:
    """Open one data set, of any format. `metadata` can show which way round a table is."""
    source = unwrapped(source)
    if isinstance(source, Contents):
        return source
    if is_anndata(source):
        return from_anndata(source)
    if hasattr(source, "mod") and hasattr(source, "obs"):
        raise InputError("This is a MuData. Give its RNA, as in mdata['rna'], or the path of its .h5mu file.")
    if not is_path(source):
        raise InputError(f"Expected an AnnData, a path or a list of them, not {type(source).__name__}.")
    with reading(source):
        return _read_path(Path(source), metadata)


def holds_cells(folder: Path) -> bool:
    """Whether a folder is a Zarr store, or has a matrix as Cell Ranger writes them."""
    with reading(folder):
        return _is_zarr(folder) or bool(tenx.list_matrices(folder))


def _is_zarr(folder: Path) -> bool:
    return folder.suffix.lower() == ".zarr" or any(
        (folder / name).exists() for name in ("zarr.json", ".zgroup")
    )


def _read_path(path: Path, metadata: pd.DataFrame | None) -> Contents:
    require_present(path)
    suffix = path.suffix.lower()
    if path.is_dir():
        if _is_zarr(path):
            return read_annotated(path)
        return _read_path(tenx.find_matrix(path), metadata)
    if suffix in _OTHERS:
        kind, way_out = _OTHERS[suffix]
        raise InputError(f"'{path}' is {kind}, which cells are not read from. {way_out}")
    if suffix in (".h5ad", ".h5", ".h5mu", ".loom") or h5py.is_hdf5(path):
        with open_store(path) as root:
            if is_loom(root):
                return read_loom(path)
        groups = tenx.matrix_groups(path)
        return tenx.read_h5(path, groups) if groups else read_annotated(path)
    if path.name.lower().removesuffix(".gz").endswith(_R_SUFFIXES):
        return read_r_object(path)
    if tenx.is_matrix_market(path):
        return with_genes_summed(tenx.read_matrix_market(path))
    if tenx.NAME_LIST.fullmatch(path.name):
        raise InputError(f"'{path}' only lists names. Give the .mtx file beside it, or their folder.")
    if is_delimited(path):
        return read_delimited(path, metadata)
    raise InputError(
        f"'{path}' is not of a format that cells are read from. "
        + (
            "Unpack it first."
            if suffix in _ARCHIVES
            else "Give .h5ad, .h5mu, .zarr, .loom, .h5, .mtx, .rds, .RData, .csv or .tsv."
        )
    )
