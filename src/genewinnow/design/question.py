"""What the user asks of a design. This file imports nothing heavy: `--help` reads it."""

from __future__ import annotations

from dataclasses import dataclass

from genewinnow.settings import REQUIRED, UNPAIRED, WHERE, setting

MOST_CELL_TYPES = 1000


@dataclass(frozen=True)
class Question:
    """Which columns of the cell table play which part, and what is compared."""

    donor: str = setting(REQUIRED, "The column that names each cell's donor.", "Design")
    condition: str = setting(REQUIRED, "The column to compare by.", "Design")
    control: str | None = setting(
        None, "The reference level. Omit it for a numeric condition.", "Design", "LEVEL"
    )
    case: str | None = setting(None, "Compare only this level with the control.", "Design", "LEVEL")
    cell_type: str | None = setting(None, "The column of cell types, each of which is tested.", "Design")
    covariates: tuple[str, ...] = setting((), "Columns to adjust for, such as age and sex.", "Design")
    batches: tuple[str, ...] = setting(
        (), "Columns to adjust for, read as labels.", "Design", keyword="batch"
    )
    sample: str | None = setting(None, "The column that keeps a donor's samples from being pooled.", "Design")
    unpaired: bool = setting(False, UNPAIRED, "Design")
    formula: str | None = setting(None, "The model, as in '~ condition * sex'.", "Design", "TEXT")
    contrasts: tuple[str, ...] = setting(
        (), "What to test, as in 'high - low'.", "Design", "TEXT", keyword="contrast"
    )
    where: tuple[str, ...] = setting((), WHERE, "Input", "COL=VALUE")
    summed: bool = setting(False, "Rows are samples, not cells: pseudobulk, or a bulk table.", "Input")
    paired: bool = setting(
        False, "Equal donor names are one person, whatever age, sex or few cells suggest.", "Design"
    )
    exact_labels: bool = setting(
        False, "Labels that differ only in case or spacing are different groups.", "Design"
    )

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
