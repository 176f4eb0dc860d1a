"""How a table holds gene sets: one in each row, one in each column, or a row for each member."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from genewinnow.errors import InputError, listing
from genewinnow.genes import holds_ids
from genewinnow.io.names import ANNOTATION, heading_key, heads_genes, is_total
from genewinnow.io.set_weights import (
    Named,
    are_numbers,
    are_signs,
    as_marks,
    find_weights,
    has_both_signs,
    heads_weights,
    signed_sets,
    weighted,
)
from genewinnow.io.text import Rows, is_missing, is_number, trimmed, with_row_names

_HEADS_SETS = re.compile(
    r"(source(genesymbol)?|(gene)?set|gs|go|term|pathway|signature|module|program(me)?|tf|regulon|regulator|"
    r"cell(type)?|cluster|group|list)s?(name|id)?"
)
_MAY_HEAD_ORIGINS = re.compile(r"(source|group|list)s?")  # the sets, or only where they come from
_HEADS_MEMBERS = re.compile(r"(official|marker|target|member)s?(gene)?(symbol|name|id)?s?")
_HEADS_REMARKS = re.compile(r"(note|remark|comment|reference|ref|citation|pmid|doi|url|link)s?")
_ABOUT_GENES = re.compile(
    r"(gene)?(bio)?type|species|organism|.*date|.*(alias|synonym|nickname|ortholog|homolog|uniprot|refseq).*|"
    r"(human|mouse|rat)(gene)?(symbol|name)?|(full|protein)name|(gene)?(description|function)"
)
_HEADS_STATISTICS = re.compile(
    r".*(p(val(ue)?s?|adj)|qval(ue)?|fdr|fc|foldchange|score|stat|mean|expr|rank|pct|dist).*|"
    r"[bfptz]|lr|se|auc|log(2|10)?[ct]pm"
)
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
_USUAL_SHARE = 0.2  # of cells, which have a usual spelling
_MOST_DISTINCT = 0.8  # of the cells of a column that names sets
_WIDEST_LONG_TABLE = 20  # columns
_PROSE = re.compile(r"(^|\s)[a-z]{2,}\s|\s[a-z]{2,}\b")
_AS_LONG_TABLE = "Keep only a column 'set', a column 'gene', and any column 'weight'."


def find_sets(rows: Rows, where: str, ending: str, delimiter: str, notes: list[str]) -> list[Named] | None:
    """The sets of a table, or None if it is one list of genes. Its rows have no empty cells at their ends.

    A list with weights is one set with no name.
    """
    top = next((at for at, row in enumerate(rows) if len(row) > 1), 0)  # titles have one cell
    if ending == ".gmt":
        return _in_rows(rows[top:])
    if ending == ".gmx":
        return _in_columns(rows[top:] if top < _MOST_HEADER_ROWS else rows, where, notes)
    if 2 * sum(len(row) > 1 for row in rows) <= len(rows) and (top or len(rows[0]) < 2 or delimiter == " "):
        return None
    rows = [row for row in rows[top:] if not is_total(row[0])]
    if len(rows) < 2:
        return _in_rows(rows) if rows and rows[0][2:] and _is_named_row(rows[0]) else None
    for at, row in enumerate(rows[: min(_MOST_HEADER_ROWS, len(rows) - 1)]):
        header = with_row_names(row, rows[at + 1 : at + _SAMPLED])
        is_of_descriptions = at > 0 and (len(set(row)) < len(row) or any(map(is_missing, row[1:])))
        below = rows[at + 1 : at + _SAMPLED]
        is_a_set = _Spelling(below).share(header[2:]) > 0.5 and not _repeats(_columns(below, 3)[2])
        if any(map(_heads_members, header)) and not (is_of_descriptions or is_a_set):
            return _under_headings(header, rows[at + 1 :], where, notes)
    if _are_numbered(rows):
        rows = [rows[0] if rows[0][0] else rows[0][1:], *(row[1:] for row in rows[1:])]
        if max(map(len, rows)) < 2 or not all(rows):
            return None
    if matrix := _as_matrix(rows):
        return _under_headings(["gene", *matrix[0][1:]], matrix[1:], where, notes)
    if (
        delimiter == " "
        and _share_of_symbols([row[0] for row in rows]) > 0.5
        and not _repeats(_columns(rows, 1)[0])
    ):
        return None  # a list, with remarks or several genes on a line
    return _without_headings(rows, where, notes)


def _are_numbered(rows: Rows) -> bool:
    """Whether the first column only counts the rows, as pandas and R write it."""
    numbers = [row[0] for row in rows[1:]]
    counts_rows = any(numbers == [str(at + first) for at in range(len(numbers))] for first in (0, 1))
    return counts_rows and (not rows[0][0] or len(rows[0]) < len(rows[1]))


def _as_matrix(rows: Rows) -> Rows:
    """A table with names along two edges and numbers or marks between, turned to have its genes in rows."""
    header = with_row_names(rows[0], rows[1:_SAMPLED])
    names, *inner = _columns(rows[1:_SAMPLED], max(len(header), 1))
    if not inner or are_numbers(names) or _repeats(names) or not all(names):
        return []
    if any(is_number(cell) or as_marks([cell]) == ["0"] for cell in header[1:]):
        return []
    if not (all(map(as_marks, inner)) or (inner[1:] and all(as_marks(c) or are_numbers(c) for c in inner))):
        return []
    down = _share_of_symbols(names) + holds_ids(names), len(rows)
    across = _share_of_symbols(header[1:]) + holds_ids(header[1:]), len(header)
    is_turned = across[0] > 0.5 and (down[0] <= 0.5 or across[1] > down[1])
    is_turned &= not any(map(_is_about_genes, header[1:])) or len(header) > _WIDEST_LONG_TABLE
    return _turned([header, *rows[1:]]) if is_turned else [header, *rows[1:]]


class _Spelling:
    """How some cells are spelt. Genes are spelt alike, and sets' names and descriptions mostly otherwise."""

    def __init__(self, rows: Iterable[Sequence[str]]) -> None:
        cells = [cell for row in list(rows)[:_SAMPLED] for cell in row[:_SAMPLED] if not is_missing(cell)]
        kinds = Counter(map(_kind, cells))
        self.usual = {kind for kind, count in kinds.items() if count >= _USUAL_SHARE * len(cells)}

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


