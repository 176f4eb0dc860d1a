"""The reference's cells: their types, donors and covariates, which take part, and a bounded sample."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.settings import MOST_TYPES, ReferenceColumns
from genewinnow.cached import cached_property
from genewinnow.counts.blocks import gather
from genewinnow.counts.sampling import draw_evenly
from genewinnow.design import labels
from genewinnow.design.question import Question
from genewinnow.design.roles import describe_dropped
from genewinnow.design.samples import Samples, read_samples
from genewinnow.design.variables import Variable, without_redundant
from genewinnow.errors import InputError, listing, option
from genewinnow.io.cells.several import FILE
from genewinnow.running.threads import spans

# The result tables have columns of these names beside those of the cell types.
_RESERVED = {"unknown", "sample"}
_VALUES_PER_CHUNK = 300_000

SampledRows = tuple[sparse.csr_matrix, Ints]


@dataclass(frozen=True)
class ReferenceCells:
    """The design as a panel reads it. `cells` are positions in the input, and all else is given for them.

    Without a donor column, batches stand in for donors, or else all cells are of one specimen.
    """

    samples: Samples
    renamed: dict[str, str]
    losses: tuple[str, ...]  # the notes that tell of dropped cells

    @cached_property
    def cells(self) -> Ints:
        return self.samples.used

    @cached_property
    def cell_type(self) -> pd.Categorical:
        return self.samples.labels_of("cell_type").rename_categories(self.renamed)

    @cached_property
    def donor(self) -> pd.Categorical:
        return self.samples.labels_of("donor")

    @property
    def adjustments(self) -> dict[str, Variable]:
        return {name: values[self.cells] for name, values in self.samples.adjustments.items()}

    @property
    def all_types(self) -> tuple[str, ...]:
        """The types that were dropped too."""
        return tuple(self.renamed.get(name, name) for name in self.samples.cell_types)

    def without(self, dropped: Mask, why: str) -> ReferenceCells:
        """Drop some cells, with a note that names the donors who have no others."""
        if not dropped.any():
            return self
        note = describe_dropped(self.donor, dropped, why)
        samples = replace(self.samples.without(self.cells[dropped], why), notes=(*self.samples.notes, note))
        return replace(self, samples=samples, losses=(*self.losses, note))

    def without_rare_types(self, fewest: int) -> ReferenceCells:
        """Drop the types that have too few cells for a profile, and require two to remain."""
        rare = np.bincount(self.cell_type.codes, minlength=len(self.cell_type.categories)) < fewest
        why = f"of type {listing(self.cell_type.categories[rare], 30)}, as a type needs {fewest} cells"
        rest = self.without(rare[self.cell_type.codes], why)
        if len(rest.cell_type.categories) < 2:
            fault = f"A panel needs two cell types, and the reference has {len(rest.cell_type.categories)}."
            way = f"Check {option('cell_type')}, {option('where')} and the filters."
            raise InputError(" ".join([fault, *rest.losses, way]))
        return rest

    def libraries(self, obs: pd.DataFrame, batches: tuple[str, ...]) -> Ints:
        """A number for each cell, shared by those of one donor, batch and file."""
        library = self.donor.codes.astype(np.int64)
        for name in (*batches, *[FILE] * (FILE in obs)):
            codes = labels.as_labels(labels.column(obs, name, "batch")).codes[self.cells].astype(int) + 1
            library = pd.factorize(library * (int(codes.max()) + 1) + codes)[0]
        return library

    def rows(self) -> tuple[Ints, Ints, Ints]:
        """Each cell's row, and each row's donor and type. Rows are sorted by donor."""
        n_types = len(self.cell_type.categories)
        key = self.donor.codes.astype(int) * n_types + self.cell_type.codes
        is_held = np.bincount(key) > 0
        donor, cell_type = np.divmod(np.flatnonzero(is_held), n_types)
        return (np.cumsum(is_held) - 1)[key], donor, cell_type


def read_reference(obs: pd.DataFrame, columns: ReferenceColumns) -> ReferenceCells:
    """Read the columns named, and account for every cell that lacks a label."""
    types = labels.column(obs, columns.cell_type, "cell_type")[labels.select_cells(obs, columns.where)]
    if (n_types := len(labels.as_labels(types).categories)) > MOST_TYPES:
        raise InputError(
            f"Column '{columns.cell_type}' has {n_types:,} labels, and the limit is {MOST_TYPES} cell types. "
            f"Merge them into broader types, or choose some with {option('where')}."
        )
    question = Question(
        donor=columns.donor or next(iter(columns.batches), ""),
        condition="",
        cell_type=columns.cell_type,
        covariates=columns.covariates,
        batches=columns.batches,
        where=columns.where,
        exact_labels=columns.exact_labels,
    )
    samples = read_samples(obs, question, labels.Caller({"donor": "donor" if columns.donor else "batch"}))
    notes = list(samples.notes)
    renamed = {}
    for name in sorted(_RESERVED.intersection(samples.cell_types)):
        other = name
        while other in samples.cell_types:
            other += " (reference)"
        renamed[name] = other
        notes.append(f"The type '{name}' is called '{other}' here, as the results have a column '{name}'.")
    used = samples.used
    needed = without_redundant({name: values[used] for name, values in samples.adjustments.items()}, notes)
    adjustments = {name: samples.adjustments[name] for name in needed}
    losses = samples.notes if len(used) < len(obs) else ()
    return ReferenceCells(replace(samples, adjustments=adjustments, notes=tuple(notes)), renamed, losses)


@dataclass(frozen=True)
class TypeSample:
    """Dense float32 counts of some `cells` of a `CellSample`, cells × genes."""

    counts: Floats
    cells: Ints
    donor: Ints
    depth: Floats


@dataclass(frozen=True)
class CellSample:
    """Counts of all genes, as some rows of each of several blocks.

    `chosen` are positions among the reference's cells.
    """

    parts: tuple[SampledRows, ...]
    chosen: Ints
    cell_type: Ints
    donor: Ints
    depth: Floats

    @classmethod
    def of(cls, parts: list[SampledRows], chosen: Ints, cells: ReferenceCells, depth: Floats) -> CellSample:
        """The sample whose `parts` were read. `depth` is given for all of the reference's cells."""
        kinds = cells.cell_type.codes[chosen].astype(int)
        donors = cells.donor.codes[chosen].astype(int)
        return cls(tuple(parts), chosen, kinds, donors, depth[chosen])

    def of_type(self, cell_type: int, genes: Ints) -> TypeSample:
        """One type's cells, on some genes."""
        cells = np.flatnonzero(self.cell_type == cell_type)
        counts = np.zeros((len(cells), len(genes)), np.float32)
        starts = np.cumsum([0, *(len(rows) for _, rows in self.parts)])
        edges = np.searchsorted(cells, starts)
        for at in np.flatnonzero(np.diff(edges)):
            matrix, rows = self.parts[at]
            own = slice(edges[at], edges[at + 1])
            gather(matrix, rows[cells[own] - starts[at]], genes, np.arange(len(genes)), counts[own])
        return TypeSample(counts, cells, self.donor[cells], self.depth[cells])

    @cached_property
    def _by_genes(self) -> sparse.csc_matrix:
        return sparse.vstack([matrix[rows] for matrix, rows in self.parts], format="csr").tocsc()

    def dense(self, genes: Ints) -> Floats:
        """Some genes' counts, cells × genes. The first call is slow, and later ones read no other genes."""
        return self._by_genes[:, genes].toarray().astype(float)

    def chunks(self, n_genes: int) -> list[slice]:
        """Runs of genes whose dense counts fit in the cache."""
        return spans(n_genes, _VALUES_PER_CHUNK // len(self.chosen) + 1)


def sampled_rows(matrix: sparse.csr_matrix, is_sampled: Mask) -> SampledRows:
    """A block's part of a sample. It is copied out only if that frees half of the block."""
    rows = np.flatnonzero(is_sampled)
    return (matrix, rows) if 2 * len(rows) > len(is_sampled) else (matrix[rows], np.arange(len(rows)))


def draw_by_type(cell_type: Ints, donor: Ints, most: int, rng: np.random.Generator) -> Ints:
    """The positions of at most `most` cells of each type, drawn evenly from its donors."""
    of_type = (np.flatnonzero(cell_type == index) for index in np.unique(cell_type))
    return np.concatenate([cells[draw_evenly(donor[cells], most, rng)] for cells in of_type])
