"""A page's data as JSON, with its arrays as base64 blocks that the browser decodes when they are shown."""

from __future__ import annotations

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genewinnow.figures.chart import Mark


@dataclass(frozen=True)
class Rounded:
    """Numbers that a page needs only roughly: cut to a range, in steps. Up to 254 steps take one byte."""

    values: ArrayLike
    low: float
    high: float
    steps: int = 254


class Store:
    """A page's blocks and texts. Each is kept once, however often it is packed."""

    def __init__(self) -> None:
        self.blocks: dict[str, int] = {}
        self.texts: dict[str, int] = {}
        # Marks share columns. Each array is held beside its handle, so that its id is not reused.
        self._seen: dict[int, tuple[Any, dict[str, Any]]] = {}

    def pack(self, value: Any) -> Any:
        """JSON for a value, which `GW.unpack` restores in the page.

        Arrays are flattened, a chart's parts become objects, and a table is read with `GW.columns`.
        The keys of mappings are the code's own, never users' names.
        """
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float | np.generic):
            return np.asarray(value).item() if math.isfinite(value) else None
        if isinstance(value, np.ndarray | pd.Series | pd.Index):
            if id(value) not in self._seen:
                self._seen[id(value)] = (value, self._array(value))
            return self._seen[id(value)][1]
        if isinstance(value, pd.DataFrame):
            return {"length": len(value), "columns": self.pack(dict(value.items()))}
        if isinstance(value, Rounded):
            return self._rounded(value)
        if isinstance(value, Mapping):
            return {name: self.pack(part) for name, part in value.items()}
        if is_dataclass(value):
            return self.pack(_fields(value))
        return [self.pack(part) for part in value]

    def _array(self, values: Any) -> dict[str, Any]:
        if not pd.api.types.is_numeric_dtype(values):
            codes, distinct = pd.factorize(np.asarray(values, dtype=object).ravel())
            # A missing text has the code −1, and so becomes the empty one.
            numbers = [self.texts.setdefault(str(text), len(self.texts)) for text in [*distinct, ""]]
            return {"$": self._block(np.array(numbers)[codes]), "text": True}
        if not isinstance(values, np.ndarray):
            values = values.to_numpy(dtype=float, na_value=np.nan)
        return {"$": self._block(values.ravel())}

    def _rounded(self, rough: Rounded) -> dict[str, Any]:
        step = float(rough.high - rough.low) / rough.steps
        levels = np.round((np.clip(rough.values, rough.low, rough.high) - rough.low) / (step or 1))
        levels = np.nan_to_num(levels + 1)  # 0 is a missing value
        return {"$": self._block(levels.ravel()), "low": float(rough.low), "step": step}

    def _block(self, values: np.ndarray) -> int:
        array = _narrowest(values)
        if array.dtype.kind == "u" and len(array) and (np.diff(array.astype(np.int64)) == 1).all():
            block = f"range:{array[0]}:{len(array)}"
        else:
            block = f"{array.dtype.str[1:]}:{base64.b64encode(array.tobytes()).decode('ascii')}"
        return self.blocks.setdefault(block, len(self.blocks))


def _fields(part: Any) -> dict[str, Any]:
    """The fields of a chart's part, but for those that a script would read as false anyway."""
    fields = {name: value for name, value in vars(part).items() if value is not None and value is not False}
    if isinstance(part, Mark):
        fields["kind"] = type(part).__name__
        if np.asarray(part.rows).dtype == bool:
            fields["rows"] = np.flatnonzero(fields["rows"])
    return fields


def _narrowest(values: np.ndarray) -> np.ndarray:
    """Whole numbers from 0 in the fewest bytes that hold them; all else as little-endian float32."""
    highest = values.max(initial=0)
    if values.min(initial=0) >= 0 and highest < 2**32:  # NaN fails both
        whole = values.astype(np.min_scalar_type(int(highest)).newbyteorder("<"))
        if np.array_equal(whole, values):
            return whole
    return values.astype("<f4")
