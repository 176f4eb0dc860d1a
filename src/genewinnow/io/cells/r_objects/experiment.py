"""What Seurat and Bioconductor objects have in common, and which of their matrices is the default."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.errors import InputError, listing, plural
from genewinnow.io.cells.contents import Contents, choose_maps
from genewinnow.io.cells.find_counts import find_counts
from genewinnow.io.cells.r_objects.matrices import Piece, read_pieces
from genewinnow.io.cells.r_objects.values import NUMBER_KINDS, RValue

_NOT_RAW_RNA = re.compile(
    r"(sct|integrated|sketch|prediction|mnn|adt|hto|cite|cmo|antibod|protein|crispr|atac|peaks|ercc|spike).*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Assay:
    """Matrices on one set of features: an assay of Seurat's, or a main or alternative experiment."""

    var: pd.DataFrame
    layers: Mapping[str, tuple[Piece, ...]]
    may_be_rna: bool = True


@dataclass(frozen=True)
class Experiment:
    """An R object's cells and assays, the active assay first. A main experiment with no name is ''."""

    kind: str
    obs: pd.DataFrame
    assays: Mapping[str, Assay]
    maps: Mapping[str, Floats] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def as_maps(embeddings: Mapping[str, RValue], n_cells: int) -> dict[str, Floats]:
    """The embeddings of all cells in two or three dimensions."""
    return {
        name: values.numbers(np.float32).reshape(-1, n_cells).T
        for name, values in embeddings.items()
        if n_cells and values.kind in NUMBER_KINDS and values.shape in ((n_cells, 2), (n_cells, 3))
    }


def note_left_out(columns: list[str]) -> tuple[str, ...]:
    return (f"Left out the cells' {listing(columns)}: not one plain value per cell.",) if columns else ()


def as_contents(experiment: Experiment) -> Contents:
    """Name each matrix 'assay/layer'. The raw RNA counts, or the reason why there are none, are 'counts'."""
    n_cells = len(experiment.obs)
    layers = {
        _full_name(name, layer): (assay.var, pieces)
        for name, assay in experiment.assays.items()
        for layer, pieces in assay.layers.items()
    }
    matrices: dict[str, Callable[[], Any]] = {
        name: partial(read_pieces, name, pieces, n_cells, _genes_of(pieces))
        for name, (_, pieces) in layers.items()
    }
    notes = [f"Read {experiment.kind}.", *experiment.notes]
    aliases = {}
    try:
        default = _default(experiment, matrices)
    except InputError as error:
        # Raised only when no --layer is given. It also keeps antibody counts from standing in for RNA.
        open_default = partial(_raise, error)
    else:
        notes += _describe(default, layers, n_cells)
        open_default = partial(_open_if_counts, default, matrices)
        layers["counts"] = layers[default]
        aliases = {} if default == "counts" else {"counts": default}

    def read_var(name: str) -> pd.DataFrame:
        if name not in layers:
            open_default()
        var, pieces = layers[name]
        return var.iloc[_genes_of(pieces)]

    maps = partial(choose_maps, experiment.maps)
    return Contents(
        {**matrices, "counts": open_default}, experiment.obs, read_var, tuple(notes), maps, aliases
    )


def _full_name(assay: str, layer: str) -> str:
    return f"{assay}/{layer}" if assay else layer


def _genes_of(pieces: tuple[Piece, ...]) -> Ints:
    return np.unique(np.concatenate([piece.genes for piece in pieces]))


def _default(experiment: Experiment, matrices: Mapping[str, Callable[[], Any]]) -> str:
    """The RNA assay's 'counts' or only matrix, or else the one whose values are counts."""
    plain = [
        name
        for name, assay in experiment.assays.items()
        if assay.may_be_rna and not _NOT_RAW_RNA.fullmatch(name)
    ]
    rna = next((name for name in plain if name.upper() == "RNA"), plain[0] if plain else None)
    if rna is None or not experiment.assays[rna].layers:
        raise InputError(
            "The object has no assay of raw RNA counts. Save it with its 'RNA' assay, or name another "
            f"matrix with --layer. It holds {listing(matrices, 30) or 'none'}."
        )
    own = {layer: _full_name(rna, layer) for layer in experiment.assays[rna].layers}
    if "counts" in own:
        return own["counts"]
    unscaled = [name for layer, name in own.items() if not layer.startswith("scale.data")] or [*own.values()]
    if len(unscaled) == 1:
        return unscaled[0]
    return find_counts({name: matrices[name] for name in unscaled}, None)[0]


def _open_if_counts(name: str, matrices: Mapping[str, Callable[[], Any]]) -> Any:
    matrix = matrices[name]()
    try:
        return find_counts({name: lambda: matrix}, name)[1]
    except InputError as error:
        raise InputError(f"{error} The object holds {listing(matrices, 30)}.") from error


def _raise(error: InputError) -> None:
    raise error


def _describe(
    name: str, layers: Mapping[str, tuple[pd.DataFrame, tuple[Piece, ...]]], n_cells: int
) -> list[str]:
    """Say what the default matrix is, and what else there is."""
    _, pieces = layers[name]
    notes = [] if name == "counts" else [f"Layer 'counts' is the object's '{name}'."]
    if len(pieces) > 1:
        n_parts = np.bincount(np.concatenate([piece.genes for piece in pieces]))
        n_patchy = int(np.sum((n_parts > 0) & (n_parts < len(pieces))))
        zeros = f", with zeros for {plural(n_patchy, 'gene')} in the parts that lack them" if n_patchy else ""
        notes.append(f"'{name}' was joined from {len(pieces)} parts{zeros}.")
    if n_absent := n_cells - sum(len(piece.cells) for piece in pieces):
        notes.append(f"'{name}' has no counts for {plural(n_absent, 'cell')} of the object.")
    if others := [other for other in layers if other != name]:
        notes.append(f"The object also holds {listing(others)}, which --layer can name.")
    return notes
