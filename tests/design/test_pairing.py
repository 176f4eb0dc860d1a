import numpy as np
import pytest
from support import (
    analyse,
    assert_recovers,
    assert_same,
    cohort,
    paired_cohort,
    refusal,
    simulate,
    with_matrix,
)

NUMBERED = [1, 2, 3, 4, 5] * 2


@pytest.mark.parametrize("method", ["esvd", "pseudobulk"])
def test_pairs_are_recognised_and_said_first(method):
    cells = paired_cohort()
    result = analyse(cells, method=method)
    assert str(result).startswith("Paired design: 6 of 6 donors")
    assert_recovers(result, cells.var["true_log2fc"])


def test_pairing_removes_what_donors_differ_by():
    paired, unpaired = (analyse(paired_cohort(), unpaired=flag) for flag in (False, True))
    assert [result.summary["n_donors"].item() for result in (paired, unpaired)] == [6, 12]
    assert (paired.genes["log2fc_se"] / unpaired.genes["log2fc_se"]).median() < 0.95


def test_donors_without_a_partner_still_count():
    cells = paired_cohort(8)
    cells = cells[~(cells.obs["donor"] + cells.obs["condition"]).isin(["d0case", "d1case", "d2control"])]
    result = analyse(cells)
    assert str(result).startswith("Partly paired design: 5 of 8 donors")
    assert result.summary["n_donors"].item() == 8
    assert_recovers(result, cells.var["true_log2fc"])


def test_a_donor_covariate_in_a_paired_study_changes_nothing():
    assert_same(analyse(paired_cohort(), covariates="donor"), analyse(paired_cohort()))


@pytest.mark.parametrize(
    ("columns", "evidence"),
    [
        ({"age": [40] * 10}, "'sex'"),
        ({"sex": ["F"] * 10, "age": [30, 40, 50, 60, 70, 65, 42, 31, 55, 28]}, "'age'"),
    ],
)
def test_numbers_reused_in_each_arm_are_caught(columns, evidence, clean):
    cells = cohort(donor=NUMBERED, **columns)
    message = refusal(cells)
    assert f"different {evidence}" in message
    assert "--unpaired" in message
    assert_same(analyse(cells, unpaired=True), clean)


def test_expression_can_contradict_a_pairing():
    cells = cohort(donor=NUMBERED)
    counts = cells.X.toarray()
    counts[:, :2] = 3 * (cells.obs[["sex"]].to_numpy() == ["F", "M"])
    cells = with_matrix(cells, counts)
    cells.obs, cells.var_names = cells.obs[["donor", "condition"]], ["XIST", "RPS4Y1", *cells.var_names[2:]]
    assert "XIST" in refusal(cells)


def test_a_later_visit_or_another_spelling_of_sex_is_no_contradiction():
    sex = ["F", "M", "F", "M", "F", "female", "Male", "unknown", None, "f"]
    cells = cohort(donor=NUMBERED, sex=sex, age=[30, 40, 50, 60, 70, 31, 45, 50, 68, 73])
    assert str(analyse(cells)).startswith("Paired design")


def test_samples_of_a_donor_are_not_further_donors():
    donor = np.repeat(np.arange(8), 3)
    columns = {"donor": donor, "sample": range(24), "condition": np.where(donor < 4, "control", "case")}
    cells = simulate(columns, true_log2fc="condition == 'case'")
    apart, pooled, inflated = (analyse(cells, **o) for o in ({"sample": "sample"}, {}, {"donor": "sample"}))
    assert "24 samples do not count as further donors" in apart.notes[0]
    assert (len(apart.donors), len(pooled.donors), apart.summary["n_donors"].item()) == (24, 8, 8)
    assert_recovers(apart, cells.var["true_log2fc"])
    assert (apart.genes["log2fc_se"] / pooled.genes["log2fc_se"]).median() == pytest.approx(1, abs=0.15)
    assert (apart.genes["log2fc_se"] / inflated.genes["log2fc_se"]).median() > 1.05
