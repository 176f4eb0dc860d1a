"""Design matrices: which rows share a donor, which columns are redundant, and what can be estimated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.cached import cached_property

_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Design:
    """A matrix of full rank, rows × columns, and each row's donor (0, 1, 2 ... in sorted order)."""

    matrix: Floats
    donor: Ints

    @property
    def n_donors(self) -> int:
        return int(self.donor[-1]) + 1

    @cached_property
    def repeated(self) -> bool:
        """Whether any donor has several rows."""
        return self.n_donors < len(self.donor)

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """Each pair of rows of one donor once, the later one first, and each row with itself."""
        first = np.repeat(np.arange(len(self.donor)), self.place + 1)
        return first, first - (np.cumsum(self.place + 1)[first] - 1 - np.arange(len(first)))

    @cached_property
    def pair_products(self) -> Floats:
        """The matrix that turns a packed symmetric S into xᵀSy, for the rows x and y of those pairs."""
        first, second = (self.matrix[rows] for rows in self.pairs)
        high, low = self.triangle
        return first[:, high] * second[:, low] + (high != low) * first[:, low] * second[:, high]

    @cached_property
    def place(self) -> Ints:
        """Each row's position among its donor's rows."""
        return np.arange(len(self.donor)) - np.searchsorted(self.donor, self.donor)

    @cached_property
    def _membership(self) -> sparse.csr_matrix:
        return membership(self.donor)

    @cached_property
    def triangle(self) -> tuple[Ints, Ints]:
        """Each pair of columns once, the later one first."""
        high, low = np.nonzero(np.tri(self.matrix.shape[1], dtype=bool))
        return high, low

    @cached_property
    def products(self) -> Floats:
        """Each row's products of those pairs."""
        high, low = self.triangle
        return self.matrix[:, high] * self.matrix[:, low]

    @cached_property
    def columns_by_donor(self) -> sparse.csr_matrix:
        """The matrix whose product sums each column's multiples by donor, (columns × donors) × rows."""
        row, column = np.nonzero(self.matrix)
        places = (column * self.n_donors + self.donor[row], row)
        shape = (self.matrix.shape[1] * self.n_donors, len(self.donor))
        return sparse.csr_matrix((self.matrix[row, column], places), shape)

    def by_donor(self, values: Floats) -> Floats:
        """Sum rows donor by donor."""
        return self._membership @ values if self.repeated else values


def membership(group: Ints, weights: Floats | None = None) -> sparse.csr_matrix:
    """The groups × members matrix whose product sums members by group."""
    values = np.ones(len(group)) if weights is None else weights
    shape = len(np.bincount(group)), len(group)
    return sparse.csc_matrix((values, group, np.arange(len(group) + 1)), shape).tocsr()


def independent_columns(matrix: Floats) -> Mask:
    """Mark each column that the columns before it do not span."""
    basis = np.empty((min(matrix.shape), len(matrix)))
    keep = np.zeros(matrix.shape[1], dtype=bool)
    rank = 0
    for index, column in enumerate(matrix.T.astype(float)):
        rest = column - (basis[:rank] @ column) @ basis[:rank]
        rest -= (basis[:rank] @ rest) @ basis[:rank]
        if (square := rest @ rest) > _TOLERANCE**2 * (column @ column):
            basis[rank] = rest / np.sqrt(square)
            keep[index] = True
            rank += 1
    return keep


def is_estimable(matrix: Floats, contrasts: Floats) -> bool:
    """Whether each row of `contrasts` has one value, however redundant columns share their effect."""
    norms = np.linalg.norm(matrix, axis=0)
    norms[norms == 0] = 1
    _, strength, directions = np.linalg.svd(matrix / norms, full_matrices=False)
    seen = directions[strength > _TOLERANCE]
    wanted = contrasts / norms
    unseen = np.linalg.norm(wanted - wanted @ seen.T @ seen, axis=1)
    return bool(np.all(unseen <= 100 * _TOLERANCE * np.linalg.norm(wanted, axis=1)))
