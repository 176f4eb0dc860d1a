"""Columns of the cell table as standardised numbers, coded the same way for new cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.design import labels
from genewinnow.design.variables import require_few_levels
from genewinnow.errors import InputError, listing
from genewinnow.stats.matrices import independent_columns


@dataclass(frozen=True)
class CovariateCoding:
    """`levels` is empty for a column of numbers. A label's first level has no column."""

    levels: dict[str, tuple[str, ...]]
    mean: Floats
    sd: Floats

    @classmethod
    def learn(cls, table: pd.DataFrame, names: Sequence[str]) -> CovariateCoding:
        """Refuse missing values, and columns that are constant or repeat others."""
        levels: dict[str, tuple[str, ...]] = {}
        for name in names:
            values = labels.column(table, name, "covariates")
            if values.nunique() < 2:
                raise InputError(f"Covariate '{name}' is the same for all cells. Leave it out.")
            levels[name] = ()
            if not pd.api.types.is_numeric_dtype(values) or pd.api.types.is_bool_dtype(values):
                require_few_levels({name: (text := labels.as_labels(values))})
                levels[name] = tuple(text.categories)
        raw = (plain := cls(levels, np.zeros(1), np.ones(1)))(table).astype(float)
        if not (kept := independent_columns(raw - raw.mean(axis=0))).all():
            raise InputError(
                f"Covariate {listing(np.array(plain.columns)[~kept])} repeats the others. Leave it out."
            )
        return cls(levels, raw.mean(axis=0), raw.std(axis=0))

    @property
    def columns(self) -> list[str]:
        return [
            text for name, own in self.levels.items() for text in [f"{name}={x}" for x in own[1:]] or [name]
        ]

    def __call__(self, table: pd.DataFrame) -> Floats:
        """Cells × columns."""
        parts = [np.zeros((len(table), 0))]
        for name, levels in self.levels.items():
            values = labels.column(table, name, "covariates")
            read = labels.as_labels(values) if levels else labels.as_numbers(values, name)
            if read is None or pd.isna(read).any():
                raise InputError(
                    f"Covariate '{name}' lacks a value for some cells. Fill it in, or remove them."
                )
            if levels and (unseen := sorted(set(read) - set(levels))):
                raise InputError(
                    f"The model has not seen {listing(unseen)} in '{name}'. Scores need no covariates."
                )
            parts.append(
                np.asarray(read)[:, None] == np.array(levels[1:], object) if levels else read[:, None]
            )
        return ((np.hstack(parts) - self.mean) / self.sd).astype(np.float32)
