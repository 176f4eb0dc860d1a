"""What the user asks of a design. This file imports nothing heavy: `--help` reads it."""

from __future__ import annotations

from dataclasses import dataclass

MOST_CELL_TYPES = 1000


@dataclass(frozen=True)
class Question:
    """Which columns of the cell table play which part, and what is compared."""

    donor: str
    condition: str
    control: str | None = None
    case: str | None = None
    cell_type: str | None = None
    covariates: tuple[str, ...] = ()
    batches: tuple[str, ...] = ()
    sample: str | None = None
    unpaired: bool = False
    formula: str | None = None
    contrasts: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    summed: bool = False  # the input's rows are samples, not cells
    paired: bool = False  # equal names are one person, whatever age, sex or few cells suggest
    exact_labels: bool = False  # labels that differ only in case or spacing are different groups

    @property
    def noun(self) -> str:
        """What a row of the input is called."""
        return "sample" if self.summed else "cell"

    @property
    def roles(self) -> tuple[str | None, ...]:
        """The columns that say which sample and cell type a row is of."""
        return (self.donor, self.condition, self.cell_type, self.sample)

    @property
    def units(self) -> tuple[str, ...]:
        """The columns that a metadata table may have a row for each value of, the finer first."""
        return (self.donor,) if self.sample is None else (self.sample, self.donor)
