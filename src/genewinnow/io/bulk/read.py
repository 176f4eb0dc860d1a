"""Reading bulk samples against a reference, and purified profiles on their own."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Mask
from genewinnow.errors import InputError, listing, plural
from genewinnow.genes import GeneNames, fewest_matches, some_names
from genewinnow.io.bulk import samples
from genewinnow.io.bulk.align import Aligned, align, describe_sums, sum_rows
from genewinnow.io.bulk.layout import AMOUNTS, Table, interpret
from genewinnow.io.bulk.sheet import from_file, from_frame, require_file
from genewinnow.io.bulk.table import Bulk
from genewinnow.io.sources import PathLike


def read_bulk(
    sources: pd.DataFrame | PathLike | Sequence[PathLike], known: GeneNames, amounts: str = AMOUNTS
) -> Bulk:
    """Read one table, or several files joined by gene, and match the genes to `known`."""
    inputs = [sources] if isinstance(sources, pd.DataFrame) else _distinct_paths(sources)
    parts, names, notes = [], [], []
    for source in inputs:
        table = _read(source, known, amounts)
        parts.append(align(table, known))
        names.append(table.samples)
        notes.append((table.where, parts[-1].notes + table.notes))
    if len(parts) == 1:
        values, present, said, typed = parts[0].values, parts[0].present, notes[0][1], names[0]
    else:
        values, present, said = _join(parts, notes)
        typed = samples.across_files(names, inputs)
    final = samples.distinct(typed)
    own = (name for group in names for name in group)
    if renamed := [new for old, new in zip(own, final, strict=True) if new != old]:
        said.append(f"Samples that share a name were renamed: {listing(renamed, 5)}.")
    unmatched = dict.fromkeys(name for part in parts for name in part.unmatched)
    return Bulk(tuple(final), values, present, tuple(unmatched), tuple(said))


def require_bulk_files(sources: pd.DataFrame | PathLike | Sequence[PathLike]) -> None:
    """Refuse wrong paths without reading anything, so that no panel is made in vain."""
    for path in [] if isinstance(sources, pd.DataFrame) else _distinct_paths(sources):
        require_file(path)


def read_profiles(
    source: pd.DataFrame | PathLike, amounts: str = AMOUNTS
) -> tuple[GeneNames, pd.DataFrame, list[str]]:
    """Read purified profiles, genes x samples, and notes. Repeated genes are summed; samples may repeat."""
    table = _read(source, None, amounts)
    positions, names = pd.factorize(np.array(table.genes.names, dtype=object))
    genes = some_names(table.genes, np.unique(positions, return_index=True)[1])
    values = pd.DataFrame(sum_rows(table.values, positions, len(names)), index=names, columns=table.samples)
    return genes, values, [*describe_sums(positions, genes.names), *table.notes]


def read_joined(
    sources: pd.DataFrame | PathLike | Sequence[PathLike], amounts: str = AMOUNTS
) -> tuple[GeneNames, pd.DataFrame, list[str]]:
    """As `read_profiles`, for one table or for several files on the genes that all of them have."""
    inputs = [sources] if isinstance(sources, pd.DataFrame) else _distinct_paths(sources)
    genes, table, notes = read_profiles(inputs[0], amounts)
    if len(inputs) == 1:
        return genes, table, notes
    joined = read_bulk(sources, genes, amounts)
    genes = some_names(genes, np.flatnonzero(joined.present))
    table = pd.DataFrame(joined.values[joined.present], list(genes.names), joined.samples)
    return genes, table, [f"{len(inputs):,} files were joined on the genes that all of them have.", *notes]


def _read(source: pd.DataFrame | PathLike, known: GeneNames | None, amounts: str) -> Table:
    if isinstance(source, pd.DataFrame):
        return interpret(from_frame(source), None, known, amounts)
    path = Path(source)
    return interpret(from_file(path), path, known, amounts)


def _distinct_paths(sources: PathLike | Sequence[PathLike]) -> list[Path]:
    if isinstance(sources, str | os.PathLike):
        return [Path(sources)]
    given = list(sources) if np.iterable(sources) else []
    if not given or not all(isinstance(source, str | os.PathLike) for source in given):
        raise InputError("Give the bulk samples as one DataFrame, a file's path, or a list of paths.")
    paths, seen = [Path(source) for source in given], set()
    for path in paths:
        if path.resolve() in seen:
            raise InputError(f"The bulk table '{path}' is given twice. Name each file once.")
        seen.add(path.resolve())
    return paths


def _join(parts: list[Aligned], notes: list[tuple[str, list[str]]]) -> tuple[Floats, Mask, list[str]]:
    """A gene that one file lacks was not measured there, which is not the same as zero reads."""
    has = np.array([part.present for part in parts])
    present, sizes = np.asarray(has.all(axis=0)), has.sum(axis=1).tolist()
    shared = int(present.sum())
    if shared < fewest_matches(*sizes):
        counts = ", ".join(f"{size:,} in {where}" for size, (where, _) in zip(sizes[:5], notes, strict=False))
        raise InputError(
            f"The bulk files have too few of the reference's genes in common: {shared:,} (of {counts}). "
            "Give files that list the same genes, or run them one at a time."
        )
    values = np.hstack([part.values for part in parts])
    values[~present] = 0
    said = [
        f"{len(parts):,} files were joined on the {plural(shared, 'matched gene')} that all of them have."
    ]
    if lost := int(has.any(axis=0).sum()) - shared:
        said.append(f"Left out because some files lack them: {plural(lost, 'gene')}.")
    files: dict[str, list[str]] = {}
    for where, sentences in notes:
        for sentence in sentences:
            files.setdefault(sentence, []).append(where)
    for sentence, wheres in files.items():
        more = f" and {len(wheres) - 1} more" if len(wheres) > 1 else ""
        said.append(sentence if len(wheres) == len(parts) else f"In {wheres[0]}{more}: {sentence}")
    return values, present, said
