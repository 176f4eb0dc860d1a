import pandas as pd
import pytest

from genewinnow.core.gene_names import GeneNames, gene_names, locate

SYMBOLS = ("CD3E", "MS4A1", "NKX2-1")
IDS = ("ENSG00000198851", "ENSG00000156738", "ENSG00000136352")
BOTH = GeneNames(SYMBOLS, SYMBOLS, IDS)


@pytest.mark.parametrize("heading", ["gene_ids", "ensembl_id", "Accession"])
def test_ids_are_found_in_any_column_and_lose_their_version(heading):
    var = pd.DataFrame({heading: [f"{name}.12" for name in IDS], "n_cells": 5}, index=list(SYMBOLS))
    assert gene_names(var) == BOTH


@pytest.mark.parametrize("heading", ["feature_name", "gene_symbols", "Gene name", "SYMBOL"])
def test_symbols_are_found_beside_an_index_of_ids(heading):
    var = pd.DataFrame(
        {"feature_types": "Gene Expression", heading: pd.Categorical(SYMBOLS)}, index=list(IDS)
    )
    assert gene_names(var) == GeneNames(IDS, SYMBOLS, IDS)


def test_what_is_unknown_is_empty():
    var = pd.DataFrame({"symbol": ["CD3E", None, "nan"]}, index=list(IDS))
    assert gene_names(var).symbols == ("CD3E", "", "")
    assert gene_names(pd.DataFrame(index=list(SYMBOLS))).ids == ("", "", "")


@pytest.mark.parametrize(
    "name",
    [
        "MS4A1",
        "Ms4a1",
        IDS[1],
        f"{IDS[1]}.7",
        f"{IDS[1]}.7|OLD",
        f"MS4A1|{IDS[1]}",
        "ENSG00000000001|MS4A1",
        "MS4A1|931",
    ],
)
def test_a_gene_is_found_by_any_of_its_names(name):
    assert locate([name, "XIST", ""], BOTH).tolist() == [1, -1, -1]


def test_case_is_not_ignored_where_it_tells_genes_apart():
    known = gene_names(pd.DataFrame(index=["Dl", "dl"]))
    assert locate(["dl", "Dl", "DL"], known).tolist() == [1, 0, -1]


def test_an_id_tells_apart_genes_that_share_a_symbol():
    known = gene_names(pd.DataFrame({"gene_ids": IDS[:2]}, index=["TBCE", "TBCE"]))
    assert locate([f"{IDS[1]}|TBCE", "TBCE"], known).tolist() == [1, 0]


def test_only_ensembl_ids_have_versions():
    assert locate(["AL627309.5"], gene_names(pd.DataFrame(index=["AL627309.1"]))).tolist() == [-1]
