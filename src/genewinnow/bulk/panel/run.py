"""`select_panel`: which genes tell cell types apart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from genewinnow.bulk.mixture.calibrate import calibrate, require_pair
from genewinnow.bulk.panel import build
from genewinnow.bulk.panel.knowledge import GivenLists, read_matched, require_possible
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.panel.tabulate import describe_panel
from genewinnow.bulk.search import validation
from genewinnow.bulk.search.pool import Choice, Pool
from genewinnow.bulk.search.strategies import choose_genes
from genewinnow.bulk.settings import (
    PANEL_OPTIONS,
    PanelSettings,
    QualitySettings,
    ReferenceColumns,
    SearchSettings,
    StrategyName,
    TestName,
)
from genewinnow.errors import InputError, option
from genewinnow.genes import describe_list
from genewinnow.io.bulk import BulkSource
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.gene_sets import GeneSets, read_gene_list
from genewinnow.io.metadata import Lineage
from genewinnow.io.profiles import NAMED_TYPE, PROFILE, names_types, profiles_as_counts, sort_out
from genewinnow.io.sources import PathLike, require_present
from genewinnow.options import as_conditions, as_tuple
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running
from genewinnow.running.progress import step
from genewinnow.settings import changed, documented


@documented(PANEL_OPTIONS)
def select_panel(
    data: CellSource | pd.DataFrame,
    *,
    cell_type: str | None = None,
    donor: str | None = None,
    batch: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    exact_labels: bool = False,
    strategy: StrategyName = PanelSettings.strategy,
    size: int | Literal["auto"] | None = None,
    genes: PathLike | Iterable[str] | None = None,
    include: PathLike | Iterable[str] | None = None,
    exclude: PathLike | Iterable[str] | None = None,
    seed_genes: PathLike | Iterable[str] | None = None,
    gene_sets: GeneSets | None = None,
    lineage: Lineage | None = None,
    criteria: bool = False,
    validate: bool = False,
    matched: pd.DataFrame | PathLike | None = None,
    calibration: Sequence[BulkSource] | None = None,
    cover: int | None = None,
    criterion: Literal["A", "D", "E"] | None = None,
    platform_spread: float | None = None,
    bulk_cells: float | None = None,
    network: bool | None = None,
    search: SearchSettings | None = None,
    test: TestName = PanelSettings.test,
    fdr: float = PanelSettings.fdr,
    min_counts: float | None = None,
    min_genes: int | None = None,
    max_mitochondrial: float | None = None,
    mads: float | None = None,
    min_detection: float | None = None,
    presence: float | None = None,
    protein_coding: bool | None = None,
    max_cpm: float | None = None,
    keep_mitochondrial: bool = False,
    keep_ribosomal: bool = False,
    keep_sex_linked: bool = False,
    drop_x_chromosome: bool | None = None,
    quality: QualitySettings | None = None,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    where: Mapping[str, Any] | str | Sequence[str] | None = None,
    seed: int = PanelSettings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
) -> Panel:
    """Screen a labelled reference's genes, and choose a panel for `deconvolve`.

    Parameters
    ----------
    data : AnnData, DataFrame, path or list of them
        Raw counts of single cells with a column `cell_type`, or a table of genes × purified bulk
        profiles. They are not changed.
    {options}
    search : SearchSettings, optional
        All the settings of the searches. A keyword of the same name overrules it.
    quality : QualitySettings, optional
        All the filters of cells and genes. The keywords above overrule it.

    Returns
    -------
    Panel
        Its table `genes` says of each gene whether it was chosen, or why not, and `signature` holds the
        chosen genes' expression in each type. `order` lists them with backups, and `stable_genes` has
        genes for normalising.

    Raises
    ------
    InputError
        If the input must be fixed. The message names the cause and the way out.

    Examples
    --------
    >>> cells = gw.simulate.Tissue.draw(n_types=3, n_genes=300).cells()
    >>> panel = gw.select_panel(cells, cell_type="cell_type", donor="donor", size=30)
    >>> panel.signature.shape
    (30, 3)
    """
    settings = PanelSettings(
        strategy=strategy,
        size=None if size == "auto" else size,
        auto_size=size == "auto",
        test=test,
        fdr=fdr,
        seed=seed,
        quality=quality or QualitySettings(),
        search=search or SearchSettings(),
    )
    quality = changed(
        settings.quality,
        min_counts=min_counts,
        min_genes=min_genes,
        max_mitochondrial=max_mitochondrial,
        depth_mads=mads,
        distance_mads=mads,
        min_detection=min_detection,
        presence=presence,
        protein_coding=protein_coding,
        max_cpm=max_cpm,
        drop_mitochondrial=False if keep_mitochondrial else None,
        drop_ribosomal=False if keep_ribosomal else None,
        drop_sex_linked=False if keep_sex_linked else None,
        drop_x_chromosome=drop_x_chromosome,
    )
    search = changed(
        settings.search,
        cover=cover,
        criterion=criterion,
        platform_spread=platform_spread,
        bulk_cells=bulk_cells,
        network=network,
    )
    settings = replace(settings, quality=quality, search=search)
    given = None if genes is None else read_gene_list(genes)
    lists = GivenLists.read(include, exclude, seed_genes, gene_sets, lineage)
    lists.require_used(settings, given is not None, validate)
    if matched is not None and not (validate or settings.auto_size):
        raise InputError(
            f"{option('matched')} serves only the cross-validation. "
            f"Add {option('size', 'auto')} or {option('validate', True)}."
        )
    if calibration is not None:
        require_pair(calibration)
    require_present(data)
    is_sorted, given_as = sort_out(data, metadata)
    if is_sorted:
        _require_suited_to_profiles(bool(layer or batch or covariates), test, cell_type, donor, metadata)
        donor = donor or PROFILE
        source: Any = nullcontext(profiles_as_counts(given_as, metadata))
    elif cell_type is None and not names_types(given_as):
        raise InputError(
            f"Say with {option('cell_type')} which column of the reference holds the cell types."
        )
    else:
        source = open_counts(
            given_as, layer=layer, metadata=metadata, metadata_keys=as_tuple(donor), groups=as_tuple(batch)
        )
    columns = ReferenceColumns(
        cell_type or NAMED_TYPE,
        donor,
        as_tuple(batch),
        as_tuple(covariates),
        as_conditions(where),
        exact_labels,
    )
    with running(threads, scheduler, quiet), source as counts:
        validates = validate or settings.auto_size
        screened = build.screen_reference(counts, columns, settings, is_sorted, will_hold_out=validates)
        knowledge, notes = lists.located(screened)
        chosen = None if given is None else build.given_panel(screened, given)
        notes = [*counts.notes, *describe_list(given or [], screened.names, option("genes")), *notes]
        counts = replace(counts, notes=tuple(notes))
        bulks = None if matched is None else read_matched(matched, screened)
        pool = Pool(screened, settings, knowledge)
        n_genes = settings.size_for(len(screened.reference.types))
        require_possible(pool, n_genes, validate)
        validated = None
        if validates:
            validated = validation.validate(counts, columns, pool, n_genes, bulks)
            n_genes = validated.size
        with step("Choosing the panel"):
            choice = (
                choose_genes(pool, strategy, n_genes) if chosen is None else Choice(chosen, is_given=True)
            )
        if validated:
            choice = validated.settle(choice)
        # The plain strategies are scored only on request, which keeps them quick.
        panel = describe_panel(
            counts, columns, pool, choice, validated, criteria or settings.method.is_search
        )
    return panel if calibration is None else calibrate(panel, calibration)


def _require_suited_to_profiles(
    is_for_cells: bool, test: str, cell_type: str | None, donor: str | None, metadata: object
) -> None:
    if is_for_cells or test != PanelSettings.test:
        raise InputError(
            f"Sorted profiles take no {option('layer')}, {option('batch')}, {option('covariates')} or "
            f"{option('test')}. Leave it out."
        )
    if metadata is None and (cell_type or donor):
        raise InputError(
            f"A table of sorted profiles has no column for {option('cell_type')} or {option('donor')} to "
            f"name. Give a sheet with {option('metadata')}, or leave both out and name replicates like "
            "'B_1' and 'B_2'."
        )
    if metadata is not None and cell_type is None:
        raise InputError(f"Say with {option('cell_type')} which column of the sheet holds the cell types.")
