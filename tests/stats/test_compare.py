"""The comparison of any values, against the textbook tests that it generalises."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from genewinnow.stats.compare import compare


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_two_unpaired_groups_give_welchs_test():
    is_case = np.arange(13) >= 4
    values = noise(13, 20) * np.where(is_case, 1, 3)[:, None]
    found = compare(values, np.column_stack([np.ones(13), is_case]), np.arange(13), np.array([0, 1]))
    welch = stats.ttest_ind(values[is_case], values[~is_case], equal_var=False)
    np.testing.assert_allclose(
        [found.statistic, found.df, found.pvalue], [welch.statistic, welch.df, welch.pvalue]
    )
    np.testing.assert_allclose([found.ci_low, found.ci_high], welch.confidence_interval())


@pytest.mark.parametrize("n_pairs", [2, 7])
def test_pairs_give_the_paired_t_test(n_pairs):
    values = noise(2 * n_pairs, 20)
    matrix = np.column_stack([np.ones(2 * n_pairs), np.tile([0, 1], n_pairs)])
    found = compare(values, matrix, np.arange(2 * n_pairs) // 2, np.array([0, 1]))
    paired = stats.ttest_rel(values[1::2], values[::2])
    np.testing.assert_allclose(
        [found.statistic, found.df, found.pvalue], [paired.statistic, paired.df, paired.pvalue]
    )


def test_a_slope_has_the_hc2_error_whatever_the_units_and_redundant_columns():
    matrix = np.column_stack([np.ones(15), noise(15, 2) * [1e6, 1e-3]])
    values = noise(3, 15).T
    found = compare(values, np.hstack([matrix, matrix[:, 2:]]), np.arange(15), np.array([0, 1, 0, 0]))
    fit = sm.OLS(values[:, 0], matrix).fit(cov_type="HC2")
    np.testing.assert_allclose([found.effect[0], found.se[0]], [fit.params[1], fit.bse[1]], rtol=1e-5)


def test_a_joint_test_within_donors_is_hotellings():
    values = noise(24, 1)
    matrix = np.column_stack([np.ones(24), np.tile(np.eye(3)[:, 1:], (8, 1))])
    found = compare(values, matrix, np.arange(24) // 3, np.eye(3)[1:])
    visits = values.reshape(8, 3)
    from statsmodels.stats.multivariate import test_mvmean

    assert found.pvalue[0] == pytest.approx(test_mvmean(visits[:, 1:] - visits[:, :1]).pvalue)


@pytest.mark.parametrize("sizes", [(2, 2, 2), (4, 6, 10)])
def test_a_joint_test_between_donors_holds_its_level(sizes):
    arm = np.repeat(range(3), sizes)
    matrix = np.column_stack([np.ones(len(arm)), arm == 1, arm == 2])
    found = compare(noise(len(arm), 4000), matrix, np.arange(len(arm)), np.eye(3)[1:])
    assert 0.005 < np.mean(found.pvalue < 0.05) < 0.06


def test_constant_values_show_no_difference():
    matrix = np.column_stack([np.ones(6), np.arange(6) > 2])
    found = compare(np.tile([0, 0.3, 1e9], (6, 1)), matrix, np.arange(6), np.array([0, 1]))
    assert (found.pvalue > 0.9).all()


def test_a_group_of_one_gives_students_test():
    values = noise(7, 20)
    found = compare(values, np.column_stack([np.ones(7), np.arange(7) == 0]), np.arange(7), np.array([0, 1]))
    np.testing.assert_allclose(found.pvalue, stats.ttest_ind(values[:1], values[1:]).pvalue)


ARM = np.arange(20) % 2
MALE = np.isin(np.arange(20), [0, 1, 2, 4, 6])
DOSES = np.repeat([0, 1, 2], 4)
LEVERAGED = {
    "one run with a sample of each arm": ([np.arange(20) < 2, ARM * (np.arange(20) >= 2), ARM], 1),
    "one male in an arm": ([ARM, MALE, ARM * MALE], 1),
    "one sample at a dose, jointly": (np.eye(4)[[*DOSES, 3]].T[1:], 3),
    "a far dose": ([[*DOSES, 100]], 1),
    "a less far dose": ([[*DOSES, 7]], 1),
}


@pytest.mark.parametrize("visits", [1, 3])
@pytest.mark.parametrize("name", LEVERAGED)
def test_a_contrast_that_rests_on_a_donor_fitted_exactly_holds_its_level(name, visits):
    columns, n_tested = LEVERAGED[name]
    donor = np.repeat(np.arange(len(columns[0])), visits)
    matrix = np.column_stack([np.ones(len(columns[0])), *columns])[donor]
    values = noise(2 * len(donor), 4000)
    values = values[len(donor) :] + 2 * values[donor]
    found = compare(values, matrix, donor, np.eye(matrix.shape[1])[-n_tested:])
    assert 0.025 < np.mean(found.pvalue < 0.05) < 0.065


def test_cautious_degrees_of_freedom_hold_the_rate_in_a_small_group():
    is_case = np.arange(12) < 3
    values = np.random.default_rng(0).normal(size=(12, 20_000))
    design = np.c_[np.ones(12), is_case], np.arange(12), np.array([0.0, 1])
    welch, cautious = (compare(values, *design, cautious=each) for each in (False, True))
    np.testing.assert_allclose(cautious.df, np.minimum(welch.df, (1 / 3 + 1 / 9) ** 2 / (1 / 18 + 1 / 648)))
    assert np.mean(cautious.pvalue < 0.01) < 0.01 < np.mean(welch.pvalue < 0.01)
