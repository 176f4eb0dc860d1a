"""The cell table's columns as groupings of cells, and how those lie within one another."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.cached import cached_property
from genewinnow.design import vocabulary as words
from genewinnow.design.labels import as_identifiers, as_labels, parse_numbers
from genewinnow.design.summed import N_CELLS

_CELLS_COMPARED = 40_000
_FIRST_LOOK = 400
_MOST_LEVELS = 10_000


@dataclass(frozen=True, eq=False)
class Grouping:
    """A column whose values each cover several cells.

    `codes` are its groups among the cells drawn for comparing columns, whatever their letter case,
    and −1 where missing. `by_name` and `by_values` are what the vocabulary makes of it.
    """

    name: str
    labels: pd.Categorical
    codes: Ints
    by_name: str
    by_values: str
    nobodies: tuple[str, ...] = ()  # donors' names like 'pooled', which count as missing
    _determined: dict[str, bool] = field(default_factory=dict)

    @cached_property
    def levels(self) -> list[str]:
        return list(self.labels.categories)

    @cached_property
    def size(self) -> int:
        """The number of groups."""
        return int(np.count_nonzero(np.bincount(self.codes + 1)[1:]))

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The levels as numbers if nearly all are, with NaN for one like '90+'."""
        numbers = parse_numbers(pd.Categorical(self.levels, self.labels.categories))
        return numbers if np.isfinite(numbers).mean() > 0.75 else None

    @property
    def is_fractional(self) -> bool:
        return self.numbers is not None and bool(np.any(self.numbers[np.isfinite(self.numbers)] % 1))

    @property
    def kind(self) -> str:
        """Values outweigh a name, though a cell type or one of many donors may be called 'normal'."""
        is_many = self.by_name in (words.DONOR, words.SAMPLE) and self.size > 4
        if self.by_values == words.CONDITION and (is_many or self.by_name == words.CELL_TYPE):
            return self.by_name
        return self.by_values or self.by_name

    def determines(self, other: Grouping) -> bool:
        """Whether `other` has one value within each of these groups."""
        if other.name not in self._determined:
            self._determined[other.name] = all(
                is_constant_within(self.codes[:stop], other.codes[:stop]) for stop in (_FIRST_LOOK, None)
            ) and _overlap(self.codes, other.codes)
        return self._determined[other.name]

    def repeats(self, other: Grouping) -> bool:
        """Whether the two group the cells alike."""
        return self.size == other.size and self.determines(other)

    def splits(self, other: Grouping) -> bool:
        """Whether these groups are parts of the other's."""
        return self.size > other.size and self.determines(other)


def is_constant_within(groups: Ints, values: Ints) -> bool:
    """Whether each group has one value, among the cells that have both."""
    known = (groups >= 0) & (values >= 0)
    groups = groups[known]
    values = values[known]
    last = np.zeros(groups.max(initial=0) + 1, dtype=values.dtype)
    last[groups] = values
    return bool(np.array_equal(last[groups], values))


def _overlap(groups: Ints, values: Ints) -> bool:
    """A column that is filled in for few of the cells is constant within anything, by accident."""
    shared = values[(groups >= 0) & (values >= 0)]
    return bool(2 * len(shared) > np.count_nonzero(groups >= 0) and shared.min() < shared.max())


def crossed(*codes: Ints) -> Ints:
    """A code for each combination that occurs. Missing counts as a value."""
    combined = np.zeros(len(codes[0]), dtype=np.int64)
    for column in codes:
        combined = pd.factorize(combined * (int(column.max()) + 2) + column + 1)[0]
    return combined


def read_columns(
    obs: pd.DataFrame, summed: bool = False, donor: str | None = None
) -> tuple[list[Grouping], pd.DataFrame]:
    """The groupings in order of name, and a row about every column.

    Where rows are `summed`, a donor may have only one, so a column need not repeat to be a grouping.
    """
    sampled = np.random.default_rng(0).choice(len(obs), min(len(obs), _CELLS_COMPARED), replace=False)
    groupings: list[Grouping] = []
    rows: list[tuple[str, str, int | None, int]] = []
    for (name, values), is_repeated in zip(obs.items(), obs.columns.duplicated(keep=False), strict=True):
        if is_repeated or not isinstance(name, str):
            rows.append((str(name), "no name of its own", None, int(values.isna().sum())))
        elif summed and name.casefold() == N_CELLS:
            rows.append((name, "numbers of cells", None, int(values.isna().sum())))
        elif not summed and _differs_by_cell(values.iloc[sampled]):
            rows.append((name, "a value per cell", None, int(values.isna().sum())))
        else:
            grouping = _as_grouping(name, values, sampled, name == donor)
            count = len(grouping.levels)
            holds = ("nothing", "one value", "groups")[min(count, 2)]
            rows.append((name, holds, count, int(grouping.labels.isna().sum())))
            groupings += [grouping] if count else []
    table = pd.DataFrame(rows, columns=["column", "holds", "n_values", "n_missing"])
    return sorted(groupings, key=lambda column: column.name), table.astype({"n_values": "Int64"})


def _differs_by_cell(values: pd.Series) -> bool:
    sizes = (values.dropna().astype(str) if values.dtype == object else values).value_counts().to_numpy()
    sizes = sizes[sizes > 0]
    # Totals and gene counts repeat by chance, but leave a long tail of values that one cell has.
    has_tail = pd.api.types.is_numeric_dtype(values) and np.sum(sizes == 1) > max(5, 0.1 * len(sizes))
    return has_tail or len(sizes) > max(1, min(sizes.sum() / 2, _MOST_LEVELS))


def _as_grouping(name: str, values: pd.Series, sampled: Ints, is_donor: bool) -> Grouping:
    by_name = words.read_name(name)
    if values.dtype == object and not values.iloc[sampled[:_FIRST_LOOK]].map(pd.api.types.is_hashable).all():
        values = values.astype(str)
    labels = as_identifiers(values) if by_name in (words.DONOR, words.SAMPLE) else as_labels(values)
    nobodies = words.nobodies(list(labels.categories)) if is_donor or by_name == words.DONOR else []
    if len(nobodies) == len(labels.categories):
        nobodies = []
    labels = labels.remove_categories(nobodies) if nobodies else labels
    caseless = pd.factorize(np.array([level.casefold() for level in labels.categories], dtype=object))[0]
    codes = np.append(caseless, -1).astype(np.int32)[labels.codes[sampled]]
    return Grouping(name, labels, codes, by_name, words.read_values(list(labels.categories)), tuple(nobodies))
