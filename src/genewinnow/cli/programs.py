"""`genewinnow programs`."""

from __future__ import annotations

from typing import Annotated

from genewinnow.cli import shared
from genewinnow.cli.shared import option
from genewinnow.programs.settings import ProgramSettings

Column = Annotated[
    list[str] | None, option("Cells", "Remove this column's effect. Repeatable.", metavar="COL")
]


def _count(text: str, *names: str) -> object:
    return option("Programs", text, *names, metavar="N")


def programs(
    counts: shared.CountFiles,
    output: shared.Output,
    donor: Annotated[str | None, option("Cells", "The column of donors.", metavar="COL")] = None,
    batch: Column = None,
    covariate: Column = None,
    show: Annotated[
        list[str] | None,
        option("Cells", "Keep this column in the result, to colour the map. Repeatable.", metavar="COL"),
    ] = None,
    k: Annotated[int | None, _count("Report at most this many; by default all.", "-k")] = None,
    fdr: Annotated[
        float, option("Programs", "False discovery rate of each list.", metavar="X")
    ] = ProgramSettings.fdr,
    n_genes: Annotated[int, _count("Variable genes to search; all are tested.")] = ProgramSettings.n_genes,
    fit_cells: Annotated[int, _count("Cells to fit on; all are scored.")] = ProgramSettings.fit_cells,
    no_stability: Annotated[
        bool, option("Programs", "Do not search each half anew.", "--no-stability")
    ] = False,
    condition: Annotated[
        str | None, option("Test", "Compare activity between these groups.", metavar="COL")
    ] = None,
    control: Annotated[str | None, option("Test", "The group to compare with.", metavar="LEVEL")] = None,
    unpaired: Annotated[
        bool, option("Test", "Equal donor names in two groups are two people.", "--unpaired")
    ] = False,
    gene_sets: shared.GeneSetFiles = None,
    layer: shared.Layer = None,
    metadata: shared.Metadata = None,
    where: shared.Where = None,
    seed: shared.Seed = ProgramSettings.seed,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    no_report: shared.NoReport = False,
    quiet: shared.Quiet = False,
) -> None:
    """Find gene programs, and list each one's genes at a false discovery rate."""
    from genewinnow.io.folder import require_writable
    from genewinnow.programs.run import find_programs

    require_writable(output, overwrite)
    result = find_programs(
        counts,
        donor=donor,
        batch=batch,
        covariates=covariate,
        k=k,
        fdr=fdr,
        condition=condition,
        control=control,
        unpaired=unpaired,
        show=show,
        gene_sets=gene_sets,
        n_genes=n_genes,
        fit_cells=fit_cells,
        stability=not no_stability,
        layer=layer,
        metadata=metadata,
        where=where,
        seed=seed,
        threads=threads,
        scheduler=scheduler,
        quiet=quiet,
    )
    shared.finish(result, output, overwrite=overwrite, quiet=quiet, report=not no_report)
