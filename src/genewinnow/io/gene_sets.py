"""Gene sets and lists of genes, from files, tables and dicts."""

from __future__ import annotations

import csv
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from genewinnow.errors import InputError, as_text
from genewinnow.genes import as_names, holds_ids
from genewinnow.io.names import heads_genes, is_total
from genewinnow.io.set_layouts import find_sets, is_prose
from genewinnow.io.set_weights import Members, Named, weighted
from genewinnow.io.sources import PathLike, is_path, reading, suffix
from genewinnow.io.text import (
    Rows,
    as_rows,
    is_number,
    is_workbook,
    open_text,
    read_rows,
    read_workbook,
    trimmed,
    with_row_names,
)
from genewinnow.status import Note

GeneSets: TypeAlias = PathLike | Sequence[PathLike] | Mapping[str, Iterable[str]] | pd.DataFrame
_VAGUE_HEADING = re.compile(r"x|V1|(name|id)s?", re.IGNORECASE)
_NAMES_A_SET = re.compile(r">(.+)|([^,;:\"]+):(?: (.*))?")
_MOST_TITLES = 6
_AS_GMT = "Save the sets as GMT: a line for each, with its name, a description and its genes, tabs between."


class ReadSets(dict[str, Members]):
    """Each set's members by its name, with `notes` on how their tables were read."""

    notes: tuple[str, ...] = ()


def read_gene_sets(source: GeneSets | None) -> ReadSets:
    """Each set's genes with their weights, which are 1 unless given. A list is one set, named after its file.

    A set whose name an earlier source has used for other genes gets its own source's name in brackets.
    """
    sets = ReadSets()
    if source is None:
        return sets
    notes: list[str] = []
    for one in source if isinstance(source, list | tuple) else [source]:
        label = Path(one).name if is_path(one) else "table"
        own: dict[str, Members] = {}
        for name, genes in _read_source(one, notes):
            if own.setdefault(name, genes) != genes:
                raise InputError(f"Two different gene sets are called '{name}' in '{label}'. Rename one.")
        for name, genes in own.items():
            free = name
            while sets.setdefault(free, genes) != genes:
                free = f"{free} ({label})"
    sets.notes = tuple(Note(note, "gene sets") for note in dict.fromkeys(notes))
    return sets


def _read_source(source: Any, notes: list[str]) -> Iterable[Named]:
    if is_path(source):
        return _read_file(Path(source), notes)
    if isinstance(source, pd.DataFrame):
        return _read_frame(source, notes)
    if isinstance(source, Mapping | pd.Series):
        return [(as_text(name), _as_members(name, genes)) for name, genes in source.items()]
    raise InputError(
        f"Gene sets cannot be read from a {type(source).__name__}. Give a file, a table with the columns "
        "'source' and 'target', or a dict from each set's name to its genes."
    )


def _as_members(name: object, genes: Any) -> Members:
    """A set given as its genes, or as a weight for each."""
    if isinstance(genes, Mapping) or (isinstance(genes, pd.Series) and genes.dtype.kind == "f"):
        return weighted(as_text(name), ((as_text(gene), as_text(weight)) for gene, weight in genes.items()))
    listed = genes if isinstance(genes, Iterable) and not isinstance(genes, str) else [genes]
    return dict.fromkeys(filter(None, as_names(pd.Series(list(listed), dtype=object))), 1.0)


def _read_frame(table: pd.DataFrame, notes: list[str]) -> list[Named]:
    if any(table.index.names) or table.index.dtype.kind not in "iu":
        table = table.reset_index(allow_duplicates=True, names=[n or "" for n in table.index.names])
    columns = [[as_text(name), *as_names(values)] for name, values in table.items()]
    return _read_table([list(row) for row in zip(*columns, strict=True)], "", Path("table"), "genes", notes)


def _read_file(path: Path, notes: list[str]) -> list[Named]:
    stem = Path(path.name.removesuffix(".gz")).stem
    if is_workbook(path):
        sheets = {name: as_rows(cells, None) for name, cells in read_workbook(path).items() if cells.size}
        if len(sheets) < 2:
            return _read_table(next(iter(sheets.values()), []), "", path, stem, notes)
        return [found for name, rows in sheets.items() for found in _read_table(rows, "", path, name, notes)]
    if suffix(path) in (".yaml", ".yml", ".xml", ".rds", ".rdata", ".rda"):
        raise InputError(f"Gene sets are not read from {suffix(path)} files such as '{path}'. {_AS_GMT}")
    with open_text(path) as text:
        if "\0" in (content := text.read()):
            raise ValueError("it is not plain text")
    if content.lstrip().startswith("{"):
        return list(_read_json(content, path))
    lines = [line for line in content.split("\n") if line.strip() and not line.startswith("# ")]
    if typed := _typed_sets(lines):
        return typed
    has_tabs = 2 * sum("\t" in line for line in lines) >= len(lines)
    if suffix(path) == ".gmt" and not has_tabs:
        raise InputError(f"Each line of '{path}' needs a name, a description and genes, with tabs between.")
    delimiter, rows = ("\t", _split_by_tabs(lines)) if has_tabs else read_rows(path)
    return _read_table(rows, delimiter, path, stem, notes)


