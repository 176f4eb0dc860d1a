"""A tissue with five known classes of genes, on which strategies of screening are compared."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse, special

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.counts import Counts

if TYPE_CHECKING:
    import anndata as ad

MARKER, COVARIANCE, PERFECT, DISCORDANT, NOISE = GENE_CLASSES = (
    "mean marker",
    "covariance only",
    "perfect marker",
    "platform-discordant",
    "noise",
)
TYPES = ("type1", "type2", "type3", "type4")
_SHAPE = 2.0
_DEPTH_SPREAD = 0.15
_DONOR_SPREAD = 0.03
_CORRELATION = (0.95, -0.95, 0.0, 0.0)  # of each linked pair's copula, by type
_READS_PER_COUNT = 20
_NORMAL = np.linspace(-5, 5, 401)


@dataclass(frozen=True)
class ClassedTissue:
    """Mean counts in a cell (genes × types), each gene's class, and its ratio of bulk to reference.

    Counts are negative binomial. Covariance-only genes come in adjacent pairs, joined by a Gaussian copula.
    """

    means: Floats
    classes: np.ndarray
    ratio: Floats

    @classmethod
    def draw(cls, twins: bool, discordant: float, rng: np.random.Generator, scale: int = 20) -> ClassedTissue:
        """10 × `scale` markers, 4 × that covariance-only, 1 × perfect and 10 × noise.

        With `twins`, the first two types share all means. A `discordant` share of the markers is
        measured 2 to 8 times too high or too low in the bulk.
        """
        classes = np.repeat(
            np.array([MARKER, COVARIANCE, PERFECT, NOISE], dtype=object), np.multiply(scale, [10, 4, 1, 10])
        )
        is_marker = classes == MARKER
        is_perfect = classes == PERFECT
        n_types = len(TYPES)
        level = np.where(
            classes == COVARIANCE, rng.normal(2.8, 0.3, len(classes)), rng.normal(1.2, 0.7, len(classes))
        )
        logs = (
            rng.normal(size=(len(classes), n_types))
            * (rng.uniform(0.1, 1.2, len(classes)) * is_marker)[:, None]
        )
        means = np.exp(level[:, None] + logs)
        owners = np.resize(np.arange(2 * twins, n_types), is_perfect.sum())
        means[is_perfect] *= owners[:, None] == np.arange(n_types)
        if twins:
            means[:, 1] = means[:, 0]
        # With equal totals, a gene of equal means also has an equal share of every type's RNA.
        totals = means[is_marker | is_perfect].sum(axis=0)
        means[is_marker | is_perfect] *= totals.mean() / totals
        off = rng.permutation(np.flatnonzero(is_marker))[: round(discordant * is_marker.sum())]
        ratio = np.ones(len(classes))
        ratio[off] = 2 ** (rng.uniform(1, 3, len(off)) * rng.choice([-1, 1], len(off)))
        classes[off] = DISCORDANT
        return cls(means, classes, ratio)

    @property
    def genes(self) -> pd.Index:
        return pd.Index([f"GENE{index:04d}" for index in range(len(self.means))], dtype=object)

    def _donor_cells(self, kinds: Ints, rng: np.random.Generator) -> Ints:
        """The counts of one new donor's cells, of these types."""
        linked = np.flatnonzero(self.classes == COVARIANCE)
        correlation = np.take(_CORRELATION, kinds)[:, None]
        normal = rng.normal(size=(len(kinds), len(linked)))
        normal[:, 1::2] = correlation * normal[:, ::2] + np.sqrt(1 - correlation**2) * normal[:, 1::2]
        bursts = rng.gamma(_SHAPE, size=(len(kinds), len(self.means)))
        bursts[:, linked] = np.interp(normal, _NORMAL, special.gammaincinv(_SHAPE, special.ndtr(_NORMAL)))
        means = self.means * np.exp(rng.normal(0, _DONOR_SPREAD, self.means.shape))
        return rng.poisson(
            means.T[kinds] * bursts / _SHAPE * np.exp(rng.normal(0, _DEPTH_SPREAD, (len(kinds), 1)))
        )

    def cells(self, n_cells: int, rng: np.random.Generator, n_donors: int = 4) -> ad.AnnData:
        """The reference of `counts`, as the public calls take it."""
        from anndata import AnnData  # slow to import

        counts = self.counts(n_cells, rng, n_donors)
        return AnnData(counts.matrix, counts.obs, counts.var)

    def counts(self, n_cells: int, rng: np.random.Generator, n_donors: int = 4) -> Counts:
        """A reference with about `n_cells` of each type, shared evenly among the donors."""
        kinds = np.repeat(np.arange(len(TYPES)), n_cells // n_donors)
        counts = np.vstack([self._donor_cells(kinds, rng) for _ in range(n_donors)])
        labels = {
            "donor": np.repeat([f"donor{index + 1}" for index in range(n_donors)], len(kinds)),
            "cell_type": np.tile(np.take(TYPES, kinds), n_donors),
        }
        obs = pd.DataFrame(labels, pd.Index([f"cell{index}" for index in range(len(counts))], dtype=object))
        matrix = sparse.csr_matrix(counts.astype(np.int32))
        is_gene = np.ones(len(self.genes), dtype=bool)
        return Counts(matrix, obs, self.genes, is_gene, var=pd.DataFrame(index=self.genes))

    def bulk(self, fractions: Floats, n_cells: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Reads (genes × samples) from `n_cells` cells of a new donor each, and the fractions as rounded."""
        numbers = np.diff(np.round(np.cumsum(fractions, axis=1) * n_cells).astype(int), prepend=0)
        sums = [self._donor_cells(np.repeat(np.arange(len(TYPES)), row), rng).sum(axis=0) for row in numbers]
        return rng.poisson(_READS_PER_COUNT * np.array(sums) * self.ratio).T.astype(float), numbers / n_cells
