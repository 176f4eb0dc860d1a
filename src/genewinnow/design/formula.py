"""The columns that describe the comparison, from the condition alone or from a formula."""

from __future__ import annotations

import ast
import math
import re
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.design.question import Question
from genewinnow.design.variables import MOST_COLUMNS
from genewinnow.errors import InputError, not_found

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
    used = sorted({name for term in _parse(question) for name in _columns_of(term)})
    for name in used:
        if name not in columns:
            raise not_found(
                name, "a column of the cell table (--formula; put odd names in `backticks`)", columns
            )
    if question.condition not in used:
        raise InputError(f"The formula must use the condition, as in '~ `{question.condition}` * sex'.")
    return used


def plain_terms(question: Question) -> set[str]:
    """The formula's terms as written, among them the columns that it already adjusts for."""
    return set() if question.formula is None else {_name_of(term) for term in _parse(question)}


def adjusted_variables(question: Question) -> set[str]:
    """The formula's columns that are only adjusted for: they share no term with the condition."""
    terms = [] if question.formula is None else [_columns_of(term) for term in _parse(question)]
    tested = {name for names in terms if question.condition in names for name in names}
    return {name for names in terms for name in names} - tested


def without_variables(question: Question, names: Collection[str]) -> str | None:
    """The formula without the terms that use any of these columns; as it was written, if none does."""
    terms = [] if question.formula is None else list(_parse(question))
    kept = [term for term in terms if _columns_of(term).isdisjoint(names)]
    if len(kept) == len(terms):
        return question.formula
    texts = [":".join(map(_as_written, term.factors)) for term in kept]
    return "~ " + " + ".join(texts[1:] if texts[0] == "1" else ["0", *texts])


def _as_written(factor: Any) -> str:
    if factor.eval_method.value == "lookup" and not factor.expr.isidentifier():
        return f"`{factor.expr}`"
    is_bare = factor.eval_method.value != "python" or re.fullmatch(r"[\w.]+\([^()]*\)", factor.expr)
    return factor.expr if is_bare else f"{{{factor.expr}}}"


def _name_of(term: Any) -> str:
    return ":".join(factor.expr for factor in term.factors).replace("`", "")


def _columns_of(term: Any) -> set[str]:
    """Formulaic's own list misses what center() or bs() take, and columns called 'center' or 'scale'."""
    names: set[str] = set()
    for factor in term.factors:
        if factor.eval_method.value == "lookup":
            names.add(factor.expr)
        elif factor.eval_method.value == "python":
            nodes = list(ast.walk(ast.parse(re.sub("`[^`]*`", "()", factor.expr))))
            functions = {node.func for node in nodes if isinstance(node, ast.Call)}
            modules = {node.value for node in nodes if isinstance(node, ast.Attribute)}
            names.update(n.id for n in nodes if isinstance(n, ast.Name) and n not in functions | modules)
            names.update(re.findall("`([^`]*)`", factor.expr))
    return names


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
    effect = rf"\(\s*1\s*\|\s*`?{re.escape(question.donor)}`?\s*\)"
    text = re.sub(rf"\+\s*{effect}|{effect}\s*\+", "", str(question.formula))
    if "|" in re.sub("`[^`]*`", "", text):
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

    formula = _parse(question)
    for term in formula:
        if math.prod(_least_width(factor.expr, variables) for factor in term.factors) > MOST_COLUMNS:
            raise InputError(
                f"'{_name_of(term)}' in the formula passes the limit of {MOST_COLUMNS} columns. "
                "Use fewer labels, interactions or degrees of freedom."
            )
    try:
        with warnings.catch_warnings(action="ignore"):  # values that are not finite get their own error
            matrix = formula.get_model_matrix(variables, output="numpy", na_action="ignore")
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
        tuple(_name_of(term) for term in owners),
        # Without sex as a term of its own, 'condition:sex' also owns a column for sex alone.
        tuple(
            question.condition in _columns_of(term) and question.condition in name
            for term, name in zip(owners, names, strict=True)
        ),
        lambda rows: np.asarray(spec.get_model_matrix(rows), dtype=float),
    )


def _least_width(factor: str, variables: pd.DataFrame) -> int:
    """A factor's columns at the least, told without building them, which could take all memory."""
    as_labels = re.match(r"C\((`[^`]*`|\w+)", factor)
    name = (as_labels[1] if as_labels else factor).strip("`")
    if name in variables and (as_labels or isinstance(variables[name].dtype, pd.CategoricalDtype)):
        return max(variables[name].nunique() - 1, 1)
    curve = re.match(r"(?:poly|bs|cr|cs|cc)\((?:`[^`]*`|[^,]*), *(?:df=|degree=)?(\d+)", factor)
    return int(curve[1]) if curve else 1


def _unreadable(question: Question, error: Exception) -> InputError:
    return InputError(
        f"The formula '{question.formula}' cannot be used: {str(error).splitlines()[0].rstrip('.')}. "
        f"Write it like '~ `{question.condition}` * sex + age'."
    )
