"""Finding the chunks that a Zarr store has lost.

Zarr omits a chunk that holds only zeros, and reads a lost one as zeros. Real stretches of zeros end
anywhere, and those of a lost chunk end at its edges.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, Mask

_CHUNK = re.compile(r"(c[/.])?\d+([/.]\d+)*")
_SURELY_SEEN = 20  # values beside a chunk, for its zeros to be a surprise
_FEWEST_CELLS = 8  # in a chunk; fewer may be empty together
_FEWEST_GENES = 50
_MOST_CHUNKS_READ = 40


def _chunk_shape(array: Any) -> tuple[int, ...]:
    return tuple(getattr(array, "shards", None) or array.chunks)


def absent_chunks(array: Any, folder: Path) -> Mask:
    """Which places in an array's grid of chunks have no file."""
    is_absent = np.ones(-(-np.array(array.shape) // _chunk_shape(array)), dtype=bool)
    for file in folder.rglob("*"):
        if _CHUNK.fullmatch(name := file.relative_to(folder).as_posix()):
            place = tuple(map(int, re.findall(r"\d+", name)))
            if len(place) == is_absent.ndim and np.less(place, is_absent.shape).all():
                is_absent[place] = False
    return is_absent


def matrix_lost_chunks(array: Any, folder: Path) -> bool:
    """Whether a dense matrix has an absent chunk that counts come right up to, from all sides that exist."""
    height, width = size = _chunk_shape(array)
    if height < _FEWEST_CELLS or width < min(_FEWEST_GENES, array.shape[1]):
        return False
    is_absent = absent_chunks(array, folder)
    places = np.argwhere(is_absent)
    sides = [_sides(place, is_absent) for place in places]
    most_enclosed = sorted(range(len(places)), key=lambda at: -len(sides[at]))[:_MOST_CHUNKS_READ]
    for at in most_enclosed:
        n_values = [_values_beside(array, places[at] * size, size, *side) for side in sides[at]]
        if sum(n_values) >= _SURELY_SEEN and all(n_values):
            return True
    return False


def _sides(place: Ints, is_absent: Mask) -> list[tuple[int, int]]:
    """The axis and direction of each neighbour that has a file."""
    return [
        (axis, step)
        for axis in (0, 1)
        for step in (-1, 1)
        if 0 <= place[axis] + step < is_absent.shape[axis]
        and not is_absent[tuple(place + step * (np.arange(2) == axis))]
    ]


def _values_beside(array: Any, corner: Ints, size: tuple[int, ...], axis: int, step: int) -> int:
    """The non-zero values in a thin strip along a chunk's edge. Many single genes are zero throughout."""
    strip = [slice(int(start), int(start) + length) for start, length in zip(corner, size, strict=True)]
    thickness = size[axis] // 50 + (4 if axis else 1)
    start = strip[axis].stop if step > 0 else strip[axis].start - thickness
    strip[axis] = slice(start, start + thickness)
    return int(np.count_nonzero(array[tuple(strip)]))


def column_with_lost_chunks(table: pd.DataFrame, group: Any, folder: Path) -> str | None:
    """A column of a stored table in which an absent chunk cannot have been zeros."""
    for name in table.columns:
        if (stored := _stored_values(group, folder, name)) is None:
            continue
        [length] = _chunk_shape(stored[0])
        edges = np.flatnonzero(np.diff(absent_chunks(*stored), prepend=False, append=False))
        stretches = (edges * length).reshape(-1, 2)[:_MOST_CHUNKS_READ]
        if any(_cannot_be_zeros(table, name, start, stop, length) for start, stop in stretches):
            return str(name)
    return None


def unwritten_labels(table: pd.DataFrame, group: Any, folder: Path) -> list[str]:
    """Columns with several categories and no chunk. A lost file and a subset of the cells look alike."""
    return [
        name
        for name, values in table.select_dtypes("category").items()
        if len(values.cat.categories) > 1 and values.nunique() == 1
        if (stored := _stored_values(group, folder, name)) and absent_chunks(*stored).all()
    ]


def _stored_values(group: Any, folder: Path, name: str) -> tuple[Any, Path] | None:
    for part in ("", "codes", "values"):
        if any((folder / name / part / file).exists() for file in (".zarray", "zarr.json")):
            node = group[name][part] if part else group[name]
            if len(getattr(node, "shape", ())) == 1:
                return node, folder / name / part
    return None


def _cannot_be_zeros(table: pd.DataFrame, name: str, start: int, stop: int, length: int) -> bool:
    """Judge one stretch of a column's rows that has no files. `length` is that of a chunk."""
    codes = pd.factorize(table[name])[0]
    is_zero = codes == codes[start]
    # The zeros of a sorted column run on past the edge of a chunk.
    reach = min(_SURELY_SEEN, length // 10 + 1)
    beside = [is_zero[max(start - reach, 0) : start], is_zero[stop : stop + reach]]
    is_sharp = [not rows.all() for rows in beside if len(rows)]
    if not any(is_sharp):
        return False
    is_absent = np.zeros(len(codes), dtype=bool)
    is_absent[start:stop] = True
    if all(is_sharp) and _is_out_of_place(table[name], codes, is_absent, length):
        return True
    others = table.drop(columns=name).select_dtypes("category")
    return any(
        _contradicts(codes, other, is_absent) or _contradicts(other, codes, is_absent)
        for other in (values.cat.codes.to_numpy() for _, values in others.items())
    )


def _is_out_of_place(values: pd.Series, codes: Ints, is_absent: Mask, length: int) -> bool:
    """Whether elsewhere the values change often, or each has one run; or whether some label has no cell."""
    written = codes[~is_absent]
    n_changes = np.count_nonzero(np.diff(written))
    n_labels = len(np.unique(codes))
    is_mixed = n_changes / len(written) * length >= min(_SURELY_SEEN, length / 4)
    breaks_order = 2 <= n_changes < len(np.unique(written)) and np.count_nonzero(np.diff(codes)) >= n_labels
    lacks_labels = isinstance(values.dtype, pd.CategoricalDtype) and n_labels < len(values.cat.categories)
    return bool(is_mixed or breaks_order or lacks_labels)


def _contradicts(fine: Ints, coarse: Ints, is_absent: Mask) -> bool:
    """Whether one label settles another, as a donor does a condition, except in the absent rows."""
    pairs = pd.DataFrame({"fine": fine, "coarse": coarse})
    written = pairs[~is_absent].drop_duplicates()
    is_settled = written["fine"].is_unique and written["coarse"].nunique() > 1
    return bool(is_settled and not pairs.drop_duplicates()["fine"].is_unique)
