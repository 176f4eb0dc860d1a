"""Activity takes the designs that `de` takes."""

import numpy as np
import pandas as pd
import pytest
from planted import cells, find, standard
from scipy import stats
from support import with_matrix

import genewinnow as gw


def labelled(**by_donor):
    """Twelve donors, of whom the odd ones are cases, with a value of each column for each."""
    data = cells(case_only=True, n_donors=12)
    number = data.obs["donor"].astype(str).str.removeprefix("donor").astype(int).to_numpy()
    for name, values in by_donor.items():
        data.obs[name] = np.resize(values, 12)[number]
    return data


def first_test(result):
    test = result.activity.iloc[0]
    return test, result.donor_scores.rename(columns={test["program"]: "score"})


def test_two_groups_give_welchs_test():
    test, means = first_test(standard())
    groups = [means.loc[means["condition"] == level, "score"] for level in ("case", "control")]
    welch = stats.ttest_ind(*groups, equal_var=False)
    assert (test["df"], test["pvalue"]) == pytest.approx((welch.df, welch.pvalue))


def test_whole_pairs_give_the_paired_t_test():
    data = cells()
    data.obs["visit"] = np.where(data.obs.groupby("donor", observed=True).cumcount() % 2, "pre", "post")
    test, means = first_test(find(data, condition="visit"))
    pairs = means.pivot(index="donor", columns="condition", values="score")
    assert test["pvalue"] == pytest.approx(stats.ttest_rel(pairs["post"], pairs["pre"]).pvalue)


def test_a_numeric_condition_is_a_slope(tmp_path):
    result = find(labelled(age=np.arange(12) * 3.5 + 20), condition="age")
    test, means = first_test(result)
    slope = stats.linregress(means["condition"].astype(float), means["score"]).slope
    assert test["difference"] == pytest.approx(slope)
    assert "thinned" not in repr(result)
    result.save(tmp_path / "out")


def test_depth_that_follows_a_numeric_condition_is_thinned():
    data = labelled(age=np.arange(12) * 3.5 + 20)
    share = 20 / data.obs[["age"]].to_numpy()
    data = with_matrix(data, np.random.default_rng(0).binomial(data.X.toarray().astype(int), share))
    assert "thinned" in repr(find(data, condition="age"))


def test_a_control_may_be_called_na_and_a_case_chosen():
    data = labelled(drug=["NA", "X", "Y"])
    chosen = find(data, condition="drug", control="NA", case="X")
    assert set(chosen.activity["contrast"]) == {"X vs NA"}
    assert len(chosen.dropped_cells) == (data.obs["drug"] == "Y").sum()


def test_a_level_with_one_donor_gets_a_reason(tmp_path):
    result = find(labelled(drug=["none"] * 6 + ["X"] * 5 + ["Y"]), condition="drug", control="none")
    status = result.activity.groupby("contrast")["status"].first()
    assert status["X vs none"] == "tested"
    assert "too few donors" in status["Y vs none"]
    assert "not tested for 'Y vs none'" in repr(result)
    result.save(tmp_path / "out")


def test_a_formula_changes_the_test_and_not_the_programs():
    data = labelled(sex=list("FFMM"))
    plain = find(data, condition="condition")
    result = find(data, condition="condition", formula="~ condition * sex", contrast="condition[case]:sex[M]")
    pd.testing.assert_frame_equal(result.programs, plain.programs, check_exact=True)
    test, means = first_test(result)
    sex = means["donor"].map(data.obs.groupby("donor", observed=True)["sex"].first())
    table = means.groupby(["condition", sex])["score"].mean().unstack()
    effects = table.loc["case"] - table.loc["control"]
    assert test["difference"] == pytest.approx(effects["M"] - effects["F"])


def test_samples_stay_apart_and_are_no_further_donors():
    data = labelled()
    data.obs["library"] = data.obs["donor"].astype(str) + np.resize(["a", "b"], len(data))
    result = find(data, condition="condition", sample="library")
    assert result.donor_scores["sample"].nunique() == 24
    assert result.activity["df"].max() <= 10


def test_nested_batches_are_the_replicates():
    result = find(labelled(run=list("abcd")), condition="condition", batch="run")
    assert "random effect" in repr(result)
    assert result.activity["df"].max() <= 2


