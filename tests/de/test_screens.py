"""Conditions with many levels, against planted truth and the model with a column for each level."""

import anndata as ad
import numpy as np
import pytest
from support import shared_file

import genewinnow as gw
from genewinnow.simulate.perturbations import planted_screen
from genewinnow.stats.donor_model.linear import Weighting, fit_linear
from genewinnow.stats.donor_model.response import SummedCounts
from genewinnow.stats.donor_model.screen import fit_screen
from genewinnow.stats.matrices import Design

ROLES = {"donor": "replicate", "condition": "guide", "control": "NT"}
FIRST = "guide0000 vs NT"


def run(data, **options):
    return gw.differential_expression(data, **ROLES | {"summed": "n_cells" in data.obs} | options)


def by_guide(result, column):
    table = result.genes.pivot(index="gene_index", columns="contrast", values=column)
    return table.filter(like=" vs ").rename(columns=lambda name: name.removesuffix(" vs NT"))


def statuses(result):
    return result.summary.set_index("contrast")["status"]


@pytest.fixture(scope="module")
def sums():
    return planted_screen(14, 300, n_cells=100, control_cells=10_000, summed=True)


@pytest.fixture(scope="module")
def result(sums):
    return run(sums)


def test_planted_changes_are_found_beside_a_deep_control(sums, result):
    planted = sums.varm["log2fc"].to_numpy() != 0
    called = by_guide(result, "padj").to_numpy() <= 0.05
    assert called[planted].mean() > 0.35
    assert (called & ~planted).sum() <= 0.1 * called.sum()
    assert 0.03 < (by_guide(result, "pvalue").to_numpy()[~planted] < 0.05).mean() < 0.065
    guides = result.summary.iloc[:-1]
    assert (guides["n_shuffles"] > 0).all()
    assert (guides["n_samples"] == 8).all()
    assert result.calls["robust"].notna().all()


def test_the_joint_test_asks_whether_any_guide_changes_a_gene(result):
    least = by_guide(result, "pvalue").min(axis=1)
    joint = result.all_genes("all", "guide (joint)")["pvalue"]
    np.testing.assert_allclose(joint, np.minimum(14 * least, 1))


def test_a_screen_agrees_with_a_column_for_each_level(sums, result):
    columns = run(sums, formula="~ guide", checks=False)
    gap = (by_guide(result, "log2fc") - by_guide(columns, "log2fc")) / by_guide(result, "log2fc_se")
    assert np.sqrt(np.mean(gap**2)) < 0.25
    ratio = by_guide(result, "log2fc_se") / by_guide(columns, "log2fc_se")
    assert 0.85 < np.median(ratio) < 1.15


def test_absorbing_levels_is_least_squares():
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(15), 3)
    shared = np.column_stack([np.ones(45), rng.normal(size=45), level + rng.normal(size=45)])
    summed = SummedCounts(rng.poisson(200, (45, 20)).astype(float), np.ones(20))
    screen, fit = fit_screen(summed, Design(shared, level))
    spelt_out = Design(np.column_stack([shared[:, 1:], np.eye(15)[level]]), np.arange(45))
    weighting = Weighting(spelt_out, fit.weighting.sampling, {"row": screen.row.variance})
    whole = fit_linear(weighting, fit.values, np.eye(17)[:2])
    np.testing.assert_allclose(screen.coefficients[1:], whole.coefficients[:2], atol=1e-5)
    np.testing.assert_allclose(screen.covariance[1:, 1:], whole.solved[:, :2], rtol=1e-3, atol=1e-9)


def test_names_and_order_of_guides_change_nothing(sums, result):
    names = {f"guide{number:04d}": f"x{99 - number}" for number in range(14)}
    renamed = sums[::-1].copy()
    renamed.obs["guide"] = renamed.obs["guide"].replace(names)
    again = run(renamed)
    pvalues = by_guide(again, "pvalue")[list(names.values())]
    np.testing.assert_allclose(pvalues, by_guide(result, "pvalue"), rtol=1e-3)
    assert (
        again.summary["n_shuffles"].iloc[-2::-1].tolist() == result.summary["n_shuffles"].iloc[:-1].tolist()
    )


def test_a_saved_screen_can_be_tested_again(result, tmp_path):
    result.save(tmp_path / "screen", report=False)
    again = gw.load(tmp_path / "screen").retest(contrast=[FIRST, "guide0001 - guide0000"])
    np.testing.assert_array_equal(
        again.all_genes("all", FIRST)["padj"], result.all_genes("all", FIRST)["padj"]
    )
    changes = by_guide(result, "log2fc")
    between = again.all_genes("all", "guide0001 - guide0000")["log2fc"].to_numpy()
    assert np.median(np.abs(between - (changes["guide0001"] - changes["guide0000"]))) < 0.02


