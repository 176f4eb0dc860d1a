import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import accuracy, cells, find, matches, standard
from support import shared_file

import genewinnow as gw
from genewinnow.programs.enrichment import enrichment


@pytest.mark.parametrize("changes", [{}, {"share_repressed": 0.25}, {"strength": 2.5}, {"donor_sd": 0.6}])
def test_planted_programs_come_back_with_their_signs(changes):
    data = cells(1000, seed=1, **changes)
    result = find(data)
    false_share, recall = accuracy(result, data)
    assert (len(result.names), false_share <= 0.1, recall >= 0.85) == (3, True, True)


def test_noise_donors_and_batches_make_no_program():
    for seed in range(4):
        assert not find(cells(seed=seed, n_programs=0, donor_sd=0.5)).names
    shifted = cells(n_programs=0, donor_sd=0, batch_sd=0.5)
    assert find(shifted, donor=None).names
    assert not find(shifted, donor=None, batch="batch").names


@pytest.mark.parametrize(("n_cells", "depth"), [(50, 1e5), (200, 1e4)])
def test_noise_in_a_few_deep_cells_makes_no_program(n_cells, depth):
    rng = np.random.default_rng(0)
    share = rng.lognormal(0, 1.2, 800)
    counts = rng.poisson(depth * rng.lognormal(0, 0.3, (n_cells, 1)) * share / share.sum())
    assert not find(ad.AnnData(counts.astype(np.float32)), donor=None).names


def test_programs_that_hold_most_counts_leave_no_surplus_one():
    planting = gw.simulate.Planting(strength=2.5, genes_per_program=40, share_repressed=0.2)
    data = gw.simulate.planted_programs(3000, 400, planting, seed=0)
    result = find(data)
    assert (len(result.names), accuracy(result, data)[0] <= 0.1) == (8, True)


@pytest.mark.parametrize("fit_cells", [400, 20_000])
def test_lists_depend_on_no_order_and_no_seed(fit_cells):
    data, rng = cells(strength=0.9, mean_count=0.6), np.random.default_rng(0)
    options = {"fit_cells": fit_cells, "n_genes": 120, "batch": "batch", "autoencoder": False}
    first = find(data, **options)
    shuffled = data[rng.permutation(data.n_obs), rng.permutation(data.n_vars)].copy()
    again = find(shuffled, seed=7, stability=True, **options)
    assert first.names
    np.testing.assert_array_equal(again.weights().loc[data.var_names], first.weights())


def test_the_autoencoder_is_fitted_on_request():
    plain, seeded = find(cells(), autoencoder=False), find(cells(), autoencoder=True)
    assert (plain.autoencoder, "encoder_weight" in plain.programs) == (None, False)
    assert seeded.autoencoder.dimensions == tuple(seeded.names)
    assert seeded.programs["encoder_weight"].any()
    with pytest.raises(gw.InputError, match="--autoencoder"):
        gw.plot.training(plain)


def test_a_covariate_takes_its_program_away():
    data = cells()
    data.obs["stress"] = data.obsm["true_activity"][:, 2]
    own = (data.varm["true_loadings"] != 0) @ [1, 1, 4] == 4
    assert find(data).weights()[own].any(axis=1).mean() > 0.8
    assert find(data, covariates="stress").weights()[own].any(axis=1).mean() < 0.3


def test_the_last_cell_type_is_a_program_though_the_others_imply_it():
    data = cells(1500, n_programs=6, imbalance=0, overlap=0)
    data = data[data.obs["type"] != "type3"].copy()
    result = find(data)
    assert len(result.names) == 6
    assert accuracy(result, data)[0] <= 0.1


def test_k_is_an_upper_limit():
    data = cells()
    free = find(data)
    assert find(data, k=6).programs.equals(free.programs)
    assert find(data, k=1).programs.equals(free.programs[free.programs["program"] == "program_1"])


def test_a_program_of_case_donors_alone_is_found_and_called():
    result, data = standard(), cells(case_only=True)
    called = result.activity[result.activity["padj"] <= 0.05]
    assert called["program"].tolist() == [result.names[matches(result, data)[-1]]]
    assert (called["difference"] > 0).all()
    assert called["contrast"].tolist() == ["case vs control"]


def test_scores_follow_the_activities_and_lists_recur():
    result, data = standard(), cells(case_only=True)
    for planted, found in enumerate(matches(result, data)):
        assert (
            np.corrcoef(result.scores[result.names[found]], data.obsm["true_activity"][:, planted])[0, 1]
            > 0.8
        )
    assert result.halves == "donors"
    assert (result.summary["halves_found"] == 2).all()
    assert result.summary["halves_jaccard"].min() > 0.6
    assert result.programs["frequency"].median() > 0.9 > result.programs["frequency"].min()


def test_a_program_of_one_donor_does_not_recur():
    data, active = cells(1600, n_programs=0, n_donors=4), cells(1600, n_programs=1, n_donors=4)
    data.X = data.X.toarray()
    own = (data.obs["donor"] == "donor0").to_numpy()
    data.X[own] = active.X[own].toarray()
    assert find(data, stability=True).summary["halves_found"].tolist() == [1]


def test_enrichment_is_not_fooled_by_abundance():
    rng, abundance = np.random.default_rng(0), np.arange(4000.0)
    lists = ((rng.random(4000) < 0.3) & (abundance >= 3600))[:, None] * 1.0
    sets = {
        "abundant": rng.choice(np.arange(3600, 4000), 80, replace=False),
        "real": np.flatnonzero(lists)[:20],
    }
    pvalue = enrichment(
        lists, ["p"], pd.DataFrame({"status": "tested", "mean_count": abundance}), sets
    ).set_index("gene_set")["pvalue"]
    assert pvalue["abundant"] > 0.01
    assert pvalue["real"] == pytest.approx(lists[3600:3800].mean() ** 20)


def test_interferon_program_differs_by_condition():
    result = find(shared_file("cells/kang2018_bcells.h5ad"), condition="condition", n_genes=500)
    program = result.programs.loc[result.programs.query("gene == 'ISG15'")["weight"].idxmax(), "program"]
    test = result.activity.set_index("program").loc[program]
    assert (test["contrast"], test["difference"] > 1, test["padj"] < 1e-3) == ("stim vs ctrl", True, True)


@pytest.mark.parametrize("genes", [11, slice(None)], ids=["one count", "a whole cell"])
def test_an_outlier_cell_makes_no_program(genes):
    data = cells()
    data.X = data.X.toarray().astype(float)
    data.X[7, genes] = 1e7 if genes == 11 else 1e4 * data.X[7]
    result = find(data)
    assert (len(result.names), accuracy(result, data)[0] < 0.15) == (3, True)
    assert "deeper than the rest: cell 'cell7'" in repr(result)