def is_prose(cells: Sequence[str]) -> bool:
    """Whether most of some cells are phrases, which no gene's name is."""
    given = [cell for cell in cells[:_SAMPLED] if not is_missing(cell)]
    return 2 * sum(bool(_PROSE.search(cell)) for cell in given) > len(given)


def _in_columns(rows: Rows, where: str, notes: list[str]) -> list[Named]:
    """GMX, without any column of remarks."""
    columns = _turned(rows)
    is_remark = [
        bool(_HEADS_REMARKS.fullmatch(heading_key(column[0]))) or is_prose(column[2:] or column[1:])
        for column in columns
    ]
    if any(is_remark) and not all(is_remark):
        remarks = [column[0] for column, is_so in zip(columns, is_remark, strict=True) if is_so]
        notes.append(f"In {where}, these columns hold remarks and are no gene sets: {listing(remarks)}.")
        columns = [column for column, is_so in zip(columns, is_remark, strict=True) if not is_so]
    return _in_rows(columns)


def _without_remarks(rows: Rows) -> Rows:
    """Rows of sets, without the phrases that follow their genes."""
    return [[*row[:2], *(cell for cell in row[2:] if not is_prose([cell]))] for row in rows]


# A row for each member


def _heads_members(heading: str) -> bool:
    key = heading_key(heading)
    return not _HEADS_SETS.fullmatch(key) and (heads_genes(heading) or bool(_HEADS_MEMBERS.fullmatch(key)))


