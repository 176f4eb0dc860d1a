"""Writing a result of `de` into the user's AnnData, where scanpy looks for it."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, placed
from genewinnow.counts.counts import digest_names
from genewinnow.de.export import signed_tests
from genewinnow.de.result import DEResult
from genewinnow.results.base import (
    distinct_keys,
    gene_positions,
    other_data,
    storable,
)
from genewinnow.status import TESTED, USED

if TYPE_CHECKING:
    import anndata as ad

_ANNOTATED = ("log2fc", "log2fc_se", "pvalue", "padj", "padj_shared")
_MOST_GROUPS = 200  # HDF5 holds the names of a table's fields in 64 kB
# scanpy's name for each column, and its value for a gene with no counts. It would draw a missing value as 1.
_FOR_SCANPY = {
    "statistic": ("scores", 0.0),
    "log2fc": ("logfoldchanges", 0.0),
    "pvalue": ("pvals", 1.0),
    "padj": ("pvals_adj", 1.0),
}


def annotate(result: DEResult, adata: ad.AnnData, key: str, embeddings: bool) -> None:
    """See the notes of `DEResult`."""
    if digest_names(adata.obs_names) != result.census.cell_names:
        raise other_data()
    genes = gene_positions(result.census.genes, adata)
    tests = result.summary[result.summary["status"] == TESTED]
    names = [f"{key}_{test.cell_type}_{test.contrast}" for test in tests.itertuples()]
    labels = distinct_keys(names) if len(result.summary) > 1 else [key]
    columns: dict[str, np.ndarray] = {}
    for label, test in zip(labels, tests.itertuples(), strict=True):
        rows = result.all_genes(test.cell_type, test.contrast).iloc[genes]
        columns |= {f"{label}_{name}": rows[name].to_numpy() for name in _ANNOTATED if name in rows}
    with warnings.catch_warnings():  # pandas advises against adding many columns, but a lazy `var` needs it
        warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
        for name, values in columns.items():
            adata.var[name] = values
    _add_fits(result, adata, key, genes, embeddings)
    adata.uns[key] = {
        "method": result.settings.method,
        "fdr": result.settings.fdr,
        "summary": repr(result),
        "genes": storable(result.genes),
    }
    _add_rankings(result, adata, key, genes)


def _add_fits(result: DEResult, adata: ad.AnnData, key: str, genes: Ints, embeddings: bool) -> None:
    fitted = [
        (entry.name, entry.cohort, entry.embedding.factors)
        for entry in result.cell_types
        if entry.cohort and entry.embedding and not entry.reason
    ]
    labels = distinct_keys([key if len(result.cell_types) == 1 else f"{key}_{name}" for name, *_ in fitted])
    for label, (_, cohort, factors) in zip(labels, fitted, strict=True):
        if embeddings or 2 * len(cohort.cells) > adata.n_obs:
            adata.obsm[f"X_{label}"] = placed(factors.scores, cohort.cells, adata.n_obs)
            loadings = placed(factors.loadings, cohort.genes, len(result.census.genes))
            adata.varm[f"{label}_loadings"] = loadings[genes]


def _add_rankings(result: DEResult, adata: ad.AnnData, key: str, genes: Ints) -> None:
    """What `sc.tl.rank_genes_groups` would leave. Its plots need the groups as a column of the cells."""
    tests = signed_tests(result)
    if tests.empty:
        return
    tables = {tuple(test): result.all_genes(*test).iloc[genes] for test in tests.to_numpy()}
    types = list(tests["cell_type"].unique())
    rows = result.census.rows
    if len(types) > 1:
        of_rows = pd.Categorical(rows["cell_type"].where(rows["cell_type"].isin(types)), types)
        rankings = {
            contrast: {name: tables[name, contrast] for name in part["cell_type"]}
            for contrast, part in tests.groupby("contrast", sort=False)
        }
    else:
        of_rows, groups = _by_condition(result, types[0], {test[1]: table for test, table in tables.items()})
        rankings = {"": groups}
    fields = _field_names([*of_rows.categories, *(name for groups in rankings.values() for name in groups)])
    of_rows = of_rows.rename_categories(fields)
    rankings = {name: {fields[group]: groups[group] for group in groups} for name, groups in rankings.items()}
    codes = np.where(result.donors["status"] == USED, of_rows.codes, -1)
    of_cells = pd.Categorical.from_codes(np.append(codes, -1)[result.census.group], of_rows.categories)
    column = f"{key}_group"
    adata.obs[column] = of_cells.remove_unused_categories()
    adata.uns.pop(f"dendrogram_{column}", None)  # scanpy would reuse that of an earlier result's groups
    params = {
        "groupby": column,
        "reference": next(iter(result.census.columns.levels), "rest"),
        "method": f"genewinnow {result.settings.method}",
        "use_raw": False,
    }
    entries = [{"params": params, **_as_records(groups, adata.var_names)} for groups in rankings.values()]
    adata.uns[key] |= entries[0]
    if len(entries) > 1:
        adata.uns.update(zip(distinct_keys([f"{key}_{name}" for name in rankings]), entries, strict=True))


def _field_names(groups: list[str]) -> dict[str, str]:
    """Zarr cannot write a field whose name has a colon, so it becomes '_'. Names stay distinct."""
    fields = {name: name for name in groups}
    for name in fields:
        if ":" in name:
            field = name.replace(":", "_")
            while field in fields.values():
                field += "_"
            fields[name] = field
    return fields


def _by_condition(
    result: DEResult, cell_type: str, tables: dict[str, pd.DataFrame]
) -> tuple[pd.Categorical, dict[str, pd.DataFrame]]:
    """In one cell type: each row's level, and the tests under the names of their levels, if they have one."""
    rows = result.census.rows
    condition = rows["condition"].where(rows["cell_type"] == cell_type)
    levels = list(result.census.columns.levels)
    if levels:
        names = {f"{level} vs {levels[0]}": level for level in levels[1:]}
    else:
        name = result.question.condition
        levels = [f"low {name}", f"high {name}"]
        values = condition.astype(float)
        is_high = values > values.mean()
        condition = is_high.map({False: levels[0], True: levels[1]}).where(values.notna())
        names = {name: levels[1]}
    groups = {names.get(contrast, contrast): table for contrast, table in tables.items()}
    if (
        len(levels) == 2 and levels[1] in groups
    ):  # as scanpy does, each of two groups is set against the other
        case = groups[levels[1]]
        groups[levels[0]] = case.assign(statistic=0 - case["statistic"], log2fc=0 - case["log2fc"])
    if len(groups) > _MOST_GROUPS:
        leading = sorted(groups, key=lambda name: -(groups[name]["padj"] <= result.settings.fdr).sum())
        groups = {name: groups[name] for name in leading[:_MOST_GROUPS]}
    return pd.Categorical(condition, levels), groups


def _as_records(groups: dict[str, pd.DataFrame], names: pd.Index) -> dict[str, Any]:
    """For the names and for each column, an array with a field for each group, highest score first."""
    fields: dict[str, list[np.ndarray]] = {"names": []}
    for table in groups.values():
        values = {
            name: table[column].fillna(blank).to_numpy() for column, (name, blank) in _FOR_SCANPY.items()
        }
        order = np.lexsort((-values["logfoldchanges"], -values["scores"]))
        for name, column in {"names": names.to_numpy(dtype=object), **values}.items():
            fields.setdefault(name, []).append(column[order])
    return {
        name: np.rec.fromarrays(columns, dtype=[(group, columns[0].dtype) for group in groups])
        for name, columns in fields.items()
    }
