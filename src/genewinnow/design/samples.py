"""From a table and the question to samples: a row for each cell type, donor and condition."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.design import labels
from genewinnow.design.batches import FEWEST_PER_ARM, choose_random, without_strays
from genewinnow.design.contrasts import Columns, Contrast, read_contrasts
from genewinnow.design.formula import (
    INTERCEPT_ALONE,
    Terms,
    as_term,
    formula_variables,
    plain_terms,
    random_terms,
    read_terms,
)
from genewinnow.design.groups import combinations, distinct_in_groups
from genewinnow.design.identity import check_recorded_pairing, stray_cells
from genewinnow.design.labels import DE, Caller
from genewinnow.design.layout import (
    CellCovariates,
    cell_covariates,
    code,
    describe_columns,
    name_columns,
    with_shared_references,
)
from genewinnow.design.limits import MOST_LEVELS_AS_COLUMNS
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
from genewinnow.design.variables import MOST_COLUMNS, Variable, read_variable, require_few_levels
from genewinnow.design.vocabulary import default_control, nobodies
from genewinnow.errors import InputError, as_text, listing, option, plural
from genewinnow.stats.matrices import membership
from genewinnow.status import USED, Note

ALL_CELLS = "all"
MOST_ROWS_PER_DONOR = 100
_STRAY = "whose '{}' is not that of most of their donor's cells"


@dataclass(frozen=True)
class Samples:
    """The groups of cells, called rows, sorted by cell type and unit. A sheet's lines stand where cells do.

    For each row: `rows` has its `cell_type`, `donor`, `condition` and `sample` as text; `variables` the
    condition and the formula's columns; `comparison` its values in the design's first columns; and `unit`
    the name of its independent unit, which is its donor unless a batch is a random effect.

    For each input cell: `group` is its row, or −1; `status` is 'used', or why not; `adjustments` are its
    covariates and fixed batches; and `n_cells` has the cells that a `summed` line holds, if known.

    `pairing` is a sentence on the design, and `notes` start with it if there is a condition. `strays` is
    for errors to end with, if cells were dropped as mislabelled.
    """

    rows: pd.DataFrame
    variables: pd.DataFrame
    comparison: Floats
    unit: np.ndarray
    group: Ints
    status: pd.Categorical
    adjustments: dict[str, Variable]
    n_cells: Ints | None
    cell_types: tuple[str, ...]
    terms: Terms
    columns: Columns
    contrasts: tuple[Contrast, ...]
    summed: bool
    paired: bool
    pairing: str
    notes: tuple[str, ...]
    strays: str = ""

    @property
    def levels(self) -> tuple[str, ...]:
        """The condition's levels, with the control first; none if it is continuous."""
        return self.columns.levels

    @property
    def used(self) -> Ints:
        """The positions of the cells that take part."""
        return np.flatnonzero(self.group >= 0)

    def labels_of(self, role: str) -> pd.Categorical:
        """The used cells' `cell_type`, `donor`, `condition` or `sample`."""
        of_rows = labels.as_labels(self.rows[role], keep=set(self.rows[role]))
        return of_rows[self.group[self.used]].remove_unused_categories()

    def of_cells(self, cells: Ints) -> Floats:
        """All columns for some cells. Numeric covariates are centred among them, and keep their units."""
        coded = [code(values[cells]) for values in self.adjustments.values()]
        return np.hstack([self.comparison[self.group[cells]], *coded], dtype=float)

    def cell_covariates(self, cells: Ints, depth: Floats) -> CellCovariates:
        """The covariates of a fit to some cells, whose total counts are `depth`."""
        return cell_covariates(self.of_cells(cells), self.columns, depth)

    def means(self, values: Floats) -> Floats:
        """Each row's mean of values that are given for the used cells; NaN for a row with none left."""
        group = self.group[self.used]
        means = np.full((len(self.rows), *values.shape[1:]), np.nan)
        means[np.unique(group)] = _means(values, group)[np.unique(group)]
        return means

    def without(self, cells: Ints, why: str) -> Samples:
        """Drop cells, given by position, with a note: 'Dropped 3 cells ' and `why`. The rows stay."""
        if not len(cells):
            return self
        group = self.group.copy()
        group[cells] = -1
        note = f"Dropped {plural(len(cells), 'sample' if self.summed else 'cell')} {why}."
        return replace(self, group=group, status=_marked(self.status, cells, why), notes=(*self.notes, note))