def test_paired_and_exact_labels_overrule_the_checks():
    data = cells()
    is_first = np.random.default_rng(0).random(len(data)) < 0.5
    data.obs["allele"] = np.where(is_first, "a", "A")
    data.obs["sex"] = np.where(is_first, "F", "M")
    with pytest.raises(gw.InputError, match="--exact-labels"):
        find(data, condition="allele")
    with pytest.raises(gw.InputError, match="--paired"):
        find(data, condition="allele", exact_labels=True)
    assert len(find(data, condition="allele", exact_labels=True, paired=True).activity) == 3


def test_the_autoencoder_reads_covariates_as_the_design_does():
    data = labelled(lane=[1, 2, 3], kit=[10, 10, 10, 25, 25, 25, 40, 40, 40])
    quick = gw.AutoencoderSettings(iterations=2)
    model = gw.fit_autoencoder(data, 2, quick, covariates=["lane", "kit"])
    assert model.covariate_weights.index.tolist() == ["lane=2", "lane=3", "kit"]
    assert "fitted as groups" in repr(model)
    assert np.isfinite(model.evaluate(data[data.obs["lane"] > 1]).explained)
    assert gw.fit_autoencoder(data, 2, quick, batch="kit").coding.columns == ["kit=25", "kit=40"]


def fewer_of_a_type():
    """Cases have lost most cells of one type, which is also the deepest. No type's activity differs."""
    data = cells(2400, n_donors=12, imbalance=0)
    rng = np.random.default_rng(0)
    is_of_type = (data.obs["type"] == "type0").to_numpy()
    data = with_matrix(
        data, rng.binomial(data.X.toarray().astype(int), np.where(is_of_type, 1, 0.5)[:, None])
    )
    is_lost = is_of_type & (data.obs["condition"] == "case") & (rng.random(len(data)) < 0.7)
    return data[~is_lost].copy()


def test_a_change_of_shares_is_no_change_within_types():
    data = fewer_of_a_type()
    assert find(data, condition="condition").activity["padj"].min() < 0.01
    result = find(data, condition="condition", cell_type="type")
    assert len(result.activity) == 2 * len(result.names)
    assert result.activity["padj"].min() > 0.05
    test = result.activity.iloc[-1]
    means = result.donor_scores[result.donor_scores["cell_type"] == test["cell_type"]]
    groups = [means.loc[means["condition"] == level, test["program"]] for level in ("case", "control")]
    assert test["pvalue"] == pytest.approx(stats.ttest_ind(*groups, equal_var=False).pvalue)


def test_a_type_that_cannot_be_tested_has_a_reason(tmp_path):
    data = labelled()
    data.obs["kind"] = np.where(np.arange(len(data)) < 12, "rare", "common")
    result = find(data, condition="condition", cell_type="kind", covariates="kind")
    status = result.activity.groupby("cell_type")["status"].first()
    assert (status["common"], status["rare"].startswith("too few donors")) == ("tested", True)
    assert "in common, case vs control: +" in repr(result)
    assert "not tested for 'case vs control' in 'rare'" in repr(result)
    result.save(tmp_path / "out")


def test_cells_without_a_type_are_left_out_of_the_comparison_alone():
    data = labelled()
    data.obs["kind"] = np.resize(np.array(["a", "b", None], dtype=object), len(data))
    typed = find(data, condition="condition", cell_type="kind")
    pd.testing.assert_frame_equal(typed.scores, find(data, condition="condition").scores)
    assert typed.dropped_cells.empty
    assert typed.donor_scores["n_cells"].sum() == data.obs["kind"].notna().sum()
    assert f"leaves out {data.obs['kind'].isna().sum()} cells with no value in 'kind'" in repr(typed)


def test_the_samples_that_are_left_out_are_named():
    data = labelled()
    place = data.obs.groupby("donor", observed=True).cumcount()
    donor, condition = data.obs[["donor", "condition"]].iloc[0]
    data.obs["kind"] = np.where(place < np.where(data.obs["donor"] == donor, 2, 20), "a", "b")
    said = repr(find(data, condition="condition", cell_type="kind"))
    assert f"for fewer than 5 cells: in 'a', donor '{donor}' under '{condition}'." in said
