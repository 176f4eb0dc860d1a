"""From a bulk table to the result of `deconvolve`, with a row for every sample, type and gene."""

from __future__ import annotations

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Mask, placed
from genewinnow.bulk.expression.changes import compare_types
from genewinnow.bulk.expression.shared import keep_bulk
from genewinnow.bulk.mixture import cohorts, compare
from genewinnow.bulk.mixture.calibrate import as_calibrated
from genewinnow.bulk.mixture.fit import (
    Mixture,
    as_counts,
    require_enough_genes,
    with_measured_ratios,
)
from genewinnow.bulk.mixture.flags import goodness
from genewinnow.bulk.mixture.matched import Matched, match_donors, measure_ratios
from genewinnow.bulk.mixture.result import FITTED, SHALLOW_FLAG, UNKNOWN, Deconvolution
from genewinnow.bulk.mixture.unknown import NEEDS
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.settings import ROBUST, MixtureSettings
from genewinnow.bulk.spots.groups import subjects_of
from genewinnow.bulk.spots.shallow import as_spots, too_shallow
from genewinnow.design.question import Question
from genewinnow.errors import InputError, as_text, listing, not_found, option, plural
from genewinnow.io.bulk import Bulk
from genewinnow.io.bulk.columns import UNLIKE_EXPRESSION
from genewinnow.io.metadata import read_sheet
from genewinnow.status import USED, Note, as_note

_FEWEST_COUNTS = 20
_FEWEST_SEEN = 0.02  # of the genes that the richest sample has


def estimate_fractions(
    panel: Panel,
    table: Bulk,
    matched: Bulk | None,
    sheet: pd.DataFrame | None,
    question: Question | None,
    settings: MixtureSettings,
    platform: str | None = None,
) -> Deconvolution:
    """Fit the samples that can be fitted, and give the others their reason."""
    given = panel  # the result hands out this one, which notices later changes to its tables
    panel = panel.in_order()
    require_enough_genes(panel, panel.chosen[table.present[panel.chosen]], "are in the bulk table")
    status = np.array(table.reasons, dtype=object)
    is_unlike = cohorts.unlike_any_type(panel.reference, table.values, _comparable(panel, table))
    status[(status == "") & is_unlike] = UNLIKE_EXPRESSION
    is_sample = status == ""
    rows = (
        None if sheet is None else read_sheet(sheet, list(np.array(table.samples, dtype=object)[is_sample]))
    )
    platforms = _platforms(panel, table, is_sample, rows, platform, settings)
    values, notes = _as_reads(panel, table, platforms, settings.units)
    status[is_sample] = sample_status(values[panel.chosen][:, is_sample]) if is_sample.any() else []
    fitted = status == FITTED
    if not fitted.any():
        raise InputError(f"Every sample has {status[0]}. Check the table, and {option('units')}.")
    groups = {}
    if len(set(platforms[fitted])) > 1:
        groups["platform"] = platforms
        notes.append(_describe_platforms(table.samples, platforms, fitted, platform))
    design = None
    if question is not None and rows is not None:
        design = compare.read_design(rows, question)
        if question.donor:  # masking can hide only the names that the result holds
            groups["subject"] = np.full(len(status), "", dtype=object)
            groups["subject"][is_sample] = subjects_of(rows, question)
        if design.levels:
            groups["group"] = np.full(len(status), "", dtype=object)
            groups["group"][is_sample] = compare.groups_of(design)
        elif (numbers := compare.numbers_of(rows, question)) is not None:
            groups["condition"] = placed(numbers, is_sample, len(status))
        design, said = compare.across_platforms(
            design, rows, question, platforms[is_sample], fitted[is_sample]
        )
        notes += [Note(f"In the comparison: {note}", as_note(note).kind) for note in (*design.notes, *said)]
    corrected = panel
    measured: dict[str, Floats] = {}
    if panel.calibration is not None:
        corrected = as_calibrated(panel, panel.calibration)
        measured = {"calibrated_log2_ratio": panel.calibration.log_ratio[panel.chosen] / np.log(2)}
        notes.append(
            f"Gene ratios from {plural(panel.calibration.n_samples, 'sample')} measured both ways are "
            "applied. They hold for bulks of the same protocol."
        )
    if matched is not None:
        of_donors = match_donors(matched, panel.donors, panel.reference, settings.units)
        corrected, measured, note = _correct_platform(panel, of_donors)
        notes.append(note)
    of_fitted = values if fitted.all() else values[:, fitted]
    parts = cohorts.fit_cohorts(corrected, of_fitted, table.present, platforms[fitted], settings)
    mixture = cohorts.joined(parts)
    is_shallow = too_shallow(of_fitted, table.present, panel, platforms[fitted])
    if is_shallow.any() and settings.method is ROBUST:
        mixture = as_spots(
            mixture, is_shallow, corrected, of_fitted, table.present, platforms[fitted], settings
        )
        notes.append(f"Samples with {SHALLOW_FLAG} got the fit for spots, which does better at that depth.")
    if settings.unknown and mixture.unknown is not None and any(p.mixture.unknown is None for p in parts):
        notes.append(f"Unknown content is given as 0 on platforms that lack {NEEDS}.")
    if settings.unknown and mixture.unknown is None:
        notes.append(
            f"Unknown content is not estimated, as that needs {NEEDS}. "
            "Fractions are shares of the known types."
        )
    fractions = fraction_table(panel, mixture, table.samples, fitted)
    samples = sample_table(parts, table.samples, status).assign(**groups)
    samples.loc[np.flatnonzero(fitted)[is_shallow], "flag"] = SHALLOW_FLAG
    columns = list(Deconvolution.TABLES["comparisons"].columns)
    comparisons = pd.DataFrame(columns=columns)
    if design is not None:
        comparisons = compare.compare_fractions(fractions.iloc[is_sample, 1:], design)[columns]
    foreign = () if mixture.unknown is None else mixture.unknown.genes
    result = Deconvolution(
        fractions=fractions,
        estimates=estimate_table(panel, mixture, fractions, status),
        samples=samples,
        genes=gene_table(
            panel, parts[0].mixture, table.present, of_fitted[:, parts[0].samples].sum(axis=1) > 0
        ).assign(**measured),
        comparisons=comparisons,
        observed=mixture.observed.astype(np.float32),
        fitted=mixture.fitted.astype(np.float32),
        error_correlation=mixture.intervals.correlation,
        platform_spread=mixture.platform.spread,
        foreign_genes=tuple(panel.names.names[gene] for gene in foreign),
        settings=settings,
        panel=given,
        question=question,
        random_batches=() if design is None else design.columns.random,
        fingerprint=hashlib.sha256(np.ascontiguousarray(table.values[panel.chosen]).data).hexdigest(),
        notes=(*notes, *panel.notes),
        shared=keep_bulk(of_fitted, table.present, mixture.rna, platforms[fitted]),
    )
    if design is None:
        return result
    profiles = result._profiles
    rival = None
    if profiles.cohort.rna.shape[1] > len(profiles.types):
        plain = replace(settings, unknown=False)
        parts = cohorts.fit_cohorts(corrected, of_fitted, table.present, platforms[fitted], plain)
        rival = replace(profiles, bulk=replace(profiles.bulk, rna=cohorts.joined(parts).rna))
        doubt = (
            "A strong change within a type looks like unknown content, so genes are tested with and without "
            "that. A gene changes if either test says so, and is placed in a type only if both do."
        )
        result = replace(result, notes=(*result.notes, doubt))
    type_genes = compare_types(profiles, design, fitted[is_sample], panel.chosen, rival)
    return replace(result, type_genes=type_genes)


