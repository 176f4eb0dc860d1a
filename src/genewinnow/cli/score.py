"""`genewinnow score`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from genewinnow.cli import shared
from genewinnow.errors import InputError, plural, printable


def score(
    result: Annotated[Path, typer.Argument(help="The result folder of `programs`.", metavar="PROGRAMS_DIR")],
    counts: shared.CountFiles,
    output: shared.Output,
    layer: shared.Layer = None,
    metadata: shared.Metadata = None,
    where: shared.Where = None,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Score new cells with saved programs."""
    from genewinnow.io.folder import require_writable
    from genewinnow.loading import load
    from genewinnow.programs.result import Programs
    from genewinnow.programs.scoring import SCORES, save_scores

    require_writable(output, overwrite)
    if not isinstance(saved := load(result), Programs):
        raise InputError(f"'{result}' holds no programs. Give the folder that `genewinnow programs` wrote.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        scores = saved.score(
            counts,
            layer=layer,
            metadata=metadata,
            where=where,
            threads=threads,
            scheduler=scheduler,
            quiet=quiet,
        )
    warned = [str(warning.message) for warning in caught]
    save_scores(scores, output, saved.fingerprint, warned, overwrite)
    closing = f"Scored {plural(len(scores.dropna()), 'cell')}. See {output / SCORES}"
    for line in warned if quiet else [*scores.attrs["notes"], *warned, closing]:
        typer.echo(printable(line), err=True)
