"""Does a program's activity differ between conditions? Donors are the replicates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.design import labels
from genewinnow.design.vocabulary import default_control
from genewinnow.errors import InputError, listing, plural
from genewinnow.programs.cells import Cells, as_columns
from genewinnow.programs.settings import ProgramColumns
from genewinnow.stats.fdr import benjamini_hochberg
from genewinnow.stats.matrices import independent_columns, is_estimable, membership

_FEWEST_CELLS, _FEWEST_DONORS = 5, 2
_LIKE_DEPTH = 1.2  # ratio of two conditions' median sizes


@dataclass(frozen=True)
class Comparison:
    """A row is a donor under one condition. The design's columns 1, 2 ... are the `contrasts`."""

    rows: pd.DataFrame
    row: Ints  # of each used cell
    design: Floats  # of the rows with enough cells
    contrasts: tuple[str, ...]
    notes: tuple[str, ...]


def plan_comparison(cells: Cells, columns: ProgramColumns) -> Comparison | None:
    """Lay out the comparison, and refuse one that cannot be made, before anything is fitted."""
    if cells.condition is None:
        if columns.control is not None or columns.unpaired:
            raise InputError("--control and --unpaired describe --condition. Name that column too.")
        return None
    name, levels = str(columns.condition), list(cells.condition.categories)
    if columns.donor is None:
        raise InputError(
            f"Comparing '{name}' needs --donor, since donors are the replicates, and cells are not."
        )
    if len(levels) < 2:
        raise InputError(
            f"Column '{name}' holds only {listing(levels)}. Leave out --condition, or loosen --where."
        )
    control = default_control(levels)
    if columns.control is not None:
        control = labels.find_level(cells.condition, columns.control, name, "--control")
    keys, row = np.unique(
        cells.donor.codes.astype(int) * len(levels) + cells.condition.codes, return_inverse=True
    )
    donor, condition = (
        np.array(cells.donor.categories)[keys // len(levels)],
        np.array(levels)[keys % len(levels)],
    )
    rows = pd.DataFrame({"donor": donor, "condition": condition, "n_cells": np.bincount(row)})
    rows["used"] = used = rows["n_cells"].to_numpy() >= _FEWEST_CELLS
    if few := [level for level in levels if (condition[used] == level).sum() < _FEWEST_DONORS]:
        raise InputError(
            f"Each condition needs {_FEWEST_DONORS} donors with {_FEWEST_CELLS} cells or more, and "
            f"{listing(few)} has fewer. Leave out --condition, or choose others with --where."
        )
    cases = [level for level in levels if level != control]
    mean = membership(row, 1 / np.bincount(row)[row])
    adjusting = [mean @ as_columns(values) for values in cells.adjustments.values()]
    design = np.column_stack([np.ones(len(rows)), *(condition == level for level in cases), *adjusting])[used]
    is_separable = is_estimable(design, np.eye(design.shape[1])[1 : len(levels)])
    design = design[:, independent_columns(design)]
    if not is_separable or len(design) <= design.shape[1]:
        raise InputError(
            f"Among these donors, '{name}' cannot be told from {listing(cells.adjustments)}: they are "
            "confounded. Leave out that batch or covariate, or --condition."
        )
    paired = int((pd.Series(donor[used]).value_counts() > 1).sum())
    notes = [f"Activity is compared with '{control}'."]
    if paired:
        notes.append(
            f"{plural(paired, 'donor')} appear under several conditions, and are compared with themselves. "
            "If equal names are different people, pass --unpaired."
        )
    if not used.all():
        notes.append(
            f"The comparison leaves out donor {listing(donor[~used])} where under {_FEWEST_CELLS} cells."
        )
    return Comparison(rows, row, design, tuple(f"{level} vs {control}" for level in cases), tuple(notes))


def shares_to_keep(condition: pd.Categorical, size: Floats) -> Floats | None:
    """For each condition, the share of counts that brings it to the shallowest one's depth; None if alike.

    An error in the scores' depth trend is shared by all shallow donors, so no test of donors would see it.
    """
    medians = pd.Series(size).groupby(condition, observed=False).median()
    shares = (medians.min() / medians).fillna(1).to_numpy()
    return shares if shares.min() < 1 / _LIKE_DEPTH else None


def compare_activity(
    plan: Comparison, scores: Floats, programs: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tests, and the rows' mean scores that they rest on."""
    means = membership(plan.row, 1 / np.bincount(plan.row)[plan.row]) @ scores.astype(float)
    used = plan.rows["used"].to_numpy()
    donor, tables = pd.factorize(plan.rows["donor"][used])[0], []
    for column, contrast in enumerate(plan.contrasts, start=1):
        difference, se, df = cluster_robust(plan.design, donor, means[used], column)
        reach, pvalue = special.stdtrit(df, 0.975) * se, 2 * special.stdtr(df, -np.abs(difference) / se)
        table = {"program": programs, "contrast": contrast, "difference": difference, "se": se, "df": df}
        table |= {"ci_low": difference - reach, "ci_high": difference + reach}
        tables.append(pd.DataFrame(table | {"pvalue": pvalue, "padj": benjamini_hochberg(pvalue)}))
    return pd.concat(tables, ignore_index=True), plan.rows.assign(**dict(zip(programs, means.T, strict=True)))


def cluster_robust(design: Floats, donor: Ints, values: Floats, column: int) -> tuple[Floats, Floats, float]:
    """A least-squares coefficient, with Bell and McCaffrey's standard error and degrees of freedom.

    For whole pairs this is the paired t-test, and for two unpaired groups it has Welch's standard error.
    """
    solver = np.linalg.pinv(design)
    rest = np.eye(len(design)) - design @ solver
    parts = []
    for rows in (np.flatnonzero(donor == each) for each in range(donor.max() + 1)):
        strength, vectors = np.linalg.eigh(rest[np.ix_(rows, rows)])
        root = (vectors * (strength > 1e-9) / np.sqrt(np.maximum(strength, 1e-9))) @ vectors.T
        parts.append(solver[column, rows] @ root @ rest[rows])
    influence = np.array(parts)
    gram = influence @ influence.T
    se = np.maximum(np.linalg.norm(influence @ values, axis=0), 1e-12)
    return solver[column] @ values, se, float(np.trace(gram) ** 2 / np.sum(gram**2))
