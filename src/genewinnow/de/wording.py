"""The findings in plain sentences, for the terminal and the report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from genewinnow.de.empirical_null import EmpiricalNull
from genewinnow.de.outcome import CONTROL_GENES, TWO_READINGS
from genewinnow.errors import listing, option, plural
from genewinnow.status import TESTED, USED, Note

if TYPE_CHECKING:
    from genewinnow.de.result import CellType, PseudobulkTable


def collect_notes(
    census: PseudobulkTable, cell_types: Sequence[CellType], donors: pd.DataFrame
) -> tuple[str, ...]:
    """The design, then all that was dropped or looks odd."""
    said: dict[str, list[str]] = {}
    odd = donors[(donors["status"] != USED) | donors["is_outlier"].fillna(False)]
    odd_of_type = dict(list(odd.groupby("cell_type")))
    for entry in cell_types:
        notes = []
        if (rows := odd_of_type.get(entry.name)) is not None:
            dropped = [] if entry.reason else rows[rows["status"] != USED].groupby("status")
            notes = [f"Left out, with {status}: {_name_rows(group, census)}." for status, group in dropped]
            if len(outliers := rows[rows["is_outlier"].fillna(False)]):
                notes.append(f"Outlying, but kept: {_name_rows(outliers, census)}.")
        for note in (*(() if entry.reason else entry.notes), *notes):
            said.setdefault(note, []).append(entry.name)
    notes = [
        note if len(names) == len(cell_types) else f"{', '.join(names)}: {note}"
        for note, names in said.items()
    ]
    if len(mismatched := donors[donors["sex_mismatch"]]):
        text = f"XIST and Y genes contradict the recorded sex of {_name_rows(mismatched, census)}."
        notes.append(Note(text, "warning"))
    return (*census.notes, *notes)


def _name_rows(rows: pd.DataFrame, census: PseudobulkTable) -> str:
    detail = rows["sample"].where(rows["sample"] != "", rows["condition"] if census.paired else "")
    names = dict.fromkeys(
        f"{donor} ({part})" if part else donor for donor, part in zip(rows["donor"], detail, strict=True)
    )
    noun = "donors" if len(names) > 1 else "donor"
    return f"{noun} {listing(names, 20)}"


def leading_tests(summary: pd.DataFrame, most: int) -> pd.DataFrame:
    """The tested rows of a screen's summary that have the most calls."""
    tested = summary[summary["status"] == TESTED]
    return tested.sort_values("n_called", ascending=False, kind="stable").iloc[:most]


def screen_overview(summary: pd.DataFrame, fdr: float) -> str:
    """A screen's comparisons in a few sentences."""
    tested = summary[summary["status"] == TESTED]
    sentences = [
        f"Genes differ at FDR {fdr:g} in {(tested['n_called'] > 0).sum():,} of "
        f"{plural(len(tested), 'tested comparison')}."
    ]
    if n_shuffles := tested["n_shuffles"].sum():
        n_with_calls = tested["shuffles_with_calls"].sum()
        sentences.append(f"Shuffled labels gave calls in {n_with_calls:,} of {n_shuffles:,} tries.")
    if n_untested := len(summary) - len(tested):
        sentences.append(f"{plural(n_untested, 'comparison')} could not be tested.")
    return " ".join(sentences)


def answer(row: Any, fdr: float, unit: str = "donor") -> str:
    """One row of the summary table as a sentence or two. `unit` is what the checks leave out."""
    if row.status != TESTED:
        return f"Not tested: {row.status}."
    ways = f" ({row.n_up:,} up, {row.n_down:,} down)" if row.n_up + row.n_down else ""
    verb = "differs" if row.n_called == 1 else "differ"
    size = plural(row.n_samples, "sample") if pd.isna(row.n_cells) else plural(row.n_cells, "cell")
    sentences = [
        f"{row.n_called:,} of {plural(row.n_tested, 'tested gene')} {verb} "
        f"at FDR {fdr:g}{ways}, in {plural(row.n_donors, 'donor')} and {size}."
    ]
    is_one_sided = max(row.n_up, row.n_down) >= max(0.9 * row.n_called, 0.15 * row.n_tested)
    if row.baseline == TWO_READINGS:
        sentences.append(
            "Many more may differ, as the counts allow two readings: two large groups of genes move apart, "
            "and either one rose or the other fell. Only genes that differ on both readings are called. "
            f"Name genes that are known not to change with {option('control_genes')} to decide it."
        )
    elif row.baseline != CONTROL_GENES and is_one_sided:
        sentences.append(
            "Many genes go one way. Changes are relative to the largest group of genes that keep their "
            "ratios, so it may be that group which went the other way. Control genes can decide it."
        )
    if pd.notna(row.n_shuffles) and row.n_shuffles:
        sentences.append(
            f"Shuffled labels gave calls in {row.shuffles_with_calls} of {row.n_shuffles} tries"
            + (f", {row.calls_per_shuffle:.1f} on average." if row.shuffles_with_calls else ".")
        )
    if pd.notna(row.n_fragile) and row.n_fragile:
        sentences.append(f"{row.n_fragile:,} would not be called if one {unit} were left out.")
    if pd.notna(row.n_ambient) and row.n_ambient:
        sentences.append(f"{row.n_ambient:,} could be ambient RNA from another cell type.")
    if null := EmpiricalNull.in_summary(row):
        sentences.append(null.describe())
    return " ".join(sentences)
