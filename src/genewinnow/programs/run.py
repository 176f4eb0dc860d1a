"""`find_programs`: which genes vary together, and which genes follow each program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from genewinnow.errors import as_text
from genewinnow.genes import match_sets, names_of
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.gene_sets import GeneSets, read_gene_sets
from genewinnow.io.sources import PathLike
from genewinnow.options import as_conditions, as_tuple
from genewinnow.programs import build
from genewinnow.programs.result import Programs
from genewinnow.programs.settings import OPTIONS, ProgramColumns, ProgramSettings
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running
from genewinnow.settings import documented


@documented(OPTIONS)
def find_programs(
    data: CellSource,
    *,
    donor: str | None = None,
    batch: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    k: int | None = None,
    fdr: float = ProgramSettings.fdr,
    condition: str | None = None,
    control: object = None,
    unpaired: bool = False,
    show: str | Sequence[str] | None = None,
    gene_sets: GeneSets | None = None,
    n_genes: int = ProgramSettings.n_genes,
    fit_cells: int = ProgramSettings.fit_cells,
    stability: bool = True,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    where: Mapping[str, Any] | str | Sequence[str] | None = None,
    seed: int = ProgramSettings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
) -> Programs:
    """Find gene programs in raw counts, and list each one's genes at a false discovery rate.

    Programs are sought among the cells of each donor and batch. With a `condition`, their activity is
    compared between groups, with donors as the replicates. Of the cells' columns, the result holds only
    those that are named here.

    Parameters
    ----------
    data : AnnData, path or list of them
        Raw counts, in memory or in a file (.h5ad, Zarr, 10x, R or a table). They are not changed.
    {options}

    Returns
    -------
    Programs
        Its table `programs` lists each program's genes, and `scores` has each cell's activity.

    Raises
    ------
    InputError
        If the input must be fixed. The message names the cause and the way out.

    Examples
    --------
    >>> cells = gw.simulate.planted_programs(600, 150, gw.simulate.Planting(n_programs=2))
    >>> found = gw.find_programs(cells, donor="donor", stability=False)
    >>> len(found.scores)
    600
    """
    settings = ProgramSettings(
        k=k, fdr=fdr, n_genes=n_genes, fit_cells=fit_cells, stability=stability, seed=seed
    )
    columns = ProgramColumns(
        donor=donor,
        batches=as_tuple(batch),
        covariates=as_tuple(covariates),
        condition=condition,
        control=None if control is None else as_text(control),
        unpaired=unpaired,
        where=as_conditions(where),
        show=as_tuple(show),
    )
    sets = read_gene_sets(gene_sets or {})
    source = open_counts(data, layer=layer, metadata=metadata, metadata_keys=as_tuple(donor))
    with running(threads, scheduler, quiet), source as counts:
        members, notes = match_sets(sets, names_of(counts))
        counts = replace(counts, notes=(*counts.notes, *notes))
        return build.find(counts, columns, settings, members, counts.maps())
