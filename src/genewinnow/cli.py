"""The command line, made from the settings. Every command goes through `run`: guard, call, save.

Nothing heavy is imported until a command runs, so that `--help` is quick.
"""

from __future__ import annotations

import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import genewinnow as gw
from genewinnow.bulk.settings import MIXTURE_OPTIONS, PANEL_OPTIONS
from genewinnow.bulk.study.settings import STUDY_OPTIONS
from genewinnow.de.settings import OPTIONS as DE_OPTIONS
from genewinnow.errors import InputError, flag, plural, printable, spell_flags
from genewinnow.programs.settings import OPTIONS as PROGRAM_OPTIONS
from genewinnow.proportions.settings import OPTIONS as PROPORTION_OPTIONS
from genewinnow.running.progress import show_progress, step
from genewinnow.settings import INPUT, REQUIRED, RUNNING, Option

if TYPE_CHECKING:
    import pandas as pd

    from genewinnow.bulk.expression.export import Export
    from genewinnow.demo import Demo

_DEMO_FOLDER = Path("genewinnow-demo")
_STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_METAVARS = {int: "N", float: "X", Path: "FILE"}
_OTHER_FLAGS = {"output": ["--output"], "quiet": ["-q"]}  # beside the spelling of `flag`
_LAST_GROUPS = ("Input", "Output", "Running")


def _summary(result: object, folder: Path) -> str:
    report = folder / "report.html"
    return f"\n{result}\n\nSee {report if report.exists() else folder}"


@dataclass(frozen=True)
class Command:
    """A public call, with its arguments and options. The group "Output" goes to the result's `save`."""

    sentence: str
    call: str | Callable[..., Any]  # a public name is looked up only when it runs
    arguments: Mapping[str, Option]
    options: Mapping[str, Option]
    summary: Callable[[Any, Path], str] = _summary
    resumes: bool = False  # from checkpoints beside the result folder


def run(command: Command, given: dict[str, Any]) -> None:
    """Guard the inputs and the output, make the call, and save what it returns."""
    from genewinnow.io import folder

    output = given.pop("output", None)
    if output is None:  # such a command only prints
        coding = sys.stdout.encoding  # on Windows, that of a file lacks most letters
        click.echo(str(_call(command, given)).encode(coding, "backslashreplace").decode(coding))
        return

    values = [item for value in given.values() for item in (value if isinstance(value, list) else [value])]
    folder.require_apart(output, [value for value in values if isinstance(value, Path)])
    saving = {name: given.pop(name) for name in _SAVING if name in given}
    if command.call is _demo and output == _DEMO_FOLDER:  # it holds nothing of the user's
        saving["overwrite"] = True
    folder.require_writable(output, saving["overwrite"])

    if command.resumes:
        given["checkpoints"] = folder.checkpoint_folder(output)
    result = _call(command, given)

    saving = {name.removeprefix("export_"): value for name, value in saving.items()}
    with show_progress(not given["quiet"]), step("Writing the result"):
        result.save(output, **saving)
    if not given["quiet"]:
        click.echo(printable(command.summary(result, output)), err=True)
    if saving.get("mask_donors"):
        click.echo(
            printable(f"The key to the names is {folder.key_path(output)}. Do not share it."), err=True
        )
    if command.resumes:
        folder.clear_checkpoints(given["checkpoints"])


def _call(command: Command, given: dict[str, Any]) -> Any:
    call = getattr(gw, command.call) if isinstance(command.call, str) else command.call
    keywords = {name: value for name, value in given.items() if name not in command.arguments}
    return call(*(given[name] for name in command.arguments), **keywords)


def _retest(folder: Path, counts: list[Path] | None = None, **options: Any) -> gw.DEResult:
    if not isinstance(saved := gw.load(folder), gw.DEResult):
        raise InputError(f"'{folder}' is not a result of `de`, and only those can be retested.")
    return saved.retest(counts, **options)


def _plan(folder: Path, **sizes: list[int]) -> str:
    from genewinnow.de.plan import DONORS, plan_study, plan_text

    if not isinstance(saved := gw.load(folder), gw.DEResult):
        raise InputError(f"'{folder}' is not a result of `de`. Give the folder that `genewinnow de` wrote.")
    return printable(plan_text(plan_study(saved, sizes.get("donors", DONORS), sizes.get("cells"))))


@dataclass(frozen=True)
class _Scored:
    scores: pd.DataFrame
    programs: gw.Programs
    warned: list[str]

    def save(self, folder: Path, overwrite: bool) -> None:
        from genewinnow.programs.scoring import save_scores

        save_scores(self.scores, folder, self.programs.fingerprint, self.warned, overwrite)

    def summary(self, folder: Path) -> str:
        from genewinnow.programs.scoring import SCORES

        return f"Scored {plural(len(self.scores.dropna()), 'cell')}. See {folder / SCORES}"


