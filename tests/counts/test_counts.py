import numpy as np
import pytest
from scipy import sparse
from support import as_counts

from genewinnow import InputError
from genewinnow.counts.blocks import read_rows


def test_blocks_hold_just_the_chosen_cells_in_order():
    matrix, chosen = np.arange(300).reshape(100, 3), np.array([0, 3, 4, 50, 99])
    blocks = list(as_counts(sparse.csr_matrix(matrix), 10).map_blocks(lambda block: block, chosen))
    assert [block.cells.tolist() for block in blocks] == [[0, 3, 4], [50], [99]]
    np.testing.assert_array_equal(sparse.vstack([block.counts for block in blocks]).toarray(), matrix[chosen])


def test_blocks_are_canonical_and_small_types_do_not_overflow():
    matrix = sparse.csr_matrix((np.uint8([200, 0, 5, 200]), [2, 1, 0, 2], [0, 4]), (1, 3))
    [block] = as_counts(matrix).map_blocks(lambda block: block.counts)
    assert (block.data.tolist(), block.indices.tolist()) == ([5, 400], [0, 2])
    assert matrix.indices.tolist() == [2, 1, 0, 2]


def test_rows_that_a_lazy_matrix_hands_out_are_not_changed():
    chunk = sparse.csr_matrix(([1, 2], [1, 0], [0, 2]), (1, 2))

    class Lazy:
        def __getitem__(self, rows):
            return self

        def compute(self):
            return chunk

    assert read_rows(Lazy(), 0, 1).toarray().tolist() == [[2, 1]]
    assert chunk.toarray().tolist() == [[2, 1]]


def test_an_index_beyond_the_genes_is_refused():
    matrix = sparse.csr_matrix(np.ones((2, 2)))
    matrix.indices[-1] = 2
    with pytest.raises(InputError, match="damaged"):
        read_rows(matrix, 0, 2)
