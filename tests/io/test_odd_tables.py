"""Whatever a file holds, a reader gives the right result or one InputError."""

import csv
import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genewinnow.errors import InputError
from genewinnow.genes import from_columns
from genewinnow.io.bulk import read_bulk, read_joined
from genewinnow.io.gene_sets import read_gene_list, read_gene_sets
from genewinnow.io.text import read_table

SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)
GENES = ["CD3E", "MS4A1", "LYZ", "NKG7", "PPBP", "GNLY", "HLA-A", "C1orf43", "IL7R", "MT-CO1", "JUN", "FOS"]
KNOWN = from_columns(GENES)
ODD = [
    "",
    " ",
    "NA",
    "-",
    "0",
    "1",
    "-1",
    "1,5",
    "1e999",
    "inf",
    "007",
    '"',
    "'",
    "#",
    "#1.3",
    "=1+1",
    "é",
    "{",
]
ODD += [
    "gene",
    "source",
    "target",
    "weight",
    "FPKM",
    "a_count",
    "Total",
    "a|b",
    "2-Sep",
    "!Series_x",
    "a;b",
    "٣",
]
CELLS = st.sampled_from(ODD + GENES[:6])
NAMES = st.sampled_from(
    ["a", "T cells", "007", "NA", "é", "x,y", "x;y", '5" end', "=1+1", "s_1", "GO:1", "B"]
)
DELIMITERS = st.sampled_from("\t,;")
ENDS = st.sampled_from(["\n", "\r\n"])


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")

    def save(rows, delimiter, end="\n", name="table.txt", is_quoted=True):
        text = io.StringIO()
        if is_quoted:
            csv.writer(text, delimiter=delimiter, lineterminator=end).writerows(rows)
        else:
            text.writelines(delimiter.join(row) + end for row in rows)
        (folder / name).write_bytes(text.getvalue().encode())
        return folder / name

    return save


READERS = [lambda path: read_bulk(path, KNOWN), read_joined, read_table, read_gene_list, read_gene_sets]


@SEEDED
@given(
    st.lists(st.lists(CELLS, max_size=5), max_size=8),
    st.sampled_from("\t,; "),
    st.sampled_from(["a.txt", "a.gmt", "a.gmx", "a.xls"]),
    st.booleans(),
)
def test_any_cells_end_in_a_result_or_one_error(save, rows, delimiter, name, is_quoted):
    path = save(rows, delimiter, name=name, is_quoted=is_quoted)
    for read in READERS:
        with suppress(InputError):
            assert read(path) is not None


@SEEDED
@given(st.lists(NAMES, min_size=1, max_size=4, unique=True), DELIMITERS, ENDS, st.booleans(), st.data())
def test_a_bulk_table_gives_its_numbers(save, samples, delimiter, end, is_turned, data):
    counts = np.random.default_rng(data.draw(st.integers(0, 99))).integers(
        0, 5000, (len(GENES), len(samples))
    )
    rows = [[data.draw(st.sampled_from(["gene", "", "Gene ID"])), *samples]]
    rows += [[gene, *map(str, row)] for gene, row in zip(GENES, counts, strict=True)]
    spoilt = data.draw(st.none() | st.sampled_from(["", "NA", "-1", "inf", "many"]))
    if spoilt is not None:
        rows[data.draw(st.integers(1, len(GENES)))][-1] = spoilt
    path = save(zip(*rows, strict=True) if is_turned else rows, delimiter, end)
    if spoilt is None:
        bulk = read_bulk(path, KNOWN)
        assert list(bulk.samples) == samples
        np.testing.assert_array_equal(bulk.values, counts)
    else:
        with pytest.raises(InputError):
            read_bulk(path, KNOWN)


@SEEDED
@given(st.lists(st.tuples(NAMES, NAMES | st.just("")), min_size=1, max_size=6), DELIMITERS, ENDS)
def test_a_sheet_gives_its_labels_as_typed(save, labels, delimiter, end):
    rows = [[f"s{at}", *pair] for at, pair in enumerate(labels)]
    table = read_table(save([["sample", "donor", "group"], *rows], delimiter, end))
    assert (list(table), table.to_numpy().tolist()) == (["sample", "donor", "group"], rows)


@SEEDED
@given(st.lists(st.sampled_from(GENES), min_size=1, unique=True), DELIMITERS, st.integers(0, 2), st.data())
def test_a_list_gives_its_genes(save, genes, delimiter, place, data):
    rows = [["score", "note"], *([f"{at}.5", data.draw(NAMES)] for at in range(len(genes)))]
    for row, gene in zip(rows, ["Gene symbol", *genes], strict=True):
        row.insert(place, gene)
    assert read_gene_list(save(rows, delimiter)) == genes


SETS = st.dictionaries(
    st.sampled_from(["T cells", "first", "HALLMARK_X", "GO:0001", "é", 'the "B" set', "up in IFN", "x,y"]),
    st.lists(st.sampled_from(GENES), min_size=3, max_size=8, unique=True),
    min_size=2,
)


@SEEDED
@given(SETS, st.sampled_from([[], [""], ["na"], ['"open'], ["http://a.org/b"]]), DELIMITERS, ENDS)
def test_gene_sets_never_merge(save, sets, description, delimiter, end):
    rows = [[name, *description, *genes] for name, genes in sets.items()]
    longest = max(map(len, rows))
    columns = zip(*(row + [""] * (longest - len(row)) for row in rows), strict=True)
    pairs = [(name, gene) for name, genes in sets.items() for gene in genes]
    for path in (
        save(rows, "\t", end, "rows.txt", is_quoted=False),
        save(rows, "\t", end, "rows.gmt", is_quoted=False),
        save(columns, delimiter, end, "columns.txt"),
        save([("lineage", "gene"), *pairs], delimiter, end, "long.txt"),
        save(pairs, delimiter, end, "bare.txt"),
    ):
        assert {name: list(genes) for name, genes in read_gene_sets(path).items()} == sets, path.name
