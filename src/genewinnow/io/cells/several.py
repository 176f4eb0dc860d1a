"""Several files, one for each donor or sample, as one data set with one list of genes."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, Mask
from genewinnow.design.labels import own_name
from genewinnow.design.vocabulary import DONOR, read_name
from genewinnow.errors import InputError, listing, plural
from genewinnow.genes import GeneNames, MatchedBy, gene_names, match
from genewinnow.io.cells.contents import LeftOut
from genewinnow.io.cells.file_sheet import find_file_rows, sample_names
from genewinnow.io.cells.sample import RawCounts, find_listed, guarded, keep_cells, name_columns, open_sample
from genewinnow.io.cells.stacked import Part, PartStore
from genewinnow.io.metadata import describe_replacing, join_metadata, with_columns, with_named_index
from genewinnow.io.sources import is_path
from genewinnow.running.progress import step

# Stands for the matrix's name where the files keep their counts under different ones.
COUNTS_OF_EACH_FILE = "each file's counts"
FILE = "file"
_LEAST_SHARED = 0.2  # of the genes of the file with fewest


@dataclass(frozen=True)
class AddedLabels:
    """What is known of the cells beyond their files: a `sheet` with a row for each file, and `metadata`."""

    metadata: pd.DataFrame | None
    keys: Sequence[str]
    folder: Path = Path()
    sheet: pd.DataFrame | None = None


@dataclass(frozen=True)
class Stack:
    """The files as one sample, with labels joined. `is_shared` marks the features that every file lists."""

    sample: RawCounts
    is_gene: Mask
    is_shared: Mask


@dataclass
class _Collected:
    tables: list[pd.DataFrame] = field(default_factory=list)
    matrix_names: set[str] = field(default_factory=set)
    notes: dict[str, list[str]] = field(default_factory=dict)
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)
    digests: dict[bytes, str] = field(default_factory=dict)
    n_genes: list[int] = field(default_factory=list)
    are_prefixed: bool = False


def stack_files(sources: Sequence[object], layer: str | None, labels: AddedLabels, store: PartStore) -> Stack:
    """Find each file's counts, match their genes, and label their cells."""
    _require_distinct(sources)
    names = sample_names(sources)
    table = None if labels.metadata is None else with_named_index(labels.metadata)
    rows = (
        np.zeros(0, int)
        if table is None
        else find_file_rows(table, sources, names, labels.keys, labels.folder)
    )
    is_by_file = table is not None and len(np.unique(rows[rows >= 0])) == len(names)
    by_file = (
        [table[rows == at].drop_duplicates() for at in range(len(names))]
        if table is not None and is_by_file
        else []
    )
    columns = [] if is_by_file else name_columns(table)
    seen = _Collected()
    genes = None
    with step("Opening files", len(names)) as advance:
        for at, (source, name) in enumerate(zip(sources, names, strict=True)):
            with _naming(source, name), guarded(source):
                sample = open_sample(source, layer, table)
                file_rows = by_file[at] if is_by_file else None
                sample = _label(sample, name, file_rows, columns, labels.keys, seen)
                _record(sample, name, seen)
                places = None if genes is None else genes.add(sample.var, sample.is_gene)
                genes = genes or GeneUnion(sample.var, sample.is_gene)
                genes.discount(~sample.is_shared, places)
                store.add(Part(sample.matrix, None, places), is_path(source))
            advance()
    assert genes is not None
    obs = _stack_tables(seen, names, labels.sheet)
    notes = _merge_notes(seen, names)
    if table is not None and not is_by_file:
        obs, said = _join_across_files(
            obs, table, labels.keys, [n for at, n in enumerate(names) if at not in rows], len(names)
        )
        notes += said
    is_shared = genes.n_files == len(names)
    notes += _gene_notes(genes, is_shared, seen, names)
    name = seen.matrix_names.pop() if len(seen.matrix_names) == 1 else COUNTS_OF_EACH_FILE
    sample = RawCounts(store.stack(len(genes.var)), name, obs, genes.var, tuple(notes), dict)
    return Stack(sample, genes.is_gene, is_shared)


def _require_distinct(sources: Sequence[object]) -> None:
    seen: set[object] = set()
    for source in sources:
        identity = os.path.realpath(source) if is_path(source) else id(source)
        if identity in seen:
            which = repr(str(source)) if is_path(source) else "One AnnData"
            raise InputError(f"{which} is given twice. Give each once.")
        seen.add(identity)


@contextmanager
def _naming(source: object, name: str) -> Iterator[None]:
    """Make a fault say which of the files it is in."""
    where = str(source) if is_path(source) else name
    try:
        yield
    except InputError as error:
        if f"'{where}" in str(error):
            raise
        raise InputError(f"In '{where}': {error}") from error


