"""The cell types together: whether a gene changes in the tissue, how evenly, and the evidence they lend."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask, placed
from genewinnow.de.outcome import adjust
from genewinnow.errors import option, plural
from genewinnow.results.rows import (
    CONTRAST,
    GENE,
    GENE_INDEX,
    INTERVAL,
    NUMBER,
    STATUS,
    SYMBOL,
    TEXT,
    WHOLE,
    Column,
    Draft,
    Table,
)
from genewinnow.running.threads import parallel_map
from genewinnow.stats.across_types import calibration
from genewinnow.stats.across_types.combining import Changes, anywhere
from genewinnow.stats.across_types.lending import lent_weights, others_scores
from genewinnow.stats.across_types.noise import Noise, group_donors, measure_noise, stack_noise
from genewinnow.stats.donor_model.calibration import SHORT_LIST
from genewinnow.stats.donor_model.weighted_fdr import gene_weights, kinds_of_gene, weigh
from genewinnow.stats.fdr import simes, unchanged_share
from genewinnow.status import TESTED

if TYPE_CHECKING:  # the result's declaration imports this module
    from genewinnow.de.donor_test import DonorTest, Pseudobulk
    from genewinnow.de.result import PseudobulkTable
    from genewinnow.de.settings import Settings

SHARED = "shared"
UNEVEN = "uneven"
SPECIFIC = "specific"
OPPOSITE = "opposite"
UNRESOLVED = "unresolved"
NOT_CALLED = "not called"
PATTERNS = (SHARED, UNEVEN, SPECIFIC, OPPOSITE, UNRESOLVED)

PADJ_SHARED = Column(NUMBER, "The false discovery rate in its cell type, with evidence lent by the others")
TABLE = Table(
    "input gene and contrast, if there are several cell types",
    {
        "gene": GENE,
        "symbol": SYMBOL,
        "contrast": CONTRAST,
        "log2fc": Column(NUMBER, "The mean change over the cell types in which the gene was tested"),
        "log2fc_se": Column(NUMBER, "Its standard error"),
        **INTERVAL,
        "pvalue": Column(NUMBER, "The p-value of a change in some cell type"),
        "padj": Column(NUMBER, "Its false discovery rate"),
        "heterogeneity_pvalue": Column(NUMBER, "The p-value of a difference between the types' changes"),
        "heterogeneity_padj": Column(NUMBER, "Its false discovery rate"),
        "pattern": Column(TEXT, "'shared', 'uneven', 'specific', 'opposite', 'unresolved' or 'not called'"),
        "types_called": Column(TEXT, "The cell types in which `padj_shared` calls it, parted by '; '"),
        "n_types_called": Column(WHOLE, "Their number"),
        "n_types_tested": Column(WHOLE, "The cell types in which it was tested"),
        "status": STATUS,
        "gene_index": GENE_INDEX,
    },
)
WORKS = {
    "Genovese et al. 2006": "Genovese CR, Roeder K, Wasserman L (2006). False discovery control with p-value "
    "weighting. Biometrika 93:509–524.",
    "Simes 1986": "Simes RJ (1986). An improved Bonferroni procedure for multiple tests of significance. "
    "Biometrika 73:751–754.",
}

_LN2 = np.log(2)
_AS_PUBLISHED = "the published test does not measure the noise that a donor's cell types share"
_IN_NO_TYPE = "tested in no cell type"


@dataclass(frozen=True)
class TypeNoise:
    """What one cell type adds to its table for one contrast, for each of its tested genes.

    `weights` are those of its own list, and `scores` are z without the shift along shared axes of noise.
    """

    noise: Noise
    weights: Floats
    scores: Floats


def type_noise(census: PseudobulkTable, pseudobulk: Pseudobulk, test: DonorTest) -> dict[str, TypeNoise]:
    """The noise of each contrast that has a fold change. A study of one cell type needs none."""
    from genewinnow.de.donor_test import direction_numbers

    rows = census.rows
    numbers = {name: each[0] for name, each in direction_numbers(test.contrasts).items() if len(each) == 1}
    if not numbers or len(set(rows["cell_type"].to_numpy())) == 1:
        return {}
    cohort = pseudobulk.cohort
    unit = pd.factorize(rows["batch" if census.columns.random else "donor"])[0]
    first_rows = cohort.rows[np.unique(cohort.donor, return_index=True)[1]]
    groups = group_donors(np.bincount(unit, rows["total_count"]).astype(float))[:, unit[first_rows]]
    noises = measure_noise(test.model, test.shown, list(numbers.values()), groups)
    return {
        name: TypeNoise(
            noise, gene_weights(test.outcomes[name].pvalue, test.kinds), test.estimates[number].denoised.z
        )
        for (name, number), noise in zip(numbers.items(), noises, strict=True)
    }


def combine(
    genes: pd.DataFrame,
    summary: pd.DataFrame,
    noises: Mapping[str, Mapping[str, TypeNoise]],
    settings: Settings,
) -> tuple[Floats, pd.DataFrame]:
    """`padj_shared` for each row of `genes`, and the table `across_types`.

    `genes` has a run of all input genes for each row of `summary`, which are numbered from 0.
    `noises` are by cell type and contrast.
    """
    shared = genes["padj"].to_numpy(copy=True)
    if summary["cell_type"].nunique() == 1:
        return shared, TABLE.conform([])
    n_genes = len(genes) // len(summary)
    inputs = {name: genes[name].array[:n_genes] for name in ("gene", "symbol", "gene_index")}
    by_contrast = summary.groupby("contrast", sort=False).indices
    table = Draft(TABLE, len(by_contrast) * n_genes)
    for first, contrast in zip(count(0, n_genes), summary["contrast"].unique()):
        asked = by_contrast[contrast]
        tests = asked[summary["status"].to_numpy()[asked] == TESTED]
        rows = tests[:, None] * n_genes + np.arange(n_genes)
        is_tested = np.isfinite(genes["pvalue"].to_numpy()[rows])
        of_all = {"contrast": contrast, "n_types_tested": is_tested.sum(axis=0), "status": _IN_NO_TYPE}
        table.put(slice(first, first + n_genes), inputs | of_all)
        kept = np.flatnonzero(is_tested.any(axis=0))
        if settings.as_published:
            table.put(first + kept, {"status": _AS_PUBLISHED})
        elif len(kept):
            types = _Types(genes, rows[:, kept], summary.iloc[tests], settings)
            found = [noises[name].get(contrast) for name in types.names]
            shared[types.rows], columns = types.together([each for each in found if each])
            table.put(first + kept, columns | {"status": TESTED})
    return shared, TABLE.frame(table.columns)


@dataclass(frozen=True)
class _Types:
    """One contrast's `tests`. `rows` (types × genes tested in any of them) are positions in `genes`."""

    genes: pd.DataFrame
    rows: Ints
    tests: pd.DataFrame
    settings: Settings

    @property
    def names(self) -> list[str]:
        return self.tests["cell_type"].to_list()

    def __getitem__(self, column: str) -> Floats:
        return self.genes[column].to_numpy()[self.rows]

    def together(self, noises: Sequence[TypeNoise]) -> tuple[Floats, dict[str, Any]]:
        """`padj_shared`, and the columns of `across_types`. A joint test has no `noises`."""
        shared = self["padj"]
        if len(self.rows) == 1:
            own = ("log2fc", "log2fc_se", "ci_low", "ci_high", "pvalue", "padj")
            columns: dict[str, Any] = {name: self[name][0] for name in own}
        elif not noises:
            columns = _listed(simes(self["pvalue"]), simes(self["pvalue_weighted"]))
        else:
            changes = self._changes(noises)
            shared = self._lend(changes, noises)
            columns = self._sums(changes)
        is_called = shared <= self.settings.fdr
        columns["pattern"] = self._patterns(is_called, columns)
        columns["n_types_called"] = is_called.sum(axis=0)
        columns["types_called"] = np.full(is_called.shape[1], "", dtype=object)
        for name, called in zip(self.names, is_called, strict=True):
            earlier = columns["types_called"][called]
            columns["types_called"][called] = np.where(earlier == "", earlier, earlier + "; ") + name
        return shared, columns

    def _changes(self, noises: Sequence[TypeNoise]) -> Changes:
        places = [np.flatnonzero(np.isfinite(row)) for row in self["pvalue"]]
        scores = np.zeros(self.rows.shape)
        for row, each, place in zip(scores, noises, places, strict=True):
            row[place] = each.scores
        return Changes(
            value=np.nan_to_num(self["log2fc"] * _LN2),
            z=scores,
            low=self.tests["baseline_low"].to_numpy() * _LN2,
            high=self.tests["baseline_high"].to_numpy() * _LN2,
            noise=stack_noise([each.noise for each in noises], places, self.rows.shape[1]),
            abundance=np.log(self["mean_count"].mean(axis=0)),
        )

    def _lend(self, changes: Changes, noises: Sequence[TypeNoise]) -> Floats:
        others = others_scores(changes)
        has_threshold = self.settings.min_log2fc > 0
        pvalues = self["pvalue"]
        weighted = self["pvalue_weighted"]

        def of_type(own: int) -> Floats:
            genes = changes.is_tested[own]
            pvalue = pvalues[own, genes]
            weights = lent_weights(
                others[own, genes], changes.z[own, genes], pvalue, noises[own].weights, has_threshold
            )
            return placed(
                adjust(weighted[own, genes] / weights, pvalue, calibration.SHORT_LIST), genes, len(genes)
            )

        return np.array(list(parallel_map(of_type, range(len(noises)))))

    def _sums(self, changes: Changes) -> dict[str, Any]:
        mean = changes.mean()
        low, high = mean.interval()
        estimates = {"log2fc": mean.effect.value, "log2fc_se": mean.effect.se, "ci_low": low, "ci_high": high}
        has_others = changes.is_tested.sum(axis=0) > 1
        columns = {
            name: np.where(has_others, values / _LN2, np.fmax.reduce(self[name], axis=0))
            for name, values in estimates.items()
        }
        of_mean = changes.precise_mean().pvalue(self.settings.min_log2fc * _LN2)
        kinds = kinds_of_gene(changes.abundance, np.empty((0, 0)))
        weighted = weigh(of_mean, kinds, unchanged_share(of_mean > 0.5))
        columns |= _listed(
            anywhere(self["pvalue"], np.where(has_others, of_mean, np.nan)),
            anywhere(self["pvalue_weighted"], np.where(has_others, weighted, np.nan)),
        )
        uneven = simes(changes.departures())
        return columns | {
            "heterogeneity_pvalue": uneven,
            "heterogeneity_padj": adjust(uneven, uneven, SHORT_LIST),
        }

    def _patterns(self, is_called: Mask, columns: Mapping[str, Floats]) -> Any:
        fdr = self.settings.fdr
        log2fc = self["log2fc"]
        n_called = is_called.sum(axis=0)
        is_uneven = np.asarray(columns.get("heterogeneity_padj", np.nan)) <= fdr
        changed = np.where(is_called, log2fc, 0).sum(axis=0) / np.maximum(n_called, 1)
        # A type is spared if it may be unchanged and had the power to show the called types' change.
        low = self["ci_low"]
        high = self["ci_high"]
        least = self.settings.min_log2fc
        is_spared = ~is_called & (low <= least) & (high >= -least) & ((changed < low) | (changed > high))
        cases = {
            NOT_CALLED: (n_called == 0) & (columns["padj"] > fdr),
            UNRESOLVED: (n_called == 0) | np.isnan(log2fc).all(axis=0),
            OPPOSITE: (is_called & (log2fc > 0)).any(axis=0) & (is_called & (log2fc < 0)).any(axis=0),
            SPECIFIC: is_uneven & is_spared.any(axis=0),
            UNEVEN: is_uneven,
            SHARED: n_called > 1,
        }
        return np.array([*cases, UNRESOLVED], object)[np.select(list(cases.values()), range(len(cases)), -1)]


