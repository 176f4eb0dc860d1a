"""Labels as users bring them."""

import numpy as np
import pandas as pd
import pytest
from support import analyse, assert_same, cohort, refusal, said, typed_cohort

AGES = [34, 34.5, 61, 47, 29, 55, 38, 72, 44, 66]


def test_leftover_categories_change_nothing():
    cells = cohort(cell_type=["T"] * 10)
    for name in ("donor", "condition", "cell_type", "sex"):
        cells.obs[name] = cells.obs[name].astype("category").cat.add_categories(["gone", "CASE"])
    result = analyse(cells, cell_type="cell_type", covariates="sex")
    assert_same(result, analyse(cohort(), covariates="sex"))


@pytest.mark.parametrize("blank", [None, "", "nan"])
@pytest.mark.parametrize("name", ["donor", "condition", "cell_type"])
def test_cells_with_a_missing_label_are_dropped_and_counted(name, blank):
    cells, missing = cohort(cell_type=["T"] * 10), np.arange(250) % 10 == 0
    cells.obs[name] = np.where(missing, blank, cells.obs[name].astype(object))
    result = analyse(cells, cell_type="cell_type")
    assert f"Dropped 25 cells with no value in '{name}'" in said(result)
    assert_same(result, analyse(cohort()[~missing]))


def test_a_donor_lost_to_a_missing_label_is_named():
    result = analyse(cohort(condition=[None] + ["control"] * 4 + ["case"] * 5))
    assert "all of 1 donor: 'donor01'" in said(result)


@pytest.mark.parametrize(
    "values", [[*AGES[:9], np.nan], ["F", "M"] * 4 + ["F", ""], [*map(str, AGES[:9]), "NA"]]
)
def test_a_missing_covariate_names_the_donor_and_the_column(values):
    assert "'x' has no value for donor 'donor10'" in refusal(cohort(x=values), covariates="x")


@pytest.mark.parametrize(
    ("levels", "control"),
    [
        ((0, 1), 0),
        ((1, 0), "1"),
        ((0.0, 1.0), "0"),
        ((0, 1), "0.0"),
        ((False, True), False),
        ((False, True), "false"),
        (np.float32([0.1, 0.3]), 0.1),
        (("NA", "EU"), "NA"),
    ],
)
def test_conditions_of_any_type(levels, control, clean):
    assert_same(analyse(cohort(condition=np.repeat(levels, 5)), control=control), clean)


def test_spellings_of_one_level_never_become_groups(clean):
    assert_same(analyse(cohort(condition=["control "] + ["control"] * 4 + ["case"] * 5)), clean)
    mixed = cohort(condition=["Control", "control "] + ["control"] * 3 + ["case"] * 5)
    assert "'Control', 'control', which differ only in letter case" in refusal(mixed)


def test_donors_keep_their_names(clean):
    names = ["007", "7", "NA", *"abcdefg"]
    result = analyse(cohort(donor=names))
    assert sorted(result.donors["donor"]) == names
    assert_same(result, clean)


@pytest.mark.parametrize(
    "ages",
    [[str(age) for age in AGES], [str(age).replace(".", ",") for age in AGES], pd.Categorical(AGES)],
    ids=["text", "decimal commas", "categories"],
)
def test_ages_are_numbers_however_they_are_stored(ages):
    assert_same(analyse(cohort(age=ages), covariates="age"), analyse(cohort(age=AGES), covariates="age"))


def test_an_age_that_is_no_number_is_named():
    assert "'90+'" in refusal(cohort(age=[*map(str, AGES[:9]), "90+"]), covariates="age")


def test_numeric_codes_are_fitted_as_groups_and_said():
    result = analyse(cohort(x=[1, 2, 3] * 3 + [1]), covariates="x")
    assert "fitted as groups" in said(result)
    assert_same(result, analyse(cohort(x=list("abcabcabca")), covariates="x"))


