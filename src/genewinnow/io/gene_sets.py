"""Gene sets from GMT files and plain lists, and lists of genes from tables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from genewinnow.errors import InputError
from genewinnow.genes import as_names, holds_ids
from genewinnow.io.names import heads_genes, is_total
from genewinnow.io.sources import PathLike, suffix
from genewinnow.io.text import Rows, is_number, open_text, read_rows, split, trimmed, with_row_names

GeneSets = PathLike | Sequence[PathLike] | Mapping[str, Iterable[str]]
_VAGUE_HEADING = re.compile(r"x|V1|(name|id)s?", re.IGNORECASE)
_MOST_TITLES = 6


def read_gene_sets(source: GeneSets) -> dict[str, list[str]]:
    """Read one or more files, or take sets as given. A list is one set, named after its file."""
    if isinstance(source, Mapping):
        return {
            str(name): [str(gene).strip() for gene in ([genes] if isinstance(genes, str) else genes)]
            for name, genes in source.items()
        }
    sets: dict[str, list[str]] = {}
    for path in map(Path, [source] if isinstance(source, str | os.PathLike) else source):
        for name, genes in _read_file(path):
            if sets.setdefault(name, genes) != genes:
                raise InputError(f"Two different gene sets are called '{name}'. Rename the one in '{path}'.")
    return sets


def _read_file(path: Path) -> list[tuple[str, list[str]]]:
    if suffix(path) != ".gmt":
        return [(Path(path.name.removesuffix(".gz")).stem, _every_name(_gene_rows(path)))]
    with open_text(path) as text:
        rows = _require_rows(split(text, "\t"), path)
    if any(len(row) < 3 for row in rows):
        raise InputError(f"Each line of '{path}' needs a name, a description and genes, with tabs between.")
    return [(row[0], [gene for gene in row[2:] if gene]) for row in rows]


def read_gene_list(source: PathLike | Iterable[str]) -> list[str]:
    """Genes as given, or from a file: the column headed as genes, or else the first name on each line."""
    if not isinstance(source, str | os.PathLike):
        return [str(gene).strip() for gene in source]
    lines = [_words(" ".join(row)) for row in _gene_rows(Path(source))]
    if len(lines) == 1:
        lines = [[word] for word in lines[0] if not _is_heading(word)]
    return [next((word for word in line if not is_number(word)), line[0]) for line in lines]


def _require_rows(rows: Iterable[list[str]], path: Path) -> Rows:
    kept = [row for row in rows if _words(" ".join(row[:50])) and not row[0].startswith(("#", "sep=", "```"))]
    if not kept:
        raise InputError(f"'{path}' names no genes. Give a GMT file, or a list with a gene on each line.")
    return kept


def _gene_rows(path: Path) -> Rows:
    """A list's rows without titles and heading; of a table with a header, only the genes."""
    delimiter, rows = read_rows(path)
    rows = _require_rows(map(trimmed, rows), path)
    if delimiter == " " and sum(len(row) > 1 for row in rows) <= max(len(rows) / 2, 1):
        rows = [[" ".join(row)] for row in rows]  # a plain list, with spaces in a title or a name
    for at, header in enumerate(rows[:_MOST_TITLES]):
        if _is_heading(next(filter(None, header))) or any(map(heads_genes, header)):
            body = [row for row in rows[at + 1 :] if not (row[1:] and is_total(row[0]))]
            return _require_rows(_gene_column(header, body) if header[1:] else body, path)
        if len(_words(" ".join(header))) == 1:  # a gene, and no title
            break
    return rows


def _words(text: str) -> list[str]:
    return re.findall(r"[^,;\s\"]+", re.sub(r"(?<!\w)'|'(?!\w)", " ", text))


def _is_heading(cell: str) -> bool:
    return heads_genes(cell) or bool(_VAGUE_HEADING.fullmatch(cell))


def _gene_column(header: list[str], body: Rows) -> Rows:
    """Each row's gene. With a column of ids and one of symbols it is 'id|symbol', so either can match."""
    header = with_row_names(header, body)
    named = [at for at, cell in enumerate(header) if _is_heading(cell)]
    named.sort(key=lambda at: not heads_genes(header[at]))
    columns = [as_names(pd.Index([row[at] if at < len(row) else "" for row in body])) for at in named]
    ids = next(filter(holds_ids, columns), [""] * len(body))
    others = [names for names in columns if not holds_ids(names)]
    words = [names for names in others if not all(is_number(name) for name in names if name)]
    symbols = (words or ([] if any(ids) else others) or [[""] * len(body)])[0]
    return [["|".join(filter(None, pair))] for pair in zip(ids, symbols, strict=True)]


def _every_name(rows: Rows) -> list[str]:
    """Any cell or word may be a gene."""
    cells = [cell.strip(" \"'") for row in rows for text in row for cell in re.split("[,;]", text)]
    names = dict.fromkeys(word for cell in cells for word in (cell, *_words(cell)) if word)
    return [name for name in names if not is_number(name)] or list(names)
