"""Which reader a source goes to."""

from __future__ import annotations

import os
from pathlib import Path

import anndata as ad

from genewinnow.core.errors import InputError
from genewinnow.io.cells.annotated import from_anndata, read_h5ad
from genewinnow.io.cells.contents import CellSource, Contents


def read_contents(source: CellSource) -> Contents:
    """Open one data set, of any format."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if isinstance(source, ad.AnnData):
        return from_anndata(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected an AnnData or the path of an .h5ad file, not {type(source).__name__}.")
    path = Path(source)
    if not path.exists():
        raise InputError(f"There is no file '{path}'. Check the path.")
    return read_h5ad(path)
