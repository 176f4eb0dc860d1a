import pandas as pd
import pytest

from genewinnow import InputError
from genewinnow.genes import from_columns, locate, match_sets
from genewinnow.io.gene_sets import read_gene_list, read_gene_sets

GENES = ["CD3E", "MT-CO1", "ACTB", "CD3E", "novel gene"]


def positions(source):
    return {
        name: held.tolist()
        for name, held in match_sets(read_gene_sets(source), from_columns(GENES))[0].items()
    }


@pytest.mark.parametrize(
    "text",
    [
        "CD3E\nMT-CO1\n",
        "\ufeffgene\r\n Cd3e \r\n\r\nmt-Co1",
        "# not ACTB\nCD3E, MT-CO1",
        "CD3E MT-CO1",
        '"","gene","score"\n"1","CD3E",0.5\n"2","MT-CO1",2\n',
    ],
)
def test_a_list_is_one_set_named_after_its_file(text, tmp_path):
    (tmp_path / "markers.txt").write_bytes(text.encode())
    assert positions(tmp_path / "markers.txt") == {"markers": [0, 1, 3]}


def test_gmt_files_and_lists_together(tmp_path):
    (tmp_path / "sets.gmt").write_text("T cells\tACTB\tCD3E\t\nother\t\tMT-CO1\tABSENT\n")
    (tmp_path / "mine.txt").write_text("novel gene\n")
    found = positions([tmp_path / "sets.gmt", str(tmp_path / "mine.txt")])
    assert found == {"T cells": [0, 3], "other": [1], "mine": [4]}


def test_a_set_of_one_gene_is_not_a_set_of_letters():
    assert positions({"one": "ACTB", "none": []}) == {"one": [2], "none": []}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "", "names no genes"),
        ("a.txt", "ENSG00000198851\n", "'ENSG00000198851'.*'CD3E'"),
        ("a.gmt", "T cells,about,CD3E\n", "with tabs between"),
        ("a.gmt", "T\t\tCD3E\nT\t\tACTB\n", "Two different gene sets are called 'T'"),
    ],
)
def test_unusable_files_are_refused(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        positions(tmp_path / name)


LISTS = {
    "plain": "CD3E\nACTB\n",
    "on one line": "CD3E, ACTB",
    "with remarks": "Gene symbol\nCD3E T cells\nACTB\n",
    "genes in the last column": ",p_val,cluster,gene\nCD3E,0.1,T,CD3E\nACTB.1,0.2,B,ACTB\n",
    "from R": '"x"\n"1" "CD3E"\n"2" "ACTB"\n',
    "an R table": '"cluster" "gene"\n"a" "T" "CD3E"\n"b" "B" "ACTB"\n',
    "from a spreadsheet": "\ufeffMy markers;\r\n;\r\nscore;GENE\r\n0,5;CD3E\r\n1,5;ACTB\r\n;\r\n",
    "with a total": "gene,score\nCD3E,1\nACTB,2\nTotal,3\n",
    "chromosomes are no heading": "CD3E,X\nACTB,7\n",
}


@pytest.mark.parametrize("form", LISTS)
def test_a_list_gives_its_genes_and_nothing_else(form, tmp_path):
    (tmp_path / "genes.csv").write_bytes(LISTS[form].encode())
    assert read_gene_list(tmp_path / "genes.csv") == ["CD3E", "ACTB"]


@pytest.mark.parametrize("name", ["genes.xlsx", "genes.csv.gz"])
def test_a_list_matches_by_whichever_column_the_data_have(name, tmp_path):
    table = pd.DataFrame(
        {"ensembl_gene_id": ["ENSG00000198851.9", "ENSG00000075624"], "symbol": ["CD3E", "ACTB"]}
    )
    (table.to_excel if name.endswith("xlsx") else table.to_csv)(tmp_path / name)
    for known in (["ACTB", "CD3E"], ["ENSG00000075624", "ENSG00000198851"]):
        assert locate(read_gene_list(tmp_path / name), from_columns(known)).tolist() == [1, 0]