def test_one_odd_replicate_makes_no_call(sums):
    odd = sums.copy()
    counts = odd.X.toarray()
    genes = np.flatnonzero(odd.varm["log2fc"]["guide0000"] == 0)[:20]
    counts[np.flatnonzero(odd.obs["guide"] == "guide0000")[0], genes] *= 8
    odd.X = counts
    assert not (run(odd, contrast=FIRST).genes["padj"].iloc[genes] <= 0.05).any()


def test_plates_are_adjusted_for_and_their_error_counts(sums):
    plated = sums.copy()
    is_second = (plated.obs["guide"] > "guide0006") | (
        (plated.obs["guide"] == "NT") & (plated.obs["replicate"] > "replicate2")
    )
    plated.obs["plate"] = np.where(is_second, "b", "a")
    plated.obs.loc[plated.obs["guide"] == "guide0003", "plate"] = "c"
    shift = np.exp(np.random.default_rng(0).normal(0, 0.5, plated.n_vars))
    plated.X = np.round(plated.X.toarray() * np.where(is_second.to_numpy()[:, None], shift, 1))
    result = run(plated, batch="plate", checks=False)
    assert "'plate'" in statuses(result)["guide0003 vs NT"]
    assert "confounded" in statuses(result)["guide0003 vs NT"]
    unchanged = by_guide(result, "pvalue").where(sums.varm["log2fc"].to_numpy() == 0).stack().dropna()
    assert 0.025 < (unchanged < 0.05).mean() < 0.075
    with pytest.raises(gw.InputError, match="tested as a screen"):
        result.retest(contrast="plate[b]")


def test_every_guide_has_a_result_or_its_own_reason():
    cells = planted_screen(13, 100, 3, n_cells=40, control_cells=80)
    obs = cells.obs
    rng = np.random.default_rng(0)
    obs["type"] = rng.choice(["A", "B"], len(obs))
    obs["phase"] = rng.choice(["G1", "S"], len(obs))
    lost = (obs["guide"] == "guide0000") & (obs["replicate"] != "replicate1")
    lost |= (obs["guide"] == "guide0001") & (obs["replicate"] == "replicate1")
    lost |= (obs["guide"] == "guide0002") & (obs["type"] == "B")
    result = run(cells[~lost], cell_type="type", covariates="phase", shuffles=1)
    status = result.summary.set_index(["cell_type", "contrast"])["status"]
    assert status["A", FIRST].startswith("too few donors: 'guide0000' has 1")
    assert status["B", "guide0002 vs NT"].startswith("too few donors: 'guide0002' has 0")
    assert status["A", "guide0002 vs NT"] == status["A", "guide0001 vs NT"] == "tested"
    assert status["B", "guide (joint)"] == "tested"
    assert len(result.genes) == 2 * 14 * 100


@pytest.mark.parametrize("unpaired", [False, True])
def test_more_levels_than_a_design_has_columns(unpaired):
    result = run(planted_screen(210, 40, 2, summed=True), contrast=FIRST, unpaired=unpaired)
    assert statuses(result).tolist() == ["tested"]


@pytest.mark.parametrize("lone", ["guide0002", "NT"])
def test_a_level_in_one_donor_does_not_block_the_joint_test(lone):
    sums = planted_screen(3, 100, summed=True)
    is_lone = sums.obs["guide"] == lone
    result = run(sums[~is_lone | (sums.obs["replicate"] == "replicate1")], checks=False)
    without = run(sums[~is_lone], checks=False, control="guide0000" if lone == "NT" else "NT")
    pvalues = [each.all_genes("all", "guide (joint)")["pvalue"].to_numpy() for each in (result, without)]
    assert statuses(result)["guide (joint)"] == "tested"
    np.testing.assert_allclose(*pvalues, rtol=1e-4)


def test_the_targets_of_a_real_screen_fall():
    cells = ad.read_h5ad(shared_file("cells/papalexi2021_perturb.h5ad"))
    roles = {"donor": "donor", "condition": "condition", "control": "non-targeting"}
    calls = gw.differential_expression(cells, **roles, checks=False).calls
    assert (calls["log2fc"][calls["contrast"] == calls["gene"] + " vs non-targeting"] < 0).sum() == 9
