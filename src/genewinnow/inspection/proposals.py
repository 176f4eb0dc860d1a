"""The analyses that the labels support, each tried against the checks of its command."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from genewinnow.design import labels
from genewinnow.design import vocabulary as words
from genewinnow.design.identity import recorded_sex
from genewinnow.design.limits import Minimums
from genewinnow.design.question import Question
from genewinnow.design.samples import Samples, read_samples
from genewinnow.design.subsets import describe_rows, redundant_terms, select_rows, with_reasons
from genewinnow.errors import InputError, PairingError, UntestableError, listing, option
from genewinnow.inspection.design import is_continuous
from genewinnow.inspection.roles import MOST_TYPES, Roles, screen_control
from genewinnow.status import USED

Options = dict[str, str | bool | tuple[str, ...] | None]
# The cell table as a command would see it, given the columns on which that command joins the metadata.
TableFor = Callable[[Sequence[str]], pd.DataFrame]

# What `programs` and `panel` need. A test holds these equal to their own limits.
FEWEST_CELLS = 50
FEWEST_CELLS_PER_TYPE = 10
_FEWEST_CELLS_PER_DONOR = 5


@dataclass(frozen=True)
class Proposal:
    """A command with its options under their Python names, or the `obstacle` to running it."""

    command: str
    options: Options = field(default_factory=dict)
    obstacle: str = ""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Trial:
    """What `de` would make of a question, were every gene well expressed in every cell.

    `obstacle` is the largest cell type's reason, if none can be tested. `is_lean` means that no covariate
    is redundant, and that they leave most donors to measure variance.
    """

    samples: Samples
    too_small: tuple[str, ...]
    obstacle: str = ""
    is_lean: bool = False


def _try_design(obs: pd.DataFrame, question: Question) -> _Trial:
    samples = read_samples(obs, question, takes_screens=True)
    recorded_sex(obs)  # refuses two columns of that name
    rows = describe_rows(samples, Minimums())
    used = rows[rows["status"] == USED].groupby("cell_type")
    arms = used["condition"].nunique()
    too_small = tuple(name for name in samples.cell_types if arms.get(name, 0) < 2)
    sizes = used["n_cells"].sum()
    reasons = []
    for name in sorted(samples.cell_types, key=lambda name: (name in too_small, -sizes.get(name, 0))):
        try:
            subset = select_rows(samples, rows, name, Minimums(), adjusts_cells=True)
        except UntestableError as error:
            reasons.append(str(error))
            continue
        faults = [reason for _, reason in with_reasons(subset, samples.columns, samples.contrasts)]
        if all(faults):
            reasons.append(str(faults[0]))
            continue
        is_lean = not (reasons or any(faults)) and 3 * samples.columns.n_adjustments <= subset.donor.max()
        is_lean = is_lean and not redundant_terms(subset, samples.columns, tuple(samples.adjustments))
        return _Trial(samples, too_small, is_lean=bool(is_lean))
    return _Trial(samples, too_small, reasons[0])


def _add_it() -> str:
    return f"add one with {option('metadata', 'TABLE')}"


def control_of(roles: Roles) -> tuple[str | None, str]:
    """The level to compare with, and a sentence about it."""
    condition = roles.column(words.CONDITION)
    if condition is None or is_continuous(condition):
        return None, "" if condition is None else "It is tested as a slope."
    if (control := screen_control(condition) or words.likely_control(condition.levels)) is not None:
        return control, f"The control is likely '{control}'."
    first = condition.levels[0]
    return (
        first,
        f"No value stands out as the control: '{first}' is only the first. Check {option('control')}.",
    )


def propose_de(
    roles: Roles, table_for: TableFor, keys: Sequence[str], summed: bool = False, has_genes: bool = True
) -> tuple[Proposal, str]:
    """The comparison, and a sentence on its pairing. `keys` may be needed to join the metadata."""
    donor = roles.name(words.DONOR)
    condition = roles.name(words.CONDITION)
    if donor is None or condition is None:
        lacking = [role for role in (words.DONOR, words.CONDITION) if role not in roles.chosen]
        flags = " and ".join(option(role) for role in lacking)
        obstacle = f"It needs a {' and a '.join(lacking)}. Name a column with {flags}, or {_add_it()}."
        for role in lacking:
            if shaped := roles.candidates[role]:
                obstacle += f" The {role} may be {listing((found.name for found in shaped), 4)}."
        if summed and has_genes:
            obstacle += f" Then it takes these rows with {option('summed', True)}."
        return Proposal("de", obstacle=obstacle), ""
    question = Question(
        donor, condition, control_of(roles)[0], cell_type=roles.name(words.CELL_TYPE), summed=summed
    )
    try:
        question, obs = _with_sample(question, roles, table_for, keys)
        question, trial, notes = _with_pairing(question, obs)
    except InputError as error:
        return Proposal("de", obstacle=str(error)), ""
    if trial.obstacle:
        return Proposal("de", obstacle=f"Nothing can be tested: {trial.obstacle}."), ""
    question, left_out = _with_adjustments(question, roles, obs)
    notes += _other_conditions(roles)
    if screen_control(tested := roles.chosen[words.CONDITION].column):
        notes.append(f"This tests each of the other {len(tested.levels) - 1:,} values against the control.")
    if trial.too_small and has_genes:
        notes.append(f"Too few cells or donors to test: {listing(trial.too_small, 4)}.")
    options: Options = {
        name: getattr(question, name)
        for name in ("summed", "donor", "condition", "control", "cell_type", "sample")
    }
    options |= {"unpaired": question.unpaired, "covariates": question.covariates, "batch": question.batches}
    return Proposal("de", options, notes=(*notes, *left_out)), trial.samples.pairing


def _other_conditions(roles: Roles) -> list[str]:
    """A second factor of the study is the user's to handle, but must not pass unseen."""
    chosen, *others = roles.candidates[words.CONDITION]
    if screen_control(chosen.column):
        guides = [found for found in others if found.column.splits(chosen.column)]
        others = [found for found in others if found not in guides]
        if guides and not others:
            return [f"To test each guide, inspect with {option('condition', guides[0].name)}."]
    names = [found.name for found in others if not (found.is_guess or chosen.column.determines(found.column))]
    adding = f"{option('covariates')} or {option('formula')}"
    way = f"Choose one value with {option('where')}, or add it with {adding}."
    return [f"This ignores {listing(names, 3)}. {way}"] if names else []


