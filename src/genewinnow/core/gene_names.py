"""The names that a gene goes by, and finding one input's genes in another's."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from genewinnow.core.arrays import Ints
from genewinnow.core.labels import as_text

MITOCHONDRIAL = r"MT-.*"
# Not RPS6KA1 and its kin, which are kinases.
RIBOSOMAL = r"RP[LS]\d+(A|L|AL|X|Y)?\d?|RPLP[012]|RPSA"
_ID = r"(ENS[A-Z]{0,6}G\d{6,})(?:\.\d+(?:_\d+)?)?(?:_PAR_Y)?"
_ID_FIRST = re.compile(rf"{_ID}(?:\s*[|_: ]\s*(.*))?", re.IGNORECASE)
_ID_LAST = re.compile(rf"(.+?)\s*[|_: ]\s*{_ID}", re.IGNORECASE)
_SYMBOL_AND_ENTREZ = re.compile(r"([^|?]+)\|\d+")
_SYMBOL_HEADING = re.compile(r"(gene|feature|hgnc|mgi)?symbols?|(externalgene|gene|feature)(short)?names?")
_NO_NAME = frozenset({"", "nan", "NaN", "NA", "<NA>", "None", "NaT", "#N/A", "-"})


@dataclass(frozen=True)
class GeneNames:
    """Each gene's name as given, its symbol, and its Ensembl id without version ('' where unknown)."""

    names: tuple[str, ...]
    symbols: tuple[str, ...]
    ids: tuple[str, ...]


class MatchedBy(IntEnum):
    """How a gene was found, from the surest way to the least sure."""

    NAME = 0
    ID = 1
    SYMBOL = 2
    CASE = 3
    NOTHING = 4


def gene_names(var: pd.DataFrame) -> GeneNames:
    """Collect the names in an AnnData's `var`: its index, and columns of symbols or Ensembl ids."""
    symbols, ids = [], []
    for heading, values in var.items():
        if pd.api.types.is_numeric_dtype(values):
            continue
        if is_symbol_heading(str(heading)):
            symbols.append(as_names(values))
        elif holds_ids(as_names(values.iloc[:: max(len(values) // 200, 1)])):
            ids.append((not re.search("id|ens", str(heading).lower()), as_names(values)))
    # A second column of ids is more likely another species' orthologues than a filler of gaps.
    own_ids = [min(ids, key=lambda column: column[0])[1]] if ids else []
    return from_columns([str(name) for name in var.index], symbols + own_ids)


def is_symbol_heading(heading: str) -> bool:
    """Whether a column of this name holds gene symbols."""
    return bool(_SYMBOL_HEADING.fullmatch(re.sub(r"[\W_]", "", heading.lower())))


def as_names(values: pd.Series | pd.Index) -> list[str]:
    """A column as text, with '' where it names nothing."""
    texts = (value.strip() if type(value) is str else as_text(value) for value in values.tolist())
    return ["" if text in _NO_NAME else text for text in texts]


def holds_ids(names: Sequence[str]) -> bool:
    """Whether most names that are given carry an Ensembl id."""
    given = [name for name in names[:: max(len(names) // 200, 1)] if name]
    return 2 * sum(bool(_split(name)[1]) for name in given) > len(given)


def from_columns(names: Sequence[str], others: Iterable[Sequence[str]] = ()) -> GeneNames:
    """Take symbols and ids from the names, and from further columns about the same genes."""
    symbols, ids = _split_all(names)
    for column in reversed(list(others)):
        more_symbols, more_ids = _split_all(column)
        if not holds_ids(column):  # a symbol column knows better than 'TBCE-1' or a row number
            symbols = [new or old for old, new in zip(symbols, more_symbols, strict=True)]
        ids = [old or new for old, new in zip(ids, more_ids, strict=True)]
    return GeneNames(tuple(names), tuple(symbols), tuple(ids))


def _split_all(names: Sequence[str]) -> tuple[list[str], list[str]]:
    symbols, ids = [name.strip() for name in names], [""] * len(names)
    for at, name in enumerate(symbols):
        if len(name) > 9 or "|" in name:  # spares most symbols the patterns
            symbols[at], ids[at] = _split(name)
    return symbols, ids


def _split(name: str) -> tuple[str, str]:
    """The symbol and the Ensembl id that a name holds."""
    if found := _ID_FIRST.fullmatch(name):
        return found[2] or "", found[1].upper()
    if "ENS" in name and (found := _ID_LAST.fullmatch(name)):
        return found[1], found[2].upper()
    if found := _SYMBOL_AND_ENTREZ.fullmatch(name):
        return found[1], ""
    return name, ""


def locate(names: Sequence[str], known: GeneNames) -> Ints:
    """Each name's position in `known`, or -1: by exact name, id or symbol, and then ignoring case."""
    return match(from_columns(names), known)[0]


def match(genes: GeneNames, known: GeneNames) -> tuple[Ints, Ints]:
    """Each gene's position in `known` or -1, and its `MatchedBy`. A repeated name finds the first."""
    positions = np.full(len(genes.names), -1)
    ways = np.full(len(genes.names), MatchedBy.NOTHING.value)

    def look_up(way: MatchedBy, keys: Sequence[str], make_index: Callable[[], dict[str, int]]) -> None:
        left = np.flatnonzero(positions < 0)
        wanted = [keys[at] for at in left.tolist()]
        if any(wanted):
            index = make_index()
            positions[left] = [index.get(key, -1) for key in wanted]
            ways[left[positions[left] >= 0]] = way

    # Ids go first where both sides have them, since two genes can share a symbol.
    if any(genes.ids) and any(known.ids):
        look_up(MatchedBy.NAME, genes.names, lambda: _index(_if_id(known)))
        look_up(MatchedBy.ID, genes.ids, lambda: _index(known.ids))
    look_up(MatchedBy.NAME, genes.names, lambda: _index(known.names))
    if (genes.symbols, known.symbols) != (genes.names, known.names):
        look_up(MatchedBy.SYMBOL, genes.symbols, lambda: _index(known.names) | _index(known.symbols))
    look_up(MatchedBy.CASE, [symbol.lower() for symbol in genes.symbols], lambda: _caseless_index(known))
    return positions, ways


def _if_id(known: GeneNames) -> list[str]:
    return [name if name != symbol else "" for name, symbol in zip(known.names, known.symbols, strict=True)]


def _index(keys: Sequence[str]) -> dict[str, int]:
    index = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))
    index.pop("", None)
    return index


def _caseless_index(known: GeneNames) -> dict[str, int]:
    """Leaves out symbols that only case tells apart, like the fly's 'Dl' and 'dl'."""
    lowered = [symbol.lower() for symbol in known.symbols]
    index = _index(lowered)
    if len(index) < len(lowered):
        for key, symbol in zip(lowered, known.symbols, strict=True):
            if key in index and known.symbols[index[key]] != symbol:
                del index[key]
    return index
