"""Each statistic of the screen against an answer computed another way."""

from types import SimpleNamespace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, sparse, stats
from statsmodels.stats.oneway import anova_oneway
from support import as_counts

import genewinnow as gw
from genewinnow.bulk.panel import refits
from genewinnow.bulk.panel.anova import Anova, deviance_pvalue, specificity
from genewinnow.bulk.panel.choose import distinct_genes, highest
from genewinnow.bulk.panel.residuals import DepthModel, cell_design, fit_depth_model, sum_residuals
from genewinnow.counts.sums import sum_groups

RNG = np.random.default_rng(0)
KIND = RNG.permutation(np.repeat([0, 1, 2], [90, 45, 15]))
DEPTH = np.exp(RNG.normal(7, 0.9, 150))
MODEL = DepthModel(np.geomspace(4e-4, 2e-2, 6), np.linspace(0.1, 1.2, 6))
MEAN = DEPTH[:, None] * MODEL.rate * np.exp(RNG.normal(0, 0.4, (3, 6)))[KIND]
COUNTS = RNG.negative_binomial(2, 2 / (2 + MEAN)).astype(float)
NULL_MEAN = DEPTH[:, None] * MODEL.rate
RESIDUALS = (COUNTS - NULL_MEAN) / np.sqrt(NULL_MEAN + MODEL.dispersion * NULL_MEAN**2)
BATCH, AGE = (KIND + RNG.integers(2, size=150)) % 3, RNG.normal(50, 9, 150) + 4 * KIND
ADJUSTMENTS = {
    "batch": (pd.Categorical(BATCH), np.eye(3)[BATCH, 1:]),
    "age": (AGE, AGE),
    "same batch": (pd.Categorical(BATCH + 5), np.empty((150, 0))),
}


def anova(names=()):
    adjustments = {name: ADJUSTMENTS[name][0] for name in names}
    cells = SimpleNamespace(cells=np.arange(150), cell_type=pd.Categorical(KIND), adjustments=adjustments)
    counts = as_counts(sparse.csr_matrix(COUNTS))
    return Anova(sum_residuals(counts, cells.cells, DEPTH, cell_design(cells), MODEL, np.arange(1))[0])


def glm(gene, design):
    family = sm.families.NegativeBinomial(alpha=MODEL.dispersion[gene])
    return sm.GLM(COUNTS[:, gene], design, family, offset=np.log(DEPTH)).fit(tol=1e-12, scale="X2")


@pytest.mark.parametrize("names", [(), ("batch",), ("age",), ("batch", "age", "same batch")])
def test_sums_of_squares_and_f_are_those_of_least_squares(names):
    own, reduced = anova(names), np.column_stack([np.ones(150), *(ADJUSTMENTS[name][1] for name in names)])
    for gene, values in enumerate(RESIDUALS.T):
        full = sm.OLS(values, np.column_stack([reduced, np.eye(3)[KIND, 1:]])).fit()
        null = sm.OLS(values, reduced).fit()
        found = own.between[gene], own.within[gene], *np.array(own.f_test())[:, gene]
        np.testing.assert_allclose(
            found, (null.ssr - full.ssr, full.ssr, *full.compare_f_test(null)[:2]), 1e-5
        )


def test_welch_and_equal_type_squares():
    expected = [tuple(anova_oneway(values, KIND, use_var="unequal")) for values in RESIDUALS.T]
    np.testing.assert_allclose(np.transpose(anova().welch_test()), expected, 1e-5)
    by_type = pd.DataFrame(RESIDUALS).groupby(KIND)
    squares = by_type.mean().var(ddof=0), by_type.var().mean()
    np.testing.assert_allclose(anova().equal_type_squares(), squares, 1e-5)


def test_likelihood_ratio_is_the_fall_in_deviance():
    fall = [glm(gene, np.ones(150)).deviance - glm(gene, np.eye(3)[KIND]).deviance for gene in range(6)]
    found = refits.likelihood_ratio_test(COUNTS, DEPTH, KIND, MODEL.dispersion)
    np.testing.assert_allclose(found, (fall, stats.chi2.sf(fall, 2)), 1e-5)


def test_location_scale_matches_direct_maximisation():
    def best(gene, own):
        def loss(logs):
            mean, size = DEPTH[own] * np.exp(logs[0]), np.exp(logs[1])
            return -stats.nbinom.logpmf(COUNTS[own, gene], size, size / (size + mean)).sum()

        return -optimize.minimize(loss, [np.log(MODEL.rate[gene]), 0], bounds=[(-15, 0), (-4.6, 5.3)]).fun

    gain = [
        2 * (sum(best(gene, kind == KIND) for kind in range(3)) - best(gene, KIND >= 0)) for gene in range(6)
    ]
    statistic, pvalue = refits.location_scale_test(COUNTS, DEPTH, KIND)
    np.testing.assert_allclose(statistic, gain, atol=0.05)
    assert (pvalue >= stats.chi2.sf(statistic, 4) * (1 - 1e-9)).all()


