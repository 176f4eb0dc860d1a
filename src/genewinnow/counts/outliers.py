"""Cells with so many counts that sums over cells would be theirs alone."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.errors import listing

_DEEP_QUANTILE = 0.95
_TOO_DEEP = 20  # the deepest of real cells have about 5 times a deep one's counts


def deep_total(depth: Floats) -> float:
    """The counts of a deep but ordinary cell."""
    return float(np.quantile(depth[depth > 0], _DEEP_QUANTILE, method="lower")) if depth.any() else 0.0


def find_outlier_cells(depth: Floats, group: Ints, times: float = _TOO_DEEP) -> Ints:
    """Cells with `times` the counts of a deep cell, and of their own group's median cell."""
    suspects = np.flatnonzero(depth > times * deep_total(depth))
    peers = np.isin(group, group[suspects]) & (depth > 0)
    usual = pd.Series(depth[peers]).groupby(group[peers]).quantile(0.5, interpolation="lower")
    return suspects[depth[suspects] > times * usual[group[suspects]].to_numpy()]


def why_outliers(names: pd.Index) -> str:
    """The reason for dropping the cells of these names."""
    return f"with over {_TOO_DEEP} times the counts of deep cells ({listing(names, 3)})"
