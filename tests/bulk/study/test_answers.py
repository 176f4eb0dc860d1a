"""The answers, on runs whose errors are planted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plot.search_cases import study

from genewinnow.bulk.study.compare import compare, margin, summarise


def errors(rng, ratio, level=1.0, replicates=5):
    shared = level * rng.lognormal(0, 0.3, (replicates, 1))
    return pd.DataFrame(shared * rng.lognormal(0, 0.1, (replicates, 2)) * [ratio, 1], columns=["a", "b"])


@pytest.mark.parametrize("levels", [[1], [0.01, 0.1, 1, 1]])
def test_the_interval_covers_the_true_ratio_and_finds_the_winner(levels):
    rng = np.random.default_rng(0)
    found = pd.DataFrame([margin([errors(rng, 0.7, each) for each in levels], "a", "b") for _ in range(250)])
    assert 0.9 < ((found["ratio_low"] < 0.7) & (found["ratio_high"] > 0.7)).mean() < 0.99
    assert (found["verdict"] == "lower").mean() > 0.9


def planted(change):
    """A study in which every strategy has the same errors, until they are changed."""
    runs = pd.concat([study().runs.assign(discordant=share) for share in (0.0, 0.3)], ignore_index=True)
    runs["rmse"] = 0.1 + 0.01 * runs["replicate"]
    change(runs)
    comparisons, verdicts = compare(runs)
    return replace(study(), runs=runs, summary=summarise(runs), comparisons=comparisons, verdicts=verdicts)


def test_an_answer_names_the_winner_or_the_tie_with_its_margin():
    def change(runs):
        runs.loc[runs["strategy"] == "variance-ratio", "rmse"] *= 2
        runs.loc[runs["strategy"] == "markers", "rmse"] *= 0.8

    found = planted(change)
    answer = found.answers()[0]
    assert answer.startswith(
        "In part. Over all 4 scenarios, effect-size beats variance-ratio; it ties with variance-ratio "
        "(types) and condition-number; it loses to markers."
    )
    assert "against variance-ratio: effect-size wins; the error of effect-size is 50% lower" in answer
    assert "against markers: markers wins; the error of effect-size is 25% higher" in answer
    assert "against condition-number: a tie, with the same error in every run" in answer
    assert "Over all 4 scenarios, markers wins against every other" in found.sentences()[-1]


def test_no_scenario_is_left_out_of_an_answer():
    def change(runs):
        is_search = runs["strategy"] == "information"
        fails = (runs["regime"] == "covariance-only") & (runs["discordant"] > 0)
        runs.loc[is_search, "kept_covariance_only"] = np.where(fails[is_search], 0.0, 1.0)
        runs.loc[is_search, "rmse"] *= np.where(fails[is_search], 1.5, 0.5)

    answer = planted(change).answers()[1]
    assert "information keeps 50% (0% to 100%)" in answer
    assert "information wins 3, loses 1 and ties 0" in answer
    assert "But in the scenarios 'covariance-only, 30% discordant', effect-size wins" in answer
