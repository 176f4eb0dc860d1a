"""Which edge of a table names the genes, and which the cells."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from genewinnow.errors import as_text
from genewinnow.genes import MITOCHONDRIAL, RIBOSOMAL, holds_ids, is_symbol_heading
from genewinnow.io.bulk.names import heading_key

_BARCODE = re.compile(r"[ACGT]{10}")
# Families that any list of a vertebrate's genes draws on, and that nobody names cells after.
_GENE = re.compile(
    rf"{MITOCHONDRIAL}|{RIBOSOMAL}|(SLC\d+A|ZNF|ZFP|TMEM|LINC|CCDC|NDUF[ABSV]|PSM[ABCD]|MRP[LS]|CXC[LR]|CC[LR]|"
    r"S100A|COL\d+A|EIF|C\d+ORF)\d+[A-Z]?\d?|HLA-\w+|ACTB|GAPDH|B2M|MALAT1",
    re.IGNORECASE,
)
_HEADS_GENES = re.compile(r"(ensembl)?(gene|feature|ensembl)s?(id)?s?")
_HEADS_CELLS = re.compile(r"(cell|barcode|cellbarcode)s?(id|name)?s?")
_FEWEST_FAMILIES = 3


def names_the_rows(heading: str) -> bool:
    """Whether a column of this name holds the names of genes or of cells."""
    return any(_headed(heading))


def _headed(heading: str) -> tuple[bool, bool]:
    key = heading_key(heading)
    return bool(_HEADS_GENES.fullmatch(key)) or is_symbol_heading(key), bool(_HEADS_CELLS.fullmatch(key))


def rows_are_genes(
    texts: pd.DataFrame, headings: Sequence[str], metadata: pd.DataFrame | None
) -> bool | None:
    """What the surest evidence that points one way says, or None. `texts` begins with the rows' names."""
    for are_genes, are_cells in _evidence(
        texts.iloc[:, 0].tolist(), list(headings), texts.columns[0], metadata
    ):
        if are_genes != are_cells:
            return are_genes
    return None


def _evidence(
    rows: list[str], columns: list[str], corner: str, metadata: pd.DataFrame | None
) -> Iterator[tuple[bool, bool]]:
    """For each kind of evidence, whether it makes the rows genes, and whether it makes them cells."""
    yield holds_ids(rows), holds_ids(columns)
    yield _are_barcodes(columns), _are_barcodes(rows)
    yield _has_known_genes(rows), _has_known_genes(columns)
    if metadata is not None:
        # Numbers are left out, as any table holds some that are also the names of numbered genes.
        values = (metadata.index, *(column.unique() for _, column in metadata.items()))
        listed = {text for column in values for text in map(as_text, column) if not text.isdecimal()}
        yield 2 * len(listed & {*columns}) > len(columns), 2 * len(listed & {*rows}) > len(rows)
    yield _headed(corner)
    yield _start_with(rows, "gene"), _start_with(columns, "gene")
    yield _start_with(columns, "cell"), _start_with(rows, "cell")


def _are_barcodes(names: list[str]) -> bool:
    some = names[:: len(names) // 200 + 1]
    return 2 * sum(bool(_BARCODE.search(name)) for name in some) > len(some)


def _has_known_genes(names: list[str]) -> bool:
    """Cells may be named after one marker or type, but not after several."""
    known = {name[:2].upper() for name in names[:50_000] if _GENE.fullmatch(name)}
    return len(known) >= _FEWEST_FAMILIES


def _start_with(names: list[str], word: str) -> bool:
    return all(name.lower().startswith(word) for name in names)
