"""From `Samples` and any values of their rows to a table of tests."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields

import numpy as np
import pandas as pd

from genewinnow.arrays import Mask
from genewinnow.design.contrasts import Contrast
from genewinnow.design.limits import Minimums
from genewinnow.design.samples import Samples
from genewinnow.design.subsets import Subset, describe_rows, require_any_type, select_rows, why_untestable
from genewinnow.errors import UntestableError
from genewinnow.stats.compare import Comparison, compare
from genewinnow.stats.fdr import benjamini_hochberg
from genewinnow.status import TESTED

_NUMBERS = [*(field.name for field in fields(Comparison)), "padj"]
_USUAL = Minimums()


def compare_values(samples: Samples, values: pd.DataFrame, minimums: Minimums = _USUAL) -> pd.DataFrame:
    """Test each column of `values`, whose rows are those of `samples.rows`, in each cell type and contrast.

    Rows with a missing value are left out. The table has `quantity`, `cell_type`, `contrast`, the fields
    of `Comparison`, `padj` within a cell type and contrast, and `status`: 'tested', or why not.
    Degrees of freedom are `cautious`, as in `compare`.
    """
    numbers = values.to_numpy(dtype=float)
    tables = []
    for cell_type, contrast, subset, reason in _plan(samples, minimums, np.isfinite(numbers).all(axis=1)):
        table = pd.DataFrame({"quantity": values.columns, "cell_type": cell_type, "contrast": contrast.name})
        table[_NUMBERS] = np.nan
        if subset is not None and not reason:
            test = compare(numbers[subset.rows], subset.matrix, subset.donor, contrast.weights, cautious=True)
            table = table.assign(**vars(test), padj=benjamini_hochberg(test.pvalue))
        tables.append(table.assign(status=reason or TESTED))
    if not tables:
        return pd.DataFrame(columns=["quantity", "cell_type", "contrast", *_NUMBERS, "status"])
    return pd.concat(tables, ignore_index=True)


def require_testable(samples: Samples, minimums: Minimums = _USUAL) -> None:
    """Raise `InputError` if `compare_values` could test none of the contrasts in any cell type."""
    reasons: dict[str, str] = {}
    for cell_type, _, _, reason in _plan(samples, minimums):
        if not reason:
            return
        reasons.setdefault(cell_type, reason)
    require_any_type(reasons)


def _plan(
    samples: Samples, minimums: Minimums, has_values: Mask | None = None
) -> Iterator[tuple[str, Contrast, Subset | None, str]]:
    """Each cell type and contrast, with its rows, and the reason if it cannot be tested."""
    described = describe_rows(samples, minimums, has_counts=has_values)
    for cell_type in samples.cell_types:
        try:
            subset = select_rows(samples, described, cell_type, minimums)
        except UntestableError as error:
            yield from ((cell_type, contrast, None, str(error)) for contrast in samples.contrasts)
            continue
        for contrast in samples.contrasts:
            yield cell_type, contrast, subset, why_untestable(subset, samples.columns, contrast) or ""
