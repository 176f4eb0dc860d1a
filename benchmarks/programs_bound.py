"""The false stable genes of `subsample_stability` beside their bound, for targets fixed in advance."""

from __future__ import annotations

import anndata as ad
import numpy as np
import pandas as pd
from support import CELLS, show

import genewinnow as gw

N_CELLS = 400
N_GENES = 500
N_TRUE = 5
SEEDS = range(40)


def real_genes() -> np.ndarray:
    counts = ad.read_h5ad(CELLS / "pbmc3k.h5ad").X
    leading = np.argsort(-np.asarray((counts > 0).sum(axis=0)).ravel())[:N_GENES]
    return np.log1p(1e4 * counts[:, leading].toarray() / np.asarray(counts.sum(axis=1)))


def run(name: str, values: np.ndarray, seed: int) -> list[dict[str, object]]:
    rng = np.random.default_rng(seed)
    x = values[rng.choice(len(values), N_CELLS, replace=False)]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    true = rng.choice(N_GENES, N_TRUE, replace=False)
    target = 0.25 * x[:, true].sum(axis=1, keepdims=True) + rng.normal(size=(N_CELLS, 1))
    runs = gw.subsample_stability(x, target - target.mean(), runs=50, seed=seed)
    rows = []
    for threshold in (0.6, 0.7, 0.9):
        found = runs.with_threshold(threshold)
        n_true = found.stable_support[true].sum()
        row = {"genes": name, "threshold": threshold, "bound": found.expected_false_positives[0]}
        rows.append(row | {"false": found.stable_support.sum() - n_true, "power": n_true / N_TRUE})
    return rows


if __name__ == "__main__":
    genes = {"independent": np.random.default_rng(0).normal(size=(3000, N_GENES)), "pbmc3k": real_genes()}
    table = pd.DataFrame([row for name in genes for seed in SEEDS for row in run(name, genes[name], seed)])
    show("False stable genes", table.groupby(["genes", "threshold"], as_index=False).mean().round(2))
