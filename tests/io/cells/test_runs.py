"""Runs of rows are the same from every kind of matrix."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

from genewinnow.counts.blocks import read_dense, read_runs
from genewinnow.io.cells.stored import open_matrix

COUNTS = np.random.default_rng(0).poisson(0.7, (60, 25)).astype(np.float32)
COUNTS[30:36] = 0


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("place", ["memory", "plain", "gzip", "zarr"])
def test_runs_may_overlap_or_be_empty(layout, place, tmp_path):
    matrix, path = layout(COUNTS), tmp_path / "cells"
    if place == "zarr":
        ad.AnnData(matrix).write_zarr(path)
    elif place != "memory":
        ad.AnnData(matrix).write_h5ad(path, compression="gzip" if place == "gzip" else None)
    if place != "memory":
        matrix = open_matrix(path, "X", COUNTS.shape)
    for starts in ([0, 2, 31, 56], [30, 32], [31]):
        expected = np.vstack([COUNTS[start : start + 4] for start in starts])
        np.testing.assert_array_equal(read_runs(matrix, np.array(starts), 4).toarray(), expected)
    np.testing.assert_array_equal(read_dense(matrix, 28, 40), COUNTS[28:40])
