"""What the first pass sees of every cell: donors whose values are not counts, and cells that come twice.

A few numbers for each cell point out the donors that are unlike the rest. Only those are read again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.counts.blocks import Block
from genewinnow.counts.kinds import DOUBTS, FEWEST_VALUES, LARGEST_LOG, why_not_counts
from genewinnow.errors import InputError, listing, option, plural

Summary = TypeVar("Summary")

_TRAITS = ("n_values", "total", "lowest", "highest", "n_whole", "signature")
_PARTS = 1024  # of one count, to which totals are exact
_SUSPECTS = 2  # donors, for each way of being unlike the rest
_CELLS_READ_AGAIN = 100
_FEWEST_CELLS = 3
_NEARLY_EQUAL = 0.05  # the standard deviation of totals, over their mean
_UNMISTAKABLE = 20  # values, with which no two cells are equal by chance
_MOST_TWINS = 0.2  # of a donor's cells
_FEWEST_MEASURED = 10  # different values
_FOLLOWS_COUNTS = 0.97  # a rank correlation
_CELLS_CORRELATED = 5000
_RARELY_WHOLE = 0.01  # of a cell's values
_NEARLY_ALL = 0.98  # of cells
_UNUSUAL = 0.6  # of a trait's upper quartile among donors


def with_traits(function: Callable[[Block], Summary], block: Block) -> tuple[Summary, Ints, Floats]:
    """A function's result for a block, then the block's cells and their traits."""
    matrix = block.counts
    traits = np.zeros((len(block.cells), len(_TRAITS)))
    data = matrix.data.astype(np.float32, copy=False)
    _measure(data, data.view(np.int32), matrix.indices, matrix.indptr, traits)
    return function(block), block.cells, traits


@kernel
def _measure(data: Floats, bits: Ints, indices: Ints, indptr: Ints, traits: Floats) -> None:
    """In whole numbers, which the compiler adds several at a time. Positive floats rise with their bits."""
    for cell in range(len(traits)):
        start, stop = indptr[cell], indptr[cell + 1]
        values, patterns, genes = data[start:stop], bits[start:stop], indices[start:stop]
        total = np.int64(0)
        signature = np.int64(0)
        n_whole = 0
        lowest = np.int32(2**31 - 1)
        highest = np.int32(0)
        for at in range(len(values)):
            value = min(values[at], np.float32(2**20))
            total += np.int32(value * np.float32(_PARTS))
            n_whole += np.float32(np.int32(value)) == value
            lowest = min(lowest, patterns[at])
            highest = max(highest, patterns[at])
            mixed = np.uint32(np.uint32(genes[at]) * np.uint32(0x9E3779B1) + np.uint32(patterns[at]))
            folded = np.uint32(mixed ^ (mixed >> np.uint32(15)))
            signature += np.int64(np.uint32(folded * np.uint32(0x85EBCA6B)))
        traits[cell, 0] = len(values)
        traits[cell, 1] = total / _PARTS
        traits[cell, 2] = np.int32(lowest).view(np.float32)
        traits[cell, 3] = np.int32(highest).view(np.float32)
        traits[cell, 4] = n_whole
        traits[cell, 5] = signature


class Audit:
    """The traits of the cells read so far. `units` are the columns of samples and donors, the finer first.

    `groups` are columns such as the condition and batches, whose cells may have been processed apart.
    With `is_named`, the user chose the matrix, and it is refused only if it cannot be counts.
    """

    def __init__(self, n_cells: int, units: Sequence[str], groups: Sequence[str], is_named: bool) -> None:
        self._traits = np.zeros((n_cells, len(_TRAITS)))
        self._is_seen = np.zeros(n_cells, dtype=bool)
        self._units = units
        self._groups = groups
        self._is_named = is_named

    def has_seen(self, cells: Ints | None) -> bool:
        return bool((self._is_seen if cells is None else self._is_seen[cells]).all())

    def record(self, cells: Ints, traits: Floats) -> None:
        self._traits[cells] = traits
        self._is_seen[cells] = True

    def judge(self, obs: pd.DataFrame, matrix_name: str, read: Callable[[Ints], sparse.csr_matrix]) -> None:
        """Raise if the cells seen cannot be analysed. `read` gives the counts of some."""
        cells = pd.DataFrame(self._traits, columns=_TRAITS)
        units, groups = (
            [obs[name] for name in names if isinstance(obs[name], pd.Series)]
            for names in (self._units, self._groups)
        )
        cells = cells[cells["n_values"] >= FEWEST_VALUES]
        if cells.empty:
            return
        cells = cells.assign(unit=_crossed(units, len(obs))[cells.index])

        def whose(cell: int, columns: Sequence[pd.Series] = units[-1:]) -> str:
            said = [f"{values.name} '{values.iloc[cell]}'" for values in columns]
            return f" of {' and '.join(said)}" if said else ""

        for values in units:
            _require_no_measurement(values, cells)
        for named, unit in _partitions(units, groups, len(obs)):
            for suspects in _suspects(cells.assign(unit=unit[cells.index])):
                fault = why_not_counts(read(suspects[:_CELLS_READ_AGAIN]))
                if fault and not (self._is_named and fault in DOUBTS):
                    insist = f" If they are counts, pass {option('layer', matrix_name)}." * (fault in DOUBTS)
                    raise InputError(
                        f"'{matrix_name}' {fault} in some cells, such as cell number {suspects[0] + 1:,}"
                        f"{whose(suspects[0], named)}. Join the samples again from their raw counts, or "
                        f"leave those cells out.{insist}"
                    )
        if len(twins := _twins(cells)):
            first, second = twins.index[twins["signature"] == twins["signature"].iloc[0]][:2]
            copies = plural(int(twins["signature"].duplicated().sum()), "cell")
            raise InputError(
                f"The same cells are there twice: {copies} "
                f"have exactly the counts of another, like '{obs.index[first]}'{whose(first)} and "
                f"'{obs.index[second]}'{whose(second)}. Join the samples again, each once, or choose one "
                f"copy with {option('where')}."
            )


def _crossed(columns: Sequence[pd.Series], n_cells: int) -> Ints:
    """A number for each combination of the columns' values."""
    group = np.zeros(n_cells, dtype=np.int64)
    for values in columns:
        group = pd.factorize(group * (n_cells + 1) + pd.factorize(values)[0])[0]
    return group


