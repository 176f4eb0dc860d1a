"""How well denoised counts predict molecules that were held out, in real cells."""

from __future__ import annotations

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from support import CELLS, show

import genewinnow as gw

COHORTS = {
    "kang2018_bcells": ("ctrl", None),
    "thurman2021_pig_cf": ("WT", "cell_type"),
}


def measure(name: str, control: str, cell_type: str | None) -> dict[str, object]:
    cells = ad.read_h5ad(CELLS / f"{name}.h5ad")
    whole = sparse.csr_matrix(cells.X).astype(int)
    half = whole.copy()
    half.data = np.random.default_rng(0).binomial(whole.data, 0.5)
    cells = ad.AnnData(half.astype(np.float32), cells.obs, cells.var)
    result = gw.differential_expression(
        cells, donor="donor", condition="condition", control=control, cell_type=cell_type, checks=False
    )
    genes = result.genes.groupby("gene")["mean_count"].min().nlargest(500).index
    found = result.denoise(cells, genes, units="counts")
    columns = cells.var_names.get_indexer(genes)
    seen = half[:, columns].toarray()
    held_out = whole[:, columns].toarray() - seen
    depth = np.asarray(half.sum(axis=1))
    groups = cells.obs.groupby(["donor", "condition", "cell_type"], observed=True).ngroup().to_numpy()
    sums = pd.DataFrame(np.hstack([seen, depth])).groupby(groups).transform("sum").to_numpy()
    guesses = {"counts": seen, "sample's mean": sums[:, :-1] / sums[:, -1:] * depth, "denoised": found.mean}
    missing = found.mean.isna().to_numpy()
    # The halves are independent given the truth, so half of their squared difference is the held-out noise.
    errors = {
        label: np.nanmean(np.where(missing, np.nan, (np.asarray(guess) - held_out) ** 2), axis=0)
        for label, guess in guesses.items()
    }
    noise = errors["counts"] / 2
    row = {label: round(np.median(error / noise - 1), 2) for label, error in errors.items()}
    stated = np.median(found.variance.mean().to_numpy() / noise)
    return {"cohort": name, **row, "stated variance": round(stated, 2)}


if __name__ == "__main__":
    rows = [measure(name, *roles) for name, roles in COHORTS.items()]
    show("Squared error against the truth, over that of the counts (median gene)", pd.DataFrame(rows))
