"""Platform ratios from samples that were measured both as bulk and as single cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from genewinnow.arrays import placed
from genewinnow.bulk.mixture.fit import as_counts, require_enough_genes, with_measured_ratios
from genewinnow.bulk.mixture.matched import log_differences
from genewinnow.bulk.panel.result import Calibration, Panel
from genewinnow.errors import InputError, listing, option
from genewinnow.io.bulk import BulkSource, read_bulk, require_bulk_files

_FEWEST_COUNTS = 10  # of a gene in all the sums, for a ratio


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
    usable = [
        {
            sample: at
            for at, sample in enumerate(table.samples)
            if not table.reasons[at] and table.values[:, at].any()
        }
        for table in (bulks, sums)
    ]
    samples = [sample for sample in usable[0] if sample in usable[1]]
    if not samples or len(samples) < max(map(len, usable)):
        alone = [sample for own in usable for sample in own if sample not in samples] or bulks.samples
        raise InputError(
            f"The two tables of {name} must hold the same samples, named alike. "
            f"These have no counts in one of them: {listing(alone)}."
        )
    in_bulk = as_counts(bulks.values, bulks.present, panel.reference, None)[0]
    in_bulk = in_bulk[:, [usable[0][sample] for sample in samples]]
    summed = sums.values[:, [usable[1][sample] for sample in samples]]
    is_measured = bulks.present & sums.present & (summed.sum(axis=1) >= _FEWEST_COUNTS)
    require_enough_genes(panel, panel.chosen[is_measured[panel.chosen]], f"are in both tables of {name}")
    ratios = log_differences(in_bulk[is_measured], summed[is_measured]).mean(axis=1)
    return replace(
        panel, calibration=Calibration(placed(ratios, is_measured, len(is_measured)), len(samples))
    )


def as_calibrated(panel: Panel, calibration: Calibration) -> Panel:
    """The panel as the bulk platform would have measured it. Genes with no ratio weigh less."""
    is_measured = np.isfinite(calibration.log_ratio)
    ratios = calibration.log_ratio[is_measured]
    panel = with_measured_ratios(panel, np.flatnonzero(is_measured), ratios)
    sampling = panel.reference.sampling + ratios.var() * ~is_measured[:, None]
    return replace(panel, reference=replace(panel.reference, sampling=sampling))
