"""A tested cohort, and what it adds to each table."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Mask, placed
from genewinnow.de.across_types import TypeNoise, type_noise
from genewinnow.de.checks.calls import ambient_sources, detectable_change, reliance_on_donors
from genewinnow.de.checks.donors import place_rows
from genewinnow.de.donor_test import DonorTest, Pseudobulk, direction_numbers
from genewinnow.de.outcome import GeneTest, Outcome
from genewinnow.de.pathways import SetMatrix, enrichment
from genewinnow.de.result import CellType, PseudobulkTable
from genewinnow.de.settings import Settings
from genewinnow.design.contrasts import Contrast
from genewinnow.results.rows import Values
from genewinnow.stats.donor_model.donor_spread import Effect
from genewinnow.stats.donor_model.estimates import shrink
from genewinnow.stats.tails import t_half_width
from genewinnow.status import TESTED

_OF_OUTCOME = ("log2fc", "log2fc_se", "statistic", "df", "pvalue", "log10pvalue", "pvalue_weighted", "padj")


@dataclass(frozen=True)
class Found:
    """One contrast's part of each table. `genes` has a value for each tested gene."""

    summary: Values
    genes: Values = field(default_factory=dict)
    others: dict[str, Values | pd.DataFrame] = field(default_factory=dict)


def of_outcome(outcome: Outcome) -> Values:
    """The columns of `genes` that every test fills."""
    return {name: getattr(outcome, name) for name in _OF_OUTCOME}


def summarise(outcome: Outcome, fdr: float) -> Values:
    """The columns of `summary` that every test fills."""
    called = outcome.padj <= fdr
    summary: Values = {"status": TESTED, "n_tested": len(called), "n_called": called.sum()}
    summary |= {"n_up": (outcome.log2fc[called] > 0).sum(), "n_down": (outcome.log2fc[called] < 0).sum()}
    summary |= {"shared_axes": outcome.n_axes, "shift_removed": outcome.share_removed}
    summary["baseline"] = outcome.baseline_from
    summary["baseline_low"], summary["baseline_high"] = outcome.baseline
    return summary | (outcome.null.as_columns() if outcome.null else {})


def summarise_checks(tested: Values, chance_calls: list[int]) -> Values:
    """The columns of `summary` that the checks fill."""
    return {
        "n_shuffles": len(chance_calls),
        "shuffles_with_calls": np.count_nonzero(chance_calls),
        "calls_per_shuffle": np.mean(chance_calls) if chance_calls else np.nan,
        "n_fragile": np.count_nonzero(tested["robust"] == 0),
        "n_ambient": np.count_nonzero(tested["ambient_source"]),
    }


@dataclass(frozen=True)
class Analysis:
    """`chance_calls` has each contrast's number of calls in each shuffle, by the shuffle's number."""

    census: PseudobulkTable
    entry: CellType
    pseudobulk: Pseudobulk
    test: GeneTest
    chance_calls: dict[str, dict[int, int]]
    settings: Settings

    def noise(self) -> dict[str, TypeNoise]:
        return type_noise(self.census, self.pseudobulk, self.test) if isinstance(self.test, DonorTest) else {}

    def describe_rows(self) -> Values:
        """Columns of `donors`, for the cohort's rows."""
        sizes = self.pseudobulk.summed.sizes[:, 0]
        if isinstance(self.test, DonorTest):
            sizes = sizes * self.test.size_corrections
        return {"effective_count": sizes} | (
            place_rows(self.pseudobulk.model) if self.settings.checks else {}
        )

    def found(self, contrast: Contrast, mean_count: Floats, gene_sets: SetMatrix) -> Found:
        """`mean_count` is of all the input's genes."""
        settings = self.settings
        outcome = self.test.outcomes[contrast.name]
        genes = self.pseudobulk.cohort.genes
        tested = self._gene_results(contrast)
        called = outcome.padj <= settings.fdr
        summary = summarise(outcome, settings.fdr)
        if self.entry.embedding is not None:
            summary["rank"] = self.entry.embedding.factors.rank
        others: dict[str, Any] = {}
        if settings.checks:
            tested |= self._check_calls(contrast, called)
            chance = self.chance_calls.get(contrast.name, {})
            others["shuffles"] = {"shuffle": list(chance), "n_called": list(chance.values())}
            summary |= summarise_checks(tested, list(chance.values()))
            if not contrast.is_joint:
                others["power"] = detectable_change(
                    outcome, mean_count[genes], settings.fdr, settings.min_log2fc
                )
        if gene_sets.names:
            directions = direction_numbers(self.pseudobulk.contrasts)[contrast.name]
            others["enrichment"] = enrichment(
                self.pseudobulk.model, directions, gene_sets.among(genes), called, settings.seed
            )
        return Found(summary, tested, others)

    def _gene_results(self, contrast: Contrast) -> Values:
        outcome = self.test.outcomes[contrast.name]
        table = of_outcome(outcome)
        if not contrast.is_joint:
            low, high = outcome.baseline
            half_width = t_half_width(outcome.df) * outcome.log2fc_se
            table["ci_low"] = outcome.log2fc - high - half_width
            table["ci_high"] = outcome.log2fc - low + half_width
            beyond = outcome.log2fc - np.clip(outcome.log2fc, low, high)
            table["log2fc_shrunk"] = shrink(Effect(beyond, outcome.log2fc_se, outcome.df))
        if self.entry.embedding is not None:
            dispersion = self.entry.embedding.dispersion
            cap = self.settings.posterior.cap
            table["relative_rate"] = dispersion.rate(cap) / dispersion.median_library
            table |= {"dispersion_status": dispersion.status(cap), "zero_share": dispersion.zero_share}
        return table

    def _check_calls(self, contrast: Contrast, called: Mask) -> Values:
        checks = {"robust": np.empty(0), "worst_pvalue": np.empty(0), "depends_on_donor": np.empty(0, object)}
        sources = np.full(called.sum(), "", dtype=object)
        if called.any():
            census = self.census
            cohort = self.pseudobulk.cohort
            fit = self.pseudobulk.model.fit
            donors = cohort.batches or census.rows["donor"].iloc[cohort.rows].unique()
            checks = reliance_on_donors(self.test, contrast.name, called, list(donors), self.settings.fdr)
            for direction in direction_numbers(self.pseudobulk.contrasts)[contrast.name]:
                mix = fit.mixes[direction]
                sides = fit.total_influence(mix)
                sides[np.abs(sides) < 0.1 * np.abs(sides).max()] = 0
                fitted = fit.effect(mix)[called] / np.log(2)
                found = ambient_sources(
                    census.rows, census.counts, cohort.rows, sides, cohort.genes[called], fitted
                )
                sources = np.where(sources == "", found, sources)
        checks["ambient_source"] = sources
        return {name: placed(values, called, len(called)) for name, values in checks.items()}
