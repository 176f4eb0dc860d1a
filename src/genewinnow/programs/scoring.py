"""Scoring new cells with a fitted model's weights."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.counts.counts import Counts
from genewinnow.design.labels import select_cells
from genewinnow.errors import listing, option, plural
from genewinnow.io.folder import result_folder
from genewinnow.io.sources import PathLike
from genewinnow.io.tables import write_table
from genewinnow.programs.projection import GOOD_COVERAGE, Transform, score_table

SCORES = "scores.tsv.gz"
_MOST_BEYOND_DEPTHS = 0.1


def score_cells(
    counts: Counts, scaling: Transform, weights: Floats, programs: list[str], where: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for every cell, with a warning where the data lack genes or differ in depth."""
    cells = np.flatnonzero(select_cells(counts.obs, where))
    scores, shares = scaling.project(counts, cells, weights, programs)
    notes = [*counts.notes, *scaling.describe_match(counts)]
    if n_outside := len(scores) - len(cells):
        notes.append(f"Left without scores: {plural(n_outside, 'cell')} outside {option('where')}.")
    if programs and (n_empty := int(np.isnan(scores[cells, 0]).sum())):
        notes.append(f"Left without scores: {plural(n_empty, 'cell')} with no counts.")
    warn_of_low_coverage(shares, programs)
    if programs and (beyond := scaling.share_beyond_depths(counts, cells)) > _MOST_BEYOND_DEPTHS:
        warnings.warn(
            f"{beyond:.0%} of these cells are shallower or deeper than any that was fitted. "
            "Compare their scores with each other, and not with the fitted cells'.",
            stacklevel=3,
        )
    table = score_table(counts.obs.index, scores, programs)
    table.attrs["coverage"] = dict(zip(programs, shares.tolist(), strict=True))
    table.attrs["notes"] = notes
    return table


def warn_of_low_coverage(shares: Floats, programs: Sequence[str]) -> list[str]:
    """Warn where the data lack much of a program, and give the warning as a note."""
    low = [name for name, share in zip(programs, shares, strict=True) if share < GOOD_COVERAGE]
    if not low:
        return []
    note = f"Over a tenth of the weight of {listing(low)} lies on genes that these cells lack."
    warnings.warn(note, stacklevel=4)
    return [note]


def save_scores(
    scores: pd.DataFrame, folder: PathLike, fingerprint: str, warned: Sequence[str], overwrite: bool
) -> None:
    """Write a result folder of scores alone. `fingerprint` is that of the programs' own input."""
    record = {
        "command": "score",
        "programs": fingerprint,
        "coverage": scores.attrs["coverage"],
        "notes": [*scores.attrs["notes"], *warned],
    }
    with result_folder(Path(folder), record, overwrite) as draft:
        write_table(scores, draft / SCORES)
