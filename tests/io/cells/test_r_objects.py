"""Files that R wrote (see r_files/make.R), against the counts and labels that went into them."""

import gzip
import weakref
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import genewinnow as gw
from genewinnow.errors import InputError
from genewinnow.genes import gene_names
from genewinnow.io.cells import open_counts
from genewinnow.io.cells.find_counts import find_counts
from genewinnow.io.cells.r_objects import experiment, parser, read_r_object
from genewinnow.io.cells.r_objects import values as r_values

FILES = Path(__file__).parent / "r_files"
TRUTH = pd.read_csv(FILES / "counts.csv", index_col=0).T
DONORS = np.tile(np.arange(1, 9), 10)
IDS = tuple(f"ENSG{number:011d}" for number in range(1, 51))


def counts_in(file, layer=None):
    contents = read_r_object(FILES / file)
    name, matrix = find_counts(contents.matrices, layer)
    values = matrix.toarray() if sparse.issparse(matrix) else matrix
    return pd.DataFrame(values, index=contents.obs.index, columns=contents.read_var(name).index)


def assert_same(found, expected):
    assert (list(found.index), list(found.columns)) == (list(expected.index), list(expected.columns))
    np.testing.assert_array_equal(found, expected)


def values(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize(
    "file",
    [
        *(
            "seurat3.rds",
            "seurat4.rds",
            "seurat5.rds",
            "seurat4_integrated.rds",
            "seurat4_counts_in_data.rds",
        ),
        *("seurat5_split.rds", "seurat5_feature_types.rds", "workspace.RData"),
        *("sce_ranges.rds", "sce_other_names.rds", "sce_from_seurat.rds", "sce_10x.rds", "sce_delayed.rds"),
        *("sce_old_assays.rds", "summarized.rds", "sparse.rds", "dense.rds", "frame.rds"),
        *("cells_in_rows.rds", "plain_list.rds", "eset.rds", "eset.Robj"),
    ],
)
def test_the_raw_rna_counts_are_the_default(file):
    assert_same(counts_in(file), TRUTH)


@pytest.mark.parametrize("file", ["seurat5_split.rds", "sce_ranges.rds", "frame.rds"])
def test_long_vectors_are_fetched_later_and_in_pieces(file, monkeypatch):
    monkeypatch.setattr(parser, "_MOST_VALUES_HELD", 40)
    monkeypatch.setattr(r_values, "_VALUES_PER_READ", 7)
    assert_same(counts_in(file), TRUTH)


@pytest.mark.parametrize(
    ("file", "layer"),
    [
        *[(f"seurat{version}.rds", "ADT/counts") for version in (3, 4, 5)],
        ("seurat4_sct_only.rds", "ADT/counts"),
        ("seurat5_feature_types.rds", "RNA/counts.Antibody Capture"),
        ("sce.rds", "tags/counts"),
    ],
)
def test_other_assays_can_be_named(file, layer):
    assert_same(counts_in(file, layer), TRUTH.iloc[:, :4].set_axis(["CD1", "CD2", "CD3", "CD4"], axis=1) * 7)


def test_the_notes_say_what_was_taken():
    notes = " ".join(read_r_object(FILES / "seurat5.rds").notes)
    assert "Layer 'counts' is the object's 'RNA/counts'." in notes
    assert "'SCT/counts'" in notes
    assert "is the object's 'RNA/data'" in " ".join(read_r_object(FILES / "seurat4_counts_in_data.rds").notes)
    assert "Read 'cells', a Seurat object." in read_r_object(FILES / "workspace.RData").notes


@pytest.mark.parametrize("file", ["seurat5_merged.rds", "seurat4_list.rds"])
def test_parts_with_different_genes_are_joined_by_name(file):
    expected = TRUTH.copy()
    expected.iloc[:30, 48:] = 0
    expected.iloc[30:, :2] = 0
    found = counts_in(file)
    assert found.shape == expected.shape
    assert_same(found[expected.columns], expected)
    contents = read_r_object(FILES / file)
    with open_counts(FILES / file) as counts:
        assert set(counts.genes[list(counts.unlisted)]) == set(TRUTH.columns[[0, 1, 48, 49]])
        assert counts.is_gene.sum() == 46
        assert "Left out 4 genes that not every part" in " ".join(counts.notes)
    assert list(contents.obs["donor"]) == [f"D{donor}" for donor in DONORS]


def test_a_list_says_which_object_a_cell_came_from():
    assert list(read_r_object(FILES / "seurat4_list.rds").obs["list_name"]) == ["a"] * 30 + ["b"] * 50


def test_a_barcode_that_two_objects_share_by_chance_is_two_cells():
    names = [*(f"1_cell{n}" for n in range(1, 31)), "2_cell1", *(f"2_cell{n}" for n in range(32, 81))]
    assert_same(counts_in("seurat4_list_shared_name.rds"), TRUTH.set_axis(names))


@pytest.mark.parametrize("file", ["seurat4_labels_reordered.rds", "seurat4_labels_merged.rds"])
def test_labels_in_another_order_stay_with_their_cells(file):
    assert_same(counts_in(file).loc[TRUTH.index], TRUTH)
    assert list(read_r_object(FILES / file).obs.loc[TRUTH.index, "donor"]) == [f"D{d}" for d in DONORS]


@pytest.mark.parametrize("file", ["seurat3.rds", "seurat4.rds", "seurat5.rds", "sce.rds"])
def test_labels_keep_their_values_and_gaps(file):
    contents = read_r_object(FILES / file)
    obs = contents.obs
    assert values(obs["condition"]) == ["case" if donor > 4 else "control" for donor in DONORS]
    assert values(obs["type"]) == ["γδ T"] * 20 + ["Müller"] * 20 + [None] * 20 + ["NA"] * 20
    assert values(obs["site"]) == ["Zürich", "東京", None, "NA"] * 20
    assert values(obs["treated"]) == [True, False, None, True] * 20
    assert values(obs["age"]) == [None, *range(31, 38)] * 10
    assert values(obs["weight"]) == [None, *np.arange(1.5, 8)] * 10
    assert values(obs["countdown"]) == list(range(80, 0, -1))
    assert values(obs["run"]) == [None, "100000", *"123456"] * 10
    assert values(obs["day"])[:4] == [None, "2024-02-28", "2024-02-29", "2024-03-01"]
    assert [obs[name].dtype.kind for name in ("treated", "age", "weight")] == ["b", "i", "f"]
    if file != "sce.rds":
        assert values(obs["ident"]) == [f"D{donor}" for donor in DONORS]
    [places] = contents.maps().values()
    np.testing.assert_array_equal(places, np.arange(1, 81)[:, None] * [0.5, -1])


def test_bioconductor_columns_are_flattened():
    contents = read_r_object(FILES / "sce.rds")
    obs = contents.obs
    assert values(obs["qc.sum"]) == list(TRUTH.sum(axis=1))
    assert values(obs["qc.flags.low"]) == list(DONORS == 1)
    assert values(obs["lane"]) == ["L1"] * 30 + ["L2"] * 50
    assert values(obs["pair.y"]) == list(range(81, 161))
    assert values(obs["grade"]) == ["low", "high", None, "low"] * 20
    assert values(obs["sorted"]) == list(np.arange(1.5, 81))
    assert set(obs["when"]) == {"2024-02-28T10:30:00"}
    assert "Left out the cells' 'clones'" in " ".join(contents.notes)


@pytest.mark.parametrize("file", ["sce.rds", "sce_ranges.rds", "sce_10x.rds"])
def test_genes_have_their_symbols_and_ids(file):
    names = gene_names(read_r_object(FILES / file).read_var("counts"))
    assert (names.symbols, names.ids) == (tuple(TRUTH.columns), IDS)


def test_feature_types_are_passed_on():
    var = read_r_object(FILES / "sce_10x.rds").read_var("counts")
    assert list(var["feature_types"]) == ["Gene Expression"] * 48 + ["Antibody Capture"] * 2


def test_cells_and_genes_without_names_are_numbered():
    expected = pd.DataFrame(TRUTH.to_numpy(), map(str, range(1, 81)), map(str, range(1, 51)))
    assert_same(counts_in("sce_unnamed.rds"), expected)


def test_a_missing_count_stays_missing():
    assert np.argwhere(counts_in("dense_na.rds").isna()).tolist() == [[2, 1]]


def test_a_file_compressed_twice_is_read(tmp_path):
    (tmp_path / "cells.rds").write_bytes(gzip.compress((FILES / "seurat5_split.rds").read_bytes()))
    assert_same(counts_in(tmp_path / "cells.rds"), TRUTH)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("seurat4_no_counts.rds", "'RNA/data' is log-transformed.*'ADT/counts'"),
        ("sce_no_counts.rds", "'logcounts' is log-transformed.*'tags/counts'"),
        ("seurat4_sct_only.rds", "no assay of raw RNA counts.*--layer.*'SCT/counts'"),
        ("seurat5_bpcells.rds", "BPCells.*dgCMatrix"),
        ("sce_hdf5.rds", "HDF5Matrix.*dgCMatrix"),
        ("seurat4_labels_unnamed.rds", "meta.data .* do not match its cells"),
        ("seurat4_versions.rds", "'all', 'filtered' in the list share most of their cell names"),
        ("seurat4_list_unlike.rds", "few genes in common"),
        ("two.rda", "'first', 'second'.*saveRDS"),
        ("labels.rds", "holds no Seurat object.*'data.frame'"),
        ("unnamed.rds", "does not name its genes"),
        ("ascii.rds", "not in the format.*saveRDS"),
        ("counts.csv", "not in the format.*saveRDS"),
    ],
)
def test_what_cannot_be_used_names_the_way_out(file, message):
    with pytest.raises(InputError, match=message):
        counts_in(file)


