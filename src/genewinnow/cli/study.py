"""`genewinnow study`."""

from __future__ import annotations

from typing import Annotated

from genewinnow.bulk.settings import StudySettings
from genewinnow.cli import shared
from genewinnow.cli.shared import option


def study(
    output: shared.Output,
    quick: Annotated[bool, option("Design", "A small design that runs in seconds.", "--quick")] = False,
    replicates: Annotated[
        int | None, option("Design", f"Of each scenario; by default {StudySettings.replicates}.", metavar="N")
    ] = None,
    seed: shared.Seed = StudySettings.seed,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    no_report: shared.NoReport = False,
    quiet: shared.Quiet = False,
) -> None:
    """Compare the strategies of `panel` on simulated genes of known classes."""
    from genewinnow.bulk.study.run import run_study
    from genewinnow.io.folder import require_writable

    require_writable(output, overwrite)
    result = run_study(
        quick=quick, replicates=replicates, seed=seed, threads=threads, scheduler=scheduler, quiet=quiet
    )
    shared.finish(result, output, overwrite=overwrite, quiet=quiet, report=not no_report)
