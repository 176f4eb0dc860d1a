from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from planted import cells, scaled

import genewinnow as gw
from genewinnow.programs.autoencoder.stability import tally

QUICK = gw.AutoencoderSettings(iterations=40, hidden=(16,), learning_rate=0.02, batch_size=150)
COUNTS = cells(300)
SCALED = scaled(COUNTS)
pytestmark = pytest.mark.filterwarnings("ignore:Dimensions match")


@cache
def model():
    fitted = gw.fit_autoencoder(SCALED, 3, QUICK, scaled=True, start="pca")
    return fitted.stability_selection(SCALED, "subsamples", runs=10)


@cache
def transferred(mode):
    moved = gw.fit_autoencoder(SCALED, 1, replace(QUICK, prior_mode=mode), scaled=True, prior=model())
    return moved.stability_selection(SCALED, runs=5)


def fixed_targets(n_targets):
    """Each target is the first three genes, and noise."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 300))
    return x, x[:, :3].sum(axis=1, keepdims=True) + rng.normal(size=(200, n_targets))


def test_the_bound_is_that_of_meinshausen_and_buhlmann():
    runs = [np.eye(100)[:, [0, number, number + 10]].sum(axis=1, keepdims=True) for number in range(1, 5)]
    found = replace(tally(runs, runs[0], 0.75, None, match=False), competing=np.ones((100, 1), bool))
    assert found.expected_false_positives == pytest.approx(3**2 / (0.5 * 100))
    assert found.with_threshold(found.threshold_for(0.1)).expected_false_positives == pytest.approx(0.1)
    assert np.isnan(found.with_threshold(0.5).expected_false_positives).all()
    with pytest.raises(gw.InputError, match=r"allows 0\.09 false"):
        found.threshold_for(0.05)


def test_the_bound_holds_for_fixed_targets():
    found = gw.subsample_stability(*fixed_targets(30), gw.BoostingSettings(steps=50), runs=30)
    assert found.stable_support[:3].all()
    assert 0 < found.stable_support[3:].sum(axis=0).mean() < found.expected_false_positives.mean() < 5


def test_mandatory_genes_count_in_neither_part_of_the_bound():
    found = gw.subsample_stability(*fixed_targets(2), runs=5, mandatory=[[5, 6], []])
    picked = found.mean_list_size - [2, 0]
    np.testing.assert_allclose(found.expected_false_positives, picked**2 / (0.4 * np.array([298, 300])))


def test_there_is_no_bound_where_its_proof_fails():
    for found in (model().stability, gw.subsample_stability(*fixed_targets(1), runs=3, share=0.8)):
        assert np.isnan(found.with_threshold(0.9).expected_false_positives).all()
        with pytest.raises(gw.InputError, match="bound no false genes"):
            found.threshold_for(1)


def test_a_new_threshold_gives_what_new_runs_would(tmp_path):
    model().save(tmp_path / "model", report=False)
    moved = gw.load(tmp_path / "model").with_threshold(0.9)
    again = model().stability_selection(SCALED, "subsamples", runs=10, threshold=0.9)
    pd.testing.assert_frame_equal(moved.stable_genes(), again.stable_genes())
    saved = pd.read_csv(tmp_path / "model" / "stable_genes.tsv", sep="\t")
    assert len(moved.stable_genes()) == (saved["frequency"] >= 0.9).sum() < len(saved)
    stable = moved.with_stable_encoder(SCALED).weights().stack()
    assert set(stable.index[stable != 0]) == set(moved.stable_genes().set_index(["gene", "program"]).index)
    with pytest.raises(gw.InputError, match="threshold must be"):
        moved.with_threshold(70)


@pytest.mark.parametrize("form", ["array", "table", "unnamed", "file"])
def test_any_weights_become_the_encoder(form, tmp_path):
    table = model().weights().clip(lower=-0.01) * [1, 2, -1]
    table[::-1].to_csv(tmp_path / "weights.csv")
    forms = {"array": table.to_numpy(), "table": table.iloc[::-1, ::-1], "file": tmp_path / "weights.csv"}
    before = model().weights().copy()
    new = model().with_encoder(forms.get(form, table.set_axis(list("abc"), axis=1)), SCALED)
    np.testing.assert_allclose(new.scores.iloc[:, 1:], SCALED.X @ table.to_numpy(), atol=1e-4)
    decoded = model().model.decoder(new.scores.iloc[:, 1:].to_numpy(), np.zeros((SCALED.n_obs, 0)))
    assert new.quality.explained == pytest.approx(1 - np.mean((decoded - SCALED.X) ** 2), abs=1e-3)
    pd.testing.assert_frame_equal(model().weights(), before)


def test_a_new_encoder_is_shown_on_other_cells_with_its_own_genes(tmp_path):
    fitted = gw.fit_autoencoder(COUNTS, 2, replace(QUICK, iterations=3), n_genes=50)
    gene = fitted.weights().abs().sum(axis=1).idxmin()
    others = COUNTS[:200, ::-1].copy()
    new = fitted.with_encoder(pd.DataFrame({"dimension_2": {gene: 1.0}}), others)
    pd.testing.assert_series_equal(new.weights()["dimension_1"], fitted.weights()["dimension_1"])
    shown = new.view.expression[:, list(COUNTS.var_names[new.view.genes]).index(gene)]
    per_10k = 1e4 * others[:, gene].X.toarray() / others.X.sum(axis=1)
    np.testing.assert_allclose(shown, np.log1p(np.ravel(per_10k)), atol=0.01)
    new.save(tmp_path / "model")
    assert (tmp_path / "model" / "report.html").exists()


def test_a_column_of_zeros_turns_a_dimension_off():
    with pytest.warns(UserWarning, match="no gene in 'dimension_2'"):
        new = model().with_encoder(model().weights() * [1, 0, 1], SCALED)
    lost = model().quality.lost_without[1]
    assert new.quality.explained == pytest.approx(model().quality.explained - lost, abs=1e-5)


def test_weights_that_do_not_fit_are_refused():
    table = model().weights()
    for weights, words in [
        (table.to_numpy().T, "An array of weights needs"),
        (table.to_numpy() * np.nan, "finite"),
        (table.rename(columns={"dimension_2": "dimension 2"}), "Did you mean 'dimension_2'"),
        (table.rename(index=lambda name: f"other_{name}"), "genes of the encoder"),
    ]:
        with pytest.raises(gw.InputError, match=words):
            model().with_encoder(weights, SCALED)


def test_transferred_programs_are_replaced_only_on_request():
    moved = transferred("frozen")
    with pytest.warns(UserWarning, match="keep_prior=False"):
        kept = moved.with_encoder(-moved.weights(), SCALED)
    np.testing.assert_array_equal(kept.weights(), moved.weights() * [1, 1, 1, -1])
    freed = moved.with_encoder(-moved.weights(), SCALED, keep_prior=False)
    np.testing.assert_array_equal(freed.weights(), -moved.weights())
    assert freed.model.prior is None


def test_a_stable_encoder_without_the_prior_has_only_selected_genes(tmp_path):
    with pytest.warns(UserWarning, match="no gene in 'dimension_1', 'dimension_2', 'dimension_3'"):
        emptied = transferred("frozen").with_stable_encoder(SCALED, keep_prior=False)
    emptied.save(tmp_path / "model")
    assert emptied.weights().any().tolist() == [False, False, False, True]
    moved = transferred("anchored")
    whole = moved.with_stable_encoder(SCALED).weights()
    found = moved.with_stable_encoder(SCALED, keep_prior=False).weights()
    np.testing.assert_array_equal(found, whole * moved.stability.stable_support)
    assert not found.equals(whole)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_prior_that_is_not_kept_names_the_programs_but_loses_its_false_genes(scale):
    truth = pd.DataFrame(COUNTS.varm["true_loadings"], COUNTS.var_names).iloc[:, [2, 0]]
    false = truth.index[~COUNTS.varm["true_loadings"].any(axis=1)][:4]
    prior = truth.set_axis(["third", "first"], axis=1).abs().gt(0) * np.sign(truth.to_numpy())
    prior.loc[false] = 1
    found = gw.fit_autoencoder(SCALED, 1, QUICK, scaled=True, prior=scale * prior, keep_prior=False)
    assert found.dimensions == ("third", "first", "dimension_1")
    assert found.model.prior is None
    weights = found.weights()[["third", "first"]]
    assert (weights.loc[false].abs().sum() < 0.02 * weights.abs().sum()).all()
    for name, loadings in zip(weights, truth.to_numpy().T, strict=True):
        assert np.corrcoef(found.scores[name], SCALED.X @ loadings)[0, 1] > 0.8
