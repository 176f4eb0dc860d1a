"""A matrix as delimited text, read a few rows at a time so that memory follows the non-zero counts."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.design.vocabulary import read_name
from genewinnow.errors import InputError, listing, plural
from genewinnow.genes import is_symbol_heading
from genewinnow.io.bulk.header import HEADS_NAMES, find_start
from genewinnow.io.bulk.names import ANNOTATION, heading_key, read_genes
from genewinnow.io.bulk.numbers import MISSING, count_numbers, find_marks, is_number, parse
from genewinnow.io.cells.contents import Contents
from genewinnow.io.cells.orientation import names_the_rows, rows_are_genes
from genewinnow.io.delimited import MATRIX_DELIMITERS, first_lines, split_line, suffix
from genewinnow.io.sources import open_bytes
from genewinnow.running.threads import parallel_map

_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
_CHARACTERS_AT_ONCE = 2_000_000
_VALUES_TO_LOOK_AT = 300
# Columns of numbers that describe a cell, and are no gene.
_ABOUT_A_CELL = re.compile(
    r"age|sex|batch|condition|group|lane|plate|(seurat)?clusters?|leiden|louvain|origident|"
    r"lib(rary)?size|sizefactors?|depth|(total)?(umis?|reads)|"
    r"(umap|tsne)[12]|n(counts?|features?|genes?|umis?)(rna|sct|bycounts)?|totalcounts|p(ercen|c)t(counts)?mt"
)
# Symbols and cells' names that hold a word for labels: Bmi1, stim_AACGTTGCAA, and the fly's ct, run and Stim.
_LIKE_A_NAME = re.compile(r"\d|[ACGT]{8}|^(?!(?i:bmi|pmi|day)$|RIN$).{0,3}$|^Stim$")


def is_delimited(path: Path) -> bool:
    """Whether a file is named as a text table is."""
    return suffix(path) in _SUFFIXES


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

    def split(self, line: str) -> tuple[list[str], str]:
        """A row's text fields, and its numbers still joined."""
        line, n_texts = line.rstrip("\r\n"), len(self.texts)
        # Splitting off only the names saves making a string of every number.
        end = line.find(self.delimiter, line.rfind('"') + 1)
        if self.numbers[0] == n_texts and self.delimiter != " " and end >= 0:
            fields = split_line(line[:end], self.delimiter)
            fields += line[end + 1 :].split(self.delimiter, max(n_texts - len(fields), 0))
            texts, numbers = fields[:n_texts], self.delimiter.join(fields[n_texts:])
            if numbers.count(self.delimiter) + 1 == len(self.numbers):
                return texts, numbers
        fields = split_line(line, self.delimiter)
        if len(fields) <= self.numbers[-1] or any(fields[len(self.headings) :]):
            raise InputError(
                f"In {self.where}, the row of '{fields[0]}' has {plural(len(fields), 'field')}, and "
                f"the header {len(self.headings):,}. Check that the file is whole."
            )
        fields += [""] * (len(self.headings) - len(fields))
        return [fields[at] for at in self.texts], self.delimiter.join([fields[at] for at in self.numbers])


def read_grid(path: Path, fewest_columns: int = 1) -> Grid | None:
    """Read a table of numbers, unless it is narrower than `fewest_columns`."""
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as text:
        lines = first_lines(text)
        layout, start = _find_layout(lines, f"'{path}'")
        if len(layout.numbers) < fewest_columns:
            return None
        texts, blocks, blank = [], [], f"{layout.delimiter} \r\n"
        chunks = chain([lines[start:]], iter(lambda: text.readlines(_CHARACTERS_AT_ONCE), []))
        split = filter(None, ([layout.split(line) for line in own if line.lstrip(blank)] for own in chunks))
        for rows, block in parallel_map(lambda rows: (rows, _parse(rows, layout)), split):
            texts += [[field.strip() for field in names] for names, _ in rows]
            blocks.append(block)
    table = pd.DataFrame(texts, columns=[layout.headings[at] for at in layout.texts], dtype=object)
    return Grid(
        path, table, [layout.headings[at] for at in layout.numbers], sparse.vstack(blocks, format="csr")
    )