def _columns(body: Rows, width: int) -> Rows:
    return [[row[at] if at < len(row) else "" for row in body] for at in range(width)]


def _repeats(column: list[str]) -> bool:
    given = [cell for cell in column if not is_missing(cell)]
    return len(set(given)) <= _MOST_DISTINCT * len(given) and 2 * len(given) > len(column)


def _is_about_genes(heading: str) -> bool:
    key = heading_key(heading)
    return any(kind.fullmatch(key) for kind in (ANNOTATION, _ABOUT_GENES, _HEADS_REMARKS))


def _is_statistic(heading: str, column: list[str]) -> bool:
    """Whether a column is like a p-value or a fold change. 'B' and 'T' may also mark cell types' genes."""
    is_headed = bool(_HEADS_STATISTICS.fullmatch(heading_key(heading)))
    return is_headed and are_numbers(column) and len(set(as_marks(column) or [])) < 2


def _under_headings(header: list[str], body: Rows, where: str, notes: list[str]) -> list[Named] | None:
    """A table in which a heading names the genes. It is one list only if all else is about each gene."""
    body = [row for row in body if row != header]
    columns = _columns(body, len(header))
    of_genes = [at for at, heading in enumerate(header) if _heads_members(heading)]
    of_genes.sort(key=lambda at: "symbol" not in heading_key(header[at]))
    genes = _gene_names([columns[at] for at in of_genes])
    if 2 * sum("/" in cell and "///" not in cell for cell in genes) > len(
        genes
    ):  # as clusterProfiler joins them
        genes = [cell.replace("/", ",") for cell in genes]
    rest = [at for at in range(len(header)) if at not in of_genes]
    weights = [at for at in rest if heads_weights(header[at])]
    # What the headings leave open. Without a heading, a column that does not repeat names the rows.
    unknown = [
        at
        for at in rest
        if at not in weights
        and not _is_about_genes(header[at])
        and (header[at] or _repeats(columns[at]))
        and any(columns[at])
    ]
    free = [at for at in unknown if not _is_statistic(header[at], columns[at])]
    if (chosen := _column_of_sets(header, columns, free, genes, where)) is not None:
        others = {header[at]: columns[at] for at in rest if at != chosen and header[at]}
        return _long(columns[chosen], genes, find_weights(others, where), where, notes)
    if sets := _weights_by_set({header[at]: columns[at] for at in free}, genes):
        if len(sets) > 1:  # beside other sets, one called JAK-STAT is no statistic
            sets = _weights_by_set({header[at]: columns[at] for at in unknown}, genes) or sets
        if any(weight != 1 for _, members in sets for weight in members.values()):
            notes.append(f"In {where}, each gene set's weights come from its own column.")
        return sets
    lists = [at for at in sorted([*of_genes, *free]) if _lists_other_genes(columns[at], columns[of_genes[0]])]
    if lists and any(is_missing(columns[at][-1]) for at in (*lists, of_genes[0])):
        return _in_columns([header, *body], where, notes)
    numeric = [at for at in free if are_numbers(columns[at])]
    unclear = [
        at
        for at in free
        if len(set(columns[at])) > 1
        and not (holds_ids(columns[at]) or is_prose(columns[at]) or numeric == [at])
    ]
    if unclear or lists:
        raise InputError(
            f"It is not clear what column {listing(header[at] for at in unclear or lists)} of {where} holds. "
            f"If each column is a gene set, save the table with tabs, under a name that ends in .gmx. "
            f"Otherwise: {_AS_LONG_TABLE} For one set, keep only the genes."
        )
    if weights:
        name = where.strip("'")
        found = _long([name] * len(genes), genes, (header[weights[0]], columns[weights[0]]), where, notes)
        return [("", found[0][1])]
    return None


