"""Does a program's activity differ between conditions? Donors are the replicates."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import Block
from genewinnow.design.compare import compare_values
from genewinnow.design.labels import as_identifiers
from genewinnow.design.limits import Minimums
from genewinnow.design.samples import ALL_CELLS, Samples
from genewinnow.design.subsets import describe_rows
from genewinnow.errors import option
from genewinnow.programs.cells import Cells
from genewinnow.programs.result import Programs
from genewinnow.status import TESTED, USED

MINIMUMS = Minimums(min_cells_per_donor=5)
_MOST_NAMED = 6
_LIKE_DEPTH = 1.2  # ratio of two conditions' median sizes


def compare_activity(
    samples: Samples, scores: Floats, programs: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """From the used cells' scores: the tests, the mean scores that they rest on, and notes."""
    means = pd.DataFrame(samples.means(scores.astype(float)), columns=programs)
    tests = compare_values(samples, means, MINIMUMS)
    tests = tests.rename(columns={"quantity": "program", "effect": "difference"})
    rows = describe_rows(samples, MINIMUMS)
    rows["used"] = rows["status"] == USED

    notes = [f"Activity is compared with '{samples.levels[0]}'."] if samples.levels else []
    by_type = samples.cell_types != (ALL_CELLS,)
    if not by_type:
        notes.append(
            "Activity is averaged over all cells, so it also moves with the shares of cell types. "
            f"To compare it within each type, name their column with {option('cell_type')}."
        )
    for reason, left_out in rows[~rows["used"]].groupby("status"):
        notes.append(f"The comparison leaves out, for {reason}: {_name_rows(left_out, rows, by_type)}.")
    for row in tests[tests["status"] != TESTED].drop_duplicates(["cell_type", "contrast"]).itertuples():
        where = f" in '{row.cell_type}'" if by_type else ""
        notes.append(f"Activity is not tested for '{row.contrast}'{where}: {row.status}.")

    keys = ["cell_type", "donor", "condition", *(["sample"] if rows["sample"].any() else [])]
    table = rows[[*keys, "n_cells", "used"]].join(means)[rows["n_cells"] > 0]
    table = table.sort_values(keys, key=lambda names: pd.Series(as_identifiers(names)), ignore_index=True)
    return tests[list(Programs.TABLES["activity"].columns)], table, notes


def _name_rows(left_out: pd.DataFrame, rows: pd.DataFrame, by_type: bool) -> str:
    """Some rows by type, donor and condition, or by type alone where they are all of its rows."""
    parts = []
    for cell_type, of_type in left_out.groupby("cell_type", sort=False):
        if by_type and len(of_type) == (rows["cell_type"] == cell_type).sum():
            parts.append(f"all of '{cell_type}'")
            continue
        names = [
            f"sample '{row.sample}'" if row.sample else f"donor '{row.donor}' under '{row.condition}'"
            for row in of_type.itertuples()
        ]
        parts.append((f"in '{cell_type}', " if by_type else "") + _first_few(names, ", "))
    return _first_few(parts, "; ")


def _first_few(parts: list[str], between: str) -> str:
    rest = [f"and {len(parts) - _MOST_NAMED} more in `donor_scores`"] if len(parts) > _MOST_NAMED else []
    return between.join([*parts[:_MOST_NAMED], *rest])


def plan_thinning(
    cells: Cells, chosen: Ints, size: Floats, seed: int
) -> tuple[Callable[[Block], Block] | None, list[str]]:
    """What brings the conditions to one depth if they differ, and a note. `size` is of the `chosen` cells.

    An error in the scores' depth trend is shared by all shallow donors, so no test of donors would see it.
    """
    samples = cells.compared
    row = samples.group[cells.used]
    of_rows = np.ones(len(samples.rows))
    # Types differ in depth, so each is levelled by itself: a change of their shares is no change of depth.
    for rows in samples.rows.groupby("cell_type").indices.values():
        inside = np.isin(row[chosen], rows)
        if inside.any():
            of_rows[rows] = _shares_kept(samples, row[chosen][inside], np.log(size[inside]))[rows]
    shares = np.where(row >= 0, of_rows[row], 1)
    if shares.min() == 1:
        return None, []
    note = (
        f"The conditions differ up to {1 / shares.min():.1f}-fold in depth, so activity is compared on "
        "counts thinned to the shallowest one's."
    )
    return _thinner(cells.used, shares, seed), [note]


def _shares_kept(samples: Samples, row: Ints, log_size: Floats) -> Floats:
    """For each row of the design, the share of its counts that levels these cells' conditions."""
    if samples.comparison.shape[1] == len(samples.levels):
        condition = samples.rows["condition"].to_numpy()
        medians = pd.Series(log_size).groupby(condition[row]).median()
        shares = np.exp(medians.min() - medians).reindex(condition).fillna(1).to_numpy()
    else:  # a slope or a formula: only the part of depth that follows its columns is taken out
        medians = pd.Series(log_size).groupby(row).median()
        trend = samples.comparison @ np.linalg.pinv(samples.comparison[medians.index]) @ medians.to_numpy()
        shares = np.minimum(np.exp(trend[medians.index].min() - trend), 1)
    return shares if shares[row].min() < 1 / _LIKE_DEPTH else np.ones(len(shares))


def _thinner(cells: Ints, shares: Floats, seed: int) -> Callable[[Block], Block]:
    """The function that keeps each molecule of a cell with that cell's share as its chance."""

    def thin(block: Block) -> Block:
        counts = block.counts.copy()
        for row, share in enumerate(shares[np.searchsorted(cells, block.cells)]):
            if share < 1:
                rng = np.random.default_rng([seed, block.cells[row]])  # so that blocks do not matter
                values = counts.data[counts.indptr[row] : counts.indptr[row + 1]]
                values[:] = rng.binomial(values.astype(int), share) + values % 1 * share
        return Block(counts, block.cells)

    return thin
