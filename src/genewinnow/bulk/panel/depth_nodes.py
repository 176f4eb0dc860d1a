"""Summing a smooth function of depth over many cells, from its values at a few depths."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from genewinnow.arrays import Floats


@dataclass(frozen=True)
class DepthNodes:
    """`count` Chebyshev nodes for log depths that lie within `reach` of `middle`."""

    middle: float
    reach: float
    count: int

    @classmethod
    def spanning(cls, depth: Floats, count: int, more_per_reach: int = 0) -> DepthNodes:
        logs = np.log(depth)
        reach = max(np.ptp(logs) / 2, 1e-3)
        return cls((logs.max() + logs.min()) / 2, reach, count + int(more_per_reach * reach))

    @property
    def depths(self) -> Floats:
        return np.exp(self.middle + self.reach * chebyshev.chebpts1(self.count))

    def basis(self, depth: Floats) -> Floats:
        """Cells × polynomials."""
        return chebyshev.chebvander((np.log(depth) - self.middle) / self.reach, self.count - 1)

    def weights(self, summed_basis: Floats) -> Floats:
        """Turn sums of `basis` over cells into the weights of the values at `depths`."""
        at_nodes = chebyshev.chebvander(chebyshev.chebpts1(self.count), self.count - 1)
        return summed_basis @ np.linalg.inv(at_nodes)
