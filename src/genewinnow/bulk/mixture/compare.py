"""Comparing cell fractions between groups of samples."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.design import labels
from genewinnow.design.vocabulary import default_control
from genewinnow.errors import InputError, listing
from genewinnow.stats.fdr import benjamini_hochberg

COLUMNS = (
    "cell_type contrast n_control n_case mean_control mean_case difference ci_low ci_high "
    "statistic pvalue padj"
)


def read_groups(sheet: pd.DataFrame, condition: str, control: str | None) -> pd.Categorical:
    """Each sample's group, with the control first."""
    values = labels.column(sheet, condition, "--condition", "the sheet")
    groups = labels.as_labels(values, keep=[control or ""])
    labels.require_one_spelling(groups, condition)
    if len(groups.categories) < 2:
        held = listing(groups.categories) or "blanks"
        raise InputError(f"Column '{condition}' has only {held}. Name one with two groups.")
    first = (
        default_control(list(groups.categories))
        if control is None
        else labels.find_level(groups, control, condition, "--control")
    )
    return groups.reorder_categories([first, *groups.categories.drop(first)])


def compare_groups(fractions: pd.DataFrame, groups: pd.Categorical) -> pd.DataFrame:
    """Welch's t-test of each type's fraction, in each group against the control.

    Errors that all samples share, the platform's above all, largely cancel in a difference.
    """
    control, *cases = groups.categories
    fitted, tables = fractions.notna().all(axis=1).to_numpy(), []
    for case in cases:
        arms = [fractions[fitted & (groups == level)] for level in (control, case)]
        for level, arm in zip((control, case), arms, strict=True):
            if len(arm) < 2:
                raise InputError(f"Group '{level}' has {len(arm)} fitted samples, and a comparison needs 2.")
        errors = np.array([arm.var() / len(arm) + 1e-24 for arm in arms])
        df = errors.sum(axis=0) ** 2 / (errors.T**2 / [len(arm) - 1 for arm in arms]).sum(axis=1)
        means = [arm.mean().to_numpy() for arm in arms]
        difference, se = means[1] - means[0], np.sqrt(errors.sum(axis=0))
        reach, pvalue = special.stdtrit(df, 0.975) * se, 2 * special.stdtr(df, -np.abs(difference / se))
        values = (fractions.columns, f"{case} vs {control}", *map(len, arms), *means, difference)
        tests = (difference - reach, difference + reach, difference / se, pvalue, benjamini_hochberg(pvalue))
        tables.append(pd.DataFrame(dict(zip(COLUMNS.split(), values + tests, strict=True))))
    return pd.concat(tables, ignore_index=True)
