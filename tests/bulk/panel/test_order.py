"""The sheet to order by, its filters, and the stable genes."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import STORED

import genewinnow as gw
from genewinnow.bulk.panel.order import find_backups
from genewinnow.simulate import Tissue

TISSUE = Tissue.draw(n_types=4, n_genes=600)
TRUE_CPM = 1e6 * TISSUE.means / TISSUE.means.sum()


def select(var=None, **options):
    cells = TISSUE.cells(n_cells=30)
    cells.var = cells.var.assign(**var or {})
    return gw.select_panel(cells, cell_type="cell_type", donor="donor", size=24, **options)


plain = cache(select)


def listed(panel):
    sheet = panel.order
    return {*sheet["gene"], *sheet["backup"], *sheet["second_backup"], *panel.stable_genes["gene"]} - {""}


def test_the_sheet_has_each_gene_with_its_type_level_and_own_backups(tmp_path):
    sheet = plain().order
    assert sorted(sheet["gene"]) == sorted(plain().selected)
    np.testing.assert_allclose(sheet["cpm"], TRUE_CPM.max(axis=1)[sheet["gene"]], rtol=0.4)
    for column in ("gene", "backup", "second_backup"):
        assert list(TRUE_CPM.idxmax(axis=1)[sheet[column]]) == list(sheet["cell_type"])
    assert pd.concat([sheet["gene"], sheet["backup"], sheet["second_backup"]]).is_unique
    plain().save(tmp_path / "panel", report=False)
    assert list(pd.read_csv(tmp_path / "panel" / "order.tsv", sep="\t")["backup"]) == list(sheet["backup"])
    pd.testing.assert_frame_equal(gw.load(tmp_path / "panel").order, sheet)


def test_the_backups_alone_find_the_fractions():
    bulk, truth = TISSUE.bulk(12, platform_spread=0.2)
    spare = gw.select_panel(TISSUE.cells(), cell_type="cell_type", genes=list(plain().order["backup"]))
    errors = [
        (gw.deconvolve(bulk, panel).fractions.set_index("sample") - truth).abs().mean(axis=None)
        for panel in (plain(), spare)
    ]
    assert errors[1] < errors[0] + 0.015


def test_a_panel_of_all_genes_has_no_backups():
    panel = gw.select_panel(TISSUE.cells(n_cells=10), cell_type="cell_type", strategy="all-genes")
    assert set(panel.order["backup"]) == {""} and panel.stable_genes.empty


def test_stable_genes_are_even_over_the_types_at_three_levels():
    stable = plain().stable_genes
    assert (TISSUE.means.max(axis=1) / TISSUE.means.min(axis=1))[stable["gene"]].max() < 2.5
    assert (TRUE_CPM.max(axis=1) / TRUE_CPM.min(axis=1))[stable["gene"]].median() < 1.3
    levels = stable.groupby("level")["cpm"]
    assert levels.max()["low"] < levels.min()["medium"] <= levels.max()["medium"] < levels.min()["high"]


def test_only_coding_genes_are_listed_on_request():
    kinds = np.resize(np.array(["protein_coding", "lncRNA", "protein_coding", None]), 600)
    panel = select({"feature_biotype": "gene", "feature_type": pd.Categorical(kinds)}, protein_coding=True)
    assert listed(panel) <= set(TISSUE.means.index[kinds == "protein_coding"])
    assert {"not protein-coding", "no biotype"} <= set(panel.genes["reason"])
    assert len(panel.selected) == 24


@pytest.mark.parametrize("var", [{}, {"feature_biotype": "gene"}])
def test_coding_genes_cannot_be_guessed(var):
    with pytest.raises(gw.InputError, match="--protein-coding needs a column of biotypes"):
        select(var, protein_coding=True)


def test_nothing_listed_is_above_the_ceiling():
    assert plain().order["cpm"].max() > 5000
    panel = select(max_cpm=5000)
    highest = pd.Series(1e6 * panel.reference.profile.max(axis=1), TISSUE.means.index)
    assert highest[list(listed(panel))].max() <= 5000
    assert list(panel.genes["reason"] == "too abundant") == list(highest > 5000)
    with pytest.raises(gw.InputError, match="--max-cpm"):
        select(max_cpm=0)


def test_a_weak_gene_is_no_backup_for_a_marker():
    profile = np.array([[40, 1, 1], [1.1, 1, 1], [2.5, 1, 1], [8, 1, 1]]) / 1e4
    reference = SimpleNamespace(profile=profile, error=np.zeros_like(profile))
    assert find_backups(reference, np.array([0]), np.array([1, 2, 3])).tolist() == [[3, -1]]
    assert find_backups(reference, np.array([2]), np.array([1])).tolist() == [[-1, -1]]


def test_a_panel_saved_without_a_sheet_says_why():
    panel = gw.load(STORED / "1" / "panel")
    assert list(panel.order) == list(plain().order) and "gene" in panel.stable_genes
    assert "make the panel again" in repr(panel) and "make the panel again" not in repr(plain())
