"""A table's units, by its headings and by its values."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genewinnow.arrays import Floats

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
    unit: re.compile(rf"(?:(.*?)[ _.:-]+)??\(?(?:{words})\)?|(?:{words})[ _.:-]+(.+)", re.IGNORECASE)
    for unit, words in _UNITS.items()
}
_UNSAID = "no unit in its name"
_WIDE = 3000  # genes, whose reads come to well over a million unless depths differ, as in sums of cells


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


def why_not_counts(headings: Sequence[str], values: Floats) -> str | None:
    """What shows that genes × samples are FPKM or TPM, even if only some of the genes are there."""
    if len(headings) and {_split(heading)[1] for heading in headings} <= {"TPM", "FPKM"}:
        return "its headings say so"
    values = values[:, values.any(axis=0)]
    held = values[values > 0]
    if not len(held) or np.mean(held % 1 == 0) > 0.05:  # the counts of salmon and RSEM are often whole
        return None
    mean = values.mean(axis=1)
    weak = (mean > 0) & (mean < 3)
    if weak.sum() >= 100 and values.shape[1] >= 4:
        is_dense = np.mean(values[weak] == 0) < 0.3 * np.exp(-mean[weak]).mean()
        return "its weak genes are hardly ever zero" if is_dense else None
    totals = values.sum(axis=0)
    is_even = len(totals) >= 4 and totals.max() < min(1.5 * totals.min(), 1.1e6)
    return (
        "no value is whole, and all totals are small and alike" if is_even and len(values) >= _WIDE else None
    )


def _split(heading: str) -> tuple[str, str]:
    """The sample and the unit. The longest unit counts, so that 'FPKM_conf_lo' is no sample's FPKM."""
    found = [
        (match[1] or match[2] or "", unit)
        for unit, pattern in _PATTERNS.items()
        if (match := pattern.fullmatch(heading))
    ]
    return min(found, key=lambda pair: len(pair[0]), default=(heading, _UNSAID))