def _label(
    sample: RawCounts,
    name: str,
    rows: pd.DataFrame | None,
    columns: list[pd.Index],
    keys: Sequence[str],
    seen: _Collected,
) -> RawCounts:
    """Keep a file's cells, and join the `rows` of the metadata that are about this file."""
    cells = sample.obs.index.astype(str)
    columns = columns if rows is None else name_columns(rows)
    plain = find_listed(cells, columns)
    prefixed = find_listed(f"{name}_" + cells, columns, least=0) if columns else plain
    is_prefixed = bool(prefixed.sum() > plain.sum())
    seen.are_prefixed |= is_prefixed
    sample = keep_cells(sample, prefixed if is_prefixed else plain)
    if rows is None:
        return sample
    obs = sample.obs
    keys = [own_name(obs, key) for key in keys]
    if len(rows) > 1 and not any(key in obs for key in keys):  # no donor was named, as to inspect
        keys += [label for label in rows.columns if label in obs and read_name(str(label)) == DONOR][:1]
    is_pooled = any(
        key in obs and own_name(rows, key) in rows and obs[[key]].nunique().max() > 1 for key in keys
    )
    if len(rows) == 1 and not (is_pooled or plain.any() or is_prefixed):
        said = describe_replacing(obs, rows)
        obs = with_columns(obs, rows.iloc[np.zeros(len(obs), int)])
    elif plain.any() or is_prefixed or any(key in obs for key in keys):
        named = obs.set_axis(f"{name}_" + obs.index.astype(str)) if is_prefixed else obs
        named, said = join_metadata(named, rows.reset_index(drop=True), keys)
        obs = named.set_axis(obs.index)
    else:
        raise InputError(
            f"The metadata table has {len(rows):,} differing rows for this file, which do not name its "
            f"cells ({listing(cells[:3])}). Keep one row for each file, or one for each cell."
        )
    return replace(sample, obs=obs, notes=(*sample.notes, *said))


def _record(sample: RawCounts, name: str, seen: _Collected) -> None:
    if (twin := seen.digests.setdefault(sample.digest(), name)) != name:
        raise InputError(f"These are the same cells as those of '{twin}'. Give each sample once.")
    seen.tables.append(sample.obs)
    seen.matrix_names.add(sample.name)
    seen.n_genes.append(int(sample.is_gene.sum()))
    for note in sample.notes:
        if isinstance(note, LeftOut):
            seen.left_out[note.noun, note.why] += note.count
        else:
            seen.notes.setdefault(note, []).append(name)


def _stack_tables(seen: _Collected, names: list[str], sheet: pd.DataFrame | None) -> pd.DataFrame:
    """All cells' labels, and their file. If any cells share a name, each gets its file's name before it."""
    for name, table in zip(names, seen.tables, strict=True):
        if table.columns.has_duplicates:
            repeated = listing(table.columns[table.columns.duplicated()])
            raise InputError(
                f"The cells of '{name}' have several columns called {repeated}. Rename all but one."
            )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about the type of a column that is empty in one file
        obs = pd.concat(seen.tables)
    file: Ints = np.repeat(np.arange(len(names)), [len(table) for table in seen.tables])
    cells = np.array(obs.index.astype(str), dtype=object)
    if seen.are_prefixed or pd.Index(cells).has_duplicates:
        cells = np.array([f"{name}_" for name in names], dtype=object)[file] + cells
    obs.index = pd.Index(cells, dtype=object)
    if sheet is not None:
        seen.notes |= dict.fromkeys(describe_replacing(obs, sheet), names)
        obs = with_columns(obs, sheet.iloc[file])
    return obs if FILE in obs else obs.assign(**{FILE: pd.Categorical.from_codes(file, names)})


def _join_across_files(
    obs: pd.DataFrame, table: pd.DataFrame, keys: Sequence[str], unnamed: list[str], n_files: int
) -> tuple[pd.DataFrame, list[str]]:
    """Join a table that does not name every file, so that it must name the cells or the donors."""
    try:
        return join_metadata(obs, table, keys)
    except InputError as error:
        if len(unnamed) == n_files and (any(key in obs for key in keys) or len(table) > 10 * n_files):
            raise
        raise InputError(
            f"The metadata table has no row for file {listing(unnamed)}. One of its columns "
            f"({listing(table.columns)}) must give each file's path or name, or each cell's or donor's."
        ) from error


def _merge_notes(seen: _Collected, names: list[str]) -> list[str]:
    notes = [f"{plural(len(names), 'file')} were read as one data set."] if len(names) > 1 else []
    of_some = [
        f"In {listing(files, 3)}: {note}" for note, files in seen.notes.items() if len(files) < len(names)
    ]
    of_some += [str(LeftOut(count, noun, why)) for (noun, why), count in seen.left_out.items()]
    return [*notes, *(note for note, files in seen.notes.items() if len(files) == len(names)), *of_some]


def _gene_notes(genes: GeneUnion, is_shared: Mask, seen: _Collected, names: list[str]) -> list[str]:
    """A gene that a file does not list was not measured there, which is not the same as zero counts."""
    n_shared = int((is_shared & genes.is_gene).sum())
    fewest = int(np.argmin(seen.n_genes))
    unshared = genes.var.index[genes.is_gene & ~is_shared]
    if n_shared < _LEAST_SHARED * seen.n_genes[fewest]:
        raise InputError(
            f"The files have only {plural(n_shared, 'gene')} in common, of {seen.n_genes[fewest]:,} or "
            f"more in each. Some list {listing(unshared[:3])}, and others {listing(unshared[-3:])}. Give "
            "files that list the same genes, all with symbols or all with Ensembl ids."
        )
    notes = []
    if len(unshared):
        notes.append(
            f"Left out {plural(len(unshared), 'gene')} that not every file lists ({listing(unshared, 3)}). "
            f"The fewest genes are in '{names[fewest]}' ({seen.n_genes[fewest]:,})."
        )
    if genes.n_by_case:
        notes.append(
            f"Between files, {plural(genes.n_by_case, 'gene')} matched only by ignoring letter case."
        )
    return notes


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

    def discount(self, is_unlisted: Mask, places: Ints | None) -> None:
        """Take back the features that only some of the last file's cells have."""
        found = np.flatnonzero(is_unlisted) if places is None else places[is_unlisted]
        self.n_files[found[found >= 0]] -= 1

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
        for held, given in zip(map(_array, known.kinds), map(_array, added.kinds), strict=True):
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
