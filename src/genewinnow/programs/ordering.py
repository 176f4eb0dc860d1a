"""An order of cells and genes that comes from their counts, and not from the file.

The search makes many choices by comparing numbers. Ties, and sums that round differently in another
order, would send it down another path.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.counts.sampling import draw_evenly
from genewinnow.running.threads import parallel_map

_TILE = 512  # cells, and genes


def draw_by_name(names: pd.Index, group: Ints, most: int) -> Ints:
    """As `draw_evenly`, but the same cells in any order of them."""
    if len(group) <= most:
        return np.arange(len(group))
    keys = pd.util.hash_array(np.asarray(names, object), categorize=False)
    order = np.argsort(keys, kind="stable")
    return np.sort(order[draw_evenly(pd.factorize(group[order])[0], most, np.random.default_rng(0))])


def content_keys(blocks: list[sparse.csr_matrix]) -> tuple[Ints, Ints]:
    """A hash of each cell's counts and of each gene's, which no reordering of either changes."""
    cells = [np.zeros(block.shape[0], np.uint64) for block in blocks]
    genes = np.zeros(blocks[0].shape[1], np.uint64)

    def hash_block(former: Ints, at: int) -> Ints:
        block = blocks[at]
        bits = block.data.astype(np.float32, copy=False).view(np.uint32)
        of_genes = np.zeros_like(former)
        _add_hashes(bits, block.indices, block.indptr, former, cells[at], of_genes)
        return of_genes

    for _ in range(2):  # the second round tells apart cells that have the same counts on other genes
        genes = sum(parallel_map(partial(hash_block, genes), range(len(blocks))), genes)
    return np.concatenate(cells), genes


@kernel
def _add_hashes(bits: Floats, indices: Ints, indptr: Ints, former: Ints, cells: Ints, genes: Ints) -> None:
    odd = np.uint64(0x9E3779B97F4A7C15)
    shift = np.uint64(29)
    for cell in range(len(cells)):
        start, stop = np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])
        key = np.uint64(0)
        for at in range(start, stop):
            mixed = (former[np.uint32(indices[at])] + np.uint64(bits[at])) * odd
            key += (mixed ^ (mixed >> shift)) * odd
        cells[cell] = key
        for at in range(start, stop):
            mixed = (key + np.uint64(bits[at])) * odd
            genes[np.uint32(indices[at])] += (mixed ^ (mixed >> shift)) * odd


def by_gene(blocks: list[sparse.csr_matrix], order: Ints) -> sparse.csr_matrix:
    """Genes × cells, with the blocks' cells in this order. SciPy would copy thrice, and miss the cache."""
    n_genes = blocks[0].shape[1]
    entries = np.array(list(parallel_map(lambda own: np.bincount(own.indices, minlength=n_genes), blocks)))
    indptr = np.append(0, entries.sum(axis=0)).cumsum()
    data = np.empty(indptr[-1], np.float32)
    indices = np.empty(indptr[-1], np.int32)
    filled = (indptr[:-1] + entries.cumsum(axis=0) - entries).astype(np.uint64)  # where each block begins
    places = np.split(np.argsort(order), np.cumsum([block.shape[0] for block in blocks])[:-1])

    def move(at: int) -> None:
        block = blocks[at]
        read = block.indptr[:-1].astype(np.uint64)
        _transpose(block.data, block.indices, block.indptr, read, places[at], filled[at], data, indices)

    list(parallel_map(move, range(len(blocks))))
    return sparse.csr_matrix((data, indices, indptr), (n_genes, len(order)))


@kernel
def _transpose(
    values: Floats,
    genes: Ints,
    starts: Ints,
    read: Ints,
    place: Ints,
    filled: Ints,
    data: Floats,
    indices: Ints,
) -> None:
    one = np.uint64(1)
    for first_cell in range(0, len(place), _TILE):
        for first_gene in range(0, len(filled), _TILE):
            for cell in range(first_cell, min(first_cell + _TILE, len(place))):
                at, stop = read[cell], np.uint64(starts[cell + 1])
                while at < stop and genes[at] < first_gene + _TILE:
                    row = np.uint32(genes[at])
                    data[filled[row]] = values[at]
                    indices[filled[row]] = place[cell]
                    filled[row] += one
                    at += one
                read[cell] = at
