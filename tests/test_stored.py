"""Results saved by earlier releases still open whole. The folders in `stored/` are never rewritten."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import genewinnow as gw

STORED = Path(__file__).parent / "stored"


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
