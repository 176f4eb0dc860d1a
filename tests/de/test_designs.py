"""Levels, slopes, formulas and contrasts, held against planted effects and against each other."""

import numpy as np
import pytest
from scipy import stats
from support import analyse, assert_recovers, assert_same, cohort, refusal, said, simulate, with_matrix


@pytest.fixture(scope="module")
def doses():
    columns = {"donor": range(15), "condition": np.repeat(["control", "low dose", "high-dose"], 5)}
    return simulate(columns, low="condition == 'low dose'", high="condition == 'high-dose'")


@pytest.fixture(scope="module")
def factorial():
    columns = {"donor": range(24), "condition": np.repeat(["control", "case"], 12), "sex": ["F", "M"] * 12}
    return simulate(columns, in_all="condition == 'case'", in_males="(condition == 'case') & (sex == 'M')")


@pytest.mark.parametrize("method", ["esvd", "published", "pseudobulk"])
def test_two_arms(method):
    cells = cohort()
    assert_recovers(analyse(cells, method=method, covariates="sex", batch="batch"), cells.var["true_log2fc"])


def test_swapping_the_arms_turns_the_effects_around(clean):
    swapped = analyse(cohort(), control="case").genes
    np.testing.assert_allclose(
        swapped[["log2fc", "pvalue"]] * [-1, 1], clean.genes[["log2fc", "pvalue"]], 1e-5, 1e-6
    )


def test_intervals_agree_with_pvalues(clean):
    genes = clean.tested_genes()
    assert ((genes["ci_low"] * genes["ci_high"] > 0) == (genes["pvalue"] < 0.05)).all()
    np.testing.assert_allclose(genes["pvalue"], 2 * stats.t.sf(genes["statistic"].abs(), genes["df"]))


@pytest.mark.parametrize("method", ["esvd", "pseudobulk"])
def test_three_levels_and_their_joint_test(doses, method):
    result = analyse(doses, method=method, checks=True, shuffles=2)
    names = ["high-dose vs control", "low dose vs control", "condition (joint)"]
    assert result.summary["contrast"].tolist() == names
    assert_recovers(result, doses.var["high"], contrast=names[0])
    assert_recovers(result, doses.var["low"], contrast=names[1])
    joint = result.tested_genes(contrast=names[2]).query("mean_count > 0.5")
    changed = doses.var.any(axis=1).to_numpy()[joint["gene_index"]]
    assert ((joint["padj"] <= 0.05) == changed).mean() > 0.9
    assert joint["log2fc"].isna().all()


def test_case_picks_one_level_and_counts_the_rest(doses):
    result = analyse(doses, case="low dose")
    assert_same(result, analyse(doses[doses.obs["condition"] != "high-dose"]))
    assert "Dropped 100 cells whose 'condition' is 'high-dose'" in said(result)


@pytest.mark.parametrize(
    ("text", "high", "low"),
    [
        ("high-dose - low dose", 1, -1),
        ("high-dose vs low dose", 1, -1),
        ("(high-dose + low dose)/2 - control", 0.5, 0.5),
        ("condition[T.low dose]", 0, 1),
        ("control - `low dose`", 0, -1),
    ],
)
@pytest.mark.parametrize("formula", [None, "~ 0 + condition"])
def test_contrasts_between_levels(doses, text, high, low, formula):
    if formula and text.startswith("condition["):
        assert "a level of expression" in refusal(doses, contrast=text, formula=formula)
    else:
        result = analyse(doses, contrast=text, formula=formula)
        assert_recovers(result, high * doses.var["high"] + low * doses.var["low"])


def test_the_names_in_a_result_can_be_given_as_contrasts(doses):
    usual = analyse(doses)
    assert_same(analyse(doses, contrast=usual.summary["contrast"]), usual)


def test_a_contrast_given_twice_is_tested_once(clean):
    assert_same(analyse(cohort(), contrast=["case - control", " case - control"]), clean)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cse - control", "Did you mean 'case'"),
        ("Intercept", "a level of expression"),
        *[
            (text, "not a sum or difference")
            for text in ["case * case", "case / 0", "case - 1", "case -", ""]
        ],
        ("case - case", "not a sum or difference"),
    ],
)
def test_bad_contrasts(text, words):
    assert words in refusal(cohort(), contrast=text)


@pytest.mark.parametrize("method", ["esvd", "pseudobulk"])
def test_a_continuous_condition_gives_a_change_per_unit(method):
    cells = simulate({"donor": range(16), "age": np.linspace(20, 75, 16)}, per_40_years="(age - 45) / 40")
    result = analyse(cells, condition="age", control=None, method=method, checks=True, shuffles=4)
    assert "'age' is continuous" in said(result)
    assert_recovers(result, cells.var["per_40_years"] / 40)
    assert result.summary["n_shuffles"].item() == 4


