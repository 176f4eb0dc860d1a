"""Programs of real blood cells: what they are, and whether halves and seeds agree."""

from __future__ import annotations

import argparse

import anndata as ad
import numpy as np
import pandas as pd
from programs_support import median_jaccard, planted, run_peer
from support import CELLS, show

import genewinnow as gw


def gene_lists(method: str, cells: ad.AnnData, seed: int, python: str) -> np.ndarray:
    if method == "genewinnow":
        return gw.find_programs(cells, seed=seed, stability=False, threads=1).weights().to_numpy()
    return run_peer(python, method, cells, seed=seed)["lists"]


def agreement(method: str, cells: ad.AnnData, split: int, python: str) -> dict[str, object]:
    first = np.random.default_rng(split).permutation(cells.n_obs) % 2 == 0
    runs = ((first, 0), (~first, 0), (first, 1))
    one, other, again = (gene_lists(method, cells[half].copy(), seed, python) for half, seed in runs)
    return {
        "method": method,
        "split": split,
        "programs": f"{one.any(axis=0).sum()}, {other.any(axis=0).sum()}",
        "median list": int(np.median(np.count_nonzero(one, axis=0))),
        "halves": round(median_jaccard(one, other), 2),
        "seeds": round(median_jaccard(one, again), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["pbmc3k", "zheng2017_pbmc_facs"])
    parser.add_argument("--methods", nargs="+", default=["genewinnow"], help="also: structboost, cnmf")
    parser.add_argument("--splits", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--peer-python", help="a Python with structboost and cnmf")
    args = parser.parse_args()
    for name in args.data if CELLS.is_dir() else ["simulated"]:
        cells = ad.read_h5ad(CELLS / f"{name}.h5ad") if CELLS.is_dir() else planted("own", 4000, seed=0)
        rows = [agreement(m, cells, split, args.peer_python) for m in args.methods for split in args.splits]
        show(f"{name}: median Jaccard index", pd.DataFrame(rows))
        if "genewinnow" in args.methods:
            show(name, gw.find_programs(cells, threads=1).summary.round(2))
    if CELLS.is_dir() and "genewinnow" in args.methods:
        options = {"donor": "donor", "condition": "condition", "control": "ctrl", "threads": 1}
        result = gw.find_programs(CELLS / "kang2018_pbmc_2k.h5ad", **options)
        table = result.summary[["program", "top_genes"]].merge(result.activity)
        show("Kang", table[["program", "top_genes", "difference", "padj"]].round(6))


if __name__ == "__main__":
    main()
