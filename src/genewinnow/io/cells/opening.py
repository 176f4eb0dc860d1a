"""Opening a data set as `Counts`: its raw counts, its genes, and its cells' labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.counts.audit import Audit
from genewinnow.counts.counts import Counts
from genewinnow.design.labels import own_name
from genewinnow.errors import InputError, listing, plural
from genewinnow.io.cells.contents import CellSource, Contents, is_anndata
from genewinnow.io.cells.file_sheet import files_of_sheet, with_samples_apart
from genewinnow.io.cells.sample import find_listed, guarded, keep_cells, name_columns, open_sample
from genewinnow.io.cells.several import COUNTS_OF_EACH_FILE, AddedLabels, Stack, stack_files
from genewinnow.io.cells.stacked import PartStore, genes_per_cell, loaded
from genewinnow.io.cells.stored import stays_on_disk
from genewinnow.io.metadata import join_metadata
from genewinnow.io.sources import PathLike
from genewinnow.io.text import read_table


@dataclass(frozen=True)
class OpenCounts(Counts):
    """Counts, with the maps of the cells that came with them."""

    maps: Callable[[], Mapping[str, Floats]] = dict


@contextmanager
def open_counts(
    source: CellSource | Contents,
    *,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    metadata_keys: Sequence[str] = (),
    groups: Sequence[str | None] = (),
) -> Iterator[OpenCounts]:
    """Find the raw counts of a data set, which may be in several files. A large matrix stays on disk.

    The first pass checks the counts of each of the `metadata_keys`' values, and of those of the `groups`.
    """
    sources = with_samples_apart(source)
    if not sources:
        raise InputError("The list of files is empty. Check the pattern that made it.")
    if metadata is None or isinstance(metadata, pd.DataFrame):
        labels = AddedLabels(metadata, metadata_keys)
    else:
        labels = AddedLabels(read_table(Path(metadata)), metadata_keys, Path(metadata).parent)
    if len(sources) == 1 and (named := files_of_sheet(sources[0])):
        files, sheet = named
        if len(set(files)) < len(files) and metadata is None:  # its rows are donors or cells
            labels = AddedLabels(sheet, metadata_keys, Path(sources[0]).parent)
            sources = [*dict.fromkeys(files)]
        else:
            labels = replace(labels, sheet=sheet)
            sources = [*files]
    with closing(PartStore()) as store:
        if len(sources) == 1 and labels.sheet is None:
            stack = _open_one(sources[0], layer, labels)
        else:
            stack = stack_files(sources, None if layer == COUNTS_OF_EACH_FILE else layer, labels, store)
        obs = stack.sample.obs
        units, others = (
            [name for key in keys if key and (name := own_name(obs, key)) in obs.columns]
            for keys in (metadata_keys, groups)
        )
        yield replace(as_counts(stack), audit=Audit(len(obs), units, others, is_named=layer is not None))


def _open_one(source: object, layer: str | None, labels: AddedLabels) -> Stack:
    sample = open_sample(source, layer, labels.metadata)
    obs = sample.obs
    with guarded(source):
        # An AnnData keeps all its cells, so that a result can be written back into it.
        if not is_anndata(source) and not len(obs.columns):
            sample = keep_cells(sample, find_listed(obs.index, name_columns(labels.metadata)))
        if not stays_on_disk(int(genes_per_cell(sample.matrix).sum())):
            sample = replace(sample, matrix=loaded(sample.matrix))
    if labels.metadata is not None:
        obs, said = join_metadata(sample.obs, labels.metadata, labels.keys)
        sample = replace(sample, obs=obs, notes=(*sample.notes, *said))
    return Stack(sample, sample.is_gene, sample.is_shared)


def as_counts(stack: Stack) -> OpenCounts:
    """The counts of files that have been opened and labelled."""
    sample = stack.sample
    notes = tuple(note if isinstance(note, str) else str(note) for note in sample.notes)
    if not stack.is_gene.all():
        kinds = listing(sample.var["feature_types"][~stack.is_gene].unique())
        notes += (f"Left out {plural(int((~stack.is_gene).sum()), 'feature')} of type {kinds}.",)
    genes = pd.Index(sample.var.index.astype(str), dtype=object)
    unlisted = tuple(np.flatnonzero(stack.is_gene & ~stack.is_shared).tolist())
    is_used = stack.is_gene & stack.is_shared
    return OpenCounts(
        sample.matrix,
        sample.obs,
        genes,
        is_used,
        sample.name,
        notes,
        sample.var,
        unlisted=unlisted,
        maps=sample.maps,
    )
