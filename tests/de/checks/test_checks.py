"""Each check finds what was planted for it, and stays quiet otherwise."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import genewinnow as gw
from genewinnow.simulate import Biology, case_control, simulate_cells


def run(cells, **options):
    options = {"method": "pseudobulk", "control": "control"} | options
    return gw.differential_expression(cells, donor="donor", condition="condition", **options)


def cohort(seed=0, n=8, **biology):
    cells = case_control(n, n, 60, Biology(**{"n_genes": 500, "batch_spread": 0} | biology), seed)
    cells.X = cells.X.toarray()
    return cells


@pytest.mark.parametrize("paired", [False, True])
def test_shuffles_give_no_calls_though_the_real_labels_give_many(paired):
    samples = pd.DataFrame(
        {"donor": np.arange(14) // (1 + paired), "condition": ["control", "case"] * 7, "n_cells": 60}
    )
    biology = Biology(n_genes=500, share_changed=0.2, log2fc=1.5)
    result = run(simulate_cells(samples, {"truth": samples["condition"] == "case"}, biology), shuffles=12)
    assert len(result.calls) > 50
    assert len(result.shuffles) == 12
    assert result.shuffles["n_called"].sum() <= 4


def test_the_published_test_is_not_shuffled_without_a_refit():
    result = run(cohort(n=3), method="published", k=3, shuffles=5)
    assert result.summary["n_shuffles"].item() == 0
    assert "not shuffled" in repr(result)


def test_shuffles_stay_within_batches():
    cells = cohort()
    entry = run(cells, batch="batch", shuffles=6).cell_type().cohort
    batch, case = entry.matrix[:, 2] > 0.5, entry.matrix[:, 1]
    assert len({shuffle.tobytes() for shuffle in entry.shuffles}) == 6
    assert [shuffle[batch].sum() for shuffle in entry.shuffles] == [case[batch].sum()] * 6


@pytest.mark.parametrize("method", ["pseudobulk", "published"])
def test_leaving_one_donor_out_agrees_with_rerunning(method):
    cells = cohort(share_changed=0.15)
    options = {"method": method, "k": 6, "shuffles": 0}
    calls = run(cells, **options).calls
    reruns = {
        donor: run(cells[cells.obs["donor"] != donor], **options, checks=False).genes["pvalue"][calls.index]
        for donor in cells.obs["donor"].unique()
    }
    reruns = np.log10(pd.DataFrame(reruns))
    assert np.corrcoef(reruns.max(axis=1), np.log10(calls["worst_pvalue"]))[0, 1] > 0.9
    assert 0 < calls["robust"].sum() < len(calls)
    assert (calls["robust"] == (calls["depends_on_donor"] == "")).all()
    named = [reruns.loc[index].rank()[donor] for index, donor in calls["depends_on_donor"].items() if donor]
    assert np.mean(named) > 13  # of 16: the named donor is among those whose loss hurts most


def test_an_outlying_donor_is_named():
    cells = cohort()
    assert not run(cells, shuffles=0).donors["is_outlier"].any()
    odd = (cells.obs["donor"] == "donor03").to_numpy()
    rng = np.random.default_rng(0)
    cells.X[odd] = rng.binomial(cells.X[odd], rng.uniform(0.05, 1, cells.n_vars))
    result = run(cells, shuffles=0)
    assert list(result.donors.query("is_outlier")["donor"]) == ["donor03"]
    assert any("Outlying" in note and "donor03" in note for note in result.notes)


@pytest.mark.parametrize("spelling", [{"F": "female", "M": "Male"}, {"F": 2, "M": 1}])
def test_a_sex_that_expression_contradicts_is_named(spelling):
    cells = cohort()
    female = (cells.obs["sex"] == "F").to_numpy() != (cells.obs["donor"] == "donor06").to_numpy()
    cells.X[:, 0], cells.X[:, 1] = 2 * female, 2 * ~female
    cells.var_names = ["Xist", "Ddx3y", *cells.var_names[2:]]
    cells.obs["sex"] = cells.obs["sex"].map(spelling)
    result = run(cells, shuffles=0)
    assert list(result.donors.query("sex_mismatch")["donor"]) == ["donor06"]
    assert any("recorded sex" in note and "donor06" in note for note in result.notes)


def test_calls_that_leak_from_another_cell_type_are_marked():
    host, source = cohort(1, mean_count=2, log2fc=1.5), cohort(1, mean_count=2, share_changed=0)
    rng = np.random.default_rng(0)
    markers, is_case = np.arange(30), (host.obs["condition"] == "case").to_numpy()
    source.X[:, markers] = rng.poisson(40, (len(source), 30))
    host.X[:, markers] = rng.poisson(np.where(is_case, 2.0, 0.6)[:, None], (len(host), 30))
    both = ad.concat({"host": host, "source": source}, label="type", index_unique="-")
    both.X = sparse.csr_matrix(both.X)
    calls = run(both, cell_type="type", shuffles=0).calls.query("cell_type == 'host'")
    is_marker = calls["gene_index"] < 30
    assert is_marker.sum() > 20 and (~is_marker).sum() > 20
    assert (calls["ambient_source"][is_marker] == "source").mean() > 0.9
    assert (calls["ambient_source"][~is_marker] == "").all()


def test_the_detectable_change_is_found_about_four_times_in_five():
    found = []
    for seed in range(4):
        cells = cohort(seed, n_genes=1500, share_changed=0.15, log2fc=1.0)
        result = run(cells, shuffles=0)
        power, genes = result.power, result.genes
        needed = np.interp(
            np.log(genes["mean_count"] + 1e-9), np.log(power["mean_count"]), power["detectable_log2fc"]
        )
        near = np.abs(np.abs(cells.var["true_log2fc"].to_numpy()) / needed - 1) < 0.1
        found += list(genes["padj"][near] <= 0.05)
    assert len(found) > 80
    assert 0.65 < np.mean(found) < 0.9


def test_a_changed_gene_set_is_found_with_its_direction():
    cells = cohort(share_changed=0.15)
    truth, names = cells.var["true_log2fc"], cells.var_names
    sets = {
        "up": names[truth > 0],
        "mixed": names[truth != 0],
        "quiet": names[truth == 0][:60],
        "tiny": names[:2],
    }
    table = run(cells, gene_sets=sets, shuffles=0).enrichment.set_index("gene_set")
    assert (table.loc[["up", "mixed"], "padj"] < 0.01).all()
    assert table.loc["up", "direction"] == "up" and table.loc["up", "direction_padj"] < 0.01
    assert table.loc["quiet", "pvalue"] > 0.5
    assert table.loc["tiny", "status"] != "tested" and np.isnan(table.loc["tiny", "pvalue"])


def test_sets_of_correlated_genes_hold_their_level():
    pvalues = []
    for seed in range(8):
        cells, rng = cohort(seed, share_changed=0, mean_count=3), np.random.default_rng(seed)
        module, donor = np.arange(500) // 25, pd.factorize(cells.obs["donor"])[0]
        cells.X = rng.binomial(cells.X, np.exp(rng.uniform(-1.2, 0, (16, 20)))[donor][:, module])
        sets = {str(number): cells.var_names[module == number] for number in range(20)}
        pvalues.append(
            run(cells, gene_sets=sets, covariates="sex", checks=False).enrichment[
                ["pvalue", "direction_pvalue"]
            ]
        )
    assert ((pd.concat(pvalues) < 0.05).mean() < 0.1).all()
    assert ((pd.concat(pvalues) < 0.5).mean() > 0.25).all()
