"""Each cell's denoised expression of chosen genes: the posterior that weighs its count against the fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.de.posterior import CellPosterior
from genewinnow.de.single_cells import open_analysed, require_fit
from genewinnow.errors import InputError, listing, plural
from genewinnow.io.sources import PathLike
from genewinnow.results.base import gene_positions, other_data, safe_key
from genewinnow.running.context import running
from genewinnow.running.threads import spans
from genewinnow.settings import require_choice
from genewinnow.status import TESTED

if TYPE_CHECKING:
    import anndata as ad

    from genewinnow.de.result import CellType, DEResult
    from genewinnow.io.cells import CellSource

Units = Literal["cp10k", "counts", "relative"]

MOST_VALUES = 100_000_000  # cells × chosen genes: 0.8 GB for the two tables, and 1.6 GB more as layers
DENOISED = "denoised"
_VALUES_PER_TILE = 500_000
_UNITS = {"cp10k": "counts per 10,000", "counts": "counts", "relative": "units of each gene's baseline"}


@dataclass(frozen=True, repr=False)
class Denoised:
    """Some genes' denoised expression in each cell, from `DEResult.denoise`.

    Attributes
    ----------
    mean, variance : pandas.DataFrame
        The posterior of every input cell × the chosen genes. A value is missing where the cell was left
        out of the analysis, or its type has no fit of the gene.
    status : pandas.DataFrame
        For each `cell_type` and `gene`: 'denoised', or the reason why not.
    units : str
        What the values are measured in.
    """

    mean: pd.DataFrame
    variance: pd.DataFrame
    status: pd.DataFrame
    units: Units
    input_genes: tuple[str, ...]
    gene_index: dict[str, int]  # of each column, among the input genes

    def __repr__(self) -> str:
        n_cells = int(self.mean.notna().any(axis=1).sum())
        lines = [
            f"{plural(self.mean.shape[1], 'gene')} denoised in {n_cells:,} of "
            f"{plural(len(self.mean), 'cell')}, in {_UNITS[self.units]}."
        ]
        left_out = self.status[self.status["status"] != DENOISED]
        for (name, reason), rows in left_out.groupby(["cell_type", "status"], sort=False):
            lines.append(f"{name}: no values for {listing(rows['gene'])} ({reason}).")
        return "\n".join(lines)

    def annotate(self, adata: ad.AnnData, key: str = "denoised") -> None:
        """Write the mean into the layer `key`, and the variance into `<key>_variance`.

        The layers are sparse, and hold only the chosen genes, which `var[key]` marks. Other genes read as 0.

        Parameters
        ----------
        adata : anndata.AnnData
            The data that were analysed.
        key : str
            What the new entries are named after.

        Raises
        ------
        InputError
            If the AnnData has other cells, lacks a chosen gene, or has a layer of that name from elsewhere.
        """
        key = safe_key(key)
        tables = {key: self.mean, f"{key}_variance": self.variance}
        if not all(table.index.equals(adata.obs_names) for table in tables.values()):
            raise other_data()
        held = pd.Index(gene_positions(self.input_genes, adata))
        columns = pd.Series(held.get_indexer(list(self.gene_index.values())), list(self.gene_index))
        if len(absent := columns.index[columns < 0]):
            raise InputError(f"This AnnData lacks {listing(absent)}, so no layer can. Denoise without them.")
        is_ours = isinstance(adata.uns.get(key), dict) and adata.uns[key].get("made_by") == __package__
        taken = key in adata.var or key in adata.uns or any(name in adata.layers for name in tables)
        if taken and not is_ours:
            raise InputError(f"This AnnData has its own '{key}'. Choose another name with key=.")
        columns = columns.sort_values()
        for name, table in tables.items():
            adata.layers[name] = _as_layer(table[columns.index].to_numpy(), columns.to_numpy(), adata.n_vars)
        adata.var[key] = np.isin(np.arange(adata.n_vars), columns)
        adata.uns[key] = {"made_by": __package__, "units": self.units}


def _as_layer(values: Floats, columns: Ints, n_genes: int) -> sparse.csr_matrix:
    """Missing values are stored, so that they do not read as no expression."""
    indices = np.tile(columns.astype(np.int32), len(values))
    starts = np.arange(len(values) + 1, dtype=np.int32) * len(columns)
    return sparse.csr_matrix((values.flatten(), indices, starts), (len(values), n_genes))


def denoise(
    result: DEResult,
    data: CellSource,
    genes: str | Sequence[str],
    *,
    units: Units = "cp10k",
    metadata: pd.DataFrame | PathLike | None = None,
) -> Denoised:
    """See `DEResult.denoise`."""
    require_choice("units", units, get_args(Units))
    require_fit(result, "Denoising needs")
    result = result.in_order()
    chosen = _chosen(result, genes)
    positions = np.array(list(chosen.values()))
    status = pd.concat([_status(result, entry, chosen) for entry in result.cell_types], ignore_index=True)
    if not (status["status"] == DENOISED).any():
        raise InputError(
            f"No cell type has a fit of {listing(chosen)} ({status['status'].iloc[0]}). "
            "Choose among the tested genes."
        )
    values = np.full((2, len(result.census.group), len(chosen)), np.nan, np.float32)
    with running(None), open_analysed(result, data, metadata) as counts:
        for entry in result.cell_types:
            _fill(values, counts, result, entry, positions, units)
    mean, variance = (pd.DataFrame(each, counts.obs.index, list(chosen), copy=False) for each in values)
    return Denoised(mean, variance, status, units, result.census.genes, chosen)


def _chosen(result: DEResult, genes: str | Sequence[str]) -> dict[str, int]:
    """Each gene once, under the first name that it was asked for by."""
    names = [genes] if isinstance(genes, str) else [str(name) for name in genes]
    if not names:
        raise InputError("genes= is empty. Name the genes to denoise.")
    positions = pd.Series(result.gene_positions(names), names).drop_duplicates()
    n_cells = len(result.census.group)
    if n_cells * len(positions) > MOST_VALUES:
        raise InputError(
            f"{n_cells:,} cells × {len(positions):,} genes pass the limit of {MOST_VALUES:,} denoised "
            f"values. Ask for at most {plural(MOST_VALUES // n_cells, 'gene')} at a time."
        )
    return {str(name): int(position) for name, position in positions.items()}


def _status(result: DEResult, entry: CellType, chosen: dict[str, int]) -> pd.DataFrame:
    tests = result.summary[result.summary["cell_type"] == entry.name]
    first = tests.iloc[np.argmax(tests["status"] == TESTED)]
    status = result.all_genes(entry.name, first["contrast"])["status"].iloc[list(chosen.values())]
    status = status.replace(TESTED, DENOISED if entry.embedding else "no fit to single cells")
    return pd.DataFrame({"cell_type": entry.name, "gene": list(chosen), "status": status.to_numpy()})


def _fill(
    values: Floats, counts: Counts, result: DEResult, entry: CellType, positions: Ints, units: Units
) -> None:
    """Write the means and variances of one cell type's cells and fitted genes."""
    cohort = entry.cohort
    if entry.reason or cohort is None or entry.embedding is None:
        return
    columns = np.flatnonzero(np.isin(positions, cohort.genes))
    if not len(columns):
        return
    genes = positions[columns]
    settings = result.settings.posterior
    if units != "relative":  # the published test's guards would bias counts, most of all those of rare genes
        settings = replace(settings, min_library=0, pseudocount=0, stabilise=False)
    posterior = CellPosterior.of(entry.embedding, settings, np.searchsorted(cohort.genes, genes))

    def of_block(block: Block) -> tuple[Ints, Floats]:
        cells = np.searchsorted(cohort.cells, block.cells)
        chosen = block.counts[:, genes]
        totals = np.maximum(block.counts @ np.ones(block.counts.shape[1]), 1)
        found = np.empty((2, len(cells), len(genes)), np.float32)
        for rows in spans(len(cells), max(_VALUES_PER_TILE // len(genes), 1)):
            mean, variance, library = posterior.moments(chosen[rows], cells[rows])
            scale = {"relative": 1, "counts": library, "cp10k": library * 1e4 / totals[rows]}[units]
            found[0, rows] = (mean * scale).T
            found[1, rows] = (variance * scale**2).T
        return block.cells, found

    for cells, found in counts.map_blocks(of_block, cohort.cells, "Denoising"):
        values[:, cells[:, None], columns] = found
