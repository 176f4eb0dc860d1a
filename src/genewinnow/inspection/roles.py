"""The part that each column could play, by its name, its values and its nesting in the others."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from genewinnow.design import vocabulary as words
from genewinnow.errors import listing, option
from genewinnow.inspection.columns import Grouping, crossed, is_constant_within

ROLES = (words.DONOR, words.CONDITION, words.CELL_TYPE, words.SAMPLE, words.BATCH, words.COVARIATE)
MOST_TYPES = 100  # of a panel
_MOST_ARMS = 12
_MOST_UNNAMED_ARMS = 4
_FEWEST_UNNAMED_DONORS = 4
_UNTARGETED = re.compile(
    r"(sg|g)?[\W_]?(no[nt]?[\W_]?target|safe[\W_]?(harbou?r|target)|ntc?(g?[\W_]*\d+)?$)", re.I
)
_OF_DONORS = (words.SEX, words.AGE, words.CONDITION)


@dataclass(frozen=True)
class Candidate:
    """A column that could play a part. It is a guess if neither its name nor its values say so."""

    column: Grouping
    merit: float
    evidence: tuple[str, ...]
    is_guess: bool = False

    @property
    def name(self) -> str:
        return self.column.name


def best_first(candidates: list[Candidate]) -> list[Candidate]:
    """Of two equals, 'disease' is a better choice than 'disease_ontology_term_id'."""
    return sorted(candidates, key=lambda found: (-found.merit, len(found.name), found.name))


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
    groupings: list[Grouping], donor: Grouping | None = None, condition: Grouping | None = None
) -> Roles:
    """Choose the donor first: the other roles depend on what is constant within it.

    A column that only has the shape of a donor or a condition is listed, and left to the user.
    """
    free = [column for column in groupings if column.size > 1 and column is not donor]
    if condition is not None:
        free = [
            replace(column, by_name=words.CONDITION, by_values="") if column is condition else column
            for column in free
        ]
    donors = _donors(free) if donor is None else [_given(donor, "donor")]
    chosen = _choice(words.DONOR, donors, groupings)
    units = [found.column for found in chosen.values()]
    samples = _samples(free, units[0]) if units else []
    units += [found.column for found in samples[:1]]
    free = [
        column for column in free if column not in units and column.kind not in (words.DONOR, words.TECHNICAL)
    ]

    types = _cell_types(free, units)
    conditions = _conditions(free, units)
    if condition is not None:
        others = [found for found in conditions if found.name != condition.name and not found.is_guess]
        conditions = [_given(condition, "condition"), *others]
    candidates = {
        words.DONOR: donors,
        words.SAMPLE: samples,
        words.CELL_TYPE: types,
        words.CONDITION: conditions,
    }
    for role in (words.SAMPLE, words.CELL_TYPE, words.CONDITION):
        chosen |= _choice(role, candidates[role], groupings)
    taken = {found.name for found in chosen.values()}
    free = [column for column in free if column.name not in taken]
    candidates[words.BATCH], candidates[words.COVARIATE] = _adjustments(
        free, units, chosen.get(words.CONDITION)
    )
    return Roles({role: candidates[role] for role in ROLES}, chosen)


def _given(column: Grouping, name: str) -> Candidate:
    return Candidate(column, np.inf, (f"given with {option(name)}",))


def _choice(role: str, candidates: list[Candidate], groupings: list[Grouping]) -> dict[str, Candidate]:
    """The best candidate, if it has any merit. A guess gives way to a constant column of that name."""
    if not candidates or candidates[0].merit <= 0:
        return {}
    is_constant = any(column.size == 1 and column.by_name == role for column in groupings)
    return {} if is_constant and candidates[0].is_guess else {role: candidates[0]}


def _donors(free: list[Grouping]) -> list[Candidate]:
    """Columns named for donors or samples, and those within which sex, age or the arm is constant."""
    found = []
    for column in free:
        traits = [other for other in free if other.kind != words.TECHNICAL and column.splits(other)]
        traits.sort(key=lambda other: other.kind not in _OF_DONORS)
        constant = (f"each has one {listing((other.name for other in traits), 3)}",) if traits else ()
        merit = min(len({other.size for other in traits}), 3) + column.size / (column.size + 20)
        could_be = column.kind in ("", words.BATCH) and column.size >= _FEWEST_UNNAMED_DONORS
        could_be = could_be and not column.is_fractional
        if column.kind == words.DONOR:
            found.append(Candidate(column, merit, ("its name", *constant)))
        elif column.kind == words.SAMPLE:
            doubt = "right only if no two of its values are the same individual"
            found.append(Candidate(column, merit, ("its name", *constant, doubt), is_guess=True))
        elif could_be and traits and traits[0].kind in _OF_DONORS:
            has_word = words.DONOR in map(words.read_name, re.findall(r"[^\W_]+", column.name))
            found.append(Candidate(column, merit if has_word else 0, constant, is_guess=True))
    return _sure_or_all(best_first(found))


def _samples(free: list[Grouping], donor: Grouping) -> list[Candidate]:
    found = []
    for column in free:
        if column.kind == words.SAMPLE and column is not donor and column.determines(donor):
            relation = "one for each" if column.size == donor.size else "each lies within one"
            found.append(Candidate(column, column.size, ("its name", f"{relation} '{donor.name}'")))
    return best_first(found)


def _sure_or_all(candidates: list[Candidate]) -> list[Candidate]:
    return [found for found in candidates if not found.is_guess] or candidates


def _by_words(column: Grouping, *kinds: str) -> tuple[str, ...]:
    signs = {"its name": column.by_name, "its values": column.by_values}
    return tuple(sign for sign, kind in signs.items() if kind in kinds)


def _constant_in(column: Grouping, units: list[Grouping]) -> tuple[str, ...]:
    return tuple(f"constant within '{unit.name}'" for unit in units if unit.determines(column))[:1]


def _cell_types(free: list[Grouping], units: list[Grouping]) -> list[Candidate]:
    found = []
    for column in free:
        if column.kind not in (words.CELL_TYPE, words.CLUSTER) or column.is_fractional:
            continue
        # Types go before clusters, and coarse before fine, which leaves more cells to each test.
        merit = 10.0 + 2 * (column.kind == words.CELL_TYPE) + (column.by_values == words.CELL_TYPE)
        merit += 0.25 * ("type" in column.name.lower())
        merit_lost = 0.05 * np.log(column.size) + column.labels.isna().mean() + 5 * (column.size > MOST_TYPES)
        merit_lost += 0.5 * ("sub" in column.name.lower())
        is_of_units = any(unit.determines(column) or column.determines(unit) for unit in units)
        varies = (f"varies within '{units[0].name}'",) if units and not is_of_units else ()
        signs = _by_words(column, words.CELL_TYPE, words.CLUSTER)
        found.append(Candidate(column, merit - merit_lost, (*signs, *varies)))
    return best_first(found)


def screen_control(column: Grouping) -> str | None:
    """The control among many guides or targets. Of several, the one with most cells."""
    if column.size <= _MOST_ARMS or column.numbers is not None or column.kind not in ("", words.CONDITION):
        return None
    # Among hundreds of genes, some only look like a word for a control, as CTRL and NEG do.
    controls = [level for level in column.levels if _UNTARGETED.match(level)] or [
        level for level in column.levels if words.read_values([level]) == words.CONDITION
    ]
    return str(column.labels.value_counts()[controls].idxmax()) if controls else None


def _conditions(free: list[Grouping], units: list[Grouping]) -> list[Candidate]:
    found = []
    for column in free:
        if units and column.determines(units[0]):
            continue
        constant = _constant_in(column, units)
        within = (f"varies within '{units[0].name}'",) if units and not constant else ()
        if column.kind == words.CONDITION and (column.size <= _MOST_ARMS or column.numbers is not None):
            signs = _by_words(column, words.CONDITION)
            merit = 2 * len(signs) + (column.by_values == words.CONDITION) + len(constant) + 1 / column.size
            found.append(Candidate(column, merit, (*signs, *constant, *within)))
        elif (control := screen_control(column)) is not None:
            # Targets go before their guides, which have fewer cells each.
            signs = (f"a screen, with the control '{control}'", *within)
            found.append(Candidate(column, (5 if within else 1) + 1 / column.size, signs))
        elif column.by_name == words.CONDITION and column.kind == words.SEX:
            found.append(Candidate(column, 1, ("its name",), is_guess=True))
        elif not column.kind and units and column.size <= (_MOST_UNNAMED_ARMS if constant else 2):
            found.append(Candidate(column, 0, ("few values", *constant, *within), is_guess=True))
    return _sure_or_all(best_first(found))


def _adjustments(
    free: list[Grouping], units: list[Grouping], condition: Candidate | None
) -> tuple[list[Candidate], list[Candidate]]:
    batches = []
    covariates = []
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
    for found in candidates:
        alike = (
            other.column for other in kept if found.column.kind and other.column.kind == found.column.kind
        )
        if not any(found.column.repeats(other) for other in alike):
            kept.append(found)
    return kept
