from dataclasses import replace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import cells, scaled, standard
from support import write

import genewinnow as gw

QUICK = gw.AutoencoderSettings(iterations=40, hidden=(16,), learning_rate=0.02, batch_size=150)
COUNTS = cells(300)
SCALED = scaled(COUNTS)
pytestmark = pytest.mark.filterwarnings("ignore:Dimensions match")


def fit(k=3, changes=None, **options):
    return gw.fit_autoencoder(SCALED, k, replace(QUICK, **changes or {}), scaled=True, **options)


@pytest.fixture(scope="module")
def model():
    return fit(start="pca")


@pytest.mark.parametrize(
    "changes", [{}, {"disentangle": "correlation"}, {"hidden": ()}, {"split_softmax": True}]
)
def test_a_random_start_nears_the_linear_ceiling(changes):
    found = fit(changes=changes | {"iterations": 150})
    assert found.quality.explained > 0.6 * found.linear_ceiling
    assert found.model.best == found.model.history["loss"].idxmin()


def test_readouts_agree_with_their_definitions(model):
    scores = SCALED.X @ model.weights().to_numpy()
    np.testing.assert_allclose(model.transform(SCALED[:, ::-1]).iloc[:, 1:], scores, atol=1e-4)
    error = np.mean((model.reconstruct(SCALED).to_numpy() - SCALED.X) ** 2)
    assert model.quality.explained == pytest.approx(1 - error, abs=1e-4)
    np.testing.assert_allclose(model.quality.gene_shares.sum(axis=0), 1, atol=1e-4)
    split = model.transform(SCALED, split=True)
    np.testing.assert_allclose(
        np.log(split["dimension_1+"] / split["dimension_1-"]), 2 * scores[:, 0], atol=1e-3
    )
    assert model.top_genes(2).groupby("program").size().max() <= 4


def test_early_stopping():
    found = fit(changes={"patience": 1, "iterations": 500}, start="pca")
    assert len(found.model.history) == found.model.best + 2 < 500


def test_mandatory_genes_for_all_or_each():
    few = {"iterations": 3, "boosting": gw.BoostingSettings(steps=1)}
    assert fit(2, few, mandatory=["GENE0003", 9]).weights().iloc[[3, 9]].all(axis=None)
    each = fit(2, few, mandatory=[["GENE0003", "GENE0004"], []]).weights()
    assert (each != 0).sum().tolist() == [3, 1]
    with pytest.raises(gw.InputError, match="'absent'"):
        fit(mandatory=["absent"])


def test_covariates_stay_out_of_the_scores():
    data = scaled(cells(300, batch_sd=0.5))
    plain = gw.fit_autoencoder(data, 3, replace(QUICK, iterations=100), scaled=True)
    adjusted = gw.fit_autoencoder(data, 3, replace(QUICK, iterations=100), scaled=True, covariates="batch")
    r2 = plain.scores.iloc[:, 1:].corrwith(pd.Series(data.obs["batch"].cat.codes.to_numpy())) ** 2
    assert adjusted.quality.covariate_r2.max() < r2.max() - 0.15
    assert adjusted.covariate_weights.index.tolist() == ["batch=batch1"]
    assert adjusted.quality.loss_by_level["n_cells"].sum() == 300
    data.obs["copy"], data.obs["batch"] = (
        data.obs["batch"],
        data.obs["batch"].cat.rename_categories(["a", "b"]),
    )
    with pytest.raises(gw.InputError, match="has not seen"):
        adjusted.reconstruct(data)
    with pytest.raises(gw.InputError, match="repeats the others"):
        gw.fit_autoencoder(data, scaled=True, covariates=["batch", "copy"])


@pytest.mark.parametrize("by", ["iterations", "subsamples", "refits", "donors"])
def test_stability_leaves_the_fit_alone_and_favours_true_genes(model, by):
    before = [model.model.weights.copy(), *map(np.copy, model.model.decoder.layers)]
    found = model.stability_selection(SCALED, by, runs=4, donor="donor").stability
    for old, new in zip(before, [model.model.weights, *model.model.decoder.layers], strict=True):
        np.testing.assert_array_equal(old, new)
    planted = COUNTS.varm["true_loadings"].any(axis=1)
    assert found.any_frequency[planted].mean() > 2 * found.any_frequency[~planted].mean()
    assert ((found.frequency > 0) & (found.frequency < 1)).any()


