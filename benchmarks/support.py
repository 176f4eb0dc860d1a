"""What the benchmarks share: optional outside data, the R peers, scores and tables."""

from __future__ import annotations

import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from formulaic import model_matrix
from scipy import sparse, stats

SHARED = Path(__file__).resolve().parents[2] / "shared"
CELLS = SHARED / "data" / "cells"
ad.read_h5ad = cache(ad.read_h5ad)  # each draw from real cells would read its file again
HAS_R = shutil.which("Rscript") is not None
ARMS = {"donor": "donor", "condition": "condition", "control": "control"}
PEERS = Path(__file__).parent / "peers"


def yardstick(name: str) -> ModuleType | None:
    """A module of independently made test cases, if that folder lies beside the checkout."""
    if not (SHARED / "yardstick").is_dir():
        return None
    sys.dont_write_bytecode = True
    sys.path.append(str(SHARED / "yardstick"))
    return importlib.import_module(name)


@cache
def _r_session() -> subprocess.Popen[str]:
    script = PEERS / "pseudobulk.R"
    return subprocess.Popen(["Rscript", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def sum_cells(cells: ad.AnnData, by: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """Counts summed by some columns (genes × rows), and each row's first cell's labels."""
    row = cells.obs.groupby(by, observed=True).ngroup().to_numpy()
    summing = sparse.csr_matrix((np.ones(len(row), np.float32), (row, np.arange(len(row)))))
    return (summing @ cells.X).toarray().T, cells.obs.iloc[np.unique(row, return_index=True)[1]]


def run_peer(
    method: str, cells: ad.AnnData, by: list[str], formula: str, term: str, fewest: int = 0
) -> pd.DataFrame:
    """edgeR, voom or dupcor on genes with 10 or more counts, then `filterByExpr` if it gets a `fewest` count.

    `attrs["seconds"]` leaves out file transfer.
    """
    started = time.perf_counter()
    counts, rows = sum_cells(cells, by)
    summing = time.perf_counter() - started
    rows = rows.apply(lambda c: c.cat.remove_unused_categories() if c.dtype == "category" else c)
    design = model_matrix(formula, rows)
    [tested] = [columns for name, columns in design.model_spec.term_indices.items() if str(name) == term]
    keep = counts.sum(axis=1) >= 10
    with tempfile.TemporaryDirectory() as name:
        folder, session = Path(name), _r_session()
        np.savetxt(folder / "counts.tsv", counts[keep], "%d", "\t")
        np.savetxt(folder / "design.tsv", design.to_numpy(float), delimiter="\t")
        np.savetxt(folder / "blocks.txt", pd.factorize(rows["donor"])[0], "%d")
        np.savetxt(folder / "tested.txt", np.add(tested, 1), "%d")
        np.savetxt(folder / "fewest.txt", [fewest], "%d")
        print(method, folder, file=session.stdin, flush=True)
        seconds = float(session.stdout.readline())
        answer = pd.read_csv(folder / "answer.tsv", sep="\t")
    answer["padj"] = stats.false_discovery_control(answer["pvalue"])
    answer = answer.set_axis(np.flatnonzero(keep)[answer.pop("gene")]).reindex(range(len(keep)))
    answer.attrs["seconds"] = summing + seconds
    return answer


def score(genes: pd.DataFrame, truth: Any) -> dict[str, float]:
    """False share, power and coverage; or if nothing was planted, whether anything was called."""
    truth = np.asarray(truth)
    planted, called = truth != 0, (genes["padj"] <= 0.05).to_numpy()
    if not planted.any():
        return {"null with a call": float(called.any())}
    scores = {
        "false share": (called & ~planted).sum() / max(called.sum(), 1),
        "power": called[planted].mean(),
    }
    if "ci_low" in genes and (tested := planted & genes["ci_low"].notna().to_numpy()).any():
        scores["coverage"] = ((genes["ci_low"] <= truth) & (truth <= genes["ci_high"]))[tested].mean()
    return scores


def collect(
    function: Callable[[Any], list[dict[str, Any]]], jobs: Iterable[Any], workers: int
) -> pd.DataFrame:
    """Run jobs in separate processes, and stack the records that they return."""
    with ProcessPoolExecutor(workers) as pool:
        return pd.DataFrame([record for records in pool.map(function, jobs) for record in records])


def averaged(records: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Means over draws, with the standard error of the false share and counts of nulls."""
    groups = records.groupby(by, sort=False)
    table = groups.mean().round(3)
    table.insert(1, "its s.e.", groups["false share"].sem().round(3))
    if "null with a call" in table:
        nulls = groups["null with a call"]
        counted = nulls.sum().astype(int).astype(str) + " of " + nulls.count().astype(str)
        table["null with a call"] = counted.where(nulls.count() > 0)
    return table.reset_index()


def show(title: str, table: pd.DataFrame) -> None:
    """Print a Markdown table."""
    rows = [
        list(table.columns),
        ["---"] * table.shape[1],
        *table.astype(object).where(table.notna(), "").values,
    ]
    print(f"\n### {title}\n", *(f"| {' | '.join(map(str, row))} |" for row in rows), sep="\n", flush=True)


def output_of(*words: object, **environment: str) -> str:
    done = subprocess.run(
        list(map(str, words)), env=os.environ | environment, check=True, stdout=subprocess.PIPE
    )
    return done.stdout.decode()
