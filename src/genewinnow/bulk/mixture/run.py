"""`deconvolve`: the fractions of cell types in bulk samples."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from genewinnow.bulk.mixture import compare
from genewinnow.bulk.mixture.build import estimate_fractions
from genewinnow.bulk.mixture.result import Deconvolution
from genewinnow.bulk.panel.findings import PanelFindings
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.panel.run import select_panel
from genewinnow.bulk.settings import MixtureSettings
from genewinnow.errors import InputError, as_text, listing, not_found, plural
from genewinnow.io.bulk import read_bulk, require_bulk_files
from genewinnow.io.cells import CellSource
from genewinnow.io.cells.formats import holds_cells
from genewinnow.io.folder import read_model, read_run
from genewinnow.io.headed_table import table_from
from genewinnow.io.sample_sheet import read_sheet
from genewinnow.io.sources import PathLike, is_path, unwrapped
from genewinnow.options import as_conditions, as_tuple
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running
from genewinnow.running.progress import step

if TYPE_CHECKING:
    pass

Tables: TypeAlias = pd.DataFrame | PathLike | Sequence[PathLike]


def deconvolve(
    bulk: Tables,
    reference: PanelFindings | CellSource | pd.DataFrame,
    *,
    units: str | None = None,
    solver: str = MixtureSettings.solver,
    unknown: bool = MixtureSettings.unknown,
    range_filter: bool = MixtureSettings.range_filter,
    matched: Tables | None = None,
    samples: pd.DataFrame | PathLike | None = None,
    condition: str | None = None,
    control: object = None,
    seed: int = MixtureSettings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
    **panel_options: Any,
) -> Deconvolution:
    """Estimate each bulk sample's cell fractions, with 95% intervals.

    `bulk` is a table of genes × samples, or the paths of one or more. `reference` is a panel, a saved
    panel's folder, or what `select_panel` takes, in which case `cell_type=`, `donor=` and its other
    options go here too. `matched` holds bulks of the reference's own donors, named as they are.
    With a sheet of `samples` and its column `condition`, fractions are compared between groups.

    Raises `InputError` for input that must be fixed.
    """
    settings = MixtureSettings(units, solver, unknown, range_filter, seed)
    if (samples is None) != (condition is None) or (control is not None and condition is None):
        raise InputError("A comparison needs both a sheet (--samples) and its column (--condition).")
    for tables in (bulk,) if matched is None else (bulk, matched):
        require_bulk_files(tables)
    sheet = None if samples is None else table_from(samples)
    shared = {"seed": seed, "threads": threads, "scheduler": scheduler, "quiet": quiet}
    panel = _as_panel(reference, panel_options, shared)
    _require_usable(panel, settings)
    table = read_bulk(bulk, panel.names)
    groups = None
    if sheet is not None and condition is not None:
        groups = compare.read_groups(
            read_sheet(sheet, table.samples), condition, None if control is None else as_text(control)
        )
    with running(threads, quiet=quiet), step("Fitting samples"):
        own = None if matched is None else read_bulk(matched, panel.names)
        return Deconvolution(**vars(estimate_fractions(panel, table, own, groups, settings)))


def _as_panel(reference: Any, options: dict[str, Any], shared: dict[str, Any]) -> PanelFindings:
    known = [name for name in inspect.signature(select_panel).parameters if name != "data"]
    for name in options:
        if name not in known:
            own = [name for name in inspect.signature(deconvolve).parameters if name != "panel_options"]
            raise not_found(name, "an option of `deconvolve`", dict.fromkeys(own[2:] + known))
    given = {name: value for name, value in options.items() if value is not None}
    reference = unwrapped(reference)
    if is_path(reference) and Path(reference).is_dir() and not holds_cells(Path(reference)):
        if (command := read_run(Path(reference)).get("command")) != "panel":
            raise InputError(
                f"'{reference}' holds a '{command}' result. Give --reference a panel's folder, or cells."
            )
        reference = read_model(Panel, Path(reference))
    if not isinstance(reference, PanelFindings):
        return select_panel(reference, **given, **shared)
    # Repeating the columns that the panel was made with changes nothing.
    columns = reference.columns
    repeated = {
        "cell_type": given.get("cell_type") == columns.cell_type,
        "donor": given.get("donor") == columns.donor,
        "batch": as_tuple(given.get("batch")) == columns.batches,
        "covariates": as_tuple(given.get("covariates")) == columns.covariates,
        "where": as_conditions(given.get("where")) == columns.where,
    }
    if other := [name for name in given if not repeated.get(name)]:
        raise InputError(
            f"The panel is already made, so {listing(other)} cannot apply. Give that to `panel`."
        )
    return reference


def _require_usable(panel: PanelFindings, settings: MixtureSettings) -> None:
    if len(panel.chosen) < (n_types := len(panel.reference.types)):
        raise InputError(
            f"The panel has {plural(len(panel.chosen), 'gene')}, and {n_types} cell types need at least "
            f"{n_types}. Check that the types in --cell-type differ, or choose more genes with --size, "
            "--genes or the --fdr of `panel`."
        )
    if settings.range_filter and panel.is_sorted:
        raise InputError("--range-filter needs the spread between single cells, which sorted profiles lack.")
