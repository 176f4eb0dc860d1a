"""The part that each column could play, by its name, its values and how it lies within the others."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from genewinnow.bulk.settings import MOST_TYPES
from genewinnow.design import vocabulary as words
from genewinnow.errors import listing
from genewinnow.inspection.columns import Grouping, crossed, is_constant_within
from genewinnow.inspection.donors import Candidate, best_first, find_donors
from genewinnow.inspection.expression import Glance

ROLES = (words.DONOR, words.CONDITION, words.CELL_TYPE, words.SAMPLE, words.BATCH, words.COVARIATE)
_MOST_ARMS, _MOST_UNNAMED_ARMS = 12, 4
_LEAST_EXPLAINED = 0.03


@dataclass(frozen=True)
class Roles:
    """Each role's candidates, the likeliest first, and those of them that the commands may use."""

    candidates: dict[str, list[Candidate]]
    chosen: dict[str, Candidate]

    def column(self, role: str) -> Grouping | None:
        return self.chosen[role].column if role in self.chosen else None

    def name(self, role: str) -> str | None:
        return self.chosen[role].name if role in self.chosen else None


def assign_roles(
    groupings: list[Grouping],
    glance: Glance | None,
    donor: Grouping | None = None,
    condition: Grouping | None = None,
) -> Roles:
    """Settle the donor first: the other roles depend on what is constant within it."""
    free = [own for own in groupings if own.size > 1 and own is not donor]
    if condition is not None:
        free = [
            replace(own, by_name=words.CONDITION, by_values="") if own is condition else own for own in free
        ]
    if glance is not None:
        free = [_with_expressed_sex(own, glance) for own in free]
    donors, samples = find_donors(free, glance, donor)
    donors, has_one_donor = _against_constant(donors, groupings, words.DONOR)
    units = [own[0].column for own in (donors, samples) if own]
    free = [own for own in free if own not in units and own.kind not in (words.DONOR, words.TECHNICAL)]

    types = _cell_types(free, units, glance)
    conditions = _conditions(free, units, types[0].column if types else None)
    # Sex is what is compared, if it is in the only column that is named for that.
    named = [own for own in free if own.by_name == words.CONDITION and own.kind == words.SEX]
    conditions = conditions or [Candidate(own, 1, ("its name",), is_guess=True) for own in named]
    if condition is not None:
        others = [own for own in conditions if own.name != condition.name]
        conditions = [Candidate(condition, np.inf, ("given with --condition",)), *others]
    conditions, has_one_arm = _against_constant(_sure_or_all(conditions), groupings, words.CONDITION)
    found = {words.DONOR: donors, words.SAMPLE: samples, words.CELL_TYPE: _sure_or_all(types)}
    chosen = {role: own[0] for role, own in found.items() if own}
    if has_one_donor:
        del chosen[words.DONOR]
    if conditions and not has_one_arm and _stands_out(conditions):
        chosen[words.CONDITION] = conditions[0]
    taken = {own.name for own in chosen.values()}
    free = [own for own in free if own.name not in taken]
    batches, covariates = _adjustments(free, units, chosen.get(words.CONDITION))
    found |= {words.CONDITION: conditions, words.BATCH: batches, words.COVARIATE: covariates}
    return Roles({role: found[role] for role in ROLES}, chosen)


def _sure_or_all(candidates: list[Candidate]) -> list[Candidate]:
    return [own for own in candidates if not own.is_guess] or candidates


def _against_constant(
    candidates: list[Candidate], groupings: list[Grouping], kind: str
) -> tuple[list[Candidate], bool]:
    """A guess gives way to a column that is named for the role, and says that there is only one."""
    constant = next((own for own in groupings if own.size == 1 and own.by_name == kind), None)
    if constant is None or not candidates or not candidates[0].is_guess:
        return candidates, False
    doubt = f"but '{constant.name}' has one value"
    return [replace(own, evidence=(*own.evidence, doubt)) for own in candidates], True


def _with_expressed_sex(column: Grouping, glance: Glance) -> Grouping:
    if column.kind or not glance.shows_sex(column):
        return column
    return replace(column, by_values=words.SEX)


def _by_words(column: Grouping, *kinds: str) -> tuple[str, ...]:
    signs = {"its name": column.by_name, "its values": column.by_values}
    return tuple(sign for sign, kind in signs.items() if kind in kinds)


def _constant_in(column: Grouping, units: list[Grouping]) -> tuple[str, ...]:
    return tuple(f"constant within '{unit.name}'" for unit in units if unit.settles(column))[:1]


