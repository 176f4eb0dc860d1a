"""`select_panel`: which genes tell cell types apart."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from genewinnow.bulk.panel import build
from genewinnow.bulk.panel.knowledge import GeneList, Named, read_matched
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.search.select import Request, make_panel
from genewinnow.bulk.settings import PanelSettings, QualitySettings, ReferenceColumns, SearchSettings
from genewinnow.errors import InputError
from genewinnow.genes import describe_list
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.gene_sets import GeneSets, read_gene_list
from genewinnow.io.lineage import Lineage
from genewinnow.io.profiles import NAMED_TYPE, PROFILE, profiles_as_counts, sort_out
from genewinnow.io.sources import PathLike, require_present
from genewinnow.options import Names, Where, as_conditions, as_tuple
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running

if TYPE_CHECKING:
    pass


def select_panel(
    data: CellSource | pd.DataFrame,
    *,
    cell_type: str | None = None,
    donor: str | None = None,
    batch: Names = None,
    covariates: Names = None,
    strategy: str = PanelSettings.strategy,
    size: int | Literal["auto"] | None = None,
    genes: GeneList = None,
    include: GeneList = None,
    exclude: GeneList = None,
    seed_genes: GeneList = None,
    gene_sets: GeneSets | None = None,
    lineage: Lineage | None = None,
    criteria: bool = False,
    validate: bool = False,
    matched: pd.DataFrame | PathLike | None = None,
    search: SearchSettings | None = None,
    test: str = PanelSettings.test,
    fdr: float = PanelSettings.fdr,
    quality: QualitySettings | None = None,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    where: Where = None,
    seed: int = PanelSettings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
) -> Panel:
    """Screen a labelled reference's genes, and choose a panel for `deconvolve`.

    `data` holds single cells (an AnnData, a path or a list) whose `obs` has the column `cell_type`, or
    purified bulk profiles (a table of genes × profiles). With `donor`, donors are the replicates of
    the test. `genes` makes a panel of exactly those genes. `quality` holds the filters of tier (i).
    `size="auto"` chooses the size by nested cross-validation, and `search` holds the settings of
    the searches; see `docs/panel-strategies.md`. The other options are those of `genewinnow panel --help`.

    Raises `InputError` for input that must be fixed.
    """
    settings = PanelSettings(
        strategy,
        None if size == "auto" else size,
        test,
        fdr,
        seed=seed,
        quality=quality or QualitySettings(),
        search=search or SearchSettings(),
        auto_size=size == "auto",
    )
    given = None if genes is None else read_gene_list(genes)
    named = Named.read(include, exclude, seed_genes, gene_sets, lineage)
    named.require_used(settings, given is not None, validate)
    if matched is not None and not (validate or settings.auto_size):
        raise InputError("--matched serves only the cross-validation. Add --size auto or --validate.")
    require_present(data)
    is_sorted, given_as = sort_out(data, metadata)
    if is_sorted:
        _require_suited_to_profiles(bool(layer or batch or covariates), test, cell_type, donor, metadata)
        donor = donor or PROFILE
        source: Any = nullcontext(profiles_as_counts(given_as, metadata))
    elif cell_type is None:
        raise InputError("Say with --cell-type which column of the reference holds the cell types.")
    else:
        source = open_counts(given_as, layer=layer, metadata=metadata, metadata_keys=as_tuple(donor))
    columns = ReferenceColumns(
        cell_type or NAMED_TYPE, donor, as_tuple(batch), as_tuple(covariates), as_conditions(where)
    )
    with running(threads, scheduler, quiet), source as counts:
        screened = build.screen_reference(counts, columns, settings, is_sorted)
        knowledge, notes = named.located(screened)
        chosen = None if given is None else build.given_panel(screened, given)
        notes = [*counts.notes, *describe_list(given or [], screened.names, "--genes"), *notes]
        request = Request(
            chosen,
            knowledge,
            None if matched is None else read_matched(matched, screened),
            criteria,
            validate,
        )
        return Panel(
            **vars(make_panel(replace(counts, notes=tuple(notes)), screened, columns, settings, request))
        )


def _require_suited_to_profiles(
    is_for_cells: bool, test: str, cell_type: str | None, donor: str | None, metadata: object
) -> None:
    if is_for_cells or test != PanelSettings.test:
        raise InputError("Sorted profiles take no --layer, --batch, --covariate or --test. Leave it out.")
    if metadata is None and (cell_type or donor):
        raise InputError(
            "A table of sorted profiles has no column for --cell-type or --donor to name. Give a sheet "
            "with --metadata, or leave both out and name replicates like 'B_1' and 'B_2'."
        )
    if metadata is not None and cell_type is None:
        raise InputError("Say with --cell-type which column of the sheet holds the cell types.")
