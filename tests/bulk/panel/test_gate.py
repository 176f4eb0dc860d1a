"""The gate calls nothing where types do not differ, and much where they do."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import shared_file
from tissues import TISSUE, cells, select

from genewinnow.bulk.settings import TESTS
from genewinnow.simulate.mixtures import Tissue

EACH_TEST = pytest.mark.parametrize("test", TESTS[1:])


def calls(data, **options):
    return int((select(data, **options).genes["padj"] <= 0.05).sum())


def bursty(seed):
    """One population with rare, large bursts, of which 12 cells have a label of their own."""
    rng = np.random.default_rng(seed)
    mean = np.exp(rng.normal(-1, 1.5, 250)) * np.exp(rng.normal(0, 0.5, (500, 1)))
    mean[:, :80] *= np.where(rng.random((500, 80)) < 0.02, 40, 0.5)
    kinds = rng.permutation(np.repeat(["a", "b", "rare"], [300, 188, 12]))
    obs = pd.DataFrame({"cell_type": kinds, "donor": np.arange(500) % 4}, np.arange(500).astype(str))
    return ad.AnnData(rng.negative_binomial(2, 2 / (2 + mean)), obs)


@EACH_TEST
def test_true_markers_pass_and_shuffled_labels_give_nothing(test):
    data = cells()[:, :200].copy()
    means = TISSUE.means[:200]
    markers = ((means.max(axis=1) > 8 * means.min(axis=1)) & (means.max(axis=1) > 1)).to_numpy()
    assert (select(data, test=test).genes["padj"][markers] <= 0.05).mean() > 0.95
    data.obs["cell_type"] = np.random.default_rng(0).permutation(data.obs["cell_type"])
    assert calls(data, test=test) == 0


@EACH_TEST
def test_bursts_in_a_rare_type_are_not_called(test):
    assert sum(calls(bursty(seed), test=test) for seed in range(3)) <= 1


@EACH_TEST
def test_shuffled_real_labels_give_nothing(test):
    data = ad.read_h5ad(shared_file("bulk/references/pbmc_kang_ctrl.h5ad"))
    rng = np.random.default_rng(0)
    data = data[np.sort(rng.permutation(data.n_obs)[:600])]
    data = data[:, np.flatnonzero(np.ravel(data.X.sum(axis=0)) >= 10)[::8]].copy()
    data.obs["cell_type"] = rng.permutation(np.repeat(["a", "b", "c", "rare"], [350, 170, 68, 12]))
    data.obs["donor"] = np.arange(600) % 4
    assert calls(data, test=test) <= 1


@pytest.mark.parametrize("layout", ["crossed", "nested", "ragged"])
def test_donor_test_holds_its_level_under_donor_by_type_noise(layout):
    means = TISSUE.means.assign(**dict.fromkeys(TISSUE.means.columns, TISSUE.means["type1"]))
    data = Tissue(means, donor_spread=0.4).cells(4, 25)
    if layout == "nested":
        data.obs["donor"] = data.obs["donor"] + data.obs["cell_type"]
    if layout == "ragged":
        scarce = (data.obs["cell_type"] == "type2") & (np.arange(400) % 25 > 5)
        absent = data.obs["cell_type"].isin(["type2", "type3"]) & (data.obs["donor"] == "donor1")
        data = data[~(scarce | absent).to_numpy()].copy()
    genes = select(data).genes.query("status == 'tested'")
    assert 0.015 < (genes["nominal_pvalue"] <= 0.05).mean() < 0.08
    assert (genes["padj"] <= 0.05).sum() <= 1
    assert calls(data, test="f") > 50


@pytest.mark.parametrize("test", ["auto", "f", "welch", "permutation"])
def test_a_batch_that_mimics_a_type_is_adjusted_for(test):
    rng, kind = np.random.default_rng(0), np.arange(600) % 2
    batch = (np.arange(600) // 12 % 5 == 0) ^ kind
    mean = np.full((600, 200), 5.0)
    mean[:, :20] *= 1 + batch[:, None]
    mean[:, 20:40] *= 2 - batch[:, None]
    obs = pd.DataFrame({"cell_type": kind, "run": batch, "donor": np.arange(600) // 2 % 6})
    data = ad.AnnData(rng.poisson(mean), obs.set_axis(obs.index.astype(str)))
    assert calls(data, test=test) >= 38
    assert calls(data, test=test, batch="run") <= 1
