"""What the benchmarks of `programs` share: planted data, scores of lists, and the peers."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
from scipy.optimize import linear_sum_assignment
from support import yardstick

import genewinnow as gw

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def planted(
    source: str, n_cells: int = 2000, n_genes: int = 1000, *, seed: int, **options: Any
) -> ad.AnnData:
    """Cells from the yardstick's simulator if asked for and present, or else from the package's."""
    outside = yardstick("programs") if source == "yardstick" else None
    if outside is not None:
        return outside.simulate(n_cells, n_genes, seed=seed, **options)
    return gw.simulate.planted_programs(n_cells, n_genes, gw.simulate.Planting(**options), seed=seed)


def default_source() -> str:
    return "own" if yardstick("programs") is None else "yardstick"


def score_lists(truth: np.ndarray, lists: np.ndarray) -> dict[str, float]:
    """Match programs one to one. A gene with the wrong sign is false, as are all of an unmatched program."""
    up = (truth.T > 0).astype(float)
    down = (truth.T < 0).astype(float)
    overlap = np.maximum(*(up @ (sign * lists > 0) + down @ (sign * lists < 0) for sign in (1, -1)))
    hits = overlap[linear_sum_assignment(overlap, maximize=True)].sum()
    listed = np.count_nonzero(lists)
    return {
        "false share": (listed - hits) / max(listed, 1),
        "recall": hits / max(np.count_nonzero(truth), 1),
        "programs": int(lists.any(axis=0).sum()),
    }


def median_jaccard(first: np.ndarray, second: np.ndarray) -> float:
    """Over the pairs of the best one-to-one matching."""
    a, b = ((lists[:, lists.any(axis=0)] != 0).astype(float) for lists in (first, second))
    index = a.T @ b / (a.sum(axis=0)[:, None] + b.sum(axis=0) - a.T @ b)
    return float(np.median(index[linear_sum_assignment(index, maximize=True)]))


def run_peer(python: str, peer: str, data: ad.AnnData | dict[str, Any], **options: Any) -> dict[str, Any]:
    """Run a peer on one thread, with the Python of its own environment."""
    with tempfile.TemporaryDirectory() as name:
        source = Path(name) / "in.h5ad"
        target = Path(name) / "out.npz"
        if isinstance(data, dict):
            np.savez(source := source.with_suffix(".npz"), **data)
        else:
            ad.AnnData(data.X.astype(np.float32), data.obs[[]], data.var[[]]).write_h5ad(source)
        script = Path(__file__).parent / "peers" / "gene_programs.py"
        command = [python, script, peer, source, target, json.dumps(options)]
        subprocess.run(command, check=True, env=os.environ | _ONE_THREAD, stdout=subprocess.DEVNULL)
        return dict(np.load(target))
