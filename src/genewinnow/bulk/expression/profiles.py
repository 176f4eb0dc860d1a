"""The types' expression as tables: in each sample, with intervals, and how far each gene is resolved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.expression import calibration
from genewinnow.bulk.expression.declared import RESOLUTION, RESOLVED
from genewinnow.bulk.expression.model import Cohort, fit_cohort
from genewinnow.bulk.expression.shared import SharedBulk
from genewinnow.bulk.reference.moments import Reference
from genewinnow.cached import cached_property
from genewinnow.errors import not_found
from genewinnow.genes import GeneNames
from genewinnow.running.threads import parallel_map

_Z = 1.96
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Profiles:
    """A deconvolution's shared genes. The model is fitted on first use, as most runs want fractions alone.

    `fitted` marks the `samples` that `bulk` holds.
    """

    bulk: SharedBulk
    reference: Reference
    names: GeneNames
    samples: tuple[str, ...]
    fitted: Mask

    @cached_property
    def cohort(self) -> Cohort:
        return fit_cohort(self.bulk, self.reference)

    @property
    def types(self) -> tuple[str, ...]:
        return self.reference.types

    def by_gene_and_type(self) -> pd.DataFrame:
        """The keys of a table that lists all shared genes for one type after another."""
        genes = np.tile(self.bulk.genes, len(self.types))
        columns = {
            "gene": np.array(self.names.names, dtype=object)[genes],
            "symbol": np.array(self.names.shown, dtype=object)[genes],
            "cell_type": np.repeat(np.array(self.types, dtype=object), len(self.bulk.genes)),
            "gene_index": genes,
        }
        return pd.DataFrame(columns)

    @cached_property
    def _summary(self) -> Floats:
        """Genes × types: mean counts, shares of the gene, reliability, and the variance that is counting."""
        cohort = self.cohort

        def summarise(rows: Ints) -> Floats:
            fit = cohort.fit(rows)
            reliability = np.column_stack([fit.reliability(index) for index in range(len(self.types))])
            noise = (fit.counting / fit.variance).mean(axis=1, keepdims=True)
            means = fit.means[:, : len(self.types)]
            shares = means * cohort.rna.mean(axis=0)[: len(self.types)] / fit.expected.mean(axis=1)[:, None]
            counts = means * self.bulk.mean[rows, None]
            return np.stack(np.broadcast_arrays(counts, shares, reliability, noise))

        summary = np.zeros((4, len(self.bulk.genes), len(self.types)))
        summary[:, cohort.counted] = np.hstack(list(parallel_map(summarise, cohort.chunks(cohort.counted))))
        return summary

    @cached_property
    def _per_million(self) -> Floats:
        return 1e6 / self._summary[0].sum(axis=0)

    @cached_property
    def status(self) -> np.ndarray:
        """For each gene and type, whether the samples' own expression can be seen, or why not."""
        means, shares, reliability, noise = self._summary
        # What all types do together shows in the bulk even for a type that hardly has the gene.
        reasons = {
            "no counts": means == 0,
            RESOLVED: (reliability >= calibration.RESOLVED) & (shares >= _LEAST_SHARE),
            "too few counts": noise > 0.5,
        }
        return np.select(list(reasons.values()), list(reasons), "hidden by other types").astype(object)

    def resolution(self) -> pd.DataFrame:
        """The table of those statuses."""
        means, shares, reliability, _ = self._summary
        columns = {
            "mean": means * self._per_million,
            "share": shares,
            "reliability": reliability,
            "status": self.status,
        }
        table = self.by_gene_and_type().assign(**{name: part.T.ravel() for name, part in columns.items()})
        return RESOLUTION.conform([table])

    def index_of(self, cell_type: str) -> int:
        if cell_type not in self.types:
            raise not_found(cell_type, "a cell type of the reference", self.types)
        return self.types.index(cell_type)

    def estimate(self, cell_type: str, rows: Ints | None = None) -> Floats:
        """The mean and the two ends of the interval, each rows × samples, in counts per million."""
        index = self.index_of(cell_type)
        cohort = self.cohort
        rows = np.arange(len(self.bulk.genes)) if rows is None else rows
        per_million = self._per_million[index]
        values = np.zeros((3, len(rows), len(self.samples)), dtype=np.float32)
        values[:, :, ~self.fitted] = np.nan

        def fill(places: Ints) -> None:
            mean, variance = cohort.fit(rows[places]).conditional(index, cohort.pairs)
            scale = self.bulk.mean[rows[places], None] * per_million
            for whole, part in zip(values, (mean, *_interval(mean, variance)), strict=True):
                whole[np.ix_(places, self.fitted)] = part * scale

        list(parallel_map(fill, cohort.chunks(np.flatnonzero(self.bulk.mean[rows] > 0))))
        return values

    def frame(self, values: Floats) -> pd.DataFrame:
        """Genes × samples with their names."""
        genes = pd.Index(np.array(self.names.names, dtype=object)[self.bulk.genes], name="gene")
        return pd.DataFrame(values, genes, pd.Index(self.samples, name="sample"), copy=True)


def _interval(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The central 95% of a gamma law, by Wilson and Hilferty's cube, since expression is skewed.

    A mean within one standard deviation of zero cannot be told from none.
    """
    spread = np.sqrt(variance)
    centre = np.maximum(mean, spread) + 1e-300
    third = spread / centre / 3
    low, high = (centre * (1 - third**2 + side * _Z * third) ** 3 for side in (-1, 1))
    return np.where(mean > spread, low, 0), np.maximum(high, mean)
