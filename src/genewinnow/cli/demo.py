"""`genewinnow demo`."""

from __future__ import annotations

from pathlib import Path

import typer

from genewinnow.cli import shared

_FOLDER = Path("genewinnow-demo")


def demo(
    output: shared.Output = _FOLDER,
    threads: shared.Threads = None,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Run `de` on a built-in simulated cohort, and compare the calls with the planted truth."""
    from genewinnow.api.de import differential_expression
    from genewinnow.io.folder import require_writable
    from genewinnow.simulate import demo_cohort

    overwrite = overwrite or output == _FOLDER  # the demo's own folder holds nothing of the user's
    require_writable(output, overwrite)
    cohort = demo_cohort()
    result = differential_expression(
        cohort,
        donor="donor",
        condition="condition",
        control="control",
        cell_type="cell_type",
        covariates="sex",
        batch="batch",
        threads=threads,
        quiet=quiet,
    )
    shared.finish(result, output, overwrite=overwrite, quiet=quiet)
    planted = cohort.var != 0
    true = sum(planted.loc[call.gene, call.cell_type] for call in result.calls.itertuples())
    if not quiet:
        score = (
            f"{true} of the {len(result.calls)} calls are among the {planted.sum().sum()} planted changes."
        )
        typer.echo(score, err=True)
