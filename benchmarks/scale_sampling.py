"""Does a fit on a sample of cells keep the error rate, and the calls of a fit on all of them?

python benchmarks/scale_sampling.py FOLDER [--seeds 3] [--only de|programs]
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from atlas import write_atlas
from programs_support import default_source, planted, score_lists
from support import ARMS, CELLS, score, show

import genewinnow as gw

N_CELLS, FIRST_SEED = 100_000, 700


def compare_de(name: str, cells: Any, truth: Any, sample: int, **design: Any) -> dict[str, Any]:
    sampled, full = (
        gw.differential_expression(cells, **design, checks=False, fit=gw.FitSettings(max_cells=most)).genes
        for most in (sample, 10**9)
    )
    called, in_full = (genes["padj"] <= 0.05 for genes in (sampled, full))
    record = {"data": name, "calls": in_full.sum(), "kept": called[in_full].mean()}
    if truth is not None:
        record["false share"], record["of the full fit"] = (
            score(genes, truth)["false share"] for genes in (sampled, full)
        )
    return record


def de_records(folder: Path, seeds: range) -> Iterator[dict[str, Any]]:
    for seed in seeds:
        path = folder / f"one-type-{seed}.h5ad"
        write_atlas(path, N_CELLS, n_genes=4000, n_donors=40, n_types=1, seed=seed)
        truth = ad.read_h5ad(path, backed="r").varm["log2fc"][:, 0]
        yield compare_de("Atlas, 20,000 of 100,000", path, truth, 20_000, **ARMS)
        cells = gw.simulate.case_control(10, 10, N_CELLS // 20, gw.simulate.Biology(log2fc=0.5), seed)
        yield compare_de("Cell states, 20,000 of 100,000", cells, cells.var["true_log2fc"], 20_000, **ARMS)
    if (real := CELLS / "kang2018_bcells.h5ad").exists():
        for seed in seeds:
            yield compare_de("Kang's B cells, 500", real, None, 500, **ARMS | {"control": "ctrl"}, seed=seed)


def program_records(seeds: range) -> Iterator[dict[str, Any]]:
    for strength in (1.2, 0.6):
        for seed in seeds:
            cells = planted(default_source(), N_CELLS, 1000, seed=seed, strength=strength)
            sampled, full = (
                gw.find_programs(cells, donor="donor", batch="batch", fit_cells=most, stability=False)
                .weights()
                .to_numpy()
                for most in (20_000, N_CELLS)
            )
            truth = cells.varm["true_loadings"]
            true_calls = full * (truth != 0).any(axis=1, keepdims=True)
            yield {
                "data": f"Programs of strength {strength}, 20,000 of 100,000",
                "calls": np.count_nonzero(full),
                "kept": score_lists(full, sampled)["recall"],
                "kept of those on planted genes": score_lists(true_calls, sampled)["recall"],
                "false share": score_lists(truth, sampled)["false share"],
                "of the full fit": score_lists(truth, full)["false share"],
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the simulated files are kept")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=["de", "programs"])
    options = parser.parse_args()
    chosen = range(FIRST_SEED, FIRST_SEED + options.seeds)
    for title, records in {
        "de": de_records(options.folder, chosen),
        "programs": program_records(chosen),
    }.items():
        if options.only in (None, title):
            show(title, pd.DataFrame(records).groupby("data", sort=False).mean().round(3).reset_index())