def read_samples(
    obs: pd.DataFrame, question: Question, caller: Caller = DE, takes_screens: bool = False
) -> Samples:
    """Read the columns that the question names, and account for every cell that cannot take part.

    If the analysis `takes_screens`, a condition with many levels gets no columns.
    """
    random = [name for name in random_terms(question) if name not in (question.donor, question.sample)]
    question = replace(question, batches=tuple(dict.fromkeys([*question.batches, *random])))
    _require_consistent(question, caller)
    notes: list[str] = []
    chosen, table = choose_cells(obs, question.where, notes, question.noun)
    status = _marked(one_label(f"outside {option('where')}", len(obs)), chosen, USED)
    roles = _read_roles(table, question, caller, notes)
    cell_types = tuple(pd.Categorical(roles["cell_type"]).categories)
    usable = np.ones(len(table), dtype=bool)
    for fault, cells in _unusable_cells(roles, table.index, question, notes).items():
        status = _marked(status, chosen[cells], fault)
        usable &= ~cells
    strays = _describe_strays(status, question)
    if not usable.all():
        chosen = chosen[usable]
        table = table[usable]
    roles = {role: _subset(values, usable) for role, values in roles.items()}
    if question.condition:
        roles["condition"] = _control_first(roles["condition"], question, caller)
        if question.unpaired:
            roles["donor"] = _donors_within_arms(roles["donor"], roles["condition"])

    by_cell = _read_variables(table, roles, question, caller, notes)
    is_screen = takes_screens and _is_screen(roles, question)
    row, first = _group_cells(roles, by_cell, question, caller, is_screen)
    rows = pd.DataFrame({role: _as_text(values[first]) for role, values in roles.items()})
    rows = rows.reindex(columns=["cell_type", "donor", "condition", "sample"], fill_value="")
    paired = bool((rows.groupby("donor")["condition"].nunique() > 1).any())
    if paired and not question.paired:
        check_recorded_pairing(table, roles["donor"], roles["condition"], question.condition)
    adjustments = _read_adjustments(table, question, caller, roles["donor"], paired, strays, notes)
    if question.summed and len(rows) < len(row):
        notes.append(_describe_pooling(row, question, caller))

    require_few_levels(adjustments if is_screen else by_cell | adjustments)
    variables = pd.DataFrame({name: values[first] for name, values in by_cell.items()}, rows.index)
    variables = with_shared_references(question, variables)
    distinct = variables[~_sample_numbers(rows, variables).duplicated()]
    terms = INTERCEPT_ALONE if is_screen else read_terms(question, distinct)
    columns = name_columns(question, terms, distinct, adjustments)
    notes += describe_columns(question, terms, distinct, adjustments)

    group = np.full(len(obs), -1, dtype=np.int32)
    group[chosen] = row
    n_cells = read_cell_numbers(table) if question.summed else None
    pairing = Note(describe_pairing(rows), "design") if question.condition else ""
    samples = Samples(
        rows=rows,
        variables=variables,
        comparison=terms.build(variables),
        unit=rows["donor"].to_numpy(),
        group=group,
        status=status,
        adjustments={name: _spread(values, chosen, len(obs)) for name, values in adjustments.items()},
        n_cells=None if n_cells is None else np.asarray(_spread(n_cells, chosen, len(obs)), dtype=int),
        cell_types=cell_types,
        terms=terms,
        columns=columns,
        contrasts=read_contrasts(columns, question.contrasts),
        summed=question.summed,
        paired=paired,
        pairing=pairing,
        notes=tuple(filter(None, (pairing, *notes))),
        strays=strays,
    )
    if samples.contrasts and not (caller.as_published or is_screen):
        samples = _with_random_batches(samples, question)
        remedies = _remedies(samples, question, caller)
        samples = replace(samples, columns=replace(samples.columns, remedies=remedies))
    if crossed := [name for name in random if name in samples.adjustments]:
        note = f"{listing(crossed)} is fitted as a fixed effect, so that groups are compared within it."
        samples = replace(samples, notes=(*samples.notes, note))
    return samples


