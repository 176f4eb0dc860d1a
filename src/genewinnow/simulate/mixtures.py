"""Tissues of several cell types: single cells of some donors, and bulk samples of others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats

if TYPE_CHECKING:
    import anndata as ad


@dataclass(frozen=True)
class Tissue:
    """A tissue of several cell types, from which single cells and bulk samples are drawn.

    Parameters
    ----------
    means : DataFrame
        Each type's mean counts in a cell, genes × types.
    donor_spread : float, default 0.15
        The standard deviation of log expression between donors.
    rna_spread : float, default 0.1
        The standard deviation between donors of a type's log RNA content.
    shape : float, default 3.0
        The negative binomial shape of the cells' counts. A larger one is less noisy.

    Examples
    --------
    >>> gw.simulate.Tissue.draw(n_types=3).means.shape
    (1200, 3)
    """

    means: pd.DataFrame
    donor_spread: float = 0.15
    rna_spread: float = 0.1
    shape: float = 3.0

    @classmethod
    def draw(cls, n_types: int = 5, n_genes: int = 1200, seed: int = 0, mean_count: float = 1.0) -> Tissue:
        """Types that differ a little in many genes, much in a few markers, and in their RNA content.

        Parameters
        ----------
        n_types : int, default 5
            The number of cell types.
        n_genes : int, default 1200
            The number of genes.
        seed : int, default 0
            The seed of the random draws.
        mean_count : float, default 1.0
            The mean count of a gene in a cell.

        Returns
        -------
        Tissue
            The types' means.

        Examples
        --------
        >>> tissue = gw.simulate.Tissue.draw(n_types=3, n_genes=200)
        """
        rng = np.random.default_rng([seed, 0])
        logs = rng.normal(0, 1.3, (n_genes, 1)) + rng.normal(0, 0.5, (n_genes, n_types)) * (
            rng.random((n_genes, 1)) < 0.5
        )
        owner = rng.integers(n_types * 4, size=n_genes)  # a quarter of the genes mark a type
        is_marker = (owner < n_types)[:, None]
        logs += (
            np.where(owner[:, None] == np.arange(n_types), 1, -rng.uniform(1, 3.5, (n_genes, 1))) * is_marker
        )
        means = np.exp(logs) / np.exp(logs).mean(axis=0) * mean_count * np.exp(rng.normal(0, 0.35, n_types))
        genes = pd.Index([f"GENE{index:04d}" for index in range(n_genes)], dtype=object)
        return cls(pd.DataFrame(means, genes, [f"type{index + 1}" for index in range(n_types)]))

    def donor_means(self, rng: np.random.Generator) -> Floats:
        """Draw the means of a new donor.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of the random draws.

        Returns
        -------
        ndarray
            Mean counts in a cell, genes × types.

        Examples
        --------
        >>> import numpy as np
        >>> gw.simulate.Tissue.draw().donor_means(np.random.default_rng(0)).shape
        (1200, 5)
        """
        n_genes, n_types = self.means.shape
        deviation = rng.normal(size=(n_genes, 1)) + rng.normal(size=(n_genes, n_types))
        return self.means.to_numpy() * np.exp(
            self.donor_spread * deviation / 2**0.5 + rng.normal(0, self.rna_spread, n_types)
        )

    def cells(self, n_donors: int = 4, n_cells: int = 40, seed: int = 0) -> ad.AnnData:
        """Draw single cells, to serve as a reference.

        Parameters
        ----------
        n_donors : int, default 4
            The number of donors.
        n_cells : int, default 40
            The cells of each type from each donor.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        AnnData
            The counts, with `donor` and `cell_type` in `obs`.

        Examples
        --------
        >>> gw.simulate.Tissue.draw().cells(n_donors=2, n_cells=10).shape
        (100, 1200)
        """
        rng = np.random.default_rng([seed, 1])
        kinds = np.repeat(np.arange(self.means.shape[1]), n_cells)
        blocks = []
        for _ in range(n_donors):
            mean = self.donor_means(rng).T[kinds] * np.exp(
                rng.normal(rng.normal(0, 0.2), 0.3, (len(kinds), 1))
            )
            counts = rng.negative_binomial(self.shape, self.shape / (self.shape + mean))
            blocks.append(sparse.csr_matrix(counts.astype(np.int32)))
        obs = pd.DataFrame(
            {
                "donor": np.repeat([f"donor{index + 1}" for index in range(n_donors)], len(kinds)),
                "cell_type": np.tile(self.means.columns.to_numpy(dtype=object)[kinds], n_donors),
            },
            index=pd.Index([f"cell{index}" for index in range(n_donors * len(kinds))], dtype=object),
        )
        from anndata import AnnData  # slow to import

        return AnnData(sparse.vstack(blocks, "csr"), obs, pd.DataFrame(index=self.means.index))

    def bulk(
        self,
        fractions: int | Floats = 12,
        platform_spread: float = 0.6,
        seed: int = 0,
        reads_per_gene: float = 500,
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Draw bulk samples of new donors.

        Parameters
        ----------
        fractions : int or ndarray, default 12
            The number of samples, whose fractions are then drawn; or the fractions, samples × types.
        platform_spread : float, default 0.6
            The standard deviation of the genes' log ratios of bulk to single cells.
        seed : int, default 0
            The seed of the random draws.
        reads_per_gene : float, default 500
            The mean count of a gene in a sample.

        Returns
        -------
        bulk : DataFrame
            Counts, genes × samples.
        fractions : DataFrame
            The true cell fractions, samples × types.

        Examples
        --------
        >>> bulk, fractions = gw.simulate.Tissue.draw().bulk(3)
        >>> bulk.shape
        (1200, 3)
        """
        rng = np.random.default_rng([seed, 2])
        n_genes, n_types = self.means.shape
        ratio = np.exp(platform_spread * np.clip(rng.laplace(0, 2**-0.5, n_genes), -5, 5))
        shares = rng.dirichlet(np.full(n_types, 1.5), fractions) if isinstance(fractions, int) else fractions
        means = np.column_stack([ratio * (self.donor_means(rng) @ share) for share in shares])
        samples = pd.Index([f"sample{index + 1}" for index in range(len(shares))], dtype=object)
        counts = rng.poisson(means / means.mean(axis=0) * reads_per_gene)
        return pd.DataFrame(counts, self.means.index, samples), pd.DataFrame(
            shares, samples, self.means.columns
        )
