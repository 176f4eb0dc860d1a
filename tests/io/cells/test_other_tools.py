"""The files and folders of other tools, and stores that have lost a chunk."""

from pathlib import Path

import anndata as ad
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
import zarr
import zstandard
from cell_files import gene_ids, write_folder, write_h5
from scipy import sparse
from scipy.io import mmwrite
from support import analyse, assert_same, cohort, log_normalised, refusal, said, with_matrix, write

import genewinnow as gw
from genewinnow.counts.blocks import read_rows
from genewinnow.io.cells import open_counts
from genewinnow.io.cells.r_objects import parser
from genewinnow.io.sources import gunzip

R_FILES = Path(__file__).parent / "r_files"


def as_table(source, **options):
    with open_counts(source, **options) as counts:
        values = read_rows(counts.matrix, 0, len(counts.obs)).toarray()
        return pd.DataFrame(values, counts.obs.index, counts.genes)


def assert_holds(source, expected, **options):
    found = as_table(source, **options)
    assert (list(found.index), list(found.columns)) == (list(expected.index), list(expected.columns))
    np.testing.assert_array_equal(found, expected)


def write_lines(path, names):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{name}\n" for name in names))


def packed_with(compression):
    def write_packed(cells, at):
        with h5py.File(write(cells, at / "a.h5ad"), "a") as file:
            for key in ("X/data", "X/indices", "obs/donor/codes"):
                values, attributes = file[key][:], dict(file[key].attrs)
                del file[key]
                file.create_dataset(key, data=values, **compression).attrs.update(attributes)
        return at / "a.h5ad"

    return write_packed


def h5mu(cells, at, names=("rna", "prot")):
    with h5py.File(at / "a.h5mu", "w") as file:
        rna = ad.AnnData(cells.X, cells.obs[["donor"]], cells.var[[]])
        shared = cells.obs[["condition"]].assign(**{"rna:donor": cells.obs["donor"]})[::-1]
        parts = {names[0]: rna, names[1]: rna[:50, :5].copy()}
        for key, element in {"mod": parts, "obs": shared, "var": cells.var[[]]}.items():
            ad.io.write_elem(file, key, element)
    return at / "a.h5mu"


def loom(cells, at):
    with h5py.File(at / "a.loom", "w") as file:
        file["matrix"] = cells.X.T.toarray()
        file["layers/spliced"] = cells.X.T.toarray() // 2
        file["row_attrs/Gene"] = np.array(list(cells.var_names), "S")
        for name, values in {"CellID": cells.obs_names, **cells.obs[["donor", "condition"]]}.items():
            file[f"col_attrs/{name}"] = np.array(list(values), "S")
    return at / "a.loom"


def kb(cells, at, matrices=("",)):
    for name, some in {"counts_unfiltered": cells[:9], "counts_filtered": cells}.items():
        write_lines(at / name / "cells_x_genes.barcodes.txt", some.obs_names)
        write_lines(at / name / "cells_x_genes.genes.txt", gene_ids(some))
        write_lines(at / name / "cells_x_genes.genes.names.txt", some.var_names)
        for times, kind in enumerate(matrices, start=1):
            mmwrite(at / name / f"cells_x_genes{kind}.mtx", some.X * times)
    return at


