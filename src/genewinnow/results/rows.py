"""Declaring a result's tables, and finding their rows by key, since the user may sort them in place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import InitVar, dataclass, field, fields
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.errors import InputError, listing, plural


class Column(NamedTuple):
    """A column's pandas type and its meaning. Only some runs have an `optional` one."""

    dtype: str
    meaning: str
    optional: bool = False


TEXT = "str"
NUMBER = "float64"
WHOLE = "int64"
WHOLE_OR_EMPTY = "Int64"
FLAG = "bool"
FLAG_OR_EMPTY = "boolean"
_STORED_TEXT = pd.Series([], dtype=TEXT).dtype  # objects before pandas 3

Values = dict[str, Any]  # some rows' columns by name, each a sequence or one value for all the rows

GENE = Column(TEXT, "The gene's name in the input")
SYMBOL = Column(TEXT, "The gene's symbol, or else its name")
GENE_INDEX = Column(WHOLE, "The gene's position in the input, which tells repeated names apart")
CELL_TYPE = Column(TEXT, "The cell type")
CONTRAST = Column(TEXT, "What is compared")
STATUS = Column(TEXT, "'tested' or 'used', or else the reason why not")
PVALUE = Column(NUMBER, "The p-value")
PADJ = Column(NUMBER, "The false discovery rate at which the row is called")
INTERVAL = {
    "ci_low": Column(NUMBER, "The lower end of the 95% interval"),
    "ci_high": Column(NUMBER, "The upper end of the 95% interval"),
}


def with_errors(means: Mapping[str, str]) -> dict[str, Column]:
    """Columns of means, each followed by that of its standard error."""
    columns = {}
    for name, meaning in means.items():
        columns[name] = Column(NUMBER, meaning)
        columns[f"{name}_se"] = Column(NUMBER, "Its standard error")
    return columns


@dataclass(frozen=True)
class Table:
    """The declaration of a table that has a row for each `row`.

    A table with `keys` lines up with the model, so it must keep all its rows, and those columns tell them
    apart. `wide` says what the further columns hold that the data name. A table is saved as `<name>.tsv`
    if it has rows, or always if it names its `file`.
    """

    row: str
    columns: Mapping[str, Column]
    keys: tuple[str, ...] = ()
    wide: str = ""
    file: str = ""

    def conform(self, parts: Sequence[pd.DataFrame | Values]) -> pd.DataFrame:
        """Stack parts of the table, giving each all the columns. Text that does not apply is empty."""
        return self.frame(self.stacked(parts))

    def stacked(self, parts: Sequence[pd.DataFrame | Values]) -> Values:
        """The same as plain arrays, which are far quicker to make."""
        lengths = [_n_rows(part) for part in parts]
        draft = Draft(self, sum(lengths))
        for part, length, end in zip(parts, lengths, accumulate(lengths), strict=True):
            draft.put(slice(end - length, end), as_values(part))
        return draft.columns

    def frame(self, columns: Values) -> pd.DataFrame:
        """The table of a draft's columns, which shares their arrays."""
        typed = {
            name: _typed(columns[name], column.dtype)
            for name, column in self.columns.items()
            if name in columns
        }
        return pd.DataFrame(typed, copy=False)


def _n_rows(part: pd.DataFrame | Values) -> int:
    if isinstance(part, pd.DataFrame):
        return len(part)
    return next((len(values) for values in part.values() if pd.api.types.is_list_like(values)), 1)


def as_values(part: pd.DataFrame | Values) -> Values:
    """A table's columns as plain arrays. A missing object is None, which a column of numbers takes as NaN."""
    if not isinstance(part, pd.DataFrame):
        return part
    return {str(name): _plain(column) for name, column in part.items()}


def _plain(column: pd.Series) -> np.ndarray:
    values = column.to_numpy()
    return np.where(pd.isna(values), np.array(None), values) if values.dtype == object else values


class Draft:
    """A table whose rows are being filled in, as arrays. What is never put stays empty."""

    def __init__(self, table: Table, n_rows: int) -> None:
        self._declared = table.columns
        self._n_rows = n_rows
        self.columns = {name: self._empty(name) for name, each in table.columns.items() if not each.optional}

    def _empty(self, name: str) -> np.ndarray:
        dtype = self._declared[name].dtype
        if dtype == TEXT:
            return np.array([""], object).repeat(self._n_rows)
        return np.zeros(self._n_rows, dtype) if dtype in (WHOLE, FLAG) else np.full(self._n_rows, np.nan)

    def put(self, rows: slice | Ints, values: Values) -> None:
        """Fill in some rows. Values that are no column of the table are passed over."""
        for name in values.keys() & self._declared.keys():
            if name not in self.columns:
                self.columns[name] = self._empty(name)
            self.columns[name][rows] = values[name]


def _typed(values: np.ndarray, dtype: str) -> Any:
    if dtype == TEXT:
        if pd.api.types.infer_dtype(values, skipna=False) != "string":
            values = np.array(["" if pd.isna(value) else str(value) for value in values], object)
        return values if np.dtype(object) == _STORED_TEXT else pd.array(values, _STORED_TEXT)
    if dtype in (WHOLE_OR_EMPTY, FLAG_OR_EMPTY):
        is_empty = np.isnan(values)
        filled = np.where(is_empty, 0, values)
        if dtype == FLAG_OR_EMPTY:
            return pd.arrays.BooleanArray(filled.astype(bool), is_empty)
        return pd.arrays.IntegerArray(filled.astype(np.int64), is_empty)
    return values


