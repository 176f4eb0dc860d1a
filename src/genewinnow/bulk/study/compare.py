"""From the runs to their means, and to the margins between strategies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.bulk.study.design import QUESTIONS, RANKING, SCENARIO, level_in_words

EVERYWHERE = "all"
LOWER, HIGHER, TIE = "lower", "higher", "unclear"
_SAME = 1e-6  # in a log ratio; the same genes in another order differ by rounding


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Each measure's mean over the replicates, and its Monte Carlo standard error."""
    groups = runs.drop(columns=["replicate", "place"]).groupby([*SCENARIO, "strategy"], sort=False)
    means = groups.mean()
    errors = groups.sem().add_suffix("_se")
    return means.join(errors)[[name + suffix for name in means for suffix in ("", "_se")]].reset_index()


def margin(scenarios: Sequence[pd.DataFrame], strategy: str, other: str) -> dict[str, Any]:
    """The ratio of two strategies' mean errors, with its 95% interval. Each table is replicates × strategies.

    Scenarios count alike, by a geometric mean, so that the hardest do not decide. Replicates are paired;
    the variance is the delta method's, and the degrees of freedom are Satterthwaite's.
    """
    errors = [np.maximum(each[[strategy, other]].to_numpy(), 1e-12) for each in scenarios]
    ours, theirs = np.exp(np.mean([np.log(each.mean(axis=0)) for each in errors], axis=0))
    variances = np.array([np.var(each / each.mean(axis=0) @ [1, -1], ddof=1) / len(each) for each in errors])
    reach = 0.0
    if variances.sum() > _SAME**2:
        df = variances.sum() ** 2 / (variances**2 / [len(each) - 1 for each in errors]).sum()
        reach = special.stdtrit(df, 0.975) * np.sqrt(variances.sum()) / len(errors)
    log_ratio = np.log(ours / theirs)
    return {
        "strategy": strategy,
        "other": other,
        "rmse": ours,
        "other_rmse": theirs,
        "ratio": np.exp(log_ratio),
        "ratio_low": np.exp(log_ratio - reach),
        "ratio_high": np.exp(log_ratio + reach),
        "verdict": TIE if abs(log_ratio) <= reach + _SAME else LOWER if log_ratio < 0 else HIGHER,
    }


def compare(runs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each question's pairs within each scenario, and over groups of scenarios."""
    labels = list(runs["strategy"].unique())
    tables = {
        scenario: part.pivot(index="replicate", columns="strategy", values="rmse")
        for scenario, part in runs.groupby(SCENARIO, sort=False)
    }
    every = list(tables.values())
    levels = pd.DataFrame(list(tables), columns=SCENARIO)
    leader, *rest = ranked(every, labels)
    within = []
    pooled = []
    for number, question in QUESTIONS.items():
        pairs = [(leader, other) for other in rest] if number == RANKING else question.pairs_among(labels)
        groups = {EVERYWHERE: every}
        groups |= {name: [every[row] for row in rows] for name, rows in _groups(levels, question.splits)}
        for strategy, other in pairs:
            for scenario, table in tables.items():
                difference = table[strategy] - table[other]
                place = {"question": number, **dict(zip(SCENARIO, scenario, strict=True))}
                paired = {"difference": difference.mean(), "difference_se": difference.sem()}
                within.append(place | margin([table], strategy, other) | paired)
        for name, group in groups.items():
            if number == RANKING:  # each group has a leader of its own
                first, *others = ranked(group, labels)
                pairs = [(first, other) for other in others]
            place = {"question": number, "scenarios": name, "n_scenarios": len(group)}
            pooled += [place | margin(group, *pair) for pair in pairs]
    return pd.DataFrame(within), pd.DataFrame(pooled)


def ranked(scenarios: Sequence[pd.DataFrame], labels: list[str]) -> list[str]:
    """The strategies from the least error to the most."""
    logs = np.mean([np.log(np.maximum(each[labels].mean(), 1e-12)) for each in scenarios], axis=0)
    return [labels[index] for index in np.argsort(logs, kind="stable")]


def _groups(levels: pd.DataFrame, splits: Sequence[Sequence[str]]) -> Iterator[tuple[str, pd.Index]]:
    """The name and the rows of each group. A factor with one level splits nothing."""
    for split in splits:
        if factors := [name for name in split if levels[name].nunique() > 1]:
            for key, rows in levels.groupby(factors, sort=False):
                yield ", ".join(map(level_in_words, factors, key)), rows.index
