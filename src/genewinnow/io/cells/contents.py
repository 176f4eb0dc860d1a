"""What the reader of each format hands over."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import as_floats
from genewinnow.errors import plural
from genewinnow.io.sources import PathLike

if TYPE_CHECKING:
    import anndata as ad

CellSource: TypeAlias = "ad.AnnData | PathLike | Sequence[ad.AnnData | PathLike]"
GENE = "Gene Expression"  # as a feature's type
_MAP_KINDS = ("umap", "t.?sne", "spatial", "")
_MOST_MAPS = 4


@dataclass(frozen=True)
class LeftOut:
    """A note that counts, so that those of several files can be added up."""

    count: int
    noun: str
    why: str

    def __str__(self) -> str:
        return f"Left out {plural(self.count, self.noun)} {self.why}."


@dataclass(frozen=True)
class Contents:
    """A data set's cell table, and its matrices by name, each opened only when asked for.

    A matrix is cells × genes and slices by rows. `read_var` gives the gene table of the matrix named.
    `maps` gives the places of the cells in a UMAP, a tissue and the like, as `choose_maps` picks them.
    `aliases` are names among `matrices` that stand for another one.
    `find_unlisted` gives the genes of a matrix that some of the parts that it was joined from do not list.
    """

    matrices: Mapping[str, Callable[[], Any]]
    obs: pd.DataFrame
    read_var: Callable[[str], pd.DataFrame]
    notes: tuple[str | LeftOut, ...] = ()
    maps: Callable[[], Mapping[str, Floats]] = dict
    aliases: Mapping[str, str] = field(default_factory=dict)
    find_unlisted: Callable[[str], Ints] = field(default=lambda _: np.zeros(0, dtype=int))


def is_anndata(source: object) -> TypeGuard[ad.AnnData]:
    """Importing anndata takes longer than many commands, and whoever holds an AnnData has done it."""
    return "anndata" in sys.modules and isinstance(source, sys.modules["anndata"].AnnData)


def choose_maps(entries: Mapping[str, Any]) -> dict[str, Floats]:
    """The arrays, in memory or on disk, that have two or three columns of numbers. Usual maps come first."""

    def is_map(values: Any) -> bool:
        is_numeric = getattr(getattr(values, "dtype", None), "kind", "O") in "iuf"
        return is_numeric and not sparse.issparse(values) and tuple(values.shape[1:]) in ((2,), (3,))

    names = [name for name in entries if is_map(entries[name])]
    names.sort(key=lambda name: [bool(re.search(kind, name.lower())) for kind in _MAP_KINDS].index(True))
    return {name: np.asarray(entries[name][:, :2], np.float32) for name in names[:_MOST_MAPS]}


def by_rows(matrix: Any) -> Any:
    """Convert, once, a matrix that cannot be sliced by rows cheaply."""
    if (anndata := sys.modules.get("anndata")) and isinstance(matrix, anndata.abc.CSCDataset):
        matrix = matrix.to_memory()
    if sparse.issparse(matrix) and matrix.format != "csr":
        if matrix.format == "coo":  # repeated entries are added up, which must not overflow a small type
            matrix = sparse.coo_matrix((as_floats(matrix.data), matrix.coords), matrix.shape)
        return matrix.tocsr()
    return matrix
