"""`differential_expression`: which genes differ between groups of donors."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from threading import Event
from typing import Any

import pandas as pd

from genewinnow.counts.counts import Counts
from genewinnow.de import prepare
from genewinnow.de.assemble import assemble
from genewinnow.de.pathways import SetMatrix
from genewinnow.de.result import CellType, DEResult
from genewinnow.de.settings import (
    OPTIONS,
    CohortLimits,
    FitSettings,
    MethodName,
    PosteriorSettings,
    Settings,
    method_for,
)
from genewinnow.de.testing import TypeTables, most_at_once, test_cell_type
from genewinnow.design.asking import question_of
from genewinnow.design.question import Question
from genewinnow.design.summed import not_cells
from genewinnow.errors import InputError
from genewinnow.genes import GeneSet, match_weighted_sets, names_of
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.folder import checkpointed
from genewinnow.io.gene_sets import GeneSets, read_gene_list, read_gene_sets
from genewinnow.io.sources import PathLike
from genewinnow.io.summed import is_bulk_table, open_summed
from genewinnow.options import as_tuple
from genewinnow.proportions.settings import Settings as ProportionSettings
from genewinnow.proportions.tabulate import compare_types
from genewinnow.running.cluster import Scheduler, for_workers, side_by_side
from genewinnow.running.context import running
from genewinnow.running.progress import announce, step
from genewinnow.settings import changed, documented


@documented(OPTIONS)
def differential_expression(
    data: CellSource | pd.DataFrame,
    *,
    donor: str,
    condition: str,
    control: object = None,
    case: object = None,
    cell_type: str | None = None,
    covariates: str | Sequence[str] | None = None,
    batch: str | Sequence[str] | None = None,
    sample: str | None = None,
    unpaired: bool = False,
    paired: bool = False,
    exact_labels: bool = False,
    formula: str | None = None,
    contrast: str | Sequence[str] | None = None,
    summed: bool = False,
    method: MethodName = Settings.method,
    k: int | None = None,
    cap: float | None = None,
    tolerance: float | None = None,
    max_cells: int | None = None,
    fdr: float = Settings.fdr,
    min_log2fc: float = Settings.min_log2fc,
    control_genes: PathLike | Iterable[str] | None = None,
    gene_sets: GeneSets | None = None,
    checks: bool = Settings.checks,
    shuffles: int | None = None,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    where: Mapping[str, Any] | str | Sequence[str] | None = None,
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

    Parameters
    ----------
    data : AnnData, path or list of them
        Raw counts, in memory or in a file (.h5ad, Zarr, 10x, R or a table). They are not changed.
        With `summed`, a row is a sample, or a sample's cell type, and a column `n_cells` is used if there
        is one. `data` may then also be a bulk table of genes × samples, with its sheet in `metadata`.
    {options}
    checkpoints : path, optional
        A folder that keeps each finished cell type, so that a rerun starts from them.
    limits : CohortLimits, optional
        The least that a cell type, a donor or a gene needs in order to be tested.
    fit : FitSettings, optional
        All the settings of the fit. `k`, `tolerance` and `max_cells` overrule it.
    posterior : PosteriorSettings, optional
        All the settings of the published test. `cap` overrules it.

    Returns
    -------
    DEResult
        Its table `genes` has a row for each gene, cell type and contrast. A positive `log2fc` means
        higher in cases.

    Raises
    ------
    InputError
        If the input must be fixed. The message names the cause and the way out.

    Examples
    --------
    >>> cells = gw.simulate.case_control(n_cells=30, biology=gw.simulate.Biology(n_genes=200))
    >>> result = gw.differential_expression(
    ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
    ... )
    >>> result.genes[["gene", "log2fc", "padj"]].shape
    (200, 3)
    """
    question = question_of(locals())
    settings = Settings(
        method=method_for(method, question.summed),
        fdr=fdr,
        min_log2fc=min_log2fc,
        shuffles=shuffles,
        checks=checks,
        seed=seed,
        limits=limits or CohortLimits(),
        fit=changed(fit or FitSettings(), k=k, tolerance=tolerance, max_cells=max_cells),
        posterior=changed(posterior or PosteriorSettings(), cap=None if cap is None else float(cap)),
        control_genes=None if control_genes is None else as_tuple(read_gene_list(control_genes)),
    )
    sets = read_gene_sets(gene_sets)
    with (
        running(threads, scheduler, quiet),
        open_rows(data, question, layer, metadata) as counts,
    ):
        folder = None if checkpoints is None else Path(checkpoints)
        members, notes = match_weighted_sets(sets, names_of(counts))
        notes += sets.notes
        return analyse(replace(counts, notes=(*counts.notes, *notes)), question, settings, members, folder)