def _listed(pvalue: Floats, weighted: Floats) -> dict[str, Any]:
    return {"pvalue": pvalue, "padj": adjust(weighted, pvalue, SHORT_LIST)}


def answers_across(table: pd.DataFrame, genes: pd.DataFrame, fdr: float) -> dict[str, str]:
    """The table in a few sentences for each contrast that was tested in several cell types."""
    if table.empty:
        return {}
    calls = (genes[["padj", "padj_shared"]] <= fdr).groupby(genes["contrast"]).sum()
    return {
        contrast: " ".join(_sentences(rows, calls.loc[contrast], fdr))
        for contrast, rows in table.groupby("contrast", sort=False)
        if rows["n_types_tested"].max() > 1
    }


def _sentences(rows: pd.DataFrame, calls: pd.Series, fdr: float) -> Iterator[str]:
    tested = rows[rows["status"] == TESTED]
    if tested.empty:
        yield f"Not combined: {_AS_PUBLISHED}. Use {option('method', 'esvd')}."
        return
    patterns = tested["pattern"][tested["padj"] <= fdr]
    verb = "differs" if len(patterns) == 1 else "differ"
    answer = (
        f"{len(patterns):,} of {plural(len(tested), 'tested gene')} {verb} in some cell type at FDR {fdr:g}"
    )
    if tested["log2fc"].isna().all():
        yield f"{answer}. A joint test has no direction, so the types are not compared and lend no evidence."
        return
    counts = patterns.value_counts()
    kinds = ", ".join(f"{counts[name]:,} {name}" for name in PATTERNS if name in counts)
    yield f"{answer} ({kinds})." if kinds else f"{answer}."
    n_alone, n_shared = calls
    if n_alone or n_shared:
        yield (
            f"With evidence lent between them (padj_shared), the types have {plural(n_shared, 'call')} "
            f"in all, against {n_alone:,} on their own."
        )


def methods(table: pd.DataFrame, cite: Callable[[str], str]) -> Iterator[str]:
    """The sentences for a paper's methods. `cite` must know `WORKS`."""
    combined = table[(table["status"] == TESTED) & (table["n_types_tested"] > 1)]
    if combined["log2fc"].notna().any():
        yield (
            "Across cell types, each gene's mean change and each type's departure from the others were "
            "tested with moderated jackknife errors, in which a donor's cell types were left out together. "
            f"These p-values and the types' own were combined by Simes's rule {cite('Simes 1986')}."
        )
        yield (
            f"For padj_shared, each type's p-values were weighted {cite('Genovese et al. 2006')} by the "
            "gene's change in the other types, less the part that their correlated noise explains."
        )
    elif len(combined):
        yield f"The cell types' p-values were combined for each gene by Simes's rule {cite('Simes 1986')}."
