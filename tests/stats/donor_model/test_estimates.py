"""The donor-level model on summed counts with a planted truth."""

import numpy as np
import pytest
from scipy import stats

from genewinnow.stats.donor_model.donor_spread import Effect
from genewinnow.stats.donor_model.estimates import estimate_effects, shrink
from genewinnow.stats.donor_model.linear import Stratum
from genewinnow.stats.donor_model.model import fit_counts, refit_for_test
from genewinnow.stats.donor_model.moderation import moderate
from genewinnow.stats.donor_model.response import SummedCounts
from genewinnow.stats.donor_model.shared_axes import find_axes
from genewinnow.stats.matrices import Design

N_GENES = 1500
ARMS = np.arange(16) % 2.0
NO_AXES = np.empty((N_GENES, 0))


def draw(seed, extra=0.0, exposure=ARMS, sizes=None, spread=0.2):
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.normal(0, 0.4, len(exposure))) if sizes is None else sizes
    noise = rng.normal(0, spread, (len(exposure), N_GENES)) * np.exp(rng.normal(0, 0.4, N_GENES))
    return rng.poisson(sizes[:, None] * np.exp(rng.normal(4, 1, N_GENES) + noise + extra)).astype(float)


def estimate(counts, exposure=ARMS, donor=None, axes=NO_AXES):
    design = Design(
        np.column_stack([np.ones(len(counts)), exposure]), np.arange(len(counts)) if donor is None else donor
    )
    summed = SummedCounts(counts, np.ones(N_GENES))
    model = fit_counts(summed, design, np.eye(2)[[1]])
    for_test = refit_for_test(summed, model, np.array([False, True]))
    [result] = estimate_effects(for_test, model.fit.coefficients[[1]], find_axes(for_test, axes))
    return result


def pvalues(result, kind="measured"):
    effect = result.baseline.beyond(getattr(result, kind))
    return 2 * stats.t.sf(np.abs(effect.value / effect.se), effect.df)


def test_moderation_recovers_the_conjugate_posterior():
    rng = np.random.default_rng(0)
    prior_df, df, count = 4, 6, 20_000
    squares = 0.05 * prior_df / rng.chisquare(prior_df, count) * rng.chisquare(df, count)
    ones = np.ones(count)
    scaled = moderate(Stratum(squares, df * ones, ones), ones, rng.random(count)).scaled()
    ratio = scaled.multiplier / ((squares + 0.05 * prior_df) / (df + prior_df))
    # The prior's bumps blur the sharp lower edge of an inverse χ², so the smallest variances differ most.
    assert np.quantile(ratio, [0.25, 0.5, 0.95]) == pytest.approx(1, abs=0.06)
    assert np.quantile(ratio, 0.05) > 0.8
    assert np.median(scaled.df_at(3 * ones)) == pytest.approx(df + prior_df, rel=0.15)


@pytest.mark.parametrize("sizes", [None, np.geomspace(0.01, 10, 16)], ids=["alike", "very uneven"])
def test_null_pvalues_hold_their_level(sizes):
    found = np.concatenate(
        [pvalues(estimate(draw(seed, sizes=sizes) + (np.arange(16) == 15)[:, None])) for seed in range(8)]
    )
    assert 0.03 < np.mean(found < 0.05) < 0.057
    assert np.mean(found < 0.001) < 0.0018


@pytest.mark.parametrize("kind", ["measured", "denoised"])
@pytest.mark.parametrize("n_noisy", [3, 8, 13])
def test_a_more_variable_arm_of_any_size_holds_the_level(n_noisy, kind):
    arms = (np.arange(16) < n_noisy) * 1.0
    noise = np.random.default_rng(9).normal(0, 0.4, (6, 16, N_GENES)) * arms[:, None]
    results = [estimate(draw(seed, noise[seed], spread=0.1), arms) for seed in range(6)]
    found = np.concatenate([pvalues(result, kind) for result in results])
    assert 0.004 < np.mean(found < 0.01) < 0.016


def test_a_shallow_gene_is_tested_nearly_as_by_the_likelihood_ratio():
    counts = np.random.default_rng(0).poisson(3, (16, N_GENES)).astype(float)
    counts[:, 0] = np.where(ARMS, 4, np.arange(16) % 4 == 0)  # 32 against 4
    deviance = 2 * (32 * np.log(32 / 18) + 4 * np.log(4 / 18))
    measured = estimate(counts).measured
    assert measured.value[0] == pytest.approx(np.log(8), abs=0.1)
    assert measured.value[0] / measured.se[0] == pytest.approx(
        np.sqrt(deviance), rel=0.1
    )  # Wald's is 22% lower


