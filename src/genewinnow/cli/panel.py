"""`genewinnow panel`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from genewinnow.bulk.settings import STRATEGIES, TESTS, PanelSettings, QualitySettings, SearchSettings
from genewinnow.cli import shared
from genewinnow.cli.shared import option
from genewinnow.settings import require

CellType = Annotated[str | None, option("Reference", "The column of cell types.", metavar="COL")]
Donor = Annotated[str | None, option("Reference", "The column of donors.", metavar="COL")]
Batches = Annotated[
    list[str] | None, option("Reference", "Adjust the screen for these labels.", metavar="COL")
]
Covariates = Annotated[list[str] | None, option("Reference", "Adjust the screen for this.", metavar="COL")]
Size = Annotated[
    str | None, option("Panel", "Genes to choose; by default 60 a type, 600 or more.", metavar="N|auto")
]
Genes = Annotated[Path | None, option("Panel", "Make a panel of exactly these genes.", metavar="FILE")]


def as_size(text: str | None) -> Any:
    """A whole number or 'auto'."""
    if text is None or text == "auto":
        return text
    require(text.isdecimal(), "--size", f"'{text}'", "a whole number, or auto")
    return int(text)


def _known(text: str, metavar: str = "FILE") -> object:
    return option("Knowledge", text, metavar=metavar)


def _filter(text: str, metavar: str = "X") -> object:
    return option("Filters", text, metavar=metavar)


def _switch(text: str, name: str) -> object:
    return option("Filters", text, name)


def panel(
    counts: Annotated[
        list[Path], typer.Argument(help="Files of cells, or a table of sorted profiles.", metavar="COUNTS...")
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
    include: Annotated[Path | None, _known("Genes that must be in the panel.")] = None,
    exclude: Annotated[Path | None, _known("Genes that must not.")] = None,
    seed_genes: Annotated[Path | None, _known("Include these, and propose their neighbours.")] = None,
    gene_sets: Annotated[
        list[Path] | None, _known("Sets to annotate with: GMT or a list. Repeatable.")
    ] = None,
    cover: Annotated[int, _known("Try for this many genes of each set.", "N")] = SearchSettings.cover,
    lineage: Annotated[Path | None, _known("Each cell type's parent, under a header.", "TABLE")] = None,
    criterion: Annotated[
        str, option("Search", "Least mean variance (A), volume (D) or worst variance (E).", metavar="A|D|E")
    ] = SearchSettings.criterion,
    platform_spread: Annotated[
        float, option("Search", "Expected spread of log ratios of bulk to reference.", metavar="X")
    ] = SearchSettings.platform_spread,
    bulk_cells: Annotated[
        float, option("Search", "Cells in a bulk sample.", metavar="N")
    ] = SearchSettings.bulk_cells,
    network: Annotated[
        bool, option("Search", "Propose genes whose correlations differ by type.", "--network")
    ] = False,
    criteria: Annotated[bool, option("Scores", "Score the panel by every criterion.", "--criteria")] = False,
    validate: Annotated[
        bool, option("Scores", "Cross-validate the strategy at this size.", "--validate")
    ] = False,
    matched: Annotated[
        Path | None, option("Scores", "Validate on these bulks of the reference's donors.", metavar="TABLE")
    ] = None,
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
    keep_mitochondrial: Annotated[bool, _switch("Keep mitochondrial genes.", "--keep-mitochondrial")] = False,
    keep_ribosomal: Annotated[bool, _switch("Keep ribosomal protein genes.", "--keep-ribosomal")] = False,
    keep_sex_linked: Annotated[bool, _switch("Keep XIST and Y genes.", "--keep-sex-linked")] = False,
    drop_x_chromosome: Annotated[
        bool, _switch("Drop the genes of the X chromosome.", "--drop-x-chromosome")
    ] = False,
    layer: shared.Layer = None,
    metadata: shared.Metadata = None,
    where: shared.Where = None,
    seed: shared.Seed = PanelSettings.seed,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    no_report: shared.NoReport = False,
    quiet: shared.Quiet = False,
) -> None:
    """Choose the genes that tell cell types apart in bulk RNA-seq."""
    from genewinnow.bulk.panel.run import select_panel
    from genewinnow.io.folder import require_writable

    require_writable(output, overwrite)
    quality = QualitySettings(
        min_counts=min_counts,
        min_genes=min_genes,
        max_mitochondrial=max_mitochondrial,
        depth_mads=mads,
        distance_mads=mads,
        drop_mitochondrial=not keep_mitochondrial,
        drop_ribosomal=not keep_ribosomal,
        drop_sex_linked=not keep_sex_linked,
        drop_x_chromosome=drop_x_chromosome,
        min_detection=min_detection,
        presence=presence,
    )
    result = select_panel(
        counts,
        cell_type=cell_type,
        donor=donor,
        batch=batch,
        covariates=covariate,
        strategy=strategy,
        size=as_size(size),
        genes=genes,
        include=include,
        exclude=exclude,
        seed_genes=seed_genes,
        gene_sets=gene_sets,
        lineage=lineage,
        criteria=criteria,
        validate=validate,
        matched=matched,
        search=SearchSettings(criterion, platform_spread, bulk_cells, network, cover),
        test=test,
        fdr=fdr,
        quality=quality,
        layer=layer,
        metadata=metadata,
        where=where,
        seed=seed,
        threads=threads,
        scheduler=scheduler,
        quiet=quiet,
    )
    shared.finish(result, output, overwrite=overwrite, quiet=quiet, report=not no_report)
