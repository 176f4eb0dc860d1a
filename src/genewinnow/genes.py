"""The names that a gene goes by, and finding one input's genes in another's."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import compress, count

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.cached import cached_property
from genewinnow.counts.counts import Counts
from genewinnow.errors import InputError, as_text, listing, not_found, plural
from genewinnow.status import Note

MITOCHONDRIAL = r"MT-.*"
# Not RPS6KA1 and its kin, which are kinases.
RIBOSOMAL = r"RP[LS]\d+(A|L|AL|X|Y)?\d?|RPLP[012]|RPSA"
_ID = r"(ENS[A-Z]{0,6}G\d{6,})(?:\.\d+(?:_\d+)?)?(?:_PAR_Y)?"
_ID_FIRST = re.compile(rf"{_ID}(?:\s*[|_: ]\s*(.*))?", re.IGNORECASE)
_ID_LAST = re.compile(rf"(.+?)\s*[|_: ]\s*{_ID}", re.IGNORECASE)
_PREFIX = re.compile(r"[^_]+_+|[^-]+-+")  # Seurat turns underscores into dashes
_FAMILIAR = re.compile(f"{MITOCHONDRIAL}|{RIBOSOMAL}|{_ID}|XIST", re.IGNORECASE)
_SYMBOL_AND_ENTREZ = re.compile(r"([^|?]+)\|\d+")
_SYMBOL_HEADING = re.compile(r"(gene|feature|hgnc|mgi)?symbols?|(externalgene|gene|feature)(short)?names?")
_NO_NAME = frozenset({"", "nan", "NaN", "NA", "<NA>", "None", "NaT", "#N/A", "-"})
_COPY_NUMBER = re.compile(r"[-.]\d+$")  # as Scanpy and Seurat make names unique
_SETS = "the gene sets"
_FEWEST = 5


@dataclass(frozen=True)
class GeneNames:
    """Each gene's name as given, its symbol, and its Ensembl id without version ('' where unknown)."""

    names: tuple[str, ...]
    symbols: tuple[str, ...]
    ids: tuple[str, ...]

    @property
    def kinds(self) -> tuple[tuple[str, ...], ...]:
        return self.names, self.symbols, self.ids

    @cached_property
    def shown(self) -> tuple[str, ...]:
        """What readers know each gene by: its symbol, or else its name."""
        return tuple(symbol or name for symbol, name in zip(self.symbols, self.names, strict=True))

    @property
    def hide_symbols(self) -> bool:
        """Whether most names are not the symbols, as with an index of Ensembl ids."""
        return 2 * sum(map(str.__ne__, self.shown, self.names)) > len(self.names)

    def shown_at(self, genes: Ints | pd.Series) -> np.ndarray:
        """`shown` for the genes at some positions."""
        return np.array(self.shown, dtype=object)[np.asarray(genes)]


class MatchedBy(IntEnum):
    """How a gene was found, from the surest way to the least sure."""

    NAME = 0
    ID = 1
    SYMBOL = 2
    CASE = 3
    NOTHING = 4


_WAYS = ("by name", "by Ensembl id", "by symbol", "by ignoring letter case")


def names_of(counts: Counts) -> GeneNames:
    """The names, symbols and ids of a data set's genes."""
    return gene_names(counts.var if len(counts.var) else pd.DataFrame(index=counts.genes), counts.is_gene)


def some_names(names: GeneNames, genes: Ints) -> GeneNames:
    """The names of the genes at some positions."""
    return GeneNames(*(tuple(kind[gene] for gene in genes) for kind in names.kinds))


