"""The types' expression and `type_genes`, in bulks that are summed from real donors whom the reference lacks.

Every bulk is another donor, so none is counted twice. The fractions are estimated, and the simple methods
get the same estimates. A last part swaps a panel's genes for their backups, and checks its stable genes.
"""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from functools import cache
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import stats
from support import CELLS, SHARED, averaged, collect, show, sum_cells, yardstick

import genewinnow as gw

# Each file, and the donors in its reference. The last file's rows are sums of cells.
COHORTS = {
    "onek1k": (CELLS / "onek1k_40donors.h5ad", 8),
    "cortex": (CELLS / "velmeshev2019_asd.h5ad", 5),
    "bcells": (CELLS / "onek1k_bcells_100donors.h5ad", 20),
    "pbmc": (CELLS / "kang2018_ctrl_8donors.h5ad", 3),
    "lymphocytes": (SHARED / "data" / "samples" / "zhao2021_covid_tnk_pb.h5ad", 4),
}
MOST_GENES = 3000
FEWEST_CELLS = 5
PLANTED = 0.05  # of the genes


@dataclass(frozen=True)
class Donors:
    """A panel of some donors, and the others' shares of RNA (donors × types × genes) and RNA per cell."""

    panel: gw.Panel
    profiles: np.ndarray
    content: np.ndarray


def simulated(seed: int) -> Donors:
    """Many donors who differ little, in whom a small bias of the tests would show."""
    tissue = gw.simulate.Tissue.draw(6, 1500, seed)
    panel = gw.select_panel(tissue.cells(seed=seed), cell_type="cell_type", donor="donor", threads=1)
    rng = np.random.default_rng([seed, 3])
    means = np.array([tissue.donor_means(rng).T for _ in range(120)])
    return Donors(panel, means / means.sum(axis=2, keepdims=True), tissue.means.sum().to_numpy())


@cache
def split(name: str, seed: int) -> Donors:
    if name == "simulated":
        return simulated(seed)
    path, n_seen = COHORTS[name]
    cells = ad.read_h5ad(path)
    rng = np.random.default_rng(seed)
    totals = np.asarray(cells.X.sum(axis=0)).ravel()
    cells = cells[:, np.sort(rng.permutation(np.flatnonzero(totals >= 100))[:MOST_GENES])]
    if is_summed := "n_cells" in cells.obs:
        largest = cells.obs.groupby("cell_type", observed=True)["n_cells"].median().nlargest(5).index
        cells = cells[cells.obs["cell_type"].isin(largest)]
    obs = cells.obs[["donor", "cell_type"]].astype(str).assign(n=cells.obs.get("n_cells", 1))
    numbers = obs.pivot_table("n", "donor", "cell_type", "sum", fill_value=0)
    numbers = numbers.loc[:, (numbers >= FEWEST_CELLS).mean() >= 0.7]
    whole = rng.permutation(numbers.index[(numbers >= FEWEST_CELLS).all(axis=1)])
    # Donors who lack a type can serve only in the reference.
    unseen = whole[max(n_seen - (len(numbers) - len(whole)), 1) :]
    seen = cells[~obs["donor"].isin(unseen) & obs["cell_type"].isin(numbers.columns)].copy()
    options: dict[str, Any] = {"cell_type": "cell_type", "donor": "donor", "threads": 1}
    if is_summed:
        options["metadata"] = seen.obs[["donor", "cell_type"]]
        seen = seen.to_df().T
    panel = gw.select_panel(seen, **options)
    sums, rows = sum_cells(cells, ["donor", "cell_type"])
    table = pd.DataFrame(sums.T, pd.MultiIndex.from_frame(rows[["donor", "cell_type"]].astype(str)))
    types = list(panel.reference.types)
    sums = np.array([table.loc[donor].loc[types] for donor in unseen], dtype=float)
    content = (sums.sum(axis=2) / numbers.loc[unseen, types].to_numpy()).mean(axis=0)
    return Donors(panel, sums / sums.sum(axis=2, keepdims=True), content)


def mix(
    donors: Donors, profiles: np.ndarray, spread: float, rng: np.random.Generator, weights: Any = 1
) -> tuple[pd.DataFrame, np.ndarray]:
    """Bulk counts at random fractions, and the types' profiles as the bulk's platform would measure them."""
    n_samples, n_types, n_genes = profiles.shape
    measured = profiles * np.exp(spread * (rng.standard_t(5, n_genes) * np.sqrt(3 / 5)).clip(-5, 5))
    cells = rng.dirichlet(np.full(n_types, 2.0), n_samples) * weights
    mean = np.einsum("st,stg->gs", cells * donors.content, measured)
    counts = rng.poisson(mean / mean.mean(axis=0) * 1000)
    return pd.DataFrame(counts, donors.panel.names.names, [f"s{i}" for i in range(n_samples)]), measured


