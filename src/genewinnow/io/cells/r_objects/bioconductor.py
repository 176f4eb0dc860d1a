"""SummarizedExperiment, and the classes built on it, such as SingleCellExperiment; and ExpressionSet."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.genes import as_names, holds_ids, is_symbol_heading
from genewinnow.io.cells.r_objects.experiment import Assay, Experiment, as_maps, note_left_out, numbered
from genewinnow.io.cells.r_objects.matrices import Piece, is_matrix
from genewinnow.io.cells.r_objects.values import RValue, as_table, count_rows, row_names


def is_summarized(value: RValue) -> bool:
    return bool(value.slot("colData") and value.slot("elementMetadata"))


def from_summarized(summarized: RValue) -> Experiment:
    obs, left_out = as_table(summarized.slot("colData"))
    notes = list(note_left_out(left_out))
    if names := row_names(summarized.slot("colData")):
        obs.index = pd.Index(names, dtype=object)
    elif "Barcode" in obs and obs["Barcode"].is_unique:  # as read10xCounts leaves it
        obs.index = pd.Index(as_names(obs["Barcode"]), dtype=object)
    else:
        obs.index = numbered(len(obs))
        notes.append("The cells have no names, so they are numbered from 1.")
    internal = summarized.slot("int_colData", "listData").entries()
    main_name = summarized.slot("int_metadata").entries().get("mainExpName")
    main = next(iter(main_name.names()), "") if main_name else ""
    others = _within(internal, "altExps")
    if not main and "RNA" in map(str.upper, others):
        main = "main"  # leaves the name 'counts' to the RNA
    assays = {main: _assay(summarized, len(obs), may_be_rna=True)}
    if assays[main].var.index.equals(numbered(len(assays[main].var))):
        notes.append("The genes have no names, so they are numbered from 1.")
    for name, other in others.items():
        assay = _assay(other.slot("se"), len(obs), may_be_rna=name.upper() == "RNA")
        assays[f"altExp.{name}" if name in assays else name] = assay
    maps = as_maps(_within(internal, "reducedDims"), len(obs))
    return Experiment(f"a {summarized.r_class}", obs, assays, maps, tuple(notes))


def is_expression_set(value: RValue) -> bool:
    return bool(value.slot("assayData") and value.slot("phenoData") and value.slot("featureData"))


def from_expression_set(eset: RValue) -> Experiment:
    """Biobase's ExpressionSet, or a class built like it, such as Monocle 2's CellDataSet."""
    cells, genes = (eset.slot(name, "data") for name in ("phenoData", "featureData"))
    obs, left_out = as_table(cells)
    obs.index = pd.Index(row_names(cells) or numbered(len(obs)), dtype=object)
    var = as_table(genes)[0]
    var.index = pd.Index(row_names(genes) or numbered(len(var)), dtype=object)
    stored = eset.slot("assayData").pairs() or eset.slot("assayData").entries()
    if "exprs" in stored and "counts" not in stored:  # the others are errors, calls and the like
        stored = {"exprs": stored["exprs"]}
    layers = {
        name: (Piece(matrix, np.arange(len(var)), np.arange(len(obs))),) for name, matrix in stored.items()
    }
    kind = f"{'an' if eset.r_class == 'ExpressionSet' else 'a'} {eset.r_class}"
    return Experiment(kind, obs, {"": Assay(var, layers)}, notes=note_left_out(left_out))


def _within(internal: dict[str, RValue], name: str) -> dict[str, RValue]:
    return internal[name].slot("listData").entries() if name in internal else {}


def _assay(summarized: RValue, n_cells: int, *, may_be_rna: bool) -> Assay:
    var = _var(summarized)
    holder = summarized.slot("assays")
    # Before Bioconductor 3.10, the list of matrices lay in an environment.
    fields = holder.slot(".xData").pairs()
    stored = fields.get(".->data") or holder.slot("data")
    layers = {
        name: (Piece(_undelayed(matrix), np.arange(len(var)), np.arange(n_cells)),)
        for name, matrix in stored.slot("listData").entries().items()
    }
    return Assay(var, layers, may_be_rna)


def _undelayed(matrix: RValue) -> RValue:
    """A DelayedMatrix that only wraps a matrix in memory is that matrix."""
    return (
        matrix.slot("seed")
        if matrix.r_class == "DelayedMatrix" and is_matrix(matrix.slot("seed"))
        else matrix
    )


def _var(summarized: RValue) -> pd.DataFrame:
    """With row ranges, the genes' names and table are those of the ranges."""
    ranges = summarized.slot("rowRanges")
    about = (ranges or summarized).slot("elementMetadata")
    var = as_table(about)[0]
    if "feature_types" not in var and "Type" in var:  # read10xCounts' name for it
        var["feature_types"] = var["Type"]
    stored = (
        ranges.slot("partitioning", "NAMES") or ranges.slot("ranges", "NAMES") or summarized.slot("NAMES")
    )
    names = stored.names() or _names_in(var)
    return var.set_axis(pd.Index(names, dtype=object) if names else numbered(count_rows(about)))


def _names_in(var: pd.DataFrame) -> list[str]:
    columns = {str(heading): as_names(values) for heading, values in var.items()}
    symbols = [names for heading, names in columns.items() if is_symbol_heading(heading)]
    ids = [names for names in columns.values() if holds_ids(names)]
    return next((names for names in symbols + ids if all(names)), [])
