"""The result of `deconvolve` for spots."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from genewinnow.bulk.mixture.result import FITTED, Deconvolution, describe_contrast
from genewinnow.errors import listing, plural
from genewinnow.io.bulk.read import number_repeats
from genewinnow.results.base import distinct_keys, other_data
from genewinnow.results.rows import GENE, GENE_INDEX, NUMBER, STATUS, SYMBOL, TEXT, WHOLE, Column, Table
from genewinnow.status import USED, Note, of_kind

if TYPE_CHECKING:
    import anndata as ad

_OF_BULK = Deconvolution.TABLES
_SPOT = Column(TEXT, "The spot")


def _for_spots(name: str, row: str) -> Table:
    table = _OF_BULK[name]
    return replace(table, row=row, columns={**table.columns, "sample": _SPOT})


_TABLES = {
    "fractions": replace(_for_spots("fractions", "spot"), wide="For each type, the fraction of cells"),
    "estimates": _for_spots("estimates", "spot and cell type"),
    "samples": Table(
        "spot",
        {
            "sample": _SPOT,
            "status": _OF_BULK["samples"].columns["status"],
            "n_counts": Column(NUMBER, "Its counts in the genes that were used"),
            "dispersion": Column(NUMBER, "Its squared misfit over that expected, which is about 1"),
            "x": Column(NUMBER, "Its place across the section, if known"),
            "y": Column(NUMBER, "Its place down the section, if known"),
            "section": Column(WHOLE, "The number of its map: one for each file, subject and condition"),
            "subject": Column(TEXT, "Its subject, or else its file", optional=True),
            "group": Column(TEXT, "Its condition", optional=True),
        },
        keys=("sample",),
    ),
    "genes": Table(
        "gene of the reference",
        {
            "gene": GENE,
            "symbol": SYMBOL,
            "status": STATUS,
            "highest_in": Column(TEXT, "The type that expresses it most"),
            "log2_ratio": Column(NUMBER, "The spots' platform over the reference's"),
            "weight": Column(NUMBER, "The weight of one of its counts, from 0 to 1"),
            "gene_index": GENE_INDEX,
        },
        keys=("gene_index",),
    ),
    "comparisons": _OF_BULK["comparisons"],
    "lineages": _for_spots("lineages", "spot and lineage, if the panel has a tree"),
}


@dataclass(frozen=True, repr=False)
class SpotDeconvolution(Deconvolution):
    """The fractions of cell types in spatial spots, from `deconvolve` with `spots=True`.

    It is a `Deconvolution` in which each spot is a sample.

    Attributes
    ----------
    panel : Panel
        The reference that was used. The fit is not confined to the panel's chosen genes.
    notes : tuple of str
        What was assumed, left out or looks odd. Each has a `kind`.

    Notes
    -----
    `annotate` takes the AnnData of the spots. It writes four tables of spots × types into `obsm`: the
    fractions under the key, and `_ci_low`, `_ci_high` and `_rna` after it. The summary goes into `uns`.

    Examples
    --------
    >>> import genewinnow as gw
    >>> tissue = gw.simulate.Tissue.draw(n_types=3, n_genes=200)
    >>> cells = tissue.cells(n_donors=3, n_cells=15)
    >>> result = gw.deconvolve(cells, cells, cell_type="cell_type", spots=True)
    >>> result.annotate(cells)
    >>> list(cells.obsm["fractions"].columns)
    ['type1', 'type2', 'type3']
    """

    COMMAND: ClassVar = "spots"
    TABLES: ClassVar = _TABLES

    def sentences(self) -> list[str]:
        """Give the answer, then what speaks against it.

        Returns
        -------
        list of str
            The sentences.
        """
        is_fitted = self.samples["status"] == FITTED
        means = self.fractions.iloc[:, 1:].mean().sort_values(ascending=False, kind="stable")
        shown = ", ".join(f"{name} {share:.0%}" for name, share in means.items() if share >= 0.005)
        answer = (
            f"Fitted {plural(int(is_fitted.sum()), 'spot')} on "
            f"{plural(int((self.genes['status'] == USED).sum()), 'gene')}, with a median of "
            f"{self.samples['n_counts'][is_fitted].median():,.0f} counts. Mean fractions: {shown}."
        )
        lines: list[str] = [Note(answer, "answer")]
        for status, group in self.samples[~is_fitted].groupby("status"):
            spots = f"{plural(len(group), 'spot')} ({listing(group['sample'].iloc[:4], 3)})"
            lines.append(Note(f"Not fitted, with {status}: {spots}.", "warning"))
        for contrast, tests in self.comparisons.groupby("contrast", sort=False):
            lines.append(describe_contrast(contrast, tests))
        return [*lines, *of_kind(self.panel.sentences(), "warning")]

    def _record(self) -> dict[str, Any]:
        record = super()._record()
        record["dropped"]["samples"] = self.samples["status"].value_counts().drop(FITTED).to_dict()
        return record

    def _write_report(self, path: Path) -> None:
        from genewinnow.bulk.spots.page import write_report

        write_report(self, path)

    def _annotate(self, adata: ad.AnnData, key: str) -> None:
        rows = pd.Index(self.fractions["sample"]).get_indexer(distinct_names(adata.obs_names))
        if (rows < 0).any():
            raise other_data()
        types = distinct_keys(list(self.fractions.columns[1:]))
        tables = {key: self.fractions.iloc[:, 1:].to_numpy()}
        for ending, column in (("ci_low", "ci_low"), ("ci_high", "ci_high"), ("rna", "rna_fraction")):
            values = self.estimates[column].to_numpy().reshape(len(self.fractions), -1)
            tables[f"{key}_{ending}"] = values[:, : len(types)]  # the types that were left out come last
        for name, values in tables.items():
            adata.obsm[name] = pd.DataFrame(values[rows], adata.obs_names, types)
        adata.uns[key] = {"summary": repr(self)}


def distinct_names(names: pd.Index) -> np.ndarray:
    """Sections share barcodes, so repeats are numbered."""
    return np.array(names if names.is_unique else number_repeats(list(names)), dtype=object)