@pytest.mark.parametrize("mode", ["frozen", "anchored"])
def test_transfer_keeps_the_prior_through_the_stable_encoder(model, mode, tmp_path):
    model.write_weights(tmp_path / "weights.tsv")
    moved = fit(1, {"prior_mode": mode, "warm_passes": 3}, prior=tmp_path / "weights.tsv")
    prior = model.weights().to_numpy()
    assert np.allclose(moved.model.weights[:, :3], prior, atol=1e-6) == (mode == "frozen")
    assert moved.quality.explained > moved.quality.explained_by_prior
    stable = moved.stability_selection(SCALED, runs=5, threshold=1).with_stable_encoder(SCALED)
    assert stable.model.weights[:, :3][prior != 0].all()
    assert stable.stability.frequency[:, :3].any() == (mode == "anchored")
    with pytest.raises(gw.InputError, match="Too few genes of the prior"):
        gw.fit_autoencoder(SCALED[:, ~prior.any(axis=1)].copy(), scaled=True, prior=model)
    with pytest.raises(gw.InputError, match="warm start"):
        fit(prior=model, start="pca")


def test_counts_take_programs_as_a_prior_and_survive_saving(tmp_path):
    data = cells(case_only=True)
    found = gw.fit_autoencoder(data, 1, replace(QUICK, iterations=5), prior=standard(), covariates="batch")
    assert np.corrcoef(found.scores["program_1"], standard().scores["program_1"])[0, 1] > 0.95
    found.with_annotations({"program_1": "stress"}).save(tmp_path / "out")
    loaded = gw.load(tmp_path / "out")
    pd.testing.assert_frame_equal(loaded.reconstruct(data), found.reconstruct(data))
    loaded.annotate(data)
    back = ad.read_h5ad(write(data, tmp_path / "annotated.h5ad"))
    assert back.uns["autoencoder"]["annotations"] == {"program_1": "stress"}
    np.testing.assert_allclose(back.obsm["X_autoencoder_scaled"].std(axis=0), 1, atol=1e-3)
    again = gw.fit_autoencoder(data, 0, replace(QUICK, iterations=1), prior=back)
    np.testing.assert_allclose(again.weights(), found.weights())


def test_values_that_are_not_z_scores_are_refused():
    with pytest.raises(gw.InputError, match="not z-scored"):
        gw.fit_autoencoder(COUNTS, scaled=True)


def test_a_prior_may_have_a_row_for_each_gene_of_each_program(tmp_path):
    result = standard()
    result.save(tmp_path / "out", report=False)
    for name, column in (("scoring", "score_weight"), ("programs", "weight")):
        moved = fit(0, {"iterations": 1}, prior=tmp_path / f"out/{name}.tsv")
        assert list(moved.dimensions) == result.names
        np.testing.assert_allclose(moved.weights(), result.weights(column), atol=1e-6)


def test_weights_pass_through_parquet(model, tmp_path):
    pytest.importorskip("pyarrow")
    model.write_weights(tmp_path / "weights.parquet")
    moved = fit(0, {"iterations": 1}, prior=tmp_path / "weights.parquet")
    pd.testing.assert_frame_equal(moved.weights(), model.weights())
    with pytest.raises(gw.InputError, match="Check the path"):
        fit(prior=tmp_path / "absent.parquet")


def test_cells_are_scored_on_the_layer_that_was_fitted():
    data = COUNTS.copy()
    data.layers["spliced"], data.X = data.X, data.X[::-1]
    found = gw.fit_autoencoder(data, 2, replace(QUICK, iterations=5), layer="spliced")
    pd.testing.assert_frame_equal(found.transform(data), found.scores)
    pd.testing.assert_frame_equal(found.transform(COUNTS), found.scores)
    found.annotate(data, key="run/1")
    assert "X_run_1" in data.obsm