def _comparable(panel: Panel, table: Bulk) -> Mask:
    """The genes that both measured. One that a file of the reference does not list reads as zero there."""
    return table.present & (panel.background | (panel.reference.totals > 0))


def _platforms(
    panel: Panel,
    table: Bulk,
    is_sample: Mask,
    rows: pd.DataFrame | None,
    column: str | None,
    settings: MixtureSettings,
) -> np.ndarray:
    """Each sample's platform, by the sheet or as found, and '' for the other columns."""
    platforms = np.full(len(is_sample), "", dtype=object)
    if column is None or rows is None:
        values = table.values if is_sample.all() else table.values[:, is_sample]
        found = cohorts.find_platforms(panel.reference, values, _comparable(panel, table))
        found = cohorts.without_carriers(panel, values, table.present, found, settings)
        platforms[is_sample] = [f"platform {number + 1}" for number in found]
        return platforms
    if column not in rows:
        raise not_found(column, "a column of the sheet", rows.columns)
    named = ["" if pd.isna(value) else as_text(value) for value in rows.loc[:, [column]].iloc[:, 0]]
    if lacking := [sample for sample, name in zip(rows.index, named, strict=True) if not name]:
        raise InputError(f"The sheet has no '{column}' for {listing(lacking)}. Name every sample's platform.")
    platforms[is_sample] = named
    return platforms


def _describe_platforms(
    samples: tuple[str, ...], platforms: np.ndarray, fitted: Mask, column: str | None
) -> str:
    names = np.array(samples, dtype=object)
    groups = "; ".join(
        f"'{name}': {listing(names[fitted & (platforms == name)], 3)}"
        for name in dict.fromkeys(platforms[fitted])
    )
    how = f"Each platform in '{column}' has its own gene ratios ({groups})."
    if column is None:
        how = (
            "Most genes differ between groups of samples, as they do between platforms, so each group has "
            f"its own gene ratios ({groups}). To set the groups yourself, use {option('platform')}."
        )
    return Note(f"{how} The table of genes describes the largest.", "warning")


def _as_reads(
    panel: Panel, table: Bulk, platforms: np.ndarray, units: str | None
) -> tuple[Floats, list[str]]:
    """The values on the scale of reads, and notes on them. Platforms may differ in their units."""
    values: Floats = np.zeros(table.values.shape)
    taken = {}
    for name in dict.fromkeys(filter(None, platforms)):
        own = platforms == name
        if own.all():  # which spares a large table of counts its copy
            values, found = as_counts(table.values, table.present, panel.reference, units)
        else:
            values[:, own], found = as_counts(table.values[:, own], table.present, panel.reference, units)
        taken[name] = "counts" if found == "counts" else "TPM"
    kinds = set(taken.values())
    each = ", ".join(f"{unit} ('{name}')" for name, unit in taken.items())
    said = kinds.pop() if len(kinds) == 1 else each
    return values, [*table.notes, f"The bulk values are taken as {said}."]