@pytest.mark.parametrize(
    "file", ["sparse.rds", "dense.rds", "seurat4_integrated.rds", "seurat4_sct_only.rds"]
)
def test_a_file_that_is_cut_off_or_empty_is_refused(file, tmp_path):
    whole = (FILES / file).read_bytes()
    for size in (0, 1, 9, 40, len(whole) // 2, len(whole) - 2):
        (tmp_path / file).write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"(?i)save"):
            read_r_object(tmp_path / file)


def test_de_gives_the_result_of_the_same_cells_in_anndata(command):
    options = (
        "--donor donor --condition condition --control control --method pseudobulk --no-checks --no-report"
    )
    finished = command("de", FILES / "seurat5.rds", *options.split(), "-o", "out")
    assert finished.status == 0, finished.err
    assert "RNA/counts" in finished.err
    obs = {"donor": [f"D{donor}" for donor in DONORS], "condition": np.where(DONORS > 4, "case", "control")}
    cells = ad.AnnData(TRUTH.astype(np.float32), obs=pd.DataFrame(obs, index=TRUTH.index))
    expected = gw.differential_expression(
        cells, donor="donor", condition="condition", control="control", method="pseudobulk", checks=False
    )
    found = gw.load("out").genes
    pd.testing.assert_frame_equal(found, expected.genes)
    assert set(found["gene"][found["padj"] < 0.01]) == {"Gene1", "Gene2", "Gene3"}


@pytest.mark.parametrize(
    ("file", "name"), [("seurat5.rds", "cells.RDS.gz"), ("workspace.RData", "cells.RData.gz")]
)
def test_a_file_that_an_archive_gzipped_again_is_read_by_its_name(file, name, tmp_path):
    (tmp_path / name).write_bytes(gzip.compress((FILES / file).read_bytes()))
    assert gw.inspect(tmp_path / name).summary == gw.inspect(FILES / file).summary


@pytest.mark.parametrize(("layer", "shown"), [(None, "counts"), ("RNA/counts", "RNA/counts")])
def test_inspect_lists_the_default_once_and_keeps_no_other_matrix(layer, shown, monkeypatch):
    opened, held, read = [], [], experiment.read_pieces

    def watched(*arguments):
        held.append(sum(matrix() is not None for matrix in opened))
        opened.append(weakref.ref(matrix := read(*arguments)))
        return matrix

    monkeypatch.setattr(experiment, "read_pieces", watched)
    names = gw.inspect(FILES / "seurat4_integrated.rds", layer=layer).matrices["matrix"].tolist()
    assert [name for name in names if name in ("counts", "RNA/counts")] == [shown] == names[:1]
    assert len(opened) == len(names) > 2
    assert max(held) == 1
