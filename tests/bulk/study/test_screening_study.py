import numpy as np
import pandas as pd
import pytest
from plot.search_cases import study
from scipy import stats
from support import STORED

import genewinnow as gw
from genewinnow.bulk.study import replicate
from genewinnow.bulk.study.cases import SimulatedCase
from genewinnow.bulk.study.design import Scenario
from genewinnow.bulk.study.settings import StudySettings
from genewinnow.simulate import screening

SMALL = {"quick": True, "regime": "mean-driven", "solver": "robust"}


def test_the_classes_are_what_they_claim():
    rng = np.random.default_rng(0)
    tissue = screening.ClassedTissue.draw(True, 0.3, rng, scale=2)
    cells = tissue.cells(2000, rng)
    values, kind = cells.X.toarray(), cells.obs["cell_type"]
    np.testing.assert_allclose(cells.to_df().groupby(kind).mean().T, tissue.means, rtol=0.15, atol=0.05)
    assert np.array_equal(tissue.means[:, 0], tissue.means[:, 1])
    assert (tissue.ratio[tissue.classes == screening.DISCORDANT] != 1).all()
    assert (tissue.ratio[tissue.classes == screening.MARKER] == 1).all()
    assert ((tissue.means[tissue.classes == screening.PERFECT] > 0).sum(axis=1) == 1).all()
    pair = np.flatnonzero(tissue.classes == screening.COVARIANCE)[:2]
    first, second, third = (np.corrcoef(values[kind == name][:, pair].T)[0, 1] for name in tissue.types[:3])
    assert (first > 0.7, second < -0.5, abs(third) < 0.15) == (True, True, True)


def test_no_class_is_spared_by_the_platform():
    tissue = screening.ClassedTissue.draw(False, 0.3, np.random.default_rng(0), scale=10)
    shares = pd.Series(tissue.ratio != 1).groupby(tissue.classes).mean()
    assert shares[[screening.COVARIANCE, screening.PERFECT, screening.NOISE]].tolist() == [0.3] * 3


def test_the_reference_has_the_types_and_donors_asked_for():
    settings = StudySettings(gene_scale=2, n_types=3, n_donors=2)
    case = SimulatedCase.draw(settings, Scenario("mean-driven", 70, 4.0, 0.0), np.random.default_rng(0))
    assert (
        pd.crosstab(case.counts.obs["donor"], case.counts.obs["cell_type"]).to_numpy().tolist()
        == [[60, 30, 15]] * 2
    )


def test_errors_and_comparisons_follow_from_the_runs():
    runs, row = study().runs.set_index(["regime", "strategy"]).sort_index(), study().comparisons.iloc[0]
    ours, theirs = (runs.loc[(row["regime"], name), "rmse"] for name in (row["strategy"], row["other"]))
    assert row["difference"] / row["difference_se"] == pytest.approx(stats.ttest_rel(ours, theirs).statistic)
    assert row["ratio"] == pytest.approx(ours.mean() / theirs.mean())
    assert study().summary.set_index(["regime", "strategy"]).loc[ours.index[0], "rmse_se"] == pytest.approx(
        stats.sem(ours)
    )
    assert (runs.xs("all-genes", level=1)["kept_noise"] > 0.9).all()


def test_only_the_strategies_with_the_presence_gate_lose_the_perfect_markers():
    kept = study().runs.groupby("strategy")["kept_perfect_marker"]
    gated = ["effect-size", "pareto", "information (D, gated)", "all-genes"]
    ungated = ["variance-ratio", "variance-ratio (types)", "condition-number", "four-scores"]
    assert (kept.max()[gated] == 0).all()
    assert (kept.mean()[ungated] > 0.5).all()


def test_the_weights_of_types_matter_only_if_their_sizes_differ():
    runs = gw.run_study(strategy="variance-ratio", imbalance=[1, 20], **SMALL | {"cells_per_type": 120}).runs
    rmse = runs.pivot(index=["imbalance", "replicate"], columns="strategy", values="rmse")
    is_same = np.isclose(rmse["variance-ratio"], rmse["variance-ratio (types)"])
    assert is_same.tolist() == [True, True, False, False]


