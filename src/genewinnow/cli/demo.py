"""`genewinnow demo`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from genewinnow.cli import shared
from genewinnow.running.progress import show_progress, step

if TYPE_CHECKING:
    from genewinnow.demo import Demo

_FOLDER = Path("genewinnow-demo")


def demo(
    output: shared.Output = _FOLDER,
    threads: shared.Threads = None,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Run every analysis on a simulated tissue, and compare the answers with the planted truth."""
    from genewinnow.demo import run_demo
    from genewinnow.io.folder import require_writable

    overwrite = overwrite or output == _FOLDER  # the demo's own folder holds nothing of the user's
    require_writable(output, overwrite)
    result = run_demo(threads, quiet)
    with show_progress(not quiet), step("Writing the results"):
        result.save(output, overwrite)
    if not quiet:
        typer.echo(_summary(result, output), err=True)


def _summary(result: Demo, folder: Path) -> str:
    """Each question with its verdict and the command that repeats it, and then the reports."""
    from genewinnow.demo import BULK, CELLS, REPORTS

    cells, bulk = (shlex.quote((folder / name).as_posix()) for name in (CELLS, BULK))
    answers = {
        "Which genes differ between cases and controls?": [
            *result.judge_de(),
            f"$ genewinnow de {cells} --donor donor --condition condition --control control "
            "--cell-type cell_type --covariate sex --batch batch -o my-de",
        ],
        "Which genes make up each expression program?": [
            *result.judge_programs(),
            f"$ genewinnow programs {cells} --donor donor --covariate cell_type -o my-programs",
        ],
        "Which genes tell cell types apart, and what are the types' fractions in bulk samples?": [
            *result.judge_panel(),
            *result.judge_deconvolve(),
            f"$ genewinnow panel {cells} --cell-type cell_type --donor donor -o my-panel",
            f"$ genewinnow deconvolve {bulk} --reference my-panel -o my-deconvolve",
        ],
    }
    opening = (
        f"\nSimulated {result.cells.n_obs:,} cells of {result.cells.obs['donor'].nunique()} donors, and "
        f"{len(result.true_fractions)} bulk samples. The commands below repeat each analysis."
    )
    closing = {"Open the reports:": [f"{name:<11}{folder / file}" for name, file in REPORTS.items()]}
    sections = ("\n  ".join([title, *lines]) for title, lines in (answers | closing).items())
    return "\n\n".join([opening, *sections])
