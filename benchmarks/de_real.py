"""`de` on real cohorts: interferon's known response, and shuffled donors. Needs the outside data."""

from __future__ import annotations

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import stats
from support import CELLS, HAS_R, SHARED, collect, run_peer, show

import genewinnow as gw

DRAWS = 40
SETS = SHARED / "data" / "gene_sets" / "asd.gmt"
KANG = {"donor": "donor", "condition": "condition", "control": "ctrl"}


def interferon() -> None:
    cells = ad.read_h5ad(CELLS / "kang2018_bcells.h5ad")
    answers = {
        method: gw.differential_expression(cells, **KANG, method=method).genes
        for method in ("esvd", "pseudobulk")
    }
    well_expressed = answers["esvd"]["mean_count"] >= 0.1
    if HAS_R:
        answers["paired edgeR"] = run_peer(
            "edgeR", cells, ["donor", "condition"], "donor + condition", "condition"
        )
    known = cells.var_names.isin(["ISG15", "IFI6", "IFIT1", "MX1"])
    records = [
        {
            "method": method,
            "calls": (genes["padj"] <= 0.05).sum(),
            "known genes up, of 4": ((genes["padj"] <= 0.05) & (genes["log2fc"] > 0))[known].sum(),
            "r with edgeR": round(genes["log2fc"][well_expressed].corr(answers["paired edgeR"]["log2fc"]), 3)
            if HAS_R
            else None,
        }
        for method, genes in answers.items()
    ]
    show(
        f"Interferon on B cells; r is on {well_expressed.sum()} genes with 0.1 counts a cell",
        pd.DataFrame(records),
    )


def swapped_within_donors(seed: int) -> list[dict[str, Any]]:
    cells = ad.read_h5ad(CELLS / "kang2018_bcells.h5ad").copy()
    donors = cells.obs["donor"].unique()
    swapped = cells.obs["donor"].isin(
        np.random.default_rng(seed).choice(donors, len(donors) // 2, replace=False)
    )
    cells.obs["condition"] = np.where(swapped == (cells.obs["condition"] == "ctrl"), "stim", "ctrl")
    return [{"calls": len(gw.differential_expression(cells, **KANG, checks=False, threads=1).calls)}]


def shuffled_donors(seed: int) -> list[dict[str, Any]]:
    cells = ad.read_h5ad(CELLS / "velmeshev2019_asd.h5ad").copy()
    arms = cells.obs.groupby("donor", observed=True)["condition"].first()
    arms[:] = np.random.default_rng(seed).permutation(arms)
    cells.obs["condition"] = arms[cells.obs["donor"]].to_numpy()
    options = {"cell_type": "cell_type", "covariates": "sex", "method": "pseudobulk", "gene_sets": SETS}
    result = gw.differential_expression(
        cells, **KANG | {"control": "control"}, **options, checks=False, threads=1
    )
    records = []
    for row in result.enrichment.itertuples():
        genes = result.tested_genes(row.cell_type)
        table = pd.crosstab(genes["gene_index"].isin(result.gene_sets[row.gene_set]), genes["pvalue"] < 0.05)
        pvalues = {
            "change": row.pvalue,
            "direction": row.direction_pvalue,
            "Fisher": stats.fisher_exact(table)[1],
        }
        flags = {f"{name} p < 0.05": p < 0.05 for name, p in pvalues.items()}
        records.append({"gene set": row.gene_set, **flags, "any gene called": (genes["padj"] <= 0.05).any()})
    return records


def main() -> None:
    if not CELLS.is_dir():
        print("The real cohorts are not here, so there is nothing to run.")
        return
    interferon()
    calls = collect(swapped_within_donors, range(20), 2)["calls"]
    show(
        "Labels swapped within half of the donors",
        pd.DataFrame([{"draws": 20, "with a call": (calls > 0).sum()}]),
    )
    shares = collect(shuffled_donors, range(DRAWS), 2).groupby("gene set").mean().round(3).reset_index()
    show(f"Shares of {DRAWS} shuffles × 3 cortical cell types, on all genes", shares)


if __name__ == "__main__":
    main()
