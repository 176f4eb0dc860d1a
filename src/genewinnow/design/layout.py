"""The design of a study: the comparison's columns for rows, and the covariates' columns for cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.design.contrasts import Columns
from genewinnow.design.formula import INTERCEPT, Terms, read_terms
from genewinnow.design.question import Question
from genewinnow.design.samples import Study
from genewinnow.design.variables import MOST_COLUMNS, centre, require_few_levels, standardise
from genewinnow.errors import InputError
from genewinnow.stats.matrices import independent_columns


@dataclass(frozen=True)
class CellCovariates:
    """C, cells × columns: the intercept, log depth, then the design's other columns."""

    values: Floats
    names: tuple[str, ...]
    is_condition: Mask
    is_batch: Mask


@dataclass(frozen=True)
class Layout:
    """The columns, and the comparison's values in them for each of the study's rows."""

    study: Study
    terms: Terms
    columns: Columns
    comparison: Floats

    def of_cells(self, cells: Ints) -> Floats:
        """All columns for some cells. Numeric covariates are centred among them, and keep their units."""
        parts = [self.comparison[self.study.group[cells]]]
        for values in self.study.adjustments.values():
            if isinstance(values, pd.Categorical):
                parts.append(values.codes[cells, None] == _coded_levels(values))
            else:
                parts.append(centre(values[cells, None]))
        return np.hstack(parts, dtype=float)

    def cell_covariates(self, cells: Ints, depth: Floats) -> CellCovariates:
        """The fit's covariates: intercept, log depth, and the columns that add something to them."""
        design = self.of_cells(cells)
        numeric = ~np.isin(design, (0, 1)).all(axis=0)
        design[:, numeric] = standardise(design[:, numeric])
        values = np.column_stack([np.ones(len(cells)), np.log(depth), design])
        keep = independent_columns(np.asarray(np.linalg.qr(values, mode="r")))
        keep[:2] = True
        names = np.array([INTERCEPT, "log depth", *self.columns.names])[keep]
        is_condition, is_batch = (
            np.pad(flags, (2, 0))[keep] for flags in (self.columns.is_condition, self.columns.is_batch)
        )
        return CellCovariates(
            values[:, keep].astype(np.float32), tuple(names.tolist()), is_condition, is_batch
        )


def lay_out(study: Study, question: Question) -> Layout:
    """Name the design's columns, and build those of the comparison."""
    require_few_levels(
        {**{name: study.variables[name].array for name in study.variables}, **study.adjustments}
    )
    terms = read_terms(question, study.variables)
    names, owners = list(terms.names), list(terms.terms)
    for name, values in study.adjustments.items():
        added = [name]
        if isinstance(values, pd.Categorical):
            added = [f"{name}[{level}]" for level in values.categories[_coded_levels(values)]]
        names += added
        owners += [name] * len(added)
    if len(names) > MOST_COLUMNS:
        raise InputError(
            f"The design has {len(names)} columns; the limit is {MOST_COLUMNS}. Use fewer terms."
        )
    comparison = terms.build(study.variables)
    constant = np.linalg.lstsq(comparison, np.ones(len(comparison)), rcond=None)[0]
    if INTERCEPT in terms.names:
        constant = np.eye(len(constant))[terms.names.index(INTERCEPT)]
    if not np.allclose(comparison @ constant, 1):
        raise InputError("The formula needs an intercept. Remove '0 +' or '- 1' from it.")
    n_adjustments = len(names) - len(terms.names)
    columns = Columns(
        names=tuple(names),
        terms=tuple(owners),
        is_condition=np.pad(terms.is_condition, (0, n_adjustments)),
        is_batch=np.array([owner in question.batches for owner in owners]),
        n_adjustments=n_adjustments,
        constant=np.pad(constant, (0, n_adjustments)),
        condition=question.condition,
        levels=study.levels,
    )
    return Layout(study, terms, columns, comparison)


def _coded_levels(values: pd.Categorical) -> Ints:
    """All levels but the first, which is the reference."""
    return np.arange(1, len(values.categories))
