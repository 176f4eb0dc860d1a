"""The demo: every analysis on one simulated tissue, each beside its planted truth."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from genewinnow.bulk.mixture.result import Deconvolution
from genewinnow.bulk.mixture.run import deconvolve
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.panel.run import select_panel
from genewinnow.de.result import DEResult
from genewinnow.de.run import differential_expression
from genewinnow.errors import plural
from genewinnow.io.drafts import writing
from genewinnow.io.folder import read_run, result_folder
from genewinnow.io.tables import write_table
from genewinnow.programs.result import Programs
from genewinnow.programs.run import find_programs
from genewinnow.proportions.result import Proportions
from genewinnow.proportions.run import differential_abundance
from genewinnow.simulate import demo_bulk, demo_cohort

CELLS = "cells.h5ad"
BULK = "bulk.tsv"
NUMBERS = "cell_numbers.tsv"
SETS = "sets.gmt"
REPORTS = {"de": "report.html"} | {
    name: f"{name}-report.html" for name in ("proportions", "programs", "panel", "deconvolve")
}
_MAIN_TABLES = {
    "proportions": "types.tsv",
    "programs": "programs.tsv",
    "panel": "signature.tsv",
    "deconvolve": "fractions.tsv",
}
_LOST_TYPE = "Neuron"
_LOST_SHARE = 0.7
_SET_SIZE = 30
_N_RANDOM_SETS = 18
_PILOT = 4  # donors in each arm
_SAME_PROGRAM = 0.5  # the least correlation of a score with the planted activity


@dataclass(frozen=True)
class Demo:
    """The inputs, which carry the truth, and the results."""

    cells: ad.AnnData
    bulk: pd.DataFrame
    true_fractions: pd.DataFrame
    numbers: pd.DataFrame
    gene_sets: dict[str, list[str]]
    de: DEResult
    plan: pd.DataFrame
    proportions: Proportions
    programs: Programs
    panel: Panel
    deconvolve: Deconvolution

    def save(self, folder: Path, overwrite: bool) -> None:
        """Write the result of `de`, with the inputs and the others' reports and main tables; all or none."""
        with writing(folder), TemporaryDirectory() as name:
            scratch = Path(name)
            for command in REPORTS:
                getattr(self, command).save(scratch / command)
            with result_folder(folder, read_run(scratch / "de"), overwrite) as draft:
                for file in (scratch / "de").iterdir():
                    shutil.copyfile(file, draft / file.name)
                for command, table in _MAIN_TABLES.items():
                    shutil.copyfile(scratch / command / table, draft / table)
                    shutil.copyfile(scratch / command / "report.html", draft / REPORTS[command])
                self.cells.write_h5ad(draft / CELLS)
                sets = ("\t".join([name, "", *genes]) + "\n" for name, genes in self.gene_sets.items())
                (draft / SETS).write_text("".join(sets), encoding="utf-8")
                write_table(self.numbers, draft / NUMBERS)
                write_table(self.bulk.reset_index(names="gene"), draft / BULK)
                write_table(self.true_fractions.reset_index(names="sample"), draft / "true_fractions.tsv")

    def check_de(self) -> list[str]:
        """Each cell type's calls beside its planted changes."""
        lines = []
        for cell_type, change in self.cells.var.items():
            called = self.de.calls.loc[self.de.calls["cell_type"] == cell_type, "gene"]
            true = (change[called] != 0).sum()
            planted = (change != 0).sum()
            verdict = f"{true} of the {len(called)} calls are among the {planted} planted changes"
            if not planted:
                verdict = f"{plural(len(called), 'call')}, and no change was planted"
            lines.append(f"{cell_type}: {verdict}.")
        return lines

    def check_across_types(self) -> list[str]:
        """The genes called in the tissue, beside those planted in any type."""
        is_planted = self.cells.var.ne(0).any(axis="columns")
        table = self.de.across_types
        called = table.loc[table["padj"] <= self.de.settings.fdr, "gene"]
        return [
            f"Cell types together: {is_planted[called].sum()} of the {len(called)} calls are among the "
            f"{is_planted.sum()} genes planted in any type."
        ]

    def check_gene_sets(self) -> list[str]:
        """The sets called in each type, beside those that consist of its planted genes."""
        is_planted = {
            (cell_type, name): bool(change[genes].ne(0).all())
            for cell_type, change in self.cells.var.items()
            for name, genes in self.gene_sets.items()
        }
        called = self.de.enrichment[self.de.enrichment["padj"] <= self.de.settings.fdr]
        true = sum(is_planted[test] for test in zip(called["cell_type"], called["gene_set"], strict=True))
        return [
            f"Gene sets: {true} of the {len(called)} calls are among the {sum(is_planted.values())} planted, "
            f"in {len(is_planted)} tests."
        ]

    def check_plan(self) -> list[str]:
        """What half of the donors foretell, beside what all of them gave."""
        calls = self.de.calls["cell_type"]
        return [
            f"{row.cell_type}: from {_PILOT} donors in each arm, {row.donors} were forecast to give "
            f"{row.expected_calls:.0f} calls ({row.ci_low:.0f} to {row.ci_high:.0f}), "
            f"and gave {calls.eq(row.cell_type).sum()}."
            for row in self.plan.itertuples()
        ]

    def check_proportions(self) -> list[str]:
        """Each type's shares and verdict, beside the one loss that was planted."""
        called = set(self.proportions.calls["cell_type"])
        return [
            f"For this, {_LOST_SHARE:.0%} of the cases' cells of type {_LOST_TYPE} were taken away.",
            *(
                f"{row.cell_type}: from {row.mean_share_control:.0%} to {row.mean_share_case:.0%} of cells, "
                f"{'called' if row.cell_type in called else 'not called'}."
                for row in self.proportions.types.itertuples()
            ),
        ]

    def check_programs(self) -> list[str]:
        """Each program's list beside the planted program whose activity its score follows best."""
        activity = self.cells.obsm["true_activity"]
        is_member = self.cells.varm["true_loadings"] != 0
        found = np.zeros_like(is_member)
        others = []
        for name, genes in self.programs.programs.groupby("program")["gene_index"]:
            closeness = np.abs(np.corrcoef(self.programs.scores[name], activity.T)[0, 1:])
            if closeness.max() >= _SAME_PROGRAM:
                found[genes, closeness.argmax()] = True
            else:
                halves = self.programs.summary.set_index("program").loc[name, "halves_found"]
                others.append(f"{name} follows none closely, and came back in {halves} of 2 halves.")
        return [
            f"{found.any(axis=0).sum()} of the {activity.shape[1]} planted programs were found.",
            f"{(found & is_member).sum()} of the {found.sum()} genes in their lists are among the "
            f"{is_member.sum()} planted.",
            *others,
        ]

    def check_activity(self) -> list[str]:
        """The donors' mean scores and their tests, beside the planted activity, which no condition moves."""
        keys = ["cell_type", "donor"]
        found = self.programs.donor_scores.set_index(keys)[self.programs.names]
        truth = pd.DataFrame(self.cells.obsm["true_activity"], self.cells.obs_names)
        truth = truth.groupby([self.cells.obs[key].astype(str) for key in keys]).mean().loc[found.index]
        within = [table - table.groupby("cell_type").transform("mean") for table in (found, truth)]
        closeness = np.abs(np.corrcoef(np.hstack(within), rowvar=False)[: found.shape[1], found.shape[1] :])
        tests = self.programs.activity
        return [
            f"Within types, donors' mean scores follow their true activity at r = "
            f"{np.median(closeness.max(axis=0)):.2f}.",
            f"Activity differs in {tests['padj'].le(self.programs.settings.fdr).sum()} of the {len(tests)} "
            "tests by type, and no difference was planted.",
        ]

    def check_panel(self) -> list[str]:
        """The type that each panel gene marks, beside the one in which it was planted highest."""
        chosen = self.panel.genes.query("selected")
        means = self.cells.varm["true_means"]
        highest = (means / means.sum()).idxmax(axis="columns")
        right = (highest[chosen["gene"]].to_numpy() == chosen["highest_in"].to_numpy()).sum()
        return [f"{right} of the {len(chosen)} panel genes are truly highest in the type that they mark."]

    def check_deconvolve(self) -> list[str]:
        """The fractions and their intervals beside those that were mixed."""
        truth = self.true_fractions.stack()
        found = self.deconvolve.estimates.set_index(["sample", "cell_type"]).loc[truth.index]
        error = (found["fraction"] - truth).abs()
        inside = truth.between(found["ci_low"], found["ci_high"])
        return [
            f"Fractions are off by {error.mean():.3f} on average, and by {error.max():.3f} at most.",
            f"{inside.sum()} of the {len(truth)} true fractions lie in their 95% intervals.",
        ]