def _is_screen(roles: dict[str, Variable], question: Question) -> bool:
    """Whether many levels share fewer replicates, or have replicates of their own that nothing groups."""
    condition = roles.get("condition")
    if question.formula or not isinstance(condition, pd.Categorical):
        return False
    if (n_levels := len(condition.categories)) <= MOST_LEVELS_AS_COLUMNS:
        return False
    donor: pd.Categorical = roles["donor"]
    n_donors = len(donor.categories)
    if len(np.unique(donor.codes.astype(np.int64) * n_levels + condition.codes)) > n_donors:
        return n_donors <= min(n_levels, MOST_COLUMNS)
    return not (question.batches or question.sample)


def describe_pairing(rows: pd.DataFrame) -> str:
    """The summary's first line."""
    n_donors = rows["donor"].nunique()
    n_samples = len(rows[["donor", "sample"]].drop_duplicates())
    samples = f" Their {n_samples} samples do not count as further donors." if n_samples > n_donors else ""
    both = int((rows.groupby("donor")["condition"].nunique() > 1).sum())
    if not both:
        return f"Unpaired design: {plural(n_donors, 'donor')}, each with one condition.{samples}"
    return (
        f"{'Paired' if both == n_donors else 'Partly paired'} design: {both} of {plural(n_donors, 'donor')} "
        f"appear under several conditions, and are compared with themselves.{samples} "
        f"If equal names are different people, pass {option('unpaired', True)}."
    )


def _with_random_batches(samples: Samples, question: Question) -> Samples:
    """Make batches the units, if fixed effects for them leave no contrast a real comparison."""
    names = [name for name in question.batches if name in samples.adjustments]
    if not names:
        return samples
    rows = samples.rows
    used = samples.used
    sample = _sample_numbers(rows, samples.variables).to_numpy()
    first = np.unique(sample, return_index=True)[1]
    by_cell = {name: values[used] for name, values in samples.adjustments.items()}
    of_cell = sample[samples.group[used]]
    n_cells = None if samples.n_cells is None else samples.n_cells[used]
    batches = {name: without_strays(by_cell[name], of_cell, n_cells) for name in names}
    means = [_means(values, of_cell) for values in (by_cell | batches).values()]
    matrix = np.column_stack([samples.comparison[first], *means])
    sheet = rows.assign(arm=rows["condition"] if samples.levels else "").iloc[first]
    random, unit = choose_random(matrix, samples.columns, samples.contrasts, batches, of_cell, sheet)
    if unit is None:
        return samples

    order = np.lexsort((unit.codes[sample], pd.factorize(rows["cell_type"])[0]))
    fixed = {name: values for name, values in samples.adjustments.items() if name not in random}
    columns = name_columns(question, samples.terms, samples.variables.iloc[first], fixed)
    note = (
        f"{listing(random)} is nested in the groups compared, wholly or mostly, and is fitted as a random "
        f"effect. Its {len(unit.categories)} batches are the replicates, and the checks move or leave out "
        "whole batches."
    )
    if (pd.Series(unit.codes[sample]).groupby(rows["donor"]).nunique() > 1).any():
        note += " A donor's samples in different batches are not compared with one another."
    elif samples.paired:
        note += " Batches that hold the same donors count as one."
    return replace(
        samples,
        rows=rows.iloc[order].reset_index(drop=True),
        variables=samples.variables.iloc[order].reset_index(drop=True),
        comparison=samples.comparison[order],
        unit=np.asarray(unit)[sample[order]],
        group=np.append(np.argsort(order), -1).astype(np.int32)[samples.group],
        adjustments=fixed,
        columns=replace(columns, random=random),
        contrasts=read_contrasts(columns, question.contrasts),
        notes=(*samples.notes, note),
    )


