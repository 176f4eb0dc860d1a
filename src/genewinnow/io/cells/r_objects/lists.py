"""A list of objects, such as one per sample, as one data set."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from genewinnow.errors import InputError, listing
from genewinnow.io.cells.r_objects.bioconductor import numbered
from genewinnow.io.cells.r_objects.experiment import Assay, Experiment
from genewinnow.io.cells.r_objects.matrices import Piece

_COLUMN = "list_name"


def join(parts: Mapping[str, Experiment]) -> Experiment:
    """Stack the cells. An assay or a layer is kept if every object has it."""
    _refuse_copies(parts)
    sizes = [len(part.obs) for part in parts.values()]
    obs = pd.concat([part.obs for part in parts.values()])
    origins = np.repeat(list(parts), sizes)
    notes = [note for part in parts.values() for note in part.notes]
    if not obs.index.is_unique:
        obs.index = pd.Index([f"{a}_{b}" for a, b in zip(origins, obs.index, strict=True)], dtype=object)
        notes.append("The objects share cell names, so each name now starts with that of its object.")
    column = _COLUMN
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
    places = [genes.get_indexer(own) for own in keys]

    def pieces(layer: str) -> tuple[Piece, ...]:
        return tuple(
            replace(piece, genes=at[piece.genes], cells=start + piece.cells)
            for assay, at, start in zip(assays, places, starts, strict=True)
            for piece in assay.layers[layer]
        )

    shared = [layer for layer in assays[0].layers if all(layer in assay.layers for assay in assays)]
    return Assay(var, {layer: pieces(layer) for layer in shared}, all(assay.may_be_rna for assay in assays))
