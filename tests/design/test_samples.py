"""One reading of a design, for cells and sheets, with no counts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genewinnow as gw
from genewinnow.design.compare import compare_values, require_testable
from genewinnow.design.labels import Caller
from genewinnow.design.question import Question
from genewinnow.design.samples import read_samples

CELLS = Question("donor", "arm", "control")
SHEET = replace(CELLS, summed=True)
BULK = Caller({"donor": "subject", "covariates": "adjust", "batch": ""}, "the sheet", guesses_control=True)


def sheet(**columns):
    return pd.DataFrame({"donor": range(24), "arm": np.repeat(["control", "case"], 12)} | columns)


def cells(table, each=20):
    return table.loc[table.index.repeat(each)].reset_index(drop=True)


def effects(table, values, **options):
    samples = read_samples(table, replace(SHEET, **options))
    found = compare_values(samples, pd.DataFrame(samples.means(np.asarray(values, dtype=float))))
    return found.set_index("contrast"), " ".join(samples.notes)


def test_a_question_without_condition_or_donor():
    table = cells(sheet(kind=["B", "T", None] * 8, lane=[1, 2, 3, 4] * 6), 2)
    samples = read_samples(table, Question("", "", cell_type="kind", covariates=("lane",)))
    assert samples.rows[["cell_type", "donor"]].to_numpy().tolist() == [["B", "specimen"], ["T", "specimen"]]
    assert samples.status.value_counts()["with no value in 'kind'"] == 16
    assert samples.of_cells(samples.used).shape == (32, 4)
    assert not samples.contrasts
    assert list(samples.without(np.array([0, 1]), "with no counts").labels_of("cell_type")[:2]) == ["T", "T"]


def test_a_sheet_without_donors_gives_welchs_test_and_leaves_out_missing_values():
    samples = read_samples(sheet(), Question("", "arm", summed=True), BULK)
    values = np.random.default_rng(0).normal(size=24)
    values[0] = np.nan
    found = compare_values(samples, pd.DataFrame({"share": values})).iloc[0]
    assert (found["contrast"], found["status"]) == ("case vs control", "tested")
    assert found["pvalue"] == pytest.approx(
        stats.ttest_ind(values[12:], values[1:12], equal_var=False).pvalue
    )


def test_messages_use_the_callers_names():
    with pytest.raises(gw.InputError, match=r"the sheet \(--subject\)"):
        read_samples(sheet(), replace(SHEET, donor="person"), BULK)
    notes = read_samples(sheet(age=np.arange(24) * 1.5), replace(SHEET, covariates=("age",)), BULK).notes
    assert "factor(age)" in notes[1]


def test_a_factor_keeps_its_order_and_its_reference_is_named():
    table = sheet(visit=pd.Categorical(["pre", "post"] * 12, ["pre", "post"]))
    found, notes = effects(table, table.eval("arm == 'case' and visit == 'post'"), formula="~ arm * visit")
    assert found["effect"]["arm[case]:visit[post]"] == pytest.approx(1)
    assert "'pre' for 'visit'" in notes


@pytest.mark.parametrize("formula", ["~ arm * sex", "~ arm * Sex", "~ sex + arm:sex", "~ arm * factor(sex)"])
@pytest.mark.parametrize("contrast", ["case vs control", "case - control"])
def test_beside_an_interaction_levels_are_compared_on_average(formula, contrast):
    table = sheet(sex=list("FMM") * 8)
    values = 2 * table.eval("arm == 'case' and sex == 'F'")
    assert effects(table, values, formula=formula, contrasts=(contrast,))[0][
        "effect"
    ].item() == pytest.approx(1)


@pytest.mark.parametrize(("term", "transform"), [("age.years", np.array), ("log(age.years)", np.log)])
def test_numbers_in_an_interaction_are_centred(term, transform):
    table = sheet(**{"age.years": 20 + np.arange(24) * 17 % 50})
    slope = transform(table["age.years"])
    found, notes = effects(table, slope * (table["arm"] == "case"), formula=f"~ arm * {term}")
    assert found["effect"].tolist() == pytest.approx([slope.mean(), 1])
    assert f"at its mean, {slope.mean():.4g}" in notes


def test_a_missing_combination_loses_only_the_contrasts_that_need_it():
    table = sheet(day=["d0", "d1", "d3", "d7"] * 3 + ["d1", "d3", "d7"] * 4)
    values = table["day"].str[1].astype(int) * (table["arm"] == "case") + np.arange(24) % 5 / 1000
    found = effects(table, values, formula="~ arm * day")[0]
    assert list(found.index[found["status"] != "tested"]) == ["arm[case]:day[d0]"]
    assert found["effect"]["arm[case]:day[d7]"] == pytest.approx(6, abs=0.01)
    assert found["pvalue"]["arm:day (joint)"] < 0.001
    average = effects(table, values, formula="~ arm * day", contrasts=("case vs control",))[0]
    assert average["effect"].item() == pytest.approx(11 / 3, abs=0.01)


@pytest.mark.parametrize("term", ["ns(x.y, df=3)", "splines::ns(x.y, 3)", "cr(x.y, df=3)", "scale(x.y)"])
def test_splines_and_scaling_adjust_for_a_trend(term):
    table = sheet(**{"x.y": np.arange(24) * 1.5})
    found = effects(table, table["x.y"] + (table["arm"] == "case"), formula=f"~ arm + {term}")[0]
    assert found["effect"].item() == pytest.approx(1)


@pytest.mark.parametrize("term", ["ns(x)", "relevel(x, 1.5)"])
def test_other_spellings_get_a_pointer(term):
    with pytest.raises(gw.InputError, match=r"ns\(x, df=3\)"):
        read_samples(sheet(x=np.arange(24) * 1.5), replace(SHEET, formula=f"~ arm + {term}"))


def test_a_name_within_another_is_not_the_condition():
    columns = read_samples(sheet(farm=["a", "b"] * 12), replace(SHEET, formula="~ arm:farm")).columns
    assert not columns.is_condition[columns.names.index("farm[b]")]


def test_stray_cells_do_not_make_a_study_paired_unless_it_is_said_to_be():
    table = cells(sheet(), 60)
    table.loc[:2, "arm"] = "case"
    samples = read_samples(table, CELLS)
    assert not samples.paired
    assert np.flatnonzero(samples.group < 0).tolist() == [0, 1, 2]
    assert "--paired" in samples.notes[1]
    assert read_samples(table, replace(CELLS, paired=True)).paired


def test_a_small_arm_of_a_paired_study_is_not_stray():
    table = cells(sheet(arm="control"), 60)
    table.loc[::20, "arm"] = "case"
    assert len(read_samples(table, CELLS).used) == len(table)


def test_only_ages_that_go_both_ways_refuse_a_pairing():
    first = np.arange(12) * 5 + 20
    assert read_samples(sheet(donor=[*range(12)] * 2, age=[*first, *first * 2]), SHEET).paired
    table = sheet(donor=[*range(12)] * 2, age=[*first, *first[::-1]])
    with pytest.raises(gw.InputError, match="--paired"):
        read_samples(table, SHEET)
    assert read_samples(table, replace(SHEET, paired=True)).paired


def test_genotypes_that_differ_in_case():
    table = sheet(arm=["AA", "Aa", "aa"] * 8)
    with pytest.raises(gw.InputError, match="--exact-labels"):
        read_samples(sheet(arm=["WT", "Wt", "ko"] * 8), replace(SHEET, control="WT"))
    found = effects(table, np.arange(24) % 3, control="AA")[0]
    assert found["effect"][["Aa vs AA", "aa vs AA"]].tolist() == pytest.approx([1, 2])


@pytest.mark.parametrize("options", [{"batches": ("pool",)}, {"formula": "~ arm + (1|pool)"}])
def test_nested_pools_are_the_replicates(options):
    table = sheet(pool=[0, 1, 2] * 4 + [3, 4, 5] * 4)
    values = pd.Series(np.random.default_rng(0).normal(size=24))
    found, notes = effects(table, values, **options)
    means = values.groupby(table["pool"]).mean()
    assert found["pvalue"].item() == pytest.approx(
        stats.ttest_ind(means[3:], means[:3], equal_var=False).pvalue
    )
    assert "random effect" in notes


@pytest.mark.parametrize(
    ("pool", "random"),
    [
        ((np.arange(24) + 1) // 4, ("pool",)),
        ((np.arange(24) + 2) // 4, ()),
        (np.arange(24) % 4, ()),
        ([0, 1] * 5 + [2, 3] + [2, 3] * 5 + [0, 1], ()),
        ([0] * 11 + [1] + [1] * 12, ()),
    ],
    ids=["one donor bridges", "two of each bridge", "crossed", "crossed at 5:1", "too few to be random"],
)
def test_a_batch_is_random_if_fixed_effects_would_rest_on_one_donor(pool, random):
    samples = read_samples(sheet(pool=pool), replace(SHEET, formula="~ arm + (1|pool)"))
    assert samples.columns.random == random
    assert ("as a fixed effect" in samples.notes[-1]) == (not random)


def test_a_partly_nested_batch_stays_fixed_if_it_would_split_pairs():
    table = sheet(donor=[*range(12)] * 2, pool=(np.arange(24) + 1) // 4)
    assert not read_samples(table, replace(SHEET, batches=("pool",))).columns.random


@pytest.mark.parametrize("apart", [[2] * 4, [2, 3] * 2])
def test_a_level_in_runs_of_its_own_leaves_the_others_compared_within_runs(apart):
    table = sheet(arm=["control", "case"] * 10 + ["other"] * 4, run=[0] * 10 + [1] * 10 + apart)
    values = np.random.default_rng(0).normal(size=24)
    found = effects(table, values, batches=("run",))[0]
    alone = effects(table[:20], values[:20], batches=("run",))[0]
    assert found["pvalue"]["case vs control"] == pytest.approx(alone["pvalue"].item())


def test_a_few_cells_in_another_pool_change_no_unit():
    table = cells(sheet(pool=np.arange(24) // 4))
    question = replace(CELLS, batches=("pool",))
    clean = read_samples(table, question)
    table.loc[[0, 100, 479], "pool"] = [3, 4, 0]
    assert read_samples(table, question).unit.tolist() == clean.unit.tolist()


def test_pools_that_share_donors_are_one_unit():
    table = cells(sheet(pool=np.arange(24) // 6 * 2))
    table.loc[::2, "pool"] += 1
    assert set(read_samples(table, replace(CELLS, batches=("pool",))).unit) == {
        f"{pool} + {pool + 1}" for pool in (0, 2, 4, 6)
    }


def test_a_site_with_a_pool_of_each_arm_is_not_one_unit():
    table = sheet(pool=np.arange(24) // 3, site=np.repeat(list("uuvmmwwx"), 3))
    samples = read_samples(table, replace(SHEET, batches=("pool", "site")))
    assert set(samples.unit) == {"u", "v", "m, 3", "m, 4", "w", "x"}


def test_pools_that_hold_the_same_donors_are_compared_as_pairs():
    table = sheet(donor=[*range(12)] * 2, pool=np.arange(24) // 4)
    values = np.random.default_rng(0).normal(size=24)
    means = values.reshape(2, 3, 4).mean(axis=2)
    found = effects(table, values, batches=("pool",))[0]
    assert found["pvalue"].item() == pytest.approx(stats.ttest_rel(*means).pvalue)


def test_pools_that_mix_the_donors_anew_are_not_pairs():
    table = sheet(donor=[*range(12)] * 2, pool=[0, 1, 2] * 4 + [3] * 4 + [4] * 4 + [5] * 4)
    assert len(set(read_samples(table, replace(SHEET, batches=("pool",))).unit)) == 6


def test_pools_within_studies_make_the_studies_the_replicates():
    table = sheet(pool=np.arange(24) // 2, study=np.repeat(list("abcd"), 6))
    assert set(read_samples(table, replace(SHEET, batches=("pool", "study"))).unit) == set("abcd")


@pytest.mark.parametrize("pool", [np.arange(24) // 12, np.minimum(np.arange(24) // 6, 2)])
def test_one_pool_in_an_arm_is_refused(pool):
    samples = read_samples(sheet(pool=pool), replace(SHEET, batches=("pool",)))
    with pytest.raises(gw.InputError, match=r"'pool' is confounded.*Leaving it out would report its effect"):
        require_testable(samples)


def unequal_pairs(sizes):
    table = pd.DataFrame({"donor": np.repeat(range(len(sizes)), 2), "arm": ["control", "case"] * len(sizes)})
    return cells(table, np.ravel(sizes))


@pytest.mark.parametrize("sizes", [[(200, 15)] * 6 + [(0, 15)] * 2, [(300, 22)] * 5 + [(22, 300)]])
def test_unequal_pairs_are_not_strays(sizes):
    samples = read_samples(unequal_pairs(sizes), CELLS)
    assert samples.paired
    assert (samples.group >= 0).all()


def test_one_donors_dozen_cells_are_strays():
    assert not read_samples(unequal_pairs([(300, 12), (300, 0), (0, 300), (0, 300)]), CELLS).paired


@pytest.mark.parametrize("options", [{}, {"covariates": ("donor",)}])
def test_an_error_that_follows_from_dropped_strays_says_so(options):
    table = unequal_pairs([(300, 8)] * 5 + [(8, 300)])
    with pytest.raises(gw.InputError, match=r"after dropping 48 cells.*--paired"):
        require_testable(read_samples(table, replace(CELLS, **options)))
    require_testable(read_samples(table, replace(CELLS, paired=True, **options)))


@pytest.mark.parametrize(
    ("caller", "given", "advice", "followed"),
    [
        (Caller(), {"covariates": ("pool",)}, "give it as --batch", {"batches": ("pool",)}),
        (Caller(), {"formula": "~ arm + pool"}, "write '(1|pool)'", {"formula": "~ arm + (1|pool)"}),
        (BULK, {"covariates": ("pool",)}, "~ arm + (1|pool)", {"formula": "~ arm + (1|pool)"}),
    ],
)
def test_nested_pools_given_as_a_covariate_are_told_the_way_out(caller, given, advice, followed):
    table = sheet(pool=np.repeat(list("abcdef"), 4))
    with pytest.raises(gw.InputError) as error:
        require_testable(read_samples(table, replace(SHEET, **given), caller))
    assert advice in str(error.value)
    assert "two or more labels" not in str(error.value)
    require_testable(read_samples(table, replace(SHEET, **followed), caller))


def test_a_contrast_between_runs_can_be_asked_for_alone():
    table = sheet(arm=["control", "case"] * 10 + ["other"] * 4, run=[0] * 10 + [1] * 10 + [2, 3] * 2)
    values = np.random.default_rng(0).normal(size=24)
    name = "other vs control"
    assert "alone as --contrast" in effects(table, values, batches=("run",))[0]["status"][name]
    assert effects(table, values, batches=("run",), contrasts=(name,))[0]["status"][name] == "tested"


def test_pools_that_are_nested_in_one_cell_type_can_be_tested_in_it_alone():
    nested = sheet(kind="T", pool=np.arange(24) // 4)
    table = pd.concat([nested, sheet(kind="B", pool=6 + np.arange(24) % 3)], ignore_index=True)
    question = replace(SHEET, cell_type="kind", batches=("pool",))
    samples = read_samples(table, question)
    found = compare_values(samples, pd.DataFrame(np.random.default_rng(0).normal(size=48)))
    status = found.set_index("cell_type")["status"]
    assert status["B"] == "tested"
    assert "--where" in status["T"]
    require_testable(read_samples(table, replace(question, where=("kind=T",))))


def test_donors_within_pools_are_read_as_pools():
    samples = read_samples(sheet(pool=np.arange(24) // 4), replace(SHEET, formula="~ arm + (1|pool/donor)"))
    assert samples.columns.random == ("pool",)


def test_numbers_as_a_factor_are_named_as_they_were_written():
    question = Question("donor", "dose", summed=True, formula="~ factor(dose)")
    names = read_samples(sheet(dose=[0, 0.5, 1, 10] * 6), question).columns.names
    assert names[1:] == ("factor(dose)[0.5]", "factor(dose)[1]", "factor(dose)[10]")