def stack(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables that have their columns already."""
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


class _Made(NamedTuple):
    """A table that the user can reach, and a copy of it as it was made."""

    public: pd.DataFrame
    original: pd.DataFrame


@dataclass(frozen=True, repr=False)
class Keyed:
    """A value whose tables line up with its arrays, or with each other. Read them from `in_order()`.

    `KEYS` names the tables that must keep all their rows, each with the columns that tell its rows apart.
    Without such columns, a row is known by all its values. In `WIDE` tables, the columns are data too.
    A `Result` gets both from its `TABLES`.
    """

    KEYS: ClassVar[dict[str, tuple[str, ...]]] = {}
    WIDE: ClassVar[tuple[str, ...]] = ()

    # This is no field, so it is never stored, but `replace` hands it on.
    _made: InitVar[dict[str, _Made] | None] = field(default=None, kw_only=True)

    def __post_init__(self, _made: dict[str, _Made] | None) -> None:
        made = {}
        for name, table in vars(self).items():
            if not isinstance(table, pd.DataFrame):
                continue
            if _made and name in _made and _made[name].public is table:
                made[name] = _made[name]
            else:
                made[name] = _Made(table, _remember(table, self.KEYS.get(name, ())))
        vars(self)["_made"] = made

    def in_order(self, *, whole: bool = True) -> Self:
        """A copy for reading, whose tables have their rows as they were made, numbered from 0.

        Parameters
        ----------
        whole : bool
            Refuse a table that lines up with the model and has lost rows. Otherwise it is left as it is.

        Returns
        -------
        Result
            The copy.

        Raises
        ------
        InputError
            If such a table is refused.
        """
        if vars(self)["_made"] is None:
            return self
        ordered = copy(self)
        for name in vars(self)["_made"]:
            vars(ordered)[name] = self._table_in_order(name, whole)
        for part in fields(self):
            if isinstance(value := getattr(self, part.name), Keyed):
                vars(ordered)[part.name] = value.in_order(whole=whole)
        # The copy stays out of the user's hands, so its readers need not check it again.
        vars(ordered)["_made"] = None
        return ordered

    def _original(self, name: str) -> pd.DataFrame:
        """A table as it was made. A subclass may derive its keys instead, which also mends a stored table."""
        made = vars(self)["_made"]
        return made[name].original if made else getattr(self, name)

    def _table_in_order(self, name: str, whole: bool) -> pd.DataFrame:
        table = getattr(self, name)
        original = self._original(name)
        if original.empty:
            return table
        if moved := [level for level in table.index.names if level is not None and level not in table]:
            table = table.reset_index(moved)  # `set_index` took these columns away
            table = table.astype(original.dtypes.filter(moved))
        try:
            rows = _find_rows(name, table, original, self.KEYS.get(name, ()))
            if name in self.WIDE:
                table = _columns(name, table, list(original.columns))
        except InputError:
            if whole and name in self.KEYS:
                raise
            return table
        if rows is not None:
            table = table.iloc[rows]
        return table if table.index.equals(pd.RangeIndex(len(table))) else table.reset_index(drop=True)


def _remember(table: pd.DataFrame, keys: tuple[str, ...]) -> pd.DataFrame:
    """Only the keys are copied. Sorting and dropping leave the other columns' arrays untouched."""
    original = table.copy(deep=not keys)
    for key in keys:
        if key in table:
            original[key] = table[key].copy()
    return original


def _find_rows(name: str, table: pd.DataFrame, original: pd.DataFrame, keys: tuple[str, ...]) -> Ints | None:
    """Where each original row is in the table; None if none has moved."""
    by = list(keys or original.columns)
    # Names of cells and genes can repeat, and then only the other values tell the rows apart.
    if len(by) == 1 and not original[by[0]].is_unique:
        by = list(original.columns)
    now = _columns(name, table, by)
    then = original[by]
    if now.set_axis(pd.RangeIndex(len(now))).equals(then.set_axis(pd.RangeIndex(len(then)))):
        return None
    rows = _identities(now).get_indexer(_identities(then))
    if n_lost := int((rows < 0).sum()):
        raise _changed(name, f"{n_lost:,} of its {plural(len(then), 'row')} cannot be found")
    if len(now) > len(then):
        raise _changed(name, f"it has gained {plural(len(now) - len(then), 'row')}")
    return rows


def _identities(keys: pd.DataFrame) -> pd.MultiIndex:
    """Rows that are alike in every way are numbered, as any of them can stand for another."""
    hashes = pd.Series(pd.util.hash_pandas_object(keys, index=False).to_numpy(np.uint64))
    return pd.MultiIndex.from_arrays([hashes, hashes.groupby(hashes, sort=False).cumcount()])


def _columns(name: str, table: pd.DataFrame, wanted: list[str]) -> pd.DataFrame:
    if lost := [column for column in wanted if column not in table]:
        raise _changed(name, f"it lacks the column {listing(lost)}")
    return table[wanted]


def _changed(name: str, how: str) -> InputError:
    return InputError(
        f"The result's table `{name}` was changed in place: {how}. Load or compute the result again, "
        "and filter or edit a copy of the table."
    )
