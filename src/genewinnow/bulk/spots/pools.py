"""Genes that the types share alike, summed into pools.

The likelihood depends on a gene only through how the types share it. So such genes can be added up with
little loss, and a spot costs one pass over its counts however many steps its fit takes. What they
differ by within a pool is small, so the likelihood of that is taken as normal: it needs one score a type.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask, kernel
from genewinnow.bulk.spots import calibration
from genewinnow.counts.blocks import Block

_FEWEST_POOLS = 48
_MOST_POOLS = 320
_ROUNDS = 3
_LANES = 4


@dataclass(frozen=True)
class Pools:
    """For each gene of the spots, its `pool`, its `weight` (0 if it is not used) and its `scores`."""

    pool: Ints
    weight: Floats
    scores: Floats  # genes × types, and zeros up to a width that vectorises
    profiles: Floats  # types × pools: the weighted counts that one count of a type gives
    within: Floats  # types × types: the information that one count has in the scores

    def of(self, block: Block) -> Floats:
        """For each spot, the pools' weighted counts and then the sums of the scores."""
        matrix = block.counts
        pooled = np.zeros((len(block.cells), self.profiles.shape[1] + self.scores.shape[1]), np.float32)
        _add_up(matrix.data, matrix.indices, matrix.indptr, self.pool, self.weight, self.scores, pooled)
        return pooled


def make_pools(profiles: Floats, weights: Floats, tissue: Floats, row: Ints, used: Mask) -> Pools:
    """`row` says where each of the spots' genes that is `used` stands in `profiles` and `weights`."""
    n_types = len(tissue)
    profiles = profiles * weights[:, None]
    usual = profiles @ (tissue + 1 / n_types) / 2
    pool = pool_genes(profiles, usual)
    pooled = np.array([np.bincount(pool, column) for column in profiles.T])
    scores = profiles / usual[:, None] - (pooled / np.bincount(pool, usual)).T[pool]
    pools = Pools(
        pool=np.zeros(len(used), np.uint16),
        weight=np.zeros(len(used), np.float32),
        scores=np.zeros((len(used), -(-n_types // _LANES) * _LANES), np.float32),
        profiles=pooled.astype(np.float32),
        within=scores.T @ (usual[:, None] * scores),
    )
    pools.pool[used] = pool[row]
    pools.weight[used] = weights[row]
    pools.scores[used, :n_types] = (weights[:, None] * scores)[row]
    return pools


def pool_genes(profiles: Floats, masses: Floats) -> Ints:
    """Each gene's pool, by k-means on the roots of its shares. Genes count by their `masses`."""
    n_genes, n_types = profiles.shape
    n_pools = int(np.clip(calibration.POOLS_PER_TYPE * n_types, _FEWEST_POOLS, _MOST_POOLS))
    if n_genes <= n_pools:
        return np.arange(n_genes)
    points = np.sqrt(profiles / profiles.sum(axis=1, keepdims=True)).astype(np.float32)
    # The first pools follow each type's genes from flat to specific, and are alike in information.
    top = points.argmax(axis=1)
    order = np.lexsort((points.max(axis=1), top))
    worth = np.sqrt(masses * points.var(axis=1) + 1e-30)[order]
    pool = np.empty(n_genes, int)
    pool[order] = (np.cumsum(worth) - worth) / worth.sum() * n_pools
    for _ in range(_ROUNDS):
        centres = np.column_stack([np.bincount(pool, masses * column) for column in points.T])
        centres = centres[centres.any(axis=1)]
        centres = centres / np.linalg.norm(centres, axis=1, keepdims=True)
        pool = (points @ centres.T.astype(np.float32)).argmax(axis=1)
    return np.unique(pool, return_inverse=True)[1]


@kernel
def _add_up(
    data: Floats, indices: Ints, indptr: Ints, pool: Ints, weight: Floats, scores: Floats, pooled: Floats
) -> None:
    width = scores.shape[1]
    n_pools = pooled.shape[1] - width
    for spot in range(len(pooled)):
        row = pooled[spot]
        start, stop = np.uint64(indptr[spot]), np.uint64(indptr[spot + 1])
        for at in range(start, stop):
            gene = np.uint32(indices[at])
            row[pool[gene]] += data[at] * weight[gene]
        for first in range(0, width, _LANES):
            # Sums with names of their own stay in registers.
            one = two = three = four = np.float32(0)
            for at in range(start, stop):
                of_gene = scores[np.uint32(indices[at])]
                one += data[at] * of_gene[np.uint32(first)]
                two += data[at] * of_gene[np.uint32(first + 1)]
                three += data[at] * of_gene[np.uint32(first + 2)]
                four += data[at] * of_gene[np.uint32(first + 3)]
            row[n_pools + first : n_pools + first + _LANES] = (one, two, three, four)
