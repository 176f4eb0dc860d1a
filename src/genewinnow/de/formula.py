"""The columns that describe the comparison, from the condition alone or from a formula."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.core.arrays import Floats
from genewinnow.core.errors import InputError, not_found
from genewinnow.de.settings import Question

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Terms:
    """Each column's name and term, whether it involves the condition, and how to build the columns."""

    names: tuple[str, ...]
    terms: tuple[str, ...]
    is_condition: tuple[bool, ...]
    build: Callable[[pd.DataFrame], Floats]


def formula_variables(question: Question, columns: Iterable[str]) -> list[str]:
    """The columns of the cell table that the formula uses."""
    if question.formula is None:
        return []
    used = sorted(str(variable) for variable in _parse(question).required_variables)
    for name in used:
        if name not in columns:
            raise not_found(
                name, "a column of the cell table (--formula; put odd names in `backticks`)", columns
            )
    if question.condition not in used:
        raise InputError(f"The formula must use the condition, as in '~ `{question.condition}` * sex'.")
    return used


def read_terms(question: Question, variables: pd.DataFrame) -> Terms:
    """Lay out the formula's columns, or without one, an intercept and the condition."""
    if question.formula is not None:
        return _from_formula(question, variables)
    name = question.condition
    if not isinstance(variables[name].dtype, pd.CategoricalDtype):
        names, is_level = [name], None
    else:
        levels = variables[name].cat.categories
        names, is_level = [f"{name}[{level}]" for level in levels[1:]], np.eye(len(levels))[:, 1:]

    def build(rows: pd.DataFrame) -> Floats:
        values = rows[name].to_numpy() if is_level is None else is_level[rows[name].cat.codes]
        return np.column_stack([np.ones(len(rows)), values])

    count = len(names)
    return Terms((INTERCEPT, *names), (INTERCEPT, *[name] * count), (False, *[True] * count), build)


def _parse(question: Question) -> Any:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    # Mixed-model users write the donor effect out; here it is always in the model.
    text = re.sub(rf"\+\s*\(\s*1\s*\|\s*`?{re.escape(question.donor)}`?\s*\)", "", str(question.formula))
    if "|" in text:
        raise InputError(
            "The donor is the only random effect, and needs no term. Remove '(… | …)' from the formula; "
            "name samples with --sample and batches with --batch."
        )
    try:
        formula = Formula(text)
    except (FormulaicError, SyntaxError) as error:
        raise _unreadable(question, error) from error
    if not isinstance(formula, SimpleFormula):
        raise InputError(f"The formula needs nothing left of '~'. Write it as '~{text.partition('~')[2]}'.")
    return formula


def _from_formula(question: Question, variables: pd.DataFrame) -> Terms:
    from formulaic.errors import FormulaicError

    try:
        with warnings.catch_warnings(action="ignore"):  # values that are not finite get their own error
            matrix = _parse(question).get_model_matrix(variables, output="numpy", na_action="ignore")
    except (FormulaicError, ValueError, TypeError) as error:
        raise _unreadable(question, error) from error
    spec = matrix.model_spec
    names = [name.replace("[T.", "[") for name in spec.column_names]
    finite = np.isfinite(np.asarray(matrix, dtype=float)).all(axis=0)
    if not finite.all():
        raise InputError(
            f"'{names[finite.argmin()]}' in the formula is not finite for every donor. Change it."
        )
    owners = [term for term, columns in spec.term_indices.items() for _ in columns]
    return Terms(
        tuple(names),
        tuple(str(term).replace("`", "") for term in owners),
        tuple(question.condition in spec.term_variables[term] for term in owners),
        lambda rows: np.asarray(spec.get_model_matrix(rows), dtype=float),
    )


def _unreadable(question: Question, error: Exception) -> InputError:
    return InputError(
        f"The formula '{question.formula}' cannot be used: {str(error).splitlines()[0].rstrip('.')}. "
        f"Write it like '~ `{question.condition}` * sex + age'."
    )
