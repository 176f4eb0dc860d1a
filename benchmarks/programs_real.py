"""Programs of real cells: what they are, and whether they repeat in halves, orders, seeds and depths."""

from __future__ import annotations

import argparse

import anndata as ad
import numpy as np
import pandas as pd
from programs_support import median_jaccard, planted, run_peer
from scipy import sparse
from support import CELLS, show

import genewinnow as gw


def find(cells: ad.AnnData, **options: object) -> gw.Programs:
    return gw.find_programs(cells, **{"autoencoder": False, "stability": False, "threads": 1} | options)


def gene_lists(method: str, cells: ad.AnnData, python: str) -> np.ndarray:
    if method in ("genewinnow", "autoencoder"):
        return find(cells, autoencoder=method == "autoencoder").weights().to_numpy()
    return run_peer(python, method, cells, seed=0)["lists"]


def halves(method: str, cells: ad.AnnData, splits: list[int], python: str) -> dict[str, object]:
    overlaps = []
    lengths = []
    for split in splits:
        first = np.random.default_rng(split).permutation(cells.n_obs) % 2 == 0
        one, other = (gene_lists(method, cells[half].copy(), python) for half in (first, ~first))
        overlaps.append(median_jaccard(one, other))
        lengths += [np.count_nonzero(lists[:, lists.any(axis=0)], axis=0) for lists in (one, other)]
    return {
        "method": method,
        "overlap": round(np.mean(overlaps), 2),
        "by split": ", ".join(f"{overlap:.2f}" for overlap in overlaps),
        "programs": round(np.mean([len(each) for each in lengths]), 1),
        "median list": int(np.median(np.concatenate(lengths))),
        "listed": int(np.mean([each.sum() for each in lengths])),
    }


def repeats(cells: ad.AnnData, result: gw.Programs) -> dict[str, object]:
    """Overlaps under a new order and seed, and the largest shifts of a score at a quarter of the depth."""
    rng = np.random.default_rng(0)
    lists = result.weights().to_numpy()
    genes = rng.permutation(cells.n_vars)
    reordered = find(cells[rng.permutation(cells.n_obs), genes].copy()).weights().to_numpy()
    counts = sparse.csr_matrix(cells.X, dtype=np.float32, copy=True)
    counts.data[:] = rng.binomial(counts.data.astype(int), 0.25)
    scores = result.scores[result.names]
    shift = (result.score(ad.AnnData(counts, var=cells.var))[result.names] - scores) / scores.std()
    return {
        "new order": median_jaccard(lists[genes], reordered),
        "new seed": median_jaccard(lists, find(cells, seed=1).weights().to_numpy()),
        "shift": shift.mean().abs().max(),
        "shift of the top tenth": shift[scores > scores.quantile(0.9)].mean().abs().max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["pbmc3k", "zheng2017_pbmc_facs"])
    parser.add_argument("--methods", nargs="+", default=["genewinnow"], help="autoencoder, structboost, cnmf")
    parser.add_argument("--splits", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--only", choices=["halves", "whole"])
    parser.add_argument("--peer-python", help="a Python with structboost and cnmf")
    args = parser.parse_args()
    for name in args.data if CELLS.is_dir() else ["simulated"]:
        cells = ad.read_h5ad(CELLS / f"{name}.h5ad") if CELLS.is_dir() else planted("own", 4000, seed=0)
        if args.only != "whole":
            rows = [halves(method, cells, args.splits, args.peer_python) for method in args.methods]
            show(f"{name}: median Jaccard index of disjoint halves", pd.DataFrame(rows))
        if args.only != "halves":
            result = find(cells)
            show(name, result.summary[["program", "top_genes", "n_up", "n_down"]])
            show(f"{name}: repeats", pd.DataFrame([repeats(cells, result)]).astype(float).round(2))
    if CELLS.is_dir() and args.only != "halves":
        result = find(CELLS / "kang2018_pbmc_2k.h5ad", donor="donor", condition="condition", control="ctrl")
        table = result.summary[["program", "top_genes"]].merge(result.activity)
        show("Kang", table[["program", "top_genes", "difference", "padj"]].round(6))


if __name__ == "__main__":
    main()
