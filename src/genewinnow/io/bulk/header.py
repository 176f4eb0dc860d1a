"""Where a table starts among a file's first rows, and whether it has a header."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

from genewinnow.errors import InputError
from genewinnow.io.bulk.numbers import MISSING, is_number

_WORD = (
    "gene|feature|sample|target|probe|transcript|tracking|ensembl|entrez|ncbi|hgnc|mgi|hugo|external|stable|"
    "symbol|name|identifier|id|ref|row|index|cell|type|donor|patient|subject|mixture"
)
# IDS, and the mouse's Ids, is a gene.
HEADS_NAMES = re.compile(rf"(?!(?-i:IDS|Ids)$)[\W_]*(?:(?:{_WORD})s?[\W_]*)+|Unnamed: 0", re.IGNORECASE)


@dataclass(frozen=True)
class Start:
    """The first row of values, the headings above it if any, and the titles above those."""

    row: int
    headings: list[str] | None
    titles: list[str]


def find_start(rows: list[list[str]], where: str) -> Start:
    """Pass over titles, comments and empty rows."""
    used = [at for at, row in enumerate(rows) if any(row)]
    if used and rows[used[0]][0] in ("#1.2", "#1.3"):
        used = used[2:]  # GCT's version and shape
    spans = Counter(_span(rows[at]) for at in reversed(used) if _has_numbers(rows[at]))
    if not spans:
        raise InputError(
            f"No table of numbers was found in {where}. It needs gene names in its first column and a "
            "column of counts or TPM for each sample, separated by tabs, commas or semicolons."
        )
    width = spans.most_common(1)[0][0]
    titles: list[str] = []
    for at, after in zip(used, [*used[1:], len(rows)], strict=True):
        row, below = rows[at], rows[after] if after < len(rows) else []
        if not _is_title(row, below, width):
            if not _is_header(row, below, width):
                return Start(at, None, titles)
            # R gives row names no heading.
            is_short = _span(row) == width - 1 and (
                len(row) < len(below) or not HEADS_NAMES.fullmatch(row[0])
            )
            return Start(after, ["", *row] if is_short and (row[0] or len(row) < len(below)) else row, titles)
        if not row[0].startswith("#"):
            titles.append(" ".join(filter(None, row)))
    raise InputError(f"There are only titles and comments in {where}. Give a table of genes by samples.")


def _span(row: list[str]) -> int:
    return next((at for at in range(len(row), 0, -1) if row[at - 1]), 0)


def _has_numbers(row: list[str]) -> bool:
    return any(is_number(cell) for cell in row[1:])


def _is_title(row: list[str], below: list[str], width: int) -> bool:
    if _span(row) >= width and HEADS_NAMES.fullmatch(row[0]):
        return False
    if row[0].startswith("#") and (_span(row) != width or " " in row[0] or not _has_numbers(below)):
        return True
    if _span(row) == width and not row[0] and below and below[0] and not HEADS_NAMES.fullmatch(below[0]):
        return False
    if below and (HEADS_NAMES.fullmatch(below[0]) or _is_text(below)):
        return not (_span(row) >= width and _has_numbers(row) and _span(below) < width - 1)
    if sum(map(bool, row)) == 1:
        return width > 2 or (bool(below) and not below[0])
    return _span(row) < width - 1 and not HEADS_NAMES.fullmatch(row[0])


def _is_text(row: list[str]) -> bool:
    """Whether a row is a title or a header, and not a gene whose values are missing."""
    if _has_numbers(row):
        return False
    return " " in row[0] or any(cell.lower() not in MISSING for cell in row[1:])


def _is_header(row: list[str], below: list[str], width: int) -> bool:
    """Samples may be numbered, so a row of numbers can still be the header."""
    if not below:
        return not _has_numbers(row)
    first = next((at for at, cell in enumerate(below) if cell), 0)
    if len(row) <= first or not row[first] or HEADS_NAMES.fullmatch(row[first]) or _span(row) < width:
        return True
    over_numbers = [cell for cell, under in zip(row[1:], below[1:], strict=False) if is_number(under)]
    if not over_numbers or any(not is_number(cell) or re.match(r"0\d", cell) for cell in over_numbers):
        return True
    return len(over_numbers) > 3 and over_numbers == [str(n + 1) for n in range(len(over_numbers))]
