"""The result of `select_panel`, and what can be done with it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.panel.choose import FEWEST_DISTINCT
from genewinnow.bulk.panel.order import ORDER, STABLE_GENES
from genewinnow.bulk.reference.covariance import Covariances
from genewinnow.bulk.reference.moments import Reference
from genewinnow.bulk.reference.sizes import GIVEN as GIVEN_SIZES
from genewinnow.bulk.reference.sizes import describe_sizes
from genewinnow.bulk.settings import TEST_METHODS, GeneTest, PanelSettings, ReferenceColumns
from genewinnow.errors import option, plural
from genewinnow.genes import GeneNames
from genewinnow.io.archive import Outline
from genewinnow.results.base import Result, as_record, distinct_keys, gene_positions, storable, with_symbols
from genewinnow.results.rows import (
    CELL_TYPE,
    FLAG,
    GENE,
    GENE_INDEX,
    NUMBER,
    PADJ,
    PVALUE,
    STATUS,
    SYMBOL,
    TEXT,
    WHOLE,
    WHOLE_OR_EMPTY,
    Column,
    Table,
    with_errors,
)
from genewinnow.status import USED, Note

if TYPE_CHECKING:
    import anndata as ad

GIVEN = "given"
EXCLUDED = "excluded by the user"
_MOST_PAIRS_NAMED = 12

_PAIR = {"cell_type": CELL_TYPE, "other": Column(TEXT, "The other cell type")}
_OPTIMALITY = {
    "robust_d": Column(NUMBER, "The log determinant of the information, at the worst composition"),
    "robust_e": Column(NUMBER, "Its smallest eigenvalue, at the worst composition"),
    "robust_a": Column(NUMBER, "The trace of its inverse, at the worst composition"),
}
_CONDITION_NUMBER = Column(NUMBER, "The condition number of the signature")
_OVERLAP = Column(NUMBER, "How far the types' distributions overlap, in log10")
_ERRORS = with_errors(
    {
        "rmse": "The fractions' root mean square error on held-out samples",
        "worst_type_rmse": "The error of the worst type",
        "rare_recall": "How often a rare type is found",
    }
)
_TABLES = {
    "genes": Table(
        "input gene",
        {
            "gene": GENE,
            "symbol": SYMBOL,
            "selected": Column(FLAG, "Whether the gene is in the panel"),
            "status": STATUS,
            "statistic": Column(NUMBER, "Of the test for a difference between types"),
            "padj": PADJ,
            "effect_size": Column(NUMBER, "The spread between types over that within"),
            "rank": Column(WHOLE_OR_EMPTY, "The rank by effect size, among genes that passed"),
            "order": Column(WHOLE_OR_EMPTY, "The order in which the panel's genes were chosen"),
            "tier": Column(TEXT, "The tier that stopped the gene"),
            "reason": Column(TEXT, "Why it is not in the panel"),
            "highest_in": Column(TEXT, "The type that expresses it most"),
            "entropy": Column(NUMBER, "The entropy of its means over types, from 0 to 1"),
            "gini": Column(NUMBER, "The Gini index of its means over types, from 0 to 1"),
            "between_donor_variance": Column(NUMBER, "Its variance between donors"),
            "mean_count": Column(NUMBER, "Its mean count in a cell"),
            "pvalue": PVALUE,
            "nominal_pvalue": Column(NUMBER, "The p-value of the F statistic at face value"),
            "f_statistic": Column(NUMBER, "The F statistic over cells"),
            "ss_between": Column(NUMBER, "The sum of squares between types"),
            "ss_within": Column(NUMBER, "The sum of squares within types"),
            "ms_between_equal": Column(NUMBER, "The mean square between types, which count alike"),
            "ms_within_equal": Column(NUMBER, "The mean square within types, which count alike"),
            "dispersion": Column(NUMBER, "Its dispersion within types"),
            "gene_index": GENE_INDEX,
            "cooks_distance": Column(NUMBER, "That of the most influential cell", optional=True),
            "leverage": Column(NUMBER, "That cell's leverage", optional=True),
            "influential_cell": Column(TEXT, "That cell's name", optional=True),
            "proposed_by": Column(TEXT, "The lists that proposed the gene", optional=True),
            "gene_sets": Column(TEXT, "Your gene sets that hold it", optional=True),
        },
        keys=("gene_index",),
    ),
    "cell_types": Table(
        "cell type of the reference",
        {
            "cell_type": CELL_TYPE,
            "status": STATUS,
            "n_cells": Column(WHOLE_OR_EMPTY, "Its cells"),
            "n_donors": Column(WHOLE_OR_EMPTY, "Its donors"),
            "n_markers": Column(WHOLE_OR_EMPTY, "Panel genes that are highest in it"),
            "rna_content": Column(NUMBER, "Its RNA per cell"),
        },
        keys=("cell_type",),
    ),
    "pairs": Table(
        "pair of cell types",
        {
            **_PAIR,
            "n_distinct": Column(WHOLE, "Genes that differ 1.5-fold at FDR 0.05"),
        },
        keys=("cell_type", "other"),
    ),
    "selection_effect": Table(
        "cell type and group of genes",
        {
            "cell_type": CELL_TYPE,
            "genes": Column(TEXT, "'panel', or 'tier (i)' for genes that passed the filters"),
            "n_genes": Column(WHOLE, "Genes compared"),
            "median_variance": Column(NUMBER, "Their median variance within the type"),
            "median_overdispersion": Column(NUMBER, "Their median overdispersion"),
            "rms_correlation": Column(NUMBER, "The root mean square of their correlations"),
        },
    ),
    "signature": Table(
        "panel gene",
        {"gene": GENE},
        wide="For each cell type, the mean count in a cell",
    ),
    "order": ORDER,
    "stable_genes": STABLE_GENES,
    "criteria": Table(
        "scored panel, if criteria were asked for",
        {
            "panel": Column(TEXT, "The strategy that chose it"),
            "n_genes": Column(WHOLE, "Its size"),
            **_OPTIMALITY,
            "condition_number": _CONDITION_NUMBER,
            "weighted_condition_number": Column(NUMBER, "The same, with genes weighted by precision"),
            "log10_overlap": _OVERLAP,
            "least_jeffreys": Column(NUMBER, "The smallest Jeffreys divergence of two types"),
            "least_hellinger": Column(NUMBER, "The smallest Hellinger distance of two types"),
            "spectral_entropy": Column(NUMBER, "The mean entropy of the covariances' eigenvalues"),
            "effective_rank": Column(NUMBER, "The covariances' mean effective rank"),
            "largest_hotelling_pvalue": Column(NUMBER, "That of the least distinct pair"),
        },
    ),
    "separation": Table(
        "pair of cell types, if criteria were asked for",
        {
            **_PAIR,
            "log10_overlap": _OVERLAP,
            "jeffreys": Column(NUMBER, "Their Jeffreys divergence"),
            "hellinger": Column(NUMBER, "Their Hellinger distance"),
            "hotelling": Column(NUMBER, "Hotelling's statistic"),
            "hotelling_pvalue": Column(NUMBER, "Its p-value"),
        },
    ),
    "front": Table(
        "panel on the Pareto front, if it was searched",
        {
            "condition_number": _CONDITION_NUMBER,
            "log10_overlap": _OVERLAP,
            **_OPTIMALITY,
            "chosen": Column(FLAG, "Whether this is the panel"),
            "genes": Column(TEXT, "Its genes"),
            "place": Column(TEXT, "Its place on the front, if that place was cross-validated", True),
            "rmse": Column(NUMBER, "The error of the folds' panels at that place", True),
            "rmse_se": Column(NUMBER, "Its standard error", True),
        },
    ),
    "sizes": Table(
        "cross-validated strategy and size",
        {
            "strategy": Column(TEXT, "The strategy"),
            "size": Column(WHOLE, "The number of genes"),
            **_ERRORS,
            "chosen": Column(FLAG, "Whether this is the panel's"),
        },
        keys=("strategy", "size"),
    ),
    "validation": Table(
        "cross-validated strategy",
        {
            "strategy": Column(TEXT, "The strategy"),
            "median_size": Column(NUMBER, "The median size over the folds"),
            **_ERRORS,
        },
    ),
    "gene_sets": Table(
        "gene set that you gave",
        {
            "gene_set": Column(TEXT, "The set's name"),
            "n_genes": Column(WHOLE, "Its genes in the reference"),
            "n_passed": Column(WHOLE, "Those that passed the gate"),
            "n_selected": Column(WHOLE, "Those in the panel"),
            "selected": Column(TEXT, "Their symbols"),
        },
    ),
    "links": Table(
        "pair of genes whose correlation differs between types",
        {
            "gene": GENE,
            "symbol": SYMBOL,
            "other": Column(TEXT, "The other gene"),
            "other_symbol": SYMBOL,
            "selected": Column(FLAG, "Whether both are in the panel"),
        },
    ),
}


def add_symbols(outline: Outline) -> None:
    """Format 1 had no column of symbols."""
    outline["genes"] = with_symbols(outline["genes"], outline["names"])


@dataclass(frozen=True)
class Calibration:
    """Each input gene's log ratio of bulk to summed cells, or NaN, and the samples behind it."""

    log_ratio: Floats
    n_samples: int


