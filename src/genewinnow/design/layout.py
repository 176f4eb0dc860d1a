"""The design's columns: those of the comparison for rows, and those of the covariates for cells."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Mask
from genewinnow.design.contrasts import Columns
from genewinnow.design.formula import INTERCEPT, Terms, interacting_variables
from genewinnow.design.question import Question
from genewinnow.design.variables import MOST_COLUMNS, Variable, centre, standardise
from genewinnow.errors import InputError, listing
from genewinnow.stats.matrices import independent_columns, is_estimable


@dataclass(frozen=True)
class CellCovariates:
    """C, cells × columns: the intercept, log depth, then the design's other columns."""

    values: Floats
    names: tuple[str, ...]
    is_condition: Mask
    is_batch: Mask


def cell_covariates(design: Floats, columns: Columns, depth: Floats) -> CellCovariates:
    """A fit's covariates: intercept, log depth, and the cells' columns that add something to them."""
    values = np.column_stack([np.ones(len(design)), np.log(depth), design])
    numeric = ~np.isin(design, (0, 1)).all(axis=0)
    values[:, 2:][:, numeric] = standardise(design[:, numeric])
    keep = independent_columns(np.asarray(np.linalg.qr(values, mode="r")))
    keep[:2] = True
    return CellCovariates(
        values=values[:, keep].astype(np.float32),
        names=tuple(np.array([INTERCEPT, "log depth", *columns.names])[keep].tolist()),
        is_condition=np.pad(columns.is_condition, (2, 0))[keep],
        is_batch=np.pad(columns.is_batch, (2, 0))[keep],
    )


def code(values: Variable) -> Floats:
    """Labels as an indicator for each but the first, and numbers centred, in their units."""
    if isinstance(values, pd.Categorical):
        return values.codes[:, None] == np.arange(1, len(values.categories))
    return centre(values[:, None])


def name_columns(
    question: Question, terms: Terms, variables: pd.DataFrame, adjustments: Mapping[str, Variable]
) -> Columns:
    """Name the design's columns. `variables` has a row for each sample."""
    names = list(terms.names)
    owners = list(terms.terms)
    for name, values in adjustments.items():
        added = [name]
        if isinstance(values, pd.Categorical):
            added = [f"{name}[{level}]" for level in values.categories[1:]]
        names += added
        owners += [name] * len(added)
    if question.condition and len(names) > MOST_COLUMNS:
        raise InputError(
            f"The design has {len(names)} columns; the limit is {MOST_COLUMNS}. Use fewer terms."
        )
    comparison = terms.build(variables)
    unit = np.eye(len(terms.names))
    constant = np.linalg.lstsq(comparison, np.ones(len(comparison)), rcond=None)[0]
    if INTERCEPT in terms.names:
        constant = unit[terms.names.index(INTERCEPT)]
    if not np.allclose(comparison @ constant, 1):
        raise InputError("The formula needs an intercept. Remove '0 +' or '- 1' from it.")
    n_adjustments = len(names) - len(terms.names)
    levels = _levels(variables[question.condition]) if question.condition else ()
    level_means = None
    if levels and interacting_variables(question):
        level_means = np.pad(_level_means(question, terms, variables), ((0, 0), (0, n_adjustments)))
    doubtful = () if independent_columns(comparison).all() else np.flatnonzero(terms.is_condition)
    return Columns(
        names=tuple(names),
        terms=tuple(owners),
        is_condition=np.pad(terms.is_condition, (0, n_adjustments)),
        is_batch=np.array([owner in question.batches for owner in owners]),
        n_adjustments=n_adjustments,
        constant=np.pad(constant, (0, n_adjustments)),
        condition=question.condition,
        levels=levels,
        level_means=level_means,
        inestimable=tuple(names[at] for at in doubtful if not is_estimable(comparison, unit[[at]])),
    )


def _levels(values: pd.Series) -> tuple[str, ...]:
    return tuple(values.cat.categories) if isinstance(values.dtype, pd.CategoricalDtype) else ()


def _shared_levels(question: Question, variables: pd.DataFrame) -> dict[str, list[str]]:
    """For each factor that interacts with the condition's levels, its levels that the most arms have."""
    shared = {}
    for name in interacting_variables(question):
        if _levels(variables[name]) and _levels(variables[question.condition]):
            n_arms = variables.groupby(name, observed=True)[question.condition].nunique()
            shared[name] = list(n_arms.index[n_arms == n_arms.max()])
    return shared


def with_shared_references(question: Question, variables: pd.DataFrame) -> pd.DataFrame:
    """Move a reference level that an arm lacks, since every column of an interaction would need it."""
    variables = variables.copy()
    for name, (first, *_) in _shared_levels(question, variables).items():
        others = variables[name].cat.categories.drop(first)
        variables[name] = variables[name].cat.reorder_categories([first, *others])
    return variables


def _level_means(question: Question, terms: Terms, variables: pd.DataFrame) -> Floats:
    """Each arm's average row: over the shared levels with equal weights, and over the samples' numbers."""
    shared = _shared_levels(question, variables)
    numbers = [name for name in interacting_variables(question) if name not in shared]
    grid = variables if numbers else variables.iloc[:1]
    for name, levels in shared.items():
        factor = pd.DataFrame({name: pd.Categorical(levels, dtype=variables[name].dtype)})
        grid = grid.drop(columns=name).merge(factor, how="cross")
    arms = variables[question.condition].dtype
    means = []
    for level in arms.categories:
        arm = pd.Categorical([level] * len(grid), dtype=arms)
        means.append(terms.build(grid.assign(**{question.condition: arm})).mean(axis=0))
    return np.round(means, 12)


def describe_columns(
    question: Question, terms: Terms, variables: pd.DataFrame, adjustments: Mapping[str, Variable]
) -> list[str]:
    """Say what the columns are measured against: reference levels, centres, and what is averaged."""
    named = {name: variables[name].array for name in variables} | dict(adjustments)
    references = [
        f"'{values.categories[0]}' for '{name}'"
        for name, values in named.items()
        if isinstance(values, pd.Categorical)
        and name not in (question.condition, question.donor, *question.batches)
    ]
    notes = [f"Reference levels: {', '.join(references)}."] if references and question.condition else []
    notes += [
        f"'{name}' is centred: effects beside its interaction hold at its mean, {mean:.4g}."
        for name, mean in terms.centres.items()
    ]
    for name, levels in _shared_levels(question, variables).items():
        control, case, *_ = _levels(variables[question.condition])
        notes.append(
            f"'{question.condition}[{case}]' is the effect where '{name}' is '{levels[0]}'. The contrast "
            f"'{case} vs {control}' is the average over {listing(levels)}."
        )
    return notes
