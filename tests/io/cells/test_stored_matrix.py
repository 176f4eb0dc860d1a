"""Blocks read from a file equal those of the matrix, however the file packs it."""

import os
import pickle

import h5py
import numpy as np
import pytest
from scipy import sparse

import genewinnow as gw
from genewinnow.counts.blocks import read_block
from genewinnow.io.cells.stored import StoredMatrix

DENSE = np.random.default_rng(0).poisson(0.4, (300, 40)) * (np.arange(300) % 7 > 0)[:, None]
GENES = np.ones(40, bool)
PACKINGS = [
    {},
    {"chunks": (97,)},
    {"chunks": (97,), "compression": "gzip"},
    {"chunks": (97,), "compression": "gzip", "shuffle": True},
    {"chunks": (97,), "compression": "gzip", "fletcher32": True},
    {"chunks": (97,), "compression": "lzf"},
]


def stored(path, dtype="f4", **packing):
    matrix = sparse.csr_matrix(DENSE)
    with h5py.File(path, "w") as file:
        file.create_dataset("X/data", data=matrix.data.astype(dtype), **packing)
        file.create_dataset("X/indices", data=matrix.indices, **packing)
        file["X/indptr"] = matrix.indptr
    return StoredMatrix(path, "X", DENSE.shape)


@pytest.mark.parametrize("packing", PACKINGS, ids=str)
@pytest.mark.parametrize("dtype", ["f2", ">i8", "u1"])
def test_any_cells_come_back(tmp_path, packing, dtype):
    matrix = pickle.loads(pickle.dumps(stored(tmp_path / "x.h5", dtype, **packing)))
    for cells in (range(300), range(41, 170), [3, 4, 5, 7, 150, 299], [0, 294], [7], range(1, 300, 2)):
        block = read_block(matrix, GENES, np.array(cells))
        np.testing.assert_array_equal(block.counts.toarray(), DENSE[list(cells)])


def test_a_damaged_chunk_is_an_input_error(tmp_path):
    matrix = stored(tmp_path / "x.h5", **PACKINGS[2])
    with h5py.File(matrix.path, "a") as file:
        file["X/data"].id.write_direct_chunk((97,), b"not gzip at all")
    with pytest.raises(gw.InputError, match="cannot be read"):
        read_block(StoredMatrix(matrix.path, "X", DENSE.shape), GENES, np.arange(300))


def test_a_file_that_changes_or_goes_during_a_run_is_noticed(tmp_path):
    matrix = stored(tmp_path / "x.h5")
    os.utime(matrix.path, (0, 0))
    with pytest.raises(gw.InputError, match="has changed since the run began"):
        matrix[0:5]
    matrix.path.unlink()
    with pytest.raises(gw.InputError, match="workers of a cluster must see it"):
        matrix[0:5]
