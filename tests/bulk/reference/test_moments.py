"""Means, RNA content and covariances against what was planted."""

import numpy as np
import pytest
from tissues import TISSUE, cells, panel, select

from genewinnow.bulk.reference.covariance import leading_axes, shrink
from genewinnow.simulate.mixtures import Tissue


@pytest.mark.parametrize(("n_cells", "strength"), [(30, 0.8), (30, 0), (30, 1.5), (400, 0.8)])
def test_shrinkage_beats_the_sample_covariance(n_cells, strength):
    rng, losses = np.random.default_rng(0), []
    for _ in range(15):
        factors = strength * rng.normal(size=(120, 2))
        truth = np.eye(120) + factors @ factors.T
        values = rng.normal(size=(n_cells, 120)) + rng.normal(size=(n_cells, 2)) @ factors.T
        sample = np.cov(values.T)
        shrunk = shrink(values - values.mean(axis=0), n_cells - 1, np.diag(sample))
        losses.append(np.linalg.norm(shrunk.dense() - truth) / np.linalg.norm(sample - truth))
    assert np.mean(losses) < {0: 0.2, 0.8: 0.95, 1.5: 1.02}[strength]
    assert shrunk.factors.shape[1] == (2 if strength else 0)
    assert shrunk.diagonal.min() > 0
    np.testing.assert_allclose(shrunk.variances, np.diag(sample))


@pytest.mark.parametrize("spikes", [(), (9, 9, 9, 4), (80, 30, 9, 7, 6, 5, 4, 3.5, 3.2, 3), (2.6, 2.5)])
@pytest.mark.parametrize("noise", [0, 1])
def test_the_leading_axes_are_those_of_a_full_factoring(spikes, noise):
    rng = np.random.default_rng(1)
    axes = np.linalg.qr(rng.normal(size=(200, 200)))[0]
    values = np.append(spikes, noise * rng.uniform(0, 2.3, 200 - len(spikes)))
    found, vectors = leading_axes((axes * np.sqrt(values)).T.astype(np.float32), 2.4)
    np.testing.assert_allclose(found[::-1], spikes[:8], 1e-4)
    strong = axes[:, : len(found)]
    np.testing.assert_allclose(vectors @ vectors.T, strong @ strong.T, atol=1e-3)


def test_profiles_and_rna_content_are_recovered():
    reference, totals = panel().reference, TISSUE.means.sum().to_numpy()
    np.testing.assert_allclose(
        reference.rna_content / reference.rna_content.sum(), totals / totals.sum(), 0.12
    )
    scores = np.log(reference.profile / (TISSUE.means.to_numpy() / totals)) / np.sqrt(reference.error)
    assert scores[TISSUE.means.to_numpy() > 0.3].std() == pytest.approx(1, abs=0.2)


def test_variance_between_donors_is_recovered_and_needs_donors():
    genes = select(Tissue(TISSUE.means, donor_spread=0.3).cells(6, 20)).genes
    assert genes["between_donor_variance"].median() == pytest.approx(0.09, rel=0.3)
    assert select(cells(), donor=None).genes["between_donor_variance"].isna().all()


def test_variance_within_donors_is_pooled_over_them():
    data, own = cells(), panel()
    first = data[data.obs["cell_type"] == "type1", own.chosen]
    expected = first.to_df().groupby(first.obs["donor"], observed=True).var().mean()
    floor = own.reference.mean[own.chosen, 0]
    np.testing.assert_allclose(own.covariances.within[0].variances, np.maximum(expected, floor), 1e-5)
    row = own.selection_effect.query("cell_type == 'type1' and genes == 'panel'").iloc[0]
    assert row["median_variance"] == pytest.approx(expected[:300][expected > 0].median(), 1e-5)
