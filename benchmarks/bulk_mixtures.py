"""Fractions in bulk samples of unseen donors: error beside NNLS, coverage, and a missing cell type."""

from __future__ import annotations

import argparse
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import optimize
from support import collect, show, sum_cells, yardstick

import genewinnow as gw
from genewinnow.simulate import Tissue

# The abundant types to leave out. Those of `pbmc` have close relatives in the reference.
MISSING = {
    "simulated": ("type1",),
    "pbmc": ("B cells", "CD14+ Monocytes"),
    "onek1k": ("bmem", "cd4nc"),
    "cortex": ("AST-FB", "Microglia"),
}


def draw(
    name: str, seed: int, spread: float, missing: str | None = None
) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    if name != "simulated":
        return yardstick("mixtures").draw(name, seed=seed, platform_sd=spread, missing=missing)
    tissue = Tissue.draw(6, 2000, seed)
    cells = tissue.cells(seed=seed)
    return cells[cells.obs["cell_type"] != missing].copy(), *tissue.bulk(24, spread, seed)


def nnls(cells: ad.AnnData, bulk: pd.DataFrame) -> pd.DataFrame:
    """Unweighted, on counts per million of each type's 50 best markers."""
    sums, rows = sum_cells(cells, ["cell_type"])
    cpm, types = sums / sums.sum(axis=0) * 1e6, range(sums.shape[1])
    markers = np.unique(
        [np.argsort((np.delete(cpm, j, 1).max(axis=1) + 10) / (cpm[:, j] + 10))[:50] for j in types]
    )
    amounts = np.array(
        [optimize.nnls(cpm[markers], sample[markers])[0] for sample in (bulk / bulk.sum()).to_numpy().T]
    )
    return pd.DataFrame(
        amounts / amounts.sum(axis=1, keepdims=True), bulk.columns, rows["cell_type"].astype(str)
    )


def rmse(found: pd.DataFrame, truth: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean((found[truth.columns].to_numpy() - truth.to_numpy()) ** 2)))


def complete(job: tuple[str, int, float, list[str]]) -> list[dict[str, Any]]:
    name, seed, spread, solvers = job
    cells, bulk, truth = draw(name, seed, spread)
    panel = gw.select_panel(cells, cell_type="cell_type", donor="donor", threads=1)
    records = []
    for solver in solvers:
        result = gw.deconvolve(bulk, panel, solver=solver, threads=1)
        known = result.estimates.merge(
            truth.stack().rename_axis(["sample", "cell_type"]).rename("truth").reset_index()
        )
        records.append(
            {
                "cells": name,
                "platform spread": spread,
                "solver": solver,
                "RMSE": rmse(result.fractions, truth),
                "NNLS": rmse(nnls(cells, bulk), truth),
                "coverage": known["truth"].between(known["ci_low"], known["ci_high"]).mean(),
                "width": (known["ci_high"] - known["ci_low"]).mean(),
                "unknown": result.fractions["unknown"].mean(),
                "flagged": (result.samples["flag"] != "").mean(),
            }
        )
    return records


def lacking(job: tuple[str, int, str]) -> list[dict[str, Any]]:
    name, seed, missing = job
    cells, bulk, truth = draw(name, seed, 0.7, missing)
    result = gw.deconvolve(bulk, cells, cell_type="cell_type", donor="donor", threads=1)
    unknown, share = result.fractions["unknown"].to_numpy(), truth[missing].to_numpy()
    limits = result.estimates[result.estimates["cell_type"] == "unknown"]
    correlation = np.corrcoef(unknown, share)[0, 1] if unknown.std() else 0
    return [
        {
            "cells": name,
            "left out": missing,
            "r": correlation,
            "unknown": unknown.mean(),
            "true share": share.mean(),
            "upper limit holds": 1 - (limits["ci_high"] < share).mean(),
        }
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--solvers", nargs="+", default=["robust"])
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    names = list(MISSING) if yardstick("mixtures") else ["simulated"]
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    jobs = [
        (name, seed, spread, options.solvers) for name in names for spread in (0.7, 0.0) for seed in seeds
    ]
    table = (
        collect(complete, jobs, options.workers)
        .groupby(["cells", "platform spread", "solver"], sort=False)
        .mean()
    )
    table.insert(2, "ratio", table["RMSE"] / table["NNLS"])
    show("All types in the reference", table.round(3).reset_index())
    if options.solvers == ["robust"]:
        jobs = [(name, seed, missing) for name in names for missing in MISSING[name] for seed in seeds]
        table = collect(lacking, jobs, options.workers).groupby(["cells", "left out"], sort=False).mean()
        show("One type left out of the reference", table.round(3).reset_index())


if __name__ == "__main__":
    main()
