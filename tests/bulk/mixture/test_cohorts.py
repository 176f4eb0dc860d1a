import numpy as np
import pandas as pd
import pytest
from tissues import TISSUE, numbers, panel

import genewinnow as gw

BULK = TISSUE.bulk(8, platform_spread=0.3)[0]
RNG = np.random.default_rng(0)
OTHER = TISSUE.bulk(6, seed=1)[0].mul(RNG.lognormal(0, 0.8, len(BULK)), axis=0).add_prefix("other ")
BOTH = BULK.join(OTHER / OTHER.sum() * 1e6)
SHEET = pd.DataFrame({"sample": BOTH.columns, "kit": [*"aaaaaaaabbbbbb"], "arm": [*"xy"] * 7})
FIRST = BULK["sample1"].to_numpy(dtype=int)
FAILED = {
    "blank": RNG.poisson(20, len(BULK)),
    "shuffled": RNG.permutation(FIRST),
    "shallow": RNG.binomial(FIRST, 0.002),
    "few genes": FIRST * (RNG.random(len(BULK)) < 0.2),
    "missing": np.nan,
}


@pytest.mark.parametrize("kind", FAILED)
def test_a_failed_library_moves_no_other_sample(kind):
    result = gw.deconvolve(BULK.assign(failed=FAILED[kind]), panel())
    assert list(result.samples["sample"]) == [*BULK, "failed"]
    assert (result.samples["status"].iloc[-1] == "fitted") == (kind in ("shallow", "few genes"))
    np.testing.assert_allclose(numbers(result)[:-1], numbers(gw.deconvolve(BULK, panel())), atol=1e-9)


def test_a_column_that_is_set_aside_needs_no_row_in_the_sheet():
    options = {"samples": SHEET, "condition": "arm"}
    result = gw.deconvolve(pd.concat([BULK.mean(axis=1).rename("mean"), BULK], axis=1), panel(), **options)
    assert "Not fitted, with values computed from other columns: 'mean'" in repr(result)
    assert list(result.samples["group"][:3]) == ["", "x", "y"]
    pd.testing.assert_frame_equal(result.comparisons, gw.deconvolve(BULK, panel(), **options).comparisons)


@pytest.mark.parametrize("options", [{}, {"samples": SHEET, "platform": "kit"}], ids=["found", "named"])
def test_each_platform_gets_what_it_gets_alone(options, tmp_path):
    mixed = BOTH.sample(frac=1, axis=1, random_state=0)
    result = gw.deconvolve(mixed, panel(), **options)
    alone = pd.concat([numbers(gw.deconvolve(BOTH[part.columns], panel())) for part in (BULK, OTHER)])
    np.testing.assert_allclose(numbers(result), alone.loc[mixed.columns], atol=1e-4)
    assert sorted(result.samples["platform"].value_counts()) == [6, 8]
    result.save(tmp_path / "out")
    assert repr(gw.load(tmp_path / "out")) == repr(result)


def test_one_platform_is_not_split_and_a_sheet_can_insist_on_one():
    assert "platform" not in gw.deconvolve(TISSUE.bulk(30)[0], panel()).samples
    assert "platform" not in gw.deconvolve(BOTH, panel(), samples=SHEET.assign(kit=1), platform="kit").samples


def test_comparisons_allow_for_platforms():
    found = gw.deconvolve(BOTH, panel(), samples=SHEET, condition="arm")
    named = gw.deconvolve(BOTH, panel(), samples=SHEET, condition="arm", adjust="kit")
    assert "adjusted for the platform" in repr(found)
    pd.testing.assert_frame_equal(found.comparisons, named.comparisons)
    assert "may be one of platforms" in repr(gw.deconvolve(BOTH, panel(), samples=SHEET, condition="kit"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"platform": "kit"}, "Give the sheet"),
        ({"platform": "kits", "samples": SHEET}, "Did you mean 'kit'"),
        ({"platform": "kit", "samples": SHEET.replace({"kit": {"b": None}})}, "no 'kit' for 'other sample1'"),
    ],
)
def test_faults_of_the_platform_column(options, message):
    with pytest.raises(gw.InputError, match=message):
        gw.deconvolve(BOTH, panel(), **options)


def test_a_table_of_blanks_alone_is_refused():
    with pytest.raises(gw.InputError, match="do not follow gene expression"):
        gw.deconvolve(BULK[[]].assign(a=FAILED["blank"]), panel())