def test_shrinking_recovers_the_conjugate_posterior_mean():
    rng = np.random.default_rng(1)
    se = rng.uniform(0.2, 1, 5000)
    value = rng.normal(0, 0.5, 5000) + rng.normal(0, se)
    shrunk = shrink(Effect(value, se, np.full(5000, 1e4)))
    assert np.abs(shrunk - value * 0.25 / (0.25 + se**2)).mean() < 0.03
    assert ((shrunk / value > 0) & (shrunk / value < 1)).all()


def test_one_sided_change_leaves_other_genes_at_zero():
    truth = np.where(np.arange(N_GENES) % 3 == 0, 0.8, 0)
    result = estimate(draw(1, np.outer(ARMS, truth)))
    assert result.measured.value[truth == 0].mean() == pytest.approx(0, abs=0.02)
    assert result.measured.value[truth > 0].mean() == pytest.approx(0.8, abs=0.03)


def test_a_gene_absent_from_one_arm_gets_a_finite_effect():
    counts = draw(2)
    counts[:, 0] = ARMS * 12
    result = estimate(counts)
    assert 2 < result.measured.value[0] < 6
    assert pvalues(result)[0] < 1e-5


@pytest.mark.parametrize("given", [True, False], ids=["cell axis", "hidden factor"])
def test_chance_spread_along_an_axis_is_removed_but_a_real_shift_is_kept(given):
    rng = np.random.default_rng(4)
    axis, scores = rng.normal(0, 0.4, N_GENES), rng.normal(size=16)
    scores -= np.polyfit(ARMS, scores, 1)[0] * ARMS
    axes = axis[:, None] if given else NO_AXES
    by_chance = estimate(draw(3, np.outer(scores + 0.5 * ARMS, axis), spread=0.1), axes=axes)
    assert by_chance.n_axes >= 1
    assert np.polyfit(axis, by_chance.measured.value, 1)[0] == pytest.approx(0.5, abs=0.08)
    assert by_chance.share_removed > 0.6
    left = np.polyfit(axis, by_chance.denoised.value, 1)[0]
    assert left == pytest.approx(0.5 * (1 - by_chance.share_removed), abs=0.04)
    assert np.median(by_chance.denoised.se / by_chance.measured.se) < 0.8

    real = estimate(draw(3, np.outer(0.3 * scores + 1.5 * ARMS, axis), spread=0.1), axes=axes)
    assert real.share_removed < 0.01
    assert np.polyfit(axis, real.denoised.value, 1)[0] == pytest.approx(1.5, abs=0.3)
    assert np.mean(pvalues(real) < 0.01) > 0.45


def test_rows_of_a_donor_with_its_own_slope_do_not_count_as_replicates():
    donor, dose = np.repeat(np.arange(6), 5), np.tile(np.linspace(-1, 1, 5), 6)
    slopes = np.random.default_rng(5).normal(0, 0.2, (4, 6, N_GENES))
    counts = [draw(seed, slopes[seed][donor] * dose[:, None], dose, spread=0.05) for seed in range(4)]
    found = np.concatenate([pvalues(estimate(each, dose, donor)) for each in counts])
    assert 0.025 < np.mean(found < 0.05) < 0.06


def test_a_few_deep_donors_among_tiny_ones_hold_the_level():
    sizes = np.where(np.isin(np.arange(16), [0, 1, 2]), 20, 0.1)
    found = np.concatenate([pvalues(estimate(draw(seed, sizes=sizes))) for seed in range(6)])
    assert np.mean(found < 0.05) < 0.06
    assert np.mean(found < 0.001) < 0.002


def test_shrinking_spares_a_lone_clear_change():
    rng = np.random.default_rng(2)
    value = np.append(-2, rng.normal(0, 0.25, 1000))
    shrunk = shrink(Effect(value, np.full(1001, 0.25), np.full(1001, 8.0)))
    assert shrunk[0] < -1
    assert np.abs(shrunk[1:]).max() < 0.2


@pytest.mark.parametrize("df", [200, 2400])
def test_large_statistics_keep_their_degrees_of_freedom(df):
    rng = np.random.default_rng(0)
    ones = np.ones(500)
    squares = rng.lognormal(-3, 1, 500) * rng.chisquare(df, 500)
    scaled = moderate(Stratum(squares, df * ones, ones), ones, rng.random(500)).scaled()
    assert np.median(scaled.df_at(20 * ones)) == pytest.approx(df, rel=0.15)
