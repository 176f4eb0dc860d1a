"""A tissue with five known classes of genes, on which strategies of screening are compared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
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
_SHAPE = 2.0
_DEPTH_SPREAD = 0.15
_DONOR_SPREAD = 0.03
_CORRELATION = (0.95, -0.95, 0.0)  # of each linked pair's copula: in the first type, the second, the others
_READS_PER_COUNT = 20
_NORMAL = np.linspace(-5, 5, 401)


def discordant_ratios(count: int, rng: np.random.Generator) -> Floats:
    """Ratios of bulk to reference that are 2 to 8 times too high or too low."""
    return 2 ** (rng.uniform(1, 3, count) * rng.choice([-1, 1], count))


def whole_cells(fractions: Floats, n_cells: int) -> Ints:
    """The cells of each type in samples of `n_cells`."""
    return np.diff(np.round(np.cumsum(fractions, axis=1) * n_cells).astype(int), prepend=0)


@dataclass(frozen=True)
class ClassedTissue:
    """Mean counts in a cell (genes × types), each gene's class, and its ratio of bulk to reference.

    Counts are negative binomial. Covariance-only genes come in adjacent pairs, joined by a Gaussian copula.
    """

    means: Floats
    classes: np.ndarray
    ratio: Floats

    @classmethod
    def draw(
        cls, twins: bool, discordant: float, rng: np.random.Generator, scale: int = 20, n_types: int = 4
    ) -> ClassedTissue:
        """10 × `scale` markers, 4 × that covariance-only, 1 × perfect and 10 × noise.

        With `twins`, the first two types share all means. A `discordant` share of every class is
        measured 2 to 8 times too high or too low in the bulk, so that no class is safe to lean on. The mean
        markers among those are a class of their own.
        """
        classes = np.repeat(
            np.array([MARKER, COVARIANCE, PERFECT, NOISE], dtype=object), np.multiply(scale, [10, 4, 1, 10])
        )
        is_marker = classes == MARKER
        is_perfect = classes == PERFECT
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
        ratio[off] = discordant_ratios(len(off), rng)
        classes[off] = DISCORDANT
        for name in (COVARIANCE, PERFECT, NOISE) if discordant else ():
            members = np.flatnonzero(classes == name)
            off = rng.choice(members, round(discordant * len(members)), replace=False)
            ratio[off] = discordant_ratios(len(off), rng)
        return cls(means, classes, ratio)

    @property
    def genes(self) -> pd.Index:
        return pd.Index([f"GENE{index:04d}" for index in range(len(self.means))], dtype=object)

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(f"type{index + 1}" for index in range(self.means.shape[1]))

    def donor(self, rng: np.random.Generator) -> Floats:
        """A new donor's means."""
        return self.means * np.exp(rng.normal(0, _DONOR_SPREAD, self.means.shape))

    def _donor_cells(self, kinds: Ints, rng: np.random.Generator, donor: Floats | None) -> Ints:
        """The counts of cells of these types, from a donor with these means or else a new one."""
        linked = np.flatnonzero(self.classes == COVARIANCE)
        correlation = np.take(_CORRELATION, kinds, mode="clip")[:, None]
        normal = rng.normal(size=(len(kinds), len(linked)))
        normal[:, 1::2] = correlation * normal[:, ::2] + np.sqrt(1 - correlation**2) * normal[:, 1::2]
        bursts = rng.gamma(_SHAPE, size=(len(kinds), len(self.means)))
        bursts[:, linked] = np.interp(normal, _NORMAL, special.gammaincinv(_SHAPE, special.ndtr(_NORMAL)))
        means = self.donor(rng) if donor is None else donor
        return rng.poisson(
            means.T[kinds] * bursts / _SHAPE * np.exp(rng.normal(0, _DEPTH_SPREAD, (len(kinds), 1)))
        )

    def cells(self, n_cells: int, rng: np.random.Generator, n_donors: int = 4) -> ad.AnnData:
        """The reference of `counts`, as the public calls take it."""
        from anndata import AnnData  # slow to import

        counts = self.counts(n_cells, rng, [None] * n_donors)
        return AnnData(counts.matrix, counts.obs, counts.var)

    def counts(
        self, n_cells: int | Ints, rng: np.random.Generator, donors: Sequence[Floats | None]
    ) -> Counts:
        """A reference with about `n_cells` of every type or of each, shared evenly among the donors."""
        n_donors = len(donors)
        kinds = np.repeat(np.arange(len(self.types)), n_cells // n_donors)
        counts = np.vstack([self._donor_cells(kinds, rng, donor) for donor in donors])
        labels = {
            "donor": np.repeat([f"donor{index + 1}" for index in range(n_donors)], len(kinds)),
            "cell_type": np.tile(np.take(self.types, kinds), n_donors),
        }
        obs = pd.DataFrame(labels, pd.Index([f"cell{index}" for index in range(len(counts))], dtype=object))
        matrix = sparse.csr_matrix(counts.astype(np.int32))
        is_gene = np.ones(len(self.genes), dtype=bool)
        return Counts(matrix, obs, self.genes, is_gene, var=pd.DataFrame(index=self.genes))

    def bulk(
        self,
        fractions: Floats,
        n_cells: int,
        rng: np.random.Generator,
        donors: Sequence[Floats | None] = (None,),
    ) -> tuple[Floats, Floats]:
        """Reads (genes × samples) from `n_cells` cells each, and the fractions as rounded.

        The samples are of these donors in turn, or else each of a new one.
        """
        numbers = whole_cells(fractions, n_cells)
        sums = [
            self._donor_cells(np.repeat(np.arange(len(row)), row), rng, donor).sum(axis=0)
            for row, donor in zip(numbers, cycle(donors))
        ]
        return rng.poisson(_READS_PER_COUNT * np.array(sums) * self.ratio).T.astype(float), numbers / n_cells
