"""Samples that are too shallow for the fit on logarithms get the fit for spots."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.settings import MixtureSettings
from genewinnow.bulk.spots import calibration
from genewinnow.bulk.spots.result import SpotDeconvolution
from genewinnow.bulk.spots.run import deconvolve_spots
from genewinnow.design.question import Question
from genewinnow.errors import InputError, option
from genewinnow.io.bulk import Bulk
from genewinnow.io.metadata import read_sheet
from genewinnow.status import Note


def is_shallow(table: Bulk, panel: Panel) -> bool:
    """Whether the values are counts, and the usual sample has few for each gene of the panel."""
    values = table.values[panel.chosen[table.present[panel.chosen]]]
    depths = values.sum(axis=0)
    if not depths.any() or (values % 1).any():
        return False
    return bool(np.median(depths[depths > 0]) < calibration.SHALLOW_COUNTS * len(values))


def deconvolve_shallow(
    table: Bulk, panel: Panel, sheet: pd.DataFrame | None, question: Question, settings: MixtureSettings
) -> SpotDeconvolution:
    """Fit the samples as spots. They may well be spots, so they are replicates only if the user says so."""
    if question.condition and not question.donor:
        raise InputError(
            f"These samples are as shallow as spots, which are no replicates. Name each one's donor with "
            f"{option('subject')}, even if each has its own. For spatial data, add {option('spots', True)}."
        )
    samples = np.array(table.samples, dtype=object)
    rows = None if sheet is None else read_sheet(sheet, list(samples[np.array(table.reasons) == ""]))
    genes = np.array(panel.names.names, dtype=object)[table.present]
    counts = pd.DataFrame(table.values[table.present], genes, samples)
    result = deconvolve_spots(counts, panel, rows, question, settings, "X", table.reasons)
    note = Note(
        "The samples have too few counts for the fit of bulk samples, so they were fitted as spots. "
        f"To have maps of spatial data, give {option('spots', True)}.",
        "warning",
    )
    return replace(result, notes=(note, *table.notes, *result.notes))
