"""What Seurat and Bioconductor objects have in common: their default matrix, and joining a list of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.errors import InputError, listing, option, plural
from genewinnow.io.cells.contents import Contents, choose_maps
from genewinnow.io.cells.find_counts import find_counts
from genewinnow.io.cells.r_objects.matrices import Piece, read_pieces
from genewinnow.io.cells.r_objects.values import NUMBER_KINDS, RValue

_NOT_RAW_RNA = re.compile(
    r"(sct|integrated|sketch|prediction|mnn|adt|hto|cite|cmo|antibod|protein|crispr|atac|peaks|ercc|spike).*",
    re.IGNORECASE,
)
_LIST_COLUMN = "list_name"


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


def numbered(count: int) -> pd.Index:
    return pd.Index([str(number + 1) for number in range(count)], dtype=object)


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
        # Raised only when no layer is named. It also keeps antibody counts from standing in for RNA.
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

    def find_unlisted(name: str) -> Ints:
        pieces = layers[name][1]
        n_parts = np.bincount(np.concatenate([piece.genes for piece in pieces]))
        return np.flatnonzero(n_parts[_genes_of(pieces)] < len(pieces))

    maps = partial(choose_maps, experiment.maps)
    return Contents(
        {**matrices, "counts": open_default},
        experiment.obs,
        read_var,
        tuple(notes),
        maps,
        aliases,
        find_unlisted,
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
            f"matrix with {option('layer')}. It holds {listing(matrices, 30) or 'none'}."
        )
    names = {layer: _full_name(rna, layer) for layer in experiment.assays[rna].layers}
    if "counts" in names:
        return names["counts"]
    unscaled = [name for layer, name in names.items() if not layer.startswith("scale.data")] or [
        *names.values()
    ]
    if len(unscaled) == 1:
        return unscaled[0]
    return find_counts({name: matrices[name] for name in unscaled}, None)[0]


def _open_if_counts(name: str, matrices: Mapping[str, Callable[[], Any]]) -> Any:
    matrix = matrices[name]()
    try:
        return find_counts({name: lambda: matrix}, name)[1]
    except InputError as error:
        with suppress(InputError):  # the caller judges them again, and knows whether rows are samples
            return find_counts({name: lambda: matrix}, name, summed=True)[1]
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
        notes.append(f"'{name}' was joined from {len(pieces)} parts.")
    if n_absent := n_cells - sum(len(piece.cells) for piece in pieces):
        notes.append(f"'{name}' has no counts for {plural(n_absent, 'cell')} of the object.")
    if others := [other for other in layers if other != name]:
        notes.append(f"The object also holds {listing(others)}, which {option('layer')} can name.")
    return notes


def join_list(parts: Mapping[str, Experiment]) -> Experiment:
    """Stack the cells. An assay or a layer is kept if every object has it."""
    _refuse_copies(parts)
    sizes = [len(part.obs) for part in parts.values()]
    obs = pd.concat([part.obs for part in parts.values()])
    origins = np.repeat(list(parts), sizes)
    notes = [note for part in parts.values() for note in part.notes]
    if not obs.index.is_unique:
        obs.index = pd.Index([f"{a}_{b}" for a, b in zip(origins, obs.index, strict=True)], dtype=object)
        notes.append("The objects share cell names, so each name now starts with that of its object.")
    column = _LIST_COLUMN
    while column in obs:
        column += "_"
    obs[column] = pd.Categorical(origins, categories=list(parts))
    starts = np.cumsum([0, *sizes[:-1]]).tolist()
    assays = {
        name: _join_assays([part.assays[name] for part in parts.values()], starts)
        for name in next(iter(parts.values())).assays
        if all(name in part.assays for part in parts.values())
    }
    kind = f"a list of {len(parts)} objects as one data set, with their names in column '{column}'"
    return Experiment(kind, obs, assays, notes=tuple(dict.fromkeys(notes)))


def _refuse_copies(parts: Mapping[str, Experiment]) -> None:
    """Samples share a few barcodes by chance. Versions of one object share most, and would count twice."""
    seen: dict[str, set[str]] = {}
    for name, part in parts.items():
        cells = set() if part.obs.index.equals(numbered(len(part.obs))) else set(part.obs.index)
        for other, others in seen.items():
            if 2 * len(cells & others) > min(len(cells), len(others)):
                raise InputError(
                    f"{listing([other, name])} in the list share most of their cell names. If they are "
                    "the same cells, save one object alone with saveRDS; if not, rename the cells."
                )
        seen[name] = cells


def _join_assays(assays: list[Assay], starts: list[int]) -> Assay:
    # A gene is known by its name and, where names repeat, by which repeat it is.
    keys = [
        pd.MultiIndex.from_arrays([assay.var.index, assay.var.groupby(level=0).cumcount()])
        for assay in assays
    ]
    every = keys[0].append(keys[1:])
    genes = every.unique()
    var = pd.concat([assay.var for assay in assays])[~every.duplicated()]
    places = [genes.get_indexer(key) for key in keys]

    def pieces(layer: str) -> tuple[Piece, ...]:
        return tuple(
            replace(piece, genes=at[piece.genes], cells=start + piece.cells)
            for assay, at, start in zip(assays, places, starts, strict=True)
            for piece in assay.layers[layer]
        )

    shared = [layer for layer in assays[0].layers if all(layer in assay.layers for assay in assays)]
    return Assay(var, {layer: pieces(layer) for layer in shared}, all(assay.may_be_rna for assay in assays))
