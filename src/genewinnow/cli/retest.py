"""`genewinnow retest`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from genewinnow.cli import shared
from genewinnow.cli.shared import option
from genewinnow.errors import InputError


def retest(
    result: Annotated[Path, typer.Argument(help="A result folder of `de`.", metavar="RESULT")],
    output: shared.Output,
    contrast: shared.Contrasts = None,
    fdr: Annotated[float | None, option("Test", shared.FDR_HELP, metavar="X")] = None,
    min_log2fc: Annotated[float | None, option("Test", shared.THRESHOLD_HELP, metavar="X")] = None,
    gene_sets: shared.GeneSetFiles = None,
    cap: Annotated[float | None, option("Test", shared.CAP_HELP, metavar="X|inf")] = None,
    counts: Annotated[
        list[Path] | None, option("Input", "The same cells, for a new --cap. Repeatable.", metavar="FILE")
    ] = None,
    metadata: Annotated[
        Path | None, option("Input", "The table that listed them, if any.", metavar="TABLE")
    ] = None,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    no_report: shared.NoReport = False,
    export_counts: shared.ExportCounts = False,
    quiet: shared.Quiet = False,
) -> None:
    """Test a saved result of `de` at another FDR, contrast, threshold or cap, with no refit."""
    from genewinnow.de.result import DEResult
    from genewinnow.io.folder import require_writable
    from genewinnow.loading import load

    require_writable(output, overwrite)
    if not isinstance(saved := load(result), DEResult):
        raise InputError(f"'{result}' is not a result of `de`, and only those can be retested.")
    again = saved.retest(
        counts or None,
        fdr=fdr,
        contrast=contrast,
        min_log2fc=min_log2fc,
        cap=cap,
        gene_sets=gene_sets,
        metadata=metadata,
        threads=threads,
        scheduler=scheduler,
        quiet=quiet,
    )
    shared.finish(again, output, overwrite=overwrite, quiet=quiet, report=not no_report, counts=export_counts)
