"""Putting a table's rows in the order of the reference's genes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from genewinnow.core.arrays import Floats, Ints, Mask
from genewinnow.core.errors import InputError, listing, plural
from genewinnow.core.gene_names import GeneNames, MatchedBy, match
from genewinnow.io.bulk.layout import Table

_WAYS = {
    MatchedBy.NAME: "by name",
    MatchedBy.ID: "by Ensembl id",
    MatchedBy.SYMBOL: "by symbol",
    MatchedBy.CASE: "by ignoring letter case",
}


@dataclass(frozen=True)
class Aligned:
    """One table's values, with a row for each known gene."""

    values: Floats
    present: Mask
    unmatched: list[str]
    notes: list[str]


def align(table: Table, known: GeneNames) -> Aligned:
    """Match a table's genes to the known ones, summing repeats."""
    names = table.genes.names
    positions, ways = match(table.genes, known)
    # A looser match to a gene that is already found is another gene: a paralogue, or another species'.
    best = np.full(len(known.names) + 1, MatchedBy.NOTHING.value)
    np.minimum.at(best, positions, ways)
    positions[(ways > best[positions]) & (ways >= MatchedBy.SYMBOL)] = -1
    present = best[:-1] < MatchedBy.NOTHING
    unmatched = list(dict.fromkeys(names[at] for at in np.flatnonzero(positions < 0).tolist()))
    found = int(present.sum())
    _require_enough(table, known, found, unmatched, present)

    tally = np.bincount(best[:-1], minlength=len(MatchedBy))
    how = [
        words if tally[way] == found else f"{tally[way]:,} {words}"
        for way, words in _WAYS.items()
        if tally[way]
    ]
    notes = [
        f"{found:,} of the table's {plural(found + len(unmatched), 'gene')} matched the reference's "
        f"{len(known.names):,} ({', '.join(how)})."
    ]
    if tally[MatchedBy.CASE]:
        at = np.flatnonzero((ways == MatchedBy.CASE) & (positions >= 0))[0]
        notes.append(
            f"Letter case was ignored, so '{table.genes.symbols[at]}' is '{known.symbols[positions[at]]}'. "
            "Check that the table and the reference are of one species."
        )
    repeated = np.flatnonzero(np.bincount(positions[positions >= 0]) > 1)
    if len(repeated):
        notes.append(
            f"Rows of the same gene were summed, for {plural(len(repeated), 'gene')}: "
            f"{listing((known.names[at] for at in repeated), 5)}."
        )
    return Aligned(sum_rows(table.values, positions, len(known.names)), present, unmatched, notes)


def sum_rows(values: Floats, positions: Ints, size: int) -> Floats:
    """Add each row to its position in a new array, or nowhere for -1."""
    rows = np.flatnonzero(positions >= 0)
    adder = scipy.sparse.csr_array((np.ones(len(rows)), (positions[rows], rows)), shape=(size, len(values)))
    return adder @ values


def fewest_matches(*sizes: int) -> int:
    """Judged by the smallest side, since any may be a targeted panel."""
    return max(min(5, *sizes), math.ceil(min(sizes) / 10), 1)


def _require_enough(table: Table, known: GeneNames, found: int, unmatched: list[str], present: Mask) -> None:
    genes, total = table.genes, found + len(unmatched)
    smaller = min(total, len(known.names))
    # Genes with no symbol go by their id, so a few match even when the kinds of name differ.
    clash = 2 * found < smaller and not (
        (_mostly(genes.ids) and _mostly(known.ids)) or (_mostly(genes.symbols) and _mostly(known.symbols))
    )
    if found >= fewest_matches(total, len(known.names)) and not clash:
        return
    if clash and _mostly(genes.ids):
        way_out = (
            "The table has Ensembl ids and the reference only symbols. Add a column of symbols to the table, "
            "or a column 'gene_ids' to the reference's var."
        )
    elif clash:
        way_out = (
            "The reference has only Ensembl ids. Add a column of Ensembl ids to the table, or a column "
            "'gene_symbols' to the reference's var."
        )
    else:
        way_out = "Name the genes of both by symbol or Ensembl id, and check that they are of one species."
    lacking = [name for name, has in zip(known.names, present, strict=True) if not has]
    raise InputError(
        f"Too few genes of {table.where} match the reference: {found:,} of {total:,}. The table has "
        f"{listing((unmatched or genes.names)[:4])} (in samples {listing(table.samples, 3)}), and the "
        f"reference {listing((lacking or known.names)[:4])}. {way_out}"
    )


def _mostly(names: Iterable[str]) -> bool:
    given = list(map(bool, names))
    return 2 * sum(given) > len(given)
