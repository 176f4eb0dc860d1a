"""What the figures and the report show of programs, alike for the default run and for an autoencoder."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.design.variables import standardise
from genewinnow.errors import InputError, not_found
from genewinnow.programs.autoencoder.readouts import Fitted
from genewinnow.programs.findings import ProgramFindings
from genewinnow.programs.view import View

Source = ProgramFindings | Fitted


@dataclass(frozen=True)
class Shown:
    """`scores` are those of the view's cells, and `genes` has a row for each gene of each program."""

    names: list[str]
    scores: Floats
    genes: pd.DataFrame
    view: View
    view_genes: list[str]

    def position(self, program: str | int) -> int:
        """Of a program given by name, or by its number from 1."""
        if isinstance(program, int) and 1 <= program <= len(self.names):
            return program - 1
        if program not in self.names:
            raise not_found(str(program), "a program of this result", self.names)
        return self.names.index(str(program))

    @property
    def correlation(self) -> Floats:
        scaled = standardise(self.scores.astype(float))
        return scaled.T @ scaled / max(len(scaled), 1)


def shown(result: Source) -> Shown:
    """Gather what there is to show, which may be no program."""
    result = result.in_order()
    if isinstance(result, ProgramFindings):
        names, genes, known = result.names, result.programs, result.scaling.names.names
    else:
        names, genes = list(result.dimensions), result.top_genes(len(result.names.names))
        known = (result.names if result.scaling is None else result.scaling.names).names
    if result.view is None or result.scores is None:
        raise InputError("This autoencoder keeps no cells to show. Plot the programs that it belongs to.")
    scores = result.scores[names].to_numpy(np.float32)[result.view.cells]
    return Shown(names, scores, genes, result.view, [known[gene] for gene in result.view.genes])


def some_programs(result: Source) -> Shown:
    """For figures, which need a program."""
    if not (found := shown(result)).names:
        raise InputError("This result has no program, so there is nothing to plot.")
    return found


def encoder_of(result: Source) -> Fitted:
    """The autoencoder itself, or the one inside a default run."""
    fitted = result.encoder if isinstance(result, ProgramFindings) else result
    if fitted is None:
        raise InputError("This result has no program, so no autoencoder was fitted.")
    return fitted.in_order()