def test_the_search_keeps_linked_genes_whatever_the_platform_does():
    design = {"regime": "covariance-only", "cells_per_type": 200, "imbalance": 1, "discordant": 0.3}
    design["platform_spread"] = 1.0
    found = gw.run_study(quick=True, strategy="information", panel_size=60, solver="robust", **design)
    kept = found.summary.set_index("strategy")["kept_covariance_only"]
    assert kept["information"] > 0.8
    assert kept["information (D, gated)"] < 0.2


def test_the_inner_folds_choose_without_the_samples_that_score_the_choice(monkeypatch):
    inner, outer = [], []
    score = replicate._errors

    def prefer_sixteen(pool, samples, _study, genes):
        inner.append((len(pool.screened.cells.donor.categories), samples.values.tobytes()))
        return {"rmse": abs(len(genes) - 16.0), "worst_type_rmse": 0.0, "rare_recall": 1.0}

    def spy(pool, genes, samples, *rest):
        outer.append((len(pool.screened.cells.donor.categories), samples.values.tobytes()))
        return score(pool, genes, samples, *rest)

    monkeypatch.setattr(replicate, "_inner_errors", prefer_sixteen)
    monkeypatch.setattr(replicate, "_errors", spy)
    runs = gw.run_study(strategy="markers", sizes=[8, 16, 32], **SMALL).runs
    assert runs["n_genes"].tolist() == [24, 16] * 2
    assert ({donors for donors, _ in inner}, {donors for donors, _ in outer}) == ({2, 3}, {4})
    assert not {values for _, values in inner} & {values for _, values in outer}


def test_one_specimen_and_one_strategy_make_a_study(tmp_path):
    found = gw.run_study(strategy="effect-size", n_donors=1, **SMALL)
    found.save(tmp_path / "out")
    assert repr(gw.load(tmp_path / "out")) == repr(found)
    assert all(answer.startswith("Not tested") for answer in found.answers())


def test_the_command_sets_the_factors_and_a_scenario_ignores_the_others(command, tmp_path):
    design = ["--regime", "mean-driven", "--discordant", 0.2, "--discordant", 0, "--strategy", "effect-size"]
    assert command("study", "--quick", *design, "--threads", 1, "-q", "-o", "out").status == 0
    runs = gw.load(tmp_path / "out").runs
    assert runs["discordant"].tolist() == [0, 0, 0.2, 0.2]
    same = study().runs.query("regime == 'mean-driven' and strategy == 'effect-size'")
    assert runs["rmse"][:2].tolist() == same["rmse"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicates": 1}, "--replicates must be"),
        ({"imbalance": 0.5}, "--imbalance must be"),
        ({"imbalance": 500}, "the rarest type has 1 cell"),
        ({"discordant": "a lot"}, "--discordant must be"),
        ({"cells_per_type": []}, "one value or more"),
        ({"regime": "own reference"}, "not a choice for --regime"),
        ({"strategy": "marker"}, "Did you mean 'markers'"),
        ({"nested": "all-genes"}, "not a choice for --nested"),
        ({"nested": "none", "sizes": 30}, "--sizes needs a strategy"),
        ({"n_genes": 110}, "a multiple of 25"),
        ({"donor": "donor"}, "Simulated tissues take no --donor"),
        ({"reference": "cells.h5ad", "imbalance": 2}, "takes no --imbalance"),
        ({"quick": True, "strategy": "effect-size", "presence": 1}, "cannot score 'effect-size'"),
    ],
)
def test_a_design_that_cannot_run_is_refused(options, message):
    with pytest.raises(gw.InputError, match=message):
        gw.run_study(**options)


def test_a_stored_study_says_what_it_said():
    assert gw.load(STORED / "1" / "study").answers()[0] == (
        "In 1 mean-driven scenario, the error of effect-size is 1.00 times that of variance-ratio (clearly "
        "lower in 0, higher in 0); 0.94 times that of markers (clearly lower in 1, higher in 0); 0.93 times "
        "that of condition-number (clearly lower in 0, higher in 0)."
    )
