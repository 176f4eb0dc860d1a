"""Each type's expression in each sample, against planted truth and the normal law's closed form."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genewinnow as gw
from genewinnow.bulk.charts.expression import change_chart
from genewinnow.bulk.expression.profiles import _interval
from genewinnow.simulate import Tissue

TISSUE = replace(Tissue.draw(n_types=3, n_genes=400), donor_spread=0.3)
TYPES = list(TISSUE.means.columns)
GENES = TISSUE.means.index


@cache
def panel():
    return gw.select_panel(TISSUE.cells(6, 30), cell_type="cell_type", donor="donor", size=90)


def draw(n_samples, seed=0):
    """Donors' means (samples × genes × types) on the bulk's platform, and their fractions."""
    rng = np.random.default_rng(seed)
    ratio = np.exp(rng.normal(0, 0.5, (len(GENES), 1)))
    means = np.array([TISSUE.donor_means(rng) * ratio for _ in range(n_samples)])
    return means, rng.dirichlet([2, 2, 2], n_samples)


def summed(means, fractions):
    counts = np.random.default_rng(1).poisson(800 * np.einsum("sgt,st->gs", means, fractions))
    return pd.DataFrame(counts, GENES, [f"s{number}" for number in range(len(means))])


@cache
def plain():
    means, fractions = draw(30)
    bulk = summed(means, fractions)
    return gw.deconvolve(bulk, panel()), bulk, 1e6 * means / means.sum(axis=1, keepdims=True)


def compared(bulk, options=None, **columns):
    sheet = pd.DataFrame({"sample": bulk.columns, **columns})
    return gw.deconvolve(bulk, panel(), samples=sheet, condition="group", **options or {})


def owned(cell_type, count=12):
    """Well-counted genes of which the type supplies much, but not all."""
    shares = TISSUE.means[cell_type] / TISSUE.means.sum(axis=1)
    return np.flatnonzero(shares.between(0.4, 0.9) & (TISSUE.means[cell_type] > 0.3))[:count]


def calls(result, contrast=None):
    tests = result.type_genes
    tests = tests[(tests["padj"] <= 0.05) & (tests["contrast"] == (contrast or tests["contrast"][0]))]
    return set(zip(tests["gene_index"], tests["cell_type"], strict=True))


def differing(result):
    return set(result.type_genes.query("gene_padj <= 0.05")["gene_index"])


def assert_found(found, genes, cell_type):
    planted = {(gene, cell_type) for gene in genes}
    assert len(found & planted) >= 0.75 * len(planted)
    assert len(found - planted) <= 2


def test_estimates_follow_the_donors_and_intervals_hold_them():
    result, bulk, truth = plain()
    for index, name in enumerate(TYPES):
        found = result.expression(name)
        true = pd.DataFrame(truth[:, :, index].T, GENES, bulk.columns)
        resolved = (result.resolution.query("cell_type == @name")["status"] == "resolved").to_numpy()
        r = found.corrwith(true, axis=1)
        assert r[resolved].mean() > max(0.6, r[~resolved].mean() + 0.1)
        assert np.abs(np.log(found / true))[resolved].stack().median() < 0.2
        low, high = result.expression_interval(name)
        assert ((low <= found) & (found <= high)).all(axis=None)
        assert 0.9 < ((low <= true) & (true <= high)).mean(axis=None) < 0.995
        blanked = result.expression(name, resolved_only=True)
        assert (blanked.notna().all(axis=1) == resolved).all()


def test_the_estimate_is_the_normal_laws_conditional_mean():
    cohort = plain()[0]._profiles.cohort
    fit = cohort.fit(np.array([5]))
    fit = replace(fit, covariance=0 * fit.covariance)
    factors, genes, rna = fit.factors, fit.genes, cohort.rna[2]
    own = (factors.own * genes.between[0] + factors.weak * genes.rarity[0]) * factors.samples[2]
    relative = np.diag(own + factors.cells * genes.rarity[0] / rna)
    relative += factors.common * np.sqrt(np.outer(genes.between[0], genes.between[0]))
    covariance = fit.scale[0] * relative * np.outer(fit.means[0], fit.means[0])
    gain = covariance @ rna / (rna @ covariance @ rna + fit.noise[0, 2])
    expected = fit.means[0] + gain * (genes.levels[0, 2] - rna @ fit.means[0])
    np.testing.assert_allclose(
        [fit.conditional(index, cohort.pairs)[0][0, 2] for index in range(3)], expected
    )


def test_intervals_are_those_of_a_gamma_law():
    shape = np.array([4.0, 20.0, 400.0])
    ends = _interval(shape, shape)
    np.testing.assert_allclose(ends, stats.gamma.ppf([[0.025], [0.975]], shape), rtol=0.02)


def test_every_shared_gene_and_sample_has_a_place():
    bulk = plain()[1].iloc[:-5, :8].copy()
    bulk["s1"] = 0
    bulk.iloc[3] = 0
    result = gw.deconvolve(bulk, panel())
    found = result.expression("type1")
    assert list(found.index) == list(bulk.index) and list(found.columns) == list(bulk.columns)
    assert list(found.columns[found.isna().any()]) == ["s1"]
    assert (found.iloc[3].dropna() == 0).all()
    assert set(result.resolution.query("gene_index == 3")["status"]) == {"no counts"}
    assert result.type_genes.empty
    with pytest.raises(gw.InputError, match="type9"):
        result.expression("type9")


def test_one_sample_gets_wide_intervals():
    _, bulk, truth = plain()
    low, high = gw.deconvolve(bulk[["s0"]], panel()).expression_interval("type2")
    assert ((low["s0"] <= truth[0, :, 1]) & (truth[0, :, 1] <= high["s0"])).mean() > 0.9


def test_a_second_platform_is_put_on_the_scale_of_the_first():
    result, bulk, _ = plain()
    bulk = bulk.astype(float)
    bulk.iloc[:, 18:] = (bulk.iloc[:, 18:] * np.exp(np.random.default_rng(0).normal(0, 1, (400, 1)))).round()
    sheet = pd.DataFrame({"sample": bulk.columns, "kit": np.repeat(["a", "b"], [18, 12])})
    both = gw.deconvolve(bulk, panel(), samples=sheet, platform="kit")
    gaps = np.log((both.expression("type1") + 1) / (result.expression("type1") + 1))
    assert gaps.iloc[:, 18:].abs().stack().median() < 0.15


def test_a_saved_result_gives_the_same_and_the_command_writes_it(command, tmp_path):
    result = plain()[0]
    result.save(tmp_path / "out", report=False)
    pd.testing.assert_frame_equal(gw.load(tmp_path / "out").expression("type2"), result.expression("type2"))
    assert command("expression", "out", "--cell-type", "type2", "-o", "types").status == 0
    for name, expected in {
        "": result.expression("type2"),
        ".low": result.expression_interval("type2")[0],
    }.items():
        written = pd.read_csv(tmp_path / "types" / f"02_type2{name}.tsv.gz", sep="\t", index_col="gene")
        np.testing.assert_allclose(written.iloc[:, 2:], expected, atol=1e-3)
    assert "resolved" in set(written["status"])
    assert command("expression", "out", "--cell-type", "T", "-o", "other").status == 2
    assert not (tmp_path / "other").exists()


def test_masking_reaches_the_columns(tmp_path):
    plain()[0].save(tmp_path / "out", report=False, mask_donors=True)
    assert gw.load(tmp_path / "out").expression("type1").columns[0] == "sample_01"


def test_a_result_without_its_bulk_says_what_to_do():
    with pytest.raises(gw.InputError, match="run `deconvolve` on the bulk again"):
        replace(plain()[0], shared=None).expression("type1")


@cache
def changed():
    means, fractions = draw(60)
    is_case = np.arange(60) % 2 == 1
    genes = owned("type2")
    means[np.ix_(is_case, genes, [1])] *= np.resize([4, 1 / 4], len(genes))[:, None]
    bulk = summed(means, fractions)
    bulk.iloc[-1] = np.arange(60) % 3
    return compared(bulk, group=np.where(is_case, "case", "control")), genes


def test_a_change_is_placed_in_its_type_at_its_size():
    result, genes = changed()
    assert_found(calls(result), genes, "type2")
    tests = result.type_genes
    ratios = tests.query("cell_type == 'type2'")["log2fc"].to_numpy()[genes] / np.resize([2, -2], len(genes))
    assert np.median(ratios) == pytest.approx(0.9, abs=0.15)  # it is shrunk
    assert len(tests) == 3 * len(GENES)
    assert set(tests.query("gene_index == 399")["status"]) == {"too few counts"}
    assert "genes in type2" in repr(result)


def test_a_change_of_composition_calls_nothing():
    means, fractions = draw(60, seed=3)
    fractions[30:, 0] *= 4
    result = compared(summed(means, fractions), group=np.repeat(["control", "case"], 30))
    assert result.comparisons["padj"].min() < 1e-4
    assert not calls(result) and set(result.type_genes["status"]) <= {"tested", "too few counts"}
    assert 0.01 < (result.type_genes["pvalue"] < 0.05).mean() < 0.08


def test_without_varying_fractions_an_even_genes_type_is_not_told():
    means, _ = draw(40)
    shares = TISSUE.means.div(TISSUE.means.sum(axis=1), axis=0)
    genes = np.flatnonzero((shares.max(axis=1) < 0.4) & (TISSUE.means.min(axis=1) > 0.3))[:9]
    means[20:, genes, np.arange(9) % 3] *= 4
    tests = compared(
        summed(means, np.full((40, 3), 1 / 3)), group=np.repeat(["control", "case"], 20)
    ).type_genes
    planted = tests[tests["gene_index"].isin(genes)]
    assert (planted["gene_padj"] <= 0.05).all()
    assert (planted["status"] == "changes, but its type cannot be told").mean() > 0.75


def test_pairs_are_compared_within_subjects():
    means, _ = draw(12)
    means = np.repeat(means, 2, axis=0)
    genes = owned("type1")
    means[1::2, genes, 0] *= 1.5
    bulk = summed(means, draw(24)[1])
    columns = {"group": ["control", "case"] * 12, "person": np.repeat(list("abcdefghijkl"), 2)}
    paired = compared(bulk, {"subject": "person", "paired": True}, **columns)
    assert_found(calls(paired), genes, "type1")
    assert len(calls(compared(bulk, **columns))) < len(genes) / 2


def test_repeats_of_a_subject_count_once():
    means, _ = draw(10)
    bulk = summed(np.repeat(means, 4, axis=0), draw(40)[1])
    columns = {"group": np.repeat(["control", "case"], 20), "person": np.repeat(list("abcdefghij"), 4)}
    assert (compared(bulk, **columns).type_genes["gene_padj"] <= 0.05).any()
    assert not (compared(bulk, {"subject": "person"}, **columns).type_genes["gene_padj"] <= 0.05).any()


def test_a_covariates_effect_is_not_the_conditions():
    means, fractions = draw(60)
    is_female = np.repeat([True, False, True, False], [24, 6, 6, 24])
    means[np.ix_(is_female, owned("type1"))] *= 3
    bulk = summed(means, fractions)
    columns = {"group": np.repeat(["control", "case"], 30), "sex": np.where(is_female, "f", "m")}
    assert len(differing(compared(bulk, **columns)) & set(owned("type1"))) >= 10
    adjusted = compared(bulk, {"adjust": "sex"}, **columns)
    assert not calls(adjusted) and not differing(adjusted) & set(owned("type1"))


def test_each_of_several_levels_has_its_own_changes():
    means, fractions = draw(75)
    genes = owned("type3")
    means[50:, genes, 2] *= 4
    result = compared(summed(means, fractions), group=np.repeat(["control", "mild", "severe"], 25))
    for contrast in result.type_genes["contrast"].unique():
        if "mild" in contrast and "severe" not in contrast:
            assert not calls(result, contrast)
        else:
            assert_found(calls(result, contrast), genes, "type3")


def test_a_slope_is_per_unit():
    means, fractions = draw(60)
    age = np.linspace(20, 80, 60)
    genes = owned("type1")
    means[:, genes, 0] *= 2 ** (0.04 * (age[:, None] - 50))
    result = compared(summed(means, fractions), group=age)
    assert_found(calls(result), genes, "type1")
    assert result.type_genes["log2fc"][genes].median() == pytest.approx(0.04, rel=0.25)


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr("genewinnow.bulk.expression.model.VALUES_PER_CHUNK", 10_000)
    one, two = (compared(plain()[1], {"threads": n}, group=["control", "case"] * 15) for n in (1, 2))
    pd.testing.assert_frame_equal(one.type_genes, two.type_genes, check_exact=True)


def test_plots_show_the_results_own_numbers():
    result, genes = changed()
    [axes] = gw.plot.type_expression(result, GENES[genes[0]], cell_type="type2").axes
    dots = [part.get_offsets()[:, 1] for part in axes.collections if len(part.get_offsets()) == 30]
    np.testing.assert_allclose(
        np.sort(np.concatenate(dots)), np.sort(result.expression("type2").iloc[genes[0]]), rtol=1e-5
    )
    n_up = len(result.type_genes.query("padj <= 0.05 and log2fc > 0"))
    assert np.sum(change_chart(result).marks[0].length) == n_up
    assert gw.plot.type_genes(result).axes and gw.plot.resolved_genes(result).axes
    with pytest.raises(gw.InputError, match="--condition"):
        gw.plot.type_genes(plain()[0])


@pytest.mark.parametrize("level_of_markers", [4, 12])
def test_more_of_a_type_that_the_reference_lacks_is_placed_in_no_other(level_of_markers):
    means, fractions = draw(40)
    foreign = means.mean(axis=(0, 2))[:, None] * np.exp(np.random.default_rng(2).normal(0, 0.5, (400, 1)))
    foreign[np.argsort(TISSUE.means.sum(axis=1))[40:80]] = level_of_markers
    level = np.random.default_rng(3).uniform(0, 0.2, 40) + np.repeat([0, 0.15], 20)
    means = np.concatenate([means, np.tile(foreign, (40, 1, 1))], axis=2)
    bulk = summed(means, np.column_stack([fractions, level]))
    result = compared(bulk, group=np.repeat(["control", "case"], 20))
    assert len(calls(result)) <= 1


def test_a_strong_change_that_passes_for_unknown_content_is_still_reported():
    means, fractions = draw(24)
    genes = np.arange(0, 400, 10)
    means[12:, genes, 1] *= 10
    bulk = summed(means, fractions)
    group = np.repeat(["control", "case"], 12)
    result = compared(bulk, group=group)
    assert result.fractions["unknown"][12:].mean() > 0.03
    found = differing(compared(bulk, {"unknown": False}, group=group)) & set(genes)
    assert len(differing(result) & set(genes)) >= 0.9 * len(found) > 20
    assert len(calls(result) - {(gene, "type2") for gene in genes}) <= 1
