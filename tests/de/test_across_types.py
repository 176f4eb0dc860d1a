"""The stage that combines cell types, on what a finished result holds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import analyse, typed_cohort
from typed_sums import analyse_sums, patterned, typed_sums

from genewinnow.de.across_types import TypeNoise, answers_across, combine, methods, type_noise
from genewinnow.de.charts.across_types import calls_chart, each_together, gene_chart, heatmap_chart
from genewinnow.de.donor_test import donor_test, fit_pseudobulk
from genewinnow.design.contrasts import read_contrasts
from genewinnow.io.archive import read_archive, write_archive
from genewinnow.stats.across_types.lending import lent_weights
from genewinnow.stats.fdr import simes


def noises_of(result):
    census = result.census
    contrasts = read_contrasts(census.columns, result.question.contrasts)
    noises = {entry.name: {} for entry in result.cell_types}
    for entry in result.cell_types:
        if not entry.reason:
            pseudobulk = fit_pseudobulk(census.counts, entry.cohort, census.columns.is_condition, contrasts)
            noises[entry.name] = type_noise(
                census, pseudobulk, donor_test(pseudobulk, entry, result.settings)
            )
    return noises


def together(result):
    """`padj_shared` as tests × genes, and the table."""
    shared, table = combine(result.genes, result.summary, noises_of(result), result.settings)
    return shared.reshape(len(result.summary), -1), table


@pytest.fixture(scope="module")
def planted():
    result = analyse_sums(typed_sums(patterned()))
    return result, *together(result)


def test_planted_patterns_are_named(planted):
    _, shared, table = planted
    for start, pattern in zip(range(0, 40, 10), ["shared", "specific", "opposite", "uneven"], strict=True):
        assert (table["pattern"][start : start + 10] == pattern).sum() >= 8
    assert (table["pattern"][40:] == "not called").mean() > 0.97
    assert table["types_called"][[0, 10]].tolist() == ["type0; type1; type2", "type0"]
    assert table["n_types_called"].tolist() == (shared <= 0.05).sum(axis=0).tolist()


def test_the_fold_change_is_the_mean_of_the_types(planted):
    result, _, table = planted
    np.testing.assert_allclose(table["log2fc"], result.genes.groupby("gene_index")["log2fc"].mean())


@pytest.mark.parametrize(
    ("design", "n_donors"), [("unpaired", 10), ("unpaired", 120), ("paired", 6), ("slope", 14), ("pools", 30)]
)
def test_correlated_noise_gives_uniform_pvalues_and_covering_intervals(design, n_donors):
    rows = typed_sums(np.zeros((4, 1000)), 1, n_donors, design)
    rows = rows[np.random.default_rng(0).random(rows.n_obs) > 0.08]  # donors are missing from some types
    result = analyse_sums(rows)
    assert (result.unit == "batch") == (design == "pools")
    shared, table = together(result)
    assert 0.92 < ((table["ci_low"] < 0) & (table["ci_high"] > 0)).mean() < 0.975
    for column in ("pvalue", "heterogeneity_pvalue"):
        assert 0.015 < (table[column] < 0.05).mean() < 0.07
    assert (shared <= 0.05).sum() + (table[["padj", "heterogeneity_padj"]] <= 0.05).to_numpy().sum() <= 1


def test_the_error_of_the_mean_is_that_of_donors_mean_logs():
    rows = typed_sums(np.zeros((3, 300)), 2, 40, depths=20)
    table = together(analyse_sums(rows))[1]
    means = np.log2(rows.X).reshape(3, 40, -1).mean(axis=0)
    test = stats.ttest_ind(means[1::2], means[::2])
    ratio = table["log2fc_se"] / (np.diff(test.confidence_interval(), axis=0)[0] / 2 / stats.t.ppf(0.975, 38))
    assert np.quantile(ratio, [0.05, 0.5, 0.95]) == pytest.approx([1, 1, 1], abs=0.16)


def test_lending_finds_shared_changes_and_leaves_an_unchanged_type_alone():
    truth = np.zeros((5, 1500))
    truth[:4, :200] = np.tile([0.6, -0.6], 100)
    result = analyse_sums(typed_sums(truth, 3))
    called = together(result)[0] <= 0.05
    assert called[truth != 0].sum() > 1.25 * (result.genes["padj"] <= 0.05).sum()
    assert called[truth == 0].sum() < 0.07 * called.sum()
    assert not called[4].any()


def test_changes_of_one_type_are_not_called_in_the_others():
    truth = np.zeros((4, 1500))
    truth[:, :150] = np.tile([0.8, -0.8], 75)
    truth[0, 150:450] = np.tile([2, -2], 150)
    called = np.array([together(analyse_sums(typed_sums(truth, seed)))[0] <= 0.05 for seed in range(4, 8)])
    assert called[:, 0, 150:450].mean() > 0.95
    assert called[:, 1:, 150:].sum() < 0.07 * called[:, 1:].sum()


def test_types_that_change_alike_are_found_among_many_that_do_not():
    truth = np.zeros((8, 800))
    truth[:2, :120] = np.outer([1, -1], np.tile([0.7, -0.7], 60))  # even if they mirror each other
    result = analyse_sums(typed_sums(truth, 5))
    alone = (result.genes["padj"] <= 0.05).to_numpy().reshape(truth.shape)
    assert (together(result)[0] <= 0.05)[truth != 0].sum() > 1.15 * alone[truth != 0].sum()


def test_a_type_without_power_is_no_evidence_of_specificity():
    truth = np.zeros((2, 400))
    truth[:, :40] = np.tile([1, -1], 20)
    table = together(analyse_sums(typed_sums(truth, 6, depths=[1, 0.006])))[1][:40]
    lone = table[(table["n_types_called"] == 1) & (table["n_types_tested"] == 2)]
    assert len(lone) > 10
    assert set(lone["pattern"]) == {"unresolved"}


def test_shared_changes_below_the_threshold_are_not_called():
    truth = np.zeros((4, 600))
    truth[:, :100] = np.tile([1, -1], 50)
    truth[:, 100:120] = np.tile([3, -3], 10)
    shared, table = together(analyse_sums(typed_sums(truth, 7), min_log2fc=1))
    for called in (shared <= 0.05, (table["padj"] <= 0.05).to_numpy()[None]):
        assert called[:, 100:120].mean() > 0.95
        assert called[:, :100].sum() < 0.08 * called.sum()


def test_changes_within_the_baselines_range_are_not_called():
    truth = np.zeros((3, 400))
    truth[:, :190] = 2
    result = analyse_sums(typed_sums(truth, 8))
    assert set(result.summary["baseline"]) == {"two readings"}
    shared, table = together(result)
    assert (shared <= 0.05).sum() + (table["padj"] <= 0.05).sum() <= 2


def test_every_gene_has_a_row_and_one_of_a_single_type_keeps_its_own_test():
    rows = typed_sums(patterned(100))
    rows.X[:, 50] = 0
    rows.X[12:, 0] = 0
    result = analyse_sums(rows)
    shared, table = together(result)
    assert table["gene"].tolist() == list(rows.var_names)
    assert table.loc[50, ["status", "pattern"]].tolist() == ["tested in no cell type", ""]
    assert np.array_equal(np.isnan(shared).ravel(), result.genes["padj"].isna())
    own = ["log2fc", "ci_low", "ci_high", "pvalue"]
    assert table.loc[0, own].tolist() == pytest.approx(result.genes.loc[0, own].tolist())
    assert table.loc[0, "pattern"] == "unresolved"
    assert np.isnan(table.loc[0, "heterogeneity_padj"])


def test_one_tested_type_keeps_its_padj():
    rows = typed_sums(patterned(100))
    for n_rows, n_listed in ((12, 0), (14, 100)):  # with two donors, the second type is there but untested
        result = analyse_sums(rows[:n_rows])
        shared, table = together(result)
        np.testing.assert_array_equal(shared.ravel(), result.genes["padj"])
        np.testing.assert_array_equal(table["padj"], result.genes["padj"][:n_listed])
        assert answers_across(table, result.genes.assign(padj_shared=shared.ravel()), 0.05) == {}


def test_a_joint_test_is_combined_without_lending():
    rows = typed_sums(patterned(100), n_donors=16)
    rows.obs["condition"] = np.tile(["control", "case", "sham", "case"], 12)
    result = analyse_sums(rows)
    shared, table = together(result)
    genes = result.genes.assign(padj_shared=shared.ravel())
    (joint,) = set(genes["contrast"][genes["log2fc"].isna()])
    own = genes[genes["contrast"] == joint]
    assert own["padj_shared"].equals(own["padj"])
    assert (table[table["contrast"] == joint]["padj"][:40] <= 0.05).mean() > 0.9
    assert "lend no evidence" in answers_across(table, genes, 0.05)[joint]
    assert len(table) == 100 * genes["contrast"].nunique()


def test_the_published_test_gives_its_reason():
    result = analyse(typed_cohort(), cell_type="cell_type")
    shared, table = combine(result.genes, result.summary, {}, replace(result.settings, method="published"))
    np.testing.assert_array_equal(shared, result.genes["padj"])
    assert table["padj"].isna().all()
    assert "published test" in table["status"][0]
    assert not list(methods(table, str))


def test_the_order_and_names_of_donors_genes_and_types_do_not_matter():
    rows = typed_sums(patterned(100, 0.3), n_donors=60)
    shared, table = together(analyse_sums(rows))
    other = rows[::-1, ::-1].copy()
    other.obs["donor"] = other.obs["donor"].str[::-1]
    result = analyse_sums(other)
    again, turned = together(result)
    np.testing.assert_allclose(again[np.argsort(result.summary["cell_type"].to_numpy()), ::-1], shared, 0.01)
    numbers = ["log2fc_se", "padj", "heterogeneity_padj"]
    np.testing.assert_allclose(turned[numbers][::-1], table[numbers], 0.01)


def test_noise_survives_a_checkpoint(planted, tmp_path):
    (kept,) = noises_of(planted[0])["type0"].values()
    write_archive(kept, tmp_path / "noise.npz")
    np.testing.assert_equal(vars(read_archive(TypeNoise, tmp_path / "noise.npz").noise), vars(kept.noise))


def test_simes_is_the_least_adjusted_pvalue():
    pvalues = np.random.default_rng(0).random((5, 30))
    pvalues[0, :10] = np.nan
    expected = [stats.false_discovery_control(each[np.isfinite(each)]).min() for each in pvalues.T]
    np.testing.assert_allclose(simes(pvalues), expected)


def test_weights_of_unchanged_genes_average_one():
    rng = np.random.default_rng(0)
    others, z = rng.normal(size=(2, 20_000))
    others[:2000] += 4
    weights = lent_weights(others, z, 2 * stats.norm.sf(np.abs(z)), np.ones(len(z)), False)
    assert weights.mean() == pytest.approx(1, abs=0.05)


def test_the_sentence_and_the_charts_show_the_tables(planted):
    result, shared, table = planted
    result = replace(result, genes=result.genes.assign(padj_shared=shared.ravel()))
    (text,) = answers_across(table, result.genes, 0.05).values()
    assert text.startswith(f"{(table['padj'] <= 0.05).sum()} of 400 tested genes differ in some cell type")
    assert f"{(shared <= 0.05).sum()} calls in all" in text
    (shown,) = each_together(result, table)
    changes = result.genes["log2fc"].to_numpy().reshape(3, -1)
    called = next(mark for mark in gene_chart(shown, 10).marks if mark.id == "called")
    assert called.drawn(called.x).tolist() == [changes[0, 10]]
    *bars, _ = calls_chart(shown).marks
    assert sum(mark.length for mark in bars).tolist() == (shared <= 0.05).sum(axis=1).tolist()
    chart = heatmap_chart(shown, np.array([10, 0]))
    tiles = pd.DataFrame(chart.marks[0].shades, chart.y.names)
    assert tiles.loc["g10"].tolist() == changes[:, 10].tolist()
    assert chart.remarks == ["shared", "specific"]