def _numbers_after_loss(obs: pd.DataFrame) -> pd.DataFrame:
    """Each donor's cells of each type, had the cases lost most of one type."""
    numbers = (
        obs.groupby(["donor", "condition", "cell_type"], observed=True).size().reset_index(name="n_cells")
    )
    is_hit = (numbers["condition"] == "case") & (numbers["cell_type"] == _LOST_TYPE)
    return numbers.assign(
        n_cells=np.random.default_rng(0).binomial(numbers["n_cells"], 1 - _LOST_SHARE * is_hit)
    )


def _gene_sets(changes: pd.DataFrame) -> dict[str, list[str]]:
    """A set of genes that rise in neurons, one of genes that fall, and sets drawn at random."""
    change = changes["Neuron"]
    pools = {"up_in_neurons": change[change > 0], "down_in_neurons": change[change < 0]}
    pools |= {f"random_{number + 1}": change for number in range(_N_RANDOM_SETS)}
    rng = np.random.default_rng(0)
    return {name: list(pool.sample(_SET_SIZE, random_state=rng).index) for name, pool in pools.items()}


def _pilot(cells: ad.AnnData) -> ad.AnnData:
    """The cells of each arm's first donors."""
    donors = cells.obs.drop_duplicates("donor").groupby("condition", observed=True).head(_PILOT)
    return cells[cells.obs["donor"].isin(donors["donor"])].copy()


def run_demo(threads: int | None = None, quiet: bool = True) -> Demo:
    """Simulate the tissue, and answer each question."""
    cells = demo_cohort()
    bulk, true_fractions = demo_bulk()
    gene_sets = _gene_sets(cells.var)
    design: dict[str, Any] = {
        "donor": "donor",
        "condition": "condition",
        "control": "control",
        "cell_type": "cell_type",
    }
    adjusted: dict[str, Any] = design | {"covariates": "sex", "batch": "batch", "threads": threads}
    de = differential_expression(cells, **adjusted, gene_sets=gene_sets, quiet=quiet)
    pilot = differential_expression(_pilot(cells), **adjusted, method="pseudobulk", checks=False)
    plan = pilot.plan(donors=[2 * _PILOT])
    numbers = _numbers_after_loss(cells.obs)
    proportions = differential_abundance(numbers, **design, quiet=quiet)
    programs = find_programs(cells, **design, covariates="cell_type", threads=threads, quiet=quiet)
    panel = select_panel(cells, cell_type="cell_type", donor="donor", threads=threads, quiet=quiet)
    mixture = deconvolve(bulk, panel, threads=threads, quiet=quiet)
    return Demo(
        cells, bulk, true_fractions, numbers, gene_sets, de, plan, proportions, programs, panel, mixture
    )
