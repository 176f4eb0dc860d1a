"""Numbers written as text: which mark is the decimal one, and which groups thousands."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.errors import InputError

MISSING = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", "-", "."})
_GAPS = "[ \u00a0\u202f'’]"
_NUMBER = re.compile(rf"[-+−]?(?:\d+(?:(?:[.,]|{_GAPS})\d{{3}})*(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def is_number(cell: str) -> bool:
    """Whether text is a number in some country's spelling."""
    return cell.isdecimal() or bool(_NUMBER.fullmatch(cell))


def count_numbers(rows: list[list[str]]) -> int:
    """How many of the first cells after the rows' names are numbers."""
    return sum(is_number(cell) for row in rows for cell in row[1:50])


def find_marks(cells: Iterable[str], where: str, decimal: str = "") -> tuple[str, str]:
    """The decimal mark and the thousands mark (or '') of some cells. `decimal` settles a doubt."""
    numbers = {cell for cell in cells if is_number(cell)}
    whole = [int(cell) for cell in numbers if cell.isdecimal()]
    marked = {mark: sorted(cell for cell in numbers if mark in cell) for mark in ",."}
    for mark, other in (",.", ".,"):
        if not marked[mark] or not all(_GROUPED[mark].fullmatch(cell) for cell in marked[mark]):
            continue
        if marked[other] or decimal == other or any(cell.count(mark) > 1 for cell in marked[mark]):
            return other, mark
        # Had the mark grouped thousands, every smaller number would lack it and no larger one would.
        if decimal != mark and max(whole, default=0) < 1000 and (mark == "," or any(whole)):
            # Decimals would not leave many numbers whole and give all the rest exactly three digits.
            if mark == "," and min(len(whole), len(marked[mark])) >= 10:
                return other, mark
            example = marked[mark][0]
            raise InputError(
                f"In {where}, '{example}' could be {example.replace(mark, '')} or a number with three "
                "decimals. Save the table without thousands separators, or with another number of decimals."
            )
    return ("," if marked[","] else "."), ""


def parse(cells: pd.DataFrame, where: str, decimal: str = "") -> Floats:
    """The cells as numbers, with NaN for those that are not."""
    is_text = np.array([dtype.kind not in "iuf" for dtype in cells.dtypes], dtype=bool)
    if not is_text.any():
        return cells.to_numpy(dtype=np.float64, na_value=np.nan)
    values = np.empty(cells.shape)
    values[:, ~is_text] = cells.loc[:, ~is_text].to_numpy(dtype=np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(cells.loc[:, is_text].to_numpy(dtype=object).ravel())
    mark, thousands = find_marks((cell.strip() for cell in distinct if isinstance(cell, str)), where, decimal)
    plain = [_plain(cell.strip(), mark, thousands) if isinstance(cell, str) else cell for cell in distinct]
    numbers = pd.to_numeric(pd.Series([*plain, None], dtype=object), errors="coerce")
    values[:, is_text] = numbers.to_numpy(dtype=np.float64)[codes].reshape(len(cells), is_text.sum())
    return values


def _plain(cell: str, decimal: str, thousands: str) -> str:
    if cell.isdecimal() or not is_number(cell):
        return cell
    return re.sub(_GAPS, "", cell).replace(thousands, "").replace(decimal, ".").replace("−", "-")