def test_a_numeric_covariates_effect_is_per_unit_too():
    columns = {"donor": range(16), "age": np.linspace(20, 75, 16), "condition": ["control", "case"] * 8}
    cells = simulate(columns, per_40_years="(age - 45) / 40")
    assert_recovers(analyse(cells, covariates="age", contrast="age"), cells.var["per_40_years"] / 40)


def test_an_interaction(factorial):
    result = analyse(factorial, formula="~ condition * sex")
    assert_recovers(result, factorial.var["in_all"], contrast="condition[case]")
    assert_recovers(result, factorial.var["in_males"], contrast="condition[case]:sex[M]")
    in_males = result.retest(contrast="condition[case] + condition[case]:sex[M]")
    assert_recovers(in_males, factorial.var.sum(axis=1))


def test_effects_within_groups_do_not_test_the_groups_themselves(factorial):
    result = analyse(factorial, formula="~ condition:sex")
    assert_same(result, analyse(factorial, formula="~ sex + condition:sex"))
    assert_recovers(result, factorial.var.sum(axis=1), contrast="condition[case]:sex[M]")


def test_a_covariate_that_the_formula_holds_is_not_added_again(factorial):
    options = {"formula": "~ condition * sex", "contrast": "sex"}
    assert_same(analyse(factorial, covariates="sex", **options), analyse(factorial, **options))


@pytest.mark.parametrize(
    "formula",
    [
        "condition + age",
        "~ 0 + condition + age",
        "~ age + condition - 1",
        "~ C(condition) + I(age / 10)",
        "~ condition + scale(age)",
        "~ condition + poly(age, 1)",
        "~ condition + np.log(exp_age)",
        "~ condition + scale",
        "~ condition + age.years",
        "~ condition + age + (1|donor)",
        "~ (1 | donor) + condition + age",
    ],
)
def test_ways_to_write_one_model(formula):
    cells = cohort()
    age = cells.obs["age"]
    cells.obs = cells.obs.assign(scale=age, exp_age=np.exp(age / 10), **{"age.years": age})
    assert_same(analyse(cells, formula=formula), analyse(cells, covariates="age"), 1e-5)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("~ sex", "must use the condition"),
        ("~ condition + log(agee)", "Did you mean 'age'"),
        ("~ condition +", "cannot be used"),
        ("~ condition + log(age", "cannot be used"),
        ("~ condition + log(sex)", "cannot be used"),
        ("~ condition + log(age - 25)", "not finite"),
        ("y ~ condition", "nothing left of '~'"),
        ("~ condition + (age|batch)", "only be an intercept"),
        ("~ condition + donor", "'donor' is confounded with 'condition'"),
        ("~ 0 + condition:sex", "Give --contrast a difference"),
        ("~ condition + of_cell", "'of_cell' varies from cell to cell"),
    ],
)
def test_bad_formulas(formula, words):
    cells = cohort()
    cells.obs["of_cell"] = np.linspace(0, 1, cells.n_obs)
    assert words in refusal(cells, formula=formula)


@pytest.mark.parametrize("kind", [float, bool])
def test_a_property_of_cells_is_adjusted_for(kind):
    cells, rng = cohort(), np.random.default_rng(0)
    share = cohort(share=[0.1, 0.5, 0, 0.3, 0.2, 0.9, 0.5, 1, 0.7, 0.8]).obs["share"].to_numpy()
    cells.obs["stressed"] = (rng.random(cells.n_obs) < share).astype(kind)
    counts = cells.X.toarray()
    counts[:, :8] = rng.poisson(10 + 20 * cells.obs[["stressed"]].to_numpy(), (cells.n_obs, 8))
    plain, adjusted = (
        analyse(with_matrix(cells, counts), covariates=c).genes[:8] for c in (None, "stressed")
    )
    assert plain["log2fc"].mean() > 0.7
    assert abs(adjusted["log2fc"].mean()) < 0.2


def test_a_threshold_is_tested_against_and_not_filtered_by(clean):
    strict, plain = analyse(cohort(), min_log2fc=1).tested_genes(), clean.tested_genes()
    np.testing.assert_array_equal(strict["log2fc"], plain["log2fc"])
    size, se, df = (plain[name].abs() for name in ("log2fc", "log2fc_se", "df"))
    np.testing.assert_allclose(
        strict["pvalue"], stats.t.sf((size - 1) / se, df) + stats.t.sf((size + 1) / se, df)
    )
