"""Results saved by earlier releases still open whole. The folders in `stored/` are never rewritten."""

from dataclasses import replace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import STORED, analyse, cohort

import genewinnow as gw


@pytest.mark.parametrize(
    "folder", sorted(STORED.glob("*/*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_a_stored_result_has_its_tables_and_can_be_saved_again(folder, tmp_path):
    result = gw.load(folder)
    result.save(tmp_path / "again")
    tables = list(folder.glob("*.tsv*"))
    assert tables
    for path in tables:
        then, now = (pd.read_csv(where / path.name, sep="\t") for where in (folder, tmp_path / "again"))
        pd.testing.assert_frame_equal(now[then.columns], then)


def test_a_stored_de_result_can_be_retested():
    result = gw.load(STORED / "1" / "de")
    assert result.retest(fdr=0.1).genes["log2fc"].corr(result.genes["log2fc"]) > 0.99


def test_a_stored_panel_deconvolves():
    panel = gw.load(STORED / "1" / "panel")
    truth = np.array([0.6, 0.3, 0.1])
    bulk = (panel.signature @ truth * 1000).round().to_frame("sample")
    np.testing.assert_allclose(
        gw.deconvolve(bulk, panel).fractions.iloc[0, 1:].astype(float), truth, atol=0.03
    )


def test_a_stored_study_has_its_runs():
    study = gw.load(STORED / "1" / "study")
    assert (study.settings.replicates, study.settings.cells_per_type) == (2, (60,))
    markers = study.runs.query("regime == 'mean-driven' and strategy == 'markers'")
    assert [markers["rmse"].mean(), study.summary["rmse"][0]] == pytest.approx([0.03457] * 2, abs=1e-5)


def test_a_stored_autoencoder_scores_cells_as_it_did():
    model = gw.load(STORED / "1" / "autoencoder")
    assert model.weights().loc["GENE0008", "dimension_1"] == pytest.approx(-0.148724, abs=1e-6)
    assert (model.annotations, model.stability.frequency.sum()) == ({"dimension_1": "first"}, 13.5)
    counts = [
        [3, 0, 2, 0, 7, 2, 2, 2, 1, 18, 0, 14, 1, 1, 0, 15, 0, 1, 0, 6, 3, 0, 0, 5],
        [1, 2, 3, 3, 3, 0, 8, 0, 3, 1, 0, 15, 0, 5, 1, 1, 0, 5, 0, 2, 2, 0, 0, 2],
    ]
    cells = ad.AnnData(pd.DataFrame(counts, ["a", "b"], [f"GENE{number:04d}" for number in range(24)]))
    scores = model.transform(cells).iloc[:, 1:]
    np.testing.assert_allclose(scores, [[0.165896, 0.069736], [-0.346561, 0.209664]], atol=1e-5)


def test_a_retest_says_that_the_design_is_the_stored_one():
    again = gw.load(STORED / "1" / "de").retest(fdr=0.1).retest(fdr=0.2)
    assert sum("0.2.0 or earlier stored" in note for note in again.notes) == 1


def test_a_stored_interaction_gives_no_average_that_it_lacks():
    result = analyse(cohort(), formula="~ condition * sex")
    columns = replace(result.census.columns, level_means=None)  # as the first format has it
    stored = replace(result, census=replace(result.census, columns=columns))
    with pytest.raises(gw.InputError, match=r"condition\[case\]"):
        stored.retest(contrast="case vs control")
    assert stored.retest(contrast="condition[case]").genes["log2fc"].equals(result.genes["log2fc"][:200])
