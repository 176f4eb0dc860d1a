"""Time and memory of each command as an atlas grows, beside the time to read it once.

python benchmarks/scale.py FOLDER [--cells 10000 100000 1000000] [--kinds plain gzip zarr shuffled]
python benchmarks/scale.py FOLDER --draws 12

The atlas has 20,000 genes, 200 donors and 10 cell types. A million cells take 12 GB in FOLDER.
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from atlas import atlas_file, read_labels, write_atlas
from programs_support import score_lists
from support import ARMS, score, show
from timing.clock import cold

import genewinnow as gw
from genewinnow.io.cells.stored import open_store

_TYPES = "--donor donor --cell-type cell_type"
_DE = f"de {{file}} {_TYPES} --condition condition --control control"
COMMANDS = {
    "inspect": "inspect {file}",
    "pseudobulk": f"{_DE} --method pseudobulk",
    "pseudobulk --no-checks": f"{_DE} --method pseudobulk --no-checks",
    "de": _DE,
    "programs": "programs {file} --donor donor --covariate cell_type",
    "score": "score {out}/programs {file}",
    "panel": f"panel {{file}} {_TYPES}",
    "deconvolve": f"deconvolve {{out}}/bulk.tsv --reference {{file}} {_TYPES}",
}


def read_once(path: Path) -> tuple[float, pd.DataFrame]:
    """The seconds that AnnData takes to go through the file, and some sums of cells to serve as bulks."""
    started, sums = time.perf_counter(), []
    with open_store(path) as root:
        _, var, matrix = (
            ad.io.read_elem(root["obs"]),
            ad.io.read_elem(root["var"]),
            ad.io.sparse_dataset(root["X"]),
        )
        for start in range(0, matrix.shape[0], 2000):
            block = matrix[start : start + 2000]
            if len(sums) < 5:
                sums.append(np.asarray(block.sum(axis=0)).ravel())
    return time.perf_counter() - started, pd.DataFrame(np.transpose(sums), var.index).add_prefix("sample")


def accuracy(name: str, folder: Path, truth: ad.AnnData) -> dict[str, float]:
    if name in ("de", "pseudobulk"):
        scores = score(gw.load(folder).genes, truth.varm["log2fc"].T.ravel())
        return {"false share": scores["false share"], "found": scores["power"]}
    if name == "programs":
        scores = score_lists(truth.varm["programs"], gw.load(folder).weights().to_numpy())
        return {"false share": scores["false share"], "found": scores["recall"]}
    return {}


def time_commands(path: Path, names: list[str]) -> list[dict[str, Any]]:
    truth, records = read_labels(path), []
    for file in [path] if path.is_file() else path.rglob("*"):  # into the system's cache, as far as it fits
        if file.is_file():
            shutil.copyfile(file, os.devnull)
    reading, bulk = read_once(path)
    with tempfile.TemporaryDirectory(dir=path.parent) as out:
        bulk.rename_axis("gene").to_csv(f"{out}/bulk.tsv", sep="\t")
        for name in names:
            folder = Path(out) / name.replace(" ", "")
            saving = "" if name == "inspect" else f" --quiet -o {folder}"
            words = (COMMANDS[name].format(file=path, out=out) + saving).split()
            seconds, peak = cold("-m", "genewinnow", *words)
            spent = {"seconds": round(seconds, 1), "peak MB": round(peak)}
            scores = {key: round(value, 3) for key, value in accuracy(name, folder, truth).items()}
            records.append({"command": name, **spent, **scores})
            print(records[-1], file=sys.stderr)
    return [{"command": "read once", "seconds": round(reading, 2)}, *records]


def over_draws(folder: Path, n_draws: int) -> pd.DataFrame:
    """The error rate is a mean over cohorts, and the timed atlas is one.

    These have two types, in which a donor has as many cells as among a million of ten types.
    """
    records = []
    for seed in range(1, n_draws + 1):
        with tempfile.TemporaryDirectory(dir=folder) as own:
            path = write_atlas(Path(own) / "draw.h5ad", 200_000, n_types=2, seed=seed)
            truth = read_labels(path).varm["log2fc"].T.ravel()
            for method in ("esvd", "pseudobulk"):
                found = gw.differential_expression(path, **ARMS, cell_type="cell_type", method=method)
                scores = score(found.genes, truth)
                records.append({"method": method} | {key: scores[key] for key in ("false share", "power")})
    spread = pd.DataFrame(records).groupby("method").agg(["mean", "sem", "max"])
    return spread.set_axis(spread.columns.map(", ".join), axis=1).round(3).reset_index()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cells", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument(
        "--kinds", nargs="+", default=["plain"], choices=["plain", "gzip", "zarr", "shuffled"]
    )
    parser.add_argument("--only", nargs="+", default=list(COMMANDS), choices=list(COMMANDS))
    parser.add_argument("--draws", type=int, help="score de on this many other cohorts, and time nothing")
    options = parser.parse_args()
    if options.draws:
        show(f"{options.draws} cohorts of 200 donors", over_draws(options.folder, options.draws))
        sys.exit()
    for kind in options.kinds:
        for n_cells in options.cells:
            records = time_commands(atlas_file(options.folder, n_cells, kind), options.only)
            show(f"{n_cells:,} cells, {kind}", pd.DataFrame(records))
