"""The design's columns by name, and the combinations of them that are tested."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genewinnow.core.arrays import Floats, Mask
from genewinnow.core.design import independent_columns
from genewinnow.core.errors import InputError, listing, not_found

_NUMBER = r"\d+\.?\d*|\.\d+"


@dataclass(frozen=True)
class Contrast:
    """Weights on the design's columns. Several rows make a joint test."""

    name: str
    weights: Floats

    @property
    def is_joint(self) -> bool:
        return len(self.weights) > 1


@dataclass(frozen=True)
class Columns:
    """The design's columns: the comparison's first, then `n_adjustments` of covariates and batches.

    Adding `constant` to the coefficients raises every row by one.
    """

    names: tuple[str, ...]
    terms: tuple[str, ...]
    is_condition: Mask
    is_batch: Mask
    n_adjustments: int
    constant: Floats
    condition: str
    levels: tuple[str, ...]

    def of_term(self, term: str) -> Mask:
        return np.array([owner == term for owner in self.terms])


def read_contrasts(columns: Columns, texts: Sequence[str]) -> tuple[Contrast, ...]:
    """Parse the contrasts asked for. With none, test each column of the condition, and each term jointly."""
    contrasts = [_parse(columns, text.strip()) for text in dict.fromkeys(texts)] or _usual(columns)
    for contrast in contrasts:
        if np.abs(contrast.weights @ columns.constant).max() > 1e-6:
            raise InputError(
                f"'{contrast.name}' is a level of expression, not a difference between groups. "
                f"Give --contrast a difference among {listing(columns.names, 30)}."
            )
    return tuple(contrasts)


def _usual(columns: Columns) -> list[Contrast]:
    unit = np.eye(len(columns.names))
    labels = {f"{columns.condition}[{level}]": f"{level} vs {columns.levels[0]}" for level in columns.levels}
    condition_terms = dict.fromkeys(np.array(columns.terms)[columns.is_condition].tolist())
    if len(condition_terms) > 1:  # beside an interaction, a level's column holds for the reference group only
        labels = {}
    contrasts = []
    for term in condition_terms:
        owned = np.flatnonzero(columns.of_term(term))
        contrasts += [Contrast(labels.get(columns.names[i], columns.names[i]), unit[[i]]) for i in owned]
        if len(owned) > 1:
            contrasts.append(Contrast(f"{term} (joint)", unit[owned]))
    return contrasts


def _parse(columns: Columns, text: str) -> Contrast:
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    unit = np.eye(len(columns.names))
    if text in columns.terms:
        return Contrast(text, unit[columns.of_term(text)])
    known = _named_vectors(columns)
    names = sorted(known, key=len, reverse=True)
    # Names may hold spaces and signs, so each is swapped for a plain symbol before parsing.
    pattern = rf"(?<![\w.])({'|'.join(map(re.escape, names))})(?![\w.\[])"
    pieces = re.split(pattern, text.replace("[T.", "[").replace("`", ""))
    unknown = re.search(r"[^-+*/(),=\s\d.][^-+*/(),=]*", "+".join(pieces[::2]))
    if unknown:
        raise not_found(unknown[0].strip(), "a column of the design (--contrast)", known)
    pieces[1::2] = [f"v{names.index(name)}" for name in pieces[1::2]]
    try:
        parsed = LinearConstraints.from_spec("".join(pieces), [f"v{index}" for index in range(len(names))])
        weights = np.atleast_2d(parsed.constraint_matrix) @ np.array([known[name] for name in names])
        is_linear = np.isfinite(weights).all() and weights.any() and not np.any(parsed.constraint_values)
    except (FormulaicError, ValueError, RuntimeError, ArithmeticError, IndexError):
        is_linear = False
    if not is_linear:
        raise InputError(
            f"The contrast '{text}' is not a sum or difference of the design's columns. "
            f"Write it like 'a - b' or '(a + b)/2 - c', from {listing(known, 30)}."
        )
    return Contrast(text, weights[independent_columns(weights.T)])


def _named_vectors(columns: Columns) -> dict[str, Floats]:
    """Each column by its name, and each level of the condition by its own. The control's is zero."""
    known = dict(zip(columns.names, np.eye(len(columns.names)), strict=True))
    full_names = [f"{columns.condition}[{level}]" for level in columns.levels]
    if full_names and all(name in known for name in full_names[1:]):
        known.setdefault(full_names[0], np.zeros(len(columns.names)))
        for level, name in zip(columns.levels, full_names, strict=True):
            if not re.fullmatch(_NUMBER, level):
                known.setdefault(level, known[name])
    return known
