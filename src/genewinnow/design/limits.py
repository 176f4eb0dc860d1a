"""Limits on columns of labels. Each refuses a wrong column before any work grows with it."""

from __future__ import annotations

import pandas as pd

from genewinnow.errors import InputError, listing

MOST_DONORS, MOST_LABELS = 10_000, 50_000
_MOST_BY_OPTION = {"--donor": MOST_DONORS} | dict.fromkeys(
    ("--cell-type", "--condition", "--sample", "--batch", "--covariate", "--formula"), MOST_LABELS
)
_MAY_BE_NUMBERS = ("--covariate", "--formula")
_MOST_DONORS_OF_ONE_CELL = 200


def require_few_values(values: pd.Series, option: str) -> None:
    """Refuse barcodes and measurements as labels. Merely sorting a million of them takes many seconds."""
    most = _MOST_BY_OPTION.get(option, len(values))
    if len(values) <= most or (count := values.nunique()) <= most:
        return
    first = values.dropna().iloc[:100].astype(str)
    if option in _MAY_BE_NUMBERS and first.str.fullmatch(r"[-+\d\s.,eE]+").any():
        return
    raise InputError(
        f"Column '{values.name}' has {count:,} different values, such as {listing(first.unique()[:2])}. "
        f"That is past the limit for {option}. Name a column whose labels many cells share."
    )


def require_shared_donors(n_donors: int, n_cells: int, name: str | None) -> None:
    """Refuse barcodes as donors also in data that are too small to pass `MOST_DONORS`."""
    if n_donors > max(_MOST_DONORS_OF_ONE_CELL, 0.9 * n_cells):
        raise InputError(
            f"Column '{name}' has {n_donors:,} different values in {n_cells:,} cells, so it tells cells "
            "apart, and not donors. Name the column of donors with --donor."
        )
