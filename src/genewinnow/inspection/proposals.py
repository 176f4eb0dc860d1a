"""The analyses that the labels support, each tried against the checks of its command."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from genewinnow.bulk.reference.cells import read_cells
from genewinnow.bulk.settings import QualitySettings, ReferenceColumns
from genewinnow.design import labels
from genewinnow.design import vocabulary as words
from genewinnow.design.question import Question
from genewinnow.errors import InputError, PairingError, listing
from genewinnow.inspection.design import is_continuous
from genewinnow.inspection.rehearsal import NothingTestableError, Rehearsal, rehearse
from genewinnow.inspection.roles import Roles
from genewinnow.programs.cells import FEWEST_CELLS

Options = dict[str, str | bool | tuple[str, ...] | None]
# The cell table as a command would see it, given the columns on which that command joins --metadata.
TableFor = Callable[[Sequence[str]], pd.DataFrame]

_ADD_IT = "add one with --metadata TABLE"
_FEWEST_CELLS_PER_DONOR = 5


@dataclass(frozen=True)
class Proposal:
    """A command with its options under their Python names, or the `obstacle` to running it."""

    command: str
    options: Options = field(default_factory=dict)
    obstacle: str = ""
    notes: tuple[str, ...] = ()


def control_of(roles: Roles) -> tuple[str | None, str]:
    """The level to compare with, and a sentence about it."""
    condition = roles.column(words.CONDITION)
    if condition is None or is_continuous(condition):
        return None, "" if condition is None else "It is tested as a slope."
    if (control := words.likely_control(condition.levels)) is not None:
        return control, f"The control is likely '{control}'."
    first = condition.levels[0]
    return first, f"No value stands out as the control: '{first}' is only the first. Check --control."


def propose_de(
    roles: Roles, table_for: TableFor, keys: Sequence[str], summed: bool = False
) -> tuple[Proposal, str]:
    """The comparison, and a sentence on its pairing. `keys` may be needed to join the metadata."""
    donor, condition = roles.name(words.DONOR), roles.name(words.CONDITION)
    if donor is None or condition is None:
        lacking = [role for role in (words.DONOR, words.CONDITION) if role not in roles.chosen]
        flags = " and ".join(f"--{role}" for role in lacking)
        obstacle = f"It needs a {' and a '.join(lacking)}. Name a column with {flags}, or {_ADD_IT}."
        if condition is None and (shaped := roles.candidates[words.CONDITION]):
            obstacle += f" The labels do not settle whether it is {listing((own.name for own in shaped), 4)}."
        return Proposal("de", obstacle=obstacle + " Then it takes these rows with --summed." * summed), ""
    question = Question(
        donor, condition, control_of(roles)[0], cell_type=roles.name(words.CELL_TYPE), summed=summed
    )
    try:
        question, obs = _with_sample(question, roles, table_for, keys)
        question, trial, notes = _with_pairing(question, obs)
    except InputError as error:
        return Proposal("de", obstacle=str(error)), ""
    question, left_out = _with_adjustments(question, roles, obs)
    notes += _other_conditions(roles)
    if trial.too_small:
        notes.append(f"Too few cells or donors to test: {listing(trial.too_small, 4)}.")
    options: Options = {
        name: getattr(question, name)
        for name in ("summed", "donor", "condition", "control", "cell_type", "sample")
    }
    options |= {"unpaired": question.unpaired, "covariates": question.covariates, "batch": question.batches}
    return Proposal("de", options, notes=(*notes, *left_out)), trial.study.notes[0]


def _other_conditions(roles: Roles) -> list[str]:
    """A second factor of the study is the user's to handle, but must not pass unseen."""
    chosen, *others = roles.candidates[words.CONDITION]
    names = [own.name for own in others if not (own.is_guess or chosen.column.settles(own.column))]
    way = "Choose one value with --where, or add it with --covariate or --formula."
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


def _with_pairing(question: Question, obs: pd.DataFrame) -> tuple[Question, Rehearsal, list[str]]:
    try:
        return question, rehearse(obs, question), []
    except PairingError as error:
        question = replace(question, unpaired=True)
        return question, rehearse(obs, question), [str(error)]


def _with_adjustments(question: Question, roles: Roles, obs: pd.DataFrame) -> tuple[Question, list[str]]:
    """Add a batch, sex and age where they are known as such, and the design can bear them."""
    notes = []
    for role in (words.BATCH, words.COVARIATE):
        for own in [own for own in roles.candidates[role] if not own.is_guess][:2]:
            if role == words.BATCH:
                wider = replace(question, batches=(*question.batches, own.name))
            else:
                wider = replace(question, covariates=(*question.covariates, own.name))
            try:
                if rehearse(obs, wider).is_lean:
                    question = wider
                else:
                    notes.append(f"'{own.name}' is left out: it adds nothing, or costs too many donors.")
            except NothingTestableError as error:
                notes.append(f"'{own.name}' is left out: {error.reason}.")
            except InputError as error:
                notes.append(f"'{own.name}' is left out: {error}")
    return question, notes


def _by_donor(table_for: TableFor, roles: Roles) -> pd.DataFrame:
    """The cell table of a command that has no --sample."""
    donor = roles.name(words.DONOR)
    try:
        return table_for([donor] if donor else [])
    except InputError as error:
        raise InputError(
            "It joins --metadata by cell, or by a column of donors or samples that the cells already have. "
            "Call the samples' column 'sample' in both, or give the table a row for each cell."
        ) from error


def propose_programs(roles: Roles, table_for: TableFor, n_cells: int) -> Proposal:
    """Programs need no labels, but use the donors if there are any."""
    donor, notes = roles.column(words.DONOR), []
    n_labelled = n_cells if donor is None else int((donor.labels.codes >= 0).sum())
    if n_labelled < FEWEST_CELLS:
        return Proposal("programs", obstacle=f"It needs {FEWEST_CELLS} cells, and there are {n_labelled}.")
    if donor is not None and n_labelled < _FEWEST_CELLS_PER_DONOR * len(donor.levels):
        return Proposal("programs", obstacle=f"There are too few cells for {len(donor.levels):,} donors.")
    try:
        _by_donor(table_for, roles)
    except InputError as error:
        return Proposal("programs", obstacle=str(error))
    if column := roles.name(words.CELL_TYPE):
        notes.append(f"To look within one cell type, add --where on '{column}'.")
    return Proposal("programs", {"donor": roles.name(words.DONOR)}, notes=tuple(notes))


def propose_panel(roles: Roles, table_for: TableFor) -> Proposal:
    """A panel needs only cell types."""
    cell_type, donor = roles.name(words.CELL_TYPE), roles.name(words.DONOR)
    if cell_type is None:
        return Proposal("panel", obstacle=f"It needs a column with two or more cell types; {_ADD_IT}.")
    try:
        cells = read_cells(_by_donor(table_for, roles), ReferenceColumns(cell_type, donor))
        cells.without_rare_types(QualitySettings.min_cells_per_type)
    except InputError as error:
        return Proposal("panel", obstacle=str(error))
    return Proposal("panel", {"cell_type": cell_type, "donor": donor})
