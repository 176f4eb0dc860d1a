"""`inspect`: what a file holds, and what can be run on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.counts.blocks import read_rows
from genewinnow.counts.counts import Counts
from genewinnow.design.labels import select_cells
from genewinnow.design.summed import could_be_sums
from genewinnow.errors import InputError, not_found, option, plural
from genewinnow.genes import gene_names
from genewinnow.inspection.commands import tabulate_commands
from genewinnow.inspection.describe import (
    CellLabels,
    describe_features,
    describe_genes,
    describe_labels,
    labels_look_summed,
    likely_keys,
)
from genewinnow.inspection.others import are_bulk_files, inspect_bulk, inspect_result, is_result, paths_of
from genewinnow.inspection.proposals import Options, Proposal
from genewinnow.inspection.result import Inspection
from genewinnow.inspection.tallies import inspect_tally, table_without_genes
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.cells.contents import Contents
from genewinnow.io.cells.file_sheet import names_several
from genewinnow.io.cells.find_counts import assess_matrix, find_counts
from genewinnow.io.cells.formats import read_contents
from genewinnow.io.cells.sample import require_filtered
from genewinnow.io.metadata import join_metadata, with_named_index
from genewinnow.io.positions import is_spatial
from genewinnow.io.profiles import sort_out
from genewinnow.io.sources import PathLike, is_path
from genewinnow.io.summed import is_bulk_table, open_summed
from genewinnow.io.text import table_from
from genewinnow.options import Where, as_conditions
from genewinnow.running.threads import use_threads

_RUNS = 40
_CELLS_PER_RUN = 25
_FEWEST_GENES = 10


def inspect(
    data: CellSource | pd.DataFrame,
    *,
    donor: str | None = None,
    condition: str | None = None,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    where: Where = None,
) -> Inspection:
    """Describe cells, summed samples, a bulk table or a result folder, and propose the analyses that suit it.

    Nothing is written, and only a few rows of each matrix are read.

    Parameters
    ----------
    data
        An AnnData, a DataFrame of genes × samples or of cells' labels, or the path of a file or a result
        folder. Several files of cells can be given as a list.
    donor
        The column that names the individuals, where `inspect` cannot tell or chooses wrongly.
    condition
        The column to compare, likewise.
    layer
        The matrix that holds the raw counts. By default it is found by its values.
    metadata
        A table, or its file, with further labels for each cell, sample or donor.
    where
        Describe only some cells, as in ``{"region": "cortex"}``.

    Returns
    -------
    Inspection
        It prints as `genewinnow inspect` does, and holds the same findings as tables.

    Raises
    ------
    InputError
        If the data cannot be read, or an option names nothing in them.

    Examples
    --------
    >>> import genewinnow as gw
    >>> found = gw.inspect(gw.simulate.case_control(4, 4, 20))
    >>> found.roles.query("chosen")["column"].tolist()
    ['donor', 'condition']
    >>> found.control
    'control'
    """
    conditions = as_conditions(where)
    is_for_cells = any(each is not None for each in (donor, condition, layer, metadata)) or bool(conditions)
    if (folder := is_result(data)) is not None:
        if is_for_cells:
            raise InputError(f"'{folder}' is a result, which is inspected without options. Leave them out.")
        return inspect_result(folder)
    table = None if metadata is None else table_from(metadata)
    shared: Options = {
        "layer": layer,
        "metadata": str(metadata) if is_path(metadata) else None,
        "where": conditions,
    }
    in_memory = ["metadata"] if isinstance(metadata, pd.DataFrame) else []
    if layer is None and (tally := table_without_genes(data, donor)) is not None:
        with use_threads(1):
            found, proposals = inspect_tally(tally, table, conditions, donor, condition)
        return replace(found, commands=tabulate_commands(proposals, paths_of(data), shared, in_memory))
    is_bulk, source = (False, data) if is_for_cells else sort_out(data, None)
    if is_bulk or (not is_for_cells and are_bulk_files(source)):
        return inspect_bulk(source if is_bulk else paths_of(data))
    with ExitStack() as stack:
        is_table = table is not None and is_bulk_table(source)
        contents = None if is_table or names_several(source) else read_contents(source, table)
        if is_table:
            counts = open_summed(source, layer=layer, metadata=table)
            found, proposals = _inspect_cells(
                _as_contents(counts), None, conditions, donor, condition, None, True
            )
        elif contents is not None and (table is None or len(contents.obs.columns)):
            found, proposals = _inspect_cells(contents, table, conditions, donor, condition, layer)
        else:  # which cells there are depends on the files' sheet, or on the table that lists them
            keys = [donor] if donor else [] if table is None else [str(with_named_index(table).columns[0])]
            opening = open_counts(contents or source, layer=layer, metadata=metadata, metadata_keys=keys)
            counts = stack.enter_context(opening)
            found, proposals = _inspect_cells(_as_contents(counts), None, conditions, donor, condition, None)
    commands = tabulate_commands(proposals, paths_of(data), shared, in_memory)
    if contents is not None and is_spatial(source, contents):
        way = "These rows have places in a tissue. REFERENCE stands for labelled cells, or a panel's folder."
        spots = Proposal("deconvolve", {"spots": True, "reference": "REFERENCE"}, notes=(way,))
        commands = pd.concat(
            [commands, tabulate_commands([spots], paths_of(data), {}, [])], ignore_index=True
        )
    return replace(found, commands=commands)


def _as_contents(counts: Counts) -> Contents:
    return Contents({counts.name: lambda: counts.matrix}, counts.obs, lambda _: counts.var, counts.notes)


def _inspect_cells(
    contents: Contents,
    metadata: pd.DataFrame | None,
    conditions: Sequence[str],
    donor: str | None,
    condition: str | None,
    layer: str | None,
    summed: bool = False,
) -> tuple[Inspection, Sequence[Proposal]]:
    if not len(contents.obs):
        raise InputError("The data set has no cells.")
    labels, kept = _read_labels(contents.obs, metadata, conditions, donor)
    # `where` may leave few cells of a donor, but does not make them samples.
    every = labels.obs if not conditions else _read_labels(contents.obs, metadata, (), donor)[0].obs
    summed = summed or (labels_look_summed(every, donor) and _holds_sums(contents, layer))
    labels = replace(labels, summed=summed)
    found, matrix, obstacle = _inspect_counts(contents, layer, summed)
    if conditions:
        noun = "sample" if summed else "cell"
        said = f"{option('where')} keeps {plural(len(kept), noun)}, and only those are described."
        found = replace(found, summary=(*found.summary, said))
    with use_threads(1):
        found, proposals = describe_labels(found, labels, donor, condition)
    if obstacle := obstacle or _fault_in_some_rows(matrix, kept):
        # `proportions` reads only the labels.
        proposals = [
            each if each.command == "proportions" else Proposal(each.command, obstacle=obstacle)
            for each in proposals
        ]
    return found, proposals


def _fault_in_some_rows(matrix: Any, kept: Ints) -> str:
    """What short runs of rows, spread over the `kept` ones, show that no analysis would accept."""
    starts = kept[np.linspace(0, len(kept), _RUNS, endpoint=False).astype(int)]
    stops = np.minimum(starts + _CELLS_PER_RUN, np.append(starts[1:], kept[-1] + 1))
    runs = [(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True) if stop > start]
    is_kept = np.bincount(kept) > 0
    values = np.concatenate([read_rows(matrix, *run)[is_kept[slice(*run)]].data for run in runs])
    if not (np.isfinite(values) & (values >= 0)).all():
        return (
            "Some counts are negative, missing or infinite. Correct them, or choose others with "
            f"{option('layer')}."
        )
    if not values.any():
        return (
            "The cells looked at have only zeros. Remove empty cells, or choose counts with "
            f"{option('layer')}."
        )
    if matrix.shape[1] < _FEWEST_GENES:
        return f"The analyses need at least {_FEWEST_GENES} genes. Give all genes, not a selection."
    return ""


def _holds_sums(contents: Contents, layer: str | None) -> bool:
    try:
        return could_be_sums(find_counts(contents.matrices, layer, summed=True)[1])
    except InputError:
        return False


def _read_labels(
    original: pd.DataFrame, table: pd.DataFrame | None, where: Sequence[str], donor: str | None
) -> tuple[CellLabels, Ints]:
    """The labels of the cells that `where` keeps, and those cells."""
    keys = () if table is None else likely_keys(original, [table.index.name, *table.columns[:1]], donor)
    obs = original if table is None else join_metadata(original, table, keys)[0]
    kept = np.flatnonzero(select_cells(obs, where))

    def joined(cells: Ints, on: Sequence[str]) -> pd.DataFrame:
        rows = original.iloc[kept[cells]]
        return rows if table is None else join_metadata(rows, table, on)[0]

    return CellLabels(obs if len(kept) == len(obs) else obs.iloc[kept], joined, keys), kept


def _inspect_counts(contents: Contents, layer: str | None, summed: bool) -> tuple[Inspection, Any, str]:
    """The size, matrices and genes; the counts; and what is wrong if there are none."""
    verdicts: dict[str, tuple[bool, str]] = {}

    def open_and_check(name: str) -> Any:
        """Only the verdict is kept: all layers of an R object may not fit in memory together."""
        matrix = contents.matrices[name]()
        verdicts[name] = assess_matrix(matrix, summed)
        return matrix

    matrices = {name: partial(open_and_check, name) for name in contents.matrices}
    if layer is not None and layer not in matrices:
        raise not_found(layer, f"a matrix of this data set ({option('layer')})", matrices)
    try:
        name, matrix = find_counts(matrices, layer, summed)
        obstacle = ""
        if not len(contents.obs.columns):
            require_filtered(matrix)
    except InputError as error:
        name = layer or ""
        matrix = None
        obstacle = str(error)
    var = (
        contents.read_var(name or min(matrices, key=lambda each: each != "X")) if matrices else pd.DataFrame()
    )
    if matrix is not None and tuple(matrix.shape) != (len(contents.obs), len(var)):
        matrix = None
        obstacle = f"'{name}' does not have a row for each cell and a column for each gene."
    genes = gene_names(var)
    rows = plural(len(contents.obs), "summed row" if summed else "cell")
    size = f"{rows} and {plural(len(var), 'gene') if matrices else 'no matrix'}."
    found = Inspection(
        "samples" if summed else "cells",
        (size, *map(str, contents.notes), *(["The counts cannot be used yet."] if obstacle else [])),
        genes=" ".join(filter(None, [describe_genes(genes), describe_features(var)])) if len(var) else "",
        matrices=_tabulate_matrices(contents, verdicts, name if matrix is not None else None, summed),
    )
    return found, matrix, obstacle


def _tabulate_matrices(
    contents: Contents, verdicts: Mapping[str, tuple[bool, str]], used: str | None, summed: bool
) -> pd.DataFrame:
    """A row for each matrix, the one `used` first. Those without a verdict yet are opened one at a time."""
    repeats = {other if alias == used else alias for alias, other in contents.aliases.items()}
    rows = []
    for name in sorted(
        (each for each in contents.matrices if each not in repeats), key=lambda each: each != used
    ):
        try:
            is_counts, verdict = verdicts.get(name) or assess_matrix(contents.matrices[name](), summed)
        except InputError as error:
            is_counts = False
            verdict = str(error)
        use = "These are used." if name == used else f"Choose them with {option('layer')}."
        rows.append((name, is_counts, name == used, f"{verdict} {use}" if is_counts else verdict))
    return pd.DataFrame(rows, columns=["matrix", "is_counts", "used", "verdict"])
