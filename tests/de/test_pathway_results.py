"""Gene sets from the call to the summary, the folder and the plots."""

import numpy as np
import pytest
from plot.cases import case
from support import analyse, cohort, typed_cohort

import genewinnow as gw
from genewinnow.simulate.perturbations import planted_screen


def test_weights_reach_the_table_the_summary_and_the_folder(tmp_path):
    cells = cohort()
    truth = cells.var["true_log2fc"][lambda change: change != 0]
    result = analyse(cells, gene_sets={"signature": np.sign(truth).to_dict()})
    [row] = result.enrichment.to_dict("records")
    assert row["effect"] == pytest.approx(truth.abs().mean(), rel=0.25)
    assert set(row["leading_genes"].split(", ")) <= set(truth.index)
    assert "signature (up)" in repr(result)
    result.save(tmp_path / "out", report=False)
    again = gw.load(tmp_path / "out").retest(fdr=0.1)
    assert again.enrichment["effect"][0] == pytest.approx(row["effect"])
    means = again.set_scores("signature")["signature"].groupby("condition").mean()
    assert means["case"] - means["control"] == pytest.approx(row["effect"], rel=0.05)


def test_the_plots_show_the_effects_and_the_scores():
    result = case("esvd")
    table = result.enrichment.sort_values("pvalue")
    ax = gw.plot.pathways(result).axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == list(table["gene_set"])
    drawn = gw.plot.pathway(result, "planted").axes[0].collections[-1].get_offsets()[:, 1]
    np.testing.assert_allclose(drawn, result.set_scores("planted")["planted"])
    cells = typed_cohort(("B", "T"))
    typed = analyse(cells, cell_type="cell_type", gene_sets={"first": cells.var_names[:20]})
    assert [label.get_text() for label in gw.plot.pathways(typed).axes[0].get_xticklabels()] == ["B", "T"]


def test_what_cannot_be_shown_is_refused():
    with pytest.raises(gw.InputError, match="no gene sets"):
        gw.plot.pathways(case("paired"))
    with pytest.raises(gw.InputError, match="planted"):
        case("esvd").set_scores("plantd")
    with pytest.raises(gw.InputError, match="joint test"):
        gw.plot.pathways(case("levels"), contrast=case("levels").summary["contrast"].iloc[-1])


def test_a_screen_has_its_sets_by_level(tmp_path):
    sums = planted_screen(14, 300, n_cells=100, control_cells=10_000, summed=True)
    roles = {"donor": "replicate", "condition": "guide", "control": "NT"}
    sets = {"first": sums.var_names[:30]}
    result = gw.differential_expression(sums, **roles, summed=True, checks=False, gene_sets=sets)
    assert list(result.enrichment["contrast"]) == list(result.summary["contrast"])
    assert result.enrichment["pvalue"].isna().sum() == 1  # the joint test
    assert result.set_scores("first").shape == (8, 1)
    result.save(tmp_path / "out")
