"""The fit for spots: its error and coverage, where it overtakes the fit for bulk, and its speed.

python benchmarks/bulk_spots.py real | summed | constants | shallow | bins
python benchmarks/bulk_spots.py speed PYTHON_WITH_FLASHDECONV
"""

from __future__ import annotations

import resource
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from support import PEERS, SHARED, output_of, show, yardstick

import genewinnow as gw
from genewinnow.bulk.spots import calibration

tissue = yardstick("tissue")
SETS = (
    "cells/pbmc3k",
    "bulk/references/pbmc_hao",
    "cells/kang2018_ctrl_8donors",
    "cells/velmeshev2019_asd",
    "cells/zheng2017_pbmc_facs",
)
# Molecules, mean cells in a spot, spread of the log platform ratios, and how alike the spots are.
DESIGNS = ((80, 2, 0.6, 1), (300, 8, 0, 10), (1000, 6, 0.6, 2), (3000, 8, 0, 3), (10_000, 15, 1, 3))


@cache
def halves(name: str) -> tuple[ad.AnnData, gw.Panel, ad.AnnData]:
    """A reference with its panel, and other cells to make spots of: other donors' where there are enough."""
    cells = ad.read_h5ad(SHARED / "data" / f"{name}.h5ad")
    cells = cells[cells.obs.groupby("cell_type", observed=True)["cell_type"].transform("size") >= 30]
    is_first = cells.obs.groupby("cell_type", observed=True).cumcount().to_numpy() % 2 == 0
    if "donor" in cells.obs and cells.obs["donor"].nunique() > 3:
        is_first = pd.factorize(cells.obs["donor"])[0] % 2 == 0
    reference = cells[is_first]
    reference = reference[reference.obs.groupby("cell_type", observed=True).cumcount() < 200].copy()
    return reference, gw.select_panel(reference, cell_type="cell_type"), cells[~is_first].copy()


