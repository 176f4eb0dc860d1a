"""The test of gene sets, on summed counts with planted shifts."""

from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import genewinnow as gw
from genewinnow.de import pathways
from genewinnow.de.donor_test import direction_numbers, fit_pseudobulk
from genewinnow.de.pathway_scores import sample_scores
from genewinnow.design.contrasts import read_contrasts
from genewinnow.genes import GeneSet
from genewinnow.stats.donor_model.donor_spread import Effect
from genewinnow.stats.gene_sets import GeneChanges, set_shifts
from genewinnow.status import TESTED

N_GENES = 600
UP = np.arange(30)
DOWN = np.arange(30, 60)
CHANGE = np.repeat([1.0, -1.0, 0.0], [30, 30, 540])
ARMS = {"donor": list("abcdefgh"), "condition": np.repeat(["control", "case"], 4)}


def analyse(sheet, log2, seed=0, **options):
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(sheet).rename(index=str)
    means = rng.lognormal(5, 1, N_GENES) * 2 ** (log2 + rng.normal(0, 0.2, (len(obs), N_GENES)))
    var = pd.DataFrame(
        {"symbol": [f"S{gene}" for gene in range(N_GENES)]}, [f"g{gene}" for gene in range(N_GENES)]
    )
    options = {"donor": "donor", "condition": "condition", "control": "control"} | options
    return gw.differential_expression(
        ad.AnnData(rng.poisson(means), obs, var), summed=True, checks=False, **options
    )


def table_of(result, sets, contrast=0):
    census, cohort = result.census, result.cell_type().cohort
    contrasts = read_contrasts(census.columns, result.question.contrasts)
    model = fit_pseudobulk(census.counts, cohort, census.columns.is_condition, contrasts).model
    sets = {
        name: each if isinstance(each, GeneSet) else GeneSet(each, np.ones(len(each)))
        for name, each in sets.items()
    }
    matrix = pathways.SetMatrix.of(sets, census.names).among(cohort.genes)
    directions = direction_numbers(contrasts)[contrasts[contrast].name]
    return pathways.enrichment(model, directions, matrix, CHANGE != 0, 0).set_index("gene_set")


@cache
def planted():
    return analyse(ARMS, np.outer(ARMS["condition"] == "case", CHANGE))


def test_a_shift_is_measured_with_no_floor_on_its_pvalue():
    table = table_of(planted(), {"up": UP, "down": DOWN, "part": np.r_[UP[:4], 100:104]})
    assert table["effect"][["up", "down"]].to_numpy() == pytest.approx([1.05, -1.05], abs=0.1)
    assert list(table["direction"]) == ["up", "down", "up"]
    assert (table["pvalue"][["up", "down"]] < 1e-6).all()  # four against four have 70 orders
    assert set(table["leading_genes"]["part"].split(", ")[:4]) == {"S0", "S1", "S2", "S3"}
    assert list(table["n_called"]) == [30, 30, 4]


def test_signs_turn_a_mixed_set_into_a_shift_whatever_the_scale_of_the_weights():
    both = np.r_[UP, DOWN]
    sets = {f"{scale}": GeneSet(both, scale * CHANGE[both]) for scale in (1, 1e200, -1e-200)}
    table = table_of(planted(), sets | {"plain": both, "zeros": GeneSet(both, 0.0 * both)})
    assert table["effect"].iloc[:3].to_numpy() == pytest.approx([1, 1, -1], abs=0.06)
    assert table["pvalue"].iloc[:3].to_numpy() == pytest.approx(table["pvalue"].iloc[0])
    assert table["pvalue"]["plain"] < 0.001 < 0.05 < table["direction_pvalue"]["plain"]
    assert table["n_tested"]["zeros"] == 0 and table["status"]["zeros"] != TESTED


def test_a_set_does_not_depend_on_the_others_and_small_ones_get_a_reason():
    table = table_of(planted(), {"none": UP[:0], "up": UP, "all": np.arange(N_GENES), "down": DOWN})
    assert list(table["status"] == TESTED) == [False, True, False, True]
    assert table["pvalue"]["up"] == pytest.approx(table_of(planted(), {"up": UP})["pvalue"]["up"], rel=1e-4)
    assert table_of(planted(), {"tiny": UP[:2]})["status"]["tiny"] != TESTED