def _remedies(samples: Samples, question: Question, caller: Caller) -> dict[str, str]:
    """The way out for each column that would be a random effect, if it were asked for in another way."""
    remedies = {question.donor: samples.strays} if samples.strays else {}
    row = samples.group[samples.used]
    arm = pd.factorize(samples.rows["condition"])[0] if samples.levels else np.zeros(len(samples.rows), int)
    variables = {name: values.array for name, values in samples.variables.items()}
    for name, values in (variables | samples.adjustments).items():
        if name in (question.condition, question.donor) or not isinstance(values, pd.Categorical):
            continue
        is_in_formula = name not in samples.adjustments
        codes = values.codes[row if is_in_formula else samples.used]
        n_labels = (membership(arm[row]) @ membership(codes).T).getnnz(axis=1)
        if (n_labels < FEWEST_PER_ARM).any():
            continue
        term = f"(1|{as_term(name)})"
        start = f"If '{name}' labels batches, make them the replicates:"
        if is_in_formula:
            remedies[name] = f"{start} write '{term}' in its place in {option('formula')}"
        elif name not in question.batches:
            way = f"give it as {caller.option('batch')}"
            if not caller.offers("batch"):
                formula = question.formula or f"~ {as_term(question.condition)}"
                way = "give " + option("formula", f"{formula} + {term}")
            remedies[name] = f"{start} leave it out of {caller.option('covariates')}, and {way}"
        elif len(samples.contrasts) > 1:
            remedies[name] = (
                f"'{name}' is a fixed effect as long as any contrast can be made within its batches. To make "
                f"them the replicates, run again with this one alone as {option('contrast')}"
            )
        else:
            remedies[name] = (
                "Its batches cannot be the replicates either, as they share donors or also serve to compare "
                f"other cell types. If each cell type has its own, choose one with {option('where')}"
            )
    return remedies


def _describe_strays(status: pd.Categorical, question: Question) -> str:
    fault = _STRAY.format(question.condition)
    if fault not in status.categories:
        return ""
    return (
        f"This is after dropping {plural(int((status == fault).sum()), 'cell')} {fault}. If those donors "
        f"were sampled under both, pass {option('paired', True)}"
    )


def _sample_numbers(rows: pd.DataFrame, variables: pd.DataFrame) -> pd.Series:
    """One number for the rows that differ only in cell type."""
    keys = [rows["donor"], rows["sample"], *(values for _, values in variables.items())]
    return pd.Series(combinations(*keys), rows.index)


def _means(values: Variable, group: Ints) -> Floats:
    """Each group's mean of numbers, or its share of each label but the first."""
    mean = membership(group, 1 / np.bincount(group)[group])
    if isinstance(values, pd.Categorical):
        return (mean @ membership(values.codes).T).toarray()[:, 1:]
    return mean @ values


def _marked(status: pd.Categorical, cells: Ints, label: str) -> pd.Categorical:
    marked = status.copy() if label in status.categories else status.add_categories([label])
    marked[cells] = label
    return marked


def _require_consistent(question: Question, caller: Caller) -> None:
    others: dict[str | None, str] = dict(adjusting_options(question.covariates, question.batches).items())
    others[question.donor] = "donor"
    require_one_role(question.condition, "condition", others | {question.cell_type: "cell_type"}, caller)
    if question.paired and question.unpaired:
        raise InputError(f"Give either {option('paired', True)} or {option('unpaired', True)}, not both.")
    if not question.condition:
        require_one_role(question.cell_type, "cell_type", others, caller)
        given = {
            role: getattr(question, role) for role in ("control", "case", "formula", "paired", "unpaired")
        }
        for role, value in (given | {"contrast": question.contrasts}).items():
            if value:
                raise InputError(
                    f"{caller.option(role)} describes {caller.option('condition')}. Name that column too."
                )
    elif not (question.donor or question.sample or question.summed):
        raise InputError(
            f"Comparing '{question.condition}' needs {caller.option('donor')}, since donors are the "
            "replicates, and cells are not."
        )


def _describe_pooling(row: Ints, question: Question, caller: Caller) -> str:
    sizes = np.bincount(row)
    ways = [caller.option(role) for role in ("sample", "cell_type") if caller.offers(role)]
    way = f" {' or '.join(ways)} can keep them apart." if ways and not question.sample else ""
    return (
        f"{sizes[sizes > 1].sum():,} rows share their donor and labels with others, and were pooled into "
        f"{(sizes > 1).sum():,}.{way}"
    )


def _read_roles(
    table: pd.DataFrame, question: Question, caller: Caller, notes: list[str]
) -> dict[str, Variable]:
    def read(role: str) -> pd.Categorical:
        return read_labels(table, getattr(question, role), role, caller, question.exact_labels)

    types = read("cell_type") if question.cell_type else one_label(ALL_CELLS, len(table))
    if (n_types := len(types.categories)) > MOST_CELL_TYPES:
        raise InputError(
            f"Column '{question.cell_type}' has {n_types:,} labels, and the limit is {MOST_CELL_TYPES:,} "
            f"cell types. Check {caller.option('cell_type')}, or choose some with {option('where')}."
        )
    roles: dict[str, Variable] = {"cell_type": types}
    if question.donor or question.sample:
        roles["donor"] = read("donor" if question.donor else "sample")
        if question.donor and pd.isna(roles["donor"]).any():
            given = labels.as_identifiers(labels.column(table, question.donor, "donor"))
            if blanks := nobodies(list(given.categories)):
                notes.append(
                    f"In '{question.donor}', {listing(blanks)} is no one person, and counts as missing."
                )
    elif question.summed:
        names = table.index.astype(str)
        roles["donor"] = pd.Categorical(names, names.unique())
    else:
        roles["donor"] = one_label("specimen", len(table))
    if question.condition:
        roles["condition"] = _read_condition(table, question, caller, notes)
    if question.sample:
        roles["sample"] = read("sample")
    return roles


