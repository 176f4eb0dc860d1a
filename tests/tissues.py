"""A small tissue, and shorthand for its panels and mixtures."""

from __future__ import annotations

from functools import cache

import anndata as ad
import numpy as np
import pandas as pd

import genewinnow as gw
from genewinnow.simulate.mixtures import Tissue

TISSUE = Tissue.draw(n_types=4, n_genes=500, mean_count=2)
TYPES = list(TISSUE.means.columns)
LABELS = {"cell_type": "cell_type", "donor": "donor"}
_cells = cache(TISSUE.cells)


def cells() -> ad.AnnData:
    """Four donors, each with 25 cells of each type."""
    return _cells(4, 25).copy()


def select(data: object, **options: object) -> gw.Panel:
    return gw.select_panel(data, **LABELS | options)


@cache
def panel() -> gw.Panel:
    return select(cells())


def profiles(n_replicates: int = 3) -> pd.DataFrame:
    """Sorted populations, named like 'type1_2'."""
    table = TISSUE.bulk(np.repeat(np.eye(4), n_replicates, axis=0), platform_spread=0, seed=7)[0]
    return table.set_axis([f"{name}_{n + 1}" for name in TYPES for n in range(n_replicates)], axis=1)


def numbers(result: gw.Deconvolution) -> pd.DataFrame:
    return result.fractions.set_index("sample")


def rmse(result: gw.Deconvolution, truth: pd.DataFrame) -> float:
    return float(np.sqrt(((numbers(result)[truth.columns] - truth) ** 2).to_numpy().mean()))