def alevin(cells, at, marks=("",)):
    folder = at / "af_quant" / "alevin"
    write_lines(folder / "quants_mat_rows.txt", cells.obs_names)
    write_lines(folder / "quants_mat_cols.txt", [name + mark for mark in marks for name in cells.var_names])
    counts = cells.X.toarray()
    parts = [(counts + shift) // len(marks) for shift in range(len(marks))]
    mmwrite(folder / "quants_mat.mtx", sparse.coo_matrix(np.hstack(parts)))
    return at


def multi(cells, at, sample="A"):
    folder = at / "outs" / "per_sample_outs" / sample / "count"
    write_h5(cells, folder / "sample_filtered_feature_bc_matrix.h5")
    return at


def starsolo(cells, at, feature="Gene"):
    write_folder(cells[:9], at / "A_Solo.out" / feature / "raw", suffix="")
    write_folder(cells, at / "A_Solo.out" / feature / "filtered", suffix="")
    (at / "A_Solo.out" / "SJ").mkdir(exist_ok=True)
    return at


LABELLED = {
    "zstd": packed_with(hdf5plugin.Zstd()),
    "Blosc": packed_with(hdf5plugin.Blosc()),
    "h5mu": h5mu,
    "Loom": loom,
}
BARE = {
    "kb-python": kb,
    "kb-python with introns": lambda cells, at: kb(cells, at, (".total", ".mature", ".nascent")),
    "alevin-fry": alevin,
    "alevin-fry in USA mode": lambda cells, at: alevin(cells, at, ("", "-U", "-A")),
    "cellranger multi": multi,
    "STARsolo": starsolo,
    "Xenium": lambda cells, at: write_h5(cells, at / "cell_feature_matrix.h5").parent,
}


@pytest.mark.parametrize("form", LABELLED)
def test_files_with_labels_give_the_same_result(form, tmp_path, clean):
    assert_same(analyse(LABELLED[form](cohort(), tmp_path)), clean)


@pytest.mark.parametrize("form", BARE)
def test_a_tools_top_folder_gives_its_cells(form, tmp_path):
    square = cohort()[:200]
    assert_holds(BARE[form](square, tmp_path), square.to_df())


def test_the_samples_of_a_multi_run_are_files(tmp_path, clean):
    cells = cohort()
    for donor in cells.obs["donor"].unique():
        multi(cells[cells.obs["donor"] == donor], tmp_path, donor)
    sheet = cells.obs[["donor", "condition"]].drop_duplicates().reset_index(drop=True)
    assert_same(analyse(tmp_path, metadata=sheet), clean)
    assert "10 files" in str(gw.inspect(tmp_path / "outs"))


def test_choices_are_left_to_the_user(tmp_path):
    cells = cohort()
    starsolo(cells[:30], starsolo(cells, tmp_path), "GeneFull")
    assert "several matrices: 'Gene', 'GeneFull'" in refusal(tmp_path)
    assert_holds(tmp_path / "A_Solo.out" / "Gene", cells.to_df())
    assert "modalities 'one', 'two'" in refusal(h5mu(cells, tmp_path, ("one", "two")))


@pytest.mark.parametrize(
    ("name", "words"), [("a.qs", "R's qs"), ("a.h5seurat", "saveRDS"), ("a.parquet", "to_csv")]
)
def test_other_formats_are_named(name, words, tmp_path):
    (tmp_path / name).write_bytes(b"\0")
    assert words in refusal(tmp_path / name)


@pytest.mark.parametrize("file", ["seurat5_split.rds", "eset.Robj"])
def test_r_files_packed_with_zstd(file, tmp_path, monkeypatch):
    monkeypatch.setattr(parser, "_MOST_VALUES_HELD", 40)
    with gunzip(R_FILES / file) as stream:
        packed = zstandard.compress(stream.read())
    (tmp_path / file).write_bytes(packed)
    assert_holds(tmp_path / file, pd.read_csv(R_FILES / "counts.csv", index_col=0).T)
    (tmp_path / file).write_bytes(packed[: len(packed) // 2])
    assert file in refusal(tmp_path / file)


def test_an_expression_set_keeps_its_labels():
    with open_counts(R_FILES / "eset.rds") as counts:
        assert list(counts.obs["donor"][:9]) == list("123456781")
        assert counts.var["gene_ids"].iloc[0] == "ENSG00000000001"


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [("chr1:{0}000-{0}500", "Peaks"), ("CD{}_TotalSeqB", "Antibody Capture"), ("{}_s_at", "Probes")],
)
def test_features_that_are_no_genes_are_named(pattern, kind):
    cells = cohort()
    names = [pattern.format(number + 1) for number in range(cells.n_vars)]
    cells.var_names = names
    assert f"The features are '{kind}'" in said(analyse(cells))
    cells.var_names = [*cohort().var_names[:150], *names[150:]]
    assert f"Left out 50 features of type '{kind}'" in said(analyse(cells))


@pytest.mark.parametrize("scaled", [False, True])
def test_a_layer_is_chosen_only_if_x_came_from_it(scaled, clean):
    counts = cohort().X
    logged = log_normalised(counts).toarray()
    cells = with_matrix(
        cohort(), (logged - logged.mean(axis=0)) / (logged.std(axis=0) + 0.1) if scaled else logged
    )
    cells.layers["spliced"] = np.random.default_rng(0).binomial(counts.toarray().astype(int), 0.7)
    assert "pass --layer spliced" in refusal(cells)
    assert analyse(cells, layer="spliced").census.matrix_name == "spliced"
    cells.layers = {"molecules": counts}
    assert_same(analyse(cells), clean)


def test_estimated_reads_are_taken_by_name(clean):
    cells = cohort()
    cells.X = cells.X.astype("f4")
    cells.X.data = np.random.default_rng(0).gamma(20 * cells.X.data, 15).astype("f4")
    assert "pass --layer X" in refusal(cells)
    assert analyse(cells, layer="X").genes["log2fc"].corr(clean.genes["log2fc"]) > 0.9


def chunked(cells, path, version, length=32):
    """A store in small chunks, of which those of zeros are omitted."""
    root = zarr.open_group(path, mode="w", zarr_format=version)
    is_dense = isinstance(cells.X, np.ndarray)
    ad.io.write_elem(root, "X", cells.X, dataset_kwargs={"chunks": (60, 50) if is_dense else (9000,)})
    unsharded = {"shards": None} if version == 3 else {}
    ad.io.write_elem(root, "obs", cells.obs, dataset_kwargs={"chunks": (length,), **unsharded})
    ad.io.write_elem(root, "var", cells.var[[]])
    return path


def lose(store, key, number):
    chunks = sorted(path for path in (store / key).rglob("[0-9]*") if path.is_file())
    chunks[number].unlink()
    (store / key / ".DS_Store").write_bytes(b"\0")
    return store


@pytest.mark.parametrize(
    ("key", "version"),
    [("X", 2), ("X", 3), ("X/data", 2), ("obs/condition/codes", 3), ("obs/donor/codes", 2), ("obs/depth", 2)],
)
def test_a_lost_chunk_is_refused(key, version, tmp_path, clean):
    cells = with_matrix(cohort(), cohort().X.toarray() if key == "X" else cohort().X)
    cells.obs = cells.obs[["donor", "condition"]].astype(str).astype("category")
    cells.obs = cells.obs.assign(depth=np.ravel(cells.X.sum(axis=1)), constant=0)
    store = chunked(cells, tmp_path / "a.zarr", version)
    assert_same(analyse(store), clean)
    assert "are missing" in refusal(lose(store, key, 1))


def test_true_zeros_are_no_lost_chunk(tmp_path):
    cells = with_matrix(cohort(), cohort().X.toarray())
    cells.X[:130, 90:] = 0  # genes that some samples lack
    cells.obs = cells.obs[["donor", "condition"]].assign(kind=pd.Categorical(["B"] * cells.n_obs, ["B", "T"]))
    store = chunked(cells, tmp_path / "a.zarr", 3)
    assert len([path for path in (store / "X" / "c").rglob("*") if path.is_file()]) < 5 * 4
    result = analyse(store)
    assert_same(result, analyse(cells))
    assert "no file of values for 'kind'" in said(result)
