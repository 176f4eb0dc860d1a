"""Grouping rows by their labels. A design's tables are small, and a `groupby` costs more than its work."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints


def combinations(*keys: Any, sort: bool = False) -> Ints:
    """A number for each distinct combination of the keys: in the order of the rows, or else sorted."""
    group = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        codes, labels = pd.factorize(key, sort=sort, use_na_sentinel=False)
        group = pd.factorize(group * len(labels) + codes, sort=sort)[0]
    return group


def distinct_in_groups(group: Ints, labels: Any) -> Ints:
    """How many different labels each group has."""
    firsts = np.unique(combinations(group, labels), return_index=True)[1]
    return np.bincount(group[firsts])
