"""Many small positive definite systems at once. The last axis counts them, and vectorises.

A matrix is packed as its lower triangle, row by row.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from genewinnow.arrays import Floats, Ints, kernel

_VALUES_PER_SWEEP = 4000  # which stay in the first cache
_LANES = 32


def packed_size(size: int) -> int:
    return size * (size + 1) // 2


@cache
def packed_places(size: int) -> Ints:
    """Where each entry of a matrix is packed, size × size."""
    high = np.maximum.outer(np.arange(size), np.arange(size))
    return high * (high + 1) // 2 + np.minimum.outer(np.arange(size), np.arange(size))


def solve_each(systems: Floats, size: int) -> None:
    """`systems` has packed matrices, and below them right-hand sides. They become inverses and solutions."""
    width = _LANES * max(_VALUES_PER_SWEEP // (_LANES * len(systems)), 2)
    work = np.empty((len(systems), width))
    _sweep(systems, packed_places(size + 1), work, np.empty((size + 1, width)))


@kernel
def _sweep(systems: Floats, places: Ints, work: Floats, column: Floats) -> None:
    """The sweep operator, with the right-hand side as a last row that is never a pivot."""
    size = len(places) - 1
    for begin in range(0, systems.shape[1], work.shape[1]):
        width = min(work.shape[1], systems.shape[1] - begin)
        for entry in range(len(systems)):
            source = systems[entry, begin:]
            for g in range(width):
                work[entry, g] = source[g]
        for pivot in range(size):
            diagonal = work[places[pivot, pivot]]
            for g in range(width):
                diagonal[g] = 1 / diagonal[g]
            for i in range(size + 1):
                if i != pivot:
                    crossing = work[places[i, pivot]]
                    for g in range(width):
                        column[i, g] = crossing[g]
                        crossing[g] *= diagonal[g]
            for i in range(size + 1):
                for j in range(min(i + 1, size)):
                    if i != pivot and j != pivot:
                        target = work[places[i, j]]
                        crossing = work[places[j, pivot]]
                        for g in range(width):
                            target[g] -= column[i, g] * crossing[g]
            for g in range(width):
                diagonal[g] = -diagonal[g]
        for entry in range(len(systems)):
            target = systems[entry, begin:]
            sign = -1 if entry < places[size, 0] else 1
            for g in range(width):
                target[g] = sign * work[entry, g]
