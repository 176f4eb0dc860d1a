import gzip
import pickle
import shutil
import tracemalloc

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from cell_files import barcodes, gene_ids, write_folder, write_h5, write_old_h5ad, write_text
from scipy import sparse
from scipy.io import mmwrite
from support import analyse, assert_same, cohort, refusal, said, shared_file, with_matrix, write

import genewinnow as gw
from genewinnow.counts.blocks import read_rows
from genewinnow.io.cells import open_counts, stored
from genewinnow.io.profiles import sort_out


def write_zarr(cells, path, version):
    root = zarr.open_group(path, mode="w", zarr_format=version)
    for key, element in {
        "X": cells.X,
        "obs": cells.obs[[]],
        "var": cells.var[[]],
        "obsm": {**cells.obsm},
    }.items():
        ad.io.write_elem(root, key, element)
    return path


def in_a_run(cells, folder):
    write_folder(cells[:9], folder / "outs" / "raw_feature_bc_matrix")
    write_folder(cells, folder / "outs" / "filtered_feature_bc_matrix")
    return folder


def among_others(cells, folder):
    write_folder(cells[:9], folder, prefix="GSM10_A_2_")
    return write_folder(cells, folder, prefix="GSM11_A_") / "GSM11_A_matrix.mtx.gz"


