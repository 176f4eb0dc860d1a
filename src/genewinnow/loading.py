"""`load`: a result folder back into a result."""

from __future__ import annotations

from pathlib import Path

from genewinnow.bulk.mixture.result import Deconvolution
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.study.result import Study
from genewinnow.de.result import DEResult
from genewinnow.errors import InputError
from genewinnow.io.folder import read_model, read_run
from genewinnow.io.sources import PathLike
from genewinnow.programs.autoencoder.result import Autoencoder
from genewinnow.programs.result import Programs

Result = DEResult | Panel | Deconvolution | Programs | Autoencoder | Study
_KINDS: dict[str, type[Result]] = {
    "de": DEResult,
    "panel": Panel,
    "deconvolve": Deconvolution,
    "programs": Programs,
    "autoencoder": Autoencoder,
    "study": Study,
}


def load(folder: PathLike) -> Result:
    """Open a saved result. Nothing in the folder is run as code."""
    command = str(read_run(Path(folder)).get("command"))
    if command == "score":
        raise InputError(f"'{folder}' holds scores and no model. Read its scores.tsv.gz as a table.")
    if command not in _KINDS:
        raise InputError(
            f"'{folder}' holds a '{command}' result, which this genewinnow cannot open. Upgrade it."
        )
    return read_model(_KINDS[command], Path(folder))