def test_location_scale_holds_its_level_and_sees_a_change_in_spread_alone():
    rng, kind = np.random.default_rng(5), np.arange(300) % 3
    size = np.where((kind[:, None] == 0) & (np.arange(700) < 50), 0.5, 4)
    counts = rng.negative_binomial(size, size / (size + 4)).astype(float)
    pvalue = refits.location_scale_test(counts, np.ones(300), kind)[1]
    assert (pvalue[:50] < 1e-3).all()
    assert 0.02 < (pvalue[50:] <= 0.05).mean() < 0.07


def test_leverage_and_cooks_distance():
    obs = pd.DataFrame({"type": KIND.astype(str)}, index=[f"cell{at}" for at in range(len(KIND))])
    panel = gw.select_panel(ad.AnnData(COUNTS, obs), cell_type="type", genes=list("012345"))
    for gene, found in panel.genes.iloc[:6].iterrows():
        family = sm.families.NegativeBinomial(alpha=found["dispersion"])
        fit = sm.GLM(COUNTS[:, gene], np.eye(3)[KIND], family, exposure=COUNTS.sum(axis=1)).fit(scale="X2")
        expected = fit.get_influence(observed=False)
        cell = expected.cooks_distance[0].argmax()
        assert found["influential_cell"] == f"cell{cell}"
        assert found["leverage"] == pytest.approx(expected.hat_matrix_diag[cell], 1e-4)
        assert found["cooks_distance"] == pytest.approx(expected.cooks_distance[0][cell], 1e-3)


@pytest.mark.parametrize("names", [(), ("batch",)])
def test_permutation_has_the_usual_f_and_holds_its_level(names):
    rng = np.random.default_rng(1)
    design = np.column_stack([np.eye(3)[KIND], *(ADJUSTMENTS[name][1] for name in names)])
    orders = np.array([rng.permutation(150) for _ in range(199)])
    statistic = refits.permutation_test(RESIDUALS, design, 3, orders)[0]
    np.testing.assert_allclose(statistic, anova(names).f_test()[0], 1e-3)

    skewed = rng.gamma(0.3, size=(150, 2000)) + 3 * len(names) * BATCH[:, None]
    skewed[:, :20] += 3 * KIND[:, None]
    pvalue = refits.permutation_test(skewed, design, 3, orders)[1]
    assert (pvalue[:20] == 1 / 200).all()
    assert 0.03 < (pvalue[20:] <= 0.05).mean() < 0.07


def test_deviance_of_totals_is_the_g_test():
    totals = np.array([[5.0, 1e6], [30, 2e6], [9, 5e5]])
    statistic = stats.chi2_contingency(totals, lambda_="log-likelihood")[0]
    assert deviance_pvalue(totals, np.full(2, 2.0))[0] == pytest.approx(stats.chi2.sf(statistic / 2, 2), 1e-3)


def test_entropy_and_gini_by_hand():
    entropy, gini = specificity(np.array([[2.0, 2, 2, 2], [0, 7, 0, 0], [1, 0, 0, 1], [4, 2, 1, 1]]))
    np.testing.assert_allclose(entropy, [1, 0, 0.5, 0.875])
    np.testing.assert_allclose(gini, [0, 1, 2 / 3, 5 / 12])


def test_dispersion_trend_is_that_within_types():
    rng, kind = np.random.default_rng(2), np.arange(400) % 2
    mean = np.exp(rng.normal(0.5, 1, 300) + rng.normal(0, 1, (2, 300)))[kind]
    sums = sum_groups(as_counts(sparse.csr_matrix(rng.negative_binomial(2, 2 / (2 + mean)))), kind)
    assert np.median(fit_depth_model(sums, np.arange(2)).dispersion) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("most", [0, 1, 7, 40, 99])
def test_the_highest_values_are_the_first_of_a_stable_sort(most):
    values = np.random.default_rng(most).choice([-np.inf, 0, 1, 2, 3, np.nan], 40)
    assert highest(values, most).tolist() == np.argsort(-values, kind="stable")[:most].tolist()


def test_distinct_genes_are_those_that_pass_benjamini_and_hochberg():
    rng = np.random.default_rng(2)
    logs, error = rng.normal(0, [0.01, 0.01, 0.6], (400, 3)), rng.uniform(0.005, 0.1, (400, 3))
    reference = SimpleNamespace(
        types="abc", profile=np.exp(logs), error=error, sampling=error, n_donors=np.full(3, 5)
    )
    expected = []
    for first, second in ((0, 1), (0, 2), (1, 2)):
        difference = np.abs(logs[:, first] - logs[:, second])
        pvalues = 2 * stats.norm.sf(difference / np.sqrt(error[:, first] + error[:, second]))
        expected.append(
            np.sum((stats.false_discovery_control(pvalues) <= 0.05) & (difference >= np.log(1.5)))
        )
    assert distinct_genes(reference, np.arange(400))["n_distinct"].tolist() == expected
    assert expected[0] == 0 < expected[1]