WRITERS = {
    "old h5ad": lambda cells, at: write_old_h5ad(cells, at / "a.h5ad", "csr"),
    "old h5ad by genes": lambda cells, at: write_old_h5ad(cells, at / "a.h5ad", "csc"),
    "zarr 2": lambda cells, at: write_zarr(cells, at / "a.zarr", 2),
    "zarr 3": lambda cells, at: write_zarr(cells, at / "a.zarr", 3),
    "folder 3": write_folder,
    "folder 2": lambda cells, at: write_folder(cells, at, 2, suffix=""),
    "run": in_a_run,
    "run 2": lambda cells, at: write_folder(cells, at / "filtered_gene_bc_matrices" / "hg19", 2).parents[1],
    "from GEO": among_others,
    "h5 3": lambda cells, at: write_h5(cells, at / "a.h5"),
    "h5 2": lambda cells, at: write_h5(cells, at / "a.h5", 2),
    "genes by cells": lambda cells, at: write_text(cells, at / "a.tsv.gz"),
    "cells by genes": lambda cells, at: write_text(cells, at / "a.csv", by_genes=False),
    "from R": lambda cells, at: write_text(cells, at / "a.txt", sep=" ", quoting=2, index_label=False),
    "quoted": lambda cells, at: write_text(cells, at / "a.csv", quoting=1),
    "from a spreadsheet": lambda cells, at: write_text(
        with_matrix(cells, cells.X.astype(float)),
        at / "a.csv",
        sep=";",
        decimal=",",
        encoding="utf-8-sig",
        lineterminator="\r\n",
    ),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*zarr (v|format )")


def opened(source, **options):
    with open_counts(source, **options) as counts:
        return counts, read_rows(counts.matrix, 0, len(counts.obs)).toarray()


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_gives_the_same_result(form, tmp_path, clean):
    result = analyse(WRITERS[form](cohort(), tmp_path), metadata=None if "h5ad" in form else cohort().obs)
    assert_same(result, clean)
    assert result.genes["gene"].tolist() == list(cohort().var_names)


@pytest.mark.parametrize("form", ["old h5ad", "zarr 2", "zarr 3", "h5 3", "backed"])
def test_large_matrices_can_be_read_by_another_process(form, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "MOST_VALUES_IN_MEMORY", 0)
    backed = {"backed": lambda cells, at: ad.read_h5ad(write(cells, at / "a.h5ad"), backed="r")}
    counts, _ = opened((WRITERS | backed)[form](cohort(), tmp_path))
    assert counts.matrix.is_stored
    assert (pickle.loads(pickle.dumps(counts.matrix))[7:90] != cohort().X[7:90]).nnz == 0


@pytest.mark.parametrize("form", ["old h5ad", "zarr 3"])
def test_maps_come_along(form, tmp_path):
    cells = cohort()
    cells.obsm.update(X_pca=np.ones((250, 5)), X_umap=np.ones((250, 2)))
    maps = opened(WRITERS[form](cells, tmp_path))[0].maps()
    assert {name: places.sum() for name, places in maps.items()} == {"X_umap": 500}


@pytest.mark.parametrize("form", ["folder 3", "h5 3"])
def test_ids_and_feature_types_are_kept(form, tmp_path):
    cells = cohort()
    cells.var["feature_types"] = ["Gene Expression"] * 197 + ["Antibody Capture"] * 3
    counts, _ = opened(WRITERS[form](cells, tmp_path))
    assert counts.var["gene_ids"].tolist() == gene_ids(cells)
    assert counts.is_gene.tolist() == [True] * 197 + [False] * 3


def test_cell_rangers_own_folder_and_h5_agree():
    (one, values), (other, same) = (opened(shared_file(f"cells/tenx_v3_chr21{end}")) for end in ("", ".h5"))
    assert values.shape == (1107, 507)
    np.testing.assert_array_equal(values, same)
    pd.testing.assert_frame_equal(one.var, other.var.drop(columns="genome"))
    assert one.obs.index.equals(other.obs.index)


def test_lists_with_headers_and_a_matrix_of_cells_by_genes(tmp_path):
    cells = cohort()
    write_folder(ad.AnnData(cells.X.T, var=pd.DataFrame(index=[f"GENE{n}" for n in range(250)])), tmp_path)
    (tmp_path / "barcodes.tsv.gz").unlink(), (tmp_path / "features.tsv.gz").unlink()
    cells.obs[["donor"]].to_csv(tmp_path / "barcodes.csv")
    pd.Series(cells.var_names, name="x").to_csv(tmp_path / "genes.csv")
    counts, values = opened(tmp_path)
    np.testing.assert_array_equal(values, cells.X.toarray())
    assert (counts.genes[3], counts.obs["donor"].iloc[-1]) == ("GENE0003", "donor10")


def with_droplets(ambient):
    cells = cohort()
    empty = sparse.csr_matrix(np.random.default_rng(0).poisson(ambient, (1500, 200)))
    order = np.argsort(np.r_[np.arange(250) * 6 + 0.5, np.arange(1500)])
    droplets = ad.AnnData(sparse.vstack([cells.X, empty], "csr")[order], var=cells.var)
    droplets.obs_names = barcodes(1750)
    return droplets, cells.obs.set_axis(droplets.obs_names[order < 250])


@pytest.mark.parametrize("form", ["folder 3", "h5 3"])
def test_unfiltered_droplets_pass_only_with_a_list_of_the_cells(form, tmp_path, clean):
    droplets, labels = with_droplets(0.01)
    path = WRITERS[form](droplets, tmp_path)
    assert "unfiltered matrix of droplets: half of its 1,750 barcodes" in refusal(path)
    result = analyse(path, metadata=labels)
    assert_same(result, clean)
    assert "Left out 1,500 barcodes that the metadata table does not list" in said(result)


def test_the_table_that_chose_the_cells_serves_a_retest(tmp_path):
    droplets, labels = with_droplets(0.01)
    path = write_h5(droplets, tmp_path / "raw.h5")
    again = analyse(path, metadata=labels, method="published", k=2).retest(path, metadata=labels, cap=2)
    assert_same(again, analyse(cohort(), method="published", k=2).retest(cohort(), cap=2))


def test_barcodes_shared_by_chance_choose_no_cells(tmp_path):
    labels = cohort().obs.set_axis([*cohort().obs_names[:20], *(f"other{n}" for n in range(230))])
    with pytest.raises(gw.InputError, match="names the cells or donors"):
        opened(write_h5(cohort(), tmp_path / "a.h5"), metadata=labels)


def test_cellbenders_empty_droplets_are_left_out(tmp_path):
    path = write_h5(with_droplets(0)[0], tmp_path / "denoised.h5")
    with h5py.File(path, "a") as file:
        file["droplet_latents/cell_probability"] = np.ones(3)
    counts, values = opened(path)
    np.testing.assert_array_equal(values, cohort().X.toarray())
    assert "Left out 1,500 droplets that CellBender found empty." in counts.notes


EVIDENCE = {
    "barcodes": (barcodes(4), list("abcde")),
    "ids": (list("wxyz"), [f"ENSMUSG{n:011}" for n in range(5)]),
    "symbols": (list("wxyz"), ["Actb", "Rpl3", "mt-Co1", "d", "e"]),
    "metadata": (["w", "x", "y", "z"], list("abcde")),
}


@pytest.mark.parametrize("by_genes", [True, False])
@pytest.mark.parametrize("evidence", EVIDENCE)
def test_which_way_round_a_table_is(evidence, by_genes, tmp_path):
    names, genes = EVIDENCE[evidence]
    cells = ad.AnnData(pd.DataFrame(np.arange(20).reshape(4, 5), names, genes))
    metadata = pd.DataFrame({"id": names, "donor": "d"}) if evidence == "metadata" else None
    counts, values = opened(write_text(cells, tmp_path / "a.csv", by_genes), metadata=metadata)
    assert (list(counts.obs.index), list(counts.genes), values.tolist()) == (names, genes, cells.X.tolist())


@pytest.fixture
def as_file(tmp_path):
    def save(text):
        (tmp_path / "a.csv").write_text(text)
        return tmp_path / "a.csv"

    return save


def test_labels_annotation_and_totals_in_a_table_are_not_counts(as_file):
    counts, values = opened(as_file('cell,donor,A,age,B,kind\nx,007,1,34,2,"T, naive"\ny,7,0,51,4,B\n'))
    assert counts.obs.loc["x"].tolist() == ["007", "34", "T, naive"]
    assert values.tolist() == [[1, 2], [0, 4]]
    text = "My counts\n\ngene,Length,x,y,Total\n2-Sep,900,1,0,1\n\nB,1200,2,4,6\n__no_feature,0,9,9,18\n"
    counts, values = opened(as_file(text))
    assert (list(counts.genes), values.tolist()) == (["SEPT2", "B"], [[1, 2], [0, 4]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (",a,b\nx,1,2\ny,3,4\n", "Head its first column 'gene' or 'cell'"),
        ("", "No matrix of counts"),
        ("donor,sex\na,F\n", "No matrix of counts"),
        ("1,2,3\n4,5,6\n", "no header"),
        ("A,B,C\n1,2,3\n4,5,6\n", "have no names"),
        ("gene,a,b\nA,1,2\nB,3,4\nC,5", "row of 'C' has 2 fields"),
        ("gene,a,b\nA,1,2\nB,3,4\nC,5,6,7\n", "row of 'C' has 4 fields"),
        ("gene,a,b\nA,1,2\nB,NA,4\n", "row 'B' has 'NA' in column 'a'"),
        ("gene,a,b\nA,1,2\nB,nan,4\n", "row 'B' has 'nan' in column 'a'"),
        ('gene,a,b\nA,1,2\n"B\nC",3,4\n', "quote is not closed"),
        ("gene\ta\tb\n" + "A\t1\t2\n" * 300 + "B\t1.234\t4\n", "without thousands separators"),
        ("gene\ta\tb\n" + "A\t1\t2\n" * 300 + "B\t1,234\t4\n", "without thousands separators"),
        ("gene,a,b\nA,1,2\nB,,4\n", "row 'B' has '' in column 'a'"),
        ("gene,a,b\nA,1,2\nB,3,4\nC,5,", "row 'C' has '' in column 'b'"),
    ],
)
def test_a_table_that_makes_no_sense_is_refused(text, cause, as_file):
    assert cause in refusal(as_file(text))


@pytest.mark.parametrize("delimiter", ";\t,")
def test_decimal_commas_leave_names_as_they_are(delimiter, as_file):
    table = pd.DataFrame({"A.1": [1.5, 0], "B": [2, 0.25], "kind": ["T, v1.2", ""]}, ["x.1", "y"])
    counts, values = opened(as_file(table.to_csv(sep=delimiter, decimal=",", index_label="cell")))
    assert (list(counts.genes), counts.obs["kind"].to_dict()) == (["A.1", "B"], {"x.1": "T, v1.2", "y": ""})
    assert values.tolist() == [[1.5, 2], [0, 0.25]]


def test_a_tables_memory_follows_its_counts(as_file):
    row = ",0" * 3999 + ",1\n"
    path = as_file("gene," + ",".join(barcodes(4000)) + "\n" + "".join(f"g{n}{row}" for n in range(3000)))
    tracemalloc.start()
    with open_counts(path) as counts:
        peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts.matrix.nnz == 3000
    assert peak < 0.7 * 4 * 4000 * 3000


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("folder 3", "matrix.mtx.gz"),
        ("folder 3", "features.tsv.gz"),
        ("folder 2", "matrix.mtx"),
        ("folder 2", "barcodes.tsv"),
        ("h5 3", "a.h5"),
        ("genes by cells", "a.tsv.gz"),
        ("zarr 2", "a.zarr/X/data/0"),
        ("zarr 3", "a.zarr/X/indices/c/0"),
        ("zarr 3", "a.zarr/zarr.json"),
    ],
)
def test_a_cut_off_file_is_named(form, name, kept, tmp_path):
    path, part = WRITERS[form](cohort()[:30], tmp_path), tmp_path / name
    part.write_bytes(part.read_bytes()[: int(kept * part.stat().st_size)])
    with pytest.raises(gw.InputError, match=f"{tmp_path.name}|counts cannot be read"):
        opened(path)


