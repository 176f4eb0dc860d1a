"""One cell type's cohort: the rows and genes that can be tested, and its design."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.counts.sums import GroupSums
from genewinnow.de.control_genes import controls_among
from genewinnow.de.settings import Settings
from genewinnow.design.limits import Minimums
from genewinnow.design.samples import Samples
from genewinnow.design.shuffles import draw_shuffles
from genewinnow.design.subsets import Subset, select_rows
from genewinnow.errors import UntestableError
from genewinnow.stats.donor_model.response import SummedCounts

_FEWEST_GENES = 10


@dataclass(frozen=True, kw_only=True)
class Cohort(Subset):
    """A cell type's rows, with its `genes` as positions in the input.

    `shuffles` holds the condition's columns under reassigned labels, shuffles × rows × columns. The
    columns `within_rows` act through `factors`, rows × genes. `is_control` marks the control genes
    among `genes`, if any were given. Of summed input, `cells` are the input's rows.
    """

    genes: Ints
    overdispersion: Floats
    shuffles: Floats
    factors: Floats | None = None
    is_control: Mask | None = None

    def summed(self, counts: Floats) -> SummedCounts:
        """This cohort's part of the study's rows × genes table."""
        part = counts[np.ix_(self.rows, self.genes)].astype(float)
        return SummedCounts(part, self.overdispersion, self.factors, self.is_control)


def minimums_of(settings: Settings) -> Minimums:
    """The limits that concern the design."""
    return Minimums(**{field.name: getattr(settings.limits, field.name) for field in fields(Minimums)})


def select_cohort(
    samples: Samples,
    sums: GroupSums,
    described: pd.DataFrame,
    cell_type: str,
    settings: Settings,
    is_control: Mask | None = None,
) -> Cohort:
    """Gather a cell type's usable rows and genes, or raise `UntestableError` with the reason.

    `is_control` marks control genes among the input's.
    """
    subset = select_rows(samples, described, cell_type, minimums_of(settings), sums.depth, adjusts_cells=True)
    totals = sums.totals(subset.rows)[0]
    fewest = 0 if settings.method == "published" else settings.limits.min_gene_count
    genes = np.flatnonzero((totals >= fewest) & (totals > 0))
    if len(genes) < _FEWEST_GENES:
        raise UntestableError(
            f"too few genes: {len(genes)} have enough counts, and the test learns sizes and variances "
            f"from at least {_FEWEST_GENES}. Give it all genes, not a selection"
        )
    rng = np.random.default_rng(settings.seed)
    return Cohort(
        **vars(subset),
        genes=genes,
        # Of summed rows, nothing is known of how their cells vary.
        overdispersion=np.ones(len(genes)) if samples.summed else sums.overdispersion(subset.rows)[genes],
        shuffles=draw_shuffles(samples, subset.rows, subset.donor, subset.matrix, settings.n_shuffles, rng),
        is_control=controls_among(is_control, genes),
    )