def _score(folder: Path, counts: list[Path], quiet: bool, **options: Any) -> _Scored:
    if not isinstance(saved := gw.load(folder), gw.Programs):
        raise InputError(f"'{folder}' holds no programs. Give the folder that `genewinnow programs` wrote.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        scores = saved.score(counts, quiet=quiet, **options)
    warned = [str(warning.message) for warning in caught]
    for line in warned if quiet else [*scores.attrs["notes"], *warned]:
        click.echo(printable(line), err=True)
    return _Scored(scores, saved, warned)


def _expression(
    folder: Path, quiet: bool, cell_type: list[str] | None = None, threads: int | None = None
) -> Export:
    from genewinnow.bulk.expression.export import Export

    if not isinstance(saved := gw.load(folder), gw.Deconvolution):
        raise InputError(
            f"'{folder}' holds no fractions. Give the folder that `genewinnow deconvolve` wrote."
        )
    return Export(saved._profiles, cell_type or saved.panel.reference.types, saved.fingerprint, threads)


def _demo(quiet: bool, threads: int | None = None) -> Demo:
    from genewinnow.demo import run_demo

    return run_demo(threads, quiet)


def _demo_summary(result: Demo, folder: Path) -> str:
    """Each question with its verdict and the command that repeats it, and then the reports."""
    from genewinnow.demo import BULK, CELLS, NUMBERS, REPORTS, SETS
    from genewinnow.inspection.shell import quote

    cells = quote((folder / CELLS).as_posix())
    bulk = quote((folder / BULK).as_posix())
    numbers = quote((folder / NUMBERS).as_posix())
    sets = quote((folder / SETS).as_posix())
    design = "--donor donor --condition condition --control control --cell-type cell_type"
    answers = {
        "Which genes differ between cases and controls?": [
            *result.check_de(),
            *result.check_across_types(),
            *result.check_gene_sets(),
            f"$ genewinnow de {cells} {design} --covariate sex --batch batch --gene-sets {sets} -o my-de",
        ],
        "What would a larger study find?": [
            *result.check_plan(),
            f"$ genewinnow plan {quote(folder.as_posix())} --donors 16",
        ],
        "Which cell types became more or less common?": [
            *result.check_proportions(),
            f"$ genewinnow proportions {numbers} {design} -o my-proportions",
        ],
        "Which genes make up each expression program, and does its activity differ?": [
            *result.check_programs(),
            *result.check_activity(),
            f"$ genewinnow programs {cells} {design} --covariate cell_type -o my-programs",
        ],
        "Which genes tell cell types apart, and what are the types' fractions in bulk samples?": [
            *result.check_panel(),
            *result.check_deconvolve(),
            f"$ genewinnow panel {cells} --cell-type cell_type --donor donor -o my-panel",
            f"$ genewinnow deconvolve {bulk} --reference my-panel -o my-deconvolve",
        ],
    }
    opening = (
        f"\nSimulated {result.cells.n_obs:,} cells of {result.cells.obs['donor'].nunique()} donors, and "
        f"{len(result.true_fractions)} bulk samples. The commands below repeat each analysis."
    )
    closing = {"Open the reports:": [f"{name:<12}{folder / file}" for name, file in REPORTS.items()]}
    sections = ("\n  ".join([title, *lines]) for title, lines in (answers | closing).items())
    return "\n\n".join([opening, *sections])


def _paths(sentence: str, metavar: str) -> Option:
    return Option(sentence, "Arguments", metavar, Path, repeats=True, default=REQUIRED)


def _folder(sentence: str, metavar: str) -> Option:
    return Option(sentence, "Arguments", metavar, Path, default=REQUIRED)


_COUNTS = _paths("Raw counts: .h5ad, Zarr, 10x, R or a table; or a file a sample.", "COUNTS...")
_CELLS = {**INPUT, "where": DE_OPTIONS["where"]}
_OUTPUT = {
    "output": Option("The result folder.", "Output", "DIR", Path, default=REQUIRED),
    "overwrite": Option("Replace an older result there.", "Output", kind=bool, default=False),
}
_REPORTED = _OUTPUT | {"report": Option("Write report.html.", "Output", kind=bool, default=True)}
_MASKING = "Write numbers in place of donors' and samples' names. The key goes beside the folder."
_SHARED = _REPORTED | {"mask_donors": Option(_MASKING, "Output", kind=bool, default=False)}
_SAVING = _SHARED | {
    "export_counts": Option(
        "Also write the summed counts and their sample sheet.", "Output", kind=bool, default=False
    ),
    "export_ranks": Option(
        "Also write each test's ranked genes as .rnk.", "Output", kind=bool, default=False
    ),
}
_RETESTED = ("contrast", "fdr", "min_log2fc", "gene_sets", "cap")

COMMANDS = {
    "demo": Command(
        "Run every analysis on a simulated tissue, and compare the answers with the planted truth.",
        _demo,
        {},
        {
            **_OUTPUT,
            "output": replace(_OUTPUT["output"], default=_DEMO_FOLDER),
            "threads": RUNNING["threads"],
            "quiet": RUNNING["quiet"],
        },
        _demo_summary,
    ),
    "inspect": Command(
        "Say what a file holds, and print commands that suit it.",
        "inspect",
        {"data": _paths("Cells, a bulk table or a result folder.", "FILE...")},
        {
            "donor": Option("The column of donors, if it is not the one found.", "Design"),
            "condition": Option("The column to compare by, if it is not the one found.", "Design"),
            **_CELLS,
        },
    ),
    "de": Command(
        "Find the genes that differ between groups of donors.",
        "differential_expression",
        {"data": _COUNTS},
        DE_OPTIONS | _SAVING,
        resumes=True,
    ),
    "retest": Command(
        "Test a saved result of `de` at another FDR, contrast, threshold or cap, with no refit.",
        _retest,
        {"folder": _folder("A result folder of `de`. What is not given stays as it was.", "RESULT")},
        {
            **{name: replace(DE_OPTIONS[name], group="Test", default=None) for name in _RETESTED},
            "counts": Option("The same cells, for a new cap.", "Input", kind=Path, repeats=True),
            "metadata": Option("The table that listed them, if any.", "Input", "TABLE", Path),
            **RUNNING,
            **_SAVING,
        },
    ),
    "plan": Command(
        "Say what a study with more donors, or more cells, would find.",
        _plan,
        {"folder": _folder("A result folder of `de`.", "RESULT")},
        {
            "donors": Option("Donors in each arm; by default 10 and 20.", "Study", kind=int, repeats=True),
            "cells": Option("Cells in each sample; by default as now.", "Study", kind=int, repeats=True),
        },
    ),
    "proportions": Command(
        "Find the cell types that became more or less common.",
        "differential_abundance",
        {"data": _paths("Files of cells, or a table of their labels or of their numbers.", "CELLS...")},
        PROPORTION_OPTIONS | _SHARED,
    ),
    "programs": Command(
        "Find gene programs, and list each one's genes at a false discovery rate.",
        "find_programs",
        {"data": _COUNTS},
        PROGRAM_OPTIONS | _SHARED,
    ),
    "score": Command(
        "Score new cells with saved programs.",
        _score,
        {"folder": _folder("The result folder of `programs`.", "PROGRAMS_DIR"), "data": _COUNTS},
        _CELLS | RUNNING | _OUTPUT,
        _Scored.summary,
    ),
    "panel": Command(
        "Choose the genes that tell cell types apart in bulk RNA-seq.",
        "select_panel",
        {"data": _paths("Files of cells, or a table of sorted profiles.", "COUNTS...")},
        PANEL_OPTIONS | _SHARED,
    ),
    "deconvolve": Command(
        "Estimate the fractions of cell types in bulk RNA-seq samples or spatial spots.",
        "deconvolve",
        {"bulk": _paths("Tables of genes by samples, or files of spots.", "BULK...")},
        {
            "reference": replace(
                _paths("Cells, sorted profiles, or a panel's folder.", "PATH"), group="Reference"
            ),
            **MIXTURE_OPTIONS,
            **_SHARED,
        },
    ),
    "expression": Command(
        "Write each cell type's expression in each bulk sample, with intervals.",
        _expression,
        {"folder": _folder("A result folder of `deconvolve`.", "RESULT")},
        {
            "cell_type": Option("The types to write. By default all.", "Input", "NAME", repeats=True),
            "threads": RUNNING["threads"],
            "quiet": RUNNING["quiet"],
            **_OUTPUT,
        },
        lambda export, folder: export.summary(folder),
    ),
    "study": Command(
        "Compare the strategies of `panel` on simulated genes of known classes, or on your own cells.",
        "run_study",
        {},
        STUDY_OPTIONS | _REPORTED,
    ),
}


def flags(name: str, about: Option) -> list[str]:
    """An option's spellings. A switch that is on by default has only the flag that turns it off."""
    return [flag(f"no_{name}" if about.default is True else name), *_OTHER_FLAGS.get(name, [])]


def help_rows(command: Command) -> dict[str, list[tuple[str, str]]]:
    """What to type and what it means, by heading, for `--help` and the manual."""
    groups = {"Arguments": [(str(each.metavar), each.sentence) for each in command.arguments.values()]}
    for name, about in sorted(command.options.items(), key=lambda item: item[1].group in _LAST_GROUPS):
        usage = ", ".join(sorted(flags(name, about), key=len))
        words = [about.sentence]
        if about.default is True:
            words = [f"Do not {about.sentence[0].lower()}{about.sentence[1:]}"]
        if about.kind is not bool:
            usage += " " + (about.metavar or _METAVARS.get(about.kind, "NAME" if about.choices else "COL"))
        if about.choices:
            words.append(f"One of {', '.join(about.choices)}.")
        if about.repeats:
            words.append("Repeatable.")
        if about.default is REQUIRED:
            words.append("[required]")
        elif about.kind is not bool and about.default not in (None, ()):
            words.append(f"[default: {about.default}]")
        groups.setdefault(str(about.group), []).append((usage, " ".join(words)))
    return {heading: rows for heading, rows in groups.items() if rows}


def _parameters(command: Command) -> Iterator[click.Parameter]:
    """Click only reads the values. Their checks, and the defaults of the call, are the settings' own."""
    for name, about in command.arguments.items():
        count = -1 if about.repeats else 1
        yield click.Argument([name], type=about.kind, nargs=count, required=True, metavar=about.metavar)
    for name, about in command.options.items():
        new = partial(click.Option, [name, *flags(name, about)])
        if about.kind is bool:
            yield new(is_flag=True, default=False)
        elif isinstance(about.default, Path):
            yield new(type=Path, default=about.default)
        else:
            is_required = about.default is REQUIRED
            yield new(type=about.kind, multiple=about.repeats, nargs=about.n_values, required=is_required)


def _expanded(values: tuple[Any, ...]) -> list[Any]:
    """The shells of Windows leave a pattern such as *.h5 to the program."""
    if os.name != "nt" or not isinstance(values[0], Path):
        return list(values)
    return [
        found
        for path in values
        for found in ([] if path.exists() else sorted(path.parent.glob(path.name))) or [path]
    ]


class _Subcommand(click.Command):
    def __init__(self, name: str, command: Command) -> None:
        super().__init__(
            name, params=list(_parameters(command)), help=command.sentence, short_help=command.sentence
        )
        self.command = command

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, rows in help_rows(self.command).items():
            with formatter.section(heading):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> None:
        given: dict[str, Any] = {}
        for name, value in ctx.params.items():
            if name in self.command.options and self.command.options[name].default is True:
                given[name] = not value
            elif value not in (None, ()):
                given[name] = _expanded(value) if isinstance(value, tuple) else value
        with stopping_cleanly():
            run(self.command, given)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet


@click.group(
    cls=_Commands,
    commands=[_Subcommand(name, command) for name, command in COMMANDS.items()],
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
    context_settings={"max_content_width": 110},
)
@click.version_option(package_name="genewinnow", message="%(version)s", help="Show the version.")
@click.pass_context
def app(context: click.Context) -> None:
    """Gene lists a scientist can trust, from single-cell RNA-seq counts."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
        context.exit(2)


class _Stopped(KeyboardInterrupt):
    """Python ends by SIGINT, whatever came, once a plain KeyboardInterrupt has passed through an `exec`."""


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Make a kill or a closed terminal unwind as Ctrl-C does. A second signal ends the process at once."""
    received: list[int] = []
    before = {number: signal.getsignal(number) for number in _STOPPING}
    heeded = [number for number in _STOPPING if before[number] is not signal.SIG_IGN]  # as under nohup
    report_unraisable = sys.unraisablehook

    def stop(number: int, _: object) -> None:
        received.append(number)
        for each in heeded:
            signal.signal(each, signal.SIG_DFL)
        raise _Stopped

    def unraisable(fault: sys.UnraisableHookArgs) -> None:
        if received:  # it arrived in a callback or a finaliser, where nothing can unwind
            signal.raise_signal(received[0])
        report_unraisable(fault)

    for number in heeded:
        signal.signal(number, stop)
    sys.unraisablehook = unraisable
    try:
        yield
    finally:
        sys.unraisablehook = report_unraisable
        for number in heeded:
            signal.signal(number, before[number])
        if received:  # whatever exception a library has made of it
            click.echo("Stopped.", err=True)
            sys.exit(128 + received[0])


def main() -> None:
    """Run the command line. Input that must be fixed gives one message and exit status 2."""
    spell_flags(True)
    try:
        app(prog_name="genewinnow", windows_expand_args=False)  # which would rewrite '~ a*b'
    except InputError as error:
        click.echo(printable(f"Error: {error}"), err=True)
        sys.exit(2)
    except MemoryError:
        click.echo("Error: out of memory. Use fewer --threads, or select fewer cells with --where.", err=True)
        sys.exit(1)
    except OSError as error:
        click.echo(printable(f"Error: {error}. Check the disk's free space and permissions."), err=True)
        sys.exit(1)
