"""Gene sets from GMT files and plain lists, matched to a data set's genes."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from genewinnow.core.arrays import Ints
from genewinnow.core.errors import InputError, listing

GeneSets = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, Iterable[str]]
_HEADING = re.compile(r"x|(gene|symbol|feature|name|id)s?([._]?(symbol|name|id)s?)?", re.IGNORECASE)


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


def _read_rows(path: Path) -> list[list[str]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"'{path}' cannot be read ({error}). Give a GMT file or a list, in UTF-8."
        ) from error
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter="\t")]
    rows = [row for row in rows if any(row) and not row[0].startswith("#")]
    if not rows:
        raise InputError(f"'{path}' names no genes. Give a GMT file, or a list with a gene on each line.")
    return rows


def _read_file(path: Path) -> list[tuple[str, list[str]]]:
    rows = _read_rows(path)
    if path.suffix.lower() == ".gmt":
        if any(len(row) < 3 for row in rows):
            raise InputError(
                f"Each line of '{path}' needs a name, a description and genes, with tabs between."
            )
        return [(row[0], [gene for gene in row[2:] if gene]) for row in rows]
    # In a list, whatever is not a gene (a header, a score) simply matches none.
    cells = [cell.strip(" \"'") for row in rows for text in row for cell in re.split("[,;]", text)]
    words = [word for cell in cells for word in dict.fromkeys([cell, *cell.split()])]
    return [(path.stem, [word for word in words if word])]


def match_gene_sets(sets: Mapping[str, Sequence[str]], genes: Sequence[str]) -> dict[str, Ints]:
    """Each set's positions among the genes, whatever the letter case."""
    positions: dict[str, list[int]] = {}
    for position, gene in enumerate(genes if sets else ()):
        positions.setdefault(gene.upper(), []).append(position)
    matched = {
        name: np.unique([at for gene in members for at in positions.get(gene.upper(), ())]).astype(int)
        for name, members in sets.items()
    }
    if sets and not any(map(len, matched.values())):
        examples = listing([gene for members in sets.values() for gene in members][:3])
        raise InputError(
            f"No gene of the gene sets ({examples}) is among the data set's genes ({listing(genes[:3])}). "
            "Use the same kind of name in both."
        )
    return matched


def read_gene_list(source: str | os.PathLike[str] | Iterable[str]) -> list[str]:
    """Genes as given, or from a file: the first name on each line, under an optional heading."""
    if not isinstance(source, str | os.PathLike):
        return [str(gene).strip() for gene in source]
    rows = [re.split(r"[,;\s]+", " ".join(row).strip()) for row in _read_rows(Path(source))]
    genes = [word.strip("\"'") for word in (rows[0] if len(rows) == 1 else [row[0] for row in rows])]
    return genes[1:] if _HEADING.fullmatch(genes[0]) else genes
