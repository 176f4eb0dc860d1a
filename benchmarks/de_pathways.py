"""The test of gene sets on real donors, beside limma's camera and fry.

python benchmarks/de_pathways.py [DRAWS [COHORT ...]]

Donors are dealt to two arms at random, so every Reactome set is null. Then nine sets without a common
gene are shifted by thinning their counts in one arm. All three tests get the same counts and sets.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from support import ARMS, CELLS, HAS_R, PEERS, SHARED, show, sum_cells

import genewinnow as gw
from genewinnow.de import pathways
from genewinnow.de.donor_test import fit_pseudobulk
from genewinnow.design.contrasts import read_contrasts
from genewinnow.genes import GeneSet
from genewinnow.io.gene_sets import read_gene_sets

COLLECTIONS = SHARED / "data" / "gene_sets"
# name: file, the rows to use, controls, cases (0 if each donor has both), the middle planted log2 change
COHORTS = {
    "heart": ("samples/kuppe2022_heart_pb", "cell_type == 'CM' and condition == 'myogenic'", 5, 4, 0.5),
    "lymphoblasts": ("samples/montgomery2010_lcl_bulk", "cell_type == 'bulk'", 16, 4, 0.25),
    "microglia": ("cells/velmeshev2019_asd", "cell_type == 'Microglia'", 10, 10, 0.3),
    "astrocytes": ("cells/velmeshev2019_asd", "cell_type == 'AST-FB'", 3, 3, 0.4),
    "T cells": ("samples/zhao2021_covid_tnk_pb", "cell_type == 'Central memory CD4+ T'", 6, 6, 0.2),
    "B cells, paired": ("cells/kang2018_bcells", "cell_type == 'B cells'", 8, 0, 0.3),
}
NULL_SETS = 400  # drawn anew each time, as the peers are slow
PLANTED = np.tile([0.5, 1, 2], 3)
SIZES = (15, 200)


@cache
def samples_of(name: str) -> ad.AnnData:
    file, rows, _, n_cases, _ = COHORTS[name]
    data = ad.read_h5ad(SHARED / "data" / f"{file}.h5ad")
    data = data[data.obs.eval(rows).to_numpy()]
    by = ["donor"] if n_cases else ["donor", "condition"]
    counts, obs = sum_cells(data, by) if "cells/" in file else _first_samples(data)
    genes = ~data.var_names.duplicated()
    obs = obs[["donor"]].astype(str).reset_index(drop=True).rename(index=str)
    return ad.AnnData(counts[genes].T.astype(int), obs, data.var[[]][genes])


def _first_samples(data: ad.AnnData) -> tuple[np.ndarray, pd.DataFrame]:
    return sum_cells(data[~data.obs["donor"].duplicated().to_numpy()], ["donor"])


@cache
def reactome() -> dict[str, Any]:
    return read_gene_sets(COLLECTIONS / "reactome_msigdb_2023.1.gmt")


def deal(name: str, rng: np.random.Generator) -> ad.AnnData:
    """A null cohort, with the genes that have 10 counts in it."""
    _, _, n_controls, n_cases, _ = COHORTS[name]
    rows = samples_of(name)
    if n_cases:
        rows = rows[rng.choice(rows.n_obs, n_controls + n_cases, replace=False)]
        is_case = np.arange(rows.n_obs) >= n_controls
    else:  # half of the donors have their labels swapped, so the real change cancels
        swapped = rng.permutation(n_controls) % 2
        is_case = np.column_stack([swapped, 1 - swapped]).ravel() == 1
    rows = rows[:, rows.X.sum(axis=0) >= 10].copy()
    rows.obs["condition"] = np.where(is_case, "case", "control")
    return rows


def plant(
    rows: ad.AnnData, sets: dict[str, np.ndarray], change: float, rng: np.random.Generator
) -> tuple[ad.AnnData, dict[str, np.ndarray]]:
    """The cohort with some sets shifted up or down, and those sets."""
    rows = rows.copy()
    chosen: dict[str, np.ndarray] = {}
    is_taken = np.zeros(rows.n_vars, dtype=bool)
    for name in rng.permutation(list(sets)):
        genes = sets[name]
        if len(chosen) < len(PLANTED) and SIZES[0] <= len(genes) <= SIZES[1] and not is_taken[genes].any():
            place = np.ix_(rows.obs["condition"] == rng.choice(["case", "control"]), genes)
            rows.X[place] = rng.binomial(rows.X[place], 2 ** -(change * PLANTED[len(chosen)]))
            is_taken[genes] = True
            chosen[str(name)] = genes
    return rows, chosen


def draw(name: str, seed: int) -> dict[str, tuple[ad.AnnData, dict[str, np.ndarray]]]:
    """A null cohort and a planted one, each with the sets to test as positions among its genes."""
    rng = np.random.default_rng(seed)
    rows = deal(name, rng)
    place = {gene: at for at, gene in enumerate(rows.var_names)}
    found = {key: np.unique([place[g] for g in genes if g in place]) for key, genes in reactome().items()}
    sets = {key: genes for key, genes in found.items() if len(genes) >= pathways.FEWEST_GENES}
    some = {str(key): sets[key] for key in rng.choice(list(sets), NULL_SETS, replace=False)}
    planted, chosen = plant(rows, sets, COHORTS[name][-1], rng)
    cohorts = {"null": (rows, some), "planted": (planted, chosen)}
    if name == "lymphoblasts":  # its arms differ in size
        cohorts["unequal"] = (unsettle(rows, chosen, rng), chosen)
    return cohorts


def unsettle(rows: ad.AnnData, sets: dict[str, np.ndarray], rng: np.random.Generator) -> ad.AnnData:
    """The cohort with each set higher in some cases and lower in others, so that none is shifted."""
    rows = rows.copy()
    cases = np.flatnonzero(rows.obs["condition"] == "case")
    for genes in sets.values():
        place = np.ix_(cases, genes)
        rows.X[place] = np.round(rows.X[place] * 2 ** rng.normal(0, 0.5, (len(cases), 1)))
    return rows


def analyse(rows: ad.AnnData, sets: dict[str, np.ndarray]) -> Any:
    named = {name: list(rows.var_names[genes]) for name, genes in sets.items()}
    return gw.differential_expression(rows, **ARMS, summed=True, gene_sets=named, checks=False, threads=1)


@cache
def _r_session() -> subprocess.Popen[str]:
    script = PEERS / "gene_sets.R"
    return subprocess.Popen(["Rscript", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def peers(rows: ad.AnnData, sets: dict[str, np.ndarray]) -> pd.DataFrame:
    """The p-values of camera, with each set's own correlation, and of fry, both after voom."""
    donors = pd.get_dummies(rows.obs["donor"])
    others = donors if donors.shape[1] < rows.n_obs else np.ones(rows.n_obs)
    design = np.column_stack([others, rows.obs["condition"] == "case"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.ascontiguousarray(rows.X, np.int32).tofile(folder / "counts.bin")
        np.savetxt(folder / "design.tsv", design, "%d", "\t")
        (folder / "sets.txt").write_text("".join(" ".join(map(str, at + 1)) + "\n" for at in sets.values()))
        print(folder, file=_r_session().stdin, flush=True)
        _r_session().stdout.readline()
        return pd.read_csv(folder / "answer.tsv", sep="\t")


def rates(name: str, seed: int) -> list[dict[str, Any]]:
    records = []
    for kind, (rows, sets) in draw(name, seed).items():
        pvalues = peers(rows, sets) if HAS_R else pd.DataFrame()
        pvalues.insert(0, "genewinnow", analyse(rows, sets).enrichment["pvalue"])
        for test, pvalue in pvalues.items():
            found = {"power" if kind == "planted" else "false, if cases vary more": (pvalue < 0.05).mean()}
            if kind == "null":
                found = {"null p < 0.05": (pvalue < 0.05).mean(), "null p < 0.001": (pvalue < 0.001).mean()}
            records.append({"cohort": name, "test": test, **found})
    return records


def interferon_and_speed() -> None:
    hallmark = COLLECTIONS / "hallmark_2023.1.gmt"
    options = ARMS | {"control": "ctrl", "method": "pseudobulk", "checks": False}
    result = gw.differential_expression(CELLS / "kang2018_bcells.h5ad", **options, gene_sets=hallmark)
    best = result.enrichment.nsmallest(4, "pvalue")[["gene_set", "direction", "padj"]]
    show("Interferon-treated B cells", best.assign(padj=best["padj"].map("{:.1e}".format)))

    rng = np.random.default_rng(0)
    genes = result.tested_genes()["gene"].to_numpy()
    drawn = {
        str(at): list(rng.choice(genes, size, replace=False))
        for at, size in enumerate([5, 15, 50, 200] * 1500)
    }
    table = result.retest(gene_sets=drawn).enrichment
    shares = {
        f"p < {level}": table["pvalue"].lt(level).groupby(table["n_tested"]).mean() for level in (0.05, 0.001)
    }
    show("Random sets of genes in those cells", pd.DataFrame(shares).round(4).reset_index())

    rows = samples_of("lymphoblasts").copy()
    rows.obs["condition"] = np.tile(["control", "case"], rows.n_obs // 2)
    result = gw.differential_expression(rows, **ARMS, summed=True, checks=False)
    census = result.census
    cohort = result.cell_type().cohort
    model = fit_pseudobulk(
        census.counts, cohort, census.columns.is_condition, read_contrasts(census.columns, ())
    ).model
    sizes = np.clip(rng.lognormal(4.2, 1.1, 15_000), 5, 2000).astype(int)
    sets = {
        str(at): GeneSet(rng.choice(rows.n_vars, n, replace=False), np.ones(n)) for at, n in enumerate(sizes)
    }
    started = time.process_time()
    matrix = pathways.SetMatrix.of(sets, census.names).among(cohort.genes)
    pathways.enrichment(model, [0], matrix, np.zeros(len(cohort.genes), dtype=bool), 0)
    seconds = round(time.process_time() - started, 2)
    size = {"sets": len(sets), "mean size": round(sizes.mean()), "donors": rows.n_obs, "CPU seconds": seconds}
    show("Speed", pd.DataFrame([size]))


def main() -> None:
    if not COLLECTIONS.is_dir():
        print("The real cohorts are not here, so there is nothing to run.")
        return
    n_draws = int(sys.argv[1]) if sys.argv[1:] else 20
    names = sys.argv[2:] or COHORTS
    records = pd.DataFrame([each for name in names for seed in range(n_draws) for each in rates(name, seed)])
    groups = records.groupby(["cohort", "test"], sort=False)
    table = groups.mean().round(4)
    table.insert(1, "its s.e.", groups["null p < 0.05"].sem().round(3))
    show(f"Reactome sets, in {n_draws} draws of donors", table.reset_index())
    if not sys.argv[2:]:
        interferon_and_speed()


if __name__ == "__main__":
    main()
