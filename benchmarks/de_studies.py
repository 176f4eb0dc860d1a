"""`de` on real donors, beside edgeR and voom: real differences, real nulls, and troubled cohorts."""

from __future__ import annotations

import argparse
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from support import ARMS, HAS_R, averaged, collect, run_peer, show, yardstick

import genewinnow as gw

PEERS = ("edgeR", "voom") if HAS_R else ()

# Further differences, in the form of the yardstick's mixed studies.
FURTHER_STUDIES = {
    "CD8 among CD4": ("perez2022_healthy_tcells", "cell_type", "T4", "T8", 0.3, 3),
    "non-classical monocytes": ("onek1k_40donors", "cell_type", "monoc", "mononc", 0.5, 12),
    "CD16 monocytes": ("kang2018_ctrl_8donors", "cell_type", "CD14+ Monocytes", "FCGR3A+ Monocytes", 0.5, 4),
    "endothelium in glia": ("velmeshev2019_asd", "cell_type", "AST-FB", "Endothelial", 0.25, 6),
}
FURTHER_TROUBLES = {"few_deep_donors": "monocytes", "uneven_noise": "astrocytes"}  # and their real cohorts


def answers(cohort: ad.AnnData, fewest: int, with_peers: bool) -> dict[str, pd.DataFrame]:
    """Each method's genes. Peers get the batch where it crosses the arms, and none of the user's options."""
    options = cohort.uns.get("options", {}) | ({"batch": "batch"} if "batch" in cohort.obs else {})
    result = gw.differential_expression(
        cohort, **ARMS, cell_type="cell_type", summed=cohort.uns["summed"], checks=False, threads=1, **options
    )
    found = {"genewinnow": result.genes}
    tested = result.summary.query("status == 'tested'")["cell_type"]
    for peer in PEERS if with_peers else ():
        parts = []
        for name in tested:
            own = cohort[cohort.obs["cell_type"] == name].copy()
            own.obs["is_case"] = (own.obs["condition"] == "case") * 1.0
            formula = "is_case + batch" if "batch" in own.obs else "is_case"
            genes = run_peer(peer, own, ["donor"], formula, "is_case", fewest)
            parts.append(genes.assign(cell_type=name, gene=own.var_names))
        found[peer] = pd.concat(parts)
    return found


def run_study(job: tuple[str, int, bool]) -> list[dict[str, Any]]:
    name, seed, with_peers = job
    studies = yardstick("real_studies")
    studies.MIXED.update(FURTHER_STUDIES)
    cohort, held_out = studies.study(name, seed)
    return [
        {"study": name, "method": method, **studies.score(genes, held_out)}
        for method, genes in answers(cohort, 5, with_peers).items()
    ]


def run_null(job: tuple[str, int, bool]) -> list[dict[str, Any]]:
    name, seed, with_peers = job
    return [
        {"null": name, "method": method, "tests": 1, "with a call": int((rows["padj"] <= 0.05).any())}
        for method, genes in answers(yardstick("real_studies").null(name, seed), 5, with_peers).items()
        for _, rows in genes.dropna(subset="padj").groupby("cell_type")
    ]


def further_trouble(name: str, seed: int) -> ad.AnnData:
    """Two or three donors with nearly all the cells; or a small arm whose extra noise differs by gene."""
    rng = np.random.default_rng(seed)
    cells = yardstick("real_cohort").split(FURTHER_TROUBLES[name], seed=seed, log2fc=1.3)
    donor, is_case = cells.obs["donor"].astype(str), cells.obs["condition"] == "case"
    controls, cases = (rng.permutation(np.unique(donor[arm])) for arm in (~is_case, is_case))
    if name == "few_deep_donors":
        is_deep = donor.isin([cases[0], *controls[: 1 + seed % 2]])
        cells = cells[is_deep | (donor.groupby(donor).cumcount() < 4)].copy()
    else:
        cells = cells[donor.isin([*controls, *cases[:4]])].copy()
        code, donors = pd.factorize(cells.obs["donor"].astype(str))
        noise = rng.normal(size=(len(donors), cells.n_vars)) * rng.lognormal(np.log(0.3), 0.5, cells.n_vars)
        noise *= donors.isin(cases)[:, None]
        counts = cells.X.tocoo()
        counts.data = rng.binomial(
            counts.data, (2 ** (noise - noise.max(axis=0)))[code[counts.row], counts.col]
        )
        cells.X = counts.tocsr()
    cells.obs["cell_type"], cells.uns["summed"] = "all", False
    cells.varm["true_log2fc"] = cells.var["true_log2fc"].to_frame("all")
    return cells


def run_trouble(job: tuple[str, int, bool]) -> list[dict[str, Any]]:
    name, seed, with_peers = job
    troubles = yardstick("troubled_cohorts")
    cohort = further_trouble(name, seed) if name in FURTHER_TROUBLES else troubles.draw(name, seed)
    try:
        found = answers(cohort, 2, with_peers)
    except gw.InputError as error:
        print(f"{name}, seed {seed}: {error}")
        return []
    return [
        {"trouble": name, "method": method, **troubles.score(genes, cohort)}
        for method, genes in found.items()
    ]


def study_table(records: pd.DataFrame) -> pd.DataFrame:
    table = records.groupby(["study", "method"], sort=False).mean()
    table["opposite"] /= table["calls"]
    peers = table["confirmed"].drop("genewinnow", level="method").groupby("study").max()
    table["over the better peer"] = table["confirmed"].div(peers, level="study") if len(peers) else np.nan
    return table.round(3).reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="some studies, nulls or troubles; by default all")
    parser.add_argument("--only", choices=["studies", "nulls", "troubles"])
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if (studies := yardstick("real_studies")) is None:
        parser.exit(message="These benchmarks need the collection of real data in ../shared.\n")

    def run(part: str, function: Any, names: tuple[str, ...]) -> pd.DataFrame:
        jobs = [
            (name, options.first_seed + seed, not options.no_peers)
            for name in names
            if options.only in (None, part) and name in (options.names or names)
            for seed in range(options.seeds)
        ]
        return collect(function, jobs, options.workers)

    if len(records := run("studies", run_study, (*studies.STUDIES, *FURTHER_STUDIES))):
        show("Real differences, judged by held-out donors", study_table(records))
    if len(records := run("nulls", run_null, tuple(studies.NULLS))):
        show("Real nulls", records.groupby(["null", "method"], sort=False).sum().reset_index())
    if len(
        records := run("troubles", run_trouble, (*yardstick("troubled_cohorts").TROUBLES, *FURTHER_TROUBLES))
    ):
        records = records.rename(columns={"fdp": "false share"})
        show("Troubles, with planted effects", averaged(records, ["trouble", "method"]))


if __name__ == "__main__":
    main()
