"""The cell types together: error rates and power of `padj_shared` and `across_types`, and their cost."""

from __future__ import annotations

import argparse
import time
import tracemalloc
from typing import Any
from unittest import mock

import anndata as ad
import numpy as np
import pandas as pd
from support import ARMS, HAS_R, collect, run_peer, show, yardstick

import genewinnow as gw
from genewinnow.de import analysis, assemble

TROUBLES = ("blood", "lymphocytes")
NULLS = ("blood null", "lymphocytes null")
PATTERNS = ("specific", "opposite", "spared", "shared")  # planted in the lymphocytes
# Tissues that no constant was chosen on, in the form of the troubles. `pseudobulk` tests them, for speed.
FURTHER = {
    "cortex": (("cells/velmeshev2019_asd", None), 8, 8, {"log2fc": 0.8}),
    "pbmc": (("cells/kang2018_ctrl_8donors", None), 4, 4, {"log2fc": 1.0}),
}
FURTHER_NULLS = ("cortex null", "pbmc null")
STUDIES = ("heart", "interferon")


def plant(cohort: ad.AnnData, pattern: str, seed: int) -> ad.AnnData:
    """Change a tenth of the genes by thinning: in one type, with random signs, in all but one, or in all."""
    rng = np.random.default_rng([seed, 1])
    types = cohort.varm["true_log2fc"].columns
    shape = len(types), cohort.n_vars
    number = np.arange(len(types))[:, None]
    truth = rng.uniform(0.5, 1.5, shape[1]) * rng.choice([-1, 1], shape[1]) * (rng.random(shape[1]) < 0.1)
    where = {
        "specific": number == rng.integers(len(types), size=shape[1]),
        "opposite": rng.choice([-1, 1], shape),
        "spared": number != seed % len(types),
        "shared": np.ones(shape),
    }
    truth = truth * where[pattern]
    counts = cohort.X.tocoo()
    side = np.where(cohort.obs["condition"] == "case", 1, -1)[counts.row]
    change = side * truth[types.get_indexer(cohort.obs["cell_type"])[counts.row], counts.col]
    counts.data = rng.binomial(counts.data, 2 ** np.minimum(change, 0))
    cohort.X = counts.tocsr()
    cohort.varm["true_log2fc"] = pd.DataFrame(truth.T, cohort.var_names, types)
    return cohort


def draw(name: str, seed: int) -> ad.AnnData:
    troubles = yardstick("troubled_cohorts")
    if name in PATTERNS:
        return plant(troubles.draw("lymphocytes", seed, null=True), name, seed)
    source = name.removesuffix(" null")
    if source in FURTHER:
        (file, _), *rest = FURTHER[source]
        types = sorted(set(yardstick("real_studies").read(file).obs["cell_type"]))
        troubles.TROUBLES[source] = ((file, types), *rest)
    return troubles.draw(source, seed, null=name != source)


def analyse(cohort: ad.AnnData, **options: Any) -> gw.DEResult:
    options = {"summed": cohort.uns["summed"], "checks": False, "threads": 1} | options
    return gw.differential_expression(cohort, **ARMS, cell_type="cell_type", **options)


def run_planted(job: tuple[str, int]) -> list[dict[str, Any]]:
    """A call of the wrong sign is false. Power counts all planted changes, tested or not."""
    cohort = draw(*job)
    result = analyse(cohort, **({"method": "pseudobulk"} if job[0].removesuffix(" null") in FURTHER else {}))
    truth = cohort.varm["true_log2fc"].T
    wide = result.genes.pivot(index="cell_type", columns="gene").reindex(truth.index)
    log2fc, alone, shared = (
        wide[name][truth.columns].to_numpy() for name in ("log2fc", "padj", "padj_shared")
    )
    truth = truth.to_numpy()
    is_right = np.sign(log2fc) == np.sign(truth)
    is_null_type = ~truth.any(axis=1) & np.isfinite(log2fc).any(axis=1)
    in_one = (truth != 0) & ((truth != 0).sum(axis=0) == 1)
    records = []
    for column, called in (("padj", alone <= 0.05), ("padj_shared", shared <= 0.05)):
        record = _scores(called, is_right, truth != 0)
        record["power, one type only"] = (called & is_right)[in_one].mean() if in_one.any() else np.nan
        record["nulls with a call"] = called[is_null_type].any(axis=1).sum()
        records.append({"column": column, **record, "nulls": is_null_type.sum()})

    table = result.across_types
    tested = pd.DataFrame(np.where(np.isfinite(log2fc), truth, np.nan))
    covers = ((table["ci_low"] <= tested.mean()) & (tested.mean() <= table["ci_high"]))[
        table["log2fc"].notna()
    ]
    for column, is_true in (
        ("padj", tested.abs().max() > 0),
        ("heterogeneity_padj", tested.max() > tested.min()),
    ):
        called = (table[column] <= 0.05).to_numpy()
        record = _scores(called, is_true.to_numpy(), is_true.to_numpy())
        record["null p < 0.05"] = (table[column.replace("padj", "pvalue")][~is_true].dropna() < 0.05).mean()
        record["coverage"] = covers.mean() if column == "padj" else np.nan
        record |= {
            "nulls with a call": int(called.any() and not is_true.any()),
            "nulls": int(not is_true.any()),
        }
        records.append({"column": f"across_types.{column}", **record})
    return [{"cohort": job[0], **record} for record in records]


