"""Small data with planted programs, and shorthand for judging lists."""

from __future__ import annotations

from functools import cache

import anndata as ad
import numpy as np

import genewinnow as gw
from genewinnow.simulate import Planting, planted_programs

FEW = {"n_programs": 3, "genes_per_program": 15, "strength": 1.6, "mean_count": 2.0}


def cells(n_cells: int = 600, seed: int = 0, **changes: object) -> ad.AnnData:
    return planted_programs(n_cells, 150, Planting(**FEW | changes), seed=seed)


def find(data: object, **options: object) -> gw.Programs:
    return gw.find_programs(data, **{"donor": "donor", "stability": False, "threads": 1} | options)


@cache
def standard() -> gw.Programs:
    """Everything switched on, for `cells(case_only=True)`."""
    data = cells(case_only=True)
    sets = {"planted": data.var_names[data.varm["true_loadings"][:, 0] != 0], "first": data.var_names[:20]}
    return find(data, stability=True, condition="condition", show="type", autoencoder=True, gene_sets=sets)


def matches(result: gw.Programs, data: ad.AnnData) -> np.ndarray:
    """For each planted program, the one found that is most like it."""
    return np.abs(data.varm["true_loadings"].T @ np.sign(result.weights().to_numpy())).argmax(axis=1)


def accuracy(result: gw.Programs, data: ad.AnnData) -> tuple[float, float]:
    """The false share and the recall, with signs."""
    truth, lists = np.sign(data.varm["true_loadings"]), np.sign(result.weights().to_numpy())
    hits = (truth * lists[:, matches(result, data)] > 0).sum()
    return 1 - hits / np.count_nonzero(lists), hits / np.count_nonzero(truth)


def scaled(data: ad.AnnData) -> ad.AnnData:
    logs = np.log1p(data.X.toarray() / np.asarray(data.X.sum(axis=1)) * 300)
    return ad.AnnData((logs - logs.mean(axis=0)) / logs.std(axis=0), data.obs.copy(), data.var.copy())
