"""Settling a data set as `Counts`: its raw counts, its genes, and its cells' labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.core.arrays import Floats
from genewinnow.core.counts import Counts
from genewinnow.core.errors import InputError, listing, plural
from genewinnow.io.cells.contents import CellSource, PathLike
from genewinnow.io.cells.find_counts import find_counts
from genewinnow.io.cells.formats import read_contents
from genewinnow.io.tables import join_metadata, read_table


@dataclass(frozen=True)
class OpenCounts(Counts):
    """Counts, with the maps of the cells that came with them."""

    maps: Callable[[], Mapping[str, Floats]] = dict


@contextmanager
def open_counts(
    source: CellSource,
    *,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    metadata_keys: Sequence[str] = (),
) -> Iterator[OpenCounts]:
    """Find the raw counts of a data set. A large matrix stays on disk."""
    contents = read_contents(source)
    obs = contents.obs
    if not len(obs):
        raise InputError("The data set has no cells.")
    name, matrix = find_counts(contents.matrices, layer)
    var = contents.read_var(name)
    if tuple(matrix.shape) != (len(obs), len(var)) or not len(var):
        raise InputError(
            f"'{name}' is {matrix.shape[0]} × {matrix.shape[1]}, but the data set names "
            f"{plural(len(obs), 'cell')} and {plural(len(var), 'gene')}. Save it again from AnnData."
        )
    notes = [f"Counts come from {name if name in ('X', 'raw') else f'layer {name!r}'}.", *contents.notes]
    if metadata is not None:
        table = metadata if isinstance(metadata, pd.DataFrame) else read_table(Path(metadata))
        if replaced := [own for own in obs.columns if own in table.columns and own not in metadata_keys]:
            notes.append(f"The metadata table replaces the cells' own {listing(replaced)}.")
        obs = join_metadata(obs, table, list(metadata_keys))
    is_gene = np.ones(len(var), dtype=bool)
    if "feature_types" in var and (var["feature_types"] == "Gene Expression").any():
        is_gene = (var["feature_types"] == "Gene Expression").to_numpy(dtype=bool, na_value=False)
    if not is_gene.all():
        kinds = listing(var["feature_types"][~is_gene].unique())
        notes.append(f"Left out {plural(int((~is_gene).sum()), 'feature')} of type {kinds}.")
    genes = pd.Index(var.index.astype(str), dtype=object)
    yield OpenCounts(matrix, obs, genes, is_gene, name, tuple(notes), var, maps=contents.maps)
