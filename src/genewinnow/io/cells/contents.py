"""What the reader of each format hands over."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

PathLike = str | os.PathLike[str]
CellSource: TypeAlias = ad.AnnData | PathLike


@dataclass(frozen=True)
class Contents:
    """A data set's cell table, and its matrices by name, each opened only when asked for.

    A matrix is cells × genes and slices by rows. `read_var` gives the gene table of the matrix named.
    """

    matrices: Mapping[str, Callable[[], Any]]
    obs: pd.DataFrame
    read_var: Callable[[str], pd.DataFrame]
    notes: tuple[str, ...] = ()


def by_rows(matrix: Any) -> Any:
    """Convert, once, a matrix that cannot be sliced by rows cheaply."""
    if isinstance(matrix, ad.abc.CSCDataset):
        matrix = matrix.to_memory()
    if sparse.issparse(matrix) and matrix.format != "csr":
        # Repeated entries of a COO matrix are added up, which must not overflow a small type.
        return (matrix.astype(np.float32) if matrix.format == "coo" else matrix).tocsr()
    return matrix
