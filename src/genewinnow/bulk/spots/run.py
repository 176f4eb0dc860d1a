"""`deconvolve` for spots: from their counts to a result with a row for every spot, type and gene."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask, placed
from genewinnow.bulk.mixture import compare
from genewinnow.bulk.mixture.result import FITTED
from genewinnow.bulk.panel.result import EXCLUDED, Panel
from genewinnow.bulk.settings import MixtureSettings
from genewinnow.bulk.spots.fit import Fractions, SpotModel, count_up, fit_spots, learn_model
from genewinnow.bulk.spots.groups import read_groups, require_subjects
from genewinnow.bulk.spots.reading import match_genes, open_spots, require_spots
from genewinnow.bulk.spots.result import SpotDeconvolution, distinct_names
from genewinnow.design.question import Question
from genewinnow.errors import InputError, option, plural
from genewinnow.status import USED, Note, as_note

_FEWEST_GENES_A_TYPE = 2


def bulk_options(settings: MixtureSettings, of_bulk: dict[str, object]) -> list[str]:
    """The options that were given, and that only the fit for bulk samples takes."""
    of_settings = {
        "units": settings.units == "tpm",
        "solver": settings.solver != MixtureSettings.solver,
        "range_filter": settings.range_filter,
    }
    return [
        name for name, value in (of_bulk | of_settings).items() if value is not None and value is not False
    ]


def require_suited(
    source: Any, question: Question, settings: MixtureSettings, of_bulk: dict[str, object]
) -> None:
    """Refuse what can be refused before a panel is made."""
    if given := bulk_options(settings, of_bulk):
        raise InputError(
            f"{option('spots', True)} fits raw counts in a way of its own, so "
            f"{', '.join(map(option, given))} cannot apply. Leave that out."
        )
    require_subjects(question)
    require_spots(source)


def deconvolve_spots(
    source: Any,
    panel: Panel,
    sheet: pd.DataFrame | None,
    question: Question,
    settings: MixtureSettings,
    layer: str | None = None,
    reasons: Sequence[str] = (),
    needs_layer: bool = False,
    n_wanted: int | None = None,
) -> SpotDeconvolution:
    """Fit every spot that has a count, and give the others their reason.

    Shallow samples come with the `reasons` that their table gave against each, or ''. Those after the first
    `n_wanted` only help to learn the platform.
    """
    given = panel  # the result hands out this one, which notices later changes to its tables
    panel = panel.in_order()
    with open_spots(source, panel.names, layer, needs_layer) as spots:
        counts = spots.counts
        groups = read_groups(spots, sheet, question, are_samples=bool(reasons))
        gene_of, notes = match_genes(counts, panel.names)
        gene_status = _gene_status(panel, gene_of)
        gene_of[gene_status[gene_of] != USED] = -1
        outside = spots.places["outside"].to_numpy()
        totals, depths = count_up(counts, gene_of >= 0, ~outside)
        _require_enough(panel, int((totals[gene_of >= 0] > 0).sum()), outside)
        status = np.select([outside, depths == 0], ["no tissue", "no counts in the genes used"], FITTED)
        if reasons:
            status = np.where(np.array(reasons) == "", status, reasons)
        fitted = status == FITTED
        design = None if groups.design is None else compare.among_fitted(groups.design, fitted)
        model = learn_model(counts, panel.reference, gene_of, totals, depths, settings.seed, n_wanted)
        found = fit_spots(counts, model, np.flatnonzero(fitted))

    found = Fractions(*(placed(values, fitted, len(fitted)) for values in found))
    names = distinct_names(counts.obs.index)
    if not counts.obs.index.is_unique:
        notes.append("Spots that share a name were numbered, as in 'a' and 'a (2)'.")
    fractions = pd.DataFrame(found.cells, columns=list(panel.reference.types))
    columns = list(SpotDeconvolution.TABLES["comparisons"].columns)
    comparisons = pd.DataFrame(columns=columns)
    if design is not None:
        comparisons = compare.compare_fractions(fractions, design)[columns]
        notes += [Note(f"In the comparison: {note}", as_note(note).kind) for note in design.notes]
    fractions.insert(0, "sample", names)
    samples = {
        "sample": names,
        "status": status.astype(object),
        "n_counts": np.where(outside, np.nan, depths),
        "dispersion": found.dispersion,
        **{side: spots.places[side].to_numpy() for side in ("x", "y")},
    }
    notes.append("Fractions are shares of the reference's types: cells of another count as the nearest.")
    if panel.calibration is not None:
        unused = (
            "The panel's calibration is of a bulk protocol, and is not applied: spots give their own ratios."
        )
        notes.append(Note(unused, "warning"))
    no_genes = np.zeros((0, int(fitted.sum())), np.float32)
    return SpotDeconvolution(
        fractions=fractions,
        estimates=_estimate_table(panel, found, names, samples["status"]),
        samples=pd.DataFrame(samples | groups.columns),
        genes=_gene_table(panel, model, gene_status),
        comparisons=comparisons,
        observed=no_genes,
        fitted=no_genes,
        error_correlation=model.error_correlation(),
        platform_spread=model.platform.spread,
        foreign_genes=(),
        settings=settings,
        panel=given,
        question=question if question.condition else None,
        random_batches=() if design is None else design.columns.random,
        fingerprint=hashlib.sha256(totals.tobytes() + depths.tobytes()).hexdigest(),
        notes=(*spots.notes, *groups.notes, *notes, *panel.notes),
    )


def _gene_status(panel: Panel, gene_of: Ints) -> np.ndarray:
    """For each gene of the reference, 'used' or why not. A panel of the user's own genes confines the fit."""
    present = np.zeros(len(panel.background), bool)
    present[gene_of[gene_of >= 0]] = True
    is_chosen = panel.genes["selected"].to_numpy()
    is_barred = (~panel.background | (panel.genes["reason"] == EXCLUDED).to_numpy()) & ~is_chosen
    reasons = {
        "not in the spots": ~present,
        "not among the genes given": ~is_chosen & panel.is_given,
        "no counts in the reference": panel.reference.totals == 0,
    }
    status = np.select(list(reasons.values()), list(reasons), USED).astype(object)
    return np.where(is_barred & present, panel.genes["reason"].to_numpy(dtype=object), status)


