"""A pooled screen with a known truth, for the tests and the benchmarks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

if TYPE_CHECKING:
    import anndata as ad

_N_STATES = 4


def planted_screen(
    n_guides: int = 40,
    n_genes: int = 1000,
    n_replicates: int = 4,
    n_cells: float = 25,
    control_cells: float = 250,
    share_active: float = 0.4,
    row_spread: float = 0.06,
    summed: bool = False,
    seed: int = 0,
) -> ad.AnnData:
    """Counts with the columns `replicate` and `guide`, whose control is 'NT'.

    Guides have `n_cells` in a replicate on average, and differ tenfold in it. An active one changes 3% of
    the genes, half of them from a programme that guides share, and is stronger in some replicates.
    `varm['log2fc']` has the true changes, genes × guides. With `summed`, a row holds a guide's cells in
    a replicate.
    """
    from anndata import AnnData  # slow to import

    rng = np.random.default_rng(seed)
    baseline = np.exp(rng.normal(0, 1.4, n_genes))
    baseline *= 0.8 / baseline.mean()
    states = rng.normal(0, 0.35, (_N_STATES, n_genes)) * (rng.random((_N_STATES, n_genes)) < 0.2)
    shape = rng.gamma(3, 2, n_genes) + 0.5
    spread = row_spread * np.exp(rng.normal(0, 0.5, n_genes))
    chance = np.where(rng.random(n_genes) < 0.03, 0.5, 0.015)
    truth = rng.choice([-1, 1], (n_guides + 1, n_genes)) * rng.gamma(6, 0.15, (n_guides + 1, n_genes))
    truth *= (rng.random(truth.shape) < chance) & (rng.random((n_guides + 1, 1)) < share_active)
    truth[0] = 0
    guides = ["NT", *(f"guide{number:04d}" for number in range(n_guides))]
    usual = np.append(control_cells, n_cells * np.exp(rng.normal(-0.18, 0.6, n_guides)))

    blocks = []
    labels = []
    for replicate in range(n_replicates):
        level = baseline * np.exp(rng.normal(0, 0.2, n_genes))
        for guide, change, size in zip(guides, truth, rng.poisson(usual), strict=True):
            if not size:
                continue
            mean = level * np.exp(change * np.log(2) * rng.normal(1, 0.15) + rng.normal(0, spread))
            # A sum of cells is drawn as one cell with their mean state, and their depth and shape added up.
            n_rows, held = (1, size) if summed else (size, 1)
            noise = rng.normal(0, 0.4, (n_rows, 1)) + rng.normal(size=(n_rows, _N_STATES)) @ states
            rates = mean * np.exp(noise / np.sqrt(held)) * rng.gamma(held * shape, 1 / shape, noise.shape)
            blocks.append(sparse.csr_matrix(rng.poisson(rates).astype(np.int32)))
            labels += [(f"replicate{replicate + 1}", guide, held)] * n_rows
    obs = pd.DataFrame(labels, [f"row{at}" for at in range(len(labels))], ["replicate", "guide", "n_cells"])
    genes = pd.Index([f"GENE{index:04d}" for index in range(n_genes)], dtype=object)
    screen = AnnData(
        sparse.vstack(blocks, "csr"), obs if summed else obs.iloc[:, :2], pd.DataFrame(index=genes)
    )
    screen.varm["log2fc"] = pd.DataFrame(truth[1:].T, genes, guides[1:])
    return screen