def _lists_other_genes(column: list[str], genes: list[str]) -> bool:
    """Whether a column is spelt as the genes are, and is not the same genes again."""
    pairs = [(cell, gene) for cell, gene in zip(column, genes, strict=True) if not is_missing(cell)]
    n_same = sum(cell.casefold() == gene.casefold() for cell, gene in pairs)
    is_alike = _Spelling([genes]).share([cell for cell, _ in pairs]) > 0.5
    return is_alike and 2 * n_same < len(pairs) and not _repeats(column)


def _weights_by_set(columns: dict[str, list[str]], genes: list[str]) -> list[Named]:
    """A column for each set: of marks, or of weights that are often zero or have both signs."""
    marks = {name: found for name, column in columns.items() if (found := as_marks(column))}
    numbers = {
        name: ["0" if is_missing(cell) else cell for cell in column]
        for name, column in columns.items()
        if name not in marks and are_numbers(column)
    }
    cells = [cell for column in numbers.values() for cell in column]
    n_zeros = sum(not cell.strip("-−0.,") for cell in cells)
    are_weights = n_zeros >= _USUAL_SHARE * len(cells) or all(map(has_both_signs, numbers.values()))
    sets = marks | numbers if are_weights and len(marks) + len(numbers) > 1 else {} if numbers else marks
    return [
        (name, weighted(name, (pair for pair in zip(genes, sets[name], strict=True) if pair[0])))
        for name in columns
        if name in sets
    ]


def _column_of_sets(
    header: list[str], columns: Rows, free: list[int], genes: list[str], where: str
) -> int | None:
    """The column that sorts the genes into sets, by its heading or by repeating its values."""
    keys = list(map(heading_key, header))
    headed = [at for at in free if _HEADS_SETS.fullmatch(keys[at])]
    is_network = any(key.startswith("target") for key in keys)
    sure = [at for at in headed if is_network or not _MAY_HEAD_ORIGINS.fullmatch(keys[at])]
    words = [
        at for at in free if at not in headed and not are_numbers(columns[at]) and not as_marks(columns[at])
    ]
    if not headed and words and any(_genes(cell)[1:] for cell in genes):  # a row for each set
        return max(words, key=lambda at: len(set(columns[at])))
    grouping = [at for at in words if _repeats(columns[at]) and len(set(columns[at])) > 1]
    signs = [at for at in grouping if are_signs(header[at], columns[at])]
    grouping = [at for at in grouping if at not in signs]
    if sure:
        chosen = _finest(sure, columns, header, where)
        for at in [] if is_network else grouping:
            if _lies_within(columns[at], columns[chosen]) and not _lies_within(columns[chosen], columns[at]):
                raise _two_columns_of_sets(header[chosen], header[at], where)
        return chosen
    has_repeated_genes = len(set(genes)) < len(genes)
    if not (headed or has_repeated_genes) and sum(bool(as_marks(columns[at])) for at in free) > 1:
        return None
    numbered = [
        at
        for at in free
        if all(map(str.isdecimal, columns[at])) and _repeats(columns[at]) and has_repeated_genes
    ]
    candidates = [*headed, *grouping] or signs or [at for at in numbered if len(set(columns[at])) > 1]
    return _finest(candidates, columns, header, where) if candidates else None


def _lies_within(column: list[str], other: list[str]) -> bool:
    return len(set(zip(column, other, strict=True))) == len(set(column))


def _finest(candidates: list[int], columns: Rows, header: list[str], where: str) -> int:
    """Of the columns that may name the sets, the one that joins none of the others' sets."""

    def merit(at: int) -> tuple[int, bool, bool]:
        key = heading_key(header[at])
        return len(set(columns[at])), not key.endswith("id"), key.endswith(("symbol", "name"))

    best = max(candidates, key=merit)
    for at in candidates:
        if not _lies_within(columns[best], columns[at]):
            raise _two_columns_of_sets(header[best], header[at], where)
    return best