def _require_enough(panel: Panel, n_genes: int, outside: Mask) -> None:
    if outside.all():
        raise InputError("Every spot is marked as outside the tissue. Check the column 'in_tissue'.")
    n_types = len(panel.reference.types)
    if n_genes < _FEWEST_GENES_A_TYPE * n_types:
        raise InputError(
            f"The spots have counts in {plural(n_genes, 'gene')} that the reference can use, and {n_types} "
            f"cell types need {_FEWEST_GENES_A_TYPE * n_types}. Check the counts, or merge some types."
        )


def _estimate_table(panel: Panel, found: Fractions, names: np.ndarray, status: np.ndarray) -> pd.DataFrame:
    """Each spot and type with its interval. Types that the panel left out come last, with their reason."""
    left_out = panel.cell_types["cell_type"][panel.cell_types["status"] != USED]
    types = np.array([*panel.reference.types, *left_out], dtype=object)
    reasons = np.repeat(status[:, None], len(types), axis=1)
    reasons[:, len(panel.reference.types) :] = "too few cells in the reference"

    def column(values: Floats) -> Floats:
        return np.pad(values, ((0, 0), (0, len(left_out))), constant_values=np.nan).ravel()

    return pd.DataFrame(
        {
            "sample": np.repeat(names, len(types)),
            "cell_type": np.tile(types, len(names)),
            "fraction": column(found.cells),
            "ci_low": column(found.low),
            "ci_high": column(found.high),
            "rna_fraction": column(found.rna),
            "status": reasons.ravel(),
        }
    )


def _gene_table(panel: Panel, model: SpotModel, status: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "gene": panel.genes["gene"].to_numpy(),
            "symbol": panel.genes["symbol"].to_numpy(),
            "status": status,
            "highest_in": panel.genes["highest_in"].to_numpy(),
            "log2_ratio": placed(np.log2(model.platform.ratios), model.genes, len(status)),
            "weight": placed(model.weights, model.genes, len(status)),
            "gene_index": np.arange(len(status)),
        }
    )
