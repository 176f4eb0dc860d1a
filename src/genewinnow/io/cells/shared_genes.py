"""One list of genes for files whose lists differ."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, Mask
from genewinnow.genes import GeneNames, MatchedBy, gene_names, match


class GeneUnion:
    """The features of the files seen so far, in the order of first sight, and how many files list each."""

    def __init__(self, var: pd.DataFrame, is_gene: Mask) -> None:
        self.var = var
        self.is_gene = is_gene
        self.n_files = np.ones(len(var), dtype=int)
        self.n_by_case = 0
        self._n_first = len(var)
        self._names: GeneNames | None = None
        self._last: tuple[pd.DataFrame, Ints | None] = _texts(var), None

    def add(self, var: pd.DataFrame, is_gene: Mask) -> Ints | None:
        """The place of each of a file's features, or −1 if that is in doubt. None if each keeps its place."""
        if not (texts := _texts(var)).equals(self._last[0]):
            places = self._place(var, is_gene)
            self._last = texts, None if np.array_equal(places, np.arange(len(var))) else places
        columns = self._last[1]
        self.n_files[np.arange(len(var)) if columns is None else columns[columns >= 0]] += 1
        return columns

    def _place(self, var: pd.DataFrame, is_gene: Mask) -> Ints:
        known = self._names or _keys(self.var, self.is_gene)
        added = _keys(var, is_gene)
        places, ways = _match_one_to_one(added, known)
        is_first_list = added.names == known.names[: self._n_first]
        if is_first_list and all(a == b for a, b in zip(added.ids, known.ids, strict=False) if a and b):
            places = np.arange(len(var))  # the order tells repeated names apart
        found = np.flatnonzero(places >= 0)
        self.n_by_case = max(self.n_by_case, int(np.sum(ways[found] == MatchedBy.CASE)))
        # A gene in doubt is listed already, unless its id shows it to be another.
        is_listed = np.where(
            _array(added.ids) == "", _isin(added.names, known.names), _isin(added.ids, known.ids)
        )
        new = np.flatnonzero((places < 0) & ~is_listed)
        kinds = []
        for held, given in zip(
            map(_array, vars(known).values()), map(_array, vars(added).values()), strict=True
        ):
            # A symbol or id is kept from whichever file has it, as later files may have only that.
            held[places[found]] = np.where(held[places[found]] == "", given[found], held[places[found]])
            kinds.append((*held, *given[new]))
        self._names = GeneNames(*kinds)
        if len(new):
            places[new] = len(self.var) + np.arange(len(new))
            self.var = pd.concat([self.var, var.iloc[new].filter(self.var.columns.union(["feature_types"]))])
            self.is_gene = np.concatenate([self.is_gene, is_gene[new]])
            self.n_files = np.concatenate([self.n_files, np.zeros(len(new), dtype=int)])
        return places.astype(np.int32)


def _match_one_to_one(added: GeneNames, known: GeneNames) -> tuple[Ints, Ints]:
    """As `match`, but a name that stands for two genes, on either side, matches neither.

    `pair_genes` would pair such copies in order or sum them, which could mix two genes' counts between files.
    """
    places, ways = match(added, known)
    ids = _array(added.ids)
    is_sure = (ids != "") & (_array(known.ids)[places] == ids) & ~_repeats(added.ids)
    is_shared = np.where(
        ways == MatchedBy.NAME, _repeats(known.names)[places], _repeats(known.symbols)[places]
    )
    places[is_shared & ~is_sure] = -1
    doubt = np.where(is_sure, -1, ways)
    least = np.full(len(known.names), MatchedBy.NOTHING.value)
    np.minimum.at(least, places[places >= 0], doubt[places >= 0])
    places[doubt > least[places]] = -1
    places[_repeats(places)] = -1
    return places, np.where(is_sure, MatchedBy.ID, ways)


def _keys(var: pd.DataFrame, is_gene: Mask) -> GeneNames:
    """The features' names, changed so that the antibody CD4 never matches the gene."""
    names = gene_names(var, is_gene)
    if is_gene.all():
        return names
    marked = [
        name if gene else f"not a gene: {name}" for name, gene in zip(names.names, is_gene, strict=True)
    ]
    return GeneNames(tuple(marked), names.symbols, names.ids)


def _texts(var: pd.DataFrame) -> pd.DataFrame:
    return var.select_dtypes(exclude=["number", "bool"])


def _array(names: Sequence[str]) -> np.ndarray:
    return np.array(names, dtype=object)


def _isin(names: Sequence[str], others: Sequence[str]) -> Mask:
    return pd.Index(names, dtype=object).isin(others)


def _repeats(values: Sequence[str] | Ints) -> Mask:
    return pd.Index(values, dtype=object).duplicated(keep=False)
