"""The steps that bring a stored result of `de` to today's format."""

from __future__ import annotations

from dataclasses import asdict

from genewinnow.genes import from_columns
from genewinnow.io.archive import Outline
from genewinnow.results.base import (
    mark_set_notes,
    with_symbols,
)


def _mark_de_notes(outline: Outline) -> None:
    """The design was the first note."""
    for holder in (outline, outline["census"]):
        mark_set_notes(holder)
        holder["notes"][0] = {"text": holder["notes"][0], "kind": "design"}


def _add_gene_names(outline: Outline) -> None:
    """The symbols and ids were not kept, but for those in the genes' own names."""
    census = outline["census"]
    if census.get("names") is None:
        census["names"] = asdict(from_columns(census["genes"]))


def _add_symbols(outline: Outline) -> None:
    outline["genes"] = with_symbols(outline["genes"], outline["census"]["names"])


def _add_baseline(outline: Outline) -> None:
    """The summary named no baseline, so it gets empty text in each row."""
    types = outline["summary"]["cell_type"]
    outline["summary"].setdefault("baseline", {**types, "distinct": [""] * len(types["distinct"])})


MIGRATIONS = {1: (_mark_de_notes, _add_gene_names, _add_symbols, _add_baseline)}
