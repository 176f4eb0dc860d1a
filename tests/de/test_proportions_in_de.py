"""The proportions that a result of `de` holds."""

from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import genewinnow as gw


def analyse(**options):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(12), list("BMT")], names=["donor", "cell_type"])
    obs = index.to_frame(index=False).rename(index=str)
    obs["arm"] = np.array(["none", "low", "high"])[obs["donor"] % 3]
    obs["n_cells"] = rng.poisson(np.where((obs["arm"] == "high") & (obs["cell_type"] == "B"), 60, 300))
    counts = rng.poisson(np.outer(obs["n_cells"], rng.uniform(0.1, 1, 100)))
    design = {"donor": "donor", "condition": "arm", "control": "none", "cell_type": "cell_type"}
    return gw.differential_expression(ad.AnnData(counts, obs), summed=True, checks=False, **design | options)


first = cache(analyse)


@pytest.mark.parametrize("mask", [False, True])
def test_a_new_contrast_gets_its_proportions(tmp_path, mask):
    first().save(tmp_path / "out", report=False, mask_donors=mask)
    again = gw.load(tmp_path / "out").retest(contrast="high - low").proportions
    pd.testing.assert_frame_equal(again.types, first(contrast="high - low").proportions.types)
    assert list(again.calls["cell_type"]) == ["B"]
    assert again.question.contrasts == ("high - low",)


def test_the_plots_of_proportions_take_it():
    assert gw.plot.type_shares(first()).axes[0].get_title() == "B"
    assert "relative to" in gw.plot.type_changes(first(), "high vs none").axes[0].get_xlabel()
    with pytest.raises(gw.InputError, match="no proportions"):
        gw.plot.type_shares(analyse(cell_type=None))
