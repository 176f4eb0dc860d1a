"""One cell type's cohort: the rows and genes that can be tested, and its design."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.counts.sums import GroupSums
from genewinnow.de.settings import FEWEST_CONTROLS, Settings
from genewinnow.design.samples import Samples
from genewinnow.design.shuffles import draw_shuffles
from genewinnow.design.subsets import Subset, row_means, select_rows
from genewinnow.errors import UntestableError, option
from genewinnow.genes import GeneNames, find_list
from genewinnow.stats.donor_model.response import SummedCounts

_FEWEST_GENES = 10
_FEWEST_CONTROL_COUNTS = 10  # of a row; its size is then known to about a third
_LEAST_CONTROL_SHARE = 0.1  # of the usual share; real rises of all other genes are a few times
_QUIET_SHARE = 0.25  # of the genes; in counts of molecules, these vary as Poisson
_PLAIN_SCALE = 2.0
_FACTOR_RANGE = (0.2, 5.0)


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
        part = counts[self.rows].take(self.genes, axis=1).astype(np.float32, copy=False)
        return SummedCounts(part, self.overdispersion, self.factors, self.is_control)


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
    subset = select_rows(samples, described, cell_type, settings.limits, sums.depth, adjusts_cells=True)
    totals = sums.totals(subset.rows)[0]
    # Of summed rows, nothing is known of how their cells vary.
    overdispersion = np.ones(len(totals)) if samples.summed else sums.overdispersion(subset.rows)
    fewest = 0 if settings.as_published else settings.limits.min_gene_count
    genes = np.flatnonzero((totals >= fewest * _count_units(overdispersion, totals > 0)) & (totals > 0))
    if len(genes) < _FEWEST_GENES:
        raise UntestableError(
            f"too few genes: {len(genes)} have enough counts, and the test learns sizes and variances "
            f"from at least {_FEWEST_GENES}. Give it all genes, not a selection"
        )
    rng = np.random.default_rng(settings.seed)
    n_shuffles = 0 if samples.columns.is_screen else settings.n_shuffles  # each contrast draws its own there
    return Cohort(
        **vars(subset),
        genes=genes,
        overdispersion=overdispersion[genes],
        shuffles=draw_shuffles(samples, subset.rows, subset.donor, subset.matrix, n_shuffles, rng),
        is_control=_controls_among(is_control, genes),
    )


def _count_units(overdispersion: Floats, is_seen: Mask) -> Floats | float:
    """What one molecule counts for. Counts are amplified if even the quietest genes are overdispersed."""
    unit = np.quantile(overdispersion[is_seen], _QUIET_SHARE) if is_seen.any() else 1
    return np.minimum(overdispersion, unit) if unit >= _PLAIN_SCALE else 1.0


def match_controls(names: Sequence[str] | None, known: GeneNames) -> tuple[Mask | None, list[str]]:
    """Mark the control genes among the input's, and say how many matched."""
    if names is None:
        return None, []
    found, note = find_list(names, known, FEWEST_CONTROLS, option("control_genes"))
    is_control = np.zeros(len(known.names), dtype=bool)
    is_control[[gene for bearers in found for gene in bearers]] = True
    return is_control, [note]


def control_faults(counts: Floats, is_control: Mask | None, cell_type: pd.Series) -> dict[str, Mask]:
    """The rows whose control genes cannot give their size, as when a spike-in was forgotten."""
    if is_control is None:
        return {}
    in_controls = counts[:, is_control].sum(axis=1)
    share = pd.Series(in_controls / np.maximum(counts.sum(axis=1), 1))
    usual = share.groupby(cell_type.to_numpy()).transform("median")
    is_lacking = (in_controls < _FEWEST_CONTROL_COUNTS) | (share < _LEAST_CONTROL_SHARE * usual).to_numpy()
    return {"too few counts in the control genes": is_lacking}


def _controls_among(is_control: Mask | None, genes: Ints) -> Mask | None:
    """The marks of a cohort's genes. Raises `UntestableError` if they are too few to give sizes."""
    if is_control is None:
        return None
    if (n_tested := int(is_control[genes].sum())) < FEWEST_CONTROLS:
        raise UntestableError(
            f"too few control genes: {n_tested} of {is_control.sum():,} have enough counts, and sizes need "
            f"{FEWEST_CONTROLS}. Give {option('control_genes')} more genes that are well expressed"
        )
    return is_control[genes]


def row_factors(
    counts: Counts, cells: Ints, values: Floats, row: Ints, depth: Floats, sums: Floats
) -> Floats:
    """How much each row's make-up raises each gene over the cohort's, rows × genes.

    Covariates such as cell-cycle phase are measured within rows, and so cost the donors nothing.
    A gene's rate is linear in the covariates, which is exact for a label and first-order for a number.
    `sums` are the rows' counts.
    """
    means = row_means(values, row, depth)
    centred = values - means[row]

    def summarise(block: Block) -> Floats:
        return block.counts.T @ centred[np.searchsorted(cells, block.cells)]

    scores = sum(counts.map_blocks(summarise, cells, "Adjusting for covariates of cells"), np.zeros(1))
    information = centred.T @ (centred * depth[:, None]) / depth.sum()
    slopes = (
        scores
        / np.maximum(sums.sum(axis=0, dtype=float), 1)[:, None]
        @ np.linalg.pinv(information, hermitian=True)
    )
    return np.clip(1 + (means - depth @ values / depth.sum()) @ slopes.T, *_FACTOR_RANGE).astype(np.float32)
