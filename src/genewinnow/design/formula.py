"""The columns that describe the comparison, from the condition alone or from a formula."""

from __future__ import annotations

import ast
import math
import re
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.design.question import Question
from genewinnow.design.variables import MOST_COLUMNS
from genewinnow.errors import InputError, not_found, option

INTERCEPT = "Intercept"
_NAME = r"`[^`]*`|[\w.]+"
_RANDOM_TERM = rf"\(\s*1\s*\|\s*((?:{_NAME})(?:\s*/\s*(?:{_NAME}))*)\s*\)"
# Quoted text, or a name with dots as R allows, which Python would read as an attribute.
_DOTTED_NAME = re.compile(
    r"""`[^`]*`|'[^']*'|"[^"]*"|(?<![\w.])(?!np\.|contr\.)([^\W\d]\w*(?:\.\w+)+)(?![\w.(])"""
)


@dataclass(frozen=True)
class Terms:
    """Each column's name and term, whether it involves the condition, and how to build the columns.

    `centres` has the mean that was taken off each number in an interaction.
    """

    names: tuple[str, ...]
    terms: tuple[str, ...]
    is_condition: tuple[bool, ...]
    build: Callable[[pd.DataFrame], Floats]
    centres: dict[str, float] = field(default_factory=dict)


INTERCEPT_ALONE = Terms((INTERCEPT,), (INTERCEPT,), (False,), lambda rows: np.ones((len(rows), 1)))


def formula_variables(question: Question, columns: Iterable[str]) -> list[str]:
    """The columns of the cell table that the formula uses."""
    if question.formula is None:
        return []
    used = sorted({name for term in _parse(question) for name in _columns_of(term)})
    known = list(columns)
    for name in used:
        if name.casefold() not in {str(column).casefold() for column in known}:
            what = f"a column of the table ({option('formula')}; put odd names in `backticks`)"
            raise not_found(name, what, known)
    if question.condition not in used:
        raise InputError(f"The formula must use the condition, as in '~ `{question.condition}` * sex'.")
    return used


def random_terms(question: Question) -> list[str]:
    """The columns that the formula gives as '(1|column)' or '(1|outer/inner)'."""
    terms = re.findall(_RANDOM_TERM, question.formula or "")
    return [name.strip("`") for term in terms for name in re.findall(_NAME, term)]


def as_term(name: str) -> str:
    """A column's name as a formula needs it."""
    return name if name.isidentifier() else f"`{name}`"


def plain_terms(question: Question) -> set[str]:
    """The formula's terms as written, among them the columns that it already adjusts for."""
    return set() if question.formula is None else {_name_of(term) for term in _parse(question)}


def interacting_variables(question: Question) -> list[str]:
    """The formula's columns that share a term with the condition."""
    terms = [] if question.formula is None else [_columns_of(term) for term in _parse(question)]
    sharing = {name for names in terms if question.condition in names for name in names}
    return sorted(sharing - {question.condition})


def without_variables(question: Question, names: Collection[str]) -> str | None:
    """The formula without the terms that use any of these columns; as it was written, if none does."""
    terms = [] if question.formula is None else list(_parse(question))
    kept = [term for term in terms if _columns_of(term).isdisjoint(names)]
    if len(kept) == len(terms):
        return question.formula
    return " + ".join([_write(kept, {}), *(f"(1|`{name}`)" for name in random_terms(question))])


def _write(terms: Iterable[Any], rewritten: dict[str, str]) -> str:
    """Terms as a formula, with other expressions for some of their factors."""
    texts = [
        ":".join(rewritten.get(factor.expr) or _as_written(factor) for factor in term.factors)
        for term in terms
    ]
    return "~ " + " + ".join(texts[1:] if texts[0] == "1" else ["0", *texts])


def _as_written(factor: Any) -> str:
    if factor.eval_method.value == "lookup":
        return as_term(factor.expr)
    is_bare = factor.eval_method.value != "python" or re.fullmatch(r"[\w.]+\([^()]*\)", factor.expr)
    return factor.expr if is_bare else f"{{{factor.expr}}}"


def _name_of(term: Any) -> str:
    return ":".join(factor.expr for factor in term.factors).replace("`", "")


