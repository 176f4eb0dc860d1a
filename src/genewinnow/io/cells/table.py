"""A matrix as delimited text, read a few rows at a time so that memory follows the non-zero counts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.design.vocabulary import read_name
from genewinnow.errors import InputError, as_text, listing, plural
from genewinnow.genes import holds_ids, is_symbol_heading
from genewinnow.io.cells.contents import Contents
from genewinnow.io.cells.numeric_labels import KNOWN_GENE, find_numeric_labels
from genewinnow.io.names import ANNOTATION, HEADS_NAMES, heading_key, heads_genes, is_total, read_genes
from genewinnow.io.text import (
    Rows,
    decimal_mark,
    find_start,
    has_numbers,
    is_missing,
    is_number,
    open_text,
    pass_rows,
    read_head,
    split,
)

_SWAP_MARKS = str.maketrans(",.", ".,")
_CHARACTERS_AT_ONCE = 2_000_000
# Columns of numbers that describe a cell, and are no gene.
_ABOUT_A_CELL = re.compile(
    r"age|sex|batch|condition|group|lane|plate|(seurat)?clusters?|leiden|louvain|origident|"
    r"lib(rary)?size|sizefactors?|depth|(total)?(umis?|reads)|"
    r"(umap|tsne)[12]|n(counts?|features?|genes?|umis?)(rna|sct|bycounts)?|totalcounts|p(ercen|c)t(counts)?mt"
)
# Symbols and cells' names that hold a word for labels: Bmi1, stim_AACGTTGCAA, and the fly's ct, run and Stim.
_LIKE_A_NAME = re.compile(r"\d|[ACGT]{8}|^(?!(?i:bmi|pmi|day)$|RIN$).{0,3}$|^Stim$")
_BARCODE = re.compile(r"[ACGT]{10}")
_HEADS_CELLS = re.compile(r"(cell|barcode|cellbarcode)s?(id|name)?s?")
_FEWEST_FAMILIES = 3


@dataclass(frozen=True)
class Grid:
    """A table as it is laid out: the columns of text, and the numbers under their `headings`."""

    path: Path
    texts: pd.DataFrame
    headings: list[str]
    values: sparse.csr_matrix


@dataclass(frozen=True)
class _Layout:
    where: str
    delimiter: str
    decimal: str
    headings: list[str]
    texts: list[int]
    numbers: list[int]


def read_grid(path: Path, fewest_columns: int = 1) -> Grid | None:
    """Read a table of numbers, unless it is narrower than `fewest_columns`."""
    with open_text(path) as text:
        layout, start = _find_layout(*read_head(text), f"'{path}'")
        if len(layout.numbers) < fewest_columns:
            return None
        pass_rows(text, layout.delimiter, start)
        texts = []
        blocks = []
        while chunk := text.readlines(_CHARACTERS_AT_ONCE):
            if not (lines := [line for line in chunk if line.lstrip(f"{layout.delimiter} \n")]):
                continue
            names, block = _parse(lines, layout)
            if not layout.decimal and np.any(block.data % 1 > 0):  # the first marks may group thousands
                layout = replace(layout, decimal=_decimal_mark(split(lines, layout.delimiter), layout))
            texts += names
            blocks.append(block)
    table = pd.DataFrame(texts, columns=[layout.headings[at] for at in layout.texts], dtype=object)
    headings = [layout.headings[at] for at in layout.numbers]
    return Grid(path, table, headings, sparse.vstack(blocks, format="csr"))


def _find_layout(delimiter: str, rows: Rows, where: str) -> tuple[_Layout, int]:
    """How the first rows are laid out, and which of them is the first with values."""
    way_out = (
        "A matrix of cells needs the names of the cells along one edge, and of the genes along the other."
    )
    if not any(map(has_numbers, rows)):
        raise InputError(f"No matrix of counts was found in {where}. {way_out}")
    start = find_start(rows, where)
    body = [row for row in rows[start.row :] if any(row)]
    if start.headings is None or not body:
        raise InputError(f"{where} has {'no header' if body else 'a header but no values'}. {way_out}")
    headings = start.headings
    columns = zip(*((row + [""] * len(headings))[: len(headings)] for row in body[:8]), strict=True)
    is_text = [_is_text(heading, cells) for heading, cells in zip(headings, columns, strict=True)]
    if not is_text[0] and all(is_number(row[0]) for row in body):
        raise InputError(f"The rows of {where} have no names: its first column is '{headings[0]}'. {way_out}")
    for at in _named_as_labels(headings, [row[0] for row in body]):
        is_text[at] = True
    texts = [at for at, text in enumerate(is_text) if text or not at]
    numbers = [at for at, text in enumerate(is_text) if at and not text]
    if not numbers:
        raise InputError(f"No column of {where} holds counts (it has {listing(headings)}). {way_out}")
    layout = _Layout(where, delimiter, "", headings, texts, numbers)
    return replace(layout, decimal=_decimal_mark(body, layout)), start.row


def _decimal_mark(rows: Iterable[list[str]], layout: _Layout) -> str:
    cells = (row[at] for row in rows for at in layout.numbers if at < len(row))
    return decimal_mark(cells, layout.where, layout.delimiter)


def _is_text(heading: str, cells: Sequence[str]) -> bool:
    key = heading_key(heading)
    if not key or HEADS_NAMES.fullmatch(heading) or ANNOTATION.fullmatch(key) or _ABOUT_A_CELL.fullmatch(key):
        return True
    return not any(map(is_number, cells)) and not all(map(is_missing, cells))


def _named_as_labels(headings: list[str], first_rows: list[str]) -> list[int]:
    """The columns among genes that go by a word like 'dose' or 'BMI', and so describe the cells."""
    found = [at for at, name in enumerate(headings) if not _LIKE_A_NAME.search(name) and read_name(name)]
    if not found or 2 * len(found) > len(headings):
        return []
    return [] if rows_are_genes(pd.DataFrame({headings[0]: first_rows}), headings[1:], None) else found


def _parse(lines: list[str], layout: _Layout) -> tuple[Rows, sparse.csr_matrix]:
    """The text and the numbers of some lines. NumPy reads wide rows twice as fast as pandas."""
    has_commas = layout.decimal == "," or (not layout.decimal and layout.delimiter == ";")
    marks = _SWAP_MARKS if has_commas else {}  # NumPy knows only decimal points
    width = len(layout.headings)
    # Rows may lack empty labels at their end. One cell more shows those that are too long.
    padding = f'{layout.delimiter}""' * (width - layout.numbers[-1] + 1)
    padded = (line.rstrip("\n") + padding for line in lines)
    try:
        rows = np.loadtxt(
            (line.translate(marks) for line in padded) if marks else padded,
            [
                ("texts", object, (len(layout.texts),)),
                ("surplus", object),
                ("values", "f4", (len(layout.numbers),)),
            ],
            delimiter=layout.delimiter.translate(marks).strip(" ") or None,
            usecols=[*layout.texts, width, *layout.numbers],
            quotechar='"',
            comments=None,
            ndmin=1,
        )
        if len(rows) < len(lines):
            raise ValueError("a quote is not closed on its line")
        if any(map(str.strip, rows["surplus"])) or not np.isfinite(rows["values"]).all():
            raise ValueError("a row is too long, or a value is not finite")
    except ValueError:
        _name_fault(list(split(lines, layout.delimiter)), layout, "," if has_commas else ".")
        raise
    texts = [[cell.translate(marks).strip(' \t"') for cell in row] for row in rows["texts"].tolist()]
    n_rows, n_columns = rows["values"].shape
    values = rows["values"].ravel()
    held = np.flatnonzero(values != 0)
    indptr = np.searchsorted(held, np.arange(n_rows + 1) * n_columns)
    parts = values[held], (held % n_columns).astype(np.int32), indptr
    return texts, sparse.csr_matrix(parts, (n_rows, n_columns))


def _name_fault(rows: Rows, layout: _Layout, decimal: str) -> None:
    """Raise for the first row that does not fit the header, or the first cell that is no number."""
    for row in rows:
        if len(row) <= layout.numbers[-1] or any(row[len(layout.headings) :]):
            raise InputError(
                f"In {layout.where}, the row of '{row[0]}' has {plural(len(row), 'field')}, and "
                f"the header {len(layout.headings):,}. Check that the file is whole."
            )
    _decimal_mark(rows, layout)
    plain = re.compile(rf"[-+]?([0-9]+[{decimal}]?[0-9]*|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?")
    for row, at in product(rows, layout.numbers):
        if not plain.fullmatch(row[at]):
            raise InputError(
                f"In {layout.where}, row '{row[0]}' has '{row[at]}' in column '{layout.headings[at]}', "
                "which is not a count. Correct it."
            )


def read_delimited(path: Path, metadata: pd.DataFrame | None) -> Contents:
    """A table of genes × cells or of cells × genes. `metadata` may help to tell which."""
    grid = read_grid(path)
    assert grid is not None
    return from_grid(grid, metadata)


def from_grid(grid: Grid, metadata: pd.DataFrame | None) -> Contents:
    """Decide what a grid's rows and columns mean."""
    texts = grid.texts.loc[:, (grid.texts != "").any().to_numpy() | (np.arange(grid.texts.shape[1]) == 0)]
    if texts.shape[1] > 1 and texts.columns[0] == "" and texts.iloc[:, 0].str.isdecimal().all():
        texts = texts.iloc[:, 1:] if any(_headed(texts.columns[1])) else texts  # drop a mere counter
    is_by_genes = rows_are_genes(texts, grid.headings, metadata)
    if is_by_genes is None:
        raise InputError(
            f"Nothing tells whether the rows of '{grid.path}' ({listing(texts.iloc[:3, 0])}) or its columns "
            f"({listing(grid.headings[:3])}) are the genes. Head its first column 'gene' or 'cell'."
        )
    rows = texts.iloc[:, 1:].set_axis(pd.Index(texts.iloc[:, 0].to_numpy(), dtype=object))
    if not is_by_genes and read_name(texts.columns[0]) and 2 * rows.index.nunique() <= len(rows):
        rows = texts.set_axis(rows.index)  # saved without the cells' names, it starts with labels
    columns = pd.DataFrame(index=pd.Index(grid.headings, dtype=object))
    obs, var = (columns, rows) if is_by_genes else (rows, columns)
    matrix = grid.values.T.tocsr() if is_by_genes else grid.values
    notes = [f"The table's rows were read as {'genes' if is_by_genes else 'cells'}."]
    matrix, obs, var = _with_numeric_labels(matrix, obs, var)
    if len(obs.columns):
        along = "rows" if is_by_genes else "columns"
        notes.append(f"These {along} are labels, and not genes: {listing(obs.columns, 20)}.")
    symbols = [var.iloc[:, at].tolist() for at, name in enumerate(var) if is_symbol_heading(name)]
    names, is_gene = read_genes([var.index.tolist(), *symbols[:1]], None, notes)
    if not is_gene.any():
        raise InputError(f"The genes of '{grid.path}' have no names. Fill them in.")
    is_cell = np.array([not is_total(name) for name in obs.index])
    if not is_cell.all():
        notes.append(f"Totals are not cells and were left out: {listing(obs.index[~is_cell])}.")
    if not (is_gene.all() and is_cell.all()):
        obs = obs[is_cell]
        var = var[is_gene]
        matrix = matrix[is_cell][:, is_gene]
    var = var.set_axis(pd.Index(names.names, dtype=object))
    return Contents({"X": lambda: matrix}, obs, lambda _: var, tuple(notes))


def _with_numeric_labels(
    matrix: sparse.csr_matrix, obs: pd.DataFrame, var: pd.DataFrame
) -> tuple[sparse.csr_matrix, pd.DataFrame, pd.DataFrame]:
    """Move the numbers that describe the cells from the matrix to their labels."""
    found = find_numeric_labels(matrix, var.index.tolist())
    if not len(found := found[[not is_total(name) for name in var.index[found]]]):
        return matrix, obs, var
    labels = pd.DataFrame(matrix[:, found].toarray(), obs.index, var.index[found])
    genes = np.delete(np.arange(len(var)), found)
    return matrix[:, genes], pd.concat([obs, labels], axis=1), var.iloc[genes]


def _headed(heading: str) -> tuple[bool, bool]:
    """Whether a column of this name holds genes, and whether it holds cells."""
    return heads_genes(heading), bool(_HEADS_CELLS.fullmatch(heading_key(heading)))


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
    known = {name[:2].upper() for name in names[:50_000] if KNOWN_GENE.fullmatch(name)}
    return len(known) >= _FEWEST_FAMILIES


def _start_with(names: list[str], word: str) -> bool:
    return all(name.lower().startswith(word) for name in names)
