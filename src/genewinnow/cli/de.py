"""`genewinnow de`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from genewinnow.cli import shared
from genewinnow.cli.shared import option
from genewinnow.de.settings import METHODS, FitSettings, PosteriorSettings, Settings


def _design(text: str, *names: str, metavar: str = "COL") -> object:
    return option("Design", text, *names, metavar=metavar)


def de(
    counts: shared.CountFiles,
    donor: Annotated[str, _design("The column that names each cell's donor.")],
    condition: Annotated[str, _design("The column to compare by.")],
    output: shared.Output,
    control: Annotated[
        str | None, _design("The reference; omit for a numeric condition.", metavar="LEVEL")
    ] = None,
    case: Annotated[str | None, _design("Compare only this level with the control.", metavar="LEVEL")] = None,
    cell_type: Annotated[str | None, _design("Test each of this column's cell types.")] = None,
    covariate: Annotated[list[str] | None, _design("Adjust for this column. Repeatable.")] = None,
    batch: Annotated[list[str] | None, _design("Adjust for this column, read as labels. Repeatable.")] = None,
    sample: Annotated[str | None, _design("Keep a donor's samples apart; otherwise they are pooled.")] = None,
    unpaired: Annotated[
        bool, option("Design", "Equal names in two groups are two donors.", "--unpaired")
    ] = False,
    formula: Annotated[str | None, _design("The model, as in '~ condition * sex'.", metavar="TEXT")] = None,
    contrast: shared.Contrasts = None,
    method: Annotated[str, option("Test", f"One of {', '.join(METHODS)}.", metavar="NAME")] = Settings.method,
    fdr: Annotated[float, option("Test", shared.FDR_HELP, metavar="X")] = Settings.fdr,
    min_log2fc: Annotated[float, option("Test", shared.THRESHOLD_HELP, metavar="X")] = Settings.min_log2fc,
    control_genes: Annotated[
        Path | None, option("Test", "Take sizes from these unchanged genes alone.", metavar="FILE")
    ] = None,
    gene_sets: shared.GeneSetFiles = None,
    shuffles: Annotated[
        int | None, option("Test", "Reruns on shuffled labels; 10, or 4 for pseudobulk.", metavar="N")
    ] = None,
    no_checks: Annotated[bool, option("Test", "Skip shuffles and the other checks.", "--no-checks")] = False,
    k: Annotated[int | None, option("Fit", "The rank; by default from the data.", "-k", metavar="N")] = None,
    cap: Annotated[float, option("Fit", shared.CAP_HELP, metavar="X|inf")] = PosteriorSettings.cap,
    tolerance: Annotated[
        float, option("Fit", "Stop at this fall per step.", metavar="X")
    ] = FitSettings.tolerance,
    max_cells: Annotated[
        int, option("Fit", "Fit on at most this many cells.", metavar="N")
    ] = FitSettings.max_cells,
    summed: Annotated[
        bool, option("Input", "Rows are samples: pseudobulk, or a bulk table with --metadata.", "--summed")
    ] = False,
    layer: shared.Layer = None,
    metadata: shared.Metadata = None,
    where: shared.Where = None,
    seed: shared.Seed = Settings.seed,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    no_report: shared.NoReport = False,
    export_counts: shared.ExportCounts = False,
    quiet: shared.Quiet = False,
) -> None:
    """Find the genes that differ between groups of donors."""
    from genewinnow.de.run import differential_expression
    from genewinnow.io.folder import checkpoint_folder, clear_checkpoints, require_writable

    require_writable(output, overwrite)
    checkpoints = checkpoint_folder(output)
    result = differential_expression(
        counts,
        donor=donor,
        condition=condition,
        control=control,
        case=case,
        cell_type=cell_type,
        covariates=covariate,
        batch=batch,
        sample=sample,
        unpaired=unpaired,
        formula=formula,
        contrast=contrast,
        summed=summed,
        method=method,
        cap=cap,
        fdr=fdr,
        min_log2fc=min_log2fc,
        control_genes=control_genes,
        gene_sets=gene_sets,
        checks=not no_checks,
        shuffles=shuffles,
        layer=layer,
        metadata=metadata,
        where=where,
        seed=seed,
        threads=threads,
        scheduler=scheduler,
        quiet=quiet,
        checkpoints=checkpoints,
        fit=FitSettings(k=k, tolerance=tolerance, max_cells=max_cells),
    )
    shared.finish(
        result, output, overwrite=overwrite, quiet=quiet, report=not no_report, counts=export_counts
    )
    clear_checkpoints(checkpoints)