def _two_columns_of_sets(one: str, other: str, where: str) -> InputError:
    return InputError(f"In {where}, either '{one}' or '{other}' could name the gene sets. {_AS_LONG_TABLE}")


def _gene_names(columns: Rows) -> list[str]:
    """With a column of ids and one of symbols a gene is 'id|symbol', so that either can match."""
    ids = next(filter(holds_ids, columns), None)
    words = [column for column in columns if not holds_ids(column) and not are_numbers(column)]
    if not (ids and words):
        return ids or (words or columns)[0]
    return [
        "|".join(name for name in pair if not is_missing(name)) for pair in zip(ids, words[0], strict=True)
    ]


def _long(
    names: list[str], genes: list[str], weights: tuple[str, list[str]] | None, where: str, notes: list[str]
) -> list[Named]:
    """The sets of a table with a row for each member. `weights` are a column's heading and cells."""
    heading, cells = weights or ("", ["1"] * len(genes))
    members: dict[str, list[tuple[str, str]]] = {}
    name = ""
    for given, cell, weight in zip(names, genes, cells, strict=True):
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
    if are_signs("sign", cells):
        sets, doubts = signed_sets(members)
        notes.append(f"In {where}, the genes' signs come from column '{heading}'.{doubts}")
        return sets
    if weights:
        notes.append(f"In {where}, the genes' weights come from column '{heading}'.")
    return [(name, weighted(name, pairs)) for name, pairs in members.items()]


# No heading is known


def _without_headings(rows: Rows, where: str, notes: list[str]) -> list[Named] | None:
    width = max(map(len, rows))
    if width <= _WIDEST_LONG_TABLE and (found := _long_by_values(rows, width, where, notes)):
        return found
    inner = [[cell for cell in row[1:] if not is_prose([cell])] for row in rows[1:]]
    spelling = _Spelling(inner)
    columns = _columns(rows[1:], min(width, _SAMPLED))
    is_one_list = holds_ids(columns[0]) != holds_ids(columns[1]) and width == 2
    if is_one_list or (any(map(are_numbers, columns[1:])) != are_numbers(columns[0]) and width <= len(rows)):
        return None  # genes with their ids or scores
    if not spelling.usual - {"words"} and not any("," in cell for cell in columns[-1]):
        return None  # genes with remarks
    down = spelling.share([row[0] for row in rows])
    across = spelling.share(rows[0])
    if any("" in row[2:] or not row[0] for row in rows[2:]) or (across < down and across <= 0.5):
        return _in_columns(rows, where, notes)
    lengths = list(map(len, rows))
    if down <= 0.5 or lengths[2:] != sorted(lengths[2:], reverse=True) or lengths[0] < width:
        return None if down > 0.5 and min(lengths) < 3 else _in_rows(_without_remarks(rows))
    if width > 2 and len(set(_columns(rows, 2)[1])) == 1:  # one description for all
        return _in_rows(_without_remarks(rows))
    if len(rows) > 2 and len(set(rows[1])) == 1:
        return _in_columns(rows, where, notes)
    raise InputError(
        f"It is not clear how {where} holds its gene sets. End its name with .gmt if each row is a set, or "
        "with .gmx if each column is. For one set, put one gene on each line."
    )


def _long_by_values(rows: Rows, width: int, where: str, notes: list[str]) -> list[Named] | None:
    """Sets' names repeat down their column, which neither GMT's names nor a column of genes do."""
    columns = _columns(rows, width)
    numeric = [at for at in range(width) if are_numbers(columns[at][1:])]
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
    rest = [at for at in range(width) if at not in (of_sets, of_genes)]
    others = {columns[at][0] if is_header else str(at + 1): columns[at][top:] for at in rest}
    signed = [(name, cells) for name, cells in others.items() if are_numbers(cells) and has_both_signs(cells)]
    # A network with no header has its weights third.
    weights = signed[0] if signed and width == 3 and not is_header else find_weights(others, where)
    return _long(names[top:], genes[top:], weights, where, notes)