def _read_condition(table: pd.DataFrame, question: Question, caller: Caller, notes: list[str]) -> Variable:
    """Numbers are a slope unless a level is named, or the caller guesses and there are only two."""
    name = question.condition
    values = labels.column(table, name, "condition", caller=caller)
    named = [level for level in (question.control, question.case) if level is not None]
    if question.control is None:
        is_two_arms = caller.guesses_control and values.nunique() == 2
        numbers = None if named or is_two_arms else labels.as_numbers(values, name, caller)
        if numbers is not None:
            notes.append(
                f"'{name}' is continuous: effects are per unit. To compare its levels, give "
                f"{caller.option('control')}."
            )
            return numbers
        if question.case is not None or not (question.contrasts or caller.guesses_control):
            levels = listing(labels.as_labels(values).categories)
            raise InputError(
                f"Say with {caller.option('control')} which value of '{name}' is the control: {levels}."
            )
    condition = labels.in_given_order(labels.as_labels(values, keep=named), values)
    if not question.exact_labels:
        labels.require_one_spelling(condition, name)
    return condition


def _unusable_cells(
    roles: dict[str, Variable], names: pd.Index, question: Question, notes: list[str]
) -> dict[str, Mask]:
    """The cells that each fault drops, with a note on each."""
    donor: pd.Categorical = roles["donor"]
    condition: pd.Categorical = roles.get("condition")
    usable = np.ones(len(donor), dtype=bool)
    found = {}

    def drop(fault: str, cells: Mask) -> None:
        if (dropped := cells & usable).any():
            which = f" ({listing(names[dropped], 20)})" if question.summed else ""
            notes.append(describe_dropped(donor[usable], dropped[usable], fault + which, question.noun))
            found[fault] = dropped
            usable[dropped] = False

    for role, values in roles.items():
        drop(f"with no value in '{getattr(question, role) or question.sample}'", pd.isna(values))
    if question.case is not None:
        arms = _arms(condition, question)
        others = listing(level for level in condition.categories if level not in arms)
        drop(f"whose '{question.condition}' is {others}", ~condition.isin(arms))
    if not usable.any():
        reason = notes[-1] if notes else "The table is empty."
        raise InputError(f"No {question.noun} is left to test. {reason} Check the columns named.")
    if isinstance(condition, pd.Categorical) and not (
        question.summed or question.paired or question.unpaired
    ):
        is_stray = np.zeros_like(usable)
        is_stray[usable] = stray_cells(donor[usable], condition[usable].remove_unused_categories())
        drop(_STRAY.format(question.condition), is_stray)
        if is_stray.any():
            notes[-1] += f" If those donors were sampled under both, pass {option('paired', True)}."
    return found


def _arms(condition: pd.Categorical, question: Question) -> list[str]:
    named = {"control": question.control, "case": question.case}
    arms = [
        labels.find_level(condition, level, question.condition, role)
        for role, level in named.items()
        if level is not None
    ]
    if len(set(arms)) < len(arms):
        raise InputError(
            f"{option('control')} and {option('case')} are both '{arms[0]}'. Name two different values."
        )
    return arms


def _control_first(condition: Variable, question: Question, caller: Caller) -> Variable:
    if len(pd.unique(condition)) < 2:
        raise InputError(
            f"Column '{question.condition}' has the one value '{as_text(condition[0])}' in these "
            f"{question.noun}s, so there is nothing to compare. Name a column that tells the groups apart."
        )
    if not isinstance(condition, pd.Categorical):
        return condition
    arms = _arms(condition, question)
    if not arms and caller.guesses_control:
        arms = [default_control(list(condition.categories))]
    return condition.reorder_categories(
        [*arms, *(level for level in condition.categories if level not in arms)]
    )


