"""How often noise gives a program, from a few shallow cells to many deep ones."""

from __future__ import annotations

import argparse

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from support import show

import genewinnow as gw

SIZES = ["50x100", "50x20000", "200x2000", "2000x100", "2000x1000", "20000x100"]
DEPTHS = [500, 10_000, 100_000]
DISPERSION = 0.2  # of every other run; the rest are Poisson


def noise(n_cells: int, n_genes: int, depth: int, seed: int) -> ad.AnnData:
    """Independent genes in cells of unequal depth."""
    rng = np.random.default_rng(seed)
    share = rng.lognormal(0, 1.2, n_genes)
    mean = depth * rng.lognormal(0, 0.3, (n_cells, 1)) * share / share.sum()
    if seed % 2:
        mean *= rng.gamma(1 / DISPERSION, DISPERSION, mean.shape)
    return ad.AnnData(sparse.csr_matrix(rng.poisson(mean).astype(np.float32)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES, help="cells x genes, as in 200x2000")
    parser.add_argument("--depths", nargs="+", type=int, default=DEPTHS)
    parser.add_argument("--seeds", type=int, default=20)
    args = parser.parse_args()
    rows = []
    for size in args.sizes:
        row: dict[str, object] = {"cells x genes": size}
        n_cells, n_genes = map(int, size.split("x"))
        for depth in args.depths:
            inputs = (noise(n_cells, n_genes, depth, seed) for seed in range(args.seeds))
            runs = (gw.find_programs(cells, stability=False, threads=1) for cells in inputs)
            row[f"{depth:,} counts"] = sum(bool(run.names) for run in runs)
        rows.append(row)
    show(f"Runs with a program, of {args.seeds}", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
