"""Designs that a true study can have, and that simple rules would misread or refuse."""

import numpy as np
import pytest
from support import analyse, assert_recovers, paired_cohort, said, simulate

import genewinnow as gw
from genewinnow.de.page.methods import describe_methods


def pooled(seed):
    """Six pools of four donors, which are not in order. Pools move every gene, and the arm moves none."""
    pool = np.arange(24) % 6
    arm = np.where(pool < 3, "control", "case")
    cells = simulate(
        {"donor": range(24), "condition": arm, "pool": [f"p{each}" for each in pool]}, effect="donor < 0"
    )
    rng = np.random.default_rng(seed)
    shift = np.exp(rng.normal(0, 0.3, (6, cells.n_vars)))[cells.obs["pool"].str[1].astype(int)]
    cells.X = rng.poisson(cells.X.toarray() * shift)
    return cells


def test_pools_nested_in_the_arms_make_no_false_calls():
    assert len(analyse(pooled(0)).calls) > 5
    assert sum(len(analyse(pooled(seed), batch="pool").calls) > 0 for seed in range(6)) <= 1


def test_the_checks_move_and_name_whole_pools(tmp_path):
    pool = np.arange(24) % 8
    columns = {"donor": range(24), "condition": np.where(pool < 4, "control", "case"), "pool": pool}
    cells = simulate(columns, effect="condition == 'case'")
    result = analyse(cells, formula="~ condition + (1|pool)", method="esvd", checks=True, shuffles=3)
    assert_recovers(result, cells.var["effect"])
    cohort = result.cell_type().cohort
    assert (np.ptp(cohort.shuffles.reshape(3, 8, 3), axis=2) == 0).all()
    assert set(result.calls["depends_on_donor"]) <= {"", *"01234567"}
    counts = result.donor_counts().sum().to_numpy()
    of_donor = cells.obs["donor"].astype(str).to_numpy()
    assert counts.tolist() == [cells.X[of_donor == donor].sum() for donor in result.donors["donor"]]
    result.save(tmp_path / "out")
    again = gw.load(tmp_path / "out").retest(fdr=0.1)
    np.testing.assert_allclose(again.genes["pvalue"], result.genes["pvalue"])
    assert "random effect" in said(again)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    for words in (
        "jackknife over batches",
        "one batch at a time",
        "a random batch effect",
        "Rests on one batch",
    ):
        assert words in page
    assert "one donor were" not in repr(result)
    assert "the batches of 'pool' as the replicates" in describe_methods(result)[0]


def test_the_plot_of_a_gene_rings_the_batch_that_its_call_rests_on():
    result = analyse(pooled(0), batch="pool", checks=True)
    gene = result.tested_genes()["gene"].iloc[0]
    batch = result.census.rows["batch"]
    result.genes.loc[result.genes["gene"] == gene, "depends_on_donor"] = batch.iloc[0]
    labels = {text.get_text() for text in gw.plot.gene(result, gene).axes[0].texts}
    assert labels and labels <= set(result.donors["donor"][batch == batch.iloc[0]])


def test_the_published_test_keeps_batches_fixed():
    with pytest.raises(gw.InputError, match="confounded"):
        analyse(pooled(0), batch="pool", method="published")


def test_two_paired_animals_are_enough():
    cells = paired_cohort(2)
    calls = analyse(cells, checks=True).calls
    assert len(calls) >= 5
    assert (cells.var["true_log2fc"].to_numpy()[calls["gene_index"]] != 0).mean() > 0.8


def test_sixty_guides_in_each_replicate():
    guides = ["control", *(f"g{number}" for number in range(59))]
    columns = {"donor": np.repeat(list("abc"), 60), "condition": guides * 3}
    cells = simulate(columns, effect="condition == 'g7'")
    assert_recovers(analyse(cells, contrast="g7 vs control"), cells.var["effect"])


def test_paired_overrules_a_change_in_expressed_sex():
    cells = paired_cohort()
    counts = cells.X.toarray()
    counts[:, 0] = 3 * (cells.obs["condition"] == "case")
    counts[:, 1] = 3 - counts[:, 0]
    cells.X = counts
    cells.var_names = ["XIST", "RPS4Y1", *cells.var_names[2:]]
    with pytest.raises(gw.InputError, match="--paired"):
        analyse(cells)
    assert "Paired design" in said(analyse(cells, paired=True))


def test_genotypes_are_told_apart_on_request():
    cells = simulate({"donor": range(12), "condition": ["AA", "Aa", "aa"] * 4}, effect="condition == 'aa'")
    assert_recovers(analyse(cells, control="AA", exact_labels=True), cells.var["effect"], contrast="aa vs AA")
