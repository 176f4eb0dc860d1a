"""`genewinnow panel`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from genewinnow.bulk.settings import STRATEGIES, TESTS, PanelSettings, QualitySettings
from genewinnow.cli import shared
from genewinnow.cli.shared import option

CellType = Annotated[str | None, option("Reference", "The column of cell types.", metavar="COL")]
Donor = Annotated[str | None, option("Reference", "The column of donors.", metavar="COL")]
Batches = Annotated[
    list[str] | None, option("Reference", "Adjust the screen for these labels.", metavar="COL")
]
Covariates = Annotated[list[str] | None, option("Reference", "Adjust the screen for this.", metavar="COL")]
Size = Annotated[
    int | None, option("Panel", "Genes to choose; by default 60 a type, 600 or more.", metavar="N")
]
Genes = Annotated[Path | None, option("Panel", "Make a panel of exactly these genes.", metavar="FILE")]


def _filter(text: str, metavar: str = "X") -> object:
    return option("Filters", text, metavar=metavar)


def panel(
    counts: Annotated[
        Path, typer.Argument(help="An .h5ad file, or a table of sorted profiles.", metavar="COUNTS")
    ],
    output: shared.Output,
    cell_type: CellType = None,
    donor: Donor = None,
    batch: Batches = None,
    covariate: Covariates = None,
    strategy: Annotated[
        str, option("Panel", f"One of {', '.join(STRATEGIES)}.", metavar="NAME")
    ] = PanelSettings.strategy,
    size: Size = None,
    genes: Genes = None,
    test: Annotated[str, option("Panel", f"One of {', '.join(TESTS)}.", metavar="NAME")] = PanelSettings.test,
    fdr: Annotated[
        float, option("Panel", "False discovery rate of the gate.", metavar="X")
    ] = PanelSettings.fdr,
    min_counts: Annotated[float, _filter("Drop cells with fewer counts.", "N")] = QualitySettings.min_counts,
    min_genes: Annotated[int, _filter("Drop cells with fewer genes.", "N")] = QualitySettings.min_genes,
    max_mitochondrial: Annotated[
        float, _filter("Drop cells with a larger share.")
    ] = QualitySettings.max_mitochondrial,
    mads: Annotated[float | None, _filter("Drop cells this many MADs out in depth or distance.")] = None,
    min_detection: Annotated[
        float, _filter("Share of some type's cells with the gene.")
    ] = QualitySettings.min_detection,
    presence: Annotated[
        float, _filter("Share of every type's cells with the gene.")
    ] = QualitySettings.presence,
    layer: shared.Layer = None,
    metadata: shared.Metadata = None,
    where: shared.Where = None,
    seed: shared.Seed = PanelSettings.seed,
    threads: shared.Threads = None,
    overwrite: shared.Overwrite = False,
    no_report: shared.NoReport = False,
    quiet: shared.Quiet = False,
) -> None:
    """Choose the genes that tell cell types apart in bulk RNA-seq."""
    from genewinnow.api.panel import select_panel
    from genewinnow.io.folder import require_writable

    require_writable(output, overwrite)
    quality = QualitySettings(
        min_counts, min_genes, max_mitochondrial, mads, mads, min_detection=min_detection, presence=presence
    )
    result = select_panel(
        counts,
        cell_type=cell_type,
        donor=donor,
        batch=batch,
        covariates=covariate,
        strategy=strategy,
        size=size,
        genes=genes,
        test=test,
        fdr=fdr,
        quality=quality,
        layer=layer,
        metadata=metadata,
        where=where,
        seed=seed,
        threads=threads,
        quiet=quiet,
    )
    shared.finish(result, output, overwrite=overwrite, quiet=quiet, report=not no_report)
