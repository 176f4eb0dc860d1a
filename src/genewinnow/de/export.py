"""A result of `de` in the shapes that other tools take: ranked genes, their matrix, and a sample sheet."""

from __future__ import annotations

import re
import warnings
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd

from genewinnow.design.samples import Samples
from genewinnow.errors import InputError, not_found, option
from genewinnow.io.gsea import RANKS
from genewinnow.options import as_tuple
from genewinnow.results.base import distinct_keys
from genewinnow.status import TESTED

if TYPE_CHECKING:  # the result imports this module
    from collections.abc import Sequence

    from genewinnow.de.result import DEResult

Ranking = Literal["statistic", "log2fc", "log2fc_shrunk"]

_SHEET = ["cell_type", "donor", "condition", "sample", "status", "n_cells", "effective_count"]
_LONGEST_STEM = 60  # letters, of up to four bytes, in a name that may have 255


def signed_tests(result: DEResult) -> pd.DataFrame:
    """The `cell_type` and `contrast` of the tests that have a direction, which a joint test has not."""
    has_change = result.genes["log2fc"].notna().to_numpy().reshape(len(result.summary), -1).any(axis=1)
    return result.summary.loc[has_change & (result.summary["status"] == TESTED), ["cell_type", "contrast"]]


def _chosen_tests(
    result: DEResult, cell_types: str | Sequence[str] | None = None, contrast: str | None = None
) -> pd.DataFrame:
    tests = signed_tests(result)
    if tests.empty:
        raise InputError(
            "This result has only joint tests, which rank no gene as up or down. Use `retest` with "
            f"{option('contrast')}."
        )
    for column, wanted in (("contrast", as_tuple(contrast)), ("cell_type", as_tuple(cell_types))):
        known = list(tests[column].unique())
        for name in wanted:
            if name not in known:
                raise not_found(name, f"a {column.replace('_', ' ')} with fold changes", known)
        tests = tests[tests[column].isin(wanted or known)]
    return tests


def _ranked(result: DEResult, cell_type: str, contrast: str, by: Ranking) -> pd.Series:
    """One test's tested genes by symbol, highest first."""
    if by not in (known := [name for name in get_args(Ranking) if name in result.genes]):
        raise not_found(by, "a column that ranks genes (by)", known)
    genes = result.all_genes(cell_type, contrast)
    genes = genes[(genes["status"] == TESTED) & np.isfinite(genes[by])]
    if genes.empty:
        raise InputError(f"This result has no values of '{by}'. Rank by 'statistic' or 'log2fc'.")
    # A repeated symbol goes to the gene with most counts: the largest change would favour noise.
    genes = genes.sort_values("mean_count", ascending=False, kind="stable").drop_duplicates("symbol")
    genes = genes.iloc[np.lexsort((-genes["log2fc"], -genes[by]))]
    return genes.set_index("symbol")[by]


def gene_matrix(
    result: DEResult, by: Ranking, cell_types: str | Sequence[str] | None, contrast: str | None
) -> pd.DataFrame:
    """See `DEResult.to_decoupler`."""
    tests = _chosen_tests(result, cell_types, contrast)
    has_types = len(result.cell_types) > 1
    has_contrasts = tests["contrast"].nunique() > 1 or not has_types
    naming = ["cell_type"] * has_types + ["contrast"] * has_contrasts
    ranked = [_ranked(result, name, tested, by) for name, tested in tests.to_numpy()]
    # Zeros for untested genes would shrink the spread against which a set is judged.
    matrix = pd.concat(ranked, axis=1, join="inner").sort_index().T
    if matrix.empty:
        raise InputError("No gene was tested in all of these cell types. Choose fewer with cell_type=.")
    return matrix.set_axis(list(tests[naming].agg(": ".join, axis=1))).rename_axis(columns=None)


def rank_files(result: DEResult, by: Ranking = "statistic") -> dict[str, pd.DataFrame]:
    """Each test's ranked genes, under a name that any disk can hold."""
    tests = _chosen_tests(result).to_numpy()
    stems = [re.sub(r"[^\w+]+", "_", " ".join(test)).strip("_")[:_LONGEST_STEM] or "ranks" for test in tests]
    # Some disks take names that differ only in case for one.
    spelling = {stem.casefold(): stem for stem in reversed(stems)}
    names = distinct_keys([spelling[stem.casefold()] for stem in stems])
    return {
        name + RANKS: _ranked(result, cell_type, contrast, by).reset_index()
        for name, (cell_type, contrast) in zip(names, tests, strict=True)
    }


def row_covariates(samples: Samples, condition: str) -> pd.DataFrame:
    """Each row's covariates and fixed batches, and the columns of its formula.

    A number that varies among a row's cells gives its mean. Such a label gives the share of the cells at
    each level but the first.
    """
    used = samples.used
    columns = {name: np.asarray(values) for name, values in samples.variables.items() if name != condition}
    for name, values in samples.adjustments.items():
        if not isinstance(values, pd.Categorical):
            columns[name] = samples.means(np.asarray(values, dtype=float)[used])
            continue
        labels = values[used].remove_unused_categories()
        by_row = pd.Series(labels).groupby(samples.group[used])
        rows = range(len(samples.rows))
        if by_row.nunique().max() == 1:
            columns[name] = by_row.first().astype(str).reindex(rows, fill_value="").to_numpy()
        else:
            shares = by_row.value_counts(normalize=True).unstack().reindex(rows)
            columns |= {f"{name}[{level}]": shares[level].to_numpy() for level in labels.categories[1:]}
    return pd.DataFrame(columns, range(len(samples.rows)))


def sample_sheet(result: DEResult) -> pd.DataFrame:
    """See `DEResult.sample_sheet`."""
    census = result.census
    sheet = result.donors[["id", *_SHEET]].reset_index(drop=True)
    if census.columns.levels:
        sheet["condition"] = pd.Categorical(sheet["condition"], census.columns.levels)
    else:
        sheet["condition"] = sheet["condition"].astype(float)
    further = {} if census.covariates is None else dict(census.covariates.items())
    question = result.question
    if census.covariates is None and (question.covariates or question.batches or question.formula):
        warnings.warn(
            "This result is of an earlier release, which kept no covariates, so the sample sheet lacks them. "
            "Run the analysis again.",
            stacklevel=3,
        )
    if census.columns.random:
        further["+".join(census.columns.random)] = census.rows["batch"]
    for name, values in further.items():
        sheet[f"covariate_{name}" if name in sheet else name] = values.to_numpy()
    return sheet.set_index("id")
