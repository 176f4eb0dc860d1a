"""Drawing a bounded sample of cells."""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Ints


def draw_evenly(group: Ints, most: int, rng: np.random.Generator) -> Ints:
    """Positions of at most `most` cells, as evenly shared among the groups as their sizes allow."""
    if len(group) <= most:
        return np.arange(len(group))
    order = np.lexsort((rng.random(len(group)), group))
    turn = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return np.sort(order[np.argsort(turn, kind="stable")[:most]])
