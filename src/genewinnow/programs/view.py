"""What plots and the explorer show of single cells, kept with the result so that they need no counts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from genewinnow.core import labels
from genewinnow.core.arrays import Floats, Ints
from genewinnow.core.blocks import Block
from genewinnow.core.counts import Counts
from genewinnow.programs.autoencoder.targets import principal_components
from genewinnow.rows import Keyed

MOST_CELLS, MOST_LEVELS = 50_000, 50
_GENES_PER_PROGRAM, _MOST_COLUMNS = 5, 30
OWN_MAP = "principal components of the scores"


@dataclass(frozen=True)
class View(Keyed):
    """For the input's `cells`: maps, labels, and leading genes as log(1 + counts per 10,000)."""

    cells: Ints
    maps: dict[str, Floats]
    labels: pd.DataFrame
    genes: Ints
    expression: Floats

    KEYS: ClassVar = {"labels": ()}


def make_view(
    counts: Counts,
    scores: Floats,
    weights: Floats,
    maps: Mapping[str, Floats],
    seed: int,
    is_scaled: bool = False,
) -> View:
    """Draw the cells to show from those with scores. Scaled values are shown as they are."""
    scored = np.flatnonzero(~np.isnan(scores).any(axis=1))
    cells = np.sort(np.random.default_rng(seed).permutation(scored)[:MOST_CELLS])
    shown = {name: np.asarray(values[cells, :2], np.float32) for name, values in maps.items()}
    if not scores.shape[1]:
        return View(cells[:0], {}, pd.DataFrame(), cells[:0], np.zeros((0, 0), np.float16))
    padded = np.column_stack([scores[cells], np.random.default_rng(seed).normal(0, 1e-3, len(cells))])
    shown[OWN_MAP] = principal_components(padded, 2)[0].astype(np.float32)
    leading = np.argsort(-np.abs(weights), axis=0, kind="stable")[:_GENES_PER_PROGRAM]
    genes = np.unique(leading[np.take_along_axis(weights, leading, axis=0) != 0])

    column = pd.Index(genes).get_indexer(np.arange(len(counts.genes)))

    def read(block: Block) -> Floats:
        values, totals = block.dense(column, len(genes))
        return np.log1p(1e4 * values / totals[:, None]).astype(np.float16)

    values = (
        counts.matrix[np.ix_(cells, genes)] if is_scaled else np.vstack(list(counts.map_blocks(read, cells)))
    )
    return View(cells, shown, _labels(counts.obs.iloc[cells]), genes, values.astype(np.float16))


def _labels(obs: pd.DataFrame) -> pd.DataFrame:
    """Columns with a few labels as text, and those with many numbers as numbers."""
    shown: dict[str, object] = {}
    for name, values in obs.items():
        values = values.map(str, "ignore") if values.dtype == object else values
        distinct = values.nunique()
        if 1 < distinct <= MOST_LEVELS and not pd.api.types.is_float_dtype(values):
            shown[str(name)] = (
                pd.Series(labels.as_labels(values)).astype(object).fillna("(missing)").astype(str)
            )
        elif distinct > 1 and pd.api.types.is_numeric_dtype(values):
            shown[str(name)] = values.to_numpy(dtype=np.float32, na_value=np.nan)
    return pd.DataFrame(dict(list(shown.items())[:_MOST_COLUMNS]))
