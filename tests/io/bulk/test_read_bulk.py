import datetime
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from genewinnow.errors import InputError
from genewinnow.genes import gene_names
from genewinnow.io.bulk import read_bulk, read_profiles

GENES = ["CD3E", "MS4A1", "LYZ", "NKG7", "PPBP", "GNLY", "SEPT2", "MARCH1"]
IDS = [f"ENSG{number:011}" for number in range(len(GENES))]
SAMPLES = ("a", "b", "c")
CLEAN = pd.DataFrame(
    np.random.default_rng(0).integers(0, 4000, (len(GENES), 3)), pd.Index(GENES, name="gene"), list(SAMPLES)
)
TSV = CLEAN.to_csv(sep="\t", lineterminator="\n")
SHARED = Path(__file__).parents[4] / "shared" / "data" / "bulk"


def reference(names, **columns):
    return gene_names(pd.DataFrame(columns, index=list(names)))


KNOWN = reference(GENES)


def rows(template):
    """The clean table's rows, each written by a template."""
    return "".join(
        template.format(gene=gene, id=id_, **counts) + "\n"
        for id_, (gene, counts) in zip(IDS, CLEAN.iterrows(), strict=True)
    )


@pytest.fixture
def write(tmp_path):
    def write(text, name="bulk.tsv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return path

    return write


def assert_clean(bulk, samples=SAMPLES):
    np.testing.assert_array_equal(bulk.values, CLEAN)
    assert bulk.values.dtype == np.float64
    assert (bulk.samples, bulk.unmatched) == (samples, ())
    assert bulk.present.all()


def said(bulk):
    return " ".join(bulk.notes)


LAYOUTS = {
    "clean": TSV,
    "featurecounts": '# Program:featureCounts v2; Command:"featureCounts" "-a"\n'
    "Geneid\tChr\tStart\tEnd\tStrand\tLength\tx/a.sorted.bam\tx/b.sorted.bam\tx/c.sorted.bam\n"
    + rows("{gene}\t1\t100\t900\t+\t801\t{a}\t{b}\t{c}"),
    "salmon": "gene_id\tgene_name\ta\tb\tc\n" + rows("{id}\t{gene}\t{a}\t{b}\t{c}"),
    "gct": "#1.2\n8\t3\nName\tDescription\ta\tb\tc\n" + rows("{id}.4\t{gene}\t{a}\t{b}\t{c}"),
    "r table": "a\tb\tc\n" + rows("{gene}\t{a}\t{b}\t{c}"),
    "r table with spaces": '"a" "b" "c"\n' + rows('"{gene}" {a} {b} {c}'),
    "r csv": '"","a","b","c"\n' + rows('"{gene}",{a},{b},{c}'),
    "transposed": CLEAN.T.to_csv(sep="\t"),
    "id and symbol": "gene\ta\tb\tc\n" + rows("{id}.2|{gene}\t{a}\t{b}\t{c}"),
    "decimal commas": "gene;a;b;c\n" + rows("{gene};{a},0;{b},00;{c}"),
    "quoted decimal commas": "gene,a,b,c\n" + rows('{gene},"{a},0","{b},00",{c}'),
    "many exons": "Geneid\tChr\tStart\tLength\ta\tb\tc\n"
    + rows("{gene}\t" + "chr1;" * 40 + "chr1\t" + "1200;" * 40 + "1200\t801\t{a}\t{b}\t{c}"),
    "r table through a spreadsheet": "a,b,c,\n" + rows("{gene},{a},{b},{c}"),
    "windows": "\ufeff" + TSV.replace("\n", "\r\n"),
    "empty rows": "\n" + TSV.replace("\n", "\n\t\t\t\n\n"),
    "empty columns": ",gene,a,b,c,\n" + rows(",{gene},{a},{b},{c},"),
    "title and footer": "Table 1, counts\t\t\t\nExported\t2024\n" + TSV + "Source: our lab\n",
    "totals row": TSV + "Total\t9\t9\t9\n",
    "totals column": CLEAN.assign(Total=CLEAN.sum(axis=1)).to_csv(),
    "row numbers": CLEAN.reset_index().to_csv(),
    "named row numbers": CLEAN.reset_index().to_csv(index_label="No."),
    "genes last": "a,b,c,gene\n" + rows("{a},{b},{c},{gene}"),
    "commented header": "#" + TSV,
    "annotation": CLEAN.assign(biotype="protein coding", length=1500).to_csv(),
}


@pytest.mark.parametrize("name", ["bulk.txt", "bulk.txt.gz"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_clean_numbers(write, layout, name):
    assert_clean(read_bulk(write(LAYOUTS[layout], name), KNOWN))


@pytest.mark.parametrize("layout", ["salmon", "gct", "id and symbol"])
def test_ids_are_used_when_the_reference_has_no_symbols(write, layout):
    bulk = read_bulk(write(LAYOUTS[layout]), reference(IDS))
    assert_clean(bulk)
    assert "symbol" not in bulk.notes[0]


def test_htseq_keeps_its_first_gene_and_loses_its_summaries(write):
    path = write(rows("{gene}\t{a}\t{b}\t{c}") + "__no_feature\t5\t5\t5\n", "run.txt")
    assert_clean(read_bulk(path, KNOWN), ("run_1", "run_2", "run_3"))


@pytest.mark.parametrize(
    ("name", "top", "row"),
    [
        ("@.ReadsPerGene.out.tab", "N_unmapped\t7\t7\t7\n", "{gene}\t{@}\t1\t2"),
        ("@/ReadsPerGene.out.tab.gz", "N_unmapped\t7\t7\t7\n", "{gene}\t{@}\t1\t2"),
        ("@.genes.results", "gene_id\tlength\texpected_count\tTPM\n", "{gene}\t314.00\t{@}.00\t1.5"),
        ("@.txt", "", "{gene}\t{@}"),
    ],
)
def test_files_of_one_sample_are_named_by_their_path(write, name, top, row):
    paths = [write(top + rows(row.replace("@", s)), name.replace("@", s)) for s in SAMPLES]
    assert_clean(read_bulk(paths, KNOWN))


def test_a_workbook_has_its_dates_turned_back_into_genes(tmp_path):
    dates = {"SEPT2": datetime.datetime(2019, 9, 2), "MARCH1": datetime.datetime(2019, 3, 1)}
    cells = [["Table S1"], ["Gene", "007", "NA", 3]]
    cells += [[dates.get(gene, gene), *counts] for gene, counts in CLEAN.iterrows()]
    pd.DataFrame(cells).to_excel(tmp_path / "bulk.xlsx", header=False, index=False)
    bulk = read_bulk(tmp_path / "bulk.xlsx", KNOWN)
    assert_clean(bulk, ("007", "NA", "3"))
    assert "as SEPT2" in said(bulk)
    assert "could also be MARC1" in said(bulk)


def test_dates_find_present_symbols_but_never_a_rival(write):
    path = write(TSV.replace("SEPT2", "2-Sep").replace("MARCH1", "1-Mar"))
    bulk = read_bulk(path, reference([*GENES[:6], "SEPTIN2", "MARC1"]))
    assert bulk.present.tolist() == [True] * 7 + [False]


def test_a_date_that_two_genes_became_is_not_summed(write):
    bulk = read_bulk(write(TSV.replace("MARCH1", "1-Mar") + "1-Mar\t1\t2\t3\n"), KNOWN)
    assert bulk.unmatched == ("1-Mar",)
    assert "cannot be told apart" in said(bulk)


@pytest.mark.parametrize(
    "frame",
    [
        CLEAN,
        CLEAN.T,
        CLEAN.reset_index(),
        CLEAN.T.reset_index(),
        CLEAN.astype("Int64"),
        CLEAN.astype(str),
        CLEAN[::-1],
    ],
)
def test_a_frame_is_read_either_way_round_and_left_alone(frame):
    before = frame.copy()
    bulk = read_bulk(frame, KNOWN)
    assert_clean(bulk)
    bulk.values[:] = -1
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("names", [("007", "NA", "7"), ("1", "2", "3"), ("start", "end", "Total")])
@pytest.mark.parametrize("transposed", [False, True])
def test_sample_names_stay_as_typed(write, names, transposed):
    frame = CLEAN.set_axis(names, axis=1)
    assert_clean(read_bulk(write((frame.T if transposed else frame).to_csv()), KNOWN), names)


def test_repeated_sample_names_are_made_distinct(write):
    bulk = read_bulk(write(TSV.replace("\tb\t", "\ta\t")), KNOWN)
    assert_clean(bulk, ("a", "a (2)", "c"))
    assert "renamed" in said(bulk)


def test_files_are_joined_on_the_genes_that_all_have(write):
    bulk = read_bulk([write(TSV, "x.tsv"), write(CLEAN[["a"]][:0:-1].to_csv(), "y.csv")], KNOWN)
    assert bulk.samples == ("x/a", "b", "c", "y/a")
    assert bulk.present.tolist() == [False] + [True] * 7
    np.testing.assert_array_equal(bulk.values[1:], CLEAN[["a", "b", "c", "a"]][1:])
    assert not bulk.values[0].any()


def test_repeats_are_summed_and_said(write):
    bulk = read_bulk(write(TSV + "CD3E\t1\t2\t3\nXIST\t1\t1\t1\n"), KNOWN)
    np.testing.assert_array_equal(bulk.values[0], CLEAN.iloc[0] + [1, 2, 3])
    assert bulk.unmatched == ("XIST",)
    assert "summed, for 1 gene: 'CD3E'" in said(bulk)


def test_case_is_ignored_and_said():
    bulk = read_bulk(CLEAN.rename(index=str.capitalize), KNOWN)
    assert_clean(bulk)
    assert "'Cd3e' is 'CD3E'" in said(bulk)


def test_another_species_gene_is_not_added_to_an_exact_match(write):
    bulk = read_bulk(write(TSV + "Cd3e\t1\t2\t3\n"), KNOWN)
    np.testing.assert_array_equal(bulk.values, CLEAN)
    assert bulk.unmatched == ("Cd3e",)


@pytest.mark.parametrize(
    "frame", [CLEAN[["a"]], CLEAN.assign(b=0), CLEAN * 0, CLEAN / 7, CLEAN / CLEAN.sum()]
)
def test_one_sample_zeros_and_fractions_are_read(write, frame):
    for source in (frame, write(frame.to_csv()), write(frame.T.to_csv(), "wide.csv")):
        np.testing.assert_allclose(read_bulk(source, KNOWN).values, frame)


def test_either_side_may_be_a_small_panel():
    many = GENES + [f"G{number}" for number in range(5000)]
    assert read_bulk(CLEAN, reference(many)).present.sum() == len(GENES)
    np.testing.assert_array_equal(read_bulk(CLEAN.reindex(many, fill_value=3), KNOWN).values, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.set_axis(IDS).to_csv(), r"ENSG00000000000.*CD3E.*only symbols"),
        (
            CLEAN.rename(index=lambda gene: gene if gene == "LYZ" else f"x{gene}").to_csv(),
            "1 of 8.*xCD3E.*'CD3E'",
        ),
        (np.log2(CLEAN + 1).to_csv(), "log-transformed"),
        (TSV + "XIST\t1\t-2\t3\n", "'XIST' has a negative value.*sample 'b'"),
        (TSV + "XIST\t1\t\t3\n", "'XIST' has a missing value in sample 'b'"),
        (TSV + "XIST\t1\tNA\t3\n", "'XIST' has a missing value in sample 'b'"),
        (TSV + "XIST\t1\tinf\t3\n", "'XIST' has 'inf'.*sample 'b'"),
        (TSV + "XIST\t1\t2", "'XIST' has a missing value in sample 'c'"),
        (TSV.replace("CD3E", "XIST\t\t\t\nCD3E"), "'XIST' has a missing value in sample 'a'"),
        (TSV.replace("CD3E", "XIST\tlow\tlow\tlow\nCD3E"), "'XIST' has 'low'"),
        (TSV + "XIST\t1\t2\t3\t4\n", "no name in the header"),
        ("gene\ta\n" + rows("{gene}\t{a:,}"), "could be"),
        ("gene;a\n" + rows("{gene};{a:,}").replace(",", "."), "could be"),
        ("", "No table of numbers"),
        ("gene\ta\tb\n", "No table of numbers"),
    ],
)
def test_faults_are_named(write, text, message):
    with pytest.raises(InputError, match=message):
        read_bulk(write(text), KNOWN)


def test_files_that_cannot_be_read_are_named(write, tmp_path):
    cut = write(TSV, "cut.tsv.gz")
    cut.write_bytes(cut.read_bytes()[:-20])
    for source, message in [
        (cut, "cannot be read"),
        (write(TSV, "text.xlsx"), "cannot be read"),
        (tmp_path / "absent.tsv", "no file"),
        (tmp_path, "is a folder"),
        ([write(TSV), write(TSV)], "twice"),
        ([], "list of paths"),
    ]:
        with pytest.raises(InputError, match=message):
            read_bulk(source, KNOWN)


def test_profiles_sum_repeated_genes_and_keep_repeated_names(write):
    text = "gene_id\tgene_name\tT\tT\t007\n" + rows("{id}.1\t{gene}\t{a}\t{b}\t{c}") * 2
    genes, profiles, notes = read_profiles(write(text))
    assert "Rows of the same gene were summed, for 8 genes" in notes[0]
    assert (genes.symbols, genes.ids) == (tuple(GENES), tuple(IDS))
    assert (tuple(profiles.index), list(profiles.columns)) == (genes.names, ["T", "T", "007"])
    np.testing.assert_array_equal(profiles, 2 * CLEAN)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared bulk tables")
def test_the_shared_layouts_agree():
    clean = pd.read_csv(SHARED / "formats" / "clean.tsv", sep="\t", index_col=0)
    for path in set((SHARED / "formats").iterdir()) - {SHARED / "formats" / "README.md"}:
        bulk = read_bulk(sorted(path.iterdir()) if path.is_dir() else path, reference(clean.index))
        np.testing.assert_array_equal(bulk.values, clean, err_msg=path.name)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared bulk tables")
@pytest.mark.parametrize("name", ["pbmc_hoek", "blood_newman", "cellbench_90cell"])
def test_real_tables_pass_and_their_logs_do_not(name):
    table = read_profiles(SHARED / name / "bulk.tsv.gz")[1]
    with pytest.raises(InputError, match="log-transformed"):
        read_profiles(np.log1p(table))


def test_a_small_panel_is_found_among_many_columns():
    wide = CLEAN.reindex(["G", *GENES, *(f"G{number}" for number in range(20_000))], fill_value=3).T
    np.testing.assert_array_equal(read_bulk(wide, KNOWN).values, CLEAN)


def test_a_genes_counts_are_not_taken_for_sample_names(write):
    with pytest.raises(InputError, match="no sample names"):
        read_bulk(write(CLEAN.T.to_csv(index=False)), KNOWN)


@pytest.mark.parametrize("n_small", [0, 300], ids=["at the top", "far down"])
@pytest.mark.parametrize(
    ("delimiter", "mark"),
    [(",", ","), ("\t", ","), ("\t", "."), (";", "."), (";", ","), (";", " "), (";", "'")],
)
def test_thousands_marks_are_refused_and_never_read_as_decimals(write, delimiter, mark, n_small):
    counts = pd.concat([pd.DataFrame(7, [f"G{n}" for n in range(n_small)], CLEAN.columns), CLEAN])
    path = write(counts.map(lambda count: f"{count:,}".replace(",", mark)).to_csv(sep=delimiter))
    with pytest.raises(InputError, match="without thousands separators"):
        read_bulk(path, KNOWN)


@pytest.mark.parametrize(
    ("delimiter", "mark"), [(",", "."), ("\t", "."), ("\t", ","), (";", ","), (";", ".")]
)
def test_decimals_far_down_a_table_are_read(write, delimiter, mark):
    top = "".join(f"G{n}\t7\t7\t7\n" for n in range(300))
    text = "gene\ta\tb\tc\n" + top + rows("{gene}\t{a}.5\t{b}.5\t{c}.5")
    path = write(text.replace(".", mark).replace("\t", delimiter))
    np.testing.assert_array_equal(read_bulk(path, KNOWN).values, CLEAN + 0.5)


def test_decimal_commas_under_a_title_with_a_comma_are_not_split(write):
    lines = rows("{gene};{a},5") * 5
    with pytest.raises(InputError, match="separate columns or mark decimals"):
        read_bulk(write("Counts of all samples, by gene\n" + lines), KNOWN)


def test_a_failed_library_of_fractional_counts_is_not_taken_for_logs():
    table = CLEAN.assign(c=[1.2, 0, 0, 2.3, 0, 0, 0, 0])
    np.testing.assert_array_equal(read_bulk(table, KNOWN).values, table)
