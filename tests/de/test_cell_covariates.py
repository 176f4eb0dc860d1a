"""Covariates of cells are adjusted for within donors, and cost the donors nothing."""

import numpy as np
import pytest
from support import analyse, cohort

import genewinnow as gw


def test_noise_covariates_leave_the_result_as_it_was():
    cells, rng = cohort(), np.random.default_rng(0)
    for name in "abcdefghij":
        cells.obs[name] = rng.normal(size=len(cells))
    adjusted = analyse(cells, covariates=list("abcdefghij"))
    assert np.corrcoef(adjusted.genes["statistic"], analyse(cells).genes["statistic"])[0, 1] > 0.98
    assert any("varies among a donor's cells" in note for note in adjusted.notes)


@pytest.fixture
def cycling():
    """Cases have more cells in a phase that raises twenty genes fourfold."""
    cells, rng = cohort(), np.random.default_rng(1)
    in_phase = rng.random(len(cells)) < np.where(cells.obs["condition"] == "case", 0.7, 0.25)
    cells.obs["phase"] = np.where(in_phase, "S", "G1")
    cells.X = cells.X.toarray()
    genes = np.flatnonzero(cells.var["true_log2fc"] == 0)[:20]
    cells.X[np.ix_(in_phase, genes)] *= 4
    return cells, genes


def test_a_difference_in_make_up_is_taken_off(cycling, tmp_path):
    cells, genes = cycling
    assert analyse(cells).genes["log2fc"][genes].mean() > 0.5
    adjusted = analyse(cells, covariates="phase")
    assert adjusted.genes["log2fc"][genes].mean() == pytest.approx(0, abs=0.15)
    adjusted.save(tmp_path / "out", report=False)
    np.testing.assert_allclose(gw.load(tmp_path / "out").retest().genes["pvalue"], adjusted.genes["pvalue"])


def test_a_retest_of_such_a_covariate_asks_for_a_new_run(cycling):
    with pytest.raises(gw.InputError, match="Run again with this contrast"):
        analyse(cycling[0], covariates="phase").retest(contrast="phase[S]")