def _columns_of(term: Any) -> set[str]:
    return {name for factor in term.factors for name in _columns_of_factor(factor)}


def _columns_of_factor(factor: Any) -> set[str]:
    """Formulaic's list misses what center() or bs() take, and columns called 'center' or 'scale'."""
    if factor.eval_method.value != "python":
        return {factor.expr} if factor.eval_method.value == "lookup" else set()
    nodes = list(ast.walk(ast.parse(re.sub("`[^`]*`", "()", factor.expr))))
    functions = {node.func for node in nodes if isinstance(node, ast.Call)}
    modules = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in functions | modules}
    return names | set(re.findall("`([^`]*)`", factor.expr))


def read_terms(question: Question, variables: pd.DataFrame) -> Terms:
    """Lay out the formula's columns, or without one, an intercept and the condition."""
    if question.formula is not None:
        return _from_formula(question, variables)
    name = question.condition
    if not name:
        return INTERCEPT_ALONE
    has_levels = isinstance(variables[name].dtype, pd.CategoricalDtype)
    names = [f"{name}[{level}]" for level in variables[name].cat.categories[1:]] if has_levels else [name]
    count = len(names)

    def build(rows: pd.DataFrame) -> Floats:
        values = np.eye(count + 1)[rows[name].cat.codes, 1:] if has_levels else rows[name].to_numpy()
        return np.column_stack([np.ones(len(rows)), values])

    return Terms((INTERCEPT, *names), (INTERCEPT, *[name] * count), (False, *[True] * count), build)


@cache
def _functions() -> dict[str, Any]:
    """R's names, and natural splines that leave the intercept to the model."""
    from formulaic.transforms import TRANSFORMS, stateful_transform

    def natural_spline(values: Any, df: int | None = None, _state: Any = None, **options: Any) -> Any:
        return TRANSFORMS["cr"](values, df=df, _state=_state, **{"constraints": "center"} | options)

    return dict.fromkeys(("ns", "cr", "cs"), stateful_transform(natural_spline)) | {"factor": TRANSFORMS["C"]}


def _parse(question: Question) -> Any:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    text = re.sub(rf"\+\s*{_RANDOM_TERM}|{_RANDOM_TERM}\s*\+", "", str(question.formula))
    if "|" in re.sub("`[^`]*`", "", text):
        raise InputError(
            "A random effect can only be an intercept for one column, as in '+ (1|pool)'. The donor is "
            "always one, and needs no term. Remove the other '(… | …)' from the formula."
        )
    text = _DOTTED_NAME.sub(lambda found: f"`{found[1]}`" if found[1] else found[0], text)
    text = text.replace("as.factor(", "factor(").replace("splines::", "")
    try:
        formula = Formula(text)
    except (FormulaicError, SyntaxError) as error:
        raise _unreadable(question, error) from error
    if not isinstance(formula, SimpleFormula):
        raise InputError(f"The formula needs nothing left of '~'. Write it as '~{text.partition('~')[2]}'.")
    return formula


def _from_formula(question: Question, variables: pd.DataFrame) -> Terms:
    formula = _parse(question)
    for term in formula:
        if math.prod(_least_width(factor.expr, variables) for factor in term.factors) > MOST_COLUMNS:
            raise InputError(
                f"'{_name_of(term)}' in the formula passes the limit of {MOST_COLUMNS} columns. "
                "Use fewer labels, interactions or degrees of freedom."
            )
    matrix = _model_matrix(question, formula, variables)
    spec = matrix.model_spec
    owners = [term for term, columns in spec.term_indices.items() for _ in columns]
    names = [re.sub(r"\)\[(-?\d+)\.0\]", r")[\1]", name.replace("[T.", "[")) for name in spec.column_names]
    finite = np.isfinite(np.asarray(matrix, dtype=float)).all(axis=0)
    if not finite.all():
        raise InputError(
            f"'{names[finite.argmin()]}' in the formula is not finite for every donor. Change it."
        )
    is_condition = [_has_condition(question, *column) for column in zip(owners, names, strict=True)]
    centres = _centres(question, formula, variables)
    if centres:
        written = {
            factor.expr: _as_written(factor).strip("{}") for term in formula for factor in term.factors
        }
        centred = {name: f"I(({written[name]}) - {mean!r})" for name, mean in centres.items()}
        spec = _model_matrix(question, _write(formula, centred), variables).model_spec

    def build(rows: pd.DataFrame) -> Floats:
        return np.asarray(spec.get_model_matrix(rows, context=_functions()), dtype=float)

    return Terms(tuple(names), tuple(map(_name_of, owners)), tuple(is_condition), build, centres)


