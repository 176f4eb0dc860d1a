"""`differential_expression`: which genes differ between groups of donors."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.counts.counts import Counts
from genewinnow.de import prepare
from genewinnow.de.findings import CellType, Tables
from genewinnow.de.opening import open_rows
from genewinnow.de.result import DEResult, assemble
from genewinnow.de.settings import CohortLimits, FitSettings, PosteriorSettings, Settings, method_for
from genewinnow.de.tabulate import test_cell_type
from genewinnow.design.question import Question
from genewinnow.errors import as_text
from genewinnow.genes import match_sets, names_of
from genewinnow.io.cells import CellSource
from genewinnow.io.folder import checkpointed
from genewinnow.io.gene_sets import GeneSets, read_gene_list, read_gene_sets
from genewinnow.io.sources import PathLike
from genewinnow.options import Names, Where, as_conditions, as_tuple
from genewinnow.running.cluster import Scheduler, side_by_side
from genewinnow.running.context import running
from genewinnow.running.progress import announce, step


def differential_expression(
    data: CellSource | pd.DataFrame,
    *,
    donor: str,
    condition: str,
    control: object = None,
    case: object = None,
    cell_type: str | None = None,
    covariates: Names = None,
    batch: Names = None,
    sample: str | None = None,
    unpaired: bool = False,
    formula: str | None = None,
    contrast: Names = None,
    summed: bool = False,
    method: str = Settings.method,
    k: int | None = None,
    cap: float | None = None,
    fdr: float = Settings.fdr,
    min_log2fc: float = Settings.min_log2fc,
    control_genes: PathLike | Iterable[str] | None = None,
    gene_sets: GeneSets | None = None,
    checks: bool = Settings.checks,
    shuffles: int | None = None,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    where: Where = None,
    seed: int = Settings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
    checkpoints: PathLike | None = None,
    limits: CohortLimits | None = None,
    fit: FitSettings | None = None,
    posterior: PosteriorSettings | None = None,
) -> DEResult:
    """Test every gene for a difference between conditions, with donors as the replicates.

    `data` is an AnnData, a path or a list of them, and is not changed. `donor`, `condition`,
    `cell_type`, `sample`, `covariates` and `batch` name columns of its `obs`. `control` is the
    reference level; leave it out for a continuous condition. The other options are those of
    `genewinnow de --help`. Finished cell types are kept in the folder `checkpoints`, if given,
    and a rerun starts from them. `limits`, `fit` and `posterior` hold the rarely changed settings.

    With `summed`, a row of `data` is a sample, or a sample's cell type: pseudobulk or bulk counts.
    `data` may then also be a bulk table of genes × samples, as a DataFrame or a file, with its sample
    sheet in `metadata`. A column `n_cells` is used if there is one. `control_genes` are genes known not
    to change, as names or a file of them; the samples' sizes then come from these alone.

    Raises `InputError` for input that must be fixed.
    """
    question = Question(
        donor=donor,
        condition=condition,
        control=None if control is None else as_text(control),
        case=None if case is None else as_text(case),
        cell_type=cell_type,
        covariates=as_tuple(covariates),
        batches=as_tuple(batch),
        sample=sample,
        unpaired=unpaired,
        formula=formula,
        contrasts=as_tuple(contrast),
        where=as_conditions(where),
        summed=bool(summed),
    )
    fit, posterior = fit or FitSettings(), posterior or PosteriorSettings()
    settings = Settings(
        method=method_for(method, question.summed),
        fdr=fdr,
        min_log2fc=min_log2fc,
        shuffles=shuffles,
        checks=checks,
        seed=seed,
        limits=limits or CohortLimits(),
        fit=fit if k is None else replace(fit, k=k),
        posterior=posterior if cap is None else replace(posterior, cap=float(cap)),
        control_genes=None if control_genes is None else as_tuple(read_gene_list(control_genes)),
    )
    sets = read_gene_sets(gene_sets or {})
    with (
        running(threads, scheduler, quiet),
        open_rows(data, question, layer, metadata) as counts,
    ):
        folder = None if checkpoints is None else Path(checkpoints)
        members, notes = match_sets(sets, names_of(counts))
        return analyse(replace(counts, notes=(*counts.notes, *notes)), question, settings, members, folder)


@dataclass(frozen=True)
class _Finished:
    entry: CellType
    tables: Tables


def analyse(
    counts: Counts,
    question: Question,
    settings: Settings,
    gene_sets: dict[str, Ints],
    checkpoints: Path | None,
) -> DEResult:
    """Survey the study, then fit and test each cell type."""
    surveyed = prepare.survey(counts, question, settings)
    planned = [prepare.plan_cell_type(surveyed, name, settings) for name in surveyed.layout.study.cell_types]
    prepare.require_any_testable(planned)

    one_at_a_time = threading.Lock()  # tests run here, each on all threads

    def finish(entry: CellType) -> _Finished:
        entry = prepare.fit_cell_type(counts, surveyed, entry, settings)
        with one_at_a_time, step("Testing genes"):
            return _Finished(
                entry, test_cell_type(surveyed.census, entry, surveyed.contrasts, gene_sets, settings)
            )

    run = _describe_run(surveyed, settings, gene_sets) if checkpoints else b""

    def finish_or_resume(numbered: tuple[int, CellType]) -> _Finished:
        number, entry = numbered
        digest = hashlib.sha256(run + entry.name.encode()).hexdigest()[:32]
        path = checkpoints / f"checkpoint-{digest}.npz" if checkpoints and len(planned) > 1 else None
        with step(f"Cell type {number} of {len(planned)}: {entry.name}"):
            done, was_kept = checkpointed(_Finished, path, partial(finish, entry))
        if was_kept:
            announce(f"Resumed '{entry.name}' from its checkpoint.")
        return done

    finished = side_by_side(finish_or_resume, list(enumerate(planned, start=1)))
    entries, tables = [done.entry for done in finished], [done.tables for done in finished]
    return assemble(surveyed.question, settings, surveyed.census, entries, tables, gene_sets)


def _describe_run(surveyed: prepare.Survey, settings: Settings, gene_sets: dict[str, Ints]) -> bytes:
    """A digest of all that a cell type's result depends on, so that no stale checkpoint is used."""
    census, study = surveyed.census, surveyed.layout.study
    sets = {name: genes.tolist() for name, genes in gene_sets.items()}
    parts = (
        version("genewinnow"),
        surveyed.question,
        settings,
        census.fingerprint,
        census.genes,
        census.columns.names,
        sets,
        None if surveyed.is_control is None else surveyed.is_control.tolist(),
    )
    digest = hashlib.sha256(repr(parts).encode())
    for table in (census.rows, study.variables, *map(pd.Series, study.adjustments.values())):
        digest.update(pd.util.hash_pandas_object(table).to_numpy().tobytes())
    return digest.digest()
