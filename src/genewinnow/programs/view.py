"""What plots and the explorer show of single cells, kept with the result so that they need no counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import linalg

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.design import labels
from genewinnow.errors import InputError, option
from genewinnow.results.rows import Keyed

MOST_CELLS = 50_000
MOST_LEVELS = 50
_GENES_PER_PROGRAM = 5
_SCORE_MAP = "principal components of the scores"


@dataclass(frozen=True)
class View(Keyed):
    """For the input's `cells`: maps, named columns, and leading genes as log(1 + counts per 10,000)."""

    cells: Ints
    maps: dict[str, Floats]
    labels: pd.DataFrame
    genes: Ints
    expression: Floats

    KEYS: ClassVar = {"labels": ()}

    def only(self, named: Sequence[str]) -> View:
        """Without the columns that are not `named`, which a result of an earlier release may hold."""
        kept = [labels.own_name(self.labels, name) for name in named]
        return replace(self, labels=self.labels.loc[:, self.labels.columns.isin(kept)])


def make_view(
    counts: Counts,
    scores: Floats,
    weights: Floats,
    maps: Mapping[str, Floats],
    named: Sequence[str],
    seed: int,
    is_scaled: bool = False,
) -> View:
    """Draw the cells to show, with their `named` columns. Scaled values are shown as they are."""
    scored = np.flatnonzero(~np.isnan(scores).any(axis=1))
    cells = np.sort(np.random.default_rng(seed).permutation(scored)[:MOST_CELLS])
    shown = {name: np.asarray(values[cells, :2], np.float32) for name, values in maps.items()}
    if not scores.shape[1]:
        return View(cells[:0], {}, pd.DataFrame(), cells[:0], np.zeros((0, 0), np.float16))
    padded = np.column_stack([scores[cells], np.random.default_rng(seed).normal(0, 1e-3, len(cells))])
    shown[_SCORE_MAP] = principal_components(padded, 2)[0].astype(np.float32)
    leading = np.argsort(-np.abs(weights), axis=0, kind="stable")[:_GENES_PER_PROGRAM]
    genes = np.unique(leading[np.take_along_axis(weights, leading, axis=0) != 0])

    column = pd.Index(genes).get_indexer(np.arange(len(counts.genes)))

    def read(block: Block) -> Floats:
        values, totals = block.dense(column, len(genes))
        return np.log1p(1e4 * values / totals[:, None]).astype(np.float16)

    values = (
        counts.matrix[np.ix_(cells, genes)] if is_scaled else np.vstack(list(counts.map_blocks(read, cells)))
    )
    return View(cells, shown, _labels(counts.obs.iloc[cells], named), genes, values.astype(np.float16))


def principal_components(x: Floats, k: int) -> tuple[Floats, float]:
    """The scores of the first k, and the share of the variance that they explain."""
    centred = x - x.mean(axis=0)
    is_wide = x.shape[1] > len(x)
    gram = (centred @ centred.T if is_wide else centred.T @ centred).astype(float)
    values, vectors = linalg.eigh(gram, subset_by_index=(max(len(gram) - k, 0), len(gram) - 1))
    scores = vectors * np.sqrt(np.maximum(values, 0)) if is_wide else centred @ vectors.astype(x.dtype)
    return scores[:, ::-1], float(values.sum() / np.trace(gram))


def require_showable(obs: pd.DataFrame, names: Sequence[str]) -> None:
    """Refuse, before any fit, a column of `show` that could not colour a map of these cells."""
    for name in names:
        values = labels.column(obs, name, "show")
        if _as_shown(values) is None:
            raise InputError(
                f"Column '{name}' ({option('show')}) cannot colour a map, which needs numbers or 1 to "
                f"{MOST_LEVELS} different labels. Leave it out, or group its values."
            )


def _labels(obs: pd.DataFrame, named: Sequence[str]) -> pd.DataFrame:
    """No other column is read, since a result is made to be shared and `obs` may identify patients."""
    columns = (labels.column(obs, name, "show") for name in named)
    shown = {str(values.name): _as_shown(values) for values in columns}
    return pd.DataFrame({name: values for name, values in shown.items() if values is not None})


def _as_shown(values: pd.Series) -> pd.Series | None:
    """A few labels as text, and many numbers as numbers; None for anything else."""
    values = values.map(str, "ignore") if values.dtype == object else values
    distinct = values.nunique()
    if not distinct:
        return None
    if distinct <= MOST_LEVELS and not pd.api.types.is_float_dtype(values):
        return pd.Series(labels.as_labels(values)).astype(object).fillna("(missing)").astype(str)
    if pd.api.types.is_numeric_dtype(values):
        return pd.Series(values.to_numpy(dtype=np.float32, na_value=np.nan))
    return None
