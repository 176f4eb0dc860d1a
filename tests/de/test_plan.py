"""Plans, beside the studies that they foretell."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from plot.cases import case
from scipy import special, stats
from support import CLEAR, analyse

import genewinnow as gw
from genewinnow.de.charts.plan import plan as plot_plan
from genewinnow.de.plan import plan_study, plan_text, what_was_detectable
from genewinnow.simulate import case_control
from genewinnow.simulate.perturbations import planted_screen
from genewinnow.stats.forecast import Pilot, Study, detectable_size
from genewinnow.status import TESTED


@cache
def study(n_donors, n_cells, share=0.3):
    return analyse(
        case_control(n_donors, n_donors, n_cells, replace(CLEAR, n_genes=1000, share_changed=share))
    )


def test_the_forecast_is_that_of_benjamini_and_hochberg_on_known_effects():
    rng = np.random.default_rng(0)
    truth = np.where(rng.random(8000) < 0.15, rng.normal(0, 2.5, 8000), 0)
    parts = rng.normal(size=(8000, 8))
    parts /= np.linalg.norm(parts, axis=1, keepdims=True)
    ones = np.ones(8000)
    pilot = Pilot(truth + rng.normal(size=8000), ones, 1000 * ones, ones / 2, ones, parts, 8, 0, 0.05)
    for size, gain in ((Study(3), 3), (Study(2, 4), 2 / (0.5 + 0.5 / 4))):
        pvalues = 2 * stats.norm.sf(np.abs(truth * np.sqrt(gain) + rng.normal(size=8000)))
        called = (stats.false_discovery_control(pvalues) <= 0.05).sum()
        [row] = pilot.forecasts([size])
        assert row["expected_calls"] == pytest.approx(called, rel=0.15)
        assert row["ci_low"] < called < row["ci_high"]


def noise_pilot(seed, spread=1.0):
    """No gene changes. As in sparse genes, the share of sampling rises with the observed effect."""
    rng = np.random.default_rng(seed)
    statistic = spread * rng.standard_t(20, 4000)
    sampling = special.expit(np.abs(statistic) + rng.normal(size=4000))
    parts = rng.normal(size=(4000, 22))
    parts /= np.linalg.norm(parts, axis=1, keepdims=True)
    ones = np.ones(4000)
    return Pilot(statistic, ones, 20 * ones, sampling, rng.random(4000), parts, 20, 0, 0.05)


@pytest.mark.parametrize(("seed", "spread"), [(0, 1), (1, 1), (2, 1.05)])
def test_noise_foretells_no_calls(seed, spread):
    [row] = noise_pilot(seed, spread).forecasts([Study(3.6)])
    assert row["expected_calls"] < 5
    assert row["ci_high"] < 0.04 * 4000


@pytest.mark.parametrize("share", [0, 0.3])
def test_no_forecast_or_limit_falls_as_donors_are_added(share):
    table = plan_study(study(4, 15, share), [2, 3, 4, 6, 10, 20, 40, 80])
    for column in ("expected_calls", "ci_low", "ci_high"):
        assert table[column].is_monotonic_increasing


def test_a_slope_counts_donors_in_all():
    result = case("continuous")
    assert "10 donors in all" in plan_text(result.plan(donors=[10]))
    assert plot_plan(result, donors=[10, 20]).axes[0].get_xlabel() == "donors in all"
    assert "10 donors in each arm" in plan_text(study(4, 15).plan(donors=[10]))


def test_the_detectable_size_has_its_power():
    size = detectable_size(0.5, 30, 0.001, 0)
    assert stats.nct.sf(stats.t.isf(0.0005, 30), 30, size / 0.5) == pytest.approx(0.8, abs=0.02)


def test_more_donors_and_more_cells_are_foretold():
    table = plan_study(study(4, 15), [4, 12], [15, 60]).set_index(["donors", "cells"])
    for size in ((4, 15), (12, 15), (4, 60)):
        assert table["expected_calls"][size] == pytest.approx(len(study(*size).calls), rel=0.3)
    assert table["detectable_log2fc"][12, 15] < 0.6 * table["detectable_log2fc"][4, 15]
    assert table["sampling_share"][4, 60] < table["sampling_share"][4, 15]
    assert (table["calls_with_double_cells"] >= table["expected_calls"]).all()
    assert set(table["donors_now"]) == {4}


def test_a_result_with_no_calls_says_what_it_could_have_found():
    result = study(4, 15, 0)
    [sentence] = what_was_detectable(result).values()
    numbers = [float(word) for word in sentence.split() if word[0].isdigit() and "%" not in word]
    now, half, donors = numbers
    table = plan_study(result, [4, int(donors) // 2])
    assert list(table["ci_low"]) == [0, 0]
    assert list(table["detectable_log2fc"]) == pytest.approx([now, half], rel=0.15)
    assert not what_was_detectable(study(4, 15))


@pytest.mark.parametrize(
    "name", ["paired", "repeated", "types", "threshold", "continuous", "interaction", "published"]
)
def test_every_test_of_every_design_gets_a_plan_or_a_reason(name):
    result = case(name)
    table = plan_study(result, [2, 40])
    assert list(table["contrast"][::2]) == list(result.summary["contrast"])
    planned = table[table["status"] == TESTED]
    assert planned.empty == (name == "published")
    assert planned["expected_calls"].between(planned["ci_low"], planned["ci_high"]).all()
    assert (np.diff(planned["detectable_log2fc"])[::2] < 0).all()
    assert plan_text(table).count("no plan") == (len(table) - len(planned)) / 2


def test_summed_counts_are_planned_without_cells():
    counts = study(4, 15).donor_counts()
    sheet = study(4, 15).donors.set_index("id")[["donor", "condition"]]
    result = analyse(counts, metadata=sheet, summed=True)
    assert plan_study(result)["expected_calls"].is_monotonic_increasing
    assert "twice the reads" in plan_text(plan_study(result))
    with pytest.raises(gw.InputError, match="n_cells"):
        plan_study(result, cells=100)


@pytest.mark.parametrize("donors", [1, [], [4.5], "ten", float("nan"), None])
def test_a_size_must_be_a_whole_number(donors):
    with pytest.raises(gw.InputError, match="whole numbers"):
        plan_study(study(4, 15), donors)


def test_the_plot_shows_the_table():
    [*_, line] = plot_plan(study(4, 15), donors=[12, 6]).axes[0].lines
    assert list(line.get_ydata()) == list(plan_study(study(4, 15), [6, 12])["expected_calls"])


def test_each_level_of_a_screen_is_planned():
    sums = planted_screen(14, 300, n_cells=100, control_cells=10_000, summed=True)
    result = gw.differential_expression(
        sums, donor="replicate", condition="guide", control="NT", summed=True, checks=False
    )
    table = plan_study(result, 4)
    planned = table[table["status"] == TESTED]
    assert result.census.columns.is_screen and len(planned) == len(table) - 1
    assert planned["expected_calls"].sum() == pytest.approx(planned["calls_now"].sum(), rel=0.3)
