import pytest

from genewinnow import InputError
from genewinnow.io.gene_sets import match_gene_sets, read_gene_sets

GENES = ["CD3E", "MT-CO1", "ACTB", "CD3E", "novel gene"]


def positions(source):
    return {name: held.tolist() for name, held in match_gene_sets(read_gene_sets(source), GENES).items()}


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
