"""The tables of the types' expression, and their statuses."""

from __future__ import annotations

import pandas as pd

from genewinnow.errors import plural
from genewinnow.results.rows import CELL_TYPE, CONTRAST, GENE, GENE_INDEX, NUMBER, SYMBOL, TEXT, Column, Table
from genewinnow.status import Note

FDR = 0.05
RESOLVED = "resolved"
UNTOLD = "changes, but its type cannot be told"

_SHARE = Column(NUMBER, "The type's share of the gene's RNA in the mean sample")
TYPE_GENES = Table(
    "shared gene, cell type and contrast, if a condition was named",
    {
        "gene": GENE,
        "symbol": SYMBOL,
        "cell_type": CELL_TYPE,
        "contrast": CONTRAST,
        "log2fc": Column(NUMBER, "The change within the type, shrunk toward 0 as far as it is in doubt"),
        "pvalue": Column(
            NUMBER, "Of a change in this type: alone if it is the likeliest, or else beside that"
        ),
        "padj": Column(NUMBER, "The false discovery rate at which the row is called; a wrong type is false"),
        "status": Column(TEXT, f"'tested', '{UNTOLD}' at FDR {FDR}, or why there is no test"),
        "gene_padj": Column(NUMBER, "The false discovery rate of a change in any type, beyond composition"),
        "share": _SHARE,
        "gene_index": GENE_INDEX,
    },
)
RESOLUTION = Table(
    "shared gene and cell type",
    {
        "gene": GENE,
        "symbol": SYMBOL,
        "cell_type": CELL_TYPE,
        "mean": Column(NUMBER, "The type's counts per million in the cohort"),
        "share": _SHARE,
        "reliability": Column(NUMBER, "The share of the type's variance between samples that the bulk shows"),
        "status": Column(TEXT, f"'{RESOLVED}', or else the reason why not"),
        "gene_index": GENE_INDEX,
    },
)


def describe_changes(type_genes: pd.DataFrame) -> list[Note]:
    """For each contrast with a test, the genes that each type carries and those whose type is not known."""
    lines = []
    for contrast, tests in type_genes[type_genes["padj"].notna()].groupby("contrast", sort=False):
        calls = tests["cell_type"][tests["padj"] <= FDR].value_counts(sort=False)
        carried = ", ".join(f"{plural(count, 'gene')} in {name}" for name, count in calls.items())
        text = f"{contrast}, within types: {carried or 'no change can be traced to one type'} at FDR {FDR}."
        if n_untold := tests["gene_index"][tests["status"] == UNTOLD].nunique():
            text += f" The type cannot be told for {plural(n_untold, 'gene')} that changed."
        lines.append(Note(text, "answer"))
    return lines
