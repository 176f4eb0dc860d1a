import numpy as np
import pytest
from plot.search_cases import study
from scipy import stats

import genewinnow as gw
from genewinnow.simulate import screening


def test_the_classes_are_what_they_claim():
    rng = np.random.default_rng(0)
    tissue = screening.ClassedTissue.draw(True, 0.3, rng, scale=2)
    cells = tissue.cells(2000, rng)
    values, kind = cells.X.toarray(), cells.obs["cell_type"]
    np.testing.assert_allclose(cells.to_df().groupby(kind).mean().T, tissue.means, rtol=0.15, atol=0.05)
    assert np.array_equal(tissue.means[:, 0], tissue.means[:, 1])
    assert np.array_equal(tissue.ratio != 1, tissue.classes == screening.DISCORDANT)
    assert ((tissue.means[tissue.classes == screening.PERFECT] > 0).sum(axis=1) == 1).all()
    pair = np.flatnonzero(tissue.classes == screening.COVARIANCE)[:2]
    first, second, third = (
        np.corrcoef(values[kind == name][:, pair].T)[0, 1] for name in screening.TYPES[:3]
    )
    assert (first > 0.7, second < -0.5, abs(third) < 0.15) == (True, True, True)


def test_errors_and_comparisons_follow_from_the_runs():
    runs, row = study().runs.set_index(["regime", "strategy"]).sort_index(), study().comparisons.iloc[-1]
    ours, theirs = (runs.loc[(row["regime"], name), "rmse"] for name in (row["strategy"], row["other"]))
    assert row["difference"] / row["difference_se"] == pytest.approx(stats.ttest_rel(ours, theirs).statistic)
    assert study().summary.set_index(["regime", "strategy"]).loc[ours.index[0], "rmse_se"] == pytest.approx(
        stats.sem(ours)
    )
    assert (runs["kept_perfect_marker"] == 0).all()
    assert (runs.xs("all-genes", level=1)["kept_noise"] > 0.9).all()


def test_the_command_gives_the_same_study_on_one_thread(command, tmp_path):
    assert command("study", "--quick", "--threads", 1, "-q", "-o", "out").status == 0
    loaded = gw.load(tmp_path / "out")
    assert loaded.runs["rmse"].equals(study().runs["rmse"])
    assert loaded.settings == study().settings
    assert {"report.html", "summary.tsv", "comparisons.tsv"} <= {
        path.name for path in (tmp_path / "out").iterdir()
    }
    with pytest.raises(gw.InputError, match="--replicates"):
        gw.run_study(replicates=1)
