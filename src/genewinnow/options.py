"""Options as Python callers give them, in the one form that settings hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from genewinnow.errors import InputError, as_text, listing, option

Names = str | Sequence[str] | None
Where = Mapping[str, Any] | Names

# The Python call of each command that has another name there.
CALLS = {
    "de": "differential_expression",
    "proportions": "differential_abundance",
    "programs": "find_programs",
    "autoencoder": "fit_autoencoder",
    "panel": "select_panel",
    "spots": "deconvolve(..., spots=True)",
    "study": "run_study",
}


def as_tuple(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Take no name, one name or several."""
    return () if names is None else (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def as_conditions(where: Where) -> tuple[str, ...]:
    """Take COL=VALUE texts, or a mapping from columns to one value or several."""
    if not isinstance(where, Mapping):
        return as_tuple(where)
    choices = {
        name: list(values) if pd.api.types.is_list_like(values) else [values]
        for name, values in where.items()
    }
    if empty := [name for name, values in choices.items() if not values]:
        raise InputError(
            f"{option('where')} allows no value of {listing(empty)}, so it keeps no cell. Name one or more."
        )
    return tuple(f"{name}={as_text(value)}" for name, values in choices.items() for value in values)