@dataclass(frozen=True)
class _Finished:
    entry: CellType
    tables: TypeTables


_Stages = Callable[[CellType], _Finished]


def analyse(
    counts: Counts,
    question: Question,
    settings: Settings,
    gene_sets: dict[str, GeneSet],
    checkpoints: Path | None,
) -> DEResult:
    """Read the design and sum the cells, then fit and test each cell type."""
    prepared = prepare.survey(counts, question, settings)
    if prepared.census.columns.is_screen:  # it is tested from its sums
        settings = replace(settings, method=method_for(settings.method, summed=True))
    planned = [prepare.plan_cell_type(prepared, name, settings) for name in prepared.layout.cell_types]
    prepared = prepared.after_planning()
    prepare.require_any_testable(planned)

    sets = SetMatrix.of(gene_sets, prepared.census.names)
    test = for_workers(
        partial(
            test_cell_type, prepared.census, contrasts=prepared.contrasts, gene_sets=sets, settings=settings
        )
    )

    def fit_and_test(entry: CellType) -> _Finished:
        entry = prepare.fit_cell_type(counts, prepared, entry, settings)
        with step("Testing genes"):
            return _Finished(entry, test(entry))

    stages: _Stages = fit_and_test
    if checkpoints and len(planned) > 1:
        stages = _with_checkpoints(stages, checkpoints, _describe_run(prepared, settings, gene_sets))
    at_once = min(most_at_once(prepared.census, planned), prepare.most_fits_at_once(planned, settings))
    finished = side_by_side(_with_progress(stages, planned), planned, at_once)

    entries = [done.entry for done in finished]
    tables = [done.tables for done in finished]
    result = assemble(prepared.question, settings, prepared.census, entries, tables, gene_sets)
    if not question.cell_type:
        return result
    shares = compare_types(prepared.labelled, prepared.question, ProportionSettings(fdr=settings.fdr))
    return replace(result, proportions=shares)


def _with_checkpoints(stages: _Stages, folder: Path, run: bytes) -> _Stages:
    """Keep each finished cell type in the folder, and start from any that this same run left there."""

    def resumed(entry: CellType) -> _Finished:
        digest = hashlib.sha256(run + entry.name.encode()).hexdigest()[:32]
        done, was_kept = checkpointed(_Finished, folder / f"checkpoint-{digest}.npz", partial(stages, entry))
        if was_kept:
            announce(f"Resumed '{entry.name}' from its checkpoint.")
        return done

    return resumed


def _with_progress(stages: _Stages, planned: list[CellType]) -> _Stages:
    """Types that run side by side still announce themselves in order."""
    numbers = {entry.name: number for number, entry in enumerate(planned, start=1)}
    announced = {number: Event() for number in numbers.values()}

    def shown(entry: CellType) -> _Finished:
        number = numbers[entry.name]
        with ExitStack() as running:
            try:
                if number > 1:
                    announced[number - 1].wait()
                running.enter_context(step(f"Cell type {number} of {len(planned)}: {entry.name}"))
            finally:
                announced[number].set()
            return stages(entry)

    return shown


def _describe_run(prepared: prepare.Prepared, settings: Settings, gene_sets: dict[str, GeneSet]) -> bytes:
    """A digest of all that a cell type's result depends on, so that no stale checkpoint is used."""
    census = prepared.census
    samples = prepared.layout
    sets = {name: (each.genes.tolist(), each.weights.tolist()) for name, each in gene_sets.items()}
    parts = (
        version("genewinnow"),
        prepared.question,
        settings,
        census.fingerprint,
        census.genes,
        census.columns.names,
        sets,
        None if prepared.is_control is None else prepared.is_control.tolist(),
    )
    digest = hashlib.sha256(repr(parts).encode())
    for table in (census.rows, samples.variables, *map(pd.Series, samples.adjustments.values())):
        digest.update(pd.util.hash_pandas_object(table).to_numpy().tobytes())
    return digest.digest()


@contextmanager
def open_rows(
    data: Any, question: Question, layer: str | None, metadata: pd.DataFrame | PathLike | None
) -> Iterator[Counts]:
    """The counts. A bulk table that fails as cells gets the error that names `summed`, not its symptom."""
    options: dict[str, Any] = {"layer": layer, "metadata": metadata, "metadata_keys": question.units}
    if question.summed:
        yield open_summed(data, cell_type=question.cell_type, **options)
        return
    groups = (question.condition, *question.batches)
    with ExitStack() as stack:
        try:
            counts = stack.enter_context(open_counts(data, groups=groups, **options))
        except InputError as error:
            if is_bulk_table(data):
                raise not_cells() from error
            raise
        if counts.obs.columns.empty and is_bulk_table(data):
            raise not_cells()
        yield counts