def _with_sample(
    question: Question, roles: Roles, table_for: TableFor, keys: Sequence[str]
) -> tuple[Question, pd.DataFrame]:
    """Name the sample if it splits a donor's cells of one condition, or if the metadata are by sample."""
    sample = roles.name(words.SAMPLE)
    named = [name for name in (question.donor, question.condition, sample) if name is not None]
    faults = []
    for choice in dict.fromkeys([None, sample, *keys]):
        try:
            obs = table_for([name for name in (choice, question.donor) if name is not None])
        except InputError as error:
            faults.append(error)
            continue
        if choice is None and sample is not None:
            samples = obs[named].drop_duplicates()
            is_complete = not labels.as_identifiers(samples[sample]).isna().any()
            choice = sample if is_complete and samples.duplicated(named[:2]).any() else None
        return replace(question, sample=choice), obs
    raise faults[0]


def _with_pairing(question: Question, obs: pd.DataFrame) -> tuple[Question, _Trial, list[str]]:
    try:
        return question, _try_design(obs, question), []
    except PairingError as error:
        question = replace(question, unpaired=True)
        return question, _try_design(obs, question), [str(error)]


def _with_adjustments(question: Question, roles: Roles, obs: pd.DataFrame) -> tuple[Question, list[str]]:
    """Add a batch, sex and age where they are known as such, and the design can bear them."""
    notes = []
    for role in (words.BATCH, words.COVARIATE):
        for found in [found for found in roles.candidates[role] if not found.is_guess][:2]:
            if role == words.BATCH:
                wider = replace(question, batches=(*question.batches, found.name))
            else:
                wider = replace(question, covariates=(*question.covariates, found.name))
            try:
                trial = _try_design(obs, wider)
            except InputError as error:
                notes.append(f"'{found.name}' is left out: {error}")
                continue
            if trial.is_lean:
                question = wider
            else:
                reason = trial.obstacle or "it adds nothing, or costs too many donors"
                notes.append(f"'{found.name}' is left out: {reason}.")
    return question, notes


