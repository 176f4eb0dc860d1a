import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import analyse, cohort, paired_cohort, refusal

from genewinnow import PosteriorSettings
from genewinnow.de.empirical_null import empirical_null
from genewinnow.de.posterior import DonorPosterior
from genewinnow.de.published import PublishedTest, welch_test


@pytest.mark.parametrize(
    "settings",
    [PosteriorSettings(), PosteriorSettings(cap=0.5, stabilise=False, pseudocount=1, max_expression=1.2)],
)
def test_the_posterior_follows_its_formula(settings):
    cells = cohort()
    entry = analyse(cells, method="published", covariates="sex", posterior=settings).cell_type()
    factors, covariates = entry.embedding.factors, entry.embedding.covariates
    counts = cells.X[:, entry.cohort.genes].toarray()
    effects = covariates.values[:, None, :].astype(float) * factors.coefficients
    of_case = effects[..., covariates.names.index("condition[case]")]
    library = np.maximum(np.exp(effects.sum(axis=2) - of_case), 0.1)
    expression = np.exp(factors.scores @ factors.loadings.T + of_case)
    expression = np.minimum(expression, settings.max_expression or 2 * counts.max())
    rate = entry.embedding.dispersion.rate(settings.cap)
    rate = rate / max(stats.gmean(rate), 1) if settings.stabilise else rate
    mean = (counts + settings.pseudocount + rate * expression) / (library + rate)
    for found, by_cell in [(entry.posterior.mean, mean), (entry.posterior.variance, mean / (library + rate))]:
        expected = pd.DataFrame(by_cell).groupby(cells.obs["donor"].to_numpy()).mean()
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_welch_matches_scipy_on_the_arms_mixtures():
    mean, variance = np.random.default_rng(0).gamma(4, 0.3, (2, 9, 25))
    case = np.arange(9) < 4
    moments = [
        (mean[arm].mean(axis=0), np.sqrt(variance[arm].mean(axis=0) + mean[arm].var(axis=0)), arm.sum())
        for arm in (case, ~case)
    ]
    expected = stats.ttest_ind_from_stats(*moments[0], *moments[1], equal_var=False)
    found = welch_test(DonorPosterior(mean, variance), case, ~case)
    np.testing.assert_allclose(found.statistic, expected.statistic)
    np.testing.assert_allclose(found.pvalue, expected.pvalue)
    np.testing.assert_allclose(2**found.log2fc, moments[0][0] / moments[1][0])


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (0.4, 1.6), (-0.1, 0.3)])
def test_the_empirical_null_ignores_outliers(centre, spread):
    rng = np.random.default_rng(0)
    scores = np.concatenate([rng.normal(size=19_000), rng.normal(6, 1, 1000)])
    assert empirical_null(centre + spread * scores) == pytest.approx((centre, spread), abs=0.05 * spread)


def test_the_empirical_null_has_a_spread_even_for_equal_scores():
    assert empirical_null(np.full(12, 0.5)) == (0.5, 1)


def test_designs_beyond_the_published_test_are_refused():
    assert "two groups of different donors" in refusal(paired_cohort(), method="published")
    assert "no formula" in refusal(cohort(), method="published", formula="~ condition + sex")
    assert "no threshold" in refusal(cohort(), method="published", min_log2fc=1)


def test_the_empirical_null_names_its_estimator():
    rng = np.random.default_rng(0)
    assert empirical_null(rng.normal(size=500)).estimator == "locfdr"
    few = rng.normal(size=9)
    null = empirical_null(few)
    assert null.estimator == "trimmed moments"
    assert null.mean == pytest.approx(np.sort(few)[1:-1].mean())
    assert np.isfinite(empirical_null(few[:2])).all()


def test_the_published_log10pvalue_ranks_genes_whose_pvalue_is_zero():
    rng = np.random.default_rng(0)
    is_case = np.arange(200) < 100
    mean = rng.normal(1, 0.01, (200, 500))
    mean[is_case, :3] += [0.5, 2, 8]
    test = PublishedTest("case", DonorPosterior(mean, np.full(mean.shape, 1e-3)), is_case)
    outcome = test.outcomes["case"]
    assert not outcome.pvalue[:3].any()
    assert (np.diff(outcome.log10pvalue[:3]) > 100).all()
    scores = stats.norm.isf(stats.t.sf(outcome.statistic, outcome.df))[[0, *range(3, 500)]]
    expected = (np.log(2) + stats.norm.logsf(np.abs(scores - test.null.mean) / test.null.sd)) / -np.log(10)
    np.testing.assert_allclose(outcome.log10pvalue[[0, *range(3, 500)]], expected, rtol=1e-6, atol=1e-9)
