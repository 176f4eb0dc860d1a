"""Lists and sets find their genes by any kind of name, and the summary says how many did."""

import anndata as ad
import pandas as pd
import pytest
from everyday import GENES, IDS, cells, result_of

import genewinnow as gw

SETS = {"B": [gene.capitalize() for gene in GENES[:4]] + [f"{id_}.2" for id_ in IDS[4:8]] + ["ABSENT"]}
MATCHED = "8 of the 9 genes of the gene sets matched"


@pytest.fixture
def data():
    return ad.AnnData(cells().X, cells().obs, pd.DataFrame({"feature_name": GENES}, IDS))


@pytest.mark.parametrize("analysis", ["de", "programs"])
def test_sets_match_at_once_and_in_a_saved_result(analysis, data, tmp_path):
    result = result_of(analysis, data, gene_sets=SETS)
    assert (set(result.enrichment["n_tested"]), MATCHED in repr(result)) == ({8}, True)
    result.save(tmp_path / "out", report=False)
    saved, sets = gw.load(tmp_path / "out"), {"T": GENES[16:22]}
    again = saved.retest(gene_sets=sets) if analysis == "de" else saved.enrich(sets)
    assert (set(again.enrichment["n_tested"]), MATCHED in repr(again)) == ({6}, False)
    assert "6 of the 6 genes of the gene sets matched" in repr(again)


def test_a_panels_lists_match_and_are_said(data):
    panel = result_of("panel", data, gene_sets=SETS, include=["cd50e"], exclude=[GENES[0], "ABSENT"])
    assert (IDS[50] in panel.selected, IDS[0] in panel.selected) == (True, False)
    for words in (MATCHED, "1 of the 1 gene of --include", "1 of the 2 genes of --exclude"):
        assert words in repr(panel)


def test_a_listed_name_that_two_genes_bear_is_said(data):
    data.var["feature_name"] = [*GENES[:-1], GENES[0]]
    assert "Several genes are called 'CD0E'" in repr(result_of("panel", data, genes=GENES[:24]))