def test_random_sets_are_not_called_where_change_is_widespread():
    rng = np.random.default_rng(1)
    result = analyse(ARMS, np.outer(ARMS["condition"] == "case", rng.exponential(0.6, N_GENES)))
    table = table_of(result, {str(at): rng.choice(N_GENES, rng.integers(5, 80), False) for at in range(3000)})
    assert 0.03 < (table["pvalue"] < 0.05).mean() < 0.065
    assert (table["pvalue"] < 0.001).mean() < 0.004


def test_random_sets_are_not_called_where_the_least_precise_genes_change_most():
    rng = np.random.default_rng(0)
    se = rng.lognormal(0, 0.7, 2000)
    value = se * rng.normal(0, 3, 2000)
    parts = rng.normal(size=(2000, 200)) / np.sqrt(200)
    effect = Effect(value, se, np.full(2000, 200.0))
    genes = GeneChanges(effect, parts, np.ones(200), 200, 200, np.zeros(2000, dtype=int))
    members = rng.integers(2000, size=5 * 4000)
    shifts = set_shifts(
        genes, sparse.csr_matrix((np.ones(len(members)), members, 5 * np.arange(4001)), (4000, 2000))
    )
    assert np.std(shifts.value / shifts.se) == pytest.approx(1, abs=0.08)


def test_a_set_that_moves_as_one_gets_the_t_test_of_its_donors():
    level = np.random.default_rng(2).normal(0, 1, 8) + np.repeat([0, 1], 4)
    row = table_of(analyse(ARMS, np.outer(level, CHANGE > 0)), {"up": UP}).loc["up"]
    low, high = stats.ttest_ind(level[4:], level[:4]).confidence_interval()
    assert row["effect"] == pytest.approx((low + high) / 2, abs=0.15)
    assert row["ci_high"] - row["ci_low"] == pytest.approx(high - low, rel=0.25)


DOSE = np.arange(12) / 6
DESIGNS = {
    "paired": ({"donor": list("aabbccddeeff"), "condition": ["control", "case"] * 6}, {}),
    "covariate": ({"condition": ["control", "case"] * 6, "age": DOSE}, {"covariates": "age"}),
    "batches": ({"condition": ["control"] * 6 + ["case"] * 6, "run": list("ppqqrrssttuu")}, {"batch": "run"}),
    "slope": ({"condition": DOSE}, {"control": None}),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_gives_the_effect(design):
    columns, options = DESIGNS[design]
    sheet = {"donor": list("abcdefghijkl")} | columns
    dose = DOSE if design == "slope" else np.equal(sheet["condition"], "case")
    nuisance = np.outer(sheet.get("age", np.zeros(12)), CHANGE)
    result = analyse(sheet, np.outer(dose, CHANGE > 0) + nuisance, **options)
    table = table_of(result, {"up": UP, "other": DOWN})
    assert (result.unit == "batch") == (design == "batches")
    assert table["ci_low"]["up"] < 1 < table["ci_high"]["up"]
    assert table["pvalue"]["up"] < 1e-4 and table["pvalue"]["other"] > 0.05


def test_a_joint_test_finds_a_shift_in_any_level():
    sheet = {"donor": list("abcdefghijkl"), "condition": ["control", "low", "top"] * 4}
    result = analyse(sheet, np.outer(np.equal(sheet["condition"], "top"), CHANGE > 0))
    table = table_of(result, {"up": UP, "other": DOWN}, contrast=-1)
    assert table["pvalue"]["up"] < 1e-5 and table["pvalue"]["other"] > 0.05
    assert "effect" not in table and len(table["leading_genes"]["up"].split(", ")) == 10


def test_the_scores_of_the_groups_differ_by_the_effect():
    result = planted().retest(gene_sets={"up": [f"g{gene}" for gene in UP], "none": ["absent"]})
    [scores] = sample_scores(result, result.cell_type().name, {"case vs control": ["up", "none"]}).values()
    means = scores["up"].groupby(result.census.rows["condition"]).mean()
    assert means["case"] - means["control"] == pytest.approx(
        table_of(result, {"up": UP})["effect"]["up"], abs=0.02
    )
    assert scores["none"].isna().all()


def test_the_sentence_names_the_leading_sets():
    table = table_of(
        planted(), {"both": np.r_[UP, DOWN], "risen": UP, "quiet": np.arange(100, 130)}
    ).reset_index()
    sentence = pathways.top_sets(table, 0.05)
    assert sentence == "2 of 3 gene sets change more than other genes: risen (up), both (no one direction)."
    assert pathways.top_sets(table[2:], 0.05) == "0 of 1 gene set changes more than other genes."
