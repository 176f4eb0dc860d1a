"""`load`: a result folder back into a result."""

from __future__ import annotations

from pathlib import Path

from genewinnow.api.de_result import DEResult
from genewinnow.core.errors import InputError
from genewinnow.io.archive import read_archive
from genewinnow.io.cells import PathLike
from genewinnow.io.folder import MODEL, read_run


def load(folder: PathLike) -> DEResult:
    """Open a saved result. Nothing in the folder is run as code."""
    command = read_run(Path(folder)).get("command")
    if command != "de":
        raise InputError(
            f"'{folder}' holds a '{command}' result, which this genewinnow cannot open. Upgrade it."
        )
    return read_archive(DEResult, Path(folder) / MODEL)
