"""The command line. Each command's file turns options into one call, and saves its result."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

import genewinnow
from genewinnow.cli.de import de
from genewinnow.cli.deconvolve import deconvolve
from genewinnow.cli.demo import demo
from genewinnow.cli.guards import sparing_inputs, stopping_cleanly
from genewinnow.cli.inspect import inspect
from genewinnow.cli.panel import panel
from genewinnow.cli.programs import programs
from genewinnow.cli.retest import retest
from genewinnow.cli.score import score
from genewinnow.cli.study import study
from genewinnow.errors import InputError, printable, spell_flags

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _command in (demo, inspect, de, retest, programs, score, panel, deconvolve, study):
    app.command()(sparing_inputs(_command))


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(genewinnow.__version__)
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Gene lists a scientist can trust, from single-cell RNA-seq counts."""


def main() -> None:
    """Run the command line. Input that must be fixed gives one message and exit status 2."""
    spell_flags(True)
    try:
        with stopping_cleanly():
            app(prog_name="genewinnow")
    except InputError as error:
        typer.echo(printable(f"Error: {error}"), err=True)
        sys.exit(2)
    except MemoryError:
        typer.echo("Error: out of memory. Use fewer --threads, or select fewer cells with --where.", err=True)
        sys.exit(1)
    except OSError as error:
        typer.echo(printable(f"Error: {error}. Check the disk's free space and permissions."), err=True)
        sys.exit(1)
