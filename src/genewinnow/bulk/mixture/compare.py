"""Comparing cell fractions between bulk samples, under any design.

Errors that all samples share, the platform's above all, largely cancel in a difference.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Mask
from genewinnow.design import labels
from genewinnow.design.compare import compare_values, require_testable
from genewinnow.design.contrasts import Contrast, level_vectors
from genewinnow.design.labels import Caller
from genewinnow.design.question import Question
from genewinnow.design.samples import Samples, read_samples
from genewinnow.errors import InputError
from genewinnow.status import Note

_CALLER = Caller(
    names={"donor": "subject", "covariates": "adjust", "batch": "", "sample": "", "cell_type": ""},
    table="the sheet",
    guesses_control=True,
)


def read_design(sheet: pd.DataFrame, question: Question) -> Samples:
    """The design of a sheet that has the bulk samples' rows. Their numbers of cells set no limit."""
    return replace(read_samples(sheet, question, _CALLER), n_cells=None)


def among_fitted(design: Samples, fitted: Mask) -> Samples:
    """Leave out the samples that cannot be fitted, and refuse a design with nothing left to test."""
    if not fitted[design.used].all():
        design = design.without(design.used[~fitted[design.used]], "that could not be fitted")
    require_testable(design)
    return design


def across_platforms(
    design: Samples, sheet: pd.DataFrame, question: Question, platforms: np.ndarray, fitted: Mask
) -> tuple[Samples, list[str]]:
    """As `among_fitted`, adjusted if possible for the platforms, each of which has errors of its own."""
    design = among_fitted(design, fitted)
    if len(set(platforms[design.used])) < 2:
        return design, []
    named = [sheet[name] for name in sheet if name in question.covariates or name in (question.formula or "")]
    if any((pd.factorize(column)[0] == pd.factorize(platforms)[0]).all() for column in named):
        return design, []
    name = "bulk_platform"
    if question.formula:
        question = replace(question, formula=f"{question.formula} + {name}")
    else:
        question = replace(question, covariates=(*question.covariates, name))
    try:
        adjusted = among_fitted(read_design(sheet.assign(**{name: platforms}), question), fitted)
    except InputError:
        warning = "The platforms cannot be told from the groups, so a difference may be one of platforms."
        return design, [Note(warning, "warning")]
    return adjusted, ["The differences are adjusted for the platform."]


def groups_of(design: Samples) -> np.ndarray:
    """Each sample's level of the condition, or '' if it takes no part."""
    return np.append(design.rows["condition"].to_numpy(dtype=object), "")[design.group]


def numbers_of(sheet: pd.DataFrame, question: Question) -> Floats | None:
    """Each sample's value of a condition that is a slope."""
    return labels.as_numbers(
        labels.column(sheet, question.condition, "condition"), question.condition, _CALLER
    )


def compare_fractions(fractions: pd.DataFrame, design: Samples) -> pd.DataFrame:
    """Test each type's fraction in each contrast. A subject's samples under one condition are averaged."""
    means = pd.DataFrame(design.means(fractions.to_numpy()[design.used]), columns=fractions.columns)
    tests = compare_values(design, means).drop(columns="cell_type")
    tests = tests.rename(columns={"quantity": "cell_type", "effect": "difference"})
    tables = []
    for contrast in design.contrasts:
        table = tests[tests["contrast"] == contrast.name].copy()
        for side, level in zip(("control", "case"), _levels_compared(design, contrast), strict=True):
            arm = means[design.rows["condition"] == level].dropna()
            table[side] = level
            table[f"n_{side}"] = pd.array([len(arm) if level else None] * len(table), dtype="Int64")
            table[f"mean_{side}"] = arm.mean().to_numpy()
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _levels_compared(design: Samples, contrast: Contrast) -> tuple[str, str]:
    """The control and the case, if the contrast is their difference, however it was written."""
    vectors = {} if contrast.is_joint else level_vectors(design.columns)
    for control, case in permutations(vectors, 2):
        if np.allclose(vectors[case] - vectors[control], contrast.weights[0]):
            return control, case
    return "", ""
