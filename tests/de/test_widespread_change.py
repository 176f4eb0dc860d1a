"""The default test when many genes change: the list, the baseline, and what the columns promise."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import SHARED_DATA, analyse

import genewinnow as gw

N_GENES = 1200
GENES = np.arange(N_GENES)


def bulk(log2fc, n_controls=6, n_cases=6, seed=0, noise=0.0):
    """Summed samples with a planted change. `noise` is added to their natural log expression."""
    rng = np.random.default_rng(seed)
    is_case = np.arange(n_controls + n_cases) >= n_controls
    own = rng.normal(size=(len(is_case), N_GENES)) * rng.lognormal(np.log(0.15), 0.4, N_GENES)
    means = rng.lognormal(0, 0.3, (len(is_case), 1)) * rng.lognormal(5, 1.2, N_GENES)
    counts = rng.poisson(means * np.exp(own + noise) * 2.0 ** np.outer(is_case, log2fc))
    names = [f"d{number}" for number in range(len(is_case))]
    obs = pd.DataFrame({"donor": names, "condition": np.where(is_case, "case", "control")}, index=names)
    return ad.AnnData(counts, obs.rename(index=str.upper), pd.DataFrame(index=[f"G{gene}" for gene in GENES]))


def run(data, **options):
    return analyse(data, summed=True, **options)


def is_called(result):
    return (result.genes["padj"] <= 0.05).to_numpy()


def test_calls_grow_steadily_with_a_change_along_the_donors_own_axis():
    rng = np.random.default_rng(1)
    axis, scores = rng.normal(0, 0.3, N_GENES) * (GENES % 2), rng.normal(size=12)
    scores -= np.repeat(scores.reshape(2, 6).mean(axis=1), 6)
    calls = []
    for shift in np.linspace(2, 5, 7):
        genes = run(bulk(shift * axis / np.log(2), noise=np.outer(scores, axis))).genes
        called = genes["padj"] <= 0.05
        assert (np.sign(genes["log2fc"]) != np.sign(axis))[called].sum() <= 0.08 * max(called.sum(), 30)
        calls.append(called.sum())
    assert (np.diff(calls) > -10).all()
    assert calls[-1] > 400


def test_widespread_change_gives_more_calls_than_the_plain_adjustment_and_few_false_ones():
    truth = np.random.default_rng(2).normal(0, 0.6, N_GENES) * (GENES % 5 < 3)
    result = run(bulk(truth))
    called = is_called(result)
    assert called.sum() > 1.03 * (stats.false_discovery_control(result.genes["pvalue"]) <= 0.05).sum()
    assert (np.sign(result.genes["log2fc"]) != np.sign(truth))[called].mean() < 0.06


def test_a_third_of_the_genes_rising_leaves_the_rest_unchanged_also_in_the_plotted_values():
    truth = np.random.default_rng(3).uniform(0.7, 1.7, N_GENES) * (GENES % 3 == 0)
    result = run(data := bulk(truth))
    assert result.summary["baseline"].item() == "most genes"
    assert (truth == 0)[is_called(result)].mean() < 0.06
    assert is_called(result)[truth > 0].mean() > 0.9
    sizes = result.donors.set_index("donor")["effective_count"][data.obs["donor"]].to_numpy()
    plotted = np.log2(np.maximum(data.X, 0.5) / sizes[:, None])
    shown = plotted[6:].mean(axis=0) - plotted[:6].mean(axis=0)
    deep = data.X.min(axis=0) > 100
    np.testing.assert_allclose(result.genes["log2fc"][deep], shown[deep], atol=0.06)


@pytest.mark.parametrize("share", [0.4, 0.5, 0.6])
def test_two_readings_are_said_and_only_what_holds_on_both_is_called(share):
    rises, leaps = 10 * share > GENES % 10, GENES % 100 == 0
    data = bulk(1.0 * rises + 3.0 * leaps)
    result = run(data)
    assert "--control-genes" in repr(result)
    assert result.summary["baseline"].item() == "two readings"
    assert is_called(result)[leaps].all()
    assert is_called(result)[~leaps].sum() <= 2
    disputed = result.genes[~leaps & (data.X.min(axis=0) > 50)]
    assert (disputed["ci_high"] - disputed["ci_low"]).min() > 1

    settled = run(data, control_genes=list(data.var_names[~rises][:50]))
    assert "two readings" not in repr(settled)
    assert is_called(settled)[rises].mean() > 0.9
    assert rises[is_called(settled)].mean() > 0.94
    assert settled.genes["log2fc"][rises & ~leaps].median() == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("seed", range(6))
def test_intervals_pvalues_and_calls_agree_whatever_changes(seed):
    rng = np.random.default_rng(seed)
    truth = rng.normal(rng.uniform(0, 1), 0.7, N_GENES) * (rng.random(N_GENES) < seed / 5)
    shared = rng.normal(size=(9, 2)) @ rng.normal(0, 0.15, (2, N_GENES))
    genes = run(bulk(truth, 5, 4, seed, shared)).tested_genes()
    assert ((genes["ci_low"] * genes["ci_high"] > 0) == (genes["pvalue"] < 0.05)).all()
    np.testing.assert_allclose(genes["pvalue"], 2 * stats.t.sf(genes["statistic"].abs(), genes["df"]))
    assert genes["padj"].between(genes["pvalue"], 1).all()
    assert (genes["log2fc_shrunk"] / genes["log2fc"]).between(0, 1).all()


def test_the_volcano_has_its_line_only_where_that_parts_the_calls():
    result = run(bulk(np.random.default_rng(2).normal(0, 0.6, N_GENES) * (GENES % 5 < 3)))
    pvalues = result.genes["pvalue"]
    assert pvalues[is_called(result)].max() > pvalues[~is_called(result)].min()
    assert not gw.plot.volcano(result).axes[0].lines


def test_the_knocked_out_gene_of_three_pigs_is_called():
    path = SHARED_DATA / "cells" / "thurman2021_pig_cf.h5ad"
    if not path.exists():
        pytest.skip("needs the real cohorts")
    result = analyse(path, control="WT", method="esvd", where={"cell_type": "Secretory cell"})
    assert result.calls["gene"].tolist() == ["CFTR"]
    assert result.calls["log2fc"].item() == pytest.approx(-1.87, abs=0.1)  # as by edgeR


@pytest.mark.parametrize("kept", [0, 0.01])
def test_a_sample_that_lacks_the_control_genes_is_left_out_and_named(kept):
    data = bulk(np.zeros(N_GENES))
    data.X[0, :30] = data.X[0, :30] * kept
    controls = list(data.var_names[:30])
    result = run(data, control_genes=controls)
    assert "too few counts in the control genes: donor 'd0'" in repr(result)
    assert result.genes["log2fc"].equals(run(data[1:].copy(), control_genes=controls).genes["log2fc"])
    data.X[:6, :30] = 0
    with pytest.raises(gw.InputError, match="control genes"):
        run(data, control_genes=controls)


def test_small_groups_among_genes_that_all_change_are_no_readings():
    truth = (GENES % 9 - 4) * 0.9
    result = run(bulk(truth, 12, 12))
    assert result.summary["baseline"].item() == "most genes"
