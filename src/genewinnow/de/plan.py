"""Planning the next study from a result: what more donors, or more cells, would find."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.de.donor_test import Pseudobulk
from genewinnow.de.refit import refitted
from genewinnow.design.contrasts import read_contrasts
from genewinnow.errors import InputError, option, plural
from genewinnow.results.rows import CELL_TYPE, CONTRAST, INTERVAL, NUMBER, STATUS, TEXT, WHOLE, Column, Table
from genewinnow.stats.donor_model.linear import LinearFit
from genewinnow.stats.forecast import Pilot, Study, detectable_size, list_cutoff
from genewinnow.stats.gene_sets import gene_changes
from genewinnow.status import TESTED

if TYPE_CHECKING:
    from genewinnow.de.result import DEResult

DONORS = (10, 20)
IN_EACH_ARM = "in each arm"
IN_ALL = "in all"
_LARGEST = 10**9
_COUNTS = ("expected_calls", "ci_low", "ci_high", "calls_with_double_cells")

TABLE = Table(
    "cell type, contrast, number of donors and number of cells",
    {
        "cell_type": CELL_TYPE,
        "contrast": CONTRAST,
        "donors": Column(WHOLE, "Donors in each arm. For a slope or a covariate, donors in all"),
        "cells": Column(NUMBER, "Cells in each sample, of all types together"),
        "expected_calls": Column(NUMBER, "The genes that such a study would call"),
        **INTERVAL,
        "detectable_log2fc": Column(NUMBER, "The change that the median gene needs for 80% power"),
        "calls_with_double_cells": Column(NUMBER, "The calls with twice the cells, or reads, in each sample"),
        "sampling_share": Column(NUMBER, "The share of the median gene's variance due to sampling cells"),
        "donors_now": Column(NUMBER, "The size of equal arms that are as precise as this study's"),
        "calls_now": Column(NUMBER, "The genes that this study called"),
        "donors_counted": Column(TEXT, f"How donors are counted: '{IN_EACH_ARM}' or '{IN_ALL}'"),
        "status": STATUS,
    },
)


def plan_study(
    result: DEResult,
    donors: int | Iterable[int] = DONORS,
    cells: int | Iterable[int] | None = None,
    only: tuple[str, str] | None = None,
) -> pd.DataFrame:
    """The table of `DEResult.plan`, for all tests or `only` one cell type and contrast."""
    result = result.in_order()
    cells_now = _cells_per_sample(result)
    if cells is not None and not result.has_cells:
        raise InputError(
            f"{option('cells')} needs the numbers of cells, and these summed counts came without `n_cells`. "
            "Leave it out: `calls_with_double_cells` says what twice the depth would find."
        )
    choices = [_sizes(donors, "donors", 2), [cells_now] if cells is None else _sizes(cells, "cells", 1)]
    grid = pd.MultiIndex.from_product(choices, names=["donors", "cells"]).to_frame(index=False)
    more_cells = (grid["cells"] / cells_now).fillna(1).to_numpy()
    summary = result.summary
    if only is not None:
        summary = summary[(summary["cell_type"] == only[0]) & (summary["contrast"] == only[1])]
    parts = []
    for cell_type, rows in summary.groupby("cell_type", sort=False):
        tests = {test["contrast"]: test for test in rows.to_dict("records")}
        reasons = {name: _why_not(result, test) for name, test in tests.items()}
        planned = {name for name, reason in reasons.items() if not reason}
        forecasts = {
            name: grid.join(
                _forecast(result, fit, direction, tests[name], grid["donors"].to_numpy(), more_cells)
            )
            for name, fit, direction in refitted(result, str(cell_type), planned)
        }
        for name, reason in reasons.items():
            parts.append(
                forecasts.get(name, grid).assign(cell_type=cell_type, contrast=name, status=reason or TESTED)
            )
    return TABLE.conform(parts).round(dict.fromkeys(("cells", *_COUNTS), 0))


def _sizes(given: Any, name: str, least: int) -> list[int]:
    sizes = list(given) if pd.api.types.is_list_like(given) else [given]
    if not sizes or not all(
        isinstance(n, int | float | np.integer) and least <= n <= _LARGEST and n % 1 == 0 for n in sizes
    ):
        raise InputError(f"{option(name)} takes whole numbers from {least} to {_LARGEST:,}, not {given!r}.")
    return list(dict.fromkeys(map(int, sizes)))


def _cells_per_sample(result: DEResult) -> float:
    rows = result.census.rows
    return (
        rows.groupby(["donor", "condition", "sample"])["n_cells"].sum().mean() if result.has_cells else np.nan
    )


def _why_not(result: DEResult, test: Any) -> str:
    if test["status"] != TESTED:
        return str(test["status"])
    if result.settings.as_published:
        return f"the published test has no variances of donors. Run {option('method', 'pseudobulk')} to plan"
    if result.all_genes(test["cell_type"], test["contrast"])["log2fc"].isna().all():
        return "a joint test has no one effect. Plan by its single contrasts"
    return ""


def _forecast(
    result: DEResult, pseudobulk: Pseudobulk, direction: int, test: Any, donors: Floats, cells: Floats
) -> pd.DataFrame:
    """A row for each number of `donors` in an arm, with `cells` times as many cells as now."""
    mix = pseudobulk.model.fit.mixes[direction]

    def describe(part: LinearFit) -> list[Floats]:
        influence = part.influence(mix)
        return [influence, (influence**2 * part.weighting.sampling).sum(axis=0)]

    influence, of_cells = pseudobulk.model.fit.by_genes(describe)
    changes = gene_changes(pseudobulk.model, direction)
    sampling = np.minimum(of_cells / changes.effect.se**2, 1)
    genes = result.tested_genes(test["cell_type"], test["contrast"])
    statistic, se, df = (genes[name].to_numpy() for name in ("statistic", "log2fc_se", "df"))
    settings = result.settings
    abundance = pseudobulk.model.response.abundance
    pilot = Pilot(
        statistic, se, df, sampling, abundance, changes.parts, changes.df, settings.min_log2fc, settings.fdr
    )
    rows = result.census.rows.iloc[pseudobulk.cohort.rows]
    has_arms = _has_arms(result, test["contrast"])
    now = _arm_size(rows, influence.mean(axis=1)) if has_arms else rows["donor"].nunique()
    table = pd.DataFrame(pilot.forecasts([Study(*size) for size in zip(donors / now, cells, strict=True)]))
    share = np.median(sampling)
    return table.assign(
        sampling_share=share / (share + cells * (1 - share)),
        donors_now=now,
        calls_now=test["n_called"],
        donors_counted=IN_EACH_ARM if has_arms else IN_ALL,
    )


def _has_arms(result: DEResult, name: str) -> bool:
    """Whether a contrast compares levels of the condition, which a slope or a covariate does not."""
    columns = result.census.columns
    if not columns.levels or columns.is_screen:
        return bool(columns.levels)
    [contrast] = (each for each in read_contrasts(columns, result.question.contrasts) if each.name == name)
    return bool(contrast.weights[:, columns.is_condition].any())


def _arm_size(rows: pd.DataFrame, influence: Floats) -> float:
    """The donors in each of equal arms that would be as precise: for two arms, the harmonic mean."""
    arms = rows.assign(weight=np.abs(influence)).groupby("condition")
    squares = arms["weight"].sum() ** 2
    return float(squares.sum() / (squares / arms["donor"].nunique()).sum())


def what_was_detectable(result: DEResult) -> dict[Any, str]:
    """By cell type and contrast, where nothing was called: what could have been. It fits nothing."""
    summary = result.summary
    empty = summary[(summary["status"] == TESTED) & summary["n_called"].eq(0).fillna(False)]
    if empty.empty or result.settings.as_published:
        return {}
    keys = ["cell_type", "contrast"]
    typical = result.genes.groupby(keys)[["log2fc_se", "df"]].median().dropna()  # a joint test has no error
    rows = empty.join(typical, on=keys, how="inner")
    return {(row.cell_type, row.contrast): _detectable_sentence(result, row) for row in rows.itertuples()}


def _detectable_sentence(result: DEResult, row: Any) -> str:
    threshold = result.settings.min_log2fc
    cutoff = list_cutoff(result.settings.fdr, 1, row.n_tested)
    times = np.arange(row.n_donors, 4 * row.n_donors + 1) / row.n_donors  # four times halve any change
    df = row.df + (times - 1) * _n_units(result, row.cell_type)
    needed = detectable_size(row.log2fc_se / np.sqrt(times), df, cutoff, threshold)
    half = (needed[0] + threshold) / 2
    enough = round(row.n_donors * times[np.argmax(needed <= half + 1e-9)])
    return (
        f"A typical gene would have needed a log2 fold change of {needed[0]:.2g} to be called with "
        f"80% power. To find {half:.2g} would take about {enough:,} donors in all."
    )


def _n_units(result: DEResult, cell_type: str) -> int:
    cohort = result.cell_type(cell_type).cohort
    assert cohort is not None
    return int(cohort.donor.max()) + 1


def plan_text(table: pd.DataFrame) -> str:
    """The plan for a terminal: each test, and under it a line for each study."""
    lines = []
    for (cell_type, contrast), rows in table.groupby(["cell_type", "contrast"], sort=False):
        first = rows.iloc[0]
        if first["status"] != TESTED:
            lines.append(f"{cell_type}, {contrast}: no plan: {first['status']}.")
            continue
        donors = f"donors {first['donors_counted']}"
        now = f"{plural(int(first['calls_now']), 'call')} now, with {first['donors_now']:.3g} {donors}"
        lines.append(f"{cell_type}, {contrast}: {now}.")
        for row in rows.itertuples():
            cells, doubled = (
                ("", "reads") if pd.isna(row.cells) else (f", {row.cells:,.0f} cells a sample", "cells")
            )
            lines.append(
                f"  {row.donors:,} {donors}{cells}: about {row.expected_calls:,.0f} "
                f"({row.ci_low:,.0f} to {row.ci_high:,.0f}), "
                f"or {row.calls_with_double_cells:,.0f} with twice the {doubled}. "
                f"A typical gene needs a log2 fold change of {row.detectable_log2fc:.2g}."
            )
    return "\n".join(lines)