@pytest.mark.parametrize(("version", "chunk"), [(2, "0"), (3, "c/0")])
def test_a_lost_chunk_is_not_read_as_zeros(version, chunk, tmp_path):
    path = write_zarr(cohort(), tmp_path / "a.zarr", version)
    (path / "X" / "data" / chunk).unlink()
    assert "chunks of 'X' are missing" in refusal(path)
    next(file for file in (path / "obs").rglob("0") if file.is_file()).unlink()
    assert "chunks of 'obs' are missing" in refusal(path)


def test_folders_and_files_that_hold_no_one_matrix(tmp_path):
    assert "holds no matrix.mtx" in refusal(tmp_path)
    matrix = among_others(cohort(), tmp_path)
    assert "several matrices: 'GSM10_A_2_matrix.mtx.gz', 'GSM11_A_matrix.mtx.gz'" in refusal(tmp_path)
    assert "only lists names" in refusal(tmp_path / "GSM11_A_barcodes.tsv.gz")
    (tmp_path / "GSM11_A_barcodes.tsv.gz").unlink()
    assert "needs one list of its barcodes" in refusal(matrix)
    assert "Unpack it first" in refusal(shutil.copy(matrix, tmp_path / "a.h5ad.gz"))
    assert "not of a format" in refusal(shutil.copy(matrix, tmp_path / "a.pdf"))
    (tmp_path / "a.csv").write_bytes(gzip.compress(b"gene,a\nA,1\n"))
    assert "cannot be read" in refusal(tmp_path / "a.csv")


