"""The tables of `de`, whose columns are the same whatever the method and whatever could be tested."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.de import across_types, pathways
from genewinnow.results.rows import (
    CELL_TYPE,
    CONTRAST,
    FLAG_OR_EMPTY,
    GENE,
    GENE_INDEX,
    INTERVAL,
    NUMBER,
    PVALUE,
    STATUS,
    SYMBOL,
    TEXT,
    WHOLE,
    WHOLE_OR_EMPTY,
    Column,
    Table,
)

TABLES = {
    "genes": Table(
        "input gene, cell type and contrast",
        {
            "gene": GENE,
            "symbol": SYMBOL,
            "cell_type": CELL_TYPE,
            "contrast": CONTRAST,
            "mean_count": Column(NUMBER, "Per cell, or per sample if the numbers of cells are unknown"),
            "log2fc": Column(NUMBER, "The adjusted change. Positive is higher in cases"),
            "log2fc_se": Column(NUMBER, "Its standard error"),
            **INTERVAL,
            "statistic": Column(NUMBER, "t, or F for a joint test"),
            "pvalue": PVALUE,
            "padj": Column(NUMBER, "The false discovery rate at which the gene is called in its cell type"),
            "status": STATUS,
            "padj_all": Column(NUMBER, "The false discovery rate across all cell types"),
            "padj_shared": across_types.PADJ_SHARED,
            "df": Column(NUMBER, "The degrees of freedom of the statistic"),
            "log2fc_shrunk": Column(NUMBER, "The change drawn toward zero, to rank genes by"),
            "log10pvalue": Column(NUMBER, "−log10 of the p-value, exact even where `pvalue` rounds to 0"),
            "pvalue_weighted": Column(NUMBER, "The p-value that the list is made from"),
            "robust": Column(
                FLAG_OR_EMPTY, "Whether the call holds when any one donor, or random batch, is left out"
            ),
            "worst_pvalue": Column(NUMBER, "The largest p-value with one of them left out"),
            "depends_on_donor": Column(TEXT, "The donor, or random batch, that the call depends on"),
            "ambient_source": Column(TEXT, "The cell type whose ambient RNA could explain the call"),
            "dispersion_status": Column(TEXT, "'estimated', 'capped', 'boundary' or 'failed'"),
            "relative_rate": Column(NUMBER, "The fit's Gamma rate over the median library"),
            "zero_share": Column(NUMBER, "The share of cells with no count"),
            "gene_index": GENE_INDEX,
        },
        keys=("cell_type", "contrast", "gene_index"),
    ),
    "across_types": across_types.TABLE,
    "summary": Table(
        "cell type and contrast",
        {
            "cell_type": CELL_TYPE,
            "contrast": CONTRAST,
            "status": STATUS,
            "n_donors": Column(WHOLE_OR_EMPTY, "Donors used"),
            "n_samples": Column(WHOLE_OR_EMPTY, "Pseudobulk samples used"),
            "n_cells": Column(WHOLE_OR_EMPTY, "Cells used"),
            "n_tested": Column(WHOLE_OR_EMPTY, "Genes tested"),
            "n_called": Column(WHOLE_OR_EMPTY, "Genes called"),
            "n_up": Column(WHOLE_OR_EMPTY, "Calls that are higher in cases"),
            "n_down": Column(WHOLE_OR_EMPTY, "Calls that are lower in cases"),
            "n_fragile": Column(WHOLE_OR_EMPTY, "Calls that depend on one donor, or random batch"),
            "n_ambient": Column(WHOLE_OR_EMPTY, "Calls that could be ambient RNA"),
            "n_shuffles": Column(WHOLE_OR_EMPTY, "Tests with shuffled labels"),
            "shuffles_with_calls": Column(WHOLE_OR_EMPTY, "Those that gave any call"),
            "calls_per_shuffle": Column(NUMBER, "Their mean number of calls"),
            "rank": Column(WHOLE_OR_EMPTY, "The rank of the fit"),
            "shared_axes": Column(WHOLE_OR_EMPTY, "Axes of noise that many genes share"),
            "shift_removed": Column(NUMBER, "How much of the shift along those axes was removed"),
            "baseline": Column(TEXT, "'most genes', 'control genes' or 'two readings'"),
            "baseline_low": Column(NUMBER, "The lowest baseline that the counts allow, in log2"),
            "baseline_high": Column(NUMBER, "The highest baseline that the counts allow, in log2"),
            "null_mean": Column(NUMBER, "The mean of the published test's empirical null, in z-scores"),
            "null_sd": Column(NUMBER, "Its standard deviation"),
            "null_estimator": Column(TEXT, "'locfdr', 'truncated normal' or 'trimmed moments'"),
        },
        keys=("cell_type", "contrast"),
    ),
    "donors": Table(
        "cell type, donor, condition and sample",
        {
            "id": Column(TEXT, "The pseudobulk's name in `donor_counts`"),
            "cell_type": CELL_TYPE,
            "donor": Column(TEXT, "The donor"),
            "condition": Column(TEXT, "The condition"),
            "sample": Column(TEXT, "The sample, if a column of samples was named"),
            "status": STATUS,
            "n_cells": Column(WHOLE_OR_EMPTY, "Cells summed"),
            "total_count": Column(NUMBER, "Their counts"),
            "effective_count": Column(NUMBER, "The size factor, in counts"),
            "map_x": Column(NUMBER, "The first coordinate on the donor map"),
            "map_y": Column(NUMBER, "The second coordinate on the donor map"),
            "outlier_score": Column(NUMBER, "How far the pseudobulk lies from the others"),
            "is_outlier": Column(FLAG_OR_EMPTY, "Whether it is an outlier. It is kept either way"),
            "expressed_sex": Column(TEXT, "The sex that XIST and Y genes show"),
            "sex_mismatch": Column(FLAG_OR_EMPTY, "Whether that contradicts the recorded sex"),
        },
        keys=("id",),
    ),
    "shuffles": Table(
        "test with shuffled labels",
        {
            "cell_type": CELL_TYPE,
            "contrast": CONTRAST,
            "shuffle": Column(WHOLE, "The shuffle's number"),
            "n_called": Column(WHOLE, "Genes called"),
        },
    ),
    "power": Table(
        "cell type, contrast and level of expression",
        {
            "cell_type": CELL_TYPE,
            "contrast": CONTRAST,
            "mean_count": Column(NUMBER, "The level of expression"),
            "n_genes": Column(WHOLE, "Genes at that level"),
            "detectable_log2fc": Column(NUMBER, "The change that the study can detect there"),
        },
    ),
    "enrichment": pathways.TABLE,
}


def log10pvalues(genes: pd.DataFrame) -> Floats:
    """The column `log10pvalue`. A result of 0.2.0 has none, and gets infinity for a p-value of 0."""
    if "log10pvalue" in genes:
        return genes["log10pvalue"].to_numpy()
    with np.errstate(divide="ignore"):
        return np.abs(np.log10(genes["pvalue"].to_numpy()))
