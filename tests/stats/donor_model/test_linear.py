"""The batched least squares against dense formulas, gene by gene."""

import numpy as np
import pytest
import statsmodels.api as sm

from genewinnow.stats.donor_model.deletion import donor_deletion
from genewinnow.stats.donor_model.linear import Weighting, fit_linear
from genewinnow.stats.matrices import Design

DONORS = {"single": np.arange(14), "mixed": np.repeat(np.arange(7), [1, 2, 3, 2, 1, 3, 2])}
N_GENES = 40


@pytest.fixture(params=[(name, n_random) for name in DONORS for n_random in (0, 2)], ids=str)
def problem(request):
    name, n_random = request.param
    rng = np.random.default_rng(3)
    design = Design(np.column_stack([np.ones(14), rng.normal(size=(14, 2 + n_random))]), DONORS[name])
    names = ["row"] + ["donor"] * design.repeated + ["loading"] * bool(n_random)
    variances = {name: rng.uniform(0.05, 0.5, N_GENES) for name in names}
    weighting = Weighting(design, rng.uniform(0.01, 1, (14, N_GENES)), variances, n_random)
    values = rng.normal(size=(14, N_GENES))
    return weighting, values, fit_linear(weighting, values, rng.normal(size=(2, 3 + n_random)))


def covariance(weighting, gene):
    donor, variances = weighting.design.donor, weighting.variances
    shared = variances["donor"][gene] * (donor[:, None] == donor) if "donor" in variances else 0
    return np.diag(weighting.sampling[:, gene] + variances["row"][gene]) + shared


def dense_fit(weighting, values, gene, rows=slice(None)):
    matrix, precision = (
        weighting.design.matrix[rows],
        np.linalg.inv(covariance(weighting, gene)[rows][:, rows]),
    )
    information = matrix.T @ precision @ matrix
    if weighting.n_random:
        information[-2:, -2:] += np.eye(2) / weighting.variances["loading"][gene]
    inverse = np.linalg.inv(information)
    return inverse @ matrix.T @ precision @ values[rows, gene], inverse


def test_coefficients_and_variances(problem):
    weighting, values, fit = problem
    mix = np.array([1.0, -0.5])
    variance = fit.assumed_variance(mix)
    if not weighting.n_random:
        np.testing.assert_allclose(sum(part for part, _ in fit.variance_parts(mix).values()), variance)
    for gene in range(N_GENES):
        coefficients, inverse = dense_fit(weighting, values, gene)
        np.testing.assert_allclose(fit.coefficients[:, gene], coefficients, atol=1e-9)
        assert variance[gene] == pytest.approx(mix @ fit.directions @ inverse @ fit.directions.T @ mix)


@pytest.mark.parametrize("donor", [np.arange(14), np.repeat(np.arange(7), 2)], ids=["single", "pairs"])
def test_strata_of_equally_deep_rows_share_out_the_residual_of_statsmodels(donor):
    rng = np.random.default_rng(4)
    design = Design(np.column_stack([np.ones(14), rng.normal(size=(14, 2))]), donor)
    variances = {name: rng.uniform(0.05, 0.5, 5) for name in ["row"] + ["donor"] * design.repeated}
    weighting, values = Weighting(design, np.full((14, 5), 0.2), variances), rng.normal(size=(14, 5))
    strata = fit_linear(weighting, values, np.eye(3)).strata.values()
    for gene in range(5):
        reference = sm.GLS(values[:, gene], design.matrix, sigma=covariance(weighting, gene)).fit()
        assert sum(stratum.squares[gene] for stratum in strata) == pytest.approx(reference.ssr)
        assert sum(stratum.df[gene] for stratum in strata) == pytest.approx(reference.df_resid)


def test_rows_of_mostly_sampling_noise_add_no_degrees_of_freedom():
    sampling = np.repeat([0.001, 100.0], [4, 10])[:, None]
    weighting = Weighting(Design(np.ones((14, 1)), np.arange(14)), sampling, {"row": np.array([0.1])})
    assert fit_linear(weighting, np.zeros((14, 1)), np.eye(1)).strata["row"].df == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("keeps_inverse", [False, True])
def test_deleting_a_donor_equals_refitting_without_it(problem, keeps_inverse):
    weighting, values, fit = problem
    fit = fit_linear(weighting, values, fit.directions, with_strata=not keeps_inverse)
    assert (fit.kept_inverse is not None) == keeps_inverse
    genes, contrast = np.array([1, 7, 30]), fit.directions[0]
    shift, added, _, sampling, reach = donor_deletion(fit.of_genes(genes))(np.array([1.0, 0]))
    for position, gene in enumerate(genes):
        whole, inverse = dense_fit(weighting, values, gene)
        influence = (
            contrast @ inverse @ weighting.design.matrix.T @ np.linalg.inv(covariance(weighting, gene))
        )
        assert sampling[position] == pytest.approx(influence**2 @ weighting.sampling[:, gene])
        assert reach[position] == pytest.approx(influence @ influence)
        for donor in range(weighting.design.n_donors):
            rest, wider = dense_fit(weighting, values, gene, weighting.design.donor != donor)
            assert shift[donor, position] == pytest.approx(contrast @ (rest - whole), abs=1e-6)
            assert added[donor, position] == pytest.approx(contrast @ (wider - inverse) @ contrast, abs=1e-6)


def test_whitening_gives_unit_covariance(problem):
    weighting = problem[0].of_genes(np.zeros(14, dtype=int))
    whitener = weighting.whiten(np.eye(14))
    np.testing.assert_allclose(whitener @ covariance(weighting, 0) @ whitener.T, np.eye(14), atol=1e-9)
