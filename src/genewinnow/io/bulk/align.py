"""Putting a table's rows in the order of the reference's genes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from genewinnow import genes as gene_names
from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.errors import listing, plural
from genewinnow.genes import GeneNames, MatchedBy
from genewinnow.io.bulk.layout import Table


@dataclass(frozen=True)
class Aligned:
    """One table's values, with a row for each known gene."""

    values: Floats
    present: Mask
    unmatched: list[str]
    notes: list[str]


def align(table: Table, known: GeneNames) -> Aligned:
    """Match a table's genes to the known ones, summing repeats."""
    positions, ways = gene_names.match(table.genes, known)
    # A looser match to a gene that is already found is another gene: a paralogue, or another species'.
    best = np.full(len(known.names) + 1, MatchedBy.NOTHING.value)
    np.minimum.at(best, positions, ways)
    positions[(ways > best[positions]) & (ways >= MatchedBy.SYMBOL)] = -1
    present = best[:-1] < MatchedBy.NOTHING
    unmatched = gene_names.unmatched(table.genes, positions)
    fewest = gene_names.fewest_matches(int(present.sum()) + len(unmatched), len(known.names))
    what = f"{table.where} (samples {listing(table.samples, 3)})"
    gene_names.require_matches(table.genes, known, positions, fewest, what, "the reference")
    notes = gene_names.describe_matches(table.genes, known, positions, ways, "the table", "the reference")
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
    return adder @ values
