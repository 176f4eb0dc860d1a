"""Maps of the cells that came with a data set, such as a UMAP or places in a tissue."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import anndata as ad
import h5py
import numpy as np

from genewinnow.core.arrays import Floats
from genewinnow.io.cells import PathLike

_KINDS = ("umap", "t.?sne", "spatial", "")
_MOST_MAPS = 4


def read_maps(source: ad.AnnData | PathLike) -> dict[str, Floats]:
    """The entries of `obsm` with two or three columns of numbers, the usual maps first."""
    if isinstance(source, ad.AnnData):
        return _maps(source.obsm)
    if not h5py.is_hdf5(source):
        return {}
    with h5py.File(source, "r") as file:
        return _maps(file.get("obsm", {}))


def _maps(entries: Mapping[str, Any]) -> dict[str, Floats]:
    def is_map(values: Any) -> bool:
        is_array = isinstance(values, np.ndarray | h5py.Dataset) and values.dtype.kind in "iuf"
        return is_array and values.shape[1:] in ((2,), (3,))

    names = [name for name in entries if is_map(entries[name])]
    names.sort(key=lambda name: [bool(re.search(kind, name.lower())) for kind in _KINDS].index(True))
    return {name: np.asarray(entries[name][:, :2], np.float32) for name in names[:_MOST_MAPS]}
