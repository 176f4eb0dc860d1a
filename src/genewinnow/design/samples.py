"""From the cell table and the question to groups of cells: one for each cell type, donor and condition."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, Mask
from genewinnow.design import labels
from genewinnow.design.formula import formula_variables, plain_terms
from genewinnow.design.identity import check_recorded_pairing
from genewinnow.design.pairing import describe_pairing
from genewinnow.design.question import MOST_CELL_TYPES, Question
from genewinnow.design.roles import (
    adjusting_options,
    choose_cells,
    describe_dropped,
    one_label,
    read_labels,
    require_one_role,
)
from genewinnow.design.summed import read_cell_numbers
from genewinnow.design.variables import Variable, read_variable
from genewinnow.errors import InputError, as_text, listing

ALL_CELLS = "all"
MOST_ROWS_PER_DONOR = 50


@dataclass(frozen=True)
class Study:
    """The groups, called rows, sorted by cell type and donor.

    `rows` has their `cell_type`, `donor`, `condition` and `sample` as text, and `variables` the
    condition and the formula's columns. `group` is each input cell's row, or −1. `adjustments` are
    the covariates and batches of each input cell. `levels` is empty for a continuous condition,
    and otherwise starts with the control. If the input is `summed`, its rows stand where cells do, and
    `n_cells` has the cells in each of them, if known.
    """

    rows: pd.DataFrame
    variables: pd.DataFrame
    group: Ints
    adjustments: dict[str, Variable]
    cell_types: tuple[str, ...]
    levels: tuple[str, ...]
    paired: bool
    notes: tuple[str, ...]
    summed: bool = False
    n_cells: Ints | None = None


def read_study(obs: pd.DataFrame, question: Question) -> Study:
    """Read the columns that the question names, and account for every cell that cannot take part."""
    others = {question.donor: "--donor", question.cell_type: "--cell-type"}
    require_one_role(
        question.condition, "--condition", adjusting_options(question.covariates, question.batches) | others
    )
    notes: list[str] = []
    chosen, table = choose_cells(obs, question.where, notes, question.noun)
    roles = _read_roles(table, question, notes)
    cell_types = tuple(pd.Categorical(roles["cell_type"]).categories)
    usable = _usable_cells(roles, table.index, question, notes)
    chosen, table = chosen[usable], table if usable.all() else table[usable]
    roles = {role: _subset(values, usable) for role, values in roles.items()}
    condition = roles["condition"] = _control_first(roles["condition"], question)
    if question.unpaired:
        roles["donor"] = _donors_within_arms(roles["donor"], condition)
    donor = roles["donor"]

    variables = {question.condition: condition}
    for name in formula_variables(question, table.columns):
        if name == question.donor:
            variables[name] = donor
        elif name != question.condition:
            option = "--batch" if name in question.batches else "--formula"
            variables[name] = read_variable(table, name, option, donor, notes)
    row, first = _group_cells(roles, variables, question)
    rows = pd.DataFrame({role: _as_text(values[first]) for role, values in roles.items()})
    rows = rows.reindex(columns=["cell_type", "donor", "condition", "sample"], fill_value="")
    paired = bool((rows.groupby("donor")["condition"].nunique() > 1).any())
    if paired:
        check_recorded_pairing(table, donor, condition, question.condition)
    adjustments = _read_adjustments(table, question, donor, paired, notes)

    group = np.full(len(obs), -1, dtype=np.int32)
    group[chosen] = row
    n_cells = read_cell_numbers(table) if question.summed else None
    if question.summed and len(rows) < len(row):
        notes.append(_describe_pooling(row, question))
    return Study(
        rows=rows,
        variables=pd.DataFrame({name: values[first] for name, values in variables.items()}),
        group=group,
        adjustments={name: _spread(values, chosen, len(obs)) for name, values in adjustments.items()},
        cell_types=cell_types,
        levels=tuple(condition.categories) if isinstance(condition, pd.Categorical) else (),
        paired=paired,
        notes=(describe_pairing(rows, paired), *notes),
        summed=question.summed,
        n_cells=None if n_cells is None else np.asarray(_spread(n_cells, chosen, len(obs)), dtype=int),
    )


def _describe_pooling(row: Ints, question: Question) -> str:
    sizes = np.bincount(row)
    way = "" if question.sample else " --sample or --cell-type can keep them apart."
    return (
        f"{sizes[sizes > 1].sum():,} rows share their donor and labels with others, and were pooled into "
        f"{(sizes > 1).sum():,}.{way}"
    )


def _read_roles(table: pd.DataFrame, question: Question, notes: list[str]) -> dict[str, Variable]:
    roles: dict[str, Variable] = {"cell_type": one_label(ALL_CELLS, len(table))}
    if question.cell_type is not None:
        roles["cell_type"] = types = read_labels(table, question.cell_type, "--cell-type")
        if (n_types := len(types.categories)) > MOST_CELL_TYPES:
            raise InputError(
                f"Column '{question.cell_type}' has {n_types:,} labels, and the limit is {MOST_CELL_TYPES:,} "
                "cell types. Check --cell-type, or choose some with --where."
            )
    roles["donor"] = read_labels(table, question.donor, "--donor")
    roles["condition"] = _read_condition(table, question, notes)
    if question.sample is not None:
        roles["sample"] = read_labels(table, question.sample, "--sample")
    return roles


def _read_condition(table: pd.DataFrame, question: Question, notes: list[str]) -> Variable:
    name = question.condition
    values = labels.column(table, name, "--condition")
    named = [level for level in (question.control, question.case) if level is not None]
    if question.control is None:
        numbers = None if named else labels.as_numbers(values, name)
        if numbers is not None:
            notes.append(
                f"'{name}' is continuous: log2fc is per unit. To compare its levels, give --control."
            )
            return numbers
        if question.case is not None or not question.contrasts:
            levels = listing(labels.as_labels(values).categories)
            raise InputError(f"Say with --control which value of '{name}' is the control: {levels}.")
    condition = labels.as_labels(values, keep=named)
    labels.require_one_spelling(condition, name)
    return condition


def _usable_cells(roles: dict[str, Variable], names: pd.Index, question: Question, notes: list[str]) -> Mask:
    donor: pd.Categorical = roles["donor"]
    condition: pd.Categorical = roles["condition"]
    usable = np.ones(len(donor), dtype=bool)
    faults = {f"with no value in '{getattr(question, role)}'": pd.isna(roles[role]) for role in roles}
    if question.case is not None:
        arms = _arms(condition, question)
        others = listing(level for level in condition.categories if level not in arms)
        faults[f"whose '{question.condition}' is {others}"] = ~condition.isin(arms)
    for fault, cells in faults.items():
        if (dropped := cells[usable]).any():
            which = f" ({listing(names[usable][dropped], 20)})" if question.summed else ""
            notes.append(describe_dropped(donor[usable], dropped, fault + which, question.noun))
            usable &= ~cells
    if not usable.any():
        raise InputError(f"No {question.noun} is left to test. {notes[-1]} Check the columns named.")
    return usable


def _arms(condition: pd.Categorical, question: Question) -> list[str]:
    named = {"--control": question.control, "--case": question.case}
    arms = [
        labels.find_level(condition, level, question.condition, option)
        for option, level in named.items()
        if level is not None
    ]
    if len(set(arms)) < len(arms):
        raise InputError(f"--control and --case are both '{arms[0]}'. Name two different values.")
    return arms


def _control_first(condition: Variable, question: Question) -> Variable:
    if len(pd.unique(condition)) < 2:
        raise InputError(
            f"Column '{question.condition}' has the one value '{as_text(condition[0])}' in these "
            f"{question.noun}s, so there is nothing to compare. Name a column that tells the groups apart."
        )
    if not isinstance(condition, pd.Categorical):
        return condition
    arms = _arms(condition, question)
    return condition.reorder_categories(
        [*arms, *(level for level in condition.categories if level not in arms)]
    )


def _donors_within_arms(donor: pd.Categorical, condition: Variable) -> pd.Categorical:
    pairs = pd.DataFrame({"donor": donor, "arm": _as_text(condition)})
    shared = pairs.groupby("donor", observed=True)["arm"].transform("nunique") > 1
    names = pairs["donor"].astype(object)
    return labels.as_identifiers(names.where(~shared, names + " (" + pairs["arm"].astype(object) + ")"))


def _read_adjustments(
    table: pd.DataFrame, question: Question, donor: pd.Categorical, paired: bool, notes: list[str]
) -> dict[str, Variable]:
    options = adjusting_options(question.covariates, question.batches)
    if question.donor in options:
        if not paired:
            raise InputError(
                f"The donor column '{question.donor}' is confounded with '{question.condition}': each donor "
                "has one condition, so adjusting for donors would remove its effect. Leave it out of "
                f"{options[question.donor]}; donors are already the replicates."
            )
        notes.append(f"'{question.donor}' is left out of {options.pop(question.donor)}: pairing covers it.")
    in_formula = plain_terms(question)
    return {
        name: read_variable(table, name, option, donor, notes)
        for name, option in options.items()
        if name not in in_formula
    }


def _group_cells(
    roles: dict[str, Variable], variables: dict[str, Variable], question: Question
) -> tuple[Ints, Ints]:
    """Each cell's row, and each row's first cell."""
    keys = pd.DataFrame(dict(enumerate([*roles.values(), *variables.values()])))
    row = keys.groupby(list(keys.columns), observed=True, sort=True).ngroup().to_numpy()
    first = np.unique(row, return_index=True)[1]
    by_donor = keys.iloc[first].groupby([0, 1], observed=True)
    nearly_single_cells = len(row) < 2 * len(first) and len(first) > 4 * by_donor.ngroups
    if (nearly_single_cells and not question.summed) or by_donor.size().max() > MOST_ROWS_PER_DONOR:
        names = [question.cell_type, question.donor, question.condition, question.sample][: len(roles)]
        culprit = [*names, *variables][by_donor.nunique().max().idxmax()]
        if question.summed:
            raise InputError(
                f"Column '{culprit}' splits a donor into more than {MOST_ROWS_PER_DONOR} samples, which is "
                "the limit. Check --donor, or pool the samples by leaving that column out."
            )
        raise InputError(
            f"Column '{culprit}' varies from cell to cell, or splits a donor into more than "
            f"{MOST_ROWS_PER_DONOR} parts. The condition, the sample and a formula's columns must describe "
            "donors or samples. A property of cells can be adjusted for with --covariate."
        )
    return row, first


def _subset(values: Variable, cells: Mask) -> Variable:
    return values[cells].remove_unused_categories() if isinstance(values, pd.Categorical) else values[cells]


def _as_text(values: Variable) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return np.array([as_text(value) for value in distinct], dtype=object)[codes]


def _spread(values: Variable, chosen: Ints, n_cells: int) -> Variable:
    """Put the chosen cells' values back at their places among all cells."""
    source = np.zeros(n_cells, dtype=int)
    source[chosen] = np.arange(len(chosen))
    return values[source]
