"""`compare_types`: from a design to the result. `de` runs this stage too."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.arrays import Floats, placed
from genewinnow.design.contrasts import Columns, Contrast, read_contrasts
from genewinnow.design.groups import combinations
from genewinnow.design.question import Question
from genewinnow.design.samples import Samples
from genewinnow.design.subsets import Subset, why_untestable, with_reasons
from genewinnow.design.summed import N_CELLS
from genewinnow.errors import UntestableError, listing, option, plural
from genewinnow.proportions.census import Census, Layout, take_census
from genewinnow.proportions.model import Cohort, estimate_changes
from genewinnow.proportions.result import MIDDLE, REFERENCE, SHARE, STEADY, TABLES, Proportions
from genewinnow.proportions.settings import FEWEST_DONORS, LIMITS, Settings
from genewinnow.results.rows import Values
from genewinnow.stats.compare import least_squares
from genewinnow.stats.fdr import benjamini_hochberg, simes
from genewinnow.stats.matrices import membership
from genewinnow.status import TESTED, USED, Note


def compare_types(
    samples: Samples, question: Question, settings: Settings, notes: Sequence[str] = ()
) -> Proportions:
    """Test every type under every contrast. What cannot be tested gets a reason, and raises nothing.

    `samples` is as `read_samples` gives it, before any cells are dropped for their counts.
    """
    if samples.columns.is_screen:
        samples = replace(samples, contrasts=_contrasts(samples.columns, question))
    census = take_census(samples)
    layout = census.layout()
    if samples.columns.is_screen:
        reason = (
            f"a screen has too many levels. Test shares on their own, and choose levels with "
            f"{option('case')} or {option('where')}"
        )
        layout = replace(layout, subset=None, reason=reason)
    elif not _is_counted(samples):
        layout = replace(
            layout, subset=None, reason=f"no column '{N_CELLS}' says how many cells each row holds"
        )
    said = [*samples.notes, *notes, *(_describe_left_out(census) if _is_counted(samples) else ())]
    shares = _sample_table(census, samples)
    types = _test_all(layout, shares, question, settings, said)
    fingerprint = hashlib.sha256(census.counts.tobytes()).hexdigest()
    return Proportions(
        types=types,
        samples=shares,
        question=question,
        settings=settings,
        levels=_levels(samples.columns),
        adjusted_for=tuple(name for name in samples.adjustments if name not in census.of_cells),
        random_batches=samples.columns.random,
        fingerprint=fingerprint,
        layout=layout,
        notes=tuple(dict.fromkeys(said)),
    )


def retest_types(result: Proportions, contrasts: tuple[str, ...], fdr: float) -> Proportions:
    """The same samples under other contrasts, or at another false discovery rate."""
    result = replace(result, settings=replace(result.settings, fdr=fdr))
    if contrasts == result.question.contrasts or result.layout is None:
        return result
    question = replace(result.question, contrasts=contrasts)
    notes = list(result.notes)
    types = _test_all(result.layout, result.in_order().samples, question, result.settings, notes)
    return replace(result, types=types, question=question, notes=tuple(dict.fromkeys(notes)))


def _contrasts(columns: Columns, question: Question) -> tuple[Contrast, ...]:
    if columns.is_screen:  # one reason stands for all of its levels
        return (Contrast(f"{question.condition} (joint)", np.zeros((1, len(columns.names)))),)
    return read_contrasts(columns, question.contrasts)


def _levels(columns: Columns) -> tuple[str, ...]:
    return () if columns.is_screen else columns.levels


def _test_all(
    layout: Layout, shares: pd.DataFrame, question: Question, settings: Settings, notes: list[str]
) -> pd.DataFrame:
    """The table `types`, from the table `samples`."""
    names = list(shares["cell_type"].unique())
    parts = []
    for contrast in _contrasts(layout.columns, question):
        try:
            test = _test_contrast(layout, shares, contrast, names, settings, notes)
        except UntestableError as error:
            test = {"status": str(error)}
        parts.append(test | {"cell_type": names, "contrast": contrast.name})
    n_cells, means = _mean_shares(shares, len(names), _levels(layout.columns))
    types = TABLES["types"].conform([part | {"n_cells": n_cells, SHARE: means[0]} for part in parts])
    for place, level in enumerate(_levels(layout.columns), start=1):
        types.insert(
            types.columns.get_loc(SHARE) + place, f"{SHARE}_{level}", np.tile(means[place], len(parts))
        )
    return types


def _is_counted(samples: Samples) -> bool:
    return not samples.summed or samples.n_cells is not None


def _test_contrast(
    layout: Layout,
    shares: pd.DataFrame,
    contrast: Contrast,
    names: Sequence[str],
    settings: Settings,
    notes: list[str],
) -> Values:
    if layout.subset is None:
        raise UntestableError(layout.reason)
    [(contrast, reason)] = with_reasons(layout.subset, layout.columns, [contrast])
    if reason:
        raise UntestableError(reason)
    sheet = shares.drop_duplicates("sample_index")
    all_counts = shares["n_cells"].to_numpy(float).reshape(len(sheet), len(names))
    subset = _compared_groups(layout.subset, layout.columns, sheet["condition"].to_numpy(), contrast)
    rows = sheet.iloc[subset.rows]
    counts = all_counts[subset.rows]
    donor = combinations(rows["donor"])
    in_arm = combinations(donor, rows["condition"])
    status = np.full(len(names), TESTED, dtype=object)
    n_donors = np.count_nonzero(membership(donor) @ counts, axis=0)
    status[n_donors < FEWEST_DONORS] = "found in only one donor"
    status[counts.sum(axis=0) < LIMITS.min_cells] = f"fewer than {LIMITS.min_cells} cells"
    kept = np.flatnonzero(status == TESTED)
    reference = _choose_reference(names, status, all_counts.sum(axis=0), settings, notes)
    cohort = Cohort(
        counts=counts[:, kept],
        matrix=subset.matrix,
        unit=subset.donor,
        repeats=np.bincount(in_arm)[in_arm].astype(float),
        pair=donor if layout.paired else np.arange(len(rows)),
    )
    place = None if reference is None else int(np.searchsorted(kept, reference))
    test = _test(cohort, contrast, place)
    relative_to = test.pop("relative_to")
    relative_to = np.where(status == TESTED, relative_to if reference is None else names[reference], "")
    columns = {name: placed(values, kept, len(names)) for name, values in test.items()}
    return columns | {"status": status, "relative_to": relative_to}


def _compared_groups(subset: Subset, columns: Columns, condition: np.ndarray, contrast: Contrast) -> Subset:
    """Leave out groups that have no part in the estimate: their spread and their types say nothing of it."""
    if not columns.levels:
        return subset
    influence = np.abs(least_squares(subset.matrix, contrast.weights)[0]).max(axis=0)
    arm = condition[subset.rows]
    kept = np.isin(arm, arm[influence > 1e-9 * influence.max()])
    unit = pd.factorize(subset.donor[kept])[0]
    fewer = replace(subset, rows=subset.rows[kept], matrix=subset.matrix[kept], donor=unit)
    return subset if why_untestable(fewer, columns, contrast) else fewer


def _choose_reference(
    names: Sequence[str], status: np.ndarray, totals: Floats, settings: Settings, notes: list[str]
) -> int | None:
    """The one type that the others are compared with, if any. It is marked in `status`."""
    kept = np.flatnonzero(status == TESTED)
    if len(kept) < 2:
        raise UntestableError(
            f"shares need two cell types with {LIMITS.min_cells} cells from {FEWEST_DONORS} donors, and "
            f"there {'is one' if len(kept) else 'are none'}"
        )
    if settings.reference_type is not None:
        reference = list(names).index(settings.reference_type)
        if status[reference] != TESTED:
            raise UntestableError(
                f"the reference '{names[reference]}' is too rare ({status[reference]}). Name a common type "
                f"with {option('reference_type')}"
            )
    elif len(kept) == 2:
        reference = int(kept[totals[kept].argmax()])
        text = (
            "With two cell types, a rise of one cannot be told from a fall of the other. The commoner, "
            f"'{names[reference]}', is taken as the reference."
        )
        notes.append(Note(text, "warning"))
    else:
        return None
    status[reference] = REFERENCE
    return reference


def _test(cohort: Cohort, contrast: Contrast, reference: int | None) -> Values:
    parts = [estimate_changes(cohort, weights, reference) for weights in contrast.weights]
    # Simes's rule joins the parts of a joint test, each of which has its own reference and variances.
    pvalue = simes(np.array([part.pvalue for part in parts]))
    relative_to = MIDDLE if any(part.drift for part in parts) else STEADY
    table = {"pvalue": pvalue, "padj": benjamini_hochberg(pvalue), "relative_to": relative_to}
    if contrast.is_joint:
        return table
    [changes] = parts
    log2fc = changes.effect / np.log(2)
    se = np.sqrt(changes.variance) / np.log(2)
    half_width = special.stdtrit(changes.df, 0.975) * se
    return table | {
        "log2fc": log2fc,
        "log2fc_se": se,
        "ci_low": log2fc - half_width,
        "ci_high": log2fc + half_width,
        "df": changes.df,
        "reference_weight": changes.weight,
    }


def _sample_table(census: Census, samples: Samples) -> pd.DataFrame:
    n_samples, n_types = census.counts.shape
    is_known = _is_counted(samples)
    counts = census.counts if is_known else np.full_like(census.counts, np.nan)
    totals = counts.sum(axis=1, keepdims=True)
    index = np.repeat(np.arange(n_samples), n_types)
    table = census.rows.iloc[index].assign(
        sample_index=index,
        cell_type=np.tile(samples.cell_types, n_samples),
        n_cells=counts.ravel(),
        share=(counts / np.where(totals > 0, totals, np.nan)).ravel(),
    )
    return TABLES["samples"].conform([table if is_known else table.assign(status="cells were not counted")])


def _mean_shares(shares: pd.DataFrame, n_types: int, levels: Sequence[str]) -> tuple[Floats, list[Floats]]:
    """Each type's cells, and its mean share overall and under each level.

    A donor counts once, however many samples it gave.
    """
    status, condition, donor = (
        shares[name].to_numpy()[::n_types] for name in ("status", "condition", "donor")
    )
    used = status == USED
    n_cells, share = (
        shares[name].to_numpy(float, na_value=np.nan).reshape(-1, n_types)[used]
        for name in ("n_cells", "share")
    )
    in_arm = combinations(condition[used], donor[used])
    weight = 1 / np.bincount(in_arm)[in_arm]
    means = [
        np.average(share[arm], 0, weight[arm]) if arm.any() else np.full(n_types, np.nan)
        for arm in (weight > 0, *(condition[used] == level for level in levels))
    ]
    return n_cells.sum(axis=0), means


def _describe_left_out(census: Census) -> list[str]:
    notes = []
    if census.of_cells:
        notes.append(
            f"For shares, {listing(census.of_cells)} is not adjusted for: it varies more among a sample's "
            "cells than between samples."
        )
    for status, rows in census.rows[census.rows["status"] != USED].groupby("status"):
        names = rows["sample"].where(rows["sample"] != "", rows["donor"])
        notes.append(f"Left out of the shares {plural(len(rows), 'sample')} ({status}): {listing(names)}.")
    return notes
