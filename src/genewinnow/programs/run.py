"""`find_programs`: which genes vary together, and which genes follow each program."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from genewinnow.errors import as_text
from genewinnow.genes import match_sets, names_of
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.gene_sets import GeneSets, read_gene_sets
from genewinnow.io.sources import PathLike
from genewinnow.options import Names, Where, as_conditions, as_tuple
from genewinnow.programs import build
from genewinnow.programs.result import Programs
from genewinnow.programs.settings import ProgramColumns, ProgramSettings
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running

if TYPE_CHECKING:
    pass


def find_programs(
    data: CellSource,
    *,
    donor: str | None = None,
    batch: Names = None,
    covariates: Names = None,
    k: int | None = None,
    fdr: float = ProgramSettings.fdr,
    condition: str | None = None,
    control: object = None,
    unpaired: bool = False,
    show: Names = None,
    gene_sets: GeneSets | None = None,
    n_genes: int = ProgramSettings.n_genes,
    fit_cells: int = ProgramSettings.fit_cells,
    stability: bool = True,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    where: Where = None,
    seed: int = ProgramSettings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
) -> Programs:
    """Find gene programs in raw counts, and list each one's genes at the false discovery rate `fdr`.

    Programs are sought among the cells of each `donor` and `batch`, so differences between those make
    none. `k` is an upper limit on their number. With `condition`, their activity is compared with that
    under `control`, with donors as the replicates. The result holds only the columns of `obs` that are
    named here; `show` adds columns that just colour the map and group the plots. The other options are
    those of `genewinnow programs --help`.

    Raises `InputError` for input that must be fixed.
    """
    settings = ProgramSettings(k, fdr, n_genes, fit_cells, stability, seed)
    level = None if control is None else as_text(control)
    columns = ProgramColumns(
        donor,
        as_tuple(batch),
        as_tuple(covariates),
        condition,
        level,
        unpaired,
        as_conditions(where),
        as_tuple(show),
    )
    sets = read_gene_sets(gene_sets or {})
    source = open_counts(data, layer=layer, metadata=metadata, metadata_keys=as_tuple(donor))
    with running(threads, scheduler, quiet), source as counts:
        members, notes = match_sets(sets, names_of(counts))
        counts = replace(counts, notes=(*counts.notes, *notes))
        return Programs(**vars(build.find(counts, columns, settings, members, counts.maps())))
