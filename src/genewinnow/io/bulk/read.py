"""Reading bulk samples in the order of a reference's genes, and purified profiles alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.errors import InputError, listing, plural
from genewinnow.genes import (
    GeneNames,
    MatchedBy,
    describe_matches,
    fewest_matches,
    match,
    require_matches,
    some_names,
)
from genewinnow.genes import unmatched as unmatched_names
from genewinnow.io.bulk.columns import FEW_GENES, lack_genes, reasons_against
from genewinnow.io.bulk.layout import AMOUNTS, BulkTable, interpret, require_gene_names, sample_of_file
from genewinnow.io.bulk.objects import from_object, holds_object
from genewinnow.io.bulk.sheet import from_file, from_frame, require_file
from genewinnow.io.bulk.units import why_not_counts
from genewinnow.io.sources import PathLike, is_path
from genewinnow.running.threads import spans
from genewinnow.status import Note

if TYPE_CHECKING:
    import anndata as ad

RAW_COUNTS = "raw counts"  # as `amounts`, it has other units refused
BulkSource: TypeAlias = "pd.DataFrame | ad.AnnData | PathLike | Sequence[PathLike]"
_COLUMNS_AT_ONCE = 128


@dataclass(frozen=True)
class Bulk:
    """Bulk samples over the reference's genes."""

    samples: tuple[str, ...]
    values: Floats  # known genes x samples, zero where absent
    present: Mask  # the known genes that every table has
    unmatched: tuple[str, ...]  # the tables' genes that match none
    notes: tuple[str, ...]  # what was done, in sentences for the summary
    reasons: tuple[str, ...]  # why each column is no sample, or ''. Such a column holds zeros


def read_bulk(sources: BulkSource, known: GeneNames, amounts: str = AMOUNTS) -> Bulk:
    """Read one table, or several files joined by gene, and match the genes to `known`."""
    inputs = _inputs(sources)
    parts = []
    names = []
    notes = []
    reasons = []
    for source in inputs:
        table = _read(source, known, amounts)
        parts.append(align(table, known))
        names.append(table.samples)
        reasons += table.reasons
        notes.append((table.where, parts[-1].notes + table.notes))
    if len(parts) == 1:
        values = parts[0].values
        present = parts[0].present
        said = notes[0][1]
        typed = names[0]
    else:
        values, present, said = _join(parts, notes)
        typed = _names_across_files(names, inputs)
        reasons = [old or new for old, new in zip(reasons, reasons_against(values[present]), strict=True)]
        values[:, np.array(reasons) != ""] = 0
    final = number_repeats(typed)
    given = (name for group in names for name in group)
    if renamed := [new for old, new in zip(given, final, strict=True) if new != old]:
        said.append(f"Samples that share a name were renamed: {listing(renamed, 5)}.")
    unmatched = dict.fromkeys(name for part in parts for name in part.unmatched)
    return Bulk(tuple(final), values, present, tuple(unmatched), tuple(said), tuple(reasons))


def require_bulk_files(sources: BulkSource) -> None:
    """Refuse wrong paths without reading anything, so that no panel is made in vain."""
    for path in filter(is_path, _inputs(sources)):
        if not holds_object(path):
            require_file(Path(path))


def read_profiles(
    source: pd.DataFrame | PathLike, amounts: str = AMOUNTS
) -> tuple[GeneNames, pd.DataFrame, list[str]]:
    """Read purified profiles, genes x samples, and notes. Repeated genes are summed; samples may repeat."""
    table = _read(source, None, amounts)
    positions, names = pd.factorize(np.array(table.genes.names, dtype=object))
    genes = some_names(table.genes, np.unique(positions, return_index=True)[1])
    values = pd.DataFrame(sum_rows(table.values, positions, len(names)), index=names, columns=table.samples)
    values, said = _without_set_aside(values, table.reasons)
    return genes, values, [*describe_sums(positions, genes.names), *table.notes, *said]


def read_joined(sources: BulkSource, amounts: str = AMOUNTS) -> tuple[GeneNames, pd.DataFrame, list[str]]:
    """As `read_profiles`, for one table or for several files on the genes that all of them have.

    These are the samples of a study, so one that lacks the genes of all the others has failed.
    """
    inputs = _inputs(sources)
    genes, table, notes = read_profiles(inputs[0], amounts)
    if len(inputs) > 1:
        joined = read_bulk(sources, genes, amounts)
        genes = some_names(genes, np.flatnonzero(joined.present))
        table = pd.DataFrame(joined.values[joined.present], list(genes.names), joined.samples)
        table, said = _without_set_aside(table, joined.reasons)
        notes = [f"{len(inputs):,} files were joined on the genes that all of them have.", *notes, *said]
    table, said = _without_set_aside(table, np.where(lack_genes(table.to_numpy()), FEW_GENES, "").tolist())
    if amounts == RAW_COUNTS:
        require_counts(list(table.columns), table.to_numpy())
    return genes, table, list(dict.fromkeys([*notes, *said]))


def require_counts(samples: Sequence[str], values: Floats) -> None:
    """Refuse genes × samples that are TPM or FPKM."""
    if sign := why_not_counts(samples, values):
        raise InputError(
            f"The table does not hold raw counts: it is normalised, like TPM, CPM or FPKM ({sign}). Give the "
            "counts from before normalisation. Those of salmon or RSEM will do."
        )


