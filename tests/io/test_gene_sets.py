import json

import numpy as np
import pandas as pd
import pytest
from support import analyse, cohort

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
        ("a.csv", "set,gene\nT,CD3E\nT,ACTB\nt,MT-CO1\n", "look like one"),
        ("a.gmt", "T cells,about,CD3E\n", "with tabs between"),
        ("a.gmt", "T\t\tCD3E\nT\t\tACTB\n", "Two different gene sets are called 'T'"),
    ],
)
def test_unusable_files_are_refused(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        positions(tmp_path / name)


def test_short_columns_before_a_long_one(tmp_path):
    sets = {f"set {at}": ["CD3E"] for at in range(60)} | {"long set": ["CD3E", "ACTB", "LYZ"]}
    pd.DataFrame({name: pd.Series(genes) for name, genes in sets.items()}).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert {name: list(genes) for name, genes in read_gene_sets(tmp_path / "a.csv").items()} == sets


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


SETS = {
    "T cells": ["CD3E", "CD3D", "IL7R"],
    "B": ["MS4A1", "CD79A"],
    "naive": ["IL7R", "CCR7", "SELL", "LEF1"],
}
LONG = pd.DataFrame([(name, gene) for name in SETS for gene in SETS[name]], columns=["source", "target"])
WIDE = pd.DataFrame({name: pd.Series(genes) for name, genes in SETS.items()})


def in_rows(gap, between="\t"):
    return "".join(name + gap + between.join(genes) + "\n" for name, genes in SETS.items())


def long_table(*header, sep="\t"):
    return LONG.to_csv(sep=sep, index=False, header=list(header) or False)


FORMS = {
    "gmt.txt": in_rows("\t\t"),
    "described.tsv": in_rows("\tna\t"),
    "open quote.gmt": in_rows('\t"as in 2020\t'),
    "open quote.txt": in_rows('\t"as in 2020\t'),
    "two open quotes.gmt": in_rows("\t\t").replace("\t\t", '\t"from\t', 1).replace("\t\t", '\tto"\t', 1),
    "two header rows.csv": "First part,Second part\n" + long_table("source", "target", sep=","),
    "odd space.tsv": long_table("source", "target").replace("T cells", "T\u00a0cells", 1),
    "typed.txt": in_rows(": ", ", "),
    "blocks.txt": in_rows(":\n", "\n"),
    "numbered columns.csv": WIDE.to_csv(),
    "bare.gmt": in_rows("\t"),
    "bare.txt": in_rows("\t"),
    "rows.csv": in_rows(",", ","),
    "joined.tsv": in_rows("\t", ", "),
    "joined under headings.tsv": "population\tmarkers\n" + in_rows("\t", ","),
    "columns.gmx": WIDE.to_csv(sep="\t", index=False).replace("\n", "\nna\tna\tna\n", 1),
    "columns.txt": WIDE.to_csv(sep="\t", index=False).replace("\n", "\nna\tna\tna\n", 1),
    "columns.csv": WIDE.to_csv(index=False),
    "columns from R.csv": WIDE.to_csv(index=False, na_rep="NA"),
    "msigdbr.csv": long_table("gs_name", "gene_symbol", sep=","),
    "markers.tsv": long_table("cell type", "marker gene"),
    "other words.tsv": long_table("Zelltyp", "Gen"),
    "other sets.tsv": long_table("lineage", "gene"),
    "no header.tsv": long_table(),
    "genes first.tsv": LONG[["target", "source"]].to_csv(sep="\t", index=False, header=False),
    "numbered rows.csv": LONG.assign(collection="mine", p=0.01).to_csv(),
    "marks.csv": pd.crosstab(LONG["target"], LONG["source"]).rename_axis("gene").to_csv(),
    "sets.json": json.dumps({name: {"geneSymbols": genes} for name, genes in SETS.items()}),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_sets(name, tmp_path):
    (tmp_path / name).write_text(FORMS[name])
    assert read_gene_sets(tmp_path / name) == {
        name: dict.fromkeys(genes, 1.0) for name, genes in SETS.items()
    }


@pytest.mark.parametrize("table", [LONG, WIDE, LONG.set_index("source"), LONG.astype("category")])
def test_a_table_in_memory(table):
    assert {name: list(genes) for name, genes in read_gene_sets(table).items()} == SETS


@pytest.mark.parametrize("heading", ["weight", "mor", "effect"])
def test_a_network_keeps_its_signs_and_weights(heading, tmp_path):
    network = pd.DataFrame(
        {"source": ["MYC", "MYC", "TP53"], "target": ["TERT", "CDKN1A", "CDKN1A"], heading: [0.5, -1, 2]}
    )
    network.to_csv(tmp_path / "net.csv", sep=";", decimal=",")
    expected = {"MYC": {"TERT": 0.5, "CDKN1A": -1.0}, "TP53": {"CDKN1A": 2.0}}
    assert (
        read_gene_sets(network)
        == read_gene_sets(tmp_path / "net.csv")
        == read_gene_sets(expected)
        == expected
    )


@pytest.mark.parametrize(("weights", "cause"), [([1, -1], "two different weights"), ([1, None], "a number")])
def test_doubtful_weights_are_refused(weights, cause):
    with pytest.raises(InputError, match=cause):
        read_gene_sets(pd.DataFrame({"source": "MYC", "target": "TERT", "weight": weights}))


def test_sets_of_one_name_in_two_files_stay_apart(tmp_path):
    (tmp_path / "a.gmt").write_text("T\t\tCD3E\n")
    (tmp_path / "b.gmt").write_text("T\t\tACTB\n")
    assert positions([tmp_path / "a.gmt", tmp_path / "b.gmt"]) == {"T": [0, 3], "T (b.gmt)": [2]}


def test_a_table_that_could_be_read_either_way_is_settled_by_its_name(tmp_path):
    for name in ("sets.txt", "sets.gmt", "sets.gmx"):
        (tmp_path / name).write_text("MYC\tTP53\tJUN\nTERT\tMDM2\tFOS\nNPM1\tBAX\tATF3\n")
    with pytest.raises(InputError, match=r"\.gmt if each row"):
        read_gene_sets(tmp_path / "sets.txt")
    assert list(read_gene_sets(tmp_path / "sets.gmt")["MYC"]) == ["TP53", "JUN"]
    assert list(read_gene_sets(tmp_path / "sets.gmx")["MYC"]) == ["TERT", "NPM1"]


MARKS = pd.crosstab(LONG["target"], LONG["source"]).rename_axis(index="gene", columns=None)
SIGNS = np.resize([1.0, -1.0], len(LONG))
PAIRS = LONG.set_axis(["pathway", "gene"], axis=1)
UNSIGNED = {
    "true and false": MARKS.astype(bool).to_csv(),
    "crosses": MARKS.map(lambda mark: "x" * mark).to_csv(),
    "genes with no heading": MARKS.rename_axis(None).to_csv(),
    "marks with a set in each row": MARKS.T.to_csv(),
    "one source": PAIRS.rename(columns={"pathway": "category"}).assign(source="MSigDB").to_csv(index=False),
    "strand": PAIRS.assign(strand=SIGNS).to_csv(index=False),
    "strand in signs": PAIRS.assign(strand=np.where(SIGNS > 0, "+", "-")).to_csv(index=False),
    "distance": PAIRS.assign(tss_distance=500 * SIGNS).to_csv(index=False),
    "remarks by name": WIDE.assign(Notes=["checked", "", "", ""]).to_csv(index=False),
    "remarks in prose": WIDE.assign(Anna=["from the paper", "ask about CD4", "", ""]).to_csv(index=False),
    "remarks after rows": in_rows(",", ",").replace("\n", ",from the paper\n"),
    "slashes": "ID\tGeneRatio\tgeneID\n" + in_rows("\t3/90\t", "/"),
}


@pytest.mark.parametrize("form", UNSIGNED)
def test_other_columns_neither_merge_nor_weight_the_sets(form, tmp_path):
    (tmp_path / "a.csv").write_text(UNSIGNED[form])
    assert read_gene_sets(tmp_path / "a.csv") == {name: dict.fromkeys(SETS[name], 1.0) for name in SETS}


def test_a_matrix_of_weights():
    weights = (MARKS * [0.5, -2, 3]).set_axis(["JAK-STAT", "p53", "Hypoxia"], axis=1)
    assert read_gene_sets(weights) == {name: dict(own[own != 0]) for name, own in weights.items()}


def test_two_lists_headed_like_genes():
    lists = WIDE[["B", "naive"]].set_axis(["Targets", "Controls"], axis=1)
    found = read_gene_sets(lists)
    assert {name: list(found[name]) for name in found} == {"Targets": SETS["B"], "Controls": SETS["naive"]}


@pytest.mark.parametrize(
    "columns",
    [
        {"direction": np.where(SIGNS > 0, "up", "down")},
        {"how": np.where(SIGNS > 0, "Activation", "Repression")},
        {"is_inhibition": SIGNS < 0, "is_stimulation": SIGNS > 0},
        {"avg_log2FC": 2.5 * SIGNS, "p_val": 0.01},
    ],
)
def test_signs_are_kept_and_their_column_is_named(columns):
    found = read_gene_sets(PAIRS.assign(**columns))
    assert [found[name][gene] for name, gene in PAIRS.to_numpy()] == list(SIGNS)
    assert f"column '{next(iter(columns))}'" in found.notes[0]


def test_a_curated_network_with_no_header_and_papers_that_disagree(tmp_path):
    rows = ["TERT\tActivation", "TERT\tUnknown", "CDKN1A\tRepression", "NPM1\tUnknown"]
    rows += ["BAX\tActivation", "BAX\tRepression"]
    (tmp_path / "a.tsv").write_text("".join(f"MYC\t{row}\t{900 + at}\n" for at, row in enumerate(rows)))
    found = read_gene_sets(tmp_path / "a.tsv")
    assert found == {"MYC": {"TERT": 1.0, "CDKN1A": -1.0, "NPM1": 1.0}}
    assert "lack of a sign: 1 member" in found.notes[0] and "in one set: 1 member" in found.notes[0]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (PAIRS.assign(mine=0.3 * SIGNS), "head it 'weight'"),
        (PAIRS.set_axis(["process", "gene"], axis=1).assign(source=[*"ababababa"]), "could name the gene"),
        (pd.DataFrame({"lineage": ["T", "B", "NK"], "gene": ["CD3E", "MS4A1", "NKG7"]}), "'lineage'"),
        (pd.DataFrame({"Targets": ["CD3E", "MS4A1"], "Controls": ["ACTB", "B2M"]}), "'Controls'"),
        (MARKS + 0.5, "not clear"),
    ],
)
def test_a_table_that_leaves_doubt_is_asked_about(table, cause):
    with pytest.raises(InputError, match=cause):
        read_gene_sets(table)


def test_a_table_about_each_gene_is_one_list():
    genes = SETS["naive"]
    table = pd.DataFrame({"gene": genes, "logFC": [1, -2, 3, 4], "padj": 0.0, "notes": [*"aabb"]})
    assert read_gene_sets(table) == {"genes": dict.fromkeys(genes, 1.0)}
    assert read_gene_sets(table.assign(weight=-2.0)) == {"genes": dict.fromkeys(genes, -2.0)}


def test_signs_reach_the_test_of_a_set():
    cells = cohort()
    change = cells.var["true_log2fc"][lambda change: change != 0]
    table = pd.DataFrame({"set": "planted", "gene": change.index})
    for ways, expected in ((["up", "down"], "up"), (["down", "up"], "down")):
        result = analyse(cells, gene_sets=table.assign(direction=np.where(change > 0, *ways)))
        assert result.enrichment["direction"].item() == expected
        assert result.enrichment["direction_pvalue"].item() < 0.001
        assert "signs come from column 'direction'" in " ".join(str(result).split())