def _scores(called: np.ndarray, is_right: np.ndarray, is_true: np.ndarray) -> dict[str, Any]:
    if not is_true.any():
        return {"false share": np.nan, "power": np.nan}
    false_share = (called & ~is_right).sum() / max(called.sum(), 1)
    return {"false share": false_share, "power": (called & is_right).sum() / is_true.sum()}


def interferon(seed: int) -> tuple[ad.AnnData, pd.Series]:
    """Blood of four donors with and without interferon, judged by the other four."""
    studies = yardstick("real_studies")
    cells = studies.read("cells/kang2018_pbmc_2k")
    drawn = np.random.default_rng(seed).choice(np.unique(cells.obs["donor"]), 4, replace=False)
    is_drawn = cells.obs["donor"].isin(drawn)
    is_case = cells.obs["condition"] == "stim"
    part, rest = (studies._cohort(cells[chosen], is_case[chosen]) for chosen in (is_drawn, ~is_drawn))
    rest.obs["donor"] = "pooled"
    return part, studies._fold_changes(rest)


def run_study(job: tuple[str, int]) -> list[dict[str, Any]]:
    name, seed = job
    studies = yardstick("real_studies")
    cohort, held_out = interferon(seed) if name == "interferon" else studies.study(name, seed)
    result = analyse(cohort)
    found = {"padj": result.genes, "padj_shared": result.genes.assign(padj=result.genes["padj_shared"])}
    if HAS_R:
        cohort.obs["is_case"] = (cohort.obs["condition"] == "case") * 1.0
        parts = []
        for cell_type in result.summary.query("status == 'tested'")["cell_type"]:
            own = cohort[cohort.obs["cell_type"] == cell_type]
            formula = "is_case + donor" if result.census.paired else "is_case"
            genes = run_peer("edgeR", own, ["donor", "condition"], formula, "is_case", 5)
            parts.append(genes.assign(cell_type=cell_type, gene=cohort.var_names))
        found["edgeR"] = pd.concat(parts)
    return [
        {"study": name, "method": method, **studies.score(genes, held_out)} for method, genes in found.items()
    ]


def cost(n_types: int, n_genes: int, n_donors: int, n_levels: int = 2) -> dict[str, Any]:
    """CPU seconds of a default run on summed counts, this stage's part, and the most that it allocates."""
    rng = np.random.default_rng(0)
    means = np.exp(rng.normal(3, 1.5, n_genes) + rng.normal(0, 0.2, (n_donors, n_genes)))
    counts = np.vstack([rng.poisson(means).astype(np.int32) for _ in range(n_types)])
    cell_type, donor = np.divmod(np.arange(len(counts)), n_donors)
    levels = np.array(["control", *(f"level{number}" for number in range(1, n_levels))])
    obs = pd.DataFrame({"cell_type": cell_type, "donor": donor, "condition": levels[donor % n_levels]})
    cohort = ad.AnnData(counts, obs.astype(str).rename(index=str), uns={"summed": True})
    calls = []

    def timed(function: Any) -> Any:
        def call(*arguments: Any) -> Any:
            started = time.process_time()
            value = function(*arguments)
            calls.append((time.process_time() - started, arguments if function is combine else None))
            return value

        return call

    combine = assemble.combine
    analyse(cohort[:, :50])  # imports and compiles
    with (
        mock.patch.object(analysis, "type_noise", timed(analysis.type_noise)),
        mock.patch.object(assemble, "combine", timed(combine)),
    ):
        started = time.process_time()
        analyse(cohort, checks=True)
        whole = time.process_time() - started
    tracemalloc.start()
    combine(*calls[-1][1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    own = sum(seconds for seconds, _ in calls)
    size = {"types": n_types, "genes": n_genes, "donors": n_donors, "levels": n_levels}
    return size | {"run, s": whole, "this stage, s": own, "share": own / whole, "MB to combine": peak / 1e6}


def main() -> None:
    planted = (*TROUBLES, *NULLS, *PATTERNS, *FURTHER, *FURTHER_NULLS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join((*planted, *STUDIES))}; by default all")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument(
        "--cost", type=int, nargs="+", metavar="N", help="time types, genes, donors [, levels]"
    )
    options = parser.parse_args()
    if options.cost:
        show("Cost", pd.DataFrame([cost(*options.cost)]).round(2))
        return
    if yardstick("real_studies") is None:
        parser.exit(message="These benchmarks need the collection of real data in ../shared.\n")

    def run(function: Any, names: tuple[str, ...]) -> pd.DataFrame:
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        jobs = [(name, seed) for name in names if name in (options.names or names) for seed in seeds]
        return collect(function, jobs, options.workers)

    if len(records := run(run_planted, planted)):
        groups = records.groupby(["cohort", "column"], sort=False)
        table = groups.mean().round(3)
        counts = groups[["nulls with a call", "nulls"]].sum().astype(str)
        table["nulls with a call"] = counts.agg(" of ".join, axis=1).where(table.pop("nulls") > 0)
        show("Planted changes and nulls in real donors", table.reset_index())
    if len(records := run(run_study, STUDIES)):
        table = records.groupby(["study", "method"], sort=False).mean()
        table["opposite"] /= table["calls"]
        show("Real differences, judged by held-out donors", table.round(3).reset_index())


if __name__ == "__main__":
    main()
