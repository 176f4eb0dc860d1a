"""Samples that are too shallow for the fit on logarithms get the fit for spots."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Mask
from genewinnow.bulk.mixture.fit import Mixture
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

_MOST_HELPING = 50  # deep samples, which are enough to show a platform


def is_shallow(table: Bulk, panel: Panel) -> bool:
    """Whether the values are counts, and the usual sample has few for each gene of the panel."""
    values = table.values[panel.chosen[table.present[panel.chosen]]]
    depths = values.sum(axis=0)
    if not depths.any() or (values % 1).any():
        return False
    return bool(np.median(depths[depths > 0]) < calibration.SHALLOW_COUNTS * len(values))


def shallow_samples(values: Floats, present: Mask, panel: Panel) -> Mask:
    """The columns of counts, reference genes × samples, that have few for each gene of the panel."""
    values = values[panel.chosen[present[panel.chosen]]]
    return (values.mean(axis=0) < calibration.SHALLOW_COUNTS) & ~(values % 1).any(axis=0)


def too_shallow(values: Floats, present: Mask, panel: Panel, platforms: np.ndarray) -> Mask:
    """The samples that the fit for spots serves better. Among deep ones, the fit for bulks holds longer."""
    is_shallow = shallow_samples(values, present, panel)
    is_among_deep = pd.Series(is_shallow).groupby(platforms).transform("mean").to_numpy() <= 0.5
    depths = values[panel.chosen[present[panel.chosen]]].mean(axis=0)
    return is_shallow & (~is_among_deep | (depths < calibration.SHALLOW_AMONG_DEEP))


def as_spots(
    mixture: Mixture,
    is_shallow: Mask,
    panel: Panel,
    values: Floats,
    present: Mask,
    platforms: np.ndarray,
    settings: MixtureSettings,
) -> Mixture:
    """The mixture with its shallow samples fitted as spots. The deep ones help to learn their platform.

    So few counts cannot show unknown content, so it is that of the deep samples, with no upper limit.
    """
    n_types = len(panel.reference.types)
    genes = np.array(panel.names.names, dtype=object)[present]
    given = (mixture.cells, mixture.rna, mixture.intervals.low, mixture.intervals.high)
    cells, rna, low, high = (table.copy() for table in given)
    for name in dict.fromkeys(platforms[is_shallow]):
        rows = np.flatnonzero((platforms == name) & is_shallow)
        deep = np.flatnonzero((platforms == name) & ~is_shallow)
        helping = deep[:: len(deep) // _MOST_HELPING + 1]
        counts = pd.DataFrame(values[np.ix_(present, np.append(rows, helping))].round(), genes)
        found = deconvolve_spots(
            counts, panel, None, Question("", ""), settings, n_wanted=len(rows)
        ).estimates
        unknown = cells[deep, n_types:].sum() / max(len(deep), 1)
        known = {"fraction": cells, "rna_fraction": rna, "ci_low": low, "ci_high": high}
        for column, table in known.items():
            shares = found[column].to_numpy().reshape(counts.shape[1], -1)[: len(rows), :n_types]
            table[rows, :n_types] = shares * (1 - unknown)
        for table, share in ((cells, unknown), (rna, unknown), (low, 0), (high, np.nan)):
            table[rows, n_types:] = share
    return replace(mixture, cells=cells, rna=rna, intervals=replace(mixture.intervals, low=low, high=high))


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