@dataclass(frozen=True, repr=False)
class Panel(Result):
    """Genes that tell cell types apart, with all that `deconvolve` needs of the reference.

    The tables from `criteria` on are empty unless the run called for them.

    Attributes
    ----------
    selected : list of str
        The panel's genes, in the order chosen.
    chosen : numpy.ndarray
        Their positions in the input.
    covariances : Covariances
        Their covariances within and between donors.
    reference : Reference
        The types' moments, for every input gene.
    background : numpy.ndarray
        Whether each input gene is of a kind that is not barred.
    donor_counts : numpy.ndarray
        The counts of `donors` by genes, summed over all types.
    calibration : Calibration or None
        The genes' ratios between platforms, if samples were measured both ways.
    settings : PanelSettings
        The strategy and its options.
    notes : tuple of str
        What was assumed, left out or looks odd. Each has a `kind`.

    Notes
    -----
    `annotate` writes `selected`, `padj` and `effect_size` into `var`, each type's mean counts into `varm`,
    and the summary and `cell_types` into `uns`.

    Examples
    --------
    >>> import genewinnow as gw
    >>> tissue = gw.simulate.Tissue.draw(n_types=3, n_genes=200)
    >>> cells = tissue.cells(n_donors=3, n_cells=15)
    >>> panel = gw.select_panel(cells, cell_type="cell_type", donor="donor", size=30)
    >>> panel.signature.shape
    (30, 3)
    """

    COMMAND: ClassVar = "panel"
    KEY: ClassVar = "panel"
    TABLES: ClassVar = _TABLES
    MIGRATIONS: ClassVar = {1: (add_symbols,)}

    genes: pd.DataFrame
    cell_types: pd.DataFrame
    pairs: pd.DataFrame
    selection_effect: pd.DataFrame
    columns: ReferenceColumns
    settings: PanelSettings
    test: str
    is_sorted: bool
    names: GeneNames
    reference: Reference
    chosen: Ints
    covariances: Covariances
    background: Mask
    donors: tuple[str, ...]
    donor_counts: Floats
    fingerprint: str
    criteria: pd.DataFrame = field(default_factory=pd.DataFrame)
    separation: pd.DataFrame = field(default_factory=pd.DataFrame)
    front: pd.DataFrame = field(default_factory=pd.DataFrame)
    sizes: pd.DataFrame = field(default_factory=pd.DataFrame)
    validation: pd.DataFrame = field(default_factory=pd.DataFrame)
    gene_sets: pd.DataFrame = field(default_factory=pd.DataFrame)
    links: pd.DataFrame = field(default_factory=pd.DataFrame)
    fraction_covariance: dict[str, Floats] = field(default_factory=dict)
    lineage: dict[str, str] = field(default_factory=dict)
    is_given: bool = False
    calibration: Calibration | None = None
    order: pd.DataFrame = field(default_factory=lambda: ORDER.conform([]))
    stable_genes: pd.DataFrame = field(default_factory=lambda: STABLE_GENES.conform([]))

    def _original(self, name: str) -> pd.DataFrame:
        if name != "genes":
            return super()._original(name)
        return pd.DataFrame({"gene_index": range(len(self.names.names))})

    @property
    def gate(self) -> GeneTest | None:
        """The record of the genes' test. Sorted profiles without replicates have none."""
        return TEST_METHODS.get(self.test)

    @property
    def counts_cells(self) -> bool:
        """Whether fractions are of cells. With sorted profiles and no cell sizes, they are of RNA."""
        return not self.is_sorted or self.reference.sizes is not None

    @property
    def selected(self) -> list[str]:
        """The panel's genes, in the order chosen."""
        return [self.names.names[gene] for gene in self.chosen]

    @property
    def signature(self) -> pd.DataFrame:
        """The panel genes' mean counts in a cell of each type."""
        genes = pd.Index(self.selected, name="gene")
        return pd.DataFrame(self.reference.mean[self.chosen], genes, list(self.reference.types))

    @property
    def alike(self) -> list[tuple[str, str]]:
        """The pairs of types that no panel from this reference can tell apart."""
        pairs = self.in_order(whole=False).pairs
        pairs = pairs[pairs["n_distinct"] < FEWEST_DISTINCT]
        return list(zip(pairs["cell_type"], pairs["other"], strict=True))

    def sentences(self) -> list[str]:
        """Give the answer, what its p-values are worth, and warnings of alike types and assumed sizes.

        Returns
        -------
        list of str
            The sentences.
        """
        reference = self.reference
        source = plural(int(reference.n_cells.sum()), "sorted profile" if self.is_sorted else "cell")
        size = plural(len(self.chosen), "gene")
        headline = f"The panel has {size} for {len(reference.types)} cell types, from {source}."
        if self.calibration is not None:
            headline += f" It is calibrated on {plural(self.calibration.n_samples, 'sample')}."
        of_sizes = [Note(text, "warning") for text in describe_sizes(reference)]
        if sizes := self._given_sizes():
            listed = ", ".join(f"{name} {size:.3g}" for name, size in sizes.items())
            stored = (
                f"RNA per cell is not the reference's own, but was given as {option('cell_sizes')} and is "
                f"kept with the panel. Relative to the smallest, it is: {listed}."
            )
            of_sizes.append(Note(stored, "warning"))
        return [
            Note(headline, "answer"),
            Note(self._describe_test(), "answer"),
            *self._warn_of_alike(),
            *of_sizes,
        ]

    def _given_sizes(self) -> dict[str, float]:
        """The user's RNA per cell relative to the smallest, if there is any."""
        sizes = self.reference.cell_sizes
        if GIVEN_SIZES not in sizes.sources:
            return {}
        return dict(zip(self.reference.types, (sizes.values / sizes.values.min()).tolist(), strict=True))

    def _describe_test(self) -> str:
        if self.gate is None:
            return "The profiles have too few replicates for a test, so genes were chosen without one."
        n_passed = int((self.genes["padj"] <= self.settings.fdr).sum())
        tested = f"{n_passed:,} of {plural(int(self.genes['padj'].notna().sum()), 'tested gene')}"
        if "donors" in self.gate.needs:
            return (
                f"{tested} differ between types at FDR {self.settings.fdr:g}, with {len(self.donors)} "
                f"{'profiles' if self.is_sorted else 'donors'} as the replicates. If the types were "
                "clustered from these same counts, the p-values are only a screen."
            )
        return (
            f"{tested} differ between types at FDR {self.settings.fdr:g}. The p-values are only a screen: "
            "they take cells as replicates, and labels as given."
        )

    def _warn_of_alike(self) -> list[Note]:
        if not (alike := self.alike):
            return []
        named = "; ".join(f"'{one}' and '{other}'" for one, other in alike[:_MOST_PAIRS_NAMED])
        if len(alike) > _MOST_PAIRS_NAMED:
            named += f", and {len(alike) - _MOST_PAIRS_NAMED} more pairs"
        if len(self.links) and self.links["selected"].any():
            text = (
                f"No panel's means can tell apart {named}. The panel has genes whose correlations "
                f"differ between types, and only {option('solver', 'ml')} uses those."
            )
        else:
            text = f"No panel from this reference can tell apart {named}. Trust only their sums."
        return [Note(text, "warning")]

    def scores(self) -> list[str]:
        """Say how the panel fared by the model and in cross-validation, beside plain markers.

        Returns
        -------
        list of str
            A sentence for each of the two that the run measured.
        """
        lines = []
        if len(self.criteria):
            errors = (self.criteria["robust_a"] / len(self.reference.types)) ** 0.5
            listed = ", ".join(
                f"{error:.3f} ({name})" for name, error in zip(self.criteria["panel"], errors, strict=True)
            )
            lines.append(
                f"By the model, a fraction's error at the worst composition is {listed}. "
                "That flatters a panel chosen by the same model."
            )
        if len(self.validation):
            listed = ", ".join(
                f"{row.rmse:.3f} ± {row.rmse_se:.3f} ({row.strategy})" for row in self.validation.itertuples()
            )
            chose = (
                f"Cross-validation chose a size of {self.settings.size}. " if self.settings.auto_size else ""
            )
            lines.append(f"{chose}On held-out samples, the fractions' RMSE is {listed}.")
        return lines

    def _summary(self) -> list[str]:
        lines = [*self.sentences(), *self.scores(), *self.notes]
        if self.order.empty and len(self.chosen):
            lines.append(
                "The tables `order` and `stable_genes` are empty, as genewinnow 0.2.0 or earlier saved this "
                "panel. To have them, make the panel again."
            )
        return lines

    def _record(self) -> dict[str, Any]:
        left_out = self.cell_types.loc[self.cell_types["status"] != USED, ["cell_type", "status"]]
        stopped = self.genes["reason"][~self.genes["selected"]].value_counts()
        given = {"strategy": GIVEN, "genes": self.selected} if self.is_given else {}
        return {
            "settings": as_record(self.columns, self.settings) | {"test": self.test} | given,
            "input": {"fingerprint": self.fingerprint, "n_genes": len(self.genes)},
            **({"cell_sizes": sizes} if (sizes := self._given_sizes()) else {}),
            "dropped": {"cell_types": left_out.to_dict("records"), "genes": stopped.to_dict()},
        }

    def _table(self, name: str) -> pd.DataFrame | None:
        if name == "signature":
            return self.signature.reset_index(allow_duplicates=True)
        return super()._table(name)

    def _write_report(self, path: Path) -> None:
        from genewinnow.bulk.panel.page import write_report

        write_report(self, path)

    def _annotate(self, adata: ad.AnnData, key: str) -> None:
        genes = gene_positions(self.names.names, adata)
        for column in ("selected", "padj", "effect_size"):
            adata.var[f"{key}_{column}"] = self.genes[column].to_numpy()[genes]
        types = distinct_keys(list(self.reference.types))
        adata.varm[f"{key}_means"] = pd.DataFrame(self.reference.mean[genes], adata.var_names, types)
        adata.uns[key] = {"summary": repr(self), "cell_types": storable(self.cell_types)}
