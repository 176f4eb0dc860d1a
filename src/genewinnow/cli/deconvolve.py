"""`genewinnow deconvolve`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from genewinnow.bulk.settings import SOLVERS, MixtureSettings
from genewinnow.cli import panel, shared
from genewinnow.cli.shared import option


def deconvolve(
    bulk: Annotated[list[Path], typer.Argument(help="Tables of genes by samples.", metavar="BULK...")],
    reference: Annotated[
        list[Path],
        option("Reference", "Cells (repeatable), sorted profiles, or a panel's folder.", metavar="PATH"),
    ],
    output: shared.Output,
    cell_type: panel.CellType = None,
    donor: panel.Donor = None,
    batch: panel.Batches = None,
    covariate: panel.Covariates = None,
    size: panel.Size = None,
    genes: panel.Genes = None,
    units: Annotated[
        str | None, option("Fit", "By default told from the values.", metavar="counts|tpm")
    ] = None,
    solver: Annotated[
        str, option("Fit", f"One of {', '.join(SOLVERS)}.", metavar="NAME")
    ] = MixtureSettings.solver,
    no_unknown: Annotated[bool, option("Fit", "Take the reference to be complete.", "--no-unknown")] = False,
    range_filter: Annotated[
        bool, option("Fit", "Drop genes outside the types' range.", "--range-filter")
    ] = False,
    matched: Annotated[
        Path | None, option("Fit", "Bulks of the reference's donors.", metavar="TABLE")
    ] = None,
    samples: Annotated[
        Path | None, option("Groups", "A sheet with a row for each sample.", metavar="TABLE")
    ] = None,
    condition: Annotated[str | None, option("Groups", "Its column to compare by.", metavar="COL")] = None,
    control: Annotated[str | None, option("Groups", "The reference group.", metavar="LEVEL")] = None,
    layer: shared.Layer = None,
    metadata: shared.Metadata = None,
    where: shared.Where = None,
    seed: shared.Seed = MixtureSettings.seed,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    no_report: shared.NoReport = False,
    quiet: shared.Quiet = False,
) -> None:
    """Estimate the fractions of cell types in bulk RNA-seq samples."""
    from genewinnow.bulk.mixture.run import deconvolve as estimate
    from genewinnow.io.folder import require_writable

    require_writable(output, overwrite)
    result = estimate(
        bulk,
        reference,
        units=units,
        solver=solver,
        unknown=not no_unknown,
        range_filter=range_filter,
        matched=matched,
        samples=samples,
        condition=condition,
        control=control,
        seed=seed,
        threads=threads,
        scheduler=scheduler,
        quiet=quiet,
        cell_type=cell_type,
        donor=donor,
        batch=batch or None,
        covariates=covariate or None,
        size=panel.as_size(size),
        genes=genes,
        layer=layer,
        metadata=metadata,
        where=where or None,
    )
    shared.finish(result, output, overwrite=overwrite, quiet=quiet, report=not no_report)
