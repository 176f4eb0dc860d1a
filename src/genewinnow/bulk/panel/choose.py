"""Choosing the panel among the genes that pass the gate, and naming types that no panel can tell apart."""

from __future__ import annotations

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.reference.moments import Reference

FEWEST_DISTINCT = 3
_LEAST_FOLD = 1.5
_DISTINCT_FDR = 0.05


def mean_of_others(profile: Floats) -> Floats:
    """For each gene and type, the mean of the other types."""
    return (profile.sum(axis=1, keepdims=True) - profile) / (profile.shape[1] - 1)


def marker_scores(reference: Reference, genes: Ints) -> Floats:
    """The log ratio of each type to the mean of the others, less one standard error; genes × types."""
    profile = reference.profile[genes]
    return np.log(profile / np.maximum(mean_of_others(profile), 1e-300)) - np.sqrt(reference.sampling[genes])


def highest(values: Floats, most: int) -> Ints:
    """The places of the highest values, from the top. Of equal ones, the first comes first."""
    keys = -values
    places = np.arange(len(keys))
    if 0 < most < len(keys):
        places = np.flatnonzero(~(keys > np.partition(keys, most - 1)[most - 1]))
    return places[np.argsort(keys[places], kind="stable")[:most]]


def in_turns(scores: Floats, size: int) -> Ints:
    """The rows that the columns take, each in turn its highest remaining one.

    In each round the highest score goes first, so that the order of the types' names decides nothing.
    """
    rounds = np.column_stack([highest(column, size) for column in scores.T])
    turns = np.argsort(-np.take_along_axis(scores, rounds, axis=0), axis=1, kind="stable")
    return pd.unique(np.take_along_axis(rounds, turns, axis=1).ravel())[:size]


def markers(reference: Reference, candidates: Ints, size: int) -> Ints:
    """Each type in turn takes its best remaining marker."""
    return candidates[in_turns(marker_scores(reference, candidates), size)]


def by_effect_size(effect_size: Floats, candidates: Ints, size: int) -> Ints:
    """The genes that differ most between types, relative to their spread within types."""
    return candidates[highest(effect_size, size)]


def distinct_genes(reference: Reference, genes: Ints) -> pd.DataFrame:
    """For each pair of types, the genes that differ 1.5-fold or more at FDR 0.05."""
    logs = np.log(reference.profile[genes].T, order="C")
    # With one donor, the variance between donors is only assumed.
    error = np.where(reference.n_donors > 1, reference.error[genes], reference.sampling[genes]).T.copy()
    # Benjamini and Hochberg's bound at each rank, as a squared z-score, spares every pair its p-values.
    bounds = special.ndtri(_DISTINCT_FDR / 2 * np.arange(len(genes), 0, -1) / max(len(genes), 1)) ** 2
    records = []
    for first, second in combinations(range(len(logs)), 2):
        difference = np.abs(logs[first] - logs[second])
        squares = difference**2 / (error[first] + error[second])
        least = bounds[np.sort(squares) >= bounds].min(initial=np.inf)
        count = np.count_nonzero((squares >= least) & (difference >= np.log(_LEAST_FOLD)))
        records.append((reference.types[first], reference.types[second], count))
    return pd.DataFrame(records, columns=["cell_type", "other", "n_distinct"])
