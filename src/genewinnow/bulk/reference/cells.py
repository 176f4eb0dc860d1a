"""The reference's cells: their types, donors and covariates, and which of them take part."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, Mask
from genewinnow.bulk.settings import MOST_TYPES, ReferenceColumns
from genewinnow.design import roles
from genewinnow.design.variables import Variable
from genewinnow.errors import InputError, listing

# The result tables have columns of these names beside those of the cell types.
_RESERVED = ["unknown", "sample"]


@dataclass(frozen=True)
class ReferenceCells:
    """`cells` are positions in the input, and all else is given for them.

    Without a donor column, batches stand in for donors, or else all cells are of one specimen.
    """

    cells: Ints
    cell_type: pd.Categorical
    donor: pd.Categorical
    adjustments: dict[str, Variable]
    all_types: tuple[str, ...]
    notes: tuple[str, ...]
    losses: tuple[str, ...] = ()  # the notes that tell of dropped cells

    def without(self, dropped: Mask, why: str) -> ReferenceCells:
        """Drop some cells, and say so."""
        if not dropped.any():
            return self
        keep, note = ~dropped, roles.describe_dropped(self.donor, dropped, why)
        return replace(
            self,
            cells=self.cells[keep],
            cell_type=self.cell_type[keep].remove_unused_categories(),
            donor=self.donor[keep].remove_unused_categories(),
            adjustments={name: values[keep] for name, values in self.adjustments.items()},
            notes=(*self.notes, note),
            losses=(*self.losses, note),
        )

    def without_rare_types(self, fewest: int) -> ReferenceCells:
        """Drop the types that have too few cells for a profile, and require two to remain."""
        rare = np.bincount(self.cell_type.codes, minlength=len(self.cell_type.categories)) < fewest
        why = f"of type {listing(self.cell_type.categories[rare], 30)}, as a type needs {fewest} cells"
        rest = self.without(rare[self.cell_type.codes], why)
        if len(rest.cell_type.categories) < 2:
            fault = f"A panel needs two cell types, and the reference has {len(rest.cell_type.categories)}."
            raise InputError(" ".join([fault, *rest.losses, "Check --cell-type, --where and the filters."]))
        return rest

    def rows(self) -> tuple[Ints, Ints, Ints]:
        """Each cell's row, and each row's donor and type. Rows are sorted by donor."""
        n_types = len(self.cell_type.categories)
        keys, row = np.unique(
            self.donor.codes.astype(int) * n_types + self.cell_type.codes, return_inverse=True
        )
        return row, keys // n_types, keys % n_types


def read_cells(obs: pd.DataFrame, columns: ReferenceColumns) -> ReferenceCells:
    """Read the columns named, and account for every cell that lacks a label."""
    options = roles.adjusting_options(columns.covariates, columns.batches)
    roles.require_one_role(columns.cell_type, "--cell-type", options | {columns.donor: "--donor"})
    notes: list[str] = []
    chosen, table = roles.choose_cells(obs, columns.where, notes)
    cell_type = roles.read_labels(table, columns.cell_type, "--cell-type")
    if len(cell_type.categories) > MOST_TYPES:
        raise InputError(
            f"Column '{columns.cell_type}' has {len(cell_type.categories):,} labels, and the limit is "
            f"{MOST_TYPES} cell types. Merge them into broader types, or choose some with --where."
        )
    for name in cell_type.categories.intersection(_RESERVED):
        other = name
        while other in cell_type.categories:
            other += " (reference)"
        cell_type = cell_type.rename_categories({name: other})
        notes.append(f"The type '{name}' is called '{other}' here, as the results have a column '{name}'.")

    unit, option = (
        (columns.donor, "--donor") if columns.donor else (next(iter(columns.batches), None), "--batch")
    )
    donor = (
        roles.one_label("specimen", len(table)) if unit is None else roles.read_labels(table, unit, option)
    )
    cells = ReferenceCells(chosen, cell_type, donor, {}, tuple(cell_type.categories), tuple(notes))
    cells = cells.without(pd.isna(cell_type), f"with no value in '{columns.cell_type}'")
    cells = cells.without(pd.isna(cells.donor), f"with no value in '{unit}'")

    notes = list(cells.notes)
    adjustments = roles.read_adjustments(obs, cells.cells, options, cells.donor, notes)
    return replace(cells, adjustments=adjustments, notes=tuple(notes))
