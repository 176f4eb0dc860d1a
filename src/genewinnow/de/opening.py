"""Opening the counts of `de`, as cells or as summed rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pandas as pd

from genewinnow.counts.counts import Counts
from genewinnow.design.question import Question
from genewinnow.design.summed import not_cells
from genewinnow.errors import InputError
from genewinnow.io.cells import open_counts
from genewinnow.io.sources import PathLike
from genewinnow.io.summed import is_bulk_table, open_summed


@contextmanager
def open_rows(
    data: Any, question: Question, layer: str | None, metadata: pd.DataFrame | PathLike | None
) -> Iterator[Counts]:
    """The counts. A bulk table that fails as cells gets the error that names --summed, not its symptom."""
    options: dict[str, Any] = {"layer": layer, "metadata": metadata, "metadata_keys": question.units}
    if question.summed:
        yield open_summed(data, **options)
        return
    with ExitStack() as stack:
        try:
            counts = stack.enter_context(open_counts(data, **options))
        except InputError as error:
            if is_bulk_table(data):
                raise not_cells() from error
            raise
        if counts.obs.columns.empty and is_bulk_table(data):
            raise not_cells()
        yield counts