def _find_layout(lines: list[str], where: str) -> tuple[_Layout, int]:
    """How the first lines are laid out, and which of them is the first with values."""
    # Not `split_head`: lines this wide must be cut, and a cut within quotes can swallow the next lines.
    delimiter = max(
        MATRIX_DELIMITERS, key=lambda mark: count_numbers([split_line(line[:2000], mark) for line in lines])
    )
    rows = [split_line(line, delimiter) for line in lines]
    way_out = (
        "A matrix of cells needs the names of the cells along one edge, and of the genes along the other."
    )
    if not count_numbers(rows):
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
    some = (cell for row in body for cell in row[numbers[0] :][:_VALUES_TO_LOOK_AT])
    decimal, thousands = find_marks(some, where, "." if delimiter == "," else "")
    if thousands:
        raise InputError(f"The numbers in {where} have thousands separators. Save it without them.")
    return _Layout(where, delimiter, decimal, headings, texts, numbers), start.row


def _is_text(heading: str, cells: Sequence[str]) -> bool:
    key = heading_key(heading)
    if not key or HEADS_NAMES.fullmatch(heading) or ANNOTATION.fullmatch(key) or _ABOUT_A_CELL.fullmatch(key):
        return True
    return not any(map(is_number, cells)) and any(cell.lower() not in MISSING for cell in cells)


def _named_as_labels(headings: list[str], first_rows: list[str]) -> list[int]:
    """The columns among genes that go by a word like 'dose' or 'BMI', and so describe the cells."""
    found = [at for at, name in enumerate(headings) if not _LIKE_A_NAME.search(name) and read_name(name)]
    if not found or 2 * len(found) > len(headings):
        return []
    return [] if rows_are_genes(pd.DataFrame({headings[0]: first_rows}), headings[1:], None) else found


def _parse(rows: list[tuple[list[str], str]], layout: _Layout) -> sparse.csr_matrix:
    shape = len(rows), len(layout.numbers)
    joined = layout.delimiter.join([numbers for _, numbers in rows])
    try:
        # As one long column, since pandas is slow to make tens of thousands of short ones.
        values = pd.read_csv(
            io.BytesIO((joined + layout.delimiter).encode()),
            sep="\0",
            lineterminator=layout.delimiter,
            header=None,
            dtype=np.float32,
            decimal=layout.decimal,
            na_filter=False,
            skip_blank_lines=False,
        ).to_numpy()
    except ValueError:
        cells = joined.split(layout.delimiter)
        values = parse(pd.DataFrame({0: cells}, dtype=object), layout.where, "").astype(np.float32)
        if len(bad := np.flatnonzero(np.isnan(values))):
            row, column = divmod(int(bad[0]), shape[1])
            raise InputError(
                f"In {layout.where}, row '{rows[row][0][0]}' has '{cells[bad[0]]}' in column "
                f"'{layout.headings[layout.numbers[column]]}', which is not a count. Correct it."
            ) from None
    values = values.reshape(shape).ravel()
    held = np.flatnonzero(values != 0)
    indptr = np.searchsorted(held, np.arange(shape[0] + 1) * shape[1])
    return sparse.csr_matrix((values[held], (held % shape[1]).astype(np.int32), indptr), shape)


def read_delimited(path: Path, metadata: pd.DataFrame | None) -> Contents:
    """A table of genes × cells or of cells × genes. `metadata` may help to tell which."""
    grid = read_grid(path)
    assert grid is not None
    return from_grid(grid, metadata)


def from_grid(grid: Grid, metadata: pd.DataFrame | None) -> Contents:
    """Decide what a grid's rows and columns mean."""
    texts = grid.texts.loc[:, (grid.texts != "").any().to_numpy() | (np.arange(grid.texts.shape[1]) == 0)]
    if texts.shape[1] > 1 and texts.columns[0] == "" and texts.iloc[:, 0].str.isdecimal().all():
        texts = texts.iloc[:, 1:] if names_the_rows(texts.columns[1]) else texts  # drop a mere counter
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
    obs, var, matrix = (columns, rows, grid.values.T.tocsr()) if is_by_genes else (rows, columns, grid.values)
    notes = [f"The table's rows were read as {'genes' if is_by_genes else 'cells'}."]
    if len(obs.columns):
        notes.append(f"These columns are labels, and not genes: {listing(obs.columns, 20)}.")
    symbols = [var.iloc[:, at].tolist() for at, name in enumerate(var) if is_symbol_heading(name)]
    names, is_gene = read_genes([var.index.tolist(), *symbols[:1]], None, notes)
    is_cell = ~obs.index.str.fullmatch("(?i)(grand )?(totals?|sums?)")
    if not is_cell.all():
        notes.append(f"Totals are not cells and were left out: {listing(obs.index[~is_cell])}.")
    if not (is_gene.all() and is_cell.all()):
        obs, var, matrix = obs[is_cell], var[is_gene], matrix[is_cell][:, is_gene]
    var = var.set_axis(pd.Index(names.names, dtype=object))
    return Contents({"X": lambda: matrix}, obs, lambda _: var, tuple(notes))
