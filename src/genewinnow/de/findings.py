"""The value that `de` produces: tables, the fitted models, and how they came about."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.de.cohort import Cohort
from genewinnow.de.embedding import Embedding
from genewinnow.de.posterior import DonorPosterior
from genewinnow.de.settings import Settings
from genewinnow.design.contrasts import Columns
from genewinnow.design.question import Question
from genewinnow.errors import InputError, listing, not_found
from genewinnow.genes import GeneNames
from genewinnow.results.rows import Keyed
from genewinnow.status import TESTED


@dataclass(frozen=True)
class Census:
    """What one pass over the cells found. `counts` is rows × input genes; `group` is each cell's row."""

    genes: tuple[str, ...]
    is_gene: Mask
    rows: pd.DataFrame
    counts: Floats
    group: Ints
    columns: Columns
    paired: bool
    matrix_name: str
    cell_names: str  # a digest
    fingerprint: str
    notes: tuple[str, ...]
    names: GeneNames | None = None  # older results lack the symbols and ids
    unlisted: tuple[int, ...] = ()


@dataclass(frozen=True)
class CellType:
    """All that is kept of a cell type to test it again, and the `reason` if it was not tested."""

    name: str
    reason: str = ""
    cohort: Cohort | None = None
    embedding: Embedding | None = None
    posterior: DonorPosterior | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tables:
    """The tables of one cell type, or of all. `docs/de-results.md` describes their columns."""

    genes: pd.DataFrame
    summary: pd.DataFrame
    donors: pd.DataFrame
    shuffles: pd.DataFrame
    power: pd.DataFrame
    enrichment: pd.DataFrame


@dataclass(frozen=True, repr=False)
class Findings(Tables, Keyed):
    """The tables, with what plots and retests need. `gene_sets` holds positions among the input genes."""

    question: Question
    settings: Settings
    census: Census
    cell_types: tuple[CellType, ...]
    gene_sets: dict[str, Ints]
    notes: tuple[str, ...]

    KEYS: ClassVar = {
        "genes": ("cell_type", "contrast", "gene_index"),
        "summary": ("cell_type", "contrast"),
        "donors": ("id",),
    }

    def _original(self, name: str) -> pd.DataFrame:
        if name != "genes":
            return super()._original(name)
        tests = self._original("summary")[["cell_type", "contrast"]]
        n_genes = len(self.census.genes)
        keys = tests.iloc[np.repeat(np.arange(len(tests)), n_genes)]
        return keys.assign(gene_index=np.tile(np.arange(n_genes), len(tests)))

    @property
    def has_cells(self) -> bool:
        """Whether the numbers of cells are known, as they are not for summed rows without `n_cells`."""
        return bool(self.census.rows["n_cells"].notna().all())

    @property
    def calls(self) -> pd.DataFrame:
        """The genes called at the chosen FDR, most significant first."""
        genes = self.in_order(whole=False).genes
        return genes[genes["padj"] <= self.settings.fdr].sort_values("pvalue", kind="stable")

    def cell_type(self, name: str | None = None) -> CellType:
        """A tested cell type by name, which may be left out if there is only one."""
        tested = {entry.name: entry for entry in self.cell_types if not entry.reason}
        if name is None and len(tested) > 1:
            raise InputError(f"Say which cell type with cell_type=: {listing(tested, 30)}.")
        if name is not None and name not in tested:
            raise not_found(name, "a tested cell type", tested)
        return tested[name if name is not None else next(iter(tested))]

    def tested_genes(self, cell_type: str | None = None, contrast: str | None = None) -> pd.DataFrame:
        """The tested rows of `genes` for a cell type and a contrast; by default its first."""
        result = self.in_order()
        name = result.cell_type(cell_type).name
        tested = result.summary[(result.summary["cell_type"] == name) & (result.summary["status"] == TESTED)]
        contrasts = list(tested["contrast"])
        if contrast is not None and contrast not in contrasts:
            raise not_found(contrast, f"a tested contrast of '{name}'", contrasts)
        genes = result.all_genes(name, contrast or contrasts[0])
        return genes[genes["status"] == TESTED]

    def all_genes(self, cell_type: str, contrast: str) -> pd.DataFrame:
        """The rows of `genes` for a `cell_type` and a `contrast`: one for each input gene, in their order."""
        result = self.in_order()
        tests = list(zip(result.summary["cell_type"], result.summary["contrast"], strict=True))
        if (cell_type, contrast) not in tests:
            raise InputError(f"There is no test of '{contrast}' in '{cell_type}'. See the table `summary`.")
        # In order, `genes` holds one run of all input genes for each row of `summary`.
        start = tests.index((cell_type, contrast)) * len(self.census.genes)
        return result.genes.iloc[start : start + len(self.census.genes)]

    def gene_positions(self, names: list[str]) -> Ints:
        """The input position of the first gene with each name."""
        for name in names:
            if name not in self.census.genes:
                raise not_found(name, "a gene of this result", self.census.genes)
        return np.array([self.census.genes.index(name) for name in names], dtype=int)

    def donor_counts(self) -> pd.DataFrame:
        """The summed counts, genes × rows of `donors`, for use in other tools."""
        counts = self.census.counts.T
        whole = counts.astype(np.int64)
        values = whole if np.array_equal(whole, counts) else counts
        ids = self.in_order().donors["id"].to_list()
        return pd.DataFrame(values, pd.Index(self.census.genes, name="gene"), ids)