def profiles(kind):
    rng = np.random.default_rng(0)
    n_genes = 5000 if kind == "deep cells" else 200
    mean = rng.lognormal(0, 1.5, (n_genes, 1)) * {"cells": 0.5, "bulk": 2000}.get(kind, 200)
    is_seen = rng.random((n_genes, 60)) < (0.3 if kind in ("deep cells", "markers") else 1)
    return pd.DataFrame(rng.poisson(mean * is_seen), [f"g{n}" for n in range(n_genes)]).add_prefix("B_")


@pytest.mark.parametrize("kind", ["cells", "deep cells", "bulk", "markers"])
def test_a_table_of_cells_is_told_from_sorted_profiles(kind, tmp_path):
    profiles(kind).to_csv(tmp_path / "a.csv", index_label="gene")
    assert sort_out(tmp_path / "a.csv", None)[0] == ("cells" not in kind)
    if kind == "cells":
        with pytest.raises(gw.InputError, match="holds single cells"):
            sort_out(profiles(kind), None)


@pytest.mark.parametrize("form", ["folder 3", "genes by cells", "cells by genes"])
def test_a_reference_may_have_any_format(form, tmp_path):
    cells, options = cohort(), {"cell_type": "condition", "donor": "donor", "genes": list(cohort().var_names)}
    bulk = cells.to_df().groupby(cells.obs["donor"].astype(str)).sum().T
    given = gw.deconvolve(bulk, [WRITERS[form](cells, tmp_path)], metadata=cells.obs, **options)
    pd.testing.assert_frame_equal(given.fractions, gw.deconvolve(bulk, cells, **options).fractions)