def _partitions(
    units: list[pd.Series], groups: list[pd.Series], n_cells: int
) -> Iterator[tuple[list[pd.Series], Ints]]:
    """The cells by donor, and by each group that cuts across donors, alone and within them."""
    unit = _crossed(units, n_cells)
    yield units[-1:], unit
    for values in groups:
        within = _crossed([pd.Series(unit), values], n_cells)
        if within.max() > unit.max():
            yield [values], _crossed([values], n_cells)
            if units:
                yield [*units[-1:], values], within


def _suspects(cells: pd.DataFrame) -> Iterator[Ints]:
    """The cells of the donors that stand out most, in each way that a transformation shows."""
    is_fractional = cells["n_whole"] <= _RARELY_WHOLE * cells["n_values"]
    if is_fractional.mean() < _NEARLY_ALL:
        fractional = cells[is_fractional]
        sizes = fractional["unit"].value_counts()
        for unit in sizes.index[sizes >= _FEWEST_CELLS][:_SUSPECTS]:
            yield fractional.index[fractional["unit"] == unit].to_numpy()
    units = cells.groupby("unit")
    peak = units["highest"].median()
    lowest = units["lowest"].median()
    spread = units["total"].std() / units["total"].mean()
    is_large = units.size() >= _FEWEST_CELLS
    # Logs have low peaks. Scaling up leaves no ones, and normalising leaves equal totals.
    for trait, ceiling in ((peak, LARGEST_LOG), (1 / lowest, np.inf), (spread, _NEARLY_EQUAL)):
        unusual = trait[is_large & (trait < min(_UNUSUAL * trait.quantile(0.75), ceiling))]
        for unit in unusual.nsmallest(_SUSPECTS).index:
            yield cells.index[cells["unit"] == unit].to_numpy()


def _twins(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells that equal another, if they are much of some donor."""
    cells = cells[cells["n_values"] >= _UNMISTAKABLE]
    is_twin = cells["signature"].duplicated(keep=False)
    units = is_twin.groupby(cells["unit"])
    is_repeated = (units.sum() >= _FEWEST_CELLS) & (units.mean() >= _MOST_TWINS)
    return cells[is_twin & is_repeated.any()]


def _require_no_measurement(values: pd.Series, cells: pd.DataFrame) -> None:
    """Refuse donors' numbers that rise with their cells' counts or genes, cell by cell."""
    codes, distinct = pd.factorize(values)
    numbers = pd.to_numeric(pd.Series(np.asarray(distinct, dtype=object)), errors="coerce")
    if len(numbers) < _FEWEST_MEASURED or numbers.isna().any():
        return
    some = cells.iloc[:: len(cells) // _CELLS_CORRELATED + 1]
    some = some[["n_values", "total"]].assign(label=np.append(numbers, np.nan)[codes[some.index]])
    if some.corr("spearman")["label"].drop("label").abs().max() > _FOLLOWS_COUNTS:
        raise InputError(
            f"Column '{values.name}' ({listing(distinct[:3])}) follows each cell's counts, so it is a "
            f"measurement and names nobody. Name the column of donors with {option('donor')}."
        )