def _read_json(content: str, path: Path) -> Iterator[Named]:
    """A dict of lists, or MSigDB's dict of records."""
    with reading(path, _AS_GMT):
        for name, genes in json.loads(content).items():
            yield name, _as_members(name, genes.get("geneSymbols", genes) if type(genes) is dict else genes)


def _typed_sets(lines: list[str]) -> list[Named]:
    """Sets as people type them: 'name: genes' or '>name', with any further genes on the lines below."""
    starts = [_NAMES_A_SET.fullmatch(line.strip()) for line in lines]
    if sum(map(bool, starts)) < 2 or not starts[0] or any("\t" in line.strip() for line in lines):
        return []
    sets: list[Named] = []
    for line, start in zip(lines, starts, strict=True):
        if start:
            sets.append(((start[1] or start[2]).strip(), {}))
        sets[-1][1].update(dict.fromkeys(_words((start[3] or "") if start else line.lstrip(" -")), 1.0))
    return sets if all(genes for _, genes in sets) else []


def _split_by_tabs(lines: list[str]) -> Rows:
    """A description may open a quote that a later one closes, or none. No quote reaches into another set."""
    with suppress(csv.Error):
        rows = list(csv.reader((line + "\n" for line in lines), delimiter="\t", strict=True))
        if not any("\t" in cell and "\n" in cell for row in rows for cell in row):
            return rows
    return [[_unquoted(cell) for cell in line.split("\t")] for line in lines]


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"').strip() if cell[:1] == cell[-1:] == '"' else cell


def _plain(cell: str) -> str:
    """Names that look alike are one name, so that a space that does not break splits no set."""
    return (cell if cell.isascii() else unicodedata.normalize("NFKC", cell)).strip()


def _read_table(rows: Rows, delimiter: str, path: Path, name: str, notes: list[str]) -> list[Named]:
    rows = _require_rows((trimmed([_plain(cell) for cell in row]) for row in rows), path)
    said: list[str] = []
    sets = find_sets(rows, f"'{path}'", suffix(path), delimiter, said)
    notes += [note.replace(f"'{path}'", f"'{path.name}'") for note in said]  # a result names no folders
    if sets is None:
        return [(name, dict.fromkeys(_every_name(_gene_rows(delimiter, rows, path)), 1.0))]
    if not any(genes for _, genes in sets):
        raise InputError(f"'{path}' names no genes. {_AS_GMT}")
    return [(own or name, genes) for own, genes in sets]


def read_gene_list(source: PathLike | Iterable[str]) -> list[str]:
    """Genes as given, or from a file: the column headed as genes, or else the first name on each line."""
    if not isinstance(source, str | os.PathLike):
        return [str(gene).strip() for gene in source]
    lines = [_words(" ".join(row)) for row in _gene_rows(*read_rows(Path(source)), Path(source))]
    if len(lines) == 1:
        lines = [[word] for word in lines[0] if not _is_heading(word)]
    return [next((word for word in line if not is_number(word)), line[0]) for line in lines]


def _require_rows(rows: Iterable[list[str]], path: Path) -> Rows:
    kept = [row for row in rows if any(map(_words, row)) and not row[0].startswith(("#", "sep=", "```"))]
    if not kept:
        raise InputError(f"'{path}' names no genes. Give a GMT file, or a list with a gene on each line.")
    return kept


def _gene_rows(delimiter: str, rows: Rows, path: Path) -> Rows:
    """A list's rows without titles and heading; of a table with a header, only the genes."""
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
    """Any cell or word may be a gene, but for remarks beside the genes."""
    rows = [[row[0], *(cell for cell in row[1:] if not is_prose([cell]))] for row in rows]
    cells = [cell.strip(" \"'") for row in rows for text in row for cell in re.split("[,;]", text)]
    names = dict.fromkeys(word for cell in cells for word in (cell, *_words(cell)) if word)
    return [name for name in names if not is_number(name)] or list(names)
