"""Summed counts in: pseudobulk or bulk samples, from a bulk table or from any file of cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import read_dense, read_rows, read_runs
from genewinnow.counts.counts import Counts
from genewinnow.design.labels import own_name
from genewinnow.design.summed import could_be_sums
from genewinnow.errors import InputError, listing, option, plural
from genewinnow.io.bulk.columns import FEW_GENES, lack_genes, reasons_against
from genewinnow.io.bulk.objects import is_r_table
from genewinnow.io.bulk.read import RAW_COUNTS, describe_set_aside, read_joined, require_counts
from genewinnow.io.cells.find_counts import why_not_sums
from genewinnow.io.cells.opening import as_counts
from genewinnow.io.cells.sample import RawCounts, guarded, open_sample
from genewinnow.io.cells.several import Stack
from genewinnow.io.metadata import (
    describe_replacing,
    join_metadata,
    listed_samples,
    read_sheet,
    with_columns,
    with_named_index,
)
from genewinnow.io.profiles import sort_out
from genewinnow.io.sources import PathLike, as_list, is_path, require_present, suffix, unwrapped
from genewinnow.io.text import is_delimited, is_workbook, table_from
from genewinnow.running.threads import parallel_map, spans

_BULK_SUFFIXES = (".gct", ".sf", ".results", ".counts", ".count", ".htseq")
_ROWS_FOR_UNITS = 50
_ROWS_COMPARED = 500  # at a time
_VALUES_AT_ONCE = 500_000
_GENES_COMPARED = 5000  # or more, which stand for a whole transcriptome
_FEWEST_TO_JUDGE = 1000  # genes; in a panel that was chosen to change, true samples may look unlike
_UNMISTAKABLE = 20  # counts above one, with which no two samples are equal by chance


def open_summed(
    source: Any,
    *,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    metadata_keys: Sequence[str] = (),
    cell_type: str | None = None,
) -> Counts:
    """Samples × genes, with the sample sheet's columns. Samples that it lacks stay, without labels.

    A library of a data set is compared with the others of its `cell_type`.
    """
    require_present(source)
    sheet = None if metadata is None else with_named_index(table_from(metadata))
    if is_table := _is_table(source) or is_r_table(unwrapped(source)):
        sample = _open_table(unwrapped(source), layer, sheet)
    elif len(as_list(source)) == 1:
        sample = open_sample(unwrapped(source), layer, sheet, summed=True)
    else:
        raise InputError(
            f"{option('summed', True)} takes one data set, or bulk tables. Join the data sets first, as "
            "anndata.concat does."
        )
    if sheet is not None:
        obs, notes = _join_sheet(sample.obs, sheet, metadata_keys)
        sample = replace(sample, obs=obs, notes=(*sample.notes, *notes))
    genes = np.flatnonzero(sample.is_gene & sample.is_shared)
    with guarded(source):
        spread, marks = _survey(sample.matrix, genes[:: max(len(genes) // _GENES_COMPARED, 1)])
    if not np.isnan(marks).any():  # the first pass names what is no count
        if not is_table:
            with guarded(source):
                sample = _without_failed(sample, genes, spread, cell_type)
        is_listed = np.ones(len(sample.obs), dtype=bool)
        for key in metadata_keys:
            if isinstance(labels := sample.obs.get(own_name(sample.obs, key)), pd.Series):
                is_listed &= labels.notna().to_numpy()
        _require_no_copies(pd.Series(marks, sample.obs.index)[is_listed & (marks > 0)])
    counts = as_counts(Stack(sample, sample.is_gene, sample.is_shared))
    return replace(counts, precision=np.float64)


def _survey(matrix: Any, genes: Ints) -> tuple[Floats, Floats]:
    """Some genes' values, and a number for each row that only its copies share.

    That is zero for a row so shallow that chance could repeat it, and NaN beside what is no count.
    """
    weights = np.random.default_rng(0).random(matrix.shape[1])

    def of_rows(span: slice) -> tuple[Floats, Floats]:
        values = read_dense(matrix, span.start, span.stop)
        marks = np.full(len(values), np.nan)
        if 0 <= values.min() <= values.max() < np.inf:
            # Equal rows must round alike, whatever is read with them. BLAS does not promise that.
            for at, row in enumerate(values.astype(np.float32, copy=False)):
                marks[at] = (row * weights).sum() if np.count_nonzero(row > 1) >= _UNMISTAKABLE else 0
        return values.take(genes, axis=1), marks

    chunks = spans(matrix.shape[0], _VALUES_AT_ONCE // len(weights) + 1)
    spread, marks = map(np.concatenate, zip(*parallel_map(of_rows, chunks), strict=True))
    return spread, marks


def _without_failed(sample: RawCounts, genes: Ints, spread: Floats, cell_type: str | None) -> RawCounts:
    """Check a data set as a table is checked. Rows that are no samples keep their place, with no counts."""
    names = sample.obs.index.astype(str)
    some = np.arange(0, len(names), len(names) // _ROWS_FOR_UNITS + 1)
    require_counts(list(names[some]), read_runs(sample.matrix, some, 1).toarray()[:, genes].astype(float).T)
    is_wide = len(genes) >= _FEWEST_TO_JUDGE

    def judge(rows: Ints) -> np.ndarray:
        table = spread[rows].astype(float).T
        why = np.array(reasons_against(table) if is_wide else [""] * len(rows), dtype=object)
        kept = np.flatnonzero(why == "")
        why[kept[lack_genes(table[:, kept])]] = FEW_GENES
        return why

    types = sample.obs.get(own_name(sample.obs, cell_type)) if cell_type else None
    kind = pd.factorize(types)[0] if isinstance(types, pd.Series) else np.zeros(len(names), dtype=int)
    reasons = np.full(len(names), "", dtype=object)
    of_kinds = (np.flatnonzero(kind == code) for code in np.unique(kind))
    parts = [part for rows in of_kinds for part in np.array_split(rows, len(rows) // _ROWS_COMPARED + 1)]
    reasons[np.concatenate(parts)] = np.concatenate(list(parallel_map(judge, parts)))
    if not (notes := describe_set_aside(names, reasons.tolist())):
        return sample
    emptied = sparse.diags((reasons == "").astype(float)) @ read_rows(sample.matrix, 0, len(names), float)
    return replace(sample, matrix=emptied, notes=(*sample.notes, *notes))


def _require_no_copies(marks: pd.Series) -> None:
    """A sample that is there twice would count as two that agree perfectly."""
    if (is_copy := marks.duplicated(keep=False)).any():
        twins = marks.index[marks == marks[is_copy].iloc[0]]
        raise InputError(
            f"Samples {listing(twins)} have exactly the same counts, so one library is there twice. In all, "
            f"{plural(int(marks.duplicated().sum()), 'sample')} can go. Remove the copies from the counts."
        )


def is_bulk_table(source: Any) -> bool:
    """Whether a source is a table that holds bulk samples, and not single cells."""
    try:
        if not (_is_table(source) and sort_out(as_list(source)[0], None)[0]):
            return False
        return could_be_sums(read_joined(unwrapped(source))[1].to_numpy().T)
    except InputError:
        return False


def _is_table(source: Any) -> bool:
    if isinstance(unwrapped(source), pd.DataFrame):
        return True
    paths = [Path(path) for path in as_list(source) if is_path(path) and Path(path).is_file()]
    tables = [
        path for path in paths if is_delimited(path) or is_workbook(path) or suffix(path) in _BULK_SUFFIXES
    ]
    return 0 < len(tables) == len(as_list(source))


def _open_table(source: Any, layer: str | None, sheet: pd.DataFrame | None) -> RawCounts:
    if layer is not None:
        raise InputError(f"A table has no layers. Leave out {option('layer')}.")
    if sheet is None:
        raise InputError(
            f"A table of counts does not say whose each sample is. Give {option('metadata')} a sample sheet, "
            "with a row for each sample and columns for its name, donor and condition."
        )
    names, table, notes = read_joined(source, amounts=RAW_COUNTS)
    values = table.to_numpy(dtype=float).T
    obs = pd.DataFrame(index=pd.Index(table.columns, dtype=object))
    is_listed = listed_samples(sheet, list(obs.index))
    if fault := why_not_sums(values[is_listed] if is_listed.any() else values):
        raise InputError(
            f"The table does not hold raw counts: it {fault}. The test takes each value's precision from its "
            "size, so give the counts from before normalisation. Those of salmon or RSEM will do."
        )
    var = pd.DataFrame({"gene_symbols": names.symbols, "gene_ids": names.ids}, pd.Index(names.names, object))
    return RawCounts(values, "table", obs, var, tuple(notes), dict)


def _join_sheet(
    obs: pd.DataFrame, sheet: pd.DataFrame, keys: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Join by the samples' names, or else by the donors or samples that the rows already have."""
    names = obs.index.astype(str)
    is_listed = listed_samples(sheet, list(names))
    has_keys = any(own_name(obs, key) in obs.columns for key in keys)
    # Rows that are only numbered would match any column of numbers.
    if has_keys and (is_listed.mean() <= 0.5 or names.str.isdecimal().all()):
        return join_metadata(obs, sheet, keys)
    if not is_listed.any():
        raise InputError(
            f"No column of the sample sheet ({listing(sheet.columns)}) names the samples, which are called "
            f"{listing(names, 3)}. Spell them alike in both. A table needs a column for each sample."
        )
    rows = read_sheet(sheet, list(names[is_listed])).set_axis(np.flatnonzero(is_listed))
    notes = describe_replacing(obs, rows, keys)
    if len(lacking := names[~is_listed]):
        notes.append(
            f"The sample sheet has no row for {plural(len(lacking), 'sample')}: "
            f"{listing(lacking, len(lacking))}."
        )
    if (n_spare := len(sheet.drop_duplicates()) - len(rows)) > 0:
        notes.append(f"The counts have no sample for {plural(n_spare, 'row')} of the sample sheet.")
    return with_columns(obs, rows.reindex(range(len(obs)))), notes
