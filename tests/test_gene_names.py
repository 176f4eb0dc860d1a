import pandas as pd
import pytest

from genewinnow import InputError
from genewinnow.genes import (
    GeneNames,
    from_columns,
    gene_names,
    locate,
    match_sets,
    match_weighted_sets,
    pair_genes,
)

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


@pytest.mark.parametrize(
    ("wanted", "present", "found", "added_to", "note"),
    [
        ("A B A", "B A A", [1, 0, 2], [0, 1, 2], "paired in order"),
        ("A B A", "B A", [1, 0, -1], [0, 1], "paired in order"),
        ("A B A-1", "A A B", [0, 2, 1], [0, 1, 2], "paired in order"),
        ("A B", "A B A", [0, 1], [0, 1, 0], "summed"),
        ("A", f"{IDS[0]}|A {IDS[1]}|A", [0], [0, 0], "summed"),
        (f"{IDS[1]}|A", f"{IDS[0]}|A {IDS[1]}|A", [1], [0, 1], ""),
    ],
)
def test_copies_of_a_name_are_each_used_once_and_said(wanted, present, found, added_to, note):
    pairing = pair_genes(from_columns(wanted.split()), from_columns(present.split()))
    assert (pairing.found.tolist(), pairing.added_to.tolist()) == (found, added_to)
    assert [note in said for said in pairing.notes] == [True] * bool(note)


def test_a_set_may_mix_kinds_of_name_and_holds_every_bearer_of_a_symbol():
    known = from_columns(
        ["A", "A-1", "B", "C"], [["A", "A", "B", "C"], [f"ENSG00000000{n}" for n in range(4)]]
    )
    sets, notes = match_sets({"all": ["a", "ENSG000000002.7", "GONE"], "one": ["ENSG000000001"]}, known)
    assert {name: own.tolist() for name, own in sets.items()} == {"all": [0, 1, 2], "one": [1]}
    assert notes[0].startswith("3 of the 4 genes of the gene sets matched")


def test_a_few_genes_that_go_by_their_id_do_not_hide_a_clash_of_names():
    ids = [f"ENSG{number:011}" for number in range(40)]
    known = from_columns([*ids[:8], *(f"G{number}" for number in range(32))])
    with pytest.raises(InputError, match=r"8 of 40.*'ENSG00000000008'.*'G0'.*only symbols"):
        match_sets({"set": ids}, known)


@pytest.mark.parametrize("prefixes", [["GRCh38_"], ["hg19-"], ["GRCh38_", "mm10___"]])
def test_a_genome_before_the_names_is_no_part_of_the_symbols(prefixes):
    bare = ["RPL3", "MT-CO1", "XIST", "HLA-A", "CD4", "ENSG00000000003"]
    names = from_columns([prefix + name for prefix in prefixes for name in bare])
    assert names.symbols == from_columns(bare).symbols * len(prefixes)
    assert names.ids == from_columns(bare).ids * len(prefixes)


@pytest.mark.parametrize(
    "names", [["LOC_Os01g01010", "LOC_Os01g01019", "LOC_Os01g01030"], ["MT-CO1", "MT-CO2"], ["g_1", "g_2"]]
)
def test_a_prefix_that_hides_no_familiar_name_stays(names):
    assert list(from_columns(names).symbols) == names


def test_weights_follow_their_genes_into_the_data():
    known = from_columns(["ENSG00000000001", "ENSG00000000002", "ENSG00000000003"], [["A", "B", ""]])
    matched, _ = match_weighted_sets({"signed": {"B": -2.0, "Z": 5.0, "A": 0.5}, "plain": ["B"]}, known)
    assert (matched["signed"].genes.tolist(), matched["signed"].weights.tolist()) == ([0, 1], [0.5, -2])
    assert matched["plain"].weights.tolist() == [1]
    assert known.shown == ("A", "B", "ENSG00000000003")


def test_symbols_stay_when_most_genes_have_none():
    ids = [f"ENSG{number:011d}" for number in range(5)]
    var = pd.DataFrame({"feature_name": ["CD3E", *ids[1:]]}, index=ids)
    assert gene_names(var).shown == ("CD3E", *ids[1:])
