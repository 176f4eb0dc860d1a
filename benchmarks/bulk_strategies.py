"""The strategies of `panel`: small panels on mixtures, and the real sets.

`--peers PYTHON` names an environment with autogenes.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from bulk_mixtures import draw, rmse
from bulk_real import BULK, table
from support import PEERS, collect, output_of, show, sum_cells, yardstick

import genewinnow as gw
from genewinnow.bulk.mixture.fit import fit_mixture
from genewinnow.bulk.panel.build import bare_panel, screen_reference
from genewinnow.bulk.panel.choose import in_turns
from genewinnow.bulk.search.pool import Pool
from genewinnow.bulk.search.strategies import choose_genes
from genewinnow.bulk.settings import STRATEGIES, MixtureSettings, PanelSettings, ReferenceColumns
from genewinnow.io.cells import open_counts
from genewinnow.running.threads import use_threads

LABELS = {"cell_type": "cell_type", "donor": "donor", "threads": 1}
SMALL = [("markers", 50), ("information", 50), ("markers", 100), ("information", 100)]
OTHERS = [(name, 50) for name in ("effect-size", "four-scores", "pareto", "stable-pareto")]
LARGE = [(name, 600) for name in ("markers", "four-scores", "information")]


def autogenes(
    python: str, generations: int, cells: ad.AnnData, size: int, seed: int
) -> tuple[np.ndarray, float]:
    """Its choice among the 2,000 genes whose means per million are most dispersed, and its CPU seconds."""
    sums = sum_cells(cells, ["cell_type"])[0]
    means = sums / sums.sum(axis=0) * 1e6
    genes = np.argsort(-means.var(axis=1) / (means.mean(axis=1) + 1))[:2000]
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "means.npy", means[genes].T.astype(float))
        script = PEERS / "autogenes_panel.py"
        seconds, *chosen = output_of(python, script, path, size, generations, seed).split()
    return genes[list(map(int, chosen))], float(seconds)


def t_test_markers(cells: ad.AnnData, size: int) -> np.ndarray:
    """The usual one-versus-rest markers: Welch's t on log-normalised counts, each type in turn."""
    values = cells.X.multiply(1e4 / np.maximum(cells.X.sum(axis=1), 1)).tocsr().log1p()
    own = pd.get_dummies(cells.obs["cell_type"].astype(str)).to_numpy(float)
    means, errors = [], []
    for group in (own, 1 - own):
        means.append(values.T @ group / group.sum(axis=0))
        errors.append((values.power(2).T @ group / group.sum(axis=0) - means[-1] ** 2) / group.sum(axis=0))
    return in_turns((means[0] - means[1]) / np.sqrt(errors[0] + errors[1] + 1e-12), size)


def small_panels(job: tuple[str, int, argparse.Namespace]) -> list[dict[str, Any]]:
    name, seed, options = job
    cells, bulk, truth = draw(name, seed, 0.7)
    settings, columns = PanelSettings(), ReferenceColumns("cell_type", "donor")
    with use_threads(1), open_counts(cells) as counts:  # one screen serves every strategy
        pool = Pool(screen_reference(counts, columns, settings), settings)
        panels = {
            f"{own}, {size}": choose_genes(pool, own, size).genes
            for own, size in SMALL + OTHERS * options.all + LARGE * options.large
        }
        panels["t-test markers, 100"] = t_test_markers(cells, 100)
        if options.peers:
            panels["AutoGeneS, 100"] = autogenes(options.peers, options.generations, cells, 100, seed)[0]
        records, values, types = [], bulk.to_numpy(float), pool.screened.reference.types
        for label, genes in panels.items():
            fit = fit_mixture(
                bare_panel(pool.screened, genes), values, np.ones(len(values), bool), MixtureSettings()
            )
            found = pd.DataFrame(fit.cells[:, : len(types)], columns=types)
            records.append({"cells": name, "seed": seed, "panel": label, "RMSE": rmse(found, truth)})
    return records


def mixtures(options: argparse.Namespace) -> None:
    names = ["pbmc", "onek1k", "cortex"] if yardstick("mixtures") else ["simulated"]
    scores = collect(
        small_panels,
        [(name, seed, options) for name in names for seed in range(options.seeds)],
        options.workers,
    )
    wide = scores.pivot(index=["cells", "seed"], columns="panel", values="RMSE")[scores["panel"].unique()]
    result = wide.groupby("cells").mean().T[names].assign(mean=wide.mean())
    beyond = wide.sub(wide["information, 50"], axis=0)
    result["less information, 50"], result["its s.e."] = beyond.mean(), beyond.sem()
    show(f"RMSE on mixtures of unseen donors, {options.seeds} seeds", result.round(4).reset_index())


def real(_: argparse.Namespace) -> None:
    if (scoring := yardstick("deconvolution")) is None:
        print("The real bulk sets are not here, so there is nothing to run.")
        return
    sets, records = json.loads((BULK / "sets.json").read_text()), []
    bulks = {name: table(name, "bulk.tsv.gz") for name in sets}
    for reference in dict.fromkeys(spec["reference"] for spec in sets.values()):
        cells = ad.read_h5ad(BULK / reference)
        for strategy, size in [(name, None) for name in STRATEGIES] + SMALL:
            panel = gw.select_panel(cells, cell_type="cell_type", strategy=strategy, size=size, threads=1)
            for name in (name for name, spec in sets.items() if spec["reference"] == reference):
                found = gw.deconvolve(bulks[name], panel, units=sets[name]["units"], threads=1)
                ours = scoring.score(name, found.fractions.set_index("sample"))
                theirs = scoring.score(name, table(name, "rectangle_estimates.tsv"))
                record = {"strategy": strategy, "size": size or "default", "r": ours["per_type_r"]}
                records.append(record | {"ratio": np.log(ours["rmse"] / theirs["rmse"])})
    groups = pd.DataFrame(records).groupby(["strategy", "size"], sort=False)
    result = (
        np.exp(groups["ratio"].agg(["mean", "max"]))
        .set_axis(["ratio", "worst"], axis=1)
        .join(groups["r"].mean())
    )
    show("Real sets: RMSE over Rectangle's (geometric mean), and r per type", result.round(3).reset_index())


def main() -> None:
    parts = {"mixtures": mixtures, "real": real}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=list(parts))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--all", action="store_true", help="on mixtures, also the other strategies")
    parser.add_argument("--large", action="store_true", help="on mixtures, also panels of the default size")
    parser.add_argument("--peers")
    parser.add_argument("--generations", type=int, default=5000, help="of AutoGeneS")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