def rna_shares(result: gw.Deconvolution) -> np.ndarray:
    table = result.estimates.pivot(index="sample", columns="cell_type", values="rna_fraction")
    shares = table.loc[result.samples["sample"], list(result.panel.reference.types)].to_numpy() + 1e-6
    return shares / shares.sum(axis=1, keepdims=True)


def by_row(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each row's correlation; 0 if it is constant."""
    one, other = (values - values.mean(axis=1, keepdims=True) for values in (one, other))
    return (one * other).sum(axis=1) / (np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1) + 1e-300)


def expression(job: tuple[str, int, float]) -> list[dict[str, Any]]:
    name, seed, spread = job
    donors = split(name, seed % 4 + seed // 40 * 40)
    bulk, truth = mix(donors, donors.profiles, spread, np.random.default_rng([seed, 1]))
    truth = truth / truth.sum(axis=2, keepdims=True) * 1e6
    result = gw.deconvolve(bulk, donors.panel, threads=1)
    shares = rna_shares(result)
    cpm = (bulk / bulk.sum() * 1e6).to_numpy()
    regressed = cpm - (shares @ np.linalg.lstsq(shares, cpm.T)[0]).T
    divided = cpm / (donors.panel.reference.profile @ shares.T)  # times a constant for each gene and type
    resolution = result.resolution
    records = []
    for index, cell_type in enumerate(donors.panel.reference.types):
        true = truth[:, index].T
        expressed = (true > 0).mean(axis=1) >= 0.5
        own = resolution[resolution["cell_type"] == cell_type]
        resolved = (own["status"] == "resolved").to_numpy()
        low, high = (end.to_numpy() for end in result.expression_interval(cell_type))
        covered = ((low <= true) & (true <= high)).mean(axis=1)
        found = {"r": result.expression(cell_type).to_numpy(), "regressed": regressed, "split": divided}
        scores = {method: by_row(values, true) for method, values in found.items()}
        scores |= {"coverage": covered, "expected r": np.sqrt(own["reliability"].to_numpy())}
        for genes, rows in {"all": expressed, "resolved": expressed & resolved}.items():
            if rows.any():
                place = {"cohort": name, "samples": len(shares), "platform": spread, "genes": genes}
                means = {measure: values[rows].mean() for measure, values in scores.items()}
                records.append(place | {"share": rows.sum() / expressed.sum()} | means)
    return records


def interaction(bulk: pd.DataFrame, shares: np.ndarray, is_case: np.ndarray) -> np.ndarray:
    """Genes × types: the FDR of each type's term in a regression on fractions and fractions × condition."""
    design = np.hstack([shares, shares * is_case[:, None]])
    cpm = (bulk / bulk.sum()).to_numpy().T
    inverse = np.linalg.pinv(design)
    n_types = shares.shape[1]
    if (df := len(design) - 2 * n_types) < 1:
        return np.ones((len(bulk), n_types))
    variance = ((cpm - design @ (inverse @ cpm)) ** 2).sum(axis=0) / df + 1e-300
    statistic = (inverse @ cpm)[n_types:] / np.sqrt(np.outer((inverse**2).sum(axis=1)[n_types:], variance))
    return stats.false_discovery_control(2 * stats.t.sf(np.abs(statistic), df), axis=1).T


def plant(profiles: np.ndarray, is_case: np.ndarray, scenario: str, rng: np.random.Generator) -> np.ndarray:
    """Change the cases' profiles in place, two- to fourfold; give the log2 fold changes, genes × types."""
    _, n_types, n_genes = profiles.shape
    effects = np.zeros((n_genes, n_types))
    if scenario in ("nothing", "composition"):
        return effects
    genes = rng.permutation(n_genes)[: round(PLANTED * n_genes)]
    carriers = rng.integers(n_types, size=len(genes) if scenario == "each gene's own type" else 1)
    sizes = rng.uniform(1, 2, len(genes)) * rng.choice([-1, 1], len(genes))
    effects[genes, carriers] = sizes
    if scenario == "one type or all":
        effects[genes[::2]] = sizes[::2, None]
    # A gene that a type does not express cannot change in it.
    effects *= (profiles > 0).mean(axis=0).T >= 0.25
    profiles[is_case] *= 2**effects.T
    return effects


SCENARIOS = (
    *("one type", "one type, and composition", "each gene's own type", "one type or all"),
    *("composition", "nothing"),
)


def changes(job: tuple[str, int, float, str]) -> list[dict[str, Any]]:
    name, seed, spread, scenario = job
    donors = split(name, seed % 4 + seed // 40 * 40)
    rng = np.random.default_rng([seed, 2, SCENARIOS.index(scenario)])
    profiles = donors.profiles.copy()
    n_samples, n_types, _ = profiles.shape
    is_case = rng.permutation(n_samples) % 2 == 1
    effects = plant(profiles, is_case, scenario, rng)
    weights = np.ones((n_samples, n_types))
    if "composition" in scenario:
        weights[is_case, rng.integers(n_types)] = 3
    bulk, _ = mix(donors, profiles, spread, rng, weights)
    sheet = pd.DataFrame({"sample": bulk.columns, "group": np.where(is_case, "case", "control")})
    result = gw.deconvolve(bulk, donors.panel, samples=sheet, condition="group", threads=1)
    padj, log2fc = (
        result.type_genes.pivot(index="gene_index", columns="cell_type", values=column)[
            list(donors.panel.reference.types)
        ].to_numpy()
        for column in ("padj", "log2fc")
    )
    planted = effects != 0
    record: dict[str, Any] = {"cohort": name, "scenario": scenario, "platform": spread}
    for prefix, values in {"": padj, "regression's ": interaction(bulk, rna_shares(result), is_case)}.items():
        called = values <= 0.05
        record[f"{prefix}false share"] = (called & ~planted).sum() / max(called.sum(), 1)
        record[f"{prefix}power"] = called[planted].mean() if planted.any() else np.nan
    if (found := planted & (padj <= 0.05)).any():
        record["log2fc over truth"] = np.median(log2fc[found] / effects[found])
    if not planted.any():
        record["null with a call"] = float((padj <= 0.05).any())
    return [record]


def ordering(job: tuple[str, int, float]) -> list[dict[str, Any]]:
    """The fractions' error as genes give way to their backups, and the spread of the stable genes."""
    name, seed, spread = job
    cells, bulk, truth = yardstick("mixtures").draw(name, seed=seed, platform_sd=spread)
    rng = np.random.default_rng([seed, 4])
    options = {"cell_type": "cell_type", "donor": "donor", "threads": 1}
    panel = gw.select_panel(cells, size=10 * truth.shape[1], **options)
    sheet = panel.order
    swapped = sheet["backup"].where(sheet["backup"] != "", sheet["gene"])
    is_lost = rng.permutation(len(sheet)) < len(sheet) / 4
    spare = panel.genes.query("padj <= 0.05 and not selected")["gene"]
    lists = {
        "panel": sheet["gene"],
        "a quarter swapped": sheet["gene"].mask(is_lost, swapped),
        "a quarter dropped": sheet["gene"][~is_lost],
        "all swapped": swapped,
        "random genes that pass": spare.sample(min(len(sheet), len(spare)), random_state=seed),
    }
    record: dict[str, Any] = {"cohort": name, "with a backup": (sheet["backup"] != "").mean()}
    for label, genes in lists.items():
        found = gw.deconvolve(bulk, gw.select_panel(cells, genes=list(genes.unique()), **options), threads=1)
        record[label] = np.sqrt(np.mean((found.fractions[truth.columns].to_numpy() - truth.to_numpy()) ** 2))
    spreads = np.log2((bulk + 0.5) / bulk.sum()).std(axis=1)
    levels = np.log(panel.reference.profile).mean(axis=1)
    alike = [np.argsort(np.abs(levels - levels[gene]))[1:21] for gene in panel.stable_genes["gene_index"]]
    record["s.d. of stable genes"] = spreads[panel.stable_genes["gene"]].median()
    record["of others as abundant"] = np.median(spreads.to_numpy()[np.concatenate(alike)])
    return [record]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["expression", "changes", "order"])
    names = [*(COHORTS if CELLS.is_dir() else ()), "simulated"]
    parser.add_argument("--cohorts", nargs="+", default=names, choices=names)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.seeds)
    jobs = [(name, seed, spread) for name in given.cohorts for seed in seeds for spread in (0.0, 0.7)]
    if "expression" in given.parts:
        records = collect(expression, [job for job in jobs if job[1] < given.first + 4], given.workers)
        table = records.groupby(["cohort", "platform", "genes"], sort=False).mean().round(3)
        show("Correlation with the donors' true expression, across samples", table.reset_index())
    if "changes" in given.parts:
        # Five bulks make no comparison.
        cases = [(*job, scenario) for job in jobs if job[0] != "pbmc" for scenario in SCENARIOS]
        records = collect(changes, cases, given.workers)
        for by, other in (("cohort", "platform"), ("platform", "cohort")):
            table = averaged(records.drop(columns=other), ["scenario", by])
            show(f"Calls at FDR 0.05, by {by}", table.sort_values("scenario", kind="stable"))
    if "order" in given.parts:
        real = ("pbmc", "onek1k", "cortex")
        records = collect(ordering, [job for job in jobs if job[0] in real and job[2]], given.workers)
        show("RMSE with ten genes a type", records.groupby("cohort").mean().round(3).reset_index())


if __name__ == "__main__":
    main()
