"""`load`: a result folder back into a result."""

from __future__ import annotations

from pathlib import Path

from genewinnow.bulk.mixture.result import Deconvolution
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.spots.result import SpotDeconvolution
from genewinnow.bulk.study.result import Study
from genewinnow.de.result import DEResult
from genewinnow.errors import InputError
from genewinnow.io.folder import read_model, read_run
from genewinnow.io.sources import PathLike
from genewinnow.programs.autoencoder.result import Autoencoder
from genewinnow.programs.result import Programs
from genewinnow.proportions.result import Proportions
from genewinnow.results.base import Result

__all__ = ["KINDS", "Result", "load"]

KINDS: dict[str, type[Result]] = {
    kind.COMMAND: kind
    for kind in (DEResult, Proportions, Panel, Deconvolution, SpotDeconvolution, Programs, Autoencoder, Study)
}


def load(folder: PathLike) -> Result:
    """Open a saved result, also one of an earlier release. Nothing in the folder is run as code.

    Parameters
    ----------
    folder : str or path
        A folder that a command or a result's `save` wrote.

    Returns
    -------
    DEResult, Proportions, Programs, Autoencoder, Panel, Deconvolution or Study
        The result as it was saved.

    Raises
    ------
    InputError
        If the folder holds no result, a damaged one, or one of a newer release.

    Examples
    --------
    >>> import tempfile
    >>> import genewinnow as gw
    >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
    >>> result = gw.differential_expression(
    ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
    ... )
    >>> with tempfile.TemporaryDirectory() as place:
    ...     result.save(f"{place}/out", report=False)
    ...     gw.load(f"{place}/out").genes.equals(result.genes)
    True
    """
    command = str(read_run(Path(folder)).get("command"))
    if command == "score":
        raise InputError(f"'{folder}' holds scores and no model. Read its scores.tsv.gz as a table.")
    if command == "expression":
        raise InputError(f"'{folder}' holds the types' expression and no model. Read its files as tables.")
    if command not in KINDS:
        raise InputError(
            f"'{folder}' holds a '{command}' result, which this genewinnow cannot open. Upgrade it."
        )
    return read_model(KINDS[command], Path(folder))
