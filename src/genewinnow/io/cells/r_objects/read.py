"""Which object of an R file holds the cells."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.errors import InputError, listing
from genewinnow.io.cells.contents import Contents
from genewinnow.io.cells.r_objects.bioconductor import (
    from_expression_set,
    from_summarized,
    is_expression_set,
    is_summarized,
)
from genewinnow.io.cells.r_objects.experiment import Assay, Experiment, as_contents, join_list, numbered
from genewinnow.io.cells.r_objects.matrices import Piece, is_matrix, shape_of
from genewinnow.io.cells.r_objects.parser import parse
from genewinnow.io.cells.r_objects.seurat import from_seurat, is_seurat
from genewinnow.io.cells.r_objects.values import RValue, is_frame, row_names
from genewinnow.io.cells.table import rows_are_genes

_PLAIN_KINDS = {"VEC": "list", "STR": "text", "INT": "numbers", "REAL": "numbers", "FUNCTION": "function"}


def read_r_object(path: Path) -> Contents:
    """The contents of an .rds or .RData file. A matrix is read from the file when it is opened."""
    objects = parse(path.absolute())
    try:
        experiment = _choose(objects, path)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The parts of the object in '{path}' do not fit together ({error!r}). "
            "In R, check it with validObject(object), and save it again."
        ) from error
    return as_contents(experiment)


def _choose(objects: dict[str, RValue], path: Path) -> Experiment:
    """Whole objects go before bare matrices, of which a workspace has many."""
    for is_usable in (_holds_objects, _is_named_matrix):
        usable = [name for name, value in objects.items() if is_usable(value)]
        if len(usable) > 1:
            raise InputError(
                f"'{path}' holds several data sets: {listing(usable, 30)}. In R, save the one to analyse "
                f"alone, as in saveRDS({usable[0]}, 'cells.rds')."
            )
        if usable:
            experiment = _experiment(objects[usable[0]])
            return replace(experiment, kind=f"'{usable[0]}', {experiment.kind}") if usable[0] else experiment
    entries = objects[""].entries() if "" in objects else {}
    if inner := {f"object${name}": value for name, value in entries.items() if _is_usable(value)}:
        return _choose(inner, path)
    raise _nothing_usable(objects, path)


def _is_usable(value: RValue) -> bool:
    return _holds_objects(value) or _is_named_matrix(value)


def _is_object(value: RValue) -> bool:
    return is_seurat(value) or is_summarized(value) or is_expression_set(value)


def _holds_objects(value: RValue) -> bool:
    return _is_object(value) or (bool(value.elements()) and all(map(_is_object, value.elements())))


def _row_names(matrix: RValue) -> list[str]:
    return row_names(matrix) if is_frame(matrix) else matrix.names_along(0)


def _is_named_matrix(value: RValue) -> bool:
    return is_matrix(value) and 0 not in shape_of(value) and bool(_row_names(value))


def _experiment(value: RValue) -> Experiment:
    if is_seurat(value):
        return from_seurat(value)
    if is_summarized(value):
        return from_summarized(value)
    if is_expression_set(value):
        return from_expression_set(value)
    if _holds_objects(value):
        parts = {name: _experiment(part) for name, part in value.entries().items()}
        return join_list(parts) if len(parts) > 1 else next(iter(parts.values()))
    return _from_matrix(value)


def _from_matrix(matrix: RValue) -> Experiment:
    """Genes are in rows, as is usual in R, unless the names show otherwise: eSVD2 takes cells in rows."""
    rows = _row_names(matrix)
    columns = matrix.slot("names").names() if is_frame(matrix) else matrix.names_along(1)
    columns = columns or list(numbered(shape_of(matrix)[1]))
    is_turned = rows_are_genes(pd.DataFrame({"": rows}), columns, None) is False
    cells, genes = (rows, columns) if is_turned else (columns, rows)
    obs = pd.DataFrame(index=pd.Index(cells, dtype=object))
    var = pd.DataFrame(index=pd.Index(genes, dtype=object))
    layers = {"counts": (Piece(matrix, np.arange(len(genes)), np.arange(len(cells)), is_turned),)}
    return Experiment(
        f"a matrix with {'cells' if is_turned else 'genes'} in rows", obs, {"": Assay(var, layers)}
    )


def _nothing_usable(objects: dict[str, RValue], path: Path) -> InputError:
    if any(value.r_class == "seurat" for value in objects.values()):
        return InputError(f"'{path}' is from Seurat 2. In R, run UpdateSeuratObject on it and save it again.")
    if any(is_matrix(value) and not is_frame(value) for value in objects.values()):
        return InputError(
            f"The matrix in '{path}' does not name its genes. In R, set its rownames and save it."
        )
    held = [
        f"{name}: {kind}" if name else kind
        for name, value in objects.items()
        for kind in [value.r_class or _PLAIN_KINDS.get(value.kind, "other")]
    ]
    return InputError(
        f"'{path}' holds no Seurat object, SingleCellExperiment or matrix of counts, but "
        f"{listing(held) or 'nothing'}. In R, save one of those with saveRDS(object, 'cells.rds')."
    )
