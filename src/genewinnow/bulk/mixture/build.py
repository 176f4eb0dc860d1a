"""From a panel and a bulk table to the findings of `deconvolve`."""

from __future__ import annotations

import hashlib

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.bulk.mixture import compare, tabulate
from genewinnow.bulk.mixture.fit import as_counts, fit_mixture, require_enough_genes, with_measured_ratios
from genewinnow.bulk.mixture.matched import match_donors, measure_ratios
from genewinnow.bulk.mixture.result import FITTED, Deconvolution
from genewinnow.bulk.mixture.unknown import NEEDS
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.settings import MixtureSettings
from genewinnow.errors import InputError, listing, option
from genewinnow.io.bulk.table import Bulk


def estimate_fractions(
    panel: Panel,
    table: Bulk,
    matched: Bulk | None,
    groups: pd.Categorical | None,
    settings: MixtureSettings,
) -> Deconvolution:
    """Fit the samples that can be fitted, and give the others their reason."""
    given = panel  # the result hands out this one, which notices later changes to its tables
    panel = panel.in_order()
    values, status, notes = _read_samples(panel, table, groups, settings.units)
    fitted = status == FITTED
    corrected, measured = _correct_platform(panel, matched, settings.units, notes)
    mixture = fit_mixture(corrected, values if fitted.all() else values[:, fitted], table.present, settings)
    if settings.unknown and mixture.unknown is None:
        notes.append(
            f"Unknown content is not estimated, as that needs {NEEDS}. "
            "Fractions are shares of the known types."
        )
    fractions = tabulate.fraction_table(panel, mixture, table.samples, fitted)
    samples = tabulate.sample_table(mixture, table.samples, status)
    comparisons = pd.DataFrame(columns=compare.COLUMNS.split())
    if groups is not None:
        samples = samples.assign(group=pd.Series(groups, dtype=object).fillna(""))
        comparisons = compare.compare_groups(fractions.iloc[:, 1:], groups)
    foreign = () if mixture.unknown is None or mixture.unknown.share < 0.01 else mixture.unknown.genes
    return Deconvolution(
        fractions=fractions,
        estimates=tabulate.estimate_table(panel, mixture, fractions, status),
        samples=samples,
        genes=tabulate.gene_table(panel, mixture, table.present, values.sum(axis=1) > 0).assign(**measured),
        comparisons=comparisons,
        observed=mixture.observed.astype(np.float32),
        fitted=mixture.fitted.astype(np.float32),
        error_correlation=mixture.intervals.correlation,
        platform_spread=mixture.platform.spread,
        foreign_genes=tuple(panel.names.names[gene] for gene in foreign),
        settings=settings,
        panel=given,
        fingerprint=hashlib.sha256(np.ascontiguousarray(table.values[panel.chosen]).data).hexdigest(),
        notes=(*notes, *panel.notes),
    )


def _read_samples(
    panel: Panel, table: Bulk, groups: pd.Categorical | None, units: str | None
) -> tuple[Floats, np.ndarray, list[str]]:
    """The values on the scale of reads, each sample's status, and notes on both."""
    require_enough_genes(panel, panel.chosen[table.present[panel.chosen]], "are in the bulk table")
    values, units = as_counts(table.values, table.present, panel.reference, units)
    notes = [*table.notes, f"The bulk values are taken as {'counts' if units == 'counts' else 'TPM'}."]
    status = tabulate.sample_status(values[panel.chosen])
    if not (status == FITTED).any():
        raise InputError(f"Every sample has {status[0]}. Check the table, and {option('units')}.")
    if groups is not None and (blank := pd.isna(groups)).any():
        names = listing(np.array(table.samples, dtype=object)[blank])
        notes.append(f"Left out of the comparison, with no group in the sheet: {names}.")
    return values, status, notes


def _correct_platform(
    panel: Panel, matched: Bulk | None, units: str | None, notes: list[str]
) -> tuple[Panel, dict[str, Floats]]:
    """The panel with the ratios that matched bulks show, and the gene table's columns about them."""
    if matched is None:
        return panel, {}
    ratios = measure_ratios(panel, match_donors(matched, panel.donors, panel.reference, units), notes)
    chosen = ratios.reindex(panel.chosen)
    columns = {
        "matched_log2_ratio": chosen["log_ratio"].to_numpy() / np.log(2),
        "matched_padj": chosen["padj"].to_numpy(),
    }
    return with_measured_ratios(panel, ratios.index.to_numpy(), ratios["log_ratio"].to_numpy()), columns
