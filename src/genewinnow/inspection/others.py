"""Inspecting what is not cells: a bulk table, or a result folder."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.errors import option, plural
from genewinnow.inspection.commands import tabulate_commands
from genewinnow.inspection.describe import describe_genes
from genewinnow.inspection.proposals import Options, Proposal
from genewinnow.inspection.result import Inspection
from genewinnow.inspection.text import examples
from genewinnow.io.bulk import read_joined
from genewinnow.io.cells.find_counts import why_not_sums
from genewinnow.io.folder import MODEL, RUN, read_run
from genewinnow.io.profiles import sort_out
from genewinnow.io.sources import PathLike, as_list, is_path

_MOST_LINES = 15
_PER_SAMPLE = ("readspergene.out.tab", ".genes.results")


def paths_of(data: object) -> list[str]:
    """The files given, or none if any of the data are in memory."""
    parts = as_list(data)
    return [str(path) for path in parts] if all(is_path(path) for path in parts) else []


def is_result(data: object) -> Path | None:
    """The result folder that was given, if one was."""
    paths = paths_of(data)
    return Path(paths[0]) if len(paths) == 1 and (Path(paths[0]) / RUN).is_file() else None


def inspect_result(folder: Path) -> Inspection:
    """What made a result, its path summary, and its files."""
    from genewinnow.loading import load  # imports every analysis

    run = read_run(folder)
    lines = repr(load(folder)).splitlines() if (folder / MODEL).exists() else []
    lines = [line for line in lines if line.strip()]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"The summary has {plural(len(lines) - _MOST_LINES, 'more line')}."]
    files = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    made = f"A result of genewinnow {run.get('command')}."
    found = Inspection("result", (made, *lines, f"Files: {examples(files, 20)}."))
    if run.get("command") != "de" or not (folder / MODEL).exists():
        return found
    plan = Proposal("plan", notes=("It says what a study with more donors, or more cells, would find.",))
    return replace(found, commands=tabulate_commands([plan], [str(folder)], {}, []))


def are_bulk_files(data: object) -> bool:
    """Whether these are several bulk tables, or the files that STAR or RSEM write for each sample."""
    paths = paths_of(data)
    if all(path.lower().removesuffix(".gz").endswith(_PER_SAMPLE) for path in paths):
        return bool(paths)
    return len(paths) > 1 and sort_out(paths[0], None)[0]


def inspect_bulk(source: pd.DataFrame | PathLike | list[str]) -> Inspection:
    """The samples, genes and units of a table, or of several joined by gene."""
    genes, table, notes = read_joined(source)
    values = table.to_numpy()
    totals = values.sum(axis=0)
    held = totals[totals > 0] if totals.any() else totals
    if not np.any(values % 1):
        units = "The values are whole numbers, like counts."
    elif np.allclose(held, 1e6, rtol=0.02):
        units = "Each sample sums to a million, like TPM or CPM."
    else:
        units = "The values are fractional, like estimated counts, or TPM of some of the genes."
    summary = [
        f"{plural(table.shape[1], 'sample')} and {plural(len(table), 'gene')}: {examples(table.columns, 5)}.",
        f"{units} Totals run from {held.min():,.0f} to {held.max():,.0f}.",
        *notes,
    ]
    if not totals.all():
        summary.append(f"Only zeros: {examples(table.columns[totals == 0], 5)}.")
    way = "Add a reference of labelled cells, or a panel's folder, in place of REFERENCE."
    proposal = Proposal("deconvolve", {"reference": "REFERENCE"}, notes=(way,))
    commands = tabulate_commands([proposal, _propose_summed(values.T)], paths_of(source), {}, [])
    return Inspection("bulk", tuple(summary), describe_genes(genes), commands=commands)


def _propose_summed(samples: Floats) -> Proposal:
    if fault := why_not_sums(samples):
        return Proposal("de", obstacle=f"It needs raw counts, and this table {fault}.")
    options: Options = {"summed": True, "metadata": "SHEET", "donor": "DONOR", "condition": "CONDITION"}
    way = (
        f"SHEET has a row for each sample. Give it to inspect with {option('metadata')} to have its columns "
        "filled in."
    )
    return Proposal("de", options | {"control": "CONTROL"}, notes=(way,))