def _donors_within_arms(donor: pd.Categorical, condition: Variable) -> pd.Categorical:
    pairs = pd.DataFrame({"donor": donor, "arm": _as_text(condition)})
    shared = pairs.groupby("donor", observed=True)["arm"].transform("nunique") > 1
    names = pairs["donor"].astype(object)
    return labels.as_identifiers(names.where(~shared, names + " (" + pairs["arm"].astype(object) + ")"))


def _read_variables(
    table: pd.DataFrame, roles: dict[str, Variable], question: Question, caller: Caller, notes: list[str]
) -> dict[str, Variable]:
    """The condition and the formula's other columns."""
    variables = {question.condition: roles["condition"]} if question.condition else {}
    for name in formula_variables(question, table.columns):
        if name == question.donor:
            variables[name] = roles["donor"]
        elif name != question.condition:
            role = "batch" if name in question.batches else "formula"
            variables[name] = _read_column(table, name, role, roles["donor"], question, caller, notes)
    return variables


def _read_column(
    table: pd.DataFrame,
    name: str,
    role: str,
    donor: pd.Categorical,
    question: Question,
    caller: Caller,
    notes: list[str],
) -> Variable:
    values = read_variable(table, name, role, donor, notes, caller, question.exact_labels)
    has_reference = question.condition and role != "batch" and not caller.as_published
    if has_reference and isinstance(values, pd.Categorical):
        return labels.in_given_order(values, labels.column(table, name, role))
    return values


def _read_adjustments(
    table: pd.DataFrame,
    question: Question,
    caller: Caller,
    donor: pd.Categorical,
    paired: bool,
    strays: str,
    notes: list[str],
) -> dict[str, Variable]:
    roles = adjusting_options(question.covariates, question.batches)
    if question.condition and question.donor in roles:
        named_by = caller.option(roles.pop(question.donor))
        if not paired:
            raise InputError(
                f"The donor column '{question.donor}' is confounded with '{question.condition}': each donor "
                "has one condition, so adjusting for donors would remove its effect. Leave it out of "
                f"{named_by}; donors are already the replicates.{f' {strays}.' if strays else ''}"
            )
        notes.append(f"'{question.donor}' is left out of {named_by}: pairing covers it.")
    in_formula = plain_terms(question)
    return {
        name: _read_column(table, name, role, donor, question, caller, notes)
        for name, role in roles.items()
        if name not in in_formula
    }


def _group_cells(
    roles: dict[str, Variable],
    variables: dict[str, Variable],
    question: Question,
    caller: Caller,
    is_screen: bool,
) -> tuple[Ints, Ints]:
    """Each cell's row, and each row's first cell."""
    row = combinations(*roles.values(), *variables.values(), sort=True)
    first = np.unique(row, return_index=True)[1]
    keys = [values[first] for values in (*roles.values(), *variables.values())]
    by_donor = combinations(*keys[:2])
    nearly_single_cells = len(row) < 2 * len(first) and len(first) > 4 * (by_donor.max() + 1)
    parts = combinations(*keys[:3]) if is_screen else by_donor
    if (nearly_single_cells and not question.summed) or np.bincount(parts).max() > MOST_ROWS_PER_DONOR:
        names = [*(getattr(question, role) for role in roles), *variables]
        culprit = names[2 + np.argmax([distinct_in_groups(by_donor, key).max() for key in keys[2:]])]
        if is_screen and not nearly_single_cells:
            culprit = question.sample
        elif culprit == question.condition and question.formula and not nearly_single_cells:
            raise InputError(
                f"Column '{culprit}' splits a donor into more than {MOST_ROWS_PER_DONOR} parts, the limit "
                f"with a formula. To test a screen, leave {option('formula')} out, and name the other "
                f"columns as {caller.option('covariates')}."
            )
        if question.summed:
            raise InputError(
                f"Column '{culprit}' splits a donor into more than {MOST_ROWS_PER_DONOR} samples, which is "
                f"the limit. Check {caller.option('donor')}, or pool the samples by leaving that column out."
            )
        raise InputError(
            f"Column '{culprit}' varies from cell to cell, or splits a donor into more than "
            f"{MOST_ROWS_PER_DONOR} parts. The condition, the sample and a formula's columns must describe "
            f"donors or samples. A property of cells can be adjusted for with {caller.option('covariates')}."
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
