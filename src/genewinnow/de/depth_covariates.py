"""Covariates that only measure depth, such as genes per cell, which are left out of the model.

Sizes already cover depth. Such a covariate's effect among cells comes from their states, and taking
it off a difference in sequencing between the arms makes genes differ that do not.
"""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.design import labels
from genewinnow.design.formula import formula_variables, interacting_variables, without_variables
from genewinnow.design.question import Question
from genewinnow.design.summed import read_cell_numbers

# In 17 public data sets, totals and genes per cell reach 0.92 or more, also after a cut to 300 genes.
# The shares of mitochondrial, ribosomal and cell-cycle genes, and of MALAT1, reach 0.47.
_LEAST_CORRELATION = 0.85
_LEAST_RELIABILITY = 0.4  # below it, the allowance for noise would let any covariate pass
_SURE_CORRELATION = 0.8  # what few rows must show beyond doubt
_STANDARD_ERRORS = 4
_BLOCKS_READ = 6


def without_depth(counts: Counts, question: Question) -> tuple[Question, list[str]]:
    """The question without the covariates that only measure depth, and a note on each."""
    names = dict.fromkeys([*question.covariates, *formula_variables(question, counts.obs.columns)])
    others = (*question.roles, *question.batches)
    numbers = {name: _numbers(counts.obs, name, question) for name in names if name not in others}
    candidates = {name: values for name, values in numbers.items() if values is not None}
    if not candidates:
        return question, []
    found = _find(counts, question, candidates)
    tested = interacting_variables(question)
    dropped = [name for name in found if name not in tested and not _in_contrast(name, question)]
    notes = [
        f"'{name}' is left out: it only measures sequencing depth, which the samples' sizes already cover."
        if name in dropped
        else f"'{name}' only measures sequencing depth, which the samples' sizes already cover. It is kept "
        "because it is tested, but can make false calls in the other contrasts."
        for name in found
    ]
    covariates = tuple(name for name in question.covariates if name not in dropped)
    return replace(question, covariates=covariates, formula=without_variables(question, dropped)), notes


def _in_contrast(name: str, question: Question) -> bool:
    return any(re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", text) for text in question.contrasts)


def _numbers(obs: pd.DataFrame, name: str, question: Question) -> Floats | None:
    """A column's numbers, or None if it holds labels. Its faults are reported when the study is read."""
    values = labels.column(obs, name, "covariates" if name in question.covariates else "formula")
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
    else:
        numbers = labels.parse_numbers(labels.as_labels(values))
    return numbers if len(pd.unique(numbers[np.isfinite(numbers)])) > 2 else None


def _find(counts: Counts, question: Question, candidates: dict[str, Floats]) -> list[str]:
    """The candidates that follow the rows' total counts or detected genes, among rows that are alike."""
    pieces = counts.pieces(np.flatnonzero(labels.select_cells(counts.obs, question.where)))
    rows = np.concatenate(pieces[:: -(-len(pieces) // _BLOCKS_READ)])
    group = _alike(counts.obs.iloc[rows], question)
    varying = {name: values[rows] for name, values in candidates.items() if _varies(values[rows], group)}
    if not varying:
        return []
    halves = np.concatenate(list(counts.map_blocks(_depth_by_half, rows, "Measuring depth")), axis=-1)
    measures = list(halves)
    follows = _follows_in_samples if question.summed else _follows_in_cells
    if question.summed and (n_cells := read_cell_numbers(counts.obs.iloc[rows])) is not None:
        measures.append(halves[0] / np.maximum(n_cells, 1))
    found = []
    for name, values in varying.items():
        known = np.isfinite(values) & (halves[0].sum(axis=0) > 0)
        if any(follows(values[known], measure[:, known], group[known]) for measure in measures):
            found.append(name)
    return found


def _alike(obs: pd.DataFrame, question: Question) -> Ints:
    """Groups within which depth is compared: cell types and arms differ in depth and in all else too."""
    named = {"cell_type": question.cell_type}
    if question.control is not None or not question.summed:
        named["condition"] = question.condition
    if not question.summed:
        named["donor"] = question.donor
    keys = [labels.as_labels(labels.column(obs, name, role)).codes for role, name in named.items() if name]
    return np.unique([np.zeros(len(obs)), *keys], axis=1, return_inverse=True)[1].ravel()


def _varies(values: Floats, group: Ints) -> bool:
    return bool(pd.Series(values).groupby(group).nunique().max() > 1)


def _depth_by_half(block: Block) -> Floats:
    """Total counts and detected genes, in each of two halves of the genes: 2 × 2 × rows."""
    halves = [block.counts[:, start::2] for start in (0, 1)]
    totals = [np.asarray(half.sum(axis=1), dtype=float).ravel() for half in halves]
    return np.array([totals, [half.getnnz(axis=1) for half in halves]])


def _follows_in_cells(values: Floats, halves: Floats, group: Ints) -> bool:
    """A file that was cut to few genes measures depth with noise, and its two halves show how much."""
    agreement = max(_correlation(_ranks(halves[0]), _ranks(halves[1]), group), 0)
    reliability = max(2 * agreement / (1 + agreement), _LEAST_RELIABILITY)  # Spearman and Brown
    observed = abs(_correlation(_ranks(values), _ranks(halves.sum(axis=0)), group))
    least = _LEAST_CORRELATION * np.sqrt(reliability)
    return bool(observed >= least and _is_surely_above(observed, _SURE_CORRELATION * least, values, group))


def _follows_in_samples(values: Floats, halves: Floats, group: Ints) -> bool:
    """Few samples can fall in the same order by chance, so their values must lie on one line too."""
    depth = halves.sum(axis=0)
    if abs(_correlation(_ranks(values), _ranks(depth), group)) < _LEAST_CORRELATION:
        return False
    closest = max(abs(_correlation(values, scale, group)) for scale in (depth, np.sqrt(depth), np.log(depth)))
    return _is_surely_above(closest, _SURE_CORRELATION, values, group)


def _is_surely_above(correlation: float, least: float, values: Floats, group: Ints) -> bool:
    """By Fisher's z. A donor's value counts once, however many rows repeat it."""
    free = min(len(values) - len(np.unique(group)), len(np.unique(values))) - 2
    margin = _STANDARD_ERRORS / np.sqrt(max(free, 1))
    return bool(free > 0 and correlation >= np.tanh(np.arctanh(least) + margin))


def _ranks(values: Floats) -> Floats:
    return pd.Series(values).rank().to_numpy()


def _correlation(first: Floats, second: Floats, group: Ints) -> float:
    """Within groups; 0 if either does not vary there."""
    table = pd.DataFrame({"first": first, "second": second})
    one, other = (table - table.groupby(group).transform("mean")).to_numpy().T
    scale = np.linalg.norm(one) * np.linalg.norm(other)
    return float(one @ other / scale) if scale > 0 else 0.0
