"""The least that a comparison needs, and a limit on donors. It imports nothing heavy."""

from __future__ import annotations

from dataclasses import dataclass

from genewinnow.errors import InputError, option
from genewinnow.settings import setting

MOST_LEVELS_AS_COLUMNS = 12  # a condition with more makes a screen
_MOST_DONORS_OF_ONE_CELL = 200


@dataclass(frozen=True)
class Minimums:
    """The least that a row, an arm and a cell type need. Limits on cells apply where cells are known."""

    min_cells_per_donor: int = setting(3, "A donor with fewer cells of a type is left out of that type.")
    min_cells: int = setting(20, "The cells that a cell type needs.")
    min_cells_per_arm: int = setting(10, "The cells that each compared group needs.")
    min_donors: int = setting(3, "The donors that a cell type needs.")
    min_donors_per_arm: int = setting(2, "The donors that each compared group needs.")


def require_shared_donors(n_donors: int, n_cells: int, name: str | None) -> None:
    """Refuse barcodes as donors also in data that are too small to pass the limit on donors."""
    if n_donors > max(_MOST_DONORS_OF_ONE_CELL, 0.9 * n_cells):
        raise InputError(
            f"Column '{name}' has {n_donors:,} different values in {n_cells:,} cells, so it tells cells "
            f"apart, and not donors. Name the column of donors with {option('donor')}."
        )
