"""The result of `differential_abundance`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from genewinnow.design import labels
from genewinnow.design.question import Question
from genewinnow.errors import InputError, listing, plural
from genewinnow.proportions.census import Layout
from genewinnow.proportions.settings import Settings
from genewinnow.results.base import Result, as_record, distinct_keys, storable
from genewinnow.results.rows import (
    CELL_TYPE,
    CONTRAST,
    INTERVAL,
    NUMBER,
    PADJ,
    PVALUE,
    STATUS,
    TEXT,
    WHOLE,
    WHOLE_OR_EMPTY,
    Column,
    Table,
)
from genewinnow.status import TESTED, USED, not_of_kind, of_kind

if TYPE_CHECKING:
    import anndata as ad

REFERENCE = "reference"  # as a status
STEADY = "the steady types"
MIDDLE = "the middle of all types"
SHARE = "mean_share"
_MOST_NAMED = 3

TABLES = {
    "types": Table(
        "cell type and contrast",
        {
            "cell_type": CELL_TYPE,
            "contrast": CONTRAST,
            "n_cells": Column(WHOLE_OR_EMPTY, "The type's cells in the samples that were used"),
            SHARE: Column(NUMBER, "Its share of a sample's cells, as the mean over donors"),
            "log2fc": Column(NUMBER, "The log2 change of its ratio to the reference; positive if it rose"),
            "log2fc_se": Column(NUMBER, "Its standard error"),
            **INTERVAL,
            "df": Column(NUMBER, "The degrees of freedom of the t-test"),
            "pvalue": PVALUE,
            "padj": PADJ,
            "relative_to": Column(TEXT, f"The reference: a cell type, '{STEADY}' or '{MIDDLE}'"),
            "reference_weight": Column(NUMBER, "The type's weight in the reference of the other types"),
            "status": Column(TEXT, f"'tested', '{REFERENCE}', or the reason why the type was not tested"),
        },
        keys=("cell_type", "contrast"),
        wide=f"`{SHARE}_` and a group's name: the mean share in that group",
    ),
    "samples": Table(
        "sample and cell type",
        {
            "sample_index": Column(WHOLE, "A number for each sample"),
            "donor": Column(TEXT, "The donor"),
            "condition": Column(TEXT, "The condition"),
            "sample": Column(TEXT, "The sample, if a column names it"),
            "cell_type": CELL_TYPE,
            "n_cells": Column(WHOLE_OR_EMPTY, "The sample's cells of this type"),
            "share": Column(NUMBER, "Their share of the sample's cells"),
            "status": STATUS,
        },
        keys=("sample_index", "cell_type"),
    ),
}


@dataclass(frozen=True, repr=False)
class Proportions(Result):
    """The cell types that became more or less common.

    Attributes
    ----------
    calls : pandas.DataFrame
        The called rows of `types`, most significant first.
    question : Question
        The roles of the columns, and the contrasts.
    settings : Settings
        The reference type, if one was named, and the false discovery rate.
    levels : tuple of str
        The groups, with the control first; none if the condition is a number.
    adjusted_for : tuple of str
        The covariates and batches that were fixed effects.
    random_batches : tuple of str
        The batch columns that were a random effect.
    fingerprint : str
        A digest of the numbers of cells.
    layout : Layout
        The design, which is kept for `DEResult.retest`.
    notes : tuple of str
        What was assumed, left out or looks odd. Each has a `kind`.

    Notes
    -----
    `annotate` writes the summary and both tables into `uns`. If `obs` has the column of cell types, each
    cell also gets its type's `log2fc` and `padj`.

    Examples
    --------
    >>> import genewinnow as gw
    >>> cells = gw.simulate.demo_cohort()
    >>> result = gw.differential_abundance(
    ...     cells, donor="donor", condition="condition", control="control", cell_type="cell_type"
    ... )
    >>> result.annotate(cells)
    >>> "proportions_log2fc" in cells.obs
    True
    """

    COMMAND: ClassVar = "proportions"
    KEY: ClassVar = "proportions"
    TABLES: ClassVar = TABLES

    types: pd.DataFrame
    samples: pd.DataFrame
    question: Question
    settings: Settings
    levels: tuple[str, ...]
    adjusted_for: tuple[str, ...]
    random_batches: tuple[str, ...]
    fingerprint: str
    layout: Layout | None = None

    @property
    def calls(self) -> pd.DataFrame:
        """The types called at the chosen FDR, most significant first."""
        types = self.in_order(whole=False).types
        return types[types["padj"] <= self.settings.fdr].sort_values("pvalue", kind="stable")

    def _summary(self) -> list[str]:
        lines = [f"{contrast}: {text}" for contrast, text in answers(self).items()]
        return [*of_kind(self.notes, "design"), *lines, *not_of_kind(self.notes, "design")]

    def _record(self) -> dict[str, Any]:
        samples = self.samples.drop_duplicates("sample_index")
        left_out = samples.loc[samples["status"] != USED, ["donor", "condition", "sample", "status"]]
        untested = self.types[~self.types["status"].isin([TESTED, REFERENCE])]
        return {
            "settings": as_record(self.question, self.settings),
            "input": {"fingerprint": self.fingerprint, "n_cells": int(self.samples["n_cells"].sum())},
            "dropped": {
                "samples": left_out.to_dict("records"),
                "tests": untested[["cell_type", "contrast", "status"]].to_dict("records"),
            },
        }

    def _write_report(self, path: Path) -> None:
        from genewinnow.proportions.page import write_report

        write_report(self, path)

    def _annotate(self, adata: ad.AnnData, key: str) -> None:
        column = labels.own_name(adata.obs, self.question.cell_type or "")
        if column in adata.obs:
            kinds = labels.as_labels(labels.column(adata.obs, column, "cell_type"))
            if not kinds.categories.isin(self.types["cell_type"]).any():
                raise InputError(
                    f"Column '{column}' has none of the result's cell types. Annotate the AnnData "
                    "that was analysed."
                )
            tests = dict(list(self.types.groupby("contrast", sort=False)))
            names = distinct_keys([f"{key}_{name}" for name in tests]) if len(tests) > 1 else [key]
            for name, test in zip(names, tests.values(), strict=True):
                of_cells = test.set_index("cell_type").reindex(kinds.astype(object))
                for number in ("log2fc", "padj"):
                    adata.obs[f"{name}_{number}"] = of_cells[number].to_numpy()
        types = self.types.set_axis(distinct_keys(list(self.types.columns)), axis=1)
        adata.uns[key] = {"summary": repr(self), "types": storable(types), "samples": storable(self.samples)}


def answers(result: Proportions) -> dict[str, str]:
    """For each contrast, which types changed and relative to what."""
    found = {}
    for contrast, rows in result.types.groupby("contrast", sort=False):
        tested = rows[rows["status"] == TESTED].sort_values("pvalue", kind="stable")
        if tested.empty:
            found[contrast] = f"Not tested: {rows['status'].iloc[0]}."
            continue
        calls = tested[tested["padj"] <= result.settings.fdr]
        words = [
            f"{len(calls)} of {plural(len(tested), 'cell type')} changed at FDR {result.settings.fdr:g}."
        ]
        kinds = {"More common": calls["log2fc"] > 0, "Less common": calls["log2fc"] < 0}
        for kind, chosen in (kinds | {"They are": calls["log2fc"].isna()}).items():
            if chosen.any():
                words.append(f"{kind}: {listing(calls['cell_type'][chosen])}.")
        words.append(f"Changes are relative to {_describe_reference(rows)}.")
        if n_untested := int((~rows["status"].isin([TESTED, REFERENCE])).sum()):
            words.append(f"Too rare to test: {plural(n_untested, 'type')}.")
        found[contrast] = " ".join(words)
    return found


def _describe_reference(rows: pd.DataFrame) -> str:
    if (named := rows["status"] == REFERENCE).any():
        return listing(rows["cell_type"][named])
    reference = rows["relative_to"][rows["status"] == TESTED].iloc[0]
    if reference == MIDDLE:
        return f"{MIDDLE}, since no group of them clearly kept their ratios to one another"
    heaviest = rows.dropna(subset="reference_weight").nlargest(_MOST_NAMED, "reference_weight")
    heaviest = heaviest[heaviest["reference_weight"] >= heaviest["reference_weight"].max() / 2]
    examples = f", such as {listing(heaviest['cell_type'])}" if len(heaviest) else ""
    return f"{STEADY}: those whose ratios to one another changed least{examples}"
