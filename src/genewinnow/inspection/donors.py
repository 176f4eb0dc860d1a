"""Which column names the donors, and which their samples."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from genewinnow.design import vocabulary as words
from genewinnow.errors import listing
from genewinnow.inspection.columns import Grouping, crossed, is_constant_within
from genewinnow.inspection.expression import Glance

_PERSONAL = (words.SEX, words.AGE)
_FEWEST_UNNAMED = 4  # groups that a column needs to pass for donors by structure alone
_TYPES_EXPLAIN = 0.35  # of the main axes of expression; donors seldom reach it
_MOST_TRIED = 12


@dataclass(frozen=True)
class Candidate:
    """A column that could play a part. It is a guess if nothing but weak signs speak for it."""

    column: Grouping
    merit: float
    evidence: tuple[str, ...]
    is_guess: bool = False

    @property
    def name(self) -> str:
        return self.column.name


def best_first(candidates: list[Candidate]) -> list[Candidate]:
    """Of two equals, 'disease' is a better choice than 'disease_ontology_term_id'."""
    return sorted(candidates, key=lambda own: (-own.merit, len(own.name), own.name))


def find_donors(
    columns: list[Grouping], glance: Glance | None, given: Grouping | None
) -> tuple[list[Candidate], list[Candidate]]:
    """The columns that could be the donor, and those that could be the sample; the likeliest first."""
    units = best_first([unit for own in columns if (unit := _as_unit(own, columns, glance))])
    if given is not None:
        donor = Candidate(given, np.inf, ("given with --donor",))
    elif units:
        donor = _donor_of(units[0], columns)
    else:
        return [], []
    others = [unit for unit in units if unit.column is not donor.column]
    samples = [
        replace(unit, evidence=(*unit.evidence, _relation(unit.column, donor.column)))
        for unit in others
        if unit.column.kind in ("", words.SAMPLE) and unit.column.settles(donor.column)
        if unit.column.kind or unit.column.splits(donor.column)
    ]
    rivals = [
        unit for unit in others if given is None and (donor.is_guess or unit.column.kind == words.DONOR)
    ]
    return [donor, *rivals], samples


def _relation(sample: Grouping, donor: Grouping) -> str:
    return f"{'one for each' if sample.size == donor.size else 'each lies within one'} '{donor.name}'"


def _traits(unit: Grouping, columns: list[Grouping]) -> list[Grouping]:
    """The columns that are constant within the unit, the telling ones first."""
    found = [own for own in columns if own.kind != words.TECHNICAL and unit.splits(own)]
    return sorted(found, key=lambda own: own.kind not in (*_PERSONAL, words.CONDITION))


def _constant(traits: list[Grouping]) -> tuple[str, ...]:
    return (f"each has one {listing((own.name for own in traits), 3)}",) if traits else ()


def _as_unit(column: Grouping, columns: list[Grouping], glance: Glance | None) -> Candidate | None:
    """Weigh a column as the unit of the study: a donor or a sample."""
    is_named = column.kind in (words.DONOR, words.SAMPLE)
    could_be = column.kind in ("", words.BATCH) and column.size >= _FEWEST_UNNAMED
    if not is_named and (not could_be or column.is_fractional):
        return None
    traits = _traits(column, columns)
    kinds = {own.kind for own in traits}
    merit = min(len({own.size for own in traits}), 3) + column.size / (column.size + 20)
    if is_named:
        merit += 20 if column.kind == words.DONOR else 10
        return Candidate(column, merit, ("its name", *_constant(traits)))
    merit -= 0.5 * _could_be_age(column)  # in a small study, ages often tell the donors apart
    if kinds & {words.CELL_TYPE, words.CLUSTER}:
        return None
    if kinds & {*_PERSONAL, words.CONDITION}:
        return Candidate(column, merit + (2 if column.kind else 5), _constant(traits), is_guess=True)
    if column.kind:
        return None
    if _factor(column, columns):
        return Candidate(column, merit + 3, _constant(traits), is_guess=True)
    if glance is None:
        return Candidate(column, merit, _constant(traits), is_guess=True) if traits else None
    # Cell types and their subtypes nest just as groups and their donors do.
    share = glance.explained(column)
    across = (own for own in columns if not (column.settles(own) or own.settles(column)))
    is_outdone = any(own.kind == words.CELL_TYPE or glance.explained(own) > 2 * share for own in across)
    if share > _TYPES_EXPLAIN or not (traits or (is_outdone and share > 0)):
        return None
    evidence = (*_constant(traits), f"explains {share:.0%} of expression, which is little for cell types")
    return Candidate(column, merit - 10 * share, evidence, is_guess=True)


def _donor_of(unit: Candidate, columns: list[Grouping]) -> Candidate:
    """The unit itself, or the column of which it holds the samples."""
    if unit.column.kind == words.DONOR:
        return unit
    if found := _factor(unit.column, columns):
        donor, other = found
        evidence = (f"with '{other.name}' it makes up '{unit.name}'", *_constant(_traits(donor, columns)))
        return Candidate(donor, unit.merit, evidence, is_guess=True)
    evidence = (*unit.evidence, "right only if no two of its values are the same individual")
    return replace(unit, evidence=evidence, is_guess=True)


def _factor(unit: Grouping, columns: list[Grouping]) -> tuple[Grouping, Grouping] | None:
    """A donor, and a column with fewer values, whose combinations are the unit's groups."""
    traits = _traits(unit, columns)
    personal = [own for own in columns if own.kind in _PERSONAL or _could_be_age(own)]
    personal = [own for own in personal if own is not unit and unit.settles(own)]
    donors = [own for own in traits if not own.kind and own.size >= 3 and not own.is_fractional]
    for donor in sorted(donors, key=lambda own: (own in personal, -own.size))[:_MOST_TRIED]:
        if not all(donor.settles(own) for own in personal if own is not donor):
            continue
        for other in sorted(traits, key=lambda own: own.size):
            is_filled = unit.size >= 0.75 * donor.size * other.size
            has_few_repeats = donor.size >= 0.75 * unit.size and donor not in personal
            if other.size < donor.size and (is_filled or has_few_repeats) and _make_up(donor, other, unit):
                return donor, other
    return None


def _make_up(one: Grouping, other: Grouping, unit: Grouping) -> bool:
    known = (one.codes >= 0) & (other.codes >= 0)
    return is_constant_within(np.where(known, crossed(one.codes, other.codes), -1), unit.codes)


def _could_be_age(column: Grouping) -> bool:
    if column.kind or column.numbers is None or column.size < 3:
        return False
    return bool(np.nanmin(column.numbers) > 1 and np.nanmax(column.numbers) <= 110)