def _cell_types(free: list[Grouping], units: list[Grouping], glance: Glance | None) -> list[Candidate]:
    found = []
    for column in free:
        if column.kind not in ("", words.CELL_TYPE, words.CLUSTER) or column.is_fractional:
            continue
        signs = _by_words(column, words.CELL_TYPE, words.CLUSTER)
        share = 0.0 if glance is None else glance.explained(column)
        is_of_units = any(unit.settles(column) or column.settles(unit) for unit in units)
        if not signs and (is_of_units or share < _LEAST_EXPLAINED or column.size > MOST_TYPES):
            continue
        merit = share + (2 * (column.kind == words.CELL_TYPE) + 1) * bool(signs)
        merit += (column.by_values == words.CELL_TYPE) - 0.5 * ("sub" in column.name.lower())
        # A coarser level that explains nearly as much leaves more cells to each test.
        merit -= 0.05 * np.log(column.size) + column.labels.isna().mean() + 5 * (column.size > MOST_TYPES)
        varies = (f"varies within '{units[0].name}'",) if units and not is_of_units else ()
        explains = () if glance is None else (f"explains {share:.0%} of expression",)
        found.append(Candidate(column, merit, (*signs, *varies, *explains), is_guess=not signs))
    return best_first(found)


def _conditions(free: list[Grouping], units: list[Grouping], cell_type: Grouping | None) -> list[Candidate]:
    """A merit of 1 or less marks a column that merely has the shape of a condition."""
    found = []
    for column in free:
        constant, signs = _constant_in(column, units), _by_words(column, words.CONDITION)
        if units and column.settles(units[0]):
            continue
        within = (f"varies within '{units[0].name}'",) if units and not constant else ()
        if column.kind == words.CONDITION and (column.size <= _MOST_ARMS or column.numbers is not None):
            merit = 2 * len(signs) + (column.by_values == words.CONDITION) + len(constant) + 1 / column.size
            found.append(Candidate(column, merit, (*signs, *constant, *within)))
        elif not column.kind and column.size <= _MOST_UNNAMED_ARMS and column is not cell_type and units:
            is_measure = column.numbers is not None and np.nanmin(column.numbers) > 1
            if constant and not is_measure:
                is_paired = not units[0].settles(column) and units[-1].size > 1.5 * units[0].size
                found.append(Candidate(column, 1 if is_paired else 0.5, ("few values", *constant), True))
            elif column.size == 2 and not is_measure:
                found.append(Candidate(column, 0, ("two values", *within), is_guess=True))
    return best_first(found)


def _stands_out(conditions: list[Candidate]) -> bool:
    """Shape alone will do only if no other column has it too."""
    best, *others = conditions
    rivals = [own for own in others if own.merit == best.merit and not own.column.repeats(best.column)]
    return best.merit > 1 or (best.merit > 0 and not rivals)


def _adjustments(
    free: list[Grouping], units: list[Grouping], condition: Candidate | None
) -> tuple[list[Candidate], list[Candidate]]:
    batches, covariates = [], []
    for column in free:
        if condition and column.kind == words.CONDITION and column.repeats(condition.column):
            continue
        constant = _constant_in(column, units)
        if units and condition and not constant:
            samples = crossed(units[0].codes, condition.column.codes)
            if is_constant_within(samples, column.codes):
                constant = (f"constant within '{units[0].name}' and '{condition.name}'",)
        signs = _by_words(column, column.kind) if column.kind else ()
        if column.kind == words.BATCH:
            merit = 1 + ("batch" in column.name.lower()) + len(constant)
            batches.append(Candidate(column, merit, (*signs, *constant)))
        elif not constant or column.kind in (words.CELL_TYPE, words.CLUSTER, words.SAMPLE):
            continue
        elif column.kind in (words.SEX, words.AGE):
            signs = (f"{column.kind}, by {' and '.join(signs)}",)
            covariates.append(Candidate(column, 2 + (column.kind == words.SEX), (*signs, *constant)))
        elif column.numbers is None and any(column.repeats(unit) for unit in units):
            continue
        elif column.kind or column.numbers is not None or column.size == 2:
            covariates.append(Candidate(column, bool(column.kind), constant, is_guess=True))
        else:
            shared = f"each value holds several of {listing([units[-1].name])}"
            batches.append(Candidate(column, 0, (*constant, shared), is_guess=True))
    return _distinct(best_first(batches)), _distinct(best_first(covariates))


def _distinct(candidates: list[Candidate]) -> list[Candidate]:
    """Leave out what only spells a better candidate differently, as 'sex_ontology_term_id' does."""
    kept: list[Candidate] = []
    for own in candidates:
        alike = (other.column for other in kept if own.column.kind and other.column.kind == own.column.kind)
        if not any(own.column.repeats(other) for other in alike):
            kept.append(own)
    return kept
