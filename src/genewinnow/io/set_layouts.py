"""How a table holds gene sets: one in each row, one in each column, or a row for each member."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, zip_longest
from typing import TypeAlias

from genewinnow.errors import InputError, listing
from genewinnow.genes import holds_ids
from genewinnow.io.names import ANNOTATION, heading_key, heads_genes, is_total
from genewinnow.io.text import Rows, is_missing, is_number, trimmed, with_row_names

Members: TypeAlias = dict[str, float]
Named: TypeAlias = tuple[str, Members]

_HEADS_SETS = re.compile(
    r"(source(genesymbol)?|(gene)?set|gs|go|term|pathway|signature|module|program(me)?|tf|regulon|regulator|"
    r"cell(type)?|cluster|group|list)s?(name|id)?"
)
_HEADS_MEMBERS = re.compile(r"(official|marker|target|member)s?(gene)?(symbol|name|id)?s?")
_HEADS_WEIGHTS = re.compile(r"weights?|mor|modeofregulation|sign")
_ABOUT_GENES = re.compile(r"(gene)?(bio)?type|species|organism|.*date")
_SIGNS = {"+": 1.0, "up": 1.0, "activation": 1.0, "-": -1.0, "down": -1.0, "repression": -1.0}
_WITH_WEIGHT = re.compile(r"([^,]+),(-?\d+\.\d+)")  # as in Enrichr's libraries
_BETWEEN_GENES = re.compile(r"\s*[,;]\s*|\s*///\s*")
_SPELLINGS = {
    "number": re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE),
    "accession": re.compile(r"[A-Za-z-]+\d{4,}(\.\d+)?(\|.*)?"),
    "capitals": re.compile(r"[A-Z](?:[A-Z\d.-]|orf)+"),
    "capitalised": re.compile(r"(mt-)?[A-Z][a-z\d.-]+|\w+Rik"),
    "small": re.compile(r"[a-z][a-z\d.-]+"),
}
_MOST_HEADER_ROWS = 3
_SAMPLED = 300  # rows and columns that show how a table spells its genes


def find_sets(rows: Rows, where: str, ending: str, delimiter: str) -> list[Named] | None:
    """The sets of a table, or None if it is one list of genes. Its rows have no empty cells at their ends."""
    top = next((at for at, row in enumerate(rows) if len(row) > 1), 0)  # titles have one cell
    if ending == ".gmt":
        return _in_rows(rows[top:])
    if ending == ".gmx":
        return _in_rows(_turned(rows[top:] if top < 3 else rows))
    if 2 * sum(len(row) > 1 for row in rows) <= len(rows) and (top or len(rows[0]) < 2 or delimiter == " "):
        return None
    rows = [row for row in rows[top:] if not is_total(row[0])]
    if len(rows) < 2:
        return _in_rows(rows) if rows and rows[0][2:] and _is_named_row(rows[0]) else None
    for at, row in enumerate(rows[: min(_MOST_HEADER_ROWS, len(rows) - 1)]):
        header = with_row_names(row, rows[at + 1 : at + _SAMPLED])
        is_of_descriptions = at > 0 and (len(set(row)) < len(row) or any(map(is_missing, row[1:])))
        is_a_set = _Spelling(rows[at + 1 : at + _SAMPLED]).share(header[2:]) > 0.5
        if any(map(_heads_members, header)) and not (is_of_descriptions or is_a_set):
            return _under_headings(header, rows[at + 1 :], where)
    if _are_numbered(rows):
        rows = [rows[0] if rows[0][0] else rows[0][1:], *(row[1:] for row in rows[1:])]
        if max(map(len, rows)) < 2 or not all(rows):
            return None
    if (
        delimiter == " "
        and _share_of_symbols([row[0] for row in rows]) > 0.5
        and not _repeats(_columns(rows, 1)[0])
    ):
        return None  # a list, with remarks or several genes on a line
    return _without_headings(rows, where)


def _are_numbered(rows: Rows) -> bool:
    """Whether the first column only counts the rows, as pandas and R write it."""
    numbers = [row[0] for row in rows[1:]]
    counts_rows = any(numbers == [str(at + first) for at in range(len(numbers))] for first in (0, 1))
    return counts_rows and (not rows[0][0] or len(rows[0]) < len(rows[1]))


def weighted(name: str, members: Iterable[tuple[str, str]]) -> Members:
    """A set from its genes, each with its weight as text. A gene of weight 0 is no member."""
    genes: Members = {}
    for gene, text in members:
        plain = text.replace(",", ".").replace("−", "-")
        try:
            weight = _SIGNS.get(text.lower()) or float(plain)
        except ValueError:
            weight = math.nan
        if not math.isfinite(weight):
            raise InputError(
                f"The weight of '{gene}' in the gene set '{name}' is '{text}'. Give it a number."
            )
        if genes.setdefault(gene, weight) != weight:
            raise InputError(f"The gene set '{name}' gives '{gene}' two different weights. Keep one.")
    return {gene: weight for gene, weight in genes.items() if weight}


class _Spelling:
    """How some cells are spelt. Genes are spelt alike, and sets' names and descriptions mostly otherwise."""

    def __init__(self, rows: Iterable[Sequence[str]]) -> None:
        cells = [cell for row in list(rows)[:_SAMPLED] for cell in row[:_SAMPLED] if not is_missing(cell)]
        kinds = Counter(map(_kind, cells))
        self.usual = {kind for kind, count in kinds.items() if 5 * count >= len(cells)}

    def share(self, cells: Sequence[str]) -> float:
        """The share of other cells that are spelt so."""
        alike = [not is_missing(cell) and _kind(cell) in self.usual for cell in cells[:_SAMPLED]]
        return sum(alike) / max(len(alike), 1)


