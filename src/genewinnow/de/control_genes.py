"""Genes that the user knows to be unchanged, from which the samples' sizes are taken."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from genewinnow.arrays import Ints, Mask
from genewinnow.de.settings import FEWEST_CONTROLS
from genewinnow.errors import UntestableError, option
from genewinnow.genes import GeneNames, find_list


def match_controls(names: Sequence[str] | None, known: GeneNames) -> tuple[Mask | None, list[str]]:
    """Mark the control genes among the input's, and say how many matched."""
    if names is None:
        return None, []
    found, note = find_list(names, known, FEWEST_CONTROLS, option("control_genes"))
    is_control = np.zeros(len(known.names), dtype=bool)
    is_control[[gene for bearers in found for gene in bearers]] = True
    return is_control, [note]


def controls_among(is_control: Mask | None, genes: Ints) -> Mask | None:
    """The marks of a cohort's genes. Raises `UntestableError` if they are too few to give sizes."""
    if is_control is None:
        return None
    if (n_tested := int(is_control[genes].sum())) < FEWEST_CONTROLS:
        raise UntestableError(
            f"too few control genes: {n_tested} of {is_control.sum():,} have enough counts, and sizes need "
            f"{FEWEST_CONTROLS}. Give {option('control_genes')} more genes that are well expressed"
        )
    return is_control[genes]
