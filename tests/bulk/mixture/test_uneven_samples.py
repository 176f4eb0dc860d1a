"""Shallow and failed libraries, and what a result carries from its sheet and its panel."""

import json

import numpy as np
import pandas as pd
import pytest
from tissues import TISSUE, TYPES, panel

import genewinnow as gw

BULK, TRUTH = TISSUE.bulk(12, platform_spread=0.3)
SUMS = TISSUE.bulk(3, platform_spread=0, seed=5)[0]
RATIO = np.exp(np.random.default_rng(0).normal(0, 0.8, (len(SUMS), 1)))


def thinned(table, per_gene):
    """The table at so many counts for each gene of the panel."""
    expected = table * per_gene / table.loc[panel().selected].mean()
    return pd.DataFrame(np.random.default_rng(0).poisson(expected), table.index, table.columns)


@pytest.mark.parametrize(("fault", "n_kept"), [("empty", 2), ("failed", 2), ("patchy", 2), ("shallow", 3)])
def test_one_bad_library_does_not_spoil_a_calibration(fault, n_kept):
    bulks = (5 * SUMS * RATIO).round()
    first = {
        "empty": 0,
        "failed": thinned(bulks, 0.5)["sample1"],
        "patchy": bulks["sample1"] * (np.arange(len(bulks)) % 2),
        "shallow": thinned(bulks, 4)["sample1"],
    }
    sound = gw.deconvolve(BULK, panel(), calibration=(bulks, SUMS)).panel.calibration
    result = gw.deconvolve(BULK, panel(), calibration=(bulks.assign(sample1=first[fault]), SUMS))
    assert np.nanmean(np.abs(result.panel.calibration.log_ratio - sound.log_ratio)) < 0.06
    assert result.panel.calibration.n_samples == n_kept
    assert ("too few genes: 'sample1'" in repr(result)) == (n_kept == 2)


def test_shallow_samples_of_one_platform_get_the_fit_for_spots():
    table = thinned(BULK, 1.5)
    sheet = pd.DataFrame({"sample": BULK.columns, "kit": "a"})
    result = gw.deconvolve(table, panel(), samples=sheet, platform="kit")
    expected = gw.deconvolve(table, panel(), spots=True)
    np.testing.assert_allclose(result.fractions[TYPES], expected.fractions[TYPES], atol=1e-5)
    assert "spots=True" in repr(result) or "--spots" in repr(result)


def test_shallow_samples_among_deep_ones_are_fitted_better_and_flagged_for_depth(monkeypatch):
    table = pd.concat([thinned(BULK, 0.3).iloc[:, :5], BULK.iloc[:, 5:]], axis=1)
    result = gw.deconvolve(table, panel())
    assert list(result.samples["flag"].str.contains("too few counts")) == [True] * 5 + [False] * 7
    np.testing.assert_allclose(result.fractions.iloc[:, 1:].sum(axis=1), 1, atol=1e-5)
    monkeypatch.setattr("genewinnow.bulk.spots.calibration.SHALLOW_COUNTS", 0)
    as_bulk = gw.deconvolve(table, panel())
    errors = [
        ((fit.fractions[TYPES] - TRUTH.to_numpy())[:5] ** 2).to_numpy().sum() for fit in (result, as_bulk)
    ]
    assert errors[0] < errors[1]
    pd.testing.assert_frame_equal(result.fractions[5:], as_bulk.fractions[5:])


def test_masking_hides_subjects_within_platforms(tmp_path):
    columns = {
        "sample": BULK.columns,
        "group": ["control", "case"] * 6,
        "person": [f"Who{11 + number // 2}" for number in range(12)],
        "run": ["first"] * 6 + ["Who14_Smith"] * 6,
    }
    options = {"platform": "run", "subject": "person", "condition": "group"}
    gw.deconvolve(BULK, panel(), samples=pd.DataFrame(columns), **options).save(
        tmp_path / "out", mask_donors=True
    )
    for path in (tmp_path / "out").iterdir():
        assert b"Who1" not in path.read_bytes() and b"Smith" not in path.read_bytes()
    assert set(gw.load(tmp_path / "out").samples["platform"]) == {"first", "label_1"}
    assert set(columns["person"]) < set(pd.read_csv(tmp_path / "out.key.tsv", sep="\t")["name"])


def test_cell_sizes_that_come_with_a_folder_are_announced(tmp_path):
    sizes = {name: 1.0 + number for number, name in enumerate(TYPES)}
    first = gw.deconvolve(BULK, panel(), calibration=(SUMS, SUMS), cell_sizes=sizes)
    first.save(tmp_path / "first", report=False)
    second = gw.deconvolve(BULK, tmp_path / "first")
    assert "type1 1, type2 2" in repr(second)
    second.save(tmp_path / "second", report=False)
    record = json.loads((tmp_path / "second" / "run.json").read_text())
    assert record["panel"]["cell_sizes"] == pytest.approx(sizes)
