"""The design's columns by name, and the combinations of them that are tested."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from genewinnow.arrays import Floats, Mask
from genewinnow.design.variables import MOST_COLUMNS
from genewinnow.errors import InputError, listing, not_found, option
from genewinnow.stats.matrices import independent_columns

_NUMBER = r"\d+\.?\d*|\.\d+"


@dataclass(frozen=True)
class Contrast:
    """Weights on the design's columns. Several rows make a joint test.

    In a screen the weights are on the `levels` with these numbers. Its joint test of all levels lists none.
    """

    name: str
    weights: Floats
    levels: tuple[int, ...] = ()

    @property
    def is_joint(self) -> bool:
        return len(self.weights) > 1


@dataclass(frozen=True)
class Columns:
    """The design's columns: the comparison's first, then `n_adjustments` of covariates and batches.

    Adding `constant` to the coefficients raises every row by one. Beside an interaction, `level_means`
    has the average row of each level of the condition. `inestimable` are the columns that need a
    combination which no sample has. `random` are the batches that are a random effect, and so no columns.
    `remedies` says what to do about a term if it proves confounded with a contrast.
    """

    names: tuple[str, ...]
    terms: tuple[str, ...]
    is_condition: Mask
    is_batch: Mask
    n_adjustments: int
    constant: Floats
    condition: str
    levels: tuple[str, ...]
    level_means: Floats | None = None
    inestimable: tuple[str, ...] = ()
    random: tuple[str, ...] = ()
    remedies: dict[str, str] = field(default_factory=dict)

    @property
    def is_screen(self) -> bool:
        """Whether the levels are so many that they are absorbed, and have no columns."""
        return bool(self.levels) and not self.is_condition.any()

    @property
    def is_adjustment(self) -> Mask:
        return np.arange(len(self.names)) >= len(self.names) - self.n_adjustments

    def of_term(self, term: str) -> Mask:
        return np.array([owner == term for owner in self.terms])


def read_contrasts(columns: Columns, texts: Sequence[str]) -> tuple[Contrast, ...]:
    """Parse the contrasts asked for. With none, test each column of the condition, and each term jointly."""
    if columns.is_screen:
        return _of_screen(columns, texts)
    contrasts = [_parse(columns, text) for text in dict.fromkeys(map(str.strip, texts))] or _usual(columns)
    for contrast in contrasts:
        if np.abs(contrast.weights @ columns.constant).max() > 1e-6:
            raise InputError(
                f"'{contrast.name}' is a level of expression, not a difference between groups. "
                f"Give {option('contrast')} a difference among {listing(columns.names, 30)}."
            )
    return tuple(contrasts)


def _of_screen(columns: Columns, texts: Sequence[str]) -> tuple[Contrast, ...]:
    control, *others = columns.levels
    usual = [
        Contrast(f"{level} vs {control}", np.array([[-1.0, 1.0]]), (0, number))
        for number, level in enumerate(others, start=1)
    ]
    usual.append(Contrast(f"{columns.condition} (joint)", np.empty((len(others), 0))))
    named = {contrast.name: contrast for contrast in usual} | {
        columns.condition: replace(usual[-1], name=columns.condition)
    }
    asked = [named.get(text) or _among_levels(columns, text) for text in dict.fromkeys(map(str.strip, texts))]
    return tuple(asked or usual)


def _among_levels(columns: Columns, text: str) -> Contrast:
    """Read a screen's contrast as if its levels had columns."""
    added = [f"{columns.condition}[{level}]" for level in columns.levels[1:]]
    spelt_out = replace(
        columns,
        names=(*added, *columns.names),
        terms=(*[columns.condition] * len(added), *columns.terms),
        is_condition=np.pad(columns.is_condition, (len(added), 0), constant_values=True),
        constant=np.pad(columns.constant, (len(added), 0)),
    )
    [contrast] = read_contrasts(spelt_out, [text])
    weights, on_others = np.hsplit(contrast.weights, [len(added)])
    weights = np.column_stack([-weights.sum(axis=1), weights])
    levels = np.flatnonzero(np.abs(weights).max(axis=0) > 1e-12)
    if on_others.any() or len(levels) > MOST_COLUMNS:
        raise InputError(
            f"'{columns.condition}' has so many levels that it is tested as a screen, where a contrast "
            f"compares up to {MOST_COLUMNS} levels and nothing else. To test '{text}', merge levels, choose "
            f"some with {option('where')}, or give the model as {option('formula')}."
        )
    return Contrast(text, weights[:, levels], tuple(levels.tolist()))


