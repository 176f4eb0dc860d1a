"""False share, recall and the number of programs on planted programs, and programs found in noise."""

from __future__ import annotations

import argparse

import anndata as ad
import numpy as np
from programs_support import default_source, planted, score_lists
from scipy import sparse
from support import CELLS, collect, show

import genewinnow as gw

SCENARIOS = {
    "default": {},
    "weak": {"strength": 0.6},
    "strong": {"strength": 2.5},
    "long": {"genes_per_program": 100},
    "long-strong": {"genes_per_program": 100, "strength": 2.5},
    "long-weak": {"genes_per_program": 100, "strength": 0.6},
    "repressed": {"share_repressed": 0.3},
    "dense": {"n_cells": 3000, "n_genes": 400, "strength": 2.5, "genes_per_program": 40},
    "k16": {"k": 16},
    "500": {"n_cells": 500},
    "20000": {"n_cells": 20_000},
    "20000-strong": {"n_cells": 20_000, "strength": 2.5},
    "20000-long": {"n_cells": 20_000, "genes_per_program": 100},
    "noise": {"n_programs": 0, "donor_sd": 0},
    "donors": {"n_programs": 0},
    "shuffled": {},
}


def shuffled(cells: ad.AnnData, seed: int) -> ad.AnnData:
    """Each gene shuffled by itself within 50 bins of depth."""
    rng = np.random.default_rng(seed)
    order = np.argsort(np.ravel(cells.X.sum(axis=1)))
    bins = [
        sparse.csr_matrix(rng.permuted(cells.X[in_bin].toarray(), axis=0))
        for in_bin in np.array_split(order, 50)
    ]
    return ad.AnnData(sparse.vstack(bins, format="csr"), cells.obs.iloc[order], cells.var)


def run(job: tuple[str, str, int, bool]) -> list[dict[str, object]]:
    source, name, seed, autoencoder = job
    options = dict(SCENARIOS[name])
    k = options.pop("k", None)
    if name == "shuffled":
        real = ad.read_h5ad(CELLS / "pbmc3k.h5ad") if CELLS.is_dir() else planted("own", seed=seed)
        cells = shuffled(real, seed)
        truth = np.zeros((real.n_vars, 0))
    else:
        cells = planted(source, seed=seed, **options)
        truth = cells.varm["true_loadings"]
    result = gw.find_programs(cells, donor="donor", k=k, autoencoder=autoencoder, stability=False, threads=1)
    scores = score_lists(truth, result.weights().to_numpy())
    return [{"scenario": name, **scores, "right number": scores["programs"] == truth.shape[1]}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--source", choices=["yardstick", "own"], default=default_source())
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--autoencoder", action="store_true")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    records = collect(
        run,
        [(args.source, name, seed, args.autoencoder) for name in args.scenarios for seed in seeds],
        args.workers,
    )
    groups = records.groupby("scenario", sort=False)
    table = groups.mean().round(3).assign(**{"right number": groups["right number"].sum().astype(str)})
    table.insert(1, "its s.e.", groups["false share"].sem().round(3))
    show(f"{args.seeds} seeds of the {args.source} simulator, FDR 0.1", table.reset_index())


if __name__ == "__main__":
    main()
