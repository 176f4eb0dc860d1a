"""Opening spots as `Counts`, with their places, and matching their genes to the reference's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Ints
from genewinnow.counts.blocks import compress
from genewinnow.counts.counts import Counts
from genewinnow.errors import InputError, as_text, listing
from genewinnow.genes import (
    GeneNames,
    MatchedBy,
    describe_matches,
    fewest_matches,
    from_columns,
    gene_names,
    match,
    names_of,
    require_matches,
)
from genewinnow.io.cells import open_counts
from genewinnow.io.cells.contents import Contents
from genewinnow.io.cells.file_sheet import sample_names
from genewinnow.io.cells.formats import read_contents
from genewinnow.io.cells.several import FILE
from genewinnow.io.cells.table import read_grid
from genewinnow.io.positions import read_positions
from genewinnow.io.sources import as_list, is_path, require_present, unwrapped
from genewinnow.io.text import is_delimited
from genewinnow.status import Note, as_note

_ROW = "row among all spots"  # a label also keeps small bins from being refused as empty droplets
_BINNED = "binned_outputs"
_NAMES_TRIED = 2000


@dataclass(frozen=True)
class Spots:
    """`places` has each spot's `name`, `x`, `y`, `outside` and `file`, which is '' if there is only one."""

    counts: Counts
    places: pd.DataFrame
    notes: tuple[str, ...]


def require_spots(source: Any) -> None:
    """Refuse wrong paths without reading anything, so that no panel is made in vain."""
    for path in map(Path, filter(is_path, _sources(source))):
        require_present(path)
        for folder in (path / "outs" / _BINNED, path / _BINNED, path):
            if folder.name == _BINNED and folder.is_dir():
                sizes = listing(sorted(size.name for size in folder.iterdir()))
                raise InputError(
                    f"'{path}' holds bins of several sizes: {sizes}. Give one of those folders in '{folder}'."
                )


@contextmanager
def open_spots(source: Any, known: GeneNames, layer: str | None, needs_layer: bool) -> Iterator[Spots]:
    """Open one or several sections. Unless they need the `layer`, it may be the reference's alone."""
    sources = _sources(source)
    if not sources:
        raise InputError("The list of files is empty. Check the pattern that made it.")
    files = sample_names(sources) if len(sources) > 1 else [""]
    parts = []
    tables: list[pd.DataFrame] = []
    notes = []
    for each, file in zip(sources, files, strict=True):
        contents = _read(each, known)
        table, said = read_positions(each, contents)
        names = contents.obs.index.astype(str).to_numpy(dtype=object)
        rows = sum(map(len, tables)) + np.arange(len(table))
        tables.append(table.assign(name=f"{file}_" + names if file else names, file=file))
        parts.append(replace(contents, obs=contents.obs.assign(**{_ROW: rows})))
        notes += said
    layer = layer if needs_layer or any(layer in part.matrices for part in parts) else None
    given: Any = parts if len(parts) > 1 else parts[0]
    with open_counts(given, layer=layer) as counts:
        places = pd.concat(tables).iloc[counts.obs[_ROW].to_numpy(dtype=int)].reset_index(drop=True)
        obs = counts.obs.drop(columns=_ROW).set_axis(pd.Index(places["name"].to_numpy(), dtype=object))
        if len(parts) > 1:
            obs[FILE] = places["file"].to_numpy()
        # The audit looks for cells that come twice, which could fake replicates. Spots are never replicates.
        read = [Note(f"In the spots: {note}", as_note(note).kind) for note in counts.notes]
        yield Spots(replace(counts, obs=obs, audit=None), places, (*read, *dict.fromkeys(notes)))


def match_genes(counts: Counts, known: GeneNames) -> tuple[Ints, list[str]]:
    """Each of the spots' genes' position in the reference or −1, and notes on how they were found."""
    names = names_of(counts)
    positions, ways = match(names, known)
    positions[~counts.is_gene] = -1
    # A looser match to a gene that is already found is another gene.
    best = np.full(len(known.names) + 1, MatchedBy.NOTHING.value)
    np.minimum.at(best, positions, ways)
    positions[(ways > best[positions]) & (ways >= MatchedBy.SYMBOL)] = -1
    fewest = fewest_matches(int(counts.is_gene.sum()), len(known.names))
    require_matches(names, known, positions, fewest, "the spots", "the reference")
    return positions, describe_matches(names, known, positions, ways, "the spots", "the reference")


def _sources(source: Any) -> list[Any]:
    return [source] if isinstance(source, pd.DataFrame) else as_list(unwrapped(source))


def _read(source: Any, known: GeneNames) -> Contents:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, known)
    if is_path(source) and Path(source).is_file() and is_delimited(Path(source)):
        grid = read_grid(Path(source))
        assert grid is not None  # as no fewest columns are asked for
        return _from_table(grid.texts, grid.headings, grid.values, known)
    return read_contents(source)


def _from_frame(table: pd.DataFrame, known: GeneNames) -> Contents:
    is_number = np.array([pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes], dtype=bool)
    if not is_number.any() or not len(table):
        raise InputError("The table of spots holds no numbers. Give counts, with genes as rows.")
    texts = table.loc[:, ~is_number].reset_index(drop=True)
    if not isinstance(table.index, pd.RangeIndex) or not texts.shape[1]:
        for level in reversed(range(table.index.nlevels)):
            names = table.index.get_level_values(level)
            texts.insert(0, names.name or f"level {level}", names, allow_duplicates=True)
    numbers = table if is_number.all() else table.loc[:, is_number]
    # pandas keeps a column's values together, so a table of genes × spots is read spot by spot.
    values = numbers.to_numpy(dtype=np.float32, na_value=np.nan).T
    headings = [as_text(name) for name in numbers.columns]
    return _from_table(texts, headings, compress(values, 0, len(values)).T, known)


def _from_table(
    texts: pd.DataFrame, headings: list[str], values: sparse.spmatrix, known: GeneNames
) -> Contents:
    """A table whose rows are named by the first of its `texts`. The reference shows which edge has genes."""
    rows = texts.iloc[:, 1:].set_axis(pd.Index([as_text(name) for name in texts.iloc[:, 0]], dtype=object))
    columns = pd.DataFrame(index=pd.Index(headings, dtype=object))
    of_rows = gene_names(rows.iloc[:: len(rows) // _NAMES_TRIED + 1])
    of_columns = from_columns(headings[:: len(headings) // _NAMES_TRIED + 1])
    found = [(match(names, known)[0] >= 0).mean() for names in (of_rows, of_columns)]
    var, obs, matrix = (rows, columns, values.T) if found[0] >= found[1] else (columns, rows, values)
    return Contents({"X": matrix.tocsr}, obs, lambda _: var)