def _usual(columns: Columns) -> list[Contrast]:
    terms = dict.fromkeys(np.array(columns.terms)[columns.is_condition].tolist())
    contrasts = []
    for term in terms:
        # Beside an interaction, a level's column holds for the reference group only.
        parts = _parts_of_term(columns, term, as_comparisons=len(terms) == 1)
        contrasts += [Contrast(name, weights[None]) for name, weights in parts.items()]
        if len(joint := _joint_weights(columns, term)) > 1:
            contrasts.append(Contrast(f"{term} (joint)", joint))
    return contrasts


def _joint_weights(columns: Columns, term: str) -> Floats:
    """A term's columns, without those that need a missing combination, unless all do."""
    parts = _parts_of_term(columns, term)
    estimable = [weights for name, weights in parts.items() if name not in columns.inestimable]
    return np.array(estimable or list(parts.values()))


def _parts_of_term(columns: Columns, term: str, as_comparisons: bool = False) -> dict[str, Floats]:
    """A term's columns by name. The condition's levels are taken against the control, also after '0 +'."""
    owned = columns.of_term(term)
    if (owned & columns.is_condition).any():
        owned &= columns.is_condition
    unit = np.eye(len(columns.names))
    parts: dict[str, Floats] = {columns.names[index]: unit[index] for index in np.flatnonzero(owned)}
    if term != columns.condition or not columns.levels:
        return parts
    control, *others = columns.levels
    base = parts.get(f"{term}[{control}]", 0)
    return {
        f"{level} vs {control}" if as_comparisons else f"{term}[{level}]": parts[f"{term}[{level}]"] - base
        for level in others
    }


def _parse(columns: Columns, text: str) -> Contrast:
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    # The names in a result's tables can be given back as they are.
    if (term := text.removesuffix(" (joint)")) in columns.terms:
        return Contrast(text, _joint_weights(columns, term))
    known = _named_vectors(columns)
    levels = level_vectors(columns)
    sides = text.split(" vs ")
    if len(set(sides)) == len(sides) == 2 and all(side in levels for side in sides):
        return Contrast(text, (levels[sides[0]] - levels[sides[1]])[None])
    names = sorted(known, key=len, reverse=True)
    # Names may hold spaces and signs, so each is swapped for a plain symbol before parsing.
    pattern = rf"(?<![\w.])({'|'.join(map(re.escape, names))})(?![\w.\[])"
    pieces = re.split(pattern, text.replace("[T.", "[").replace("`", ""))
    unknown = re.search(r"[^-+*/(),=\s\d.][^-+*/(),=]*", "+".join(pieces[::2]))
    if unknown:
        raise not_found(unknown[0].strip(), f"a column of the design ({option('contrast')})", known)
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


def level_vectors(columns: Columns) -> dict[str, Floats]:
    """Each level of the condition: its average row beside an interaction, or else its column."""
    if columns.level_means is not None:
        return dict(zip(columns.levels, columns.level_means, strict=True))
    names = np.array(columns.names)
    vectors = {level: (names == f"{columns.condition}[{level}]").astype(float) for level in columns.levels}
    return vectors if all(vectors[level].any() for level in columns.levels[1:]) else {}


def _named_vectors(columns: Columns) -> dict[str, Floats]:
    """Each column and each level of the condition, by name. The control's column is zero."""
    known: dict[str, Floats] = dict(zip(columns.names, np.eye(len(columns.names)), strict=True))
    levels = level_vectors(columns)
    if levels:
        known.setdefault(f"{columns.condition}[{columns.levels[0]}]", np.zeros(len(columns.names)))
    return {level: vector for level, vector in levels.items() if not re.fullmatch(_NUMBER, level)} | known
