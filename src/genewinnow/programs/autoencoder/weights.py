"""Weights from elsewhere, put on a model's genes and dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.errors import InputError, listing, not_found, plural
from genewinnow.genes import GeneNames, describe_matches, match, pair_genes, require_matches
from genewinnow.programs.autoencoder.opening import read_weights
from genewinnow.programs.scoring import coverage, warn_of_low_coverage


def align(
    names: GeneNames, table: pd.DataFrame, fitted: GeneNames, what: str
) -> tuple[Floats, Floats, list[str]]:
    """A table's weights on the fitted genes, each column's coverage, and notes on the match."""
    pairing = pair_genes(names, fitted)
    programs = list(table.columns)
    found = np.where(pairing.found >= 0, pairing.found, match(names, fitted)[0])  # a gene's rows add up
    require_matches(names, fitted, found, 1, what)
    shares = coverage(table.to_numpy(), found, programs)
    weights = np.zeros((len(fitted.names), len(programs)), np.float32)
    np.add.at(weights, found[found >= 0], table.to_numpy(np.float32)[found >= 0])
    notes = describe_matches(names, fitted, found, pairing.ways, what, "the fit")
    if len(repeated := np.flatnonzero(np.bincount(found[found >= 0]) > 1)):
        genes = listing((fitted.names[at] for at in repeated), 5)
        notes.append(f"{what.capitalize()}'s rows for {genes} were summed.")
    return weights, shares, [*notes, *warn_of_low_coverage(shares, programs)]


def replaced(
    source: Any, current: Floats, names: GeneNames, dimensions: Sequence[str]
) -> tuple[Floats, list[str]]:
    """The `current` weights with those of an array, a table or a file in their place; and notes."""
    if isinstance(source, np.ndarray):
        if source.shape != current.shape or source.dtype.kind not in "biuf" or not np.isfinite(source).all():
            raise InputError(
                f"An array of weights needs finite numbers for {plural(len(current), 'gene')} × "
                f"{plural(len(dimensions), 'dimension')}, in the order of weights(). Or give a table."
            )
        return source.astype(np.float32), []
    given, table = read_weights(source, is_prior=False)
    values, _, notes = align(given, table, names, "the encoder")
    columns = pd.Index(dimensions).get_indexer(table.columns)
    if (columns < 0).all() and len(columns) == len(dimensions):
        columns = np.arange(len(dimensions))
    elif (columns < 0).any():
        raise not_found(table.columns[columns < 0][0], "a dimension", dimensions)
    weights = current.copy()
    weights[:, columns] = values
    return weights, notes
