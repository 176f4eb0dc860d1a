"""The signs and weights of gene sets' members, and which column of a table gives them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from genewinnow.errors import InputError, listing, plural
from genewinnow.io.names import ANNOTATION, heading_key
from genewinnow.io.text import is_missing, is_number

Members: TypeAlias = dict[str, float]
Named: TypeAlias = tuple[str, Members]

_HEADS_WEIGHTS = re.compile(r"(weight|loading|coef(ficient)?)s?|mor|modeofregulation|sign")
_HEADS_DIRECTIONS = re.compile(r"dir(ection)?|effect|regulation|mode")
# Statistics whose sign says which way a gene goes. Their size says how sure that is.
_HEADS_CHANGES = re.compile(r".*(fc|foldchange|score|stat(istic)?)s?|[tzr]|beta|rho|cor(r|relation)?")
_HEADS_PLACES = re.compile(r".*(strand|dist(ance)?|tss|offset|pos(ition)?).*")
_RISES = re.compile(r"\+|up(regulated)?|pos(itive)?|(activat|stimulat|induc|increas)[a-z]*")
_FALLS = re.compile(r"[-−]|down(regulated)?|dn|neg(ative)?|(repress|inhibit|suppress|decreas)[a-z]*")
_UNSIGNED = ("", "unknown", "na", "?")
_BOTH = "both"
_YES = ("true", "yes", "y", "t", "x", "✓", "1", "1.0")
_NO = ("false", "no", "n", "f", "0", "0.0")


def are_numbers(column: list[str]) -> bool:
    """Whether a column has numbers, and nothing else."""
    given = [cell for cell in set(column) if not is_missing(cell)]
    return bool(given) and all(map(is_number, given))


def as_marks(column: list[str]) -> list[str] | None:
    """A column that says yes or no of each gene, or gives it a sign, as weights."""
    weights = dict.fromkeys(_YES, "1") | dict.fromkeys(_NO, "0") | dict.fromkeys(("-1", "-1.0"), "-1")
    marks = {cell: "0" if is_missing(cell) else weights.get(cell.lower(), "") for cell in set(column)}
    return [marks[cell] for cell in column] if all(marks.values()) and any(column) else None


def has_both_signs(column: list[str]) -> bool:
    """Whether a column of numbers has some below zero, and some not."""
    return len({cell[0] in "-−" for cell in column if not is_missing(cell)}) == 2


def _sign(word: str) -> float | None:
    """1 or −1 for a word like 'up' or 'Repression', 0 for one that leaves it open, and else None."""
    key = heading_key(word) or word
    if key in _UNSIGNED or key == _BOTH:
        return 0.0
    return 1.0 if _RISES.fullmatch(key) else -1.0 if _FALLS.fullmatch(key) else None


def are_signs(heading: str, column: list[str]) -> bool:
    """Whether a column says in words which way each gene goes. A bare + or − may be a strand."""
    cells = set(column)
    if not all(_sign(cell) is not None for cell in cells):
        return False
    key = heading_key(heading)
    is_headed = bool(_HEADS_WEIGHTS.fullmatch(key) or _HEADS_DIRECTIONS.fullmatch(key))
    return any(_sign(cell) and (is_headed or heading_key(cell)) for cell in cells)


def heads_weights(heading: str) -> bool:
    """Whether a column of this name can only hold weights."""
    return bool(_HEADS_WEIGHTS.fullmatch(heading_key(heading)))


def find_weights(columns: Mapping[str, list[str]], where: str) -> tuple[str, list[str]] | None:
    """The heading and cells of the column that gives the members' weights, or their signs in words."""
    keys = {heading: heading_key(heading) for heading in columns}
    for heading, column in columns.items():
        if heads_weights(heading):
            return heading, column
    for heading, column in columns.items():
        if are_signs(heading, column):
            return heading, column
    if inhibits := _flag(columns, "inhibition"):  # as OmniPath has them
        stimulates = _flag(columns, "stimulation")
        rises = stimulates[1] if stimulates else [not falls for falls in inhibits[1]]
        words = [
            ("", "up", "down", _BOTH)[up + 2 * down] for up, down in zip(rises, inhibits[1], strict=True)
        ]
        return inhibits[0], words
    signed = [
        heading
        for heading, column in columns.items()
        if not (ANNOTATION.fullmatch(keys[heading]) or _HEADS_PLACES.fullmatch(keys[heading]))
        and are_numbers(column)
        and has_both_signs(column)
    ]
    for heading in signed:
        if _HEADS_DIRECTIONS.fullmatch(keys[heading]):
            return heading, columns[heading]
    for heading in signed:
        if _HEADS_CHANGES.fullmatch(keys[heading]):
            cells = columns[heading]
            return heading, [
                "" if is_missing(cell) else "down" if cell[0] in "-−" else "up" for cell in cells
            ]
    if signed:
        raise InputError(
            f"In {where}, column {listing(signed)} has numbers of both signs. If they are the genes' weights "
            "in their sets, head it 'weight'. If not, remove it."
        )
    return None


def _flag(columns: Mapping[str, list[str]], word: str) -> tuple[str, list[bool]] | None:
    """A column of yes and no that is named after a word. The sources' consensus goes first."""
    for heading in sorted(columns, key=lambda heading: "consensus" not in heading.lower()):
        if heading_key(heading).endswith(word) and (marks := as_marks(columns[heading])):
            return heading, [mark == "1" for mark in marks]
    return None


def weighted(name: str, members: Iterable[tuple[str, str]]) -> Members:
    """A set from its genes, each with its weight as text. A gene of weight 0 is no member."""
    genes: Members = {}
    for gene, text in members:
        try:
            weight = float(text.replace(",", ".").replace("−", "-"))
        except ValueError:
            weight = _sign(text) or math.nan
        if not math.isfinite(weight):
            raise InputError(
                f"The weight of '{gene}' in the gene set '{name}' is '{text}'. Give it a number."
            )
        if genes.setdefault(gene, weight) != weight:
            raise InputError(f"The gene set '{name}' gives '{gene}' two different weights. Keep one.")
    return {gene: weight for gene, weight in genes.items() if weight}


def signed_sets(sets: Mapping[str, list[tuple[str, str]]]) -> tuple[list[Named], str]:
    """Sets whose genes have signs in words, and sentences on the genes that have none, or both.

    Curated networks have a row for each paper, and papers disagree.
    """
    found = []
    n_unsigned = 0
    n_torn = 0
    signs = {word: _sign(word) for word in {word for pairs in sets.values() for _, word in pairs}}
    for name, pairs in sets.items():
        ways: dict[str, set[float]] = {}
        for gene, word in pairs:
            said = (1.0, -1.0) if word.lower() == _BOTH else (signs[word],)
            ways.setdefault(gene, set()).update(filter(None, said))
        n_unsigned += sum(not way for way in ways.values())
        n_torn += sum(len(way) > 1 for way in ways.values())
        found.append((name, {gene: max(way, default=1.0) for gene, way in ways.items() if len(way) < 2}))
    unsigned = f" Taken to rise, for lack of a sign: {plural(n_unsigned, 'member')}." if n_unsigned else ""
    torn = f" Left out, with both signs in one set: {plural(n_torn, 'member')}." if n_torn else ""
    return found, unsigned + torn
