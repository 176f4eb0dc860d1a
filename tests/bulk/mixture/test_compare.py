import numpy as np
import pandas as pd
import pytest
from scipy import stats

from genewinnow.bulk.mixture.compare import among_fitted, compare_fractions, read_design
from genewinnow.design.question import Question


def compared(fractions, sheet, donor="", **more):
    design = read_design(pd.DataFrame(sheet), Question(donor, "group", summed=True, **more))
    return compare_fractions(fractions, among_fitted(design, fractions.notna().all(axis=1).to_numpy()))


@pytest.mark.parametrize(
    ("low", "high", "control", "contrast", "difference"),
    [
        ("control", "case", None, "case vs control", 0.4),
        ("WT", "KO", None, "KO vs WT", 0.4),
        ("pre", "post", None, "post vs pre", 0.4),
        ("south", "north", None, "south vs north", -0.4),
        ("control", "case", "case", "control vs case", -0.4),
    ],
)
def test_the_control_is_the_one_named_or_the_one_that_reads_so(low, high, control, contrast, difference):
    sheet = {"group": [low, low, high, high]}
    [row] = compared(pd.DataFrame({"T": [0.1, 0.2, 0.5, 0.6]}), sheet, control=control).itertuples()
    assert row.contrast == contrast
    assert row.difference == pytest.approx(difference)


def test_group_comparison_matches_scipy():
    fractions = pd.DataFrame(np.random.default_rng(4).dirichlet([3, 2, 1], 16), columns=list("xyz"))
    fractions.iloc[0] = np.nan
    groups = np.array(list("aaaaaaabbbbbcccc"))
    found = compared(fractions, {"group": groups}, control="b")
    for case in "ac":
        arms = fractions[groups == case].dropna(), fractions[groups == "b"]
        welch = stats.ttest_ind(*arms, equal_var=False)
        # The degrees of freedom are at most Welch's for equal variances.
        n = np.array([len(arm) for arm in arms])
        df = np.minimum(welch.df, (1 / n).sum() ** 2 / (1 / n**2 / (n - 1)).sum())
        pvalue = 2 * stats.t.sf(np.abs(welch.statistic), df)
        difference = (arms[0].mean() - arms[1].mean()).to_numpy()
        interval = stats.t.interval(0.95, df, difference, difference / welch.statistic)
        columns = welch.statistic, pvalue, *interval, stats.false_discovery_control(pvalue)
        own = found[found["contrast"] == f"{case} vs b"]
        np.testing.assert_allclose(own[["statistic", "pvalue", "ci_low", "ci_high", "padj"]].T, columns)


FRACTIONS = pd.DataFrame(np.random.default_rng(0).dirichlet([3, 2], 12), columns=["x", "y"])
X = FRACTIONS["x"].to_numpy()


def test_pairs_give_the_paired_t_test():
    sheet = {"group": np.repeat(["pre", "post"], 6), "person": [*range(6)] * 2}
    found = compared(FRACTIONS, sheet, "person").iloc[0]
    assert (found.statistic, found.pvalue) == pytest.approx(stats.ttest_rel(X[6:], X[:6])[:2])


def test_a_number_gives_a_slope_and_no_groups():
    age = np.arange(12) ** 1.5 + 20
    found = compared(FRACTIONS, {"group": age}).iloc[0]
    assert found.difference == pytest.approx(stats.linregress(age, X).slope)
    assert found[["n_case", "n_control", "mean_case", "mean_control"]].isna().all()


def test_a_nested_batch_is_the_replicate():
    sheet = {"group": np.repeat(["a", "b"], 6), "pool": np.repeat(list("pqrstu"), 2)}
    found = compared(FRACTIONS, sheet, formula="~ group + (1|pool)").iloc[0]
    pools = X.reshape(6, 2).mean(axis=1)
    assert found.pvalue == pytest.approx(stats.ttest_ind(pools[3:], pools[:3], equal_var=False).pvalue)


def test_levels_are_recorded_however_they_are_written():
    sheet = {"group": np.repeat(["a vs b", "low", "high"], 4)}
    found = compared(FRACTIONS, sheet, control="a vs b").drop_duplicates("contrast")
    assert list(found["control"]) == ["a vs b", "a vs b", ""]
    found = compared(FRACTIONS, sheet, contrasts=("high - low",)).iloc[0]
    assert (found.case, found.control, found.n_case) == ("high", "low", 4)
    assert found.difference == pytest.approx(found.mean_case - found.mean_control)
