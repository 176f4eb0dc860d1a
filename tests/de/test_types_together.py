"""The cell types together, from the call to the folder and the plots."""

import numpy as np
import pandas as pd
import pytest
from support import STORED, analyse, assert_identical, cohort, typed_cohort
from typed_sums import analyse_sums, patterned, typed_sums

import genewinnow as gw


@pytest.fixture(scope="module")
def result():
    return analyse_sums(typed_sums(patterned(200)))


def test_it_runs_by_default_and_is_saved(result, tmp_path):
    assert result.across_types["pattern"][[0, 10, 20]].tolist() == ["shared", "specific", "opposite"]
    assert (result.genes["padj_shared"] != result.genes["padj"]).any()
    assert "Cell types together, case vs control: " in repr(result)
    result.save(tmp_path / "out", mask_donors=True)
    table = pd.read_csv(tmp_path / "out" / "across_types.tsv", sep="\t")
    assert table["types_called"][0] == "type0; type1; type2"
    pd.testing.assert_frame_equal(gw.load(tmp_path / "out").across_types, result.across_types)
    assert "Simes 1986" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_a_retest_and_a_resumed_run_give_the_same(result, tmp_path):
    assert_identical(result.retest(), result)
    assert (result.retest(min_log2fc=6).across_types["padj"] > 0.05).all()
    for _ in range(2):
        assert_identical(analyse_sums(typed_sums(patterned(200)), checkpoints=tmp_path, threads=2), result)


def test_one_type_has_its_own_padj_and_no_table():
    alone = analyse(cohort())
    assert alone.genes["padj_shared"].equals(alone.genes["padj"])
    assert alone.across_types.empty
    with pytest.raises(gw.InputError, match="compares cell types"):
        gw.plot.calls_by_type(alone)


def test_the_published_test_says_why_it_is_not_combined():
    published = analyse(typed_cohort(), cell_type="cell_type", method="published", k=2)
    assert "Not combined" in repr(published)
    with pytest.raises(gw.InputError, match="published"):
        gw.plot.type_heatmap(published)


def test_a_stored_result_has_an_empty_table():
    assert gw.load(STORED / "1" / "de").across_types.empty


def test_plots_find_their_rows_in_sorted_tables(result):
    again = result.retest()
    again.across_types.sort_values("pvalue", inplace=True)
    again.genes.sort_values("pvalue", inplace=True)
    axes = gw.plot.type_heatmap(again, genes=["g10"]).axes[0]
    shades = np.ravel([*axes.images, *axes.collections][0].get_array())
    assert shades.tolist() == result.genes.query("gene == 'g10'")["log2fc"].tolist()
    assert "specific" in gw.plot.gene_in_types(again, "g10").axes[0].get_title()
    with pytest.raises(gw.InputError, match="a contrast of this result"):
        gw.plot.calls_by_type(again, contrast="none")


def test_each_level_of_a_screen_is_combined():
    rows = typed_sums(patterned(100), n_donors=120)
    number = np.tile(np.arange(120), 3)
    levels = np.array([f"guide{each}" for each in number // 8])
    rows.obs["condition"] = np.select([number % 2 == 0, number < 16], [levels, "case"], "")
    rows.obs.loc[rows.obs["condition"] == "guide0", "condition"] = "control"
    screen = analyse_sums(rows[rows.obs["condition"] != ""])
    assert screen.census.columns.is_screen
    table = screen.across_types.set_index(["contrast", "gene"])
    assert table.loc["case vs control", "pattern"][["g0", "g10"]].tolist() == ["shared", "specific"]
    assert (table.loc["guide5 vs control", "padj"] > 0.05).all()
