"""`deconvolve`: the fractions of cell types in bulk samples."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from genewinnow.bulk.mixture.build import estimate_fractions
from genewinnow.bulk.mixture.calibrate import calibrate, require_pair
from genewinnow.bulk.mixture.result import Deconvolution
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.panel.run import select_panel
from genewinnow.bulk.reference.sizes import with_given_sizes
from genewinnow.bulk.settings import (
    FOR_A_NEW_PANEL,
    MIXTURE_OPTIONS,
    MixtureSettings,
    QualitySettings,
    SearchSettings,
    SolverName,
    StrategyName,
    TestName,
)
from genewinnow.bulk.spots.run import bulk_options, deconvolve_spots, require_suited
from genewinnow.bulk.spots.shallow import deconvolve_shallow, is_shallow
from genewinnow.design.question import Question
from genewinnow.errors import InputError, as_text, option, plural
from genewinnow.io.bulk import BulkSource, read_bulk, require_bulk_files
from genewinnow.io.cells import CellSource
from genewinnow.io.cells.formats import holds_cells
from genewinnow.io.folder import read_model, read_run
from genewinnow.io.gene_sets import GeneSets
from genewinnow.io.metadata import Lineage
from genewinnow.io.sources import PathLike, is_path, unwrapped
from genewinnow.io.text import table_from
from genewinnow.options import as_conditions, as_tuple
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running
from genewinnow.running.progress import step
from genewinnow.settings import documented


@documented(MIXTURE_OPTIONS)
def deconvolve(
    bulk: BulkSource,
    reference: Panel | CellSource | pd.DataFrame,
    *,
    cell_type: str | None = None,
    donor: str | None = None,
    batch: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    strategy: StrategyName | None = None,
    size: int | Literal["auto"] | None = None,
    genes: PathLike | Iterable[str] | None = None,
    include: PathLike | Iterable[str] | None = None,
    exclude: PathLike | Iterable[str] | None = None,
    seed_genes: PathLike | Iterable[str] | None = None,
    gene_sets: GeneSets | None = None,
    lineage: Lineage | None = None,
    criteria: bool = False,
    validate: bool = False,
    test: TestName | None = None,
    fdr: float | None = None,
    search: SearchSettings | None = None,
    quality: QualitySettings | None = None,
    spots: bool = False,
    units: Literal["counts", "tpm"] | None = None,
    solver: SolverName = MixtureSettings.solver,
    unknown: bool = MixtureSettings.unknown,
    range_filter: bool = MixtureSettings.range_filter,
    matched: pd.DataFrame | PathLike | Sequence[PathLike] | None = None,
    calibration: Sequence[BulkSource] | None = None,
    cell_sizes: Mapping[str, float] | pd.Series | pd.DataFrame | PathLike | None = None,
    samples: pd.DataFrame | PathLike | None = None,
    platform: str | None = None,
    condition: str | None = None,
    control: object = None,
    case: object = None,
    subject: str | None = None,
    adjust: str | Sequence[str] | None = None,
    formula: str | None = None,
    contrast: str | Sequence[str] | None = None,
    unpaired: bool = False,
    paired: bool = False,
    exact_labels: bool = False,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    where: Mapping[str, Any] | str | Sequence[str] | None = None,
    seed: int = MixtureSettings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
) -> Deconvolution:
    """Estimate each bulk sample's cell fractions, with 95% intervals.

    Parameters
    ----------
    bulk : DataFrame, AnnData, path or list of paths
        Tables of genes × samples, as counts or TPM. In an AnnData, the observations are the samples.
        With `spots`, raw counts in any file of cells, a Space Ranger folder or a table; or several.
    reference : Panel, AnnData, DataFrame, path or list of them
        A panel, its saved folder, or the folder of a calibrated result; or cells or sorted profiles, from
        which a panel is first made. Only then do the options from `cell_type` to `fdr` apply, and `search`,
        `quality`, `layer`, `metadata` and `where`, all as in `select_panel`.
    {options}
    search : SearchSettings, optional
        The settings of a new panel's searches.
    quality : QualitySettings, optional
        The filters of a new panel's cells and genes.

    Returns
    -------
    Deconvolution
        Its table `fractions` has a row for each sample, and `estimates` adds the intervals. With a
        condition, `comparisons` tests each type's fraction. Spots, and samples as shallow as spots, give a
        `SpotDeconvolution`.

    Raises
    ------
    InputError
        If the input must be fixed. The message names the cause and the way out.

    Examples
    --------
    >>> tissue = gw.simulate.Tissue.draw(n_types=3, n_genes=300)
    >>> bulk, truth = tissue.bulk(4)
    >>> mixture = gw.deconvolve(bulk, tissue.cells(), cell_type="cell_type", donor="donor")
    >>> len(mixture.fractions)
    4
    """
    panel_options = {name: value for name, value in locals().items() if name in FOR_A_NEW_PANEL}
    settings = MixtureSettings(
        units=units, solver=solver, unknown=unknown, range_filter=range_filter, seed=seed
    )
    question = Question(
        donor=subject or "",
        condition=condition or "",
        control=None if control is None else as_text(control),
        case=None if case is None else as_text(case),
        covariates=as_tuple(adjust),
        unpaired=unpaired,
        formula=formula,
        contrasts=as_tuple(contrast),
        summed=True,
        paired=paired,
        exact_labels=exact_labels,
    )
    shared = {
        "seed": seed,
        "threads": threads,
        "scheduler": scheduler,
        "quiet": quiet,
        "exact_labels": exact_labels,
    }
    of_bulk: dict[str, object] = {"matched": matched, "platform": platform, "calibration": calibration}
    if spots:
        require_suited(bulk, question, settings, of_bulk)
        sheet = None if samples is None else table_from(samples)
        reference = _opened(reference)
        is_made = isinstance(reference, Panel)
        panel = _with_sizes(_as_panel(reference, panel_options, shared, for_spots=True), cell_sizes)
        with running(threads, scheduler, quiet):
            return deconvolve_spots(bulk, panel, sheet, question, settings, layer, needs_layer=is_made)
    asks = question != Question("", "", summed=True, exact_labels=exact_labels)
    compares = asks or (samples is not None and not platform)
    if platform and samples is None:
        raise InputError(
            f"{option('platform')} names a column of a sheet. Give the sheet as {option('samples')}."
        )
    if compares and (samples is None or not condition):
        raise InputError(
            f"A comparison needs both a sheet ({option('samples')}) and its column ({option('condition')})."
        )
    for tables in (bulk,) if matched is None else (bulk, matched):
        require_bulk_files(tables)
    if calibration is not None:
        require_pair(calibration)
    sheet = None if samples is None else table_from(samples)
    panel = _with_sizes(_as_panel(_opened(reference), panel_options, shared), cell_sizes)
    _require_usable(panel, settings)
    if calibration is not None:
        panel = calibrate(panel, calibration)
    if matched is not None and panel.calibration is not None:
        raise InputError(
            f"{option('calibration')} and {option('matched')} both measure the platform, and the panel is "
            f"calibrated. Leave out {option('matched')}."
        )
    table = read_bulk(bulk, panel.names)
    with running(threads, quiet=quiet), step("Fitting samples"):
        if is_shallow(table, panel) and panel.calibration is None and not bulk_options(settings, of_bulk):
            return deconvolve_shallow(table, panel, sheet, question, settings)
        matched_table = None if matched is None else read_bulk(matched, panel.names)
        return estimate_fractions(
            panel, table, matched_table, sheet, question if compares else None, settings, platform
        )


def _opened(reference: Any) -> Any:
    """The panel, if the reference is the folder of one."""
    reference = unwrapped(reference)
    if is_path(reference) and Path(reference).is_dir() and not holds_cells(Path(reference)):
        return _saved_panel(Path(reference))
    return reference


def _as_panel(
    reference: Any, options: dict[str, Any], shared: dict[str, Any], for_spots: bool = False
) -> Panel:
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    if not isinstance(reference, Panel):
        return select_panel(reference, **given, **shared)
    # Repeating the columns that the panel was made with changes nothing.
    columns = reference.columns
    repeated = {
        "cell_type": given.get("cell_type") == columns.cell_type,
        "donor": given.get("donor") == columns.donor,
        "batch": as_tuple(given.get("batch")) == columns.batches,
        "covariates": as_tuple(given.get("covariates")) == columns.covariates,
        "where": as_conditions(given.get("where")) == columns.where,
        "layer": for_spots,  # it then names theirs
    }
    if other := [name for name in given if not repeated.get(name)]:
        raise InputError(
            f"The panel is already made, so {', '.join(map(option, other))} cannot apply. "
            "Give that when you make the panel."
        )
    return reference


def _with_sizes(panel: Panel, cell_sizes: Any) -> Panel:
    if cell_sizes is None:
        return panel
    return replace(panel, reference=with_given_sizes(panel.reference, cell_sizes))


def _saved_panel(folder: Path) -> Panel:
    """A panel's folder, or that of a deconvolution which calibrated its panel."""
    command = read_run(folder).get("command")
    if command == Panel.COMMAND:
        return read_model(Panel, folder)
    if command == Deconvolution.COMMAND and (panel := read_model(Deconvolution, folder).panel).calibration:
        return panel
    raise InputError(
        f"'{folder}' holds a '{command}' result. Give {option('reference')} a panel's folder, or cells."
    )


def _require_usable(panel: Panel, settings: MixtureSettings) -> None:
    if len(panel.chosen) < (n_types := len(panel.reference.types)):
        raise InputError(
            f"The panel has {plural(len(panel.chosen), 'gene')}, and {n_types} cell types need at least "
            f"{n_types}. Check that the types in {option('cell_type')} differ, or choose more genes with "
            f"{option('size')}, {option('genes')} or the {option('fdr')} of the panel."
        )
    if settings.range_filter and panel.is_sorted:
        raise InputError(
            f"{option('range_filter', True)} needs the spread between single cells, "
            "which sorted profiles lack."
        )
