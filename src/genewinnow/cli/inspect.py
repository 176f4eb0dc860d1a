"""`genewinnow inspect`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from genewinnow.cli import shared
from genewinnow.cli.shared import option


def inspect(
    files: Annotated[
        list[Path], typer.Argument(help="Cells, a bulk table or a result folder.", metavar="FILE...")
    ],
    donor: Annotated[
        str | None, option("Design", "The column of donors, if it is not the one found.", metavar="COL")
    ] = None,
    condition: Annotated[
        str | None, option("Design", "The column to compare by, if it is not the one found.", metavar="COL")
    ] = None,
    layer: shared.Layer = None,
    metadata: shared.Metadata = None,
    where: shared.Where = None,
) -> None:
    """Say what a file holds, and print commands that suit it."""
    from genewinnow.inspection import run as api

    typer.echo(
        api.inspect(files, donor=donor, condition=condition, layer=layer, metadata=metadata, where=where)
    )
