"""Platform ratios from samples that were measured both as bulk and as single cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from genewinnow.arrays import Floats, Mask, placed
from genewinnow.bulk.mixture.fit import as_counts, require_enough_genes, with_measured_ratios
from genewinnow.bulk.panel.result import Calibration, Panel
from genewinnow.bulk.spots.shallow import shallow_samples
from genewinnow.errors import InputError, listing, option
from genewinnow.io.bulk import Bulk, BulkSource, read_bulk, require_bulk_files
from genewinnow.status import Note

_FEWEST_COUNTS = 10  # of a gene in all the samples, for a ratio
_RATIO_VARIANCE = 0.05  # of a gene's log ratio between samples, beyond counting
_MOST_DROPOUT = 0.25  # of the genes that a sample should have well counted
_LEFT_OUT = "Left out of the calibration, with too few counts or with counts in too few genes:"


def require_pair(tables: Sequence[BulkSource]) -> None:
    """Refuse what is not two tables, before any work is done."""
    if not isinstance(tables, tuple | list) or len(tables) != 2:
        raise InputError(
            f"{option('calibration')} takes two tables: the bulks, and then the same samples' summed cells."
        )
    for table in tables:
        require_bulk_files(table)


def calibrate(panel: Panel, tables: Sequence[BulkSource]) -> Panel:
    """The panel with each gene's ratio of the bulks to the sums, in place of any that it had."""
    name = option("calibration")
    bulks, sums = (read_bulk(table, panel.names) for table in tables)
    samples = _shared_samples(bulks, sums)
    in_bulk = as_counts(bulks.values, bulks.present, panel.reference, None)[0]
    in_bulk = in_bulk[:, [bulks.samples.index(sample) for sample in samples]]
    summed = sums.values[:, [sums.samples.index(sample) for sample in samples]]
    present = bulks.present & sums.present
    require_enough_genes(panel, panel.chosen[present[panel.chosen]], f"are in both tables of {name}")
    is_sound = ~shallow_samples(in_bulk, present, panel) & in_bulk[present].any(axis=0)
    is_sound &= summed[present].any(axis=0)
    if is_sound.any():
        is_sound[is_sound] = ~_lack_genes(in_bulk[present][:, is_sound], summed[present][:, is_sound])
    failed = listing(np.array(samples, dtype=object)[~is_sound])
    if not is_sound.any():
        raise InputError(
            f"The samples of {name} have too few counts to show the platform: {failed}. "
            "Give deeper ones, or leave the option out."
        )
    in_bulk = in_bulk[:, is_sound]
    summed = summed[:, is_sound]
    # A gene without reads has a low ratio only if the bulks are deep enough to have shown it.
    due = summed.sum(axis=1) * in_bulk[present].sum() / summed[present].sum()
    counts = np.minimum(summed.sum(axis=1), np.maximum(in_bulk.sum(axis=1), due))
    is_measured = present & (counts >= _FEWEST_COUNTS)
    require_enough_genes(panel, panel.chosen[is_measured[panel.chosen]], f"are in both tables of {name}")
    ratios = placed(_log_ratios(in_bulk[is_measured], summed[is_measured]), is_measured, len(is_measured))
    notes = [note for note in panel.notes if not note.startswith(_LEFT_OUT)]
    if not is_sound.all():
        notes.append(Note(f"{_LEFT_OUT} {failed}.", "warning"))
    return replace(panel, calibration=Calibration(ratios, int(is_sound.sum())), notes=tuple(notes))


def _shared_samples(bulks: Bulk, sums: Bulk) -> list[str]:
    """The samples of both tables. One that has counts must be in both."""
    samples = [sample for sample in bulks.samples if sample in sums.samples]
    alone = []
    for table in (bulks, sums):
        for sample, reason, values in zip(table.samples, table.reasons, table.values.T, strict=True):
            if sample not in samples and not reason and values.any():
                alone.append(sample)
            elif sample in samples and reason and values.any():
                samples.remove(sample)
    if alone or not samples:
        raise InputError(
            f"The two tables of {option('calibration')} must hold the same samples, named alike. "
            f"These have no counts in one of them: {listing(alone or bulks.samples)}."
        )
    return samples


def _expected(bulk: Floats, summed: Floats) -> Floats:
    """The bulks' counts, if each gene had the ratio that all samples' reads give together."""
    scaled = (summed + 0.5) * bulk.sum(axis=0) / summed.sum(axis=0)
    return scaled * ((bulk.sum(axis=1) + 0.5) / scaled.sum(axis=1))[:, None]


def _lack_genes(bulk: Floats, summed: Floats) -> Mask:
    """Libraries whose reads are in few genes: they have none of many that should be well counted."""
    is_due = _expected(bulk, summed) >= _FEWEST_COUNTS
    return (is_due & (bulk == 0)).sum(axis=0) > _MOST_DROPOUT * is_due.sum(axis=0)


def _log_ratios(bulk: Floats, summed: Floats) -> Floats:
    """Each gene's mean log ratio, with its samples weighted by their precision.

    The logs are taken around the pooled ratio, so that a count of zero in a shallow sample says little.
    """
    expected = _expected(bulk, summed)
    weights = 1 / (_RATIO_VARIANCE + 1 / expected + 1 / (summed + 0.5))
    residuals = np.log((bulk + 0.5) / (expected + 0.5))
    residuals -= np.average(residuals, axis=0, weights=weights)
    pooled = np.log(expected[:, 0] / (summed[:, 0] + 0.5))
    ratios = pooled + np.average(residuals, axis=1, weights=weights)
    return ratios - np.median(ratios)


def as_calibrated(panel: Panel, calibration: Calibration) -> Panel:
    """The panel as the bulk platform would have measured it. Genes with no ratio weigh less."""
    is_measured = np.isfinite(calibration.log_ratio)
    ratios = calibration.log_ratio[is_measured]
    panel = with_measured_ratios(panel, np.flatnonzero(is_measured), ratios)
    sampling = panel.reference.sampling + ratios.var() * ~is_measured[:, None]
    return replace(panel, reference=replace(panel.reference, sampling=sampling))
