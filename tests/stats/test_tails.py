import numpy as np
import pytest
from scipy import integrate, special, stats

from genewinnow.stats.tails import log_f_tail, log_t_tail, rough_log_t_tail, t_half_width


def test_ordinary_tails_are_scipys():
    statistic, df = np.array([-40, -1, 0, 0.5, 3, 15.0]), np.array([3, 1, 7, 2.5, 100, 1e4])
    np.testing.assert_allclose(log_t_tail(statistic, df), stats.t.logsf(statistic, df), atol=1e-14)
    np.testing.assert_allclose(
        log_f_tail(statistic**2, 3, df), stats.f.logsf(statistic**2, 3, df), atol=1e-14
    )


@pytest.mark.parametrize("df", [3, 40, 500, 1e5])
def test_f_with_two_effects_follows_its_closed_form_across_the_underflow(df):
    statistic = np.logspace(0, 300, 3000)
    expected = -df / 2 * np.log1p(2 * statistic / df)
    assert expected.min() < -1000
    np.testing.assert_allclose(log_f_tail(statistic, 2, np.array(df)), expected, rtol=1e-9)


@pytest.mark.parametrize(("statistic", "df"), [(1e9, 38), (900, 198), (80, 2000), (40, 1e6)])
def test_far_t_is_the_integral_of_its_density(statistic, df):
    first = stats.t.logpdf(statistic, df)
    step = (df + statistic**2) / (df * statistic)
    area = integrate.quad(lambda x: np.exp(stats.t.logpdf(statistic + step * x, df) - first), 0, np.inf)[0]
    assert stats.t.sf(statistic, df) < 1e-280
    found = log_t_tail(np.array([statistic]), np.array([df]))
    assert found[0] == pytest.approx(first + np.log(area * step), rel=1e-9)


def test_limits():
    statistic = np.array([50, 300, np.inf, np.nan])
    np.testing.assert_allclose(
        log_t_tail(statistic, np.array(np.inf)), special.log_ndtr(-statistic), rtol=1e-9
    )


def test_the_rough_tail_is_exact_wherever_a_gene_could_be_called():
    statistic, df = np.meshgrid(np.linspace(0, 12, 121), np.geomspace(0.3, 1e4, 40))
    exact, rough = stats.t.logsf(statistic, df), rough_log_t_tail(statistic, df)
    is_small = exact < np.log(0.025)
    np.testing.assert_allclose(rough[is_small], exact[is_small], rtol=1e-10)
    np.testing.assert_allclose(rough, exact, atol=0.02)


def test_the_half_width_is_the_quantile_of_t():
    df = np.append(np.geomspace(0.05, 1e7, 500), [np.inf, np.nan])
    np.testing.assert_allclose(t_half_width(df), stats.t.ppf(0.975, df), rtol=1e-9)
