"""Writing a result of `de` into the user's AnnData."""

from __future__ import annotations

from typing import TYPE_CHECKING

from genewinnow.arrays import placed
from genewinnow.counts.counts import digest_names
from genewinnow.de.result import DEResult
from genewinnow.results.base import (
    distinct_keys,
    gene_positions,
    other_data,
    storable,
)
from genewinnow.status import TESTED

if TYPE_CHECKING:
    import anndata as ad

_ANNOTATED = ("log2fc", "log2fc_se", "pvalue", "padj")


def annotate(result: DEResult, adata: ad.AnnData, key: str) -> None:
    """See the notes of `DEResult`."""
    if digest_names(adata.obs_names) != result.census.cell_names:
        raise other_data()
    genes = gene_positions(result.census.genes, adata)
    tests = result.summary[result.summary["status"] == TESTED]
    names = [f"{key}_{test.cell_type}_{test.contrast}" for test in tests.itertuples()]
    labels = distinct_keys(names) if len(result.summary) > 1 else [key]
    for label, test in zip(labels, tests.itertuples(), strict=True):
        rows = result.all_genes(test.cell_type, test.contrast).iloc[genes]
        for column in _ANNOTATED:
            adata.var[f"{label}_{column}"] = rows[column].to_numpy()
    fitted = [
        (entry.name, entry.cohort, entry.embedding.factors)
        for entry in result.cell_types
        if entry.cohort and entry.embedding and not entry.reason
    ]
    labels = distinct_keys([key if len(result.cell_types) == 1 else f"{key}_{name}" for name, *_ in fitted])
    for label, (_, cohort, factors) in zip(labels, fitted, strict=True):
        adata.obsm[f"X_{label}"] = placed(factors.scores, cohort.cells, adata.n_obs)
        loadings = placed(factors.loadings, cohort.genes, len(result.census.genes))
        adata.varm[f"{label}_loadings"] = loadings[genes]
    adata.uns[key] = {
        "method": result.settings.method,
        "fdr": result.settings.fdr,
        "summary": repr(result),
        "genes": storable(result.genes),
    }