def _model_matrix(question: Question, formula: Any, variables: pd.DataFrame) -> Any:
    from formulaic import model_matrix
    from formulaic.errors import FormulaicError

    try:
        with warnings.catch_warnings(action="ignore"):  # values that are not finite get their own error
            return model_matrix(formula, variables, context=_functions(), output="numpy", na_action="ignore")
    except (FormulaicError, ValueError, TypeError) as error:
        raise _unreadable(question, error) from error


def _has_condition(question: Question, term: Any, column: str) -> bool:
    """Without sex as a term of its own, 'condition:sex' also owns a column for sex alone."""
    return any(
        re.search(rf"(^|:){re.escape(factor.expr)}($|[:\[])", column)
        for factor in term.factors
        if question.condition in _columns_of_factor(factor)
    )


def _centres(question: Question, formula: Any, variables: pd.DataFrame) -> dict[str, float]:
    """The means of the numbers in interactions, where taking them off leaves the model the same."""
    terms = {frozenset(factor.expr for factor in term.factors) for term in formula}
    factors = {factor.expr: factor for term in formula if len(term.factors) > 1 for factor in term.factors}
    centres = {}
    for name, factor in factors.items():
        if _is_shifted(factor):
            continue
        if all(term - {name} in terms for term in terms if name in term and len(term) > 1):
            values = np.asarray(_model_matrix(question, f"0 + {_as_written(factor)}", variables), dtype=float)
            if values.shape[1] == 1 and abs(values.mean()) > 1e-9 * values.std() > 0:
                centres[name] = float(values.mean())
    return centres


def _is_shifted(factor: Any) -> bool:
    """Whether a number is added or taken off, as in 'I(age - 60)', which says where effects should hold."""
    if factor.eval_method.value != "python":
        return False
    node = ast.parse(re.sub("`[^`]*`", "column", factor.expr), mode="eval").body
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "I" and node.args:
        node = node.args[0]
    return _has_shift(node)


def _has_shift(node: ast.expr) -> bool:
    """Also where the result is rescaled, as in '(age - 60) / 10'."""
    if isinstance(node, ast.UnaryOp):
        return _has_shift(node.operand)
    if not isinstance(node, ast.BinOp):
        return False
    sides = (node.left, node.right)
    has_number = any(not any(isinstance(part, ast.Name) for part in ast.walk(side)) for side in sides)
    if isinstance(node.op, ast.Add | ast.Sub):
        return has_number or any(map(_has_shift, sides))
    return has_number and isinstance(node.op, ast.Mult | ast.Div) and any(map(_has_shift, sides))


def _least_width(factor: str, variables: pd.DataFrame) -> int:
    """A factor's columns at the least, told without building them, which could take all memory."""
    as_labels = re.match(r"(?:C|factor)\((`[^`]*`|\w+)", factor)
    name = (as_labels[1] if as_labels else factor).strip("`")
    if name in variables and (as_labels or isinstance(variables[name].dtype, pd.CategoricalDtype)):
        return max(variables[name].nunique() - 1, 1)
    curve = re.match(r"(?:poly|bs|ns|cr|cs|cc)\((?:`[^`]*`|[^,]*), *(?:df=|degree=)?(\d+)", factor)
    return int(curve[1]) if curve else 1


def _unreadable(question: Question, error: Exception) -> InputError:
    return InputError(
        f"The formula '{question.formula}' cannot be used: {str(error).splitlines()[0].rstrip('.')}. "
        f"Write it like '~ `{question.condition}` * sex + age'. It may use factor(x), scale(x), log(x), "
        "I(x**2), poly(x, 2) and ns(x, df=3). A factor's first level is its reference."
    )
