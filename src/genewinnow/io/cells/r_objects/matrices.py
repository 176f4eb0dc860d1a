"""R's genes × cells matrices, read as cells × genes and joined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from scipy import sparse

from genewinnow.arrays import Ints
from genewinnow.errors import InputError
from genewinnow.io.cells.contents import by_rows
from genewinnow.io.cells.r_objects.values import RValue, count_rows, is_frame, open_stream

_SPARSE = ("dgCMatrix", "dgRMatrix", "dgTMatrix")


@dataclass(frozen=True)
class Piece:
    """A stored matrix, and where its genes and cells belong in its assay and its object."""

    matrix: RValue
    genes: Ints
    cells: Ints
    has_cells_in_rows: bool = False


def is_matrix(value: RValue) -> bool:
    """Whether this is a matrix or a table of numbers, held in the file itself."""
    if value.kind == "VEC" and is_frame(value):
        return all(column.kind in ("INT", "REAL") and not column.r_class for column in value.elements())
    is_dense = value.kind in ("INT", "REAL") or value.r_class == "dgeMatrix"
    return len(value.shape) == 2 and (is_dense or value.r_class in _SPARSE)


def shape_of(matrix: RValue) -> tuple[int, ...]:
    return (count_rows(matrix), len(matrix.elements())) if is_frame(matrix) else matrix.shape


def read_pieces(name: str, pieces: Sequence[Piece], n_cells: int, genes: Ints) -> Any:
    """One matrix on these genes of the assay. What no piece covers is zero."""
    for piece in pieces:
        _check(name, piece)
    _require_shared_genes(name, pieces)
    cells = np.concatenate([piece.cells for piece in pieces])
    is_in_order = np.array_equal(cells, np.arange(n_cells))
    with open_stream(pieces[0].matrix.path) as stream:
        if is_in_order and len(pieces) == 1 and np.array_equal(pieces[0].genes, genes):
            return _read(pieces[0], stream)
        blocks = [_on_genes(_read(piece, stream), piece.genes, genes) for piece in pieces]
    joined = sparse.vstack([*blocks, sparse.csr_matrix((1, len(genes)), dtype=np.float32)], format="csr")
    del blocks
    rows = np.full(n_cells, len(cells))  # the empty row
    rows[cells] = np.arange(len(cells))
    return joined[rows]


def _read(piece: Piece, stream: IO[bytes]) -> Any:
    matrix = _transposed(piece.matrix, stream)
    return by_rows(matrix.T if piece.has_cells_in_rows else matrix)


def _on_genes(matrix: Any, held: Ints, genes: Ints) -> sparse.csr_matrix:
    block = sparse.csr_matrix(matrix)
    columns = np.searchsorted(genes, held).astype(block.indices.dtype)
    return sparse.csr_matrix((block.data, columns[block.indices], block.indptr), (block.shape[0], len(genes)))


def _require_shared_genes(name: str, pieces: Sequence[Piece]) -> None:
    """Zeros stand in for a few genes filtered out of a part, but not for genes under other names."""
    most = max((piece.genes for piece in pieces), key=len)
    if any(2 * np.isin(piece.genes, most).sum() < len(piece.genes) for piece in pieces):
        raise InputError(
            f"The parts of '{name}' in '{pieces[0].matrix.path}' have few genes in common. In R, name "
            "the genes alike in all of them, by symbol or by id, and save the object again."
        )


def _check(name: str, piece: Piece) -> None:
    matrix = piece.matrix
    if not is_matrix(matrix):
        kind = matrix.r_class or "matrix of something other than numbers"
        if "BPCells" in matrix.slot("class", "package").names():
            raise InputError(
                f"'{name}' is a BPCells matrix, whose counts are not in '{matrix.path}' itself. In R, run "
                "object <- JoinLayers(object); object[['RNA']]$counts <- as(object[['RNA']]$counts, "
                "'dgCMatrix'), and save the object again."
            )
        where = ", whose counts R fetches or computes on demand" if matrix.slot("seed") else ""
        raise InputError(
            f"'{name}' in '{matrix.path}' is a {kind}{where}. In R, turn it into a sparse matrix, as in "
            "counts(object) <- as(counts(object), 'dgCMatrix'), and save the object again."
        )
    shape = shape_of(matrix)[:: -1 if piece.has_cells_in_rows else 1]
    if shape != (len(piece.genes), len(piece.cells)):
        raise InputError(
            f"'{name}' in '{matrix.path}' is {shape[0]} × {shape[1]}, but the object names "
            f"{len(piece.genes)} genes and {len(piece.cells)} cells for it. Check it in R with validObject."
        )


def _transposed(matrix: RValue, stream: IO[bytes]) -> Any:
    """R stores by columns, so its genes × cells are our cells × genes as they lie."""
    shape = shape_of(matrix)[::-1]

    def slot(name: str, dtype: Any = np.int32) -> np.ndarray:
        return matrix.slot(name).numbers(dtype, stream)

    try:
        if is_frame(matrix):
            return np.stack([cell.numbers(np.float32, stream) for cell in matrix.elements()])
        if matrix.r_class not in _SPARSE:
            return (matrix.slot("x") or matrix).numbers(np.float32, stream).reshape(shape)
        if matrix.r_class == "dgTMatrix":
            genes = slot("i")
            cells = slot("j")
            return sparse.csr_matrix((slot("x", np.float32), (cells, genes)), shape)
        build, index = (sparse.csr_matrix, "i") if matrix.r_class == "dgCMatrix" else (sparse.csc_matrix, "j")
        indices = slot(index)
        built = build((slot("x", np.float32), indices, slot("p")), shape)
        built.check_format()
        return built
    except ValueError as error:
        raise InputError(f"A matrix in '{matrix.path}' is damaged ({error}). Save it again.") from error