def _correct_platform(panel: Panel, matched: Matched) -> tuple[Panel, dict[str, Floats], str]:
    """The panel with the ratios that matched bulks show, the gene table's columns about them, and a note."""
    ratios = measure_ratios(panel, matched)
    chosen = ratios.reindex(panel.chosen)
    columns = {
        "matched_log2_ratio": chosen["log_ratio"].to_numpy() / np.log(2),
        "matched_padj": chosen["padj"].to_numpy(),
    }
    note = (
        f"Matched bulks of {plural(len(matched.donor), 'donor')} show a platform difference in "
        f"{(ratios['padj'] <= 0.05).sum():,} of {plural(len(ratios), 'gene')}; the measured ratios "
        "are applied."
    )
    corrected = with_measured_ratios(panel, ratios.index.to_numpy(), ratios["log_ratio"].to_numpy())
    return corrected, columns, note


def sample_status(panel_counts: Floats) -> np.ndarray:
    """'fitted', or why a sample cannot be; `panel_counts` is genes × samples."""
    totals = panel_counts.sum(axis=0)
    seen = np.count_nonzero(panel_counts, axis=0)
    reasons = {
        "no counts in the panel's genes": totals == 0,
        "too few counts in the panel's genes": totals < _FEWEST_COUNTS,
        "counts in too few of the panel's genes": seen < _FEWEST_SEEN * seen.max(),
    }
    return np.select(list(reasons.values()), list(reasons), FITTED).astype(object)


def fraction_table(panel: Panel, mixture: Mixture, samples: tuple[str, ...], fitted: Mask) -> pd.DataFrame:
    """Cell fractions, with a row for each sample. Those not fitted are empty."""
    types = [*panel.reference.types, UNKNOWN][: mixture.cells.shape[1]]
    table = pd.DataFrame(placed(mixture.cells, fitted, len(fitted)), columns=types)
    table.insert(0, "sample", samples)
    return table


def estimate_table(
    panel: Panel, mixture: Mixture, fractions: pd.DataFrame, status: np.ndarray
) -> pd.DataFrame:
    """Each sample and type with its interval. Types that the panel left out are there with their reason."""
    left_out = panel.cell_types[panel.cell_types["status"] != USED]
    types = [*fractions.columns[1:], *left_out["cell_type"]]
    columns = {
        "fraction": mixture.cells,
        "ci_low": np.minimum(mixture.intervals.low, mixture.cells),
        "ci_high": np.maximum(mixture.intervals.high, mixture.cells),
        "rna_fraction": mixture.rna,
    }
    # The types that were left out come last.
    has_value = np.outer(status == FITTED, np.arange(len(types)) < mixture.cells.shape[1]).ravel()
    reasons = np.repeat(status[:, None], len(types), axis=1)
    reasons[:, len(types) - len(left_out) :] = "too few cells in the reference"
    return pd.DataFrame(
        {
            "sample": np.repeat(fractions["sample"].to_numpy(), len(types)),
            "cell_type": np.tile(np.array(types, dtype=object), len(status)),
            **{name: placed(values.ravel(), has_value, len(has_value)) for name, values in columns.items()},
            "status": reasons.ravel(),
        }
    )


def sample_table(parts: list[cohorts.Part], samples: tuple[str, ...], status: np.ndarray) -> pd.DataFrame:
    """Each sample's goodness of fit, and what is wrong with it."""
    fitted = np.flatnonzero(status == FITTED)
    fits = pd.concat([goodness(part.mixture).set_axis(fitted[part.samples]) for part in parts])
    fits = fits.reindex(range(len(status))).fillna({"flag": ""})
    return pd.DataFrame(
        {"sample": samples, "status": status, **{name: fits[name].to_numpy() for name in fits}}
    )


def gene_table(panel: Panel, mixture: Mixture, present: Mask, has_counts: Mask) -> pd.DataFrame:
    """Each panel gene's platform ratio and weight, or why it was not used."""
    used = np.isin(panel.chosen, mixture.genes)
    cases = [used, ~present[panel.chosen], ~has_counts[panel.chosen]]
    ratio = mixture.observed.mean(axis=1) / mixture.platform.expected(panel.reference, mixture.genes)
    columns = {
        "log2_ratio": np.log2(ratio),
        "weight": mixture.platform.weights,
        "range_bound": mixture.range_bound,
    }
    return pd.DataFrame(
        {
            "gene": panel.selected,
            "symbol": panel.names.shown_at(panel.chosen),
            "status": np.select(cases, [USED, "not in the bulk table", "no counts"], "out of range").astype(
                object
            ),
            "highest_in": panel.genes["highest_in"].to_numpy()[panel.chosen],
            **{name: placed(values, used, len(used)) for name, values in columns.items()},
            "gene_index": panel.chosen,
        }
    )
