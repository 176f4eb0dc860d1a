"""Checks that a table holds amounts on a linear scale."""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Floats

_HIGHEST_LOG = 30  # log2 of a billion reads


def looks_logged(values: Floats) -> bool:
    """Logs are small, fractional and even. Linear amounts as small as that are dominated by a few genes."""
    if not 1 < values.max(initial=0) <= _HIGHEST_LOG:
        return False
    held = values[values > 0]
    totals = values.sum(axis=0)
    are_percentages = np.allclose(totals[totals > 0], 100, rtol=0.005)
    if are_percentages or np.mean(held != np.round(held)) < 0.5:
        return False
    return bool(held.std() < 2 * held.mean())


def logged_among_linear(values: Floats) -> list[int]:
    """The samples that are logged though others are not. A failed library is small too, but sparse."""
    is_small = values.max(axis=0) <= _HIGHEST_LOG
    if is_small.all() or not is_small.any():
        return []
    detected = np.count_nonzero(values, axis=0)
    suspects = np.flatnonzero(is_small & (2 * detected >= np.median(detected[~is_small])))
    return [at for at in suspects.tolist() if looks_logged(values[:, [at]])]