def gene_names(var: pd.DataFrame, is_gene: Mask | None = None) -> GeneNames:
    """Collect the names in an AnnData's `var`: its index, and columns of symbols or Ensembl ids.

    Other features get no symbol and no id, so that the antibody 'CD4' is not taken for the gene.
    """
    symbols = []
    ids = []
    for heading, values in var.items():
        if pd.api.types.is_numeric_dtype(values):
            continue
        if is_symbol_heading(str(heading)):
            symbols.append(as_names(values))
        elif holds_ids(as_names(values.iloc[:: max(len(values) // 200, 1)])):
            ids.append((not re.search("id|ens", str(heading).lower()), as_names(values)))
    # A second column of ids is more likely another species' orthologues than a filler of gaps.
    best_ids = [min(ids, key=lambda column: column[0])[1]] if ids else []
    names = from_columns([str(name) for name in var.index], symbols + best_ids)
    if is_gene is None or is_gene.all():
        return names
    return GeneNames(
        names.names, *(tuple(np.where(is_gene, k, "").tolist()) for k in (names.symbols, names.ids))
    )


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
        if holds_ids(column):  # CELLxGENE fills its column of symbols with the ids of unnamed genes
            symbols = [old or new for old, new in zip(symbols, more_symbols, strict=True)]
        else:  # a symbol column knows better than 'TBCE-1' or a row number
            symbols = [new or old for old, new in zip(symbols, more_symbols, strict=True)]
        ids = [old or new for old, new in zip(ids, more_ids, strict=True)]
    return GeneNames(tuple(names), tuple(symbols), tuple(ids))


def _without_genomes(names: list[str]) -> list[str]:
    """Take off the prefix that Cell Ranger gives each genome's genes, as in 'GRCh38_RPL3'.

    Nearly all names must have one, and it must hide familiar names: rice's 'LOC_' is part of the name.
    """
    probe = names[:: max(len(names) // 200, 1)]
    tally = Counter(found[0] for name in probe if (found := _PREFIX.match(name)))
    common = {prefix: count for prefix, count in tally.items() if count > max(len(probe) / 10, 1)}
    if sum(common.values()) < 0.9 * len(probe):
        return names
    bare = [
        name[found.end() :] if (found := _PREFIX.match(name)) and found[0] in common else name
        for name in names
    ]
    is_familiar = any(new != old and _FAMILIAR.fullmatch(new) for new, old in zip(bare, names, strict=True))
    return bare if is_familiar else names


def _split_all(names: Sequence[str]) -> tuple[list[str], list[str]]:
    symbols = _without_genomes([name.strip() for name in names])
    ids = [""] * len(names)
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


def find_genes(names: Sequence[str], known: GeneNames) -> Ints:
    """As `locate`, for genes that the user asks a result about. An unknown one is an error."""
    positions = locate(names, known)
    for name, at in zip(names, positions, strict=True):
        if at < 0:
            raise not_found(name, "a gene of this result", dict.fromkeys(known.shown + known.names))
    return positions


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
        look_up(MatchedBy.NAME, _names_with_ids(genes), lambda: _index(_names_with_ids(known)))
        look_up(MatchedBy.ID, genes.ids, lambda: _index(known.ids))
    look_up(MatchedBy.NAME, genes.names, lambda: _index(_gene_labels(known)))
    if (genes.symbols, known.symbols) != (genes.names, known.names):
        look_up(MatchedBy.SYMBOL, genes.symbols, lambda: _index(_gene_labels(known)) | _index(known.symbols))
    look_up(MatchedBy.CASE, [symbol.lower() for symbol in genes.symbols], lambda: _caseless_index(known))
    look_up(MatchedBy.NAME, genes.names, lambda: _index(known.names))
    return positions, ways


def _names_with_ids(genes: GeneNames) -> list[str]:
    return [f"{name} {id_}" if id_ else "" for name, id_ in zip(genes.names, genes.ids, strict=True)]


def _gene_labels(genes: GeneNames) -> list[str]:
    """The names, but for those of features that are not genes."""
    return [name if symbol or id_ else "" for name, symbol, id_ in zip(*genes.kinds, strict=True)]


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


def _positions_by(keys: Sequence[str], wanted: set[str] | None = None) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for at in compress(count(), keys if wanted is None else map((wanted - {""}).__contains__, keys)):
        positions.setdefault(keys[at], []).append(at)
    return positions


def bearers(names: Sequence[str], known: GeneNames) -> list[list[int]]:
    """For each name, every known gene that bears it, and not only the first."""
    genes = from_columns(names)
    firsts = match(genes, known)[0].tolist()
    by_name = _positions_by(_gene_labels(known), set(genes.names))
    by_symbol = _positions_by(known.symbols, {known.symbols[at] for at in firsts if at >= 0})
    by_id = _positions_by(known.ids, set(genes.ids))
    found: list[list[int]] = []
    for name, symbol, id_, at in zip(*genes.kinds, firsts, strict=True):
        if at < 0:
            found.append([])
        elif id_ and id_ == known.ids[at]:
            found.append(by_id[id_])
        else:
            is_symbol = symbol.lower() == known.symbols[at].lower()
            namesakes = by_symbol.get(known.symbols[at], []) if is_symbol else []
            found.append(sorted({at, *namesakes, *by_name.get(name, [])}))
    return found


@dataclass(frozen=True)
class GeneSet:
    """A set's positions among the known genes, in order, and their signed weights."""

    genes: Ints
    weights: Floats


def match_sets(
    sets: Mapping[str, Iterable[str]], known: GeneNames, what: str = _SETS, enough: int = _FEWEST
) -> tuple[dict[str, Ints], list[str]]:
    """Each set's positions among the known genes, and sentences on the match. Too few is an error."""
    matched, notes = match_weighted_sets(sets, known, what, enough)
    return {name: found.genes for name, found in matched.items()}, notes


def match_weighted_sets(
    sets: Mapping[str, Iterable[str]], known: GeneNames, what: str = _SETS, enough: int = _FEWEST
) -> tuple[dict[str, GeneSet], list[str]]:
    """As `match_sets`, with the weights of sets that map their genes to some. Other weights are 1."""
    if not sets:
        return {}, []
    names = list(dict.fromkeys(gene for members in sets.values() for gene in members))
    # A few genes of a set may be all that a targeted assay holds.
    positions, note = find_list(names, known, min(enough, math.ceil(len(names) / 10)), what)
    found = dict(zip(names, positions, strict=True))
    matched = {}
    for name, members in sets.items():
        weights = members if isinstance(members, Mapping) else dict.fromkeys(members, 1.0)
        held = {at: weight for gene, weight in weights.items() for at in found[gene]}
        genes = sorted(held)
        matched[name] = GeneSet(np.array(genes, int), np.array([held[at] for at in genes], float))
    return matched, [Note(note, "gene sets")]


def find_list(names: Sequence[str], known: GeneNames, fewest: int, what: str) -> tuple[list[list[int]], str]:
    """The `bearers` of each name, and a note on the match. Fewer than `fewest` matches are an error."""
    genes = from_columns(names)
    positions, ways = match(genes, known)
    require_matches(genes, known, positions, fewest, what)
    return bearers(names, known), " ".join(describe_matches(genes, known, positions, ways, what))


def describe_list(names: Sequence[str], known: GeneNames, what: str) -> list[str]:
    """Say how `locate` finds a list's genes, and where it takes the first of several."""
    if not names:
        return []
    genes = from_columns(names)
    notes = describe_matches(genes, known, *match(genes, known), what)
    if shared := [name for name, found in zip(names, bearers(names, known), strict=True) if len(found) > 1]:
        notes.append(
            f"Several genes are called {listing(shared, 5)}. {what} takes the first, unless given an id."
        )
    return notes


@dataclass(frozen=True)
class Pairing:
    """A model's genes among a data set's, each used once."""

    found: Ints  # each wanted gene's position, or -1
    added_to: Ints  # for each present gene: its own position, or that of the copy which takes its counts
    ways: Ints
    notes: tuple[str, ...] = ()


def pair_genes(wanted: GeneNames, present: GeneNames) -> Pairing:
    """Match one to one. Copies that no id tells apart are paired in order, or summed if one is wanted."""
    added_to = np.arange(len(present.names))
    if wanted == present and len(set(wanted.names)) == len(wanted.names):
        return Pairing(added_to, added_to, np.zeros(len(added_to), int))
    by_name = _positions_by(_gene_labels(present))
    by_symbol = _positions_by(present.symbols)
    claims, ways = _claims(wanted, present, by_name | by_symbol)
    found = np.full(len(ways), -1)
    summed = []
    ordered = []
    for at, genes in claims.items():
        by_label = ways[genes[0]] <= MatchedBy.ID
        copies = by_name.get(present.names[at], []) if by_label else by_symbol.get(present.symbols[at], [])
        wanted_id = wanted.ids[genes[0]]
        taken = [
            at,
            *(
                c
                for c in copies
                if c not in claims and not (wanted_id and present.ids[c] not in ("", wanted_id))
            ),
        ]
        found[genes[: len(taken)]] = taken[: len(genes)]
        if len(genes) > 1:
            ordered.append(wanted.names[genes[0]])
        elif len(taken) > 1:
            added_to[taken] = at
            summed.append(wanted.names[genes[0]])
    said = {"were summed": summed, "were paired in order, as no id tells them apart": ordered}
    notes = (f"Genes that share a name {how}: {listing(names, 5)}." for how, names in said.items() if names)
    return Pairing(found, added_to, ways, tuple(notes))


def _claims(
    wanted: GeneNames, present: GeneNames, bearing: dict[str, list[int]]
) -> tuple[dict[int, list[int]], Ints]:
    """The wanted genes that match each present one, surest first, and how each matched."""
    first, ways = match(wanted, present)
    for gene in np.flatnonzero(first < 0).tolist():
        if len(copies := bearing.get(_COPY_NUMBER.sub("", wanted.names[gene]), [])) > 1:
            first[gene] = copies[0]
            ways[gene] = MatchedBy.SYMBOL
    claims: dict[int, list[int]] = {}
    is_other = np.array([not label for label in _gene_labels(wanted)])
    for gene in np.lexsort((ways, is_other)).tolist():
        if first[gene] >= 0 and not (is_other[gene] and first[gene] in claims):
            claims.setdefault(int(first[gene]), []).append(gene)
    return claims, ways


def describe_matches(
    genes: GeneNames, known: GeneNames, positions: Ints, ways: Ints, what: str, where: str = "the data set"
) -> list[str]:
    """Say how many genes of `what` were found in `where`, and how."""
    best = np.full(len(known.names) + 1, MatchedBy.NOTHING.value)
    np.minimum.at(best, positions, ways)
    tally = np.bincount(best[:-1], minlength=len(MatchedBy))[: MatchedBy.NOTHING].tolist()
    found = sum(tally)
    how = [
        words if count == found else f"{count:,} {words}"
        for count, words in zip(tally, _WAYS, strict=True)
        if count
    ]
    notes = [
        f"{found:,} of the {plural(found + len(unmatched(genes, positions)), 'gene')} of {what} matched "
        f"{where}'s {len(known.names):,} ({', '.join(how)})."
    ]
    if tally[MatchedBy.CASE]:
        at = np.flatnonzero((ways == MatchedBy.CASE) & (positions >= 0))[0]
        notes.append(
            f"Letter case was ignored, so '{genes.symbols[at]}' is '{known.symbols[positions[at]]}'. "
            f"Check that {what} and {where} are of one species."
        )
    return notes


def unmatched(genes: GeneNames, positions: Ints) -> list[str]:
    """The names that were not found, each once."""
    return list(dict.fromkeys(genes.names[at] for at in np.flatnonzero(positions < 0).tolist()))


def fewest_matches(*sizes: int) -> int:
    """Judged by the smallest side, since any may be a targeted panel."""
    return max(min(_FEWEST, *sizes), math.ceil(min(sizes) / 10), 1)


def require_matches(
    genes: GeneNames, known: GeneNames, positions: Ints, fewest: int, what: str, where: str = "the data set"
) -> None:
    """Refuse fewer than `fewest` matches, or names of different kinds, with examples from both sides."""
    matched = set(positions.tolist()) - {-1}
    left = unmatched(genes, positions)
    total = len(matched) + len(left)
    # Genes with no symbol go by their id, so a few match even when the kinds of name differ.
    clash = 2 * len(matched) < min(total, len(known.names)) and not (
        (_mostly(genes.ids) and _mostly(known.ids)) or (_mostly(genes.symbols) and _mostly(known.symbols))
    )
    if len(matched) >= max(fewest, 1) and not clash:
        return
    if not clash:
        way_out = "Use the same kind of name in both, and check that they are of one species."
    elif _mostly(genes.ids):
        way_out = (
            f"These are Ensembl ids, and {where} has only symbols. Use the same kind of name in both, or add "
            f"a column 'gene_ids' to {where}'s var."
        )
    else:
        way_out = (
            f"{where.capitalize()} has only Ensembl ids. Use the same kind of name in both, or add a column "
            f"'gene_symbols' to {where}'s var."
        )
    lacking = [name for at, name in enumerate(known.names) if at not in matched]
    raise InputError(
        f"Too few genes of {what} match {where}: {len(matched):,} of {total:,}. They are named like "
        f"{listing((left or genes.names)[:4])}, and {where}'s like {listing((lacking or known.names)[:4])}. "
        f"{way_out}"
    )


def _mostly(names: Sequence[str]) -> bool:
    return 2 * sum(map(bool, names)) > len(names)