def _kind(cell: str) -> str:
    first = _BETWEEN_GENES.split(cell)[0]
    other = "words" if re.search(r"[\s:/]", first) else "other"
    return next((kind for kind, pattern in _SPELLINGS.items() if pattern.fullmatch(first)), other)


def _share_of_symbols(cells: list[str]) -> float:
    some = cells[:: len(cells) // _SAMPLED + 1]
    return sum(_kind(cell) in ("capitals", "capitalised") for cell in some) / len(some)


def _turned(rows: Rows) -> Rows:
    return [row for row in (trimmed(list(column)) for column in zip_longest(*rows, fillvalue="")) if row]


def _genes(cell: str) -> list[str]:
    return [gene for gene in _BETWEEN_GENES.split(cell) if not is_missing(gene)]


# A set in each row


def _is_named_row(row: list[str]) -> bool:
    return not _heads_members(row[0]) and _Spelling([row[2:]]).share(row[:1]) == 0


def _in_rows(rows: Rows) -> list[Named]:
    """GMT, whose second cells are descriptions unless they are spelt as the genes are."""
    seconds = [row[1] if row[1] != row[0] else "" for row in rows if row[1:]]
    spelling = _Spelling([row[2:] for row in rows] if any(row[2:] for row in rows) else [seconds])
    first = 1 if spelling.share(seconds) > 0.5 else 2
    sets = []
    for row in rows:
        if not row[0]:
            raise InputError(
                f"The gene set that holds {listing(row[2:5] or row[1:])} has no name. Give it one."
            )
        sets.append((row[0], weighted(row[0], (pair for cell in row[first:] for pair in _members(cell)))))
    return sets


def _members(cell: str) -> list[tuple[str, str]]:
    if "," not in cell and ";" not in cell and "/" not in cell:
        return [] if is_missing(cell) else [(cell, "1")]
    if found := _WITH_WEIGHT.fullmatch(cell):
        return [(found[1], found[2])]
    return [(gene, "1") for gene in _genes(cell)]


# A row for each member


def _heads_members(heading: str) -> bool:
    key = heading_key(heading)
    return not _HEADS_SETS.fullmatch(key) and (heads_genes(heading) or bool(_HEADS_MEMBERS.fullmatch(key)))


def _columns(body: Rows, width: int) -> Rows:
    return [[row[at] if at < len(row) else "" for row in body] for at in range(width)]


def _is_numeric(column: list[str]) -> bool:
    given = [cell for cell in set(column) if not is_missing(cell)]
    return bool(given) and all(map(is_number, given))


def _repeats(column: list[str]) -> bool:
    given = [cell for cell in column if not is_missing(cell)]
    return len(set(given)) <= 0.8 * len(given) and 2 * len(given) > len(column)


def _under_headings(header: list[str], body: Rows, where: str) -> list[Named] | None:
    """A table in which a heading names the genes."""
    body = [row for row in body if row != header]
    columns = _columns(body, len(header))
    keys = list(map(heading_key, header))
    of_genes = [at for at, heading in enumerate(header) if _heads_members(heading)]
    genes = _gene_names([columns[at] for at in sorted(of_genes, key=lambda at: "symbol" not in keys[at])])
    rest = [at for at in range(len(header)) if at not in of_genes]
    numeric = [at for at in rest if _is_numeric(columns[at])]
    weights = next((columns[at] for at in rest if _HEADS_WEIGHTS.fullmatch(keys[at])), None)
    of_sets = [at for at in rest if _HEADS_SETS.fullmatch(keys[at])]
    if not of_sets:
        marks = [at for at in rest if header[at]]
        if marks[1:] and all({*columns[at]} <= {"0", "1", "-1", ""} for at in marks):
            pairs = {header[at]: zip(genes, columns[at], strict=True) for at in marks}
            return [(name, weighted(name, ((g, w or "0") for g, w in pairs[name] if g))) for name in pairs]
        free = [
            at
            for at in rest
            if columns[at] is not weights
            and not (ANNOTATION.fullmatch(keys[at]) or _ABOUT_GENES.fullmatch(keys[at]))
            and (at not in numeric or all(map(str.isdecimal, columns[at])))
        ]
        words = [at for at in free if at not in numeric]
        of_sets = [at for at in words or free if _groups(columns[at], genes, is_alone=words == [at])]
    if not of_sets:
        return None
    chosen = _finest(of_sets, columns, header, where)
    signs = _signed([columns[at] for at in numeric if at != chosen and header[at]])
    return _long(columns[chosen], genes, weights or signs)


def _groups(column: list[str], genes: list[str], is_alone: bool) -> bool:
    """Whether a column under any heading sorts the genes into sets."""
    if any("," in cell for cell in genes):
        return is_alone
    if not _repeats(column) or len(set(column)) < 2:
        return False
    in_runs = len(list(groupby(column))) == len(set(column))
    tells_apart = len(set(zip(column, genes, strict=True))) > len(set(genes))
    return is_alone or tells_apart or (in_runs and not _is_numeric(column))


def _finest(candidates: list[int], columns: Rows, header: list[str], where: str) -> int:
    """Of the columns that may name the sets, the one that joins none of the others' sets."""
    best = max(candidates, key=lambda at: (len(set(columns[at])), not header[at].lower().endswith("id")))
    for at in candidates:
        if len(set(zip(columns[best], columns[at], strict=True))) > len(set(columns[best])):
            raise InputError(
                f"In {where}, either '{header[best]}' or '{header[at]}' could name the gene sets. Keep only "
                "the column of sets, the column of genes, and any weights."
            )
    return best


def _gene_names(columns: Rows) -> list[str]:
    """With a column of ids and one of symbols a gene is 'id|symbol', so that either can match."""
    ids = next(filter(holds_ids, columns), None)
    words = [column for column in columns if not holds_ids(column) and not _is_numeric(column)]
    if not (ids and words):
        return ids or (words or columns)[0]
    return [
        "|".join(name for name in pair if not is_missing(name)) for pair in zip(ids, words[0], strict=True)
    ]


def _signed(numeric: Rows) -> list[str] | None:
    """A table's only column of numbers is a weight if it has both signs, whatever its heading."""
    return numeric[0] if len(numeric) == 1 and any(re.match(r"[-−].", cell) for cell in numeric[0]) else None


def _long(names: list[str], genes: list[str], weights: list[str] | None) -> list[Named]:
    members: dict[str, list[tuple[str, str]]] = {}
    name = ""
    for given, cell, weight in zip(names, genes, weights or ["1"] * len(genes), strict=True):
        name = given or name  # a spreadsheet names a set in its first row only
        if not name:
            raise InputError(
                f"The gene '{cell}' is in a row that names no gene set. Name one, or remove the row."
            )
        members.setdefault(name, []).extend((gene, weight) for gene in _genes(cell))
    spellings: dict[str, str] = {}
    for name, pairs in members.items():
        first = spellings.setdefault(name.casefold().rstrip("."), name)
        if first != name and min(len(pairs), len(members[first])) == 1:
            raise InputError(
                f"The gene sets '{first}' and '{name}' look like one. Spell them alike, or apart."
            )
    return [(name, weighted(name, pairs)) for name, pairs in members.items()]


# No heading is known


def _without_headings(rows: Rows, where: str) -> list[Named] | None:
    width = max(map(len, rows))
    if width <= 20 and (found := _long_by_values(rows, width)):
        return found
    inner = [row[1:] for row in rows[1:]]
    spelling = _Spelling(inner)
    columns = _columns(rows[1:], min(width, _SAMPLED))
    is_one_list = holds_ids(columns[0]) != holds_ids(columns[1]) and width == 2
    if is_one_list or (any(map(_is_numeric, columns[1:])) != _is_numeric(columns[0]) and width <= len(rows)):
        return None  # genes with their ids or scores
    if not spelling.usual - {"words"} and not any("," in cell for cell in columns[-1]):
        return None  # genes with remarks
    down = spelling.share([row[0] for row in rows])
    across = spelling.share(rows[0])
    if any("" in row[2:] or not row[0] for row in rows[2:]) or (across < down and across <= 0.5):
        return _in_rows(_turned(rows))
    lengths = list(map(len, rows))
    if down <= 0.5 or lengths[2:] != sorted(lengths[2:], reverse=True) or lengths[0] < width:
        return None if down > 0.5 and min(lengths) < 3 else _in_rows(rows)
    if width > 2 and len(set(_columns(rows, 2)[1])) == 1:  # one description for all
        return _in_rows(rows)
    if len(rows) > 2 and len(set(rows[1])) == 1:
        return _in_rows(_turned(rows))
    raise InputError(
        f"It is not clear how {where} holds its gene sets. End its name with .gmt if each row is a set, or "
        "with .gmx if each column is. For one set, put one gene on each line."
    )


def _long_by_values(rows: Rows, width: int) -> list[Named] | None:
    """Sets' names repeat down their column, which neither GMT's names nor a column of genes do."""
    columns = _columns(rows, width)
    numeric = [at for at in range(width) if _is_numeric(columns[at][1:])]
    words = [at for at in range(width) if at not in numeric and any(columns[at])]
    if len(words) == 1 and width == 2:
        words = [0, 1] if _kind(rows[-1][0]) != "capitals" and _repeats(columns[0][1:]) else []
    if len(words) < 2:
        return None
    of_sets, of_genes = sorted(words[:2], key=lambda at: len(set(columns[at])))
    as_genes = [_share_of_symbols(columns[at]) for at in (of_sets, of_genes)]
    if _repeats(columns[of_genes][1:]) and as_genes[0] > max(as_genes[1], 0.9):  # more sets than genes
        of_sets, of_genes = of_genes, of_sets
    if not _repeats(columns[of_sets][1:]) or (of_sets > of_genes and len(words) > 2):
        return None
    names, genes = columns[of_sets], columns[of_genes]
    is_header = names[0] not in names[1:] and (
        _Spelling([genes[1:]]).share(genes[:1]) == 0 or any(not is_number(columns[at][0]) for at in numeric)
    )
    top = int(is_header)
    weights = [columns[at][top:] for at in numeric if at not in (of_sets, of_genes)]
    return _long(names[top:], genes[top:], _signed(weights))
