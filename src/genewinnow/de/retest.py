"""Testing a result again, from the sums and fits that it keeps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from genewinnow.de import prepare, testing
from genewinnow.de.assemble import assemble
from genewinnow.de.pathways import SetMatrix
from genewinnow.de.result import CellType, DEResult, stored_set
from genewinnow.de.settings import Settings
from genewinnow.design.contrasts import Columns, read_contrasts
from genewinnow.errors import InputError, option
from genewinnow.genes import match_weighted_sets
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.gene_sets import GeneSets, read_gene_sets
from genewinnow.io.sources import PathLike
from genewinnow.options import as_tuple
from genewinnow.proportions.tabulate import retest_types
from genewinnow.running.cluster import side_by_side
from genewinnow.settings import changed
from genewinnow.status import not_of_kind

_STORED_DESIGN = (
    "The design is the one that version 0.2.0 or earlier stored: batches are fixed effects, no covariate of "
    "depth is left out, and beside an interaction an effect is that in the first level, or at zero. "
    "Run the analysis again for today's design."
)


def _require_averages(columns: Columns, contrasts: Sequence[str]) -> None:
    """Refuse bare levels where a stored design lacks what averages them over an interaction."""
    has_interaction = len(set(np.array(columns.terms)[columns.is_condition])) > 1
    if not columns.levels or columns.level_means is not None or not has_interaction:
        return
    for text in contrasts:
        if f"{columns.condition}[" not in text and any(level in text for level in columns.levels[1:]):
            raise InputError(
                f"'{text}' is an average over an interaction, which this result was saved without. Run the "
                f"analysis again, or ask for '{columns.condition}[{columns.levels[1]}]': the effect in the "
                "other variable's first level, or at zero."
            )


def retest(
    result: DEResult,
    data: CellSource | None,
    *,
    fdr: float | None,
    contrast: str | Sequence[str] | None,
    min_log2fc: float | None,
    cap: float | None,
    gene_sets: GeneSets | None,
    metadata: pd.DataFrame | PathLike | None,
) -> DEResult:
    """See `DEResult.retest`."""
    posterior = None if cap is None else replace(result.settings.posterior, cap=float(cap))
    settings = changed(result.settings, fdr=fdr, min_log2fc=min_log2fc, posterior=posterior)
    question = result.question if contrast is None else replace(result.question, contrasts=as_tuple(contrast))
    census = result.census
    entries = result.cell_types
    sets = {name: stored_set(result, name) for name in result.gene_sets}
    if gene_sets is not None:
        read = read_gene_sets(gene_sets)
        sets, notes = match_weighted_sets(read, census.names)
        notes += read.notes
        census = replace(census, notes=(*not_of_kind(census.notes, "gene sets"), *notes))
    if "shift_is_real" in result.summary and not settings.as_published:
        census = replace(census, notes=(*census.notes, _STORED_DESIGN))
    if contrast is not None:
        _require_averages(census.columns, question.contrasts)
    contrasts = read_contrasts(census.columns, question.contrasts)
    prepare.require_few_tests(len(entries), len(contrasts), len(census.genes))
    if settings.as_published:
        prepare.require_two_unpaired_arms(question, census.columns.levels, census.paired)
        if settings.posterior != result.settings.posterior:
            entries = _with_new_posteriors(result, data, metadata, settings)
    entries = tuple(prepare.with_reason(entry, census.columns, contrasts) for entry in entries)
    prepare.require_any_testable(entries)
    matrix = SetMatrix.of(sets, census.names)
    test = partial(testing.test_cell_type, census, contrasts=contrasts, gene_sets=matrix, settings=settings)
    tables = side_by_side(test, entries, testing.most_at_once(census, entries))
    remarks = []
    if cap is not None and not settings.as_published:
        remarks.append(
            f"{option('cap')} changes no p-value or call: only {option('method', 'published')} tests with it."
        )
    shares = result.proportions
    if shares is not None:
        shares = retest_types(shares, question.contrasts, settings.fdr)
    return replace(assemble(question, settings, census, entries, tables, sets, remarks), proportions=shares)


def _with_new_posteriors(
    result: DEResult, data: CellSource | None, metadata: pd.DataFrame | PathLike | None, settings: Settings
) -> tuple[CellType, ...]:
    if data is None:
        raise InputError("A new cap changes each cell's posterior. Pass the counts that were analysed too.")
    keys = result.question.units
    with open_counts(data, layer=result.census.matrix_name, metadata=metadata, metadata_keys=keys) as counts:
        prepare.require_same_counts(counts, result.census)
        return tuple(
            prepare.with_posterior(counts, result.census, entry, settings) for entry in result.cell_types
        )
