"""From the cell types' tables to a result."""

from __future__ import annotations

from collections.abc import Sequence

from genewinnow.de.across_types import combine
from genewinnow.de.result import CellType, DEResult, PseudobulkTable
from genewinnow.de.settings import Settings
from genewinnow.de.testing import TypeTables, gather
from genewinnow.de.wording import collect_notes
from genewinnow.design.question import Question
from genewinnow.genes import GeneSet


def assemble(
    question: Question,
    settings: Settings,
    census: PseudobulkTable,
    cell_types: Sequence[CellType],
    by_cell_type: Sequence[TypeTables],
    gene_sets: dict[str, GeneSet],
    remarks: Sequence[str] = (),
) -> DEResult:
    """Put the cell types' tables together as a result."""
    tables = gather(by_cell_type, settings)
    tables.genes["symbol"] = census.names.shown_at(tables.genes["gene_index"])
    noises = {entry.name: each.noise for entry, each in zip(cell_types, by_cell_type, strict=True)}
    tables.genes["padj_shared"], across_types = combine(tables.genes, tables.summary, noises, settings)
    return DEResult(
        **vars(tables),
        across_types=across_types,
        question=question,
        settings=settings,
        census=census,
        cell_types=tuple(cell_types),
        gene_sets={name: each.genes for name, each in gene_sets.items()},
        set_weights={name: each.weights for name, each in gene_sets.items() if (each.weights != 1).any()},
        notes=(*collect_notes(census, cell_types, tables.donors), *remarks),
    )