def _by_donor(table_for: TableFor, roles: Roles) -> pd.DataFrame:
    """The cell table of a command that takes no `sample`."""
    donor = roles.name(words.DONOR)
    try:
        return table_for([donor] if donor else [])
    except InputError as error:
        raise InputError(
            f"It joins {option('metadata')} by cell, or by a column of donors or samples that the cells "
            "already have. "
            "Call the samples' column 'sample' in both, or give the table a row for each cell."
        ) from error


def propose_proportions(de: Proposal, roles: Roles, table_for: TableFor) -> Proposal:
    """The design of `de`, asked of the numbers of cells. It is quick enough to be tried whole."""
    from genewinnow.proportions.run import differential_abundance

    if de.obstacle:
        return Proposal("proportions", obstacle=de.obstacle)
    if words.CELL_TYPE not in roles.chosen:
        obstacle = f"It needs a column with two or more cell types; {_add_it()}."
        return Proposal("proportions", obstacle=obstacle)
    options: dict[str, Any] = de.options | {"summed": False}
    try:
        obs = table_for([name for name in (options["sample"], options["donor"]) if name is not None])
        differential_abundance(obs, **options, threads=1)
    except InputError as error:
        return Proposal("proportions", obstacle=str(error))
    return Proposal("proportions", options)


def propose_programs(de: Proposal, roles: Roles, table_for: TableFor, n_cells: int) -> Proposal:
    """Programs need no labels. Where `de` has a design, their activity is compared under it."""
    donor = roles.column(words.DONOR)
    notes = []
    n_labelled = n_cells if donor is None else int((donor.labels.codes >= 0).sum())
    if n_labelled < FEWEST_CELLS:
        return Proposal("programs", obstacle=f"It needs {FEWEST_CELLS} cells, and there are {n_labelled}.")
    if donor is not None and n_labelled < _FEWEST_CELLS_PER_DONOR * len(donor.levels):
        return Proposal("programs", obstacle=f"There are too few cells for {len(donor.levels):,} donors.")
    if (
        not de.obstacle
        and words.CELL_TYPE in roles.chosen
        and not screen_control(roles.chosen[words.CONDITION].column)
    ):
        return Proposal("programs", de.options)
    try:
        _by_donor(table_for, roles)
    except InputError as error:
        return Proposal("programs", obstacle=str(error))
    if column := roles.name(words.CELL_TYPE):
        notes.append(f"To look within one cell type, add {option('where')} on '{column}'.")
    return Proposal("programs", {"donor": roles.name(words.DONOR)}, notes=tuple(notes))


def propose_panel(roles: Roles, table_for: TableFor) -> Proposal:
    """A panel needs only cell types."""
    cell_type = roles.name(words.CELL_TYPE)
    donor = roles.name(words.DONOR)
    if cell_type is None:
        return Proposal("panel", obstacle=f"It needs a column with two or more cell types; {_add_it()}.")
    try:
        samples = read_samples(_by_donor(table_for, roles), Question(donor or "", "", cell_type=cell_type))
    except InputError as error:
        return Proposal("panel", obstacle=str(error))
    if (n_types := len(samples.cell_types)) > MOST_TYPES:
        obstacle = f"Column '{cell_type}' has {n_types:,} labels, and the limit is {MOST_TYPES} cell types."
        return Proposal("panel", obstacle=obstacle)
    if (n_types := (samples.labels_of("cell_type").value_counts() >= FEWEST_CELLS_PER_TYPE).sum()) < 2:
        obstacle = f"A panel needs two cell types of {FEWEST_CELLS_PER_TYPE} cells, and there is {n_types}."
        return Proposal("panel", obstacle=obstacle)
    return Proposal("panel", {"cell_type": cell_type, "donor": donor})
