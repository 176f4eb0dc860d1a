"""Shared errors, unknown content, flags and calibration, against what was planted."""

import numpy as np
import pandas as pd
import pytest
from tissues import TISSUE, TYPES, cells, numbers, panel, rmse, select

import genewinnow as gw
from genewinnow.bulk.charts.mixture import FractionCharts
from genewinnow.bulk.mixture import flags
from genewinnow.bulk.mixture.modules import design_effects, disagreement, shared_part
from genewinnow.simulate import Tissue

BULK, TRUTH = TISSUE.bulk(12, platform_spread=0.3)
LARGE = Tissue.draw(5, 1500, seed=1, mean_count=2)


@pytest.fixture(scope="module")
def large():
    return gw.select_panel(LARGE.cells(4, 25), cell_type="cell_type", donor="donor")


def rows(result, cell_type):
    return result.estimates[result.estimates["cell_type"] == cell_type].set_index("sample")


def with_tumour(panel, share, n_samples):
    """Its cells have the genes that all types share, some of the markers, and genes of their own."""
    rng = np.random.default_rng(0)
    bulk = LARGE.bulk(n_samples, platform_spread=0.3)[0]
    tumour = np.exp(np.log(LARGE.means).mean(axis=1))
    is_marker = LARGE.means.index.isin(panel.selected)
    tumour *= np.where(is_marker, rng.choice([0.01, 3], len(tumour)), 1)
    tumour *= np.where(~is_marker & (rng.random(len(tumour)) < 0.03), 10, 1)
    return (bulk * (1 - share) + np.outer(tumour / tumour.sum(), bulk.sum() * share)).round()


