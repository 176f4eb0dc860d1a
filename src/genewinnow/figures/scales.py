"""Scales that the figures and reports of several commands share."""

from __future__ import annotations

from typing import Any

import numpy as np

from genewinnow.arrays import Floats


def minus_log10(pvalues: Any) -> Floats:
    """−log10, which is infinite at 0."""
    with np.errstate(divide="ignore"):
        return np.abs(np.log10(np.asarray(pvalues, dtype=float)))