@pytest.mark.parametrize(
    ("columns", "header"),
    [
        (["symbol", "n_cells"], True),
        (["symbol", "is_variable", "id"], True),
        (["symbol", "id", "kind"], True),
        (["id", "n_cells", "symbol"], True),
        (["symbol", "kind"], False),
        (["symbol", "id"], False),
    ],
)
def test_a_list_of_features_is_read_by_what_its_columns_hold(columns, header, tmp_path):
    cells = cohort()
    write_folder(cells, tmp_path)
    var = pd.DataFrame({"symbol": cells.var_names, "id": gene_ids(cells), "kind": "Gene Expression"})
    var = var.assign(n_cells=range(200), is_variable=True)
    var[columns].to_csv(tmp_path / "features.tsv.gz", sep="\t", header=header, index=False)
    counts, _ = opened(tmp_path)
    assert list(counts.genes) == list(cells.var_names)
    assert list(counts.var.get("gene_ids", [])) == (list(var["id"]) if "id" in columns else [])


def test_a_folder_as_parse_writes_it(tmp_path, clean):
    cells = cohort()
    mmwrite(tmp_path / "count_matrix.mtx", cells.X)
    cells.obs.to_csv(tmp_path / "cell_metadata.csv", index_label="bc_wells")
    genes = pd.DataFrame({"gene_id": gene_ids(cells), "gene_name": cells.var_names, "genome": "hg38"})
    genes.to_csv(tmp_path / "all_genes.csv", index=False)
    assert_same(result := analyse(tmp_path), clean)
    assert list(result.genes["gene"]) == list(cells.var_names)


@pytest.mark.parametrize(
    "mark", [("feature_type", "Gene Expression"), ("Type", "Gene Expression"), ("feature_types", "GEX"), None]
)
def test_antibodies_are_left_out_however_they_are_marked(mark):
    cells = cohort()
    if mark:
        cells.var[mark[0]] = pd.Categorical([mark[1]] * 199 + ["ADT"])
    else:
        cells.var_names = [*cells.var_names[:-1], "CD4|CD4|AHS0032|pAbO"]
    result = analyse(cells)
    assert list(result.genes["status"] == "not a gene") == [False] * 199 + [True]
    assert "Left out 1 feature of type" in said(result)


def test_measurements_of_cells_in_a_table_are_not_genes(tmp_path, clean):
    cells = cohort()
    genes = ["Bmi1", "ct", "run", "Stim", "PID1", "IDS", "Ids", *cells.var_names[7:]]
    labels = cells.obs[["donor"]].assign(
        disease=1 * (cells.obs["condition"] == "case"), BMI=24.5, library_size=9000, doublet_score=0.1
    )
    table = pd.concat([labels, cells.to_df().set_axis(genes, axis=1)], axis=1).set_axis(barcodes(250))
    table.to_csv(tmp_path / "a.csv")
    result = analyse(tmp_path / "a.csv", condition="disease", control=0)
    assert_same(result, clean)
    assert list(result.genes["gene"]) == genes
    assert "'BMI', 'library_size'" in said(result)


def test_cells_named_after_their_group_stay_cells(as_file):
    counts, _ = opened(as_file("gene,a,b,c,treated_d\nA,1,2,3,4\nB,0,1,2,1\n"))
    assert list(counts.obs.index) == ["a", "b", "c", "treated_d"]


def test_a_table_of_cells_may_start_with_a_label(tmp_path, clean):
    cells = cohort()
    pd.concat([cells.obs[["donor", "condition"]], cells.to_df()], axis=1).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert_same(analyse(tmp_path / "a.csv"), clean)


def test_barcodes_that_r_has_respelt_are_shown_beside_the_tables(tmp_path):
    cells = cohort()
    labels = cells.obs.set_axis(barcodes(250))
    cells.to_df().set_axis([name.replace("-", ".") for name in labels.index]).to_csv(tmp_path / "a.csv")
    message = refusal(tmp_path / "a.csv", metadata=labels)
    assert labels.index[0] in message
    assert ".1'" in message
