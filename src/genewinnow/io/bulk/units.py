"""Headings that name a unit, for tables that hold each sample in several."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

# In order of preference. Only the first five measure expression.
_UNITS = {
    "counts": r"(?:raw|read|expected)?[ _.]?counts?|reads",
    "no unit in its name": "(?!)",
    "TPM": r"tpm|scaled_estimate",
    "FPKM": r"[fr]pkm(?:[_-]uq)?",
    "normalised counts": r"cpm|rpm|norm(?:ali[sz]ed)?(?:[ _.]?counts?)?",
    "coverage": r"cov(?:erage)?|median_length_normalized",
    "an interval": r"(?:fpkm_)?conf_(?:lo|hi)",
}
_N_AMOUNTS = 5
_PATTERNS = {
    unit: re.compile(rf"(?:(.*?)[ _.:-]+)?\(?(?:{words})\)?|(?:{words})[ _.:-]+(.+)", re.IGNORECASE)
    for unit, words in _UNITS.items()
}
_UNSAID = "no unit in its name"


class Chosen(NamedTuple):
    """The columns in one unit. A sample's name is empty where the heading is only the unit."""

    unit: str
    columns: list[int]
    samples: list[str]


def one_unit(headings: Sequence[str]) -> Chosen | None:
    """The columns in the best unit, if the headings name some sample in several."""
    split = [_split(heading) for heading in headings]
    by_unit = {unit: {sample for sample, own in split if own == unit} for unit in _UNITS}
    is_bare = len(headings) == 1 and not split[0][0]
    # A heading with no unit is a sample's only if it is also there with one. Others are annotation.
    in_units = {sample for sample, unit in split if unit != _UNSAID}
    by_unit[_UNSAID] &= in_units
    if not is_bare and sum(map(len, by_unit.values())) == len(in_units):
        return None
    amounts = list(_UNITS)[:_N_AMOUNTS]
    best = max(amounts, key=lambda unit: len(by_unit[unit]))
    if not by_unit[best]:
        return None
    # A sample that is there only once stays, whatever its unit.
    lone = {sample for sample, unit in split if sample not in by_unit[best] and unit in amounts}
    columns = [
        at
        for at, (sample, unit) in enumerate(split)
        if unit == best or (sample in lone and "" not in by_unit[best])
    ]
    return Chosen(best, columns, [split[at][0] if split[at][1] == best else headings[at] for at in columns])


def _split(heading: str) -> tuple[str, str]:
    """The sample and the unit. The longest unit counts, so that 'FPKM_conf_lo' is no sample's FPKM."""
    found = [
        (match[1] or match[2] or "", unit)
        for unit, pattern in _PATTERNS.items()
        if (match := pattern.fullmatch(heading))
    ]
    return min(found, key=lambda pair: len(pair[0]), default=(heading, _UNSAID))