def summed_spots(
    cells: ad.AnnData, design: tuple[float, ...], seed: int, n_spots: int = 80
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Genes × spots, and the true fractions."""
    depth, n_cells, spread, likeness = design
    rng = np.random.default_rng(seed)
    code, types = pd.factorize(cells.obs["cell_type"].astype(str))
    mixes = rng.dirichlet(likeness * rng.dirichlet(np.full(len(types), 1.5)) + 1e-3, n_spots)
    numbers = rng.multinomial(1 + rng.poisson(n_cells - 1, n_spots), mixes)
    members = np.zeros((n_spots, len(code)), np.float32)
    for (spot, kind), number in np.ndenumerate(numbers):
        np.add.at(members[spot], rng.choice(np.flatnonzero(code == kind), number), 1)
    sums = (sparse.csr_matrix(members) @ sparse.csr_matrix(cells.X)).tocoo()
    ratios = np.exp(spread * rng.normal(size=cells.n_vars))
    kept = ratios[sums.col] * np.minimum(depth / (sums @ ratios), 1)[sums.row]
    sums.data = np.floor(kept) * sums.data + rng.binomial(sums.data.astype(int), kept % 1)
    names = [f"spot{number}" for number in range(n_spots)]
    truth = pd.DataFrame(numbers / numbers.sum(axis=1, keepdims=True), names, types)
    return pd.DataFrame(sums.toarray().T.astype(int), cells.var_names, names), truth


def scores(spots: pd.DataFrame, truth: pd.DataFrame, panel: gw.Panel) -> dict[str, float]:
    estimates = gw.deconvolve(spots, panel, spots=True).estimates
    known = truth.stack()
    rows = estimates.set_index(["sample", "cell_type"]).reindex(known.index)
    covered = known.between(rows["ci_low"] - 1e-9, rows["ci_high"] + 1e-9)
    return tissue.score(estimates, truth) | {"coverage where present": covered[known > 0].mean()}


def against_baseline(
    spots: pd.DataFrame, truth: pd.DataFrame, panel: gw.Panel, reference: ad.AnnData
) -> dict[str, float]:
    ours = scores(spots, truth, panel)
    plain = tissue.score(tissue.multinomial_fit(spots, reference), truth)["rmse"]
    return {"multinomial": plain, "ratio": ours["rmse"] / plain, **ours}


def bulk_error(spots: pd.DataFrame, truth: pd.DataFrame, panel: gw.Panel) -> float:
    with patch.object(calibration, "SHALLOW_COUNTS", 0):
        try:
            return tissue.score(gw.deconvolve(spots, panel, unknown=False).estimates, truth)["rmse"]
        except gw.InputError:  # no sample has enough counts
            return np.nan


def real_set(name: str) -> tuple[pd.DataFrame, ad.AnnData, gw.Panel]:
    reference = ad.read_h5ad(tissue.TISSUE / name / "reference.h5ad")
    panel = gw.select_panel(reference, cell_type="cell_type", donor="donor")
    return tissue.table(tissue.TISSUE / name, "bulk"), reference, panel


def means(records: list[dict[str, object]], by: str) -> pd.DataFrame:
    return pd.DataFrame(records).groupby(by).mean(numeric_only=True).round(3).reset_index().astype(object)


def real() -> None:
    spots, reference, panel = real_set("spots_cortex")
    truth = tissue.table(tissue.TISSUE / "spots_cortex", "fractions")
    records = [
        {"molecules": depth, **against_baseline(tissue.thinned(spots, depth, seed), truth, panel, reference)}
        for depth in (300, 1000, 3000, 10_000)
        for seed in range(5)
    ]
    show("seqFISH+ cortex", means(records, "molecules"))
    spots, reference, panel = real_set("spots_bulb_layers")
    layers = tissue.table(tissue.TISSUE / "spots_bulb_layers", "samples")["layer"]
    fits = {
        "genewinnow": gw.deconvolve(spots, panel, spots=True).estimates,
        "multinomial": tissue.multinomial_fit(spots, reference),
    }
    for name, estimates in fits.items():
        fractions = estimates.set_index(["sample", "cell_type"])["fraction"].unstack().loc[layers.index]
        within = fractions - fractions.groupby(layers).transform("mean")
        explained = 1 - within.var().sum() / fractions.var().sum()
        table = fractions.groupby(layers).mean().round(2).reset_index()
        show(f"Olfactory bulb, {name}: layers explain {explained:.2f} of the variance", table)


def summed() -> None:
    records = []
    for number, name in enumerate(SETS):
        reference, panel, others = halves(name)
        for at, design in enumerate(DESIGNS):
            spots, truth = summed_spots(others, design, 5 * number + at, 50)
            found = against_baseline(spots[spots.any(axis=1)], truth, panel, reference)
            records.append({"set": name, "molecules": design[0], **found})
    show("Summed cells, by depth", means(records, "molecules"))
    show("Summed cells, by set", means(records, "set").drop(columns="molecules"))


def constants() -> None:
    cases = [
        (*summed_spots(halves(name)[2], design, 40 + 5 * number + at), halves(name)[1])
        for number, name in enumerate(SETS)
        for at, design in enumerate(DESIGNS)
    ]
    records = [{"change": "none", **scores(*case)} for case in cases]
    for name, value in list(vars(calibration).items()):
        for factor in (0.5, 2) if name.isupper() and name != "SHALLOW_COUNTS" else ():
            with patch.object(calibration, name, type(value)(value * factor)):
                records += [{"change": f"{name} × {factor}", **scores(*case)} for case in cases]
    show("Constants", means(records, "change"))


def shallow() -> None:
    """Real bulk samples, cut to ever fewer molecules."""
    records = []
    blood = SHARED / "data" / "bulk"
    sets = {
        "retina": (tissue.TISSUE / "retina", tissue.TISSUE / "retina" / "reference.h5ad"),
        "ovarian": (tissue.TISSUE / "ovarian", tissue.TISSUE / "ovarian" / "reference.h5ad"),
        "cortex": (tissue.TISSUE / "spots_cortex", tissue.TISSUE / "spots_cortex" / "reference.h5ad"),
        "cell lines": (blood / "cellbench_90cell", blood / "references" / "cellbench_celseq2.h5ad"),
    }
    cases = {
        name: (
            tissue.table(folder, "bulk"),
            tissue.table(folder, "fractions"),
            gw.select_panel(cells, cell_type="cell_type"),
        )
        for name, (folder, cells) in sets.items()
    }
    for name in SETS[:2]:
        cases[name] = *summed_spots(halves(name)[2], (np.inf, 300, 0.6, 10), 40, 20), halves(name)[1]
    for name, (bulk, truth, panel) in cases.items():
        for depth in (1000, 3000, 10_000, 30_000, 100_000):
            counts = tissue.thinned(bulk.round().astype(int), depth, 40)
            per_gene = counts.reindex(panel.selected).mean().median()
            errors = {"spots": scores(counts, truth, panel)["rmse"], "bulk": bulk_error(counts, truth, panel)}
            records.append({"set": name, "molecules": depth, "counts a panel gene": per_gene, **errors})
    show("RMSE of the two fits", pd.DataFrame(records).round(3))


def resampled(spots: pd.DataFrame, n_spots: int, kept: float) -> ad.AnnData:
    """Copies of real spots on a grid, each of which keeps its own share of the molecules."""
    rng = np.random.default_rng(0)
    source = sparse.csr_matrix(spots.to_numpy().T)
    parts = []
    for _ in range(min(-(-n_spots // source.shape[0]), 20)):
        part = source.astype(np.float32)
        part.data = rng.binomial(source.data, kept).astype(np.float32)
        part.eliminate_zeros()
        parts.append(part)
    copies = sparse.vstack(parts, format="csr")
    data = ad.AnnData(copies[np.arange(n_spots) % copies.shape[0]], var=pd.DataFrame(index=spots.index))
    data.obsm["spatial"] = np.column_stack(np.divmod(np.arange(n_spots), source.shape[0])).astype(float)
    return data


def speed(python: str) -> None:
    spots, reference, panel = real_set("spots_bulb_layers")
    data = resampled(spots, 5200, 0.95)
    calls = {
        "genewinnow, from a panel": lambda: gw.deconvolve(data, panel, spots=True, threads=1),
        "genewinnow, from cells": lambda: gw.deconvolve(
            data, reference, cell_type="cell_type", spots=True, threads=1
        ),
    }
    seconds = {}
    for name, call in calls.items():
        times = []
        for _ in range(4):
            started = time.process_time()
            call()
            times.append(time.process_time() - started)
        seconds[name] = min(times)
    with tempfile.TemporaryDirectory() as folder:
        data.write_h5ad(Path(folder) / "spots.h5ad")
        reference.write_h5ad(Path(folder) / "reference.h5ad")
        printed = output_of(python, PEERS / "spots.py", folder, NUMBA_NUM_THREADS="1", OMP_NUM_THREADS="1")
    seconds["FlashDeconv, from cells"] = float(printed.split()[-1])
    table = pd.Series(seconds).round(2).rename_axis("method").reset_index(name="CPU seconds")
    show(f"5,200 spots with {data.X.nnz:,} values, warm, on one thread", table)


def bins() -> None:
    spots, _, panel = real_set("spots_bulb_layers")
    data = resampled(spots, 200_000, 0.015)
    started = time.process_time()
    result = gw.deconvolve(data, panel, spots=True)
    fitted = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        result.save(Path(folder) / "out")
        record = {
            "median counts": result.samples["n_counts"].median(),
            "CPU seconds to fit": fitted - started,
            "to save": time.process_time() - fitted,
            "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
            "report MB": (Path(folder) / "out" / "report.html").stat().st_size / 1e6,
        }
    on_dask = gw.deconvolve(data, panel, spots=True, scheduler="local", threads=2)
    show(
        "200,000 bins",
        pd.DataFrame([record]).round(2).assign(same_on_dask=on_dask.estimates.equals(result.estimates)),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, summed, constants, shallow, speed, bins)}
    parts[sys.argv[1]](*sys.argv[2:])
