"""Bulk samples in an AnnData or in R's files, opened by the readers of cells."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.errors import InputError, listing, option
from genewinnow.genes import gene_names
from genewinnow.io.bulk.sheet import Sheet, from_frame, require_file
from genewinnow.io.sources import is_path, reading, suffix

_R_FILES = (".rds", ".rdata", ".rda")
_MOST_VALUES = 3e8  # more than 5,000 samples of 60,000 genes, and too many to hold densely


def holds_object(source: object) -> bool:
    """Whether a source is an AnnData, in memory or in a file, or one of R's files."""
    if is_path(source):
        return suffix(Path(source)) in (".h5ad", ".zarr", *_R_FILES) and Path(source).exists()
    return hasattr(source, "obs_names") and hasattr(source, "var_names")


def from_object(source: Any) -> Sheet:
    """The counts, or else the main matrix, as a table of genes by samples."""
    from genewinnow.io.cells.formats import read_contents  # which imports this package

    where = f"'{source}'" if is_path(source) else "the AnnData"
    if is_path(source) and suffix(Path(source)) in _R_FILES and (table := _r_table(Path(source))) is not None:
        return replace(from_frame(table), where=where)
    contents = read_contents(source)
    name = next((name for name in ("counts", "X") if name in contents.matrices), None)
    if name is None:
        raise InputError(
            f"{where} has neither X nor a layer 'counts', but {listing(contents.matrices) or 'no matrix'}. "
            "Put the counts or TPM in one of the two."
        )
    with reading(where.strip("'")):
        matrix = contents.matrices[name]()
        if matrix.shape[0] * matrix.shape[1] > _MOST_VALUES:
            raise InputError(
                f"{where} has {matrix.shape[0]:,} rows, like single cells. Give bulk samples, or add "
                f"{option('spots', True)} for spatial data."
            )
        values = matrix[: matrix.shape[0]]
        genes = gene_names(contents.read_var(name))
    dense = np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)
    columns = {"gene": genes.names, "symbol": genes.symbols, "gene_id": genes.ids}
    said = {heading: names for heading, names in columns.items() if any(names) and names != genes.names}
    index = pd.MultiIndex.from_frame(pd.DataFrame({"gene": genes.names, **said}))
    sheet = from_frame(pd.DataFrame(dense.T, index, contents.obs.index))
    return replace(sheet, where=where, notes=(f"The values come from '{name}'.",))


def is_r_table(source: object) -> bool:
    """Whether this is a data frame of R's with a column of names, which is no matrix."""
    if not (holds_object(source) and is_path(source) and suffix(Path(source)) in _R_FILES):
        return False
    table = _r_table(Path(source))
    return table is not None and any(dtype.kind == "O" for dtype in table.dtypes)


def _r_table(path: Path) -> pd.DataFrame | None:
    """R's matrix, data frame or DGEList as it stands, with any columns of names and annotation."""
    from genewinnow.io.cells.r_objects.parser import parse
    from genewinnow.io.cells.r_objects.values import as_table, is_frame, row_names

    require_file(path)
    with reading(path):
        objects = list(parse(path.absolute()).values())
        if len(objects) != 1:
            return None
        value = objects[0].entries()["counts"] if objects[0].r_class == "DGEList" else objects[0]
        if is_frame(value):
            table = as_table(value)[0]
            return table.set_axis(names) if (names := row_names(value)) else table
        if value.kind not in ("INT", "REAL") or len(value.shape) != 2 or not value.names_along(0):
            return None
        values = value.numbers(np.float64).reshape(value.shape[::-1]).T
        samples = value.names_along(1) or [f"sample {at + 1}" for at in range(value.shape[1])]
        return pd.DataFrame(values, value.names_along(0), samples)
