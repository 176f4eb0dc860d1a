"""Screens: errors and power beside voom, real cells, the switch from few levels, and the cost."""

from __future__ import annotations

import argparse
import resource
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import anndata as ad
import numpy as np
import pandas as pd
from support import CELLS, PEERS, averaged, show, sum_cells

import genewinnow as gw
from genewinnow.simulate.perturbations import planted_screen

ROLES = {"donor": "replicate", "condition": "guide", "control": "NT"}
SCREENS: dict[str, dict[str, Any]] = {
    "usual": {},
    "few cells, deep control": {"n_cells": 6, "control_cells": 600},
    "two replicates": {"n_replicates": 2, "n_cells": 50},
    "noisy replicates, summed": {"row_spread": 0.2, "n_cells": 100, "summed": True},
    "few cells, summed": {"n_cells": 8, "summed": True},
}


def ours(screen: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Adjusted p-values, genes × tested guides."""
    options |= {"summed": "n_cells" in screen.obs, "checks": False}
    genes = gw.differential_expression(screen, **ROLES, **options).genes
    table = genes.pivot(index="gene_index", columns="contrast", values="padj")
    return table.filter(like=" vs ").dropna(axis=1, how="all").rename(columns=lambda name: name.split()[0])


def voom(screen: ad.AnnData, guides: pd.Index) -> pd.DataFrame:
    """The same from voom, on the same guides."""
    counts, rows = sum_cells(screen[screen.obs["guide"].isin(["NT", *guides])], ["replicate", "guide"])
    kept = np.flatnonzero(counts.sum(axis=1) >= 10)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savetxt(folder / "counts.tsv", counts[kept], "%d", "\t")
        rows.assign(guide=guides.get_indexer(rows["guide"])).to_csv(
            folder / "rows.tsv", sep="\t", index=False
        )
        subprocess.run(["Rscript", PEERS / "screen.R", folder], check=True)
        padj = np.genfromtxt(folder / "padj.tsv")
    return pd.DataFrame(padj, kept, guides).reindex(range(len(counts)))


def scores(padj: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """Means over the active guides' lists, and over the inactive guides."""
    called = (padj <= 0.05).to_numpy()
    planted = truth[padj.columns].to_numpy() != 0
    active = planted.any(axis=0)
    false = (called & ~planted).sum(axis=0) / np.maximum(called.sum(axis=0), 1)
    return {
        "false share": false[active].mean(),
        "power": called[planted].mean(),
        "inactive with a call": false[~active].mean(),
    }


def planted(options: argparse.Namespace) -> None:
    records = []
    for name, shape in SCREENS.items():
        for seed in options.seeds:
            screen = planted_screen(**shape, seed=seed)
            padj = ours(screen)
            found = {"genewinnow": padj, "voom": voom(screen, padj.columns)}
            for method, table in found.items():
                records.append({"screen": name, "method": method} | scores(table, screen.varm["log2fc"]))
    show("40 guides and 1,000 genes", averaged(pd.DataFrame(records), ["screen", "method"]))


def switch(options: argparse.Namespace) -> None:
    """The smallest screens, and the same cells with a column for each level."""
    records = []
    for seed in options.seeds:
        screen = planted_screen(12, seed=seed)
        records.append({"model": "screen"} | scores(ours(screen), screen.varm["log2fc"]))
        with mock.patch("genewinnow.design.samples.MOST_LEVELS_AS_COLUMNS", 13):
            records.append({"model": "columns"} | scores(ours(screen), screen.varm["log2fc"]))
    show("13 levels", averaged(pd.DataFrame(records), ["model"]))


def real(options: argparse.Namespace) -> None:
    cells = ad.read_h5ad(CELLS / "papalexi2021_perturb.h5ad")
    genes = gw.differential_expression(
        cells, donor="donor", condition="condition", control="non-targeting"
    ).genes
    print(genes[genes["contrast"] == genes["gene"] + " vs non-targeting"][["gene", "log2fc", "padj"]])
    guides = cells.obs["guide"].astype(str)
    cells.obs["replicate"] = cells.obs["donor"]
    n_called = {}
    for guide in sorted(set(guides[cells.obs["condition"] == "non-targeting"])):
        cells.obs["guide"] = guides.where((guides == guide) | ~guides.str.startswith("NT"), "NT")
        n_called[guide] = int((ours(cells, contrast=f"{guide} vs NT")[guide] <= 0.05).sum())
    print("Calls of each non-targeting guide against the others:", n_called)

    blood = ad.read_h5ad(CELLS / "kang2018_ctrl_8donors.h5ad")
    blood = blood[blood.obs["cell_type"] == blood.obs["cell_type"].mode()[0]]
    records = []
    for name, null in {"THP-1": cells[cells.obs["condition"] == "non-targeting"], "blood": blood}.items():
        for seed in options.seeds:
            labels = np.random.default_rng(seed).choice(
                [*["NT"] * 8, *map("g{}".format, range(24))], len(null)
            )
            obs = pd.DataFrame({"replicate": null.obs["donor"], "guide": labels})
            padj = ours(ad.AnnData(null.X, obs, null.var))
            records.append({"cells": name, "guides with a call": (padj <= 0.05).any().mean()})
    show(
        "Real cells dealt to 24 guides at random",
        pd.DataFrame(records).groupby("cells", as_index=False).mean().round(3),
    )


def cost(options: argparse.Namespace) -> None:
    """The whole command, from a file to the report."""
    with tempfile.TemporaryDirectory() as name:
        file, result = Path(name) / "screen.h5ad", Path(name) / "result"
        summed = not options.cells
        planted_screen(options.guides, 5000, n_cells=10, control_cells=1000, summed=summed).write_h5ad(file)
        flags = [f"--{role}={column}" for role, column in ROLES.items()] + ["--summed"] * summed
        subprocess.run(["genewinnow", "de", file, *flags, "-o", result, "--quiet"], check=True)
        page = (result / "report.html").stat().st_size
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = used.ru_utime + used.ru_stime
    print(f"{seconds:.0f} CPU s and {used.ru_maxrss / 1e6:.2f} GB, with a page of {page / 1e6:.1f} MB")


def main() -> None:
    parts = {part.__name__: part for part in (planted, switch, real, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(6))
    parser.add_argument("--guides", type=int, default=1000, help="for the cost")
    parser.add_argument("--cells", action="store_true", help="the cost from cells, not from sums")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