def describe_set_aside(samples: pd.Index, reasons: Sequence[str]) -> list[str]:
    """A warning for each reason why some columns are no samples."""
    why = np.array(reasons, dtype=object)
    return [
        Note(f"Set aside, with {reason}: {listing(samples[why == reason], len(why))}.", "warning")
        for reason in dict.fromkeys(filter(None, reasons))
    ]


def _without_set_aside(table: pd.DataFrame, reasons: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """The columns that are samples, and a warning about the others."""
    notes = describe_set_aside(table.columns, reasons)
    return table.loc[:, np.array(reasons) == ""] if notes else table, notes


def _read(source: Any, known: GeneNames | None, amounts: str) -> BulkTable:
    if isinstance(source, pd.DataFrame):
        return interpret(from_frame(source), None, known, amounts)
    if holds_object(source):
        return interpret(from_object(source), None, known, amounts)
    path = Path(source)
    return interpret(from_file(path), path, known, amounts)


def _inputs(sources: Any) -> list[Any]:
    if is_path(sources):
        return [Path(sources)]
    if isinstance(sources, pd.DataFrame) or holds_object(sources):
        return [sources]
    given = list(sources) if np.iterable(sources) else []
    if not given or not all(map(is_path, given)):
        raise InputError(
            "Give the bulk samples as one DataFrame or AnnData, a file's path, or a list of paths."
        )
    paths = [Path(source) for source in given]
    seen = set()
    for path in paths:
        if path.resolve() in seen:
            raise InputError(f"The bulk table '{path}' is given twice. Name each file once.")
        seen.add(path.resolve())
    return paths


def _join(parts: list[Aligned], notes: list[tuple[str, list[str]]]) -> tuple[Floats, Mask, list[str]]:
    """A gene that one file lacks was not measured there, which is not the same as zero reads."""
    has = np.array([part.present for part in parts])
    present = np.asarray(has.all(axis=0))
    sizes = has.sum(axis=1).tolist()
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


def _names_across_files(samples: Sequence[Sequence[str]], paths: Sequence[Path]) -> list[str]:
    """Join the files' sample names. One that several files use gets its file's name before it."""
    files = [sample_of_file(path) for path in paths]
    if len(set(files)) < len(files):
        folders = [path.absolute().parent.name for path in paths]
        files = folders if len(set(folders)) == len(folders) else [str(path) for path in paths]
    uses = Counter(name for names in samples for name in set(names))
    return [
        name if uses[name] == 1 else f"{file}/{name}"
        for file, names in zip(files, samples, strict=True)
        for name in names
    ]


def number_repeats(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name: 'a', 'a (2)'."""
    typed = set(names)
    given: dict[str, None] = {}
    for name in names:
        new = name
        number = 1
        while new in given or (number > 1 and new in typed):
            number += 1
            new = f"{name} ({number})"
        given[new] = None
    return list(given)


@dataclass(frozen=True)
class Aligned:
    """One table's values, with a row for each known gene."""

    values: Floats
    present: Mask
    unmatched: list[str]
    notes: list[str]


def align(table: BulkTable, known: GeneNames) -> Aligned:
    """Match a table's genes to the known ones, summing repeats."""
    positions, ways = match(table.genes, known)
    # A looser match to a gene that is already found is another gene: a paralogue, or another species'.
    best = np.full(len(known.names) + 1, MatchedBy.NOTHING.value)
    np.minimum.at(best, positions, ways)
    positions[(ways > best[positions]) & (ways >= MatchedBy.SYMBOL)] = -1
    present = best[:-1] < MatchedBy.NOTHING
    unmatched = unmatched_names(table.genes, positions)
    fewest = fewest_matches(int(present.sum()) + len(unmatched), len(known.names))
    if present.sum() < fewest:
        require_gene_names(table.genes, known, table.where)
    what = f"{table.where} (samples {listing(table.samples, 3)})"
    require_matches(table.genes, known, positions, fewest, what, "the reference")
    notes = describe_matches(table.genes, known, positions, ways, "the table", "the reference")
    notes += describe_sums(positions, known.names)
    found = {known.names[at] for at in np.flatnonzero(present).tolist()}
    if twins := [
        known.names[at]
        for at in np.flatnonzero(~present).tolist()
        if known.symbols[at] and known.names[at] in found
    ]:
        notes.append(
            f"The reference repeats {listing(dict.fromkeys(twins), 5)}. The table's row is matched to one "
            "copy, which is the first unless both have Ensembl ids."
        )
    return Aligned(sum_rows(table.values, positions, len(known.names)), present, unmatched, notes)


def describe_sums(positions: Ints, names: Sequence[str]) -> list[str]:
    """Say which genes get several rows from `sum_rows`."""
    repeated = np.flatnonzero(np.bincount(positions[positions >= 0]) > 1)
    examples = listing((names[at] for at in repeated.tolist()), 5)
    note = f"Rows of the same gene were summed, for {plural(len(repeated), 'gene')}: {examples}."
    return [note] if len(repeated) else []


def sum_rows(values: Floats, positions: Ints, size: int) -> Floats:
    """Add each row to its position in a new array, or nowhere for -1."""
    rows = np.flatnonzero(positions >= 0)
    adder = scipy.sparse.csr_array((np.ones(len(rows)), (positions[rows], rows)), shape=(size, len(values)))
    sums = np.empty((size, values.shape[1]))
    for columns in spans(values.shape[1], _COLUMNS_AT_ONCE):  # SciPy copies what it multiplies
        sums[:, columns] = adder @ values[:, columns]
    return sums
