"""Arrays as base64 blocks, which the browser decodes only when they are shown."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


class Store:
    """A page's blocks. In the page, `GW.unpack(handle)` gives back the typed arrays by name."""

    def __init__(self) -> None:
        self.blocks: list[str] = []

    def add(self, **arrays: ArrayLike) -> dict[str, Any]:
        """Keep arrays, flattened, as one block, and return its handle for the page's data."""
        content, layout = bytearray(), {}
        for name, values in arrays.items():
            array = _narrowest(np.ravel(values))
            content += bytes(-len(content) % array.itemsize)  # typed arrays must be aligned
            layout[name] = [array.dtype.str[1:], len(content), len(array)]
            content += array.tobytes()
        self.blocks.append(base64.b64encode(content).decode("ascii"))
        return {"block": len(self.blocks) - 1, "arrays": layout}

    def add_table(self, table: pd.DataFrame) -> dict[str, Any]:
        """Keep a table for `GW.columns`. Each distinct text is kept once, and missing numbers are NaN."""
        arrays, texts = {}, {}
        for name in table.columns:
            if pd.api.types.is_numeric_dtype(table[name]):
                arrays[name] = table[name].to_numpy(dtype=float, na_value=np.nan)
            else:
                arrays[name], distinct = pd.factorize(table[name])
                texts[name] = distinct.tolist()
        return self.add(**arrays) | {"texts": texts, "length": len(table)}


def _narrowest(values: np.ndarray) -> np.ndarray:
    """Whole numbers from 0 in the fewest bytes that hold them; all else as little-endian float32."""
    highest = values.max(initial=0)
    if values.min(initial=0) >= 0 and highest < 2**32:  # NaN fails both
        whole = values.astype(np.min_scalar_type(int(highest)).newbyteorder("<"))
        if np.array_equal(whole, values):
            return whole
    return values.astype("<f4")
