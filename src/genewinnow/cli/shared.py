"""Options that several commands take, and how each ends."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from genewinnow.errors import printable
from genewinnow.running.progress import show_progress, step

if TYPE_CHECKING:
    from genewinnow.loading import Result


def option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    """An option, shown under a heading of the help."""
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


CountFiles = Annotated[
    list[Path],
    typer.Argument(
        help="Raw counts: .h5ad, Zarr, 10x, R or a table; or a file a sample.", metavar="COUNTS..."
    ),
]
Output = Annotated[Path, option("Output", "The result folder.", "-o", "--output", metavar="DIR")]
Overwrite = Annotated[bool, option("Output", "Replace an older result there.", "--overwrite")]
NoReport = Annotated[bool, option("Output", "Skip report.html.", "--no-report")]
Quiet = Annotated[bool, option("Output", "Print no progress and no summary.", "--quiet", "-q")]
ExportCounts = Annotated[bool, option("Output", "Also write the counts summed by donor.", "--export-counts")]
Threads = Annotated[
    int | None, option("Running", "Threads to use; by default all cores, up to 16.", metavar="N")
]
Scheduler = Annotated[
    str | None, option("Running", "Run on this Dask cluster, or start one here.", metavar="ADDRESS|local")
]
Seed = Annotated[int, option("Running", "Seed of all random choices.", metavar="N")]
Layer = Annotated[str | None, option("Input", "Where the raw counts are: a layer, X or raw.", metavar="NAME")]
Metadata = Annotated[Path | None, option("Input", "More columns, by cell, donor or file.", metavar="TABLE")]
Where = Annotated[
    list[str] | None, option("Input", "Keep only these cells. Repeatable.", metavar="COL=VALUE")
]
Contrasts = Annotated[
    list[str] | None, option("Design", "What to test, as in 'high - low'. Repeatable.", metavar="TEXT")
]
GeneSetFiles = Annotated[
    list[Path] | None, option("Test", "Sets to mark and test: GMT or a list. Repeatable.", metavar="FILE")
]
FDR_HELP = "False discovery rate of the calls."
THRESHOLD_HELP = "Test against this fold change in place of zero."
CAP_HELP = "Largest Gamma rate, in median libraries. Moves only the published test."


def finish(
    result: Result, folder: Path, *, overwrite: bool, quiet: bool, report: bool = True, **extras: bool
) -> None:
    """Save the result, and close with its summary."""
    with show_progress(not quiet), step("Writing the result"):
        result.save(folder, overwrite=overwrite, report=report, **extras)
    if not quiet:
        typer.echo(f"\n{printable(result)}\n\nSee {folder / 'report.html' if report else folder}", err=True)
