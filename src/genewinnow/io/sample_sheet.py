"""A sheet with a row for each bulk sample or sorted profile."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pandas as pd

from genewinnow.arrays import Mask
from genewinnow.errors import InputError, as_text, listing
from genewinnow.io.headed_table import table_from
from genewinnow.io.sources import PathLike


def read_sheet(source: pd.DataFrame | PathLike, samples: Sequence[str]) -> pd.DataFrame:
    """The samples' rows, found by the column that names most of them: 'sample' if it ties, or the first."""
    sheet = table_from(source)
    wanted = _spelt(samples)
    names = _sample_names(sheet, wanted)
    if len(lacking := wanted.difference(names)):
        raise InputError(
            f"The sheet has no row for {listing(lacking)}. One of its columns ({listing(sheet.columns)}) "
            "must name every column of the table."
        )
    rows = sheet.set_axis(names)[names.isin(wanted)]
    rows = rows[~(rows.duplicated().to_numpy() & rows.index.duplicated())]
    if rows.index.has_duplicates:
        repeated = listing(rows.index[rows.index.duplicated()].unique())
        raise InputError(f"The sheet has differing rows for {repeated}. Keep one of each.")
    return rows.loc[wanted]


def listed_samples(sheet: pd.DataFrame, samples: Sequence[str]) -> Mask:
    """The samples that `read_sheet` would find."""
    wanted = _spelt(samples)
    return wanted.isin(_sample_names(sheet, wanted))


def _sample_names(sheet: pd.DataFrame, wanted: pd.Index) -> pd.Index:
    columns = sorted(sheet.items(), key=lambda item: str(item[0]).lower() != "sample")
    keys = [values for _, values in columns]
    if not isinstance(sheet.index, pd.RangeIndex):
        keys.insert(0, sheet.index.to_series())
    return max(map(_spelt, keys), key=lambda key: wanted.isin(key).sum(), default=wanted[:0])


def _spelt(names: Iterable[object]) -> pd.Index:
    return pd.Index([as_text(name) for name in names], dtype=object)
