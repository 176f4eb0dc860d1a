"""Summed counts of several cell types, with known changes and noise that a donor's types share."""

from __future__ import annotations

import anndata as ad
import numpy as np
import pandas as pd
from support import analyse

import genewinnow as gw


def typed_sums(
    truth: np.ndarray, seed: int = 0, n_donors: int = 12, design: str = "unpaired", depths: object = 1
) -> ad.AnnData:
    """`truth` is log2 changes, types × genes. Each gene has its own correlation between types."""
    rng = np.random.default_rng(seed)
    n_types, n_genes = truth.shape
    repeats = {"unpaired": 1, "paired": 2, "slope": 1, "pools": 1}[design]
    donor = np.repeat(np.arange(n_donors), repeats)
    exposure = np.arange(len(donor)) % 2
    obs = pd.DataFrame(
        {"donor": [f"d{each}" for each in donor], "condition": np.array(["control", "case"])[exposure]}
    )
    unit = np.arange(len(donor))
    if design == "slope":
        obs["condition"] = exposure = rng.normal(0, 0.5, len(donor))
    if design == "pools":
        unit = 2 * (unit // 6) + exposure
        obs["pool"] = [f"pool{each}" for each in unit]
    correlation = rng.uniform(0, 0.95, n_genes)
    shared = np.sqrt(correlation) * rng.normal(size=(len(donor), n_genes))[unit]
    own = np.sqrt(1 - correlation) * rng.normal(size=(n_types, len(donor), n_genes))
    logs = rng.lognormal(np.log(0.25), 0.3, n_genes) * (shared + own)
    logs += rng.normal(5, 1, n_genes) + np.log(2) * exposure[:, None] * truth[:, None]
    if design == "paired":
        logs += rng.normal(0, 0.5, (n_donors, n_genes))[donor]
    counts = rng.poisson(np.exp(logs) * np.reshape(depths, (-1, 1, 1))).reshape(-1, n_genes)
    obs = pd.concat([obs.assign(cell_type=f"type{each}") for each in range(n_types)], ignore_index=True)
    return ad.AnnData(
        counts, obs.rename(index=str), pd.DataFrame(index=[f"g{each}" for each in range(n_genes)])
    )


def analyse_sums(rows: ad.AnnData, **options: object) -> gw.DEResult:
    if "pool" in rows.obs:
        options["batch"] = "pool"
    if pd.api.types.is_numeric_dtype(rows.obs["condition"]):
        options["control"] = None
    return analyse(rows, summed=True, cell_type="cell_type", **options)


def patterned(n_genes: int = 400, size: float = 2) -> np.ndarray:
    """Three types. Ten genes each are shared, specific to the first type, opposite and uneven."""
    truth = np.zeros((3, n_genes))
    kinds = np.array([[1, 1, 1], [1, 0, 0], [1, -1, 0], [2, 1, 1]]).T
    truth[:, :40] = size * np.repeat(kinds, 10, axis=1) * np.tile([1, -1], 20)
    return truth
