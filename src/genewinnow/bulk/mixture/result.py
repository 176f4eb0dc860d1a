"""The result of `deconvolve`, and what can be done with it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.bulk.expression.access import TypeExpression
from genewinnow.bulk.expression.declared import TYPE_GENES, describe_changes
from genewinnow.bulk.expression.profiles import Profiles
from genewinnow.bulk.expression.shared import SharedBulk, require_kept
from genewinnow.bulk.mixture.flags import UNKNOWN_RNA, advice
from genewinnow.bulk.panel.result import Panel, add_symbols
from genewinnow.bulk.search.lineage import lineage_fractions
from genewinnow.bulk.settings import MixtureSettings
from genewinnow.cached import cached_property
from genewinnow.design.question import Question
from genewinnow.errors import InputError, listing, option, plural
from genewinnow.io.archive import Outline
from genewinnow.io.folder import holds
from genewinnow.results.base import as_record, distinct_keys, other_data, storable, with_symbols
from genewinnow.results.rows import (
    CELL_TYPE,
    CONTRAST,
    GENE,
    GENE_INDEX,
    INTERVAL,
    NUMBER,
    PADJ,
    PVALUE,
    STATUS,
    SYMBOL,
    TEXT,
    WHOLE_OR_EMPTY,
    Column,
    Table,
)
from genewinnow.status import TESTED, USED, Note, of_kind

if TYPE_CHECKING:
    import anndata as ad

UNKNOWN = "unknown"
FITTED = "fitted"
SHALLOW_FLAG = "too few counts for the fit of bulk samples"

_SAMPLE = Column(TEXT, "The bulk sample")
_FIT_STATUS = Column(TEXT, "'fitted', or else the reason why not")
_TABLES = {
    "fractions": Table(
        "bulk sample",
        {"sample": _SAMPLE},
        keys=("sample",),
        wide="For each type, and for `unknown` if it is estimated, the fraction of cells",
    ),
    "estimates": Table(
        "bulk sample and cell type",
        {
            "sample": _SAMPLE,
            "cell_type": CELL_TYPE,
            "fraction": Column(NUMBER, "The fraction of cells"),
            **INTERVAL,
            "rna_fraction": Column(NUMBER, "The fraction of RNA"),
            "status": _FIT_STATUS,
        },
        keys=("sample", "cell_type"),
    ),
    "samples": Table(
        "bulk sample",
        {
            "sample": _SAMPLE,
            "status": _FIT_STATUS,
            "flag": Column(TEXT, "Why the sample's fractions are in doubt, if they are"),
            "misfit": Column(NUMBER, "The median fold error before the platform ratios"),
            "residual": Column(NUMBER, "The median fold error after them"),
            "correlation": Column(NUMBER, "With the reference's prediction"),
            "excess": Column(NUMBER, "The share of RNA beyond ten times that prediction"),
            "subject": Column(TEXT, "The sample's subject, if one was named", optional=True),
            "group": Column(TEXT, "The sample's condition", optional=True),
            "condition": Column(NUMBER, "The sample's condition, if that is a number", optional=True),
            "platform": Column(TEXT, "The samples with which it shares its gene ratios", optional=True),
        },
        keys=("sample",),
    ),
    "genes": Table(
        "panel gene",
        {
            "gene": GENE,
            "symbol": SYMBOL,
            "status": STATUS,
            "highest_in": Column(TEXT, "The type that expresses it most"),
            "log2_ratio": Column(NUMBER, "The bulk's platform over the reference's"),
            "weight": Column(NUMBER, "Its weight in the fit"),
            "range_bound": Column(
                NUMBER, "A bound on the chance that a mixture of the types gives its values"
            ),
            "gene_index": GENE_INDEX,
            "calibrated_log2_ratio": Column(NUMBER, "The ratio that the calibration gives", optional=True),
            "matched_log2_ratio": Column(NUMBER, "The ratio that matched bulks show", optional=True),
            "matched_padj": Column(NUMBER, "Its false discovery rate", optional=True),
        },
        keys=("gene_index",),
    ),
    "comparisons": Table(
        "cell type and contrast, if a condition was named",
        {
            "cell_type": CELL_TYPE,
            "contrast": CONTRAST,
            "n_control": Column(WHOLE_OR_EMPTY, "Control samples; those of one subject count once"),
            "n_case": Column(WHOLE_OR_EMPTY, "Case samples, counted likewise"),
            "mean_control": Column(NUMBER, "The controls' mean fraction"),
            "mean_case": Column(NUMBER, "The cases' mean fraction"),
            "difference": Column(
                NUMBER, "After adjustment. Positive is higher in cases; a slope is per unit"
            ),
            **INTERVAL,
            "statistic": Column(NUMBER, "The t statistic, or F in a joint test"),
            "pvalue": PVALUE,
            "padj": PADJ,
            "control": Column(TEXT, "The control, if the contrast is between two levels", optional=True),
            "case": Column(TEXT, "The level that is compared with it", optional=True),
            "status": Column(TEXT, "'tested', or else the reason why not", optional=True),
        },
    ),
    "type_genes": TYPE_GENES,
    "lineages": Table(
        "bulk sample and lineage, if the panel has a tree",
        {
            "sample": _SAMPLE,
            "lineage": Column(TEXT, "The lineage or the cell type"),
            "parent": Column(TEXT, "The lineage above it"),
            "fraction": Column(NUMBER, "Its fraction of the sample's cells"),
            **INTERVAL,
            "share_of_parent": Column(NUMBER, "Its fraction of its parent's cells"),
        },
    ),
}


def _add_symbols(outline: Outline) -> None:
    """Format 1 had no column of symbols, here or in the panel."""
    add_symbols(outline["panel"])
    outline["genes"] = with_symbols(outline["genes"], outline["panel"]["names"])


@dataclass(frozen=True, repr=False)
class Deconvolution(TypeExpression):
    """The fractions of cell types in bulk samples.

    Attributes
    ----------
    trade_offs : pandas.DataFrame
        How the types' errors correlate.
    observed, fitted : numpy.ndarray
        The used rows of `genes` by the fitted rows of `samples`, at one depth.
    resolution : pandas.DataFrame
        For each shared gene and type, whether `expression` can follow the samples.
    shared : SharedBulk or None
        The bulk on all genes that it shares with the reference, for `expression`.
    foreign_genes : tuple of str
        Genes that stand for the RNA of no known type.
    panel : Panel
        The panel that was used, with any calibration and cell sizes. It can serve for other cohorts.
    question : Question or None
        The columns of the sheet that were compared by, if any.
    random_batches : tuple of str
        The batches that were the comparison's replicates.
    settings : MixtureSettings
        The solver and its options.
    notes : tuple of str
        What was assumed, left out or looks odd. Each has a `kind`.

    Notes
    -----
    `annotate` takes an AnnData whose observations are the bulk samples. It writes the fractions into
    `obsm`, and the summary and `estimates` into `uns`.

    Examples
    --------
    >>> import genewinnow as gw
    >>> tissue = gw.simulate.Tissue.draw(n_types=3, n_genes=200)
    >>> cells = tissue.cells(n_donors=3, n_cells=15)
    >>> panel = gw.select_panel(cells, cell_type="cell_type", donor="donor", size=30)
    >>> bulk, truth = tissue.bulk(3)
    >>> list(gw.deconvolve(bulk, panel).fractions.columns)
    ['sample', 'type1', 'type2', 'type3']
    """

    COMMAND: ClassVar = "deconvolve"
    KEY: ClassVar = "fractions"
    TABLES: ClassVar = _TABLES
    MIGRATIONS: ClassVar = {1: (_add_symbols,)}

    fractions: pd.DataFrame
    estimates: pd.DataFrame
    samples: pd.DataFrame
    genes: pd.DataFrame
    comparisons: pd.DataFrame
    observed: Floats
    fitted: Floats
    error_correlation: Floats
    platform_spread: float
    foreign_genes: tuple[str, ...]
    settings: MixtureSettings
    panel: Panel
    fingerprint: str
    question: Question | None = None
    random_batches: tuple[str, ...] = ()
    type_genes: pd.DataFrame = field(default_factory=lambda: TYPE_GENES.conform([]))
    shared: SharedBulk | None = None

    @cached_property
    def _profiles(self) -> Profiles:
        samples = self.in_order().samples
        return Profiles(
            require_kept(self.shared),
            self.panel.reference,
            self.panel.names,
            tuple(samples["sample"]),
            (samples["status"] == FITTED).to_numpy(),
        )

    @property
    def trade_offs(self) -> pd.DataFrame:
        """How the types' errors correlate. Near −1, more of one means less of the other."""
        types = list(self._original("fractions").columns[1:])
        return pd.DataFrame(self.error_correlation, types, types)

    @property
    def lineages(self) -> pd.DataFrame:
        """The fractions of every lineage and type of the panel's tree. Empty if it has none."""
        if not self.panel.lineage:
            return pd.DataFrame()
        return lineage_fractions(
            self.panel.lineage, self.panel.reference.types, self.in_order().estimates, self.error_correlation
        )

    def sentences(self) -> list[str]:
        """Give the answer, then what speaks against it.

        Returns
        -------
        list of str
            The sentences.
        """
        fitted = self.samples[self.samples["status"] == FITTED]
        means = self.fractions.iloc[:, 1:].mean().sort_values(ascending=False, kind="stable")
        shown = ", ".join(f"{name} {share:.0%}" for name, share in means.items() if share >= 0.005)
        size = f"{plural(len(fitted), 'sample')} on {plural(len(self.observed), 'gene')}"
        lines: list[str] = [Note(f"Fitted {size}. Mean fractions: {shown}.", "answer")]
        for flag, flagged in fitted[fitted["flag"] != ""].groupby("flag", sort=False):
            which = f"{plural(len(flagged), 'sample')} ({listing(flagged['sample'], 5)})"
            warning = f"Warning: in {which}, {flag}. {advice(str(flag))}"
            if flag == SHALLOW_FLAG:
                warning = (
                    f"Warning: {which} had {flag}. Fractions are rough at this depth. If these are spatial "
                    f"data, give {option('spots', True)}."
                )
            if self.foreign_genes and flag == UNKNOWN_RNA:
                warning += f" Genes that stand out: {listing(self.foreign_genes)}."
            lines.append(Note(warning, "warning"))
        for status, group in self.samples[self.samples["status"] != FITTED].groupby("status"):
            lines.append(Note(f"Not fitted, with {status}: {listing(group['sample'], 20)}.", "warning"))
        for contrast, tests in self.comparisons.groupby("contrast", sort=False):
            lines.append(describe_contrast(contrast, tests))
        lines += describe_changes(self.type_genes)
        return [*lines, *of_kind(self.panel.sentences(), "warning")]

    def _summary(self) -> list[str]:
        return [*self.sentences(), *self.notes]

    def _save(self, folder: Path, overwrite: bool, report: bool, **more: pd.DataFrame) -> None:
        if holds(folder, Panel.COMMAND, self.panel.fingerprint):
            raise InputError(f"'{folder}' holds the panel of this reference. Choose another folder.")
        super()._save(folder, overwrite, report, **more)

    def _record(self) -> dict[str, Any]:
        unfitted = self.samples.loc[self.samples["status"] != FITTED, ["sample", "status"]]
        unused = self.genes["status"][self.genes["status"] != USED].value_counts()
        return {
            "settings": as_record(self.settings),
            **({"comparison": as_record(self.question)} if self.question else {}),
            "input": {"fingerprint": self.fingerprint, "n_samples": len(self.samples)},
            "dropped": {"samples": unfitted.to_dict("records"), "genes": unused.to_dict()},
            "panel": {**self.panel._record(), "notes": list(self.panel.notes)},
        }

    def _write_report(self, path: Path) -> None:
        from genewinnow.bulk.mixture.page import write_report

        write_report(self, path)

    def _annotate(self, adata: ad.AnnData, key: str) -> None:
        fractions = self.fractions.set_index("sample")
        if not adata.obs_names.isin(fractions.index).all():
            raise other_data()
        types = distinct_keys(list(fractions.columns))
        adata.obsm[key] = pd.DataFrame(fractions.loc[adata.obs_names].to_numpy(), adata.obs_names, types)
        adata.uns[key] = {"summary": repr(self), "estimates": storable(self.estimates)}


def describe_contrast(contrast: str, tests: pd.DataFrame) -> Note:
    status = tests.iloc[0].get("status", TESTED)
    if status != TESTED:
        return Note(f"{contrast} was not tested: {status}.", "warning")
    changes = []
    for row in tests[tests["padj"] <= 0.05].itertuples():
        if pd.isna(row.difference):  # a joint test
            changes.append(row.cell_type)
        elif pd.isna(row.n_case):  # a slope may be tiny in the units of its column
            changes.append(f"{row.cell_type} {100 * row.difference:+.3g} percentage points per unit")
        else:
            changes.append(f"{row.cell_type} {row.difference:+.1%}")
    return Note(f"{contrast}: {', '.join(changes) or 'no type differs'} at FDR 0.05.", "answer")