@pytest.mark.parametrize("formula", [None, "~ condition + x"])
def test_a_batch_is_labels_whatever_its_numbers(formula):
    cells = cohort(x=[3, 70, 12] * 3 + [3])
    assert "'x' is fitted as a slope" in said(analyse(cells, covariates="x", formula=formula))
    result = analyse(cells, batch="x", formula=formula)
    assert "slope" not in said(result)
    assert_same(result, analyse(cohort(x=list("acbacbacba")), covariates="x"))


@pytest.mark.parametrize("value", ["10x", 0.1, 0, 1e9 + 0.1])
def test_a_constant_covariate_is_left_out_and_said(value, clean):
    result = analyse(cohort(x=[value] * 10), covariates="x")
    assert "'x' is left out" in said(result)
    assert_same(result, clean)


@pytest.mark.parametrize("method", ["esvd", "pseudobulk"])
def test_a_covariate_that_repeats_others_is_left_out_and_said(method):
    cells = cohort(run=list("abcabcabca"), region=list("xxyxxyxxyx"))
    result = analyse(cells, batch=["run", "region"], method=method)
    assert "'region' is left out" in said(result)
    assert_same(result, analyse(cells, batch="run", method=method))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"batch": "run", "covariates": "sex"},
            "Nothing can be tested: 'run' is confounded with 'condition'",
        ),
        ({"covariates": "donor"}, "donor column 'donor' is confounded with 'condition'"),
        ({"covariates": "condition"}, "given as --condition and as --covariate"),
        ({"donor": "Donr"}, "Did you mean 'donor'"),
        ({"covariates": "agee"}, "(--covariate). Did you mean 'age'"),
        ({"control": "ctrl"}, "Did you mean 'control'"),
        ({"control": None}, "which value of 'condition' is the control"),
        ({"case": "control"}, "--control and --case are both 'control'"),
        ({"where": "condition=case"}, "nothing to compare"),
        ({"where": {"donor": ["donor01", "donor02", "donor06"]}}, "too few donors: 'case' has 1"),
        ({"covariates": "nearly_donor"}, "Use fewer covariates or batches"),
        ({"where": "sex"}, "COL=VALUE"),
        ({"where": "sex=W"}, "'W' is not a value of column 'sex'"),
        ({"where": ["sex=M", "donor=donor01"]}, "No cell meets"),
        ({"where": {"sex": []}}, "no value of 'sex'"),
        ({"method": "esdv"}, "Did you mean 'esvd'"),
        ({"fdr": 5}, "--fdr must be between 0 and 1"),
        ({"k": 2.5}, "-k must be a whole number"),
        ({"cap": 0}, "--cap must be above 0"),
        ({"threads": 0}, "--threads must be 1 or more"),
    ],
)
def test_errors_are_in_the_users_words(options, words):
    assert words in refusal(cohort(run=list("aabbbccccc"), nearly_donor=list("abcdeafghi")), **options)


def test_where_is_the_same_as_subsetting():
    cells = typed_cohort(("B", "T", "NK"))
    wanted = cells.obs["cell_type"].isin(["B", "NK"]) & (cells.obs["sex"] == "F")
    result = analyse(cells, cell_type="cell_type", where=["cell_type=B", "sex = F", "cell_type=NK"])
    assert_same(result, analyse(cells[wanted], cell_type="cell_type"))
    assert f"--where keeps {wanted.sum()} cells" in said(result)


def test_odd_column_names():
    cells = cohort()
    cells.obs.columns = ["donor id", "état.clinique", "sex-at-birth", "âge (ans)", "a|b"]
    options = {"donor": "donor id", "condition": "état.clinique"}
    expected = analyse(cohort(), covariates=["sex", "age"], batch="batch")
    assert_same(analyse(cells, covariates=["sex-at-birth", "âge (ans)"], batch="a|b", **options), expected)
    formula = "~ `état.clinique` + `sex-at-birth` + center(`âge (ans)`) + `a|b` + (1 | `donor id`)"
    assert_same(analyse(cells, formula=formula, **options), expected, 1e-5)


def test_ages_with_units_are_said_to_be_groups():
    cells = cohort(age=["30 y", "41 y", "55 y", "30 y", "41 y"] * 2)
    assert "such as '30 y', and is fitted as 3 groups" in said(analyse(cells, covariates="age"))
