"""`differential_abundance`: which cell types became more or less common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from genewinnow.design.asking import question_of
from genewinnow.design.question import Question
from genewinnow.design.samples import read_samples
from genewinnow.errors import InputError, as_text, not_found, option
from genewinnow.io.cells import CellSource
from genewinnow.io.sources import PathLike
from genewinnow.options import as_tuple
from genewinnow.proportions.reading import read_labels
from genewinnow.proportions.result import Proportions
from genewinnow.proportions.settings import OPTIONS, Settings
from genewinnow.proportions.tabulate import compare_types
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running
from genewinnow.running.progress import step
from genewinnow.settings import documented
from genewinnow.status import TESTED


class _OfLabels(Question):
    @property
    def noun(self) -> str:
        """A sample has a row of numbers for each of its types."""
        return "row" if self.summed else "cell"


@documented(OPTIONS)
def differential_abundance(
    data: CellSource | pd.DataFrame,
    *,
    donor: str,
    condition: str,
    control: object = None,
    case: object = None,
    cell_type: str | None = None,
    covariates: str | Sequence[str] | None = None,
    batch: str | Sequence[str] | None = None,
    sample: str | None = None,
    unpaired: bool = False,
    paired: bool = False,
    exact_labels: bool = False,
    formula: str | None = None,
    contrast: str | Sequence[str] | None = None,
    reference_type: object = None,
    fdr: float = Settings.fdr,
    summed: bool = False,
    type_columns: str | Sequence[str] | None = None,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    where: Mapping[str, Any] | str | Sequence[str] | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
) -> Proportions:
    """Test every cell type for becoming more or less common, with donors as the replicates.

    A type whose share grows only because another shrank is not called.

    Parameters
    ----------
    data : AnnData, DataFrame, path or list of them
        Cells, of which only the labels are used; a table with a row for each cell; or one with a row for
        each sample and type and a column `n_cells`. With `type_columns`, a table of samples × types.
    {options}

    Returns
    -------
    Proportions
        Its table `types` has a row for each cell type and contrast. A positive `log2fc` means more common
        in cases, relative to the reference.

    Raises
    ------
    InputError
        If the input must be fixed, or nothing can be tested. The message names the cause and the way out.

    Examples
    --------
    >>> cells = gw.simulate.demo_cohort()
    >>> result = gw.differential_abundance(
    ...     cells, donor="donor", condition="condition", control="control", cell_type="cell_type"
    ... )
    >>> set(result.types["relative_to"])
    {'the steady types'}
    """
    question = question_of(locals())
    settings = Settings(None if reference_type is None else as_text(reference_type), fdr)
    if not condition:
        raise InputError(f"Name the column to compare by with {option('condition')}.")
    with running(threads, None, quiet), step("Comparing the shares of cell types"):
        table, question, notes = read_labels(data, question, as_tuple(type_columns), metadata)
        samples = read_samples(table, _OfLabels(**vars(question)))
        if (named := settings.reference_type) is not None and named not in samples.cell_types:
            raise not_found(named, f"a cell type ({option('reference_type')})", samples.cell_types)
        result = compare_types(samples, question, settings, notes)
    if not (result.types["status"] == TESTED).any():
        raise InputError(f"Nothing can be tested: {result.types['status'].iloc[0]}.")
    return result