@pytest.mark.parametrize("size", [1, 10, 30])
def test_the_design_effect_is_the_size_of_planted_modules(size):
    rng = np.random.default_rng(size)
    scores = np.repeat(rng.normal(size=(120 // size, 300)), size, axis=0)
    assert design_effects(scores, np.ones((120, 1)))[0] == pytest.approx(size, rel=0.15)


@pytest.mark.parametrize("shift", [0, 1])
def test_the_shared_part_is_the_intraclass_correlation(shift):
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=3000) + shift * np.repeat([-1, 0, 1], 1000)
    assert shared_part(residuals, np.arange(3000)) == pytest.approx(shift / 2, abs=0.03)


def test_only_the_type_whose_markers_scatter_disagrees():
    rng = np.random.default_rng(0)
    squares = (rng.normal(size=4000) * np.repeat([1, 2], 2000)) ** 2
    found = disagreement(squares, np.repeat(np.eye(2), 2000, axis=0), rng.normal(size=4000) ** 2)
    np.testing.assert_allclose(found, [0, 3], rtol=0.12)


def test_disagreeing_markers_widen_their_types_interval(large):
    bulk = LARGE.bulk(8, platform_spread=0.3)[0]
    is_own = (large.genes["highest_in"] == "type1") & large.genes["selected"]
    scattered = np.exp(np.random.default_rng(0).normal(0, 1.2, len(bulk)) * is_own.to_numpy())
    results = [
        gw.deconvolve(table, large, unknown=False) for table in (bulk, bulk.mul(scattered, axis=0).round())
    ]

    def widening(cell_type):
        before, after = (
            (own["ci_high"] - own["ci_low"]).sum() / own["fraction"].sum()
            for own in (rows(result, cell_type) for result in results)
        )
        return after / before

    assert widening("type1") > 1.5
    assert widening("type1") > widening("type3")
    assert flags.DISAGREEING in set(results[1].samples["flag"])
    assert not results[0].samples["flag"].any()


@pytest.mark.parametrize("share", [[0.6], [0.6] * 6, [0.6, 0, 0, 0, 0, 0], [0.0]], ids=str)
def test_unknown_content_is_found_when_constant_or_in_one_sample(large, share):
    share = np.array(share)
    result = gw.deconvolve(with_tumour(large, share, len(share)), large)
    unknown = rows(result, "unknown")
    np.testing.assert_allclose(unknown["rna_fraction"], share, atol=0.2)
    assert ((unknown["ci_low"] <= share) & ~(unknown["ci_high"] < share)).all()
    assert list(result.samples["flag"] == flags.UNKNOWN_RNA) == list(share > 0)


@pytest.mark.parametrize("shares", [[0.3] * 4, [0.8] * 4, [0.1, 0.3, 0.6, 0.9], [0, 0, 0, 0.4]], ids=str)
def test_tumours_among_normal_samples_are_measured_and_move_no_other(large, shares):
    """The platform is so far off that no sample alone would show the smaller shares."""
    rng = np.random.default_rng(1)
    share = np.array([0] * 4 + shares)
    normal = LARGE.bulk(8, platform_spread=0.9)[0]
    is_marker = normal.index.isin(large.selected)
    own = LARGE.means[~is_marker].max(axis=1).nsmallest(40).index
    tumour = normal.mean(axis=1) * np.where(is_marker, rng.choice([0.01, 1], len(normal)), 1)
    tumour *= rng.lognormal(0, 0.7, len(tumour))
    tumour[own] = 0.005 * tumour.sum()
    bulk = (normal * (1 - share) + np.outer(tumour / tumour.sum(), normal.sum() * share)).round()
    result = gw.deconvolve(bulk, large)
    assert "platform" not in result.samples
    unknown = rows(result, "unknown")
    np.testing.assert_allclose(unknown["rna_fraction"], share, atol=0.1)
    assert ((unknown["ci_low"] <= share) & ~(unknown["ci_high"] < share)).all()
    assert set(result.foreign_genes) <= set(own)
    assert len(result.foreign_genes) == 10
    alone = gw.deconvolve(bulk.loc[:, share == 0], large)
    np.testing.assert_allclose(numbers(result)[share == 0], numbers(alone))


def test_a_platform_that_lowers_all_markers_is_no_unknown_content_but_may_be(large):
    bulk = LARGE.bulk(6, platform_spread=0.3)[0]
    bulk.loc[large.selected] //= 3
    result = gw.deconvolve(bulk, large)
    unknown = rows(result, "unknown")
    assert unknown["fraction"].max() < 0.05
    assert (unknown["ci_low"] == 0).all()
    assert (unknown["ci_high"] > 0.6).all()
    assert set(result.samples["flag"]) == {flags.SHORT_MARKERS}
    assert "nuclei" in repr(result)


def test_a_shallow_library_has_no_upper_limit(large):
    bulk = LARGE.bulk(6)[0]
    bulk["sample6"] = np.random.default_rng(0).binomial(bulk["sample6"], 0.001)
    result = gw.deconvolve(bulk, large)
    assert list(rows(result, "unknown")["ci_high"].isna()) == [False] * 5 + [True]
    assert FractionCharts(result).high.iloc[-1] == 1


def test_a_degraded_sample_is_flagged():
    bulk = BULK.copy()
    bulk["sample3"] = (bulk["sample3"] * np.random.default_rng(0).lognormal(0, 0.4, len(bulk))).round()
    samples = gw.deconvolve(bulk, panel(), unknown=False).samples
    assert samples.query("flag != ''")[["sample", "flag"]].to_numpy().tolist() == [
        ["sample3", flags.UNLIKE_COHORT]
    ]


RATIO = np.where(TISSUE.means["type1"] > 2 * TISSUE.means.mean(axis=1), 4, 1)[:, None]
SUMS = TISSUE.bulk(3, platform_spread=0, seed=5)[0]


def test_a_calibration_is_stored_with_the_panel_and_carried(tmp_path):
    result = gw.deconvolve(BULK * RATIO, panel(), calibration=(5 * SUMS * RATIO, SUMS.iloc[::-1, ::-1]))
    assert rmse(result, TRUTH) < min(0.04, rmse(gw.deconvolve(BULK * RATIO, panel()), TRUTH) / 2)
    planted = np.where(SUMS.sum(axis=1) >= 10, np.log2(RATIO[:, 0]), np.nan)[panel().chosen]
    np.testing.assert_allclose(result.genes["calibrated_log2_ratio"], planted, atol=0.25)
    assert panel().calibration is None
    result.panel.save(tmp_path / "panel", report=False)
    assert "calibrated on 3 samples" in repr(gw.load(tmp_path / "panel"))
    pd.testing.assert_frame_equal(gw.deconvolve(BULK * RATIO, tmp_path / "panel").estimates, result.estimates)
    made = select(cells(), calibration=(5 * SUMS * RATIO, SUMS))
    np.testing.assert_allclose(made.calibration.log_ratio, result.panel.calibration.log_ratio)
    with pytest.raises(gw.InputError, match="both measure the platform"):
        gw.deconvolve(BULK, result.panel, matched=BULK)


def test_the_command_line_calibrates_and_takes_cell_sizes(command, tmp_path):
    panel().save(tmp_path / "panel", report=False)
    for name, table in {"bulk": BULK * RATIO, "bulks": SUMS * RATIO, "sums": SUMS}.items():
        table.to_csv(tmp_path / f"{name}.csv")
    pd.Series(1, pd.Index(TYPES, name="type"), name="size").to_csv(tmp_path / "sizes.csv")
    fit = "deconvolve bulk.csv --no-report --reference"
    command(*f"{fit} panel --calibration bulks.csv sums.csv --cell-sizes sizes.csv -o one".split())
    command(*f"{fit} one -o two".split())
    one, two = (gw.load(tmp_path / name) for name in ("one", "two"))
    assert one.panel.calibration.n_samples == 3
    np.testing.assert_allclose(one.estimates["fraction"], one.estimates["rna_fraction"])
    pd.testing.assert_frame_equal(numbers(one), numbers(two))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (SUMS, "takes two tables"),
        ([SUMS], "takes two tables"),
        ((SUMS, SUMS.iloc[:, :2]), "no counts in one of them: 'sample3'"),
        ((SUMS // SUMS.quantile(0.9).astype(int), SUMS), "too few counts to show the platform"),
    ],
)
def test_a_bad_calibration_is_refused(tables, message):
    with pytest.raises(gw.InputError, match=message):
        gw.deconvolve(BULK, panel(), calibration=tables)


def test_a_numeric_condition_is_kept_and_drawn():
    sheet = pd.DataFrame({"sample": BULK.columns, "age": np.arange(12) ** 2})
    result = gw.deconvolve(BULK, panel(), samples=sheet[::-1], condition="age")
    assert list(result.samples["condition"]) == list(sheet["age"])
    assert gw.plot.fractions(result, cell_types="type1").axes[0].get_xlabel() == "age"
