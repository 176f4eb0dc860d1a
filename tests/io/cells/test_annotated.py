import anndata as ad
import h5py
import numpy as np
import pytest
from scipy import sparse
from support import analyse, assert_identical, assert_same, cohort, refusal, said, with_matrix, write

from genewinnow.io.cells import stored as reader


def untidy(matrix):
    """Each count split in two and followed by a stored zero, with the genes in falling order."""
    backwards = matrix[:, ::-1].sorted_indices()
    halves = backwards.data // 2
    data = np.column_stack([halves, backwards.data - halves, 0 * halves]).ravel()
    genes = matrix.shape[1] - 1 - backwards.indices
    indices = np.column_stack([genes, genes, 0 * genes]).ravel()
    return sparse.csr_matrix((data, indices, 3 * backwards.indptr), matrix.shape)


FORMS = {
    "dense": lambda matrix: matrix.toarray(),
    "dense by columns": lambda matrix: matrix.toarray(order="F").astype(float),
    "csc": sparse.csc_matrix,
    "csr array": sparse.csr_array,
    "uint16": lambda matrix: matrix.astype(np.uint16),
    "float32": lambda matrix: matrix.astype(np.float32),
    "untidy": untidy,
}


@pytest.mark.parametrize("form", FORMS)
def test_storage_does_not_matter(form, clean):
    assert_identical(analyse(with_matrix(cohort(), FORMS[form](cohort().X))), clean)


@pytest.mark.parametrize("form", ["dense", "csc", "untidy"])
def test_nor_does_it_on_disk(form, clean, tmp_path, monkeypatch):
    path = write(with_matrix(cohort(), FORMS[form](cohort().X)), tmp_path / "cells.h5ad", compression="gzip")
    assert_identical(analyse(path), clean)
    monkeypatch.setattr(reader, "MOST_VALUES_IN_MEMORY", 0)
    assert_identical(analyse(str(path)), clean)
    backed = ad.read_h5ad(path, backed="r")
    assert_identical(analyse(backed), clean)
    backed.file.close()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_sums_of_uint8_do_not_overflow(container):
    counts = np.minimum(cohort().X.toarray(), 255)
    result = analyse(with_matrix(cohort(), container(counts.astype(np.uint8))))
    np.testing.assert_array_equal(result.donor_counts().sum(axis=1), counts.sum(axis=0))


def test_a_view_gives_what_its_copy_gives_and_stays_a_view():
    view = cohort()[np.arange(250) % 5 > 0, 10:]
    assert_identical(analyse(view), analyse(view.copy()))
    assert view.is_view


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("value", "word"), [(-2, "negative"), (np.nan, "missing"), (np.inf, "infinite")])
def test_the_first_bad_value_is_named(container, value, word):
    counts = cohort().X.toarray().astype(float)
    counts[[17, 17, 200], [42, 90, 3]] = value
    assert f"gene 'GENE0042' in cell 'cell17' is {word}" in refusal(with_matrix(cohort(), container(counts)))


@pytest.mark.parametrize("method", ["esvd", "published", "pseudobulk"])
def test_empty_cells_and_genes(method):
    cells = cohort()
    counts = cells.X.toarray()
    counts[:, :2] = 5
    counts[cells.obs["condition"] == "control", 0] = counts[:, 1] = counts[[3, 99]] = 0
    result = analyse(with_matrix(cells, counts), method=method)
    assert "Dropped 2 cells with no counts" in said(result)
    assert result.summary["n_cells"].item() == 248
    one_sided, absent = result.genes.iloc[0], result.genes.iloc[1]
    assert 2 < one_sided["log2fc"] < np.inf
    assert 0 <= one_sided["pvalue"] < 0.05
    assert absent["status"] == "no counts"
    assert np.isnan(absent["pvalue"])


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_repeated_names_can_be_traced(clean):
    cells = cohort()
    cells.var_names, cells.obs_names = ["A", "B"] * 100, ["AAAC"] * 250
    result = analyse(cells)
    assert_same(result, clean)
    assert result.genes["gene_index"].tolist() == list(range(200))
    assert result.genes["gene"].tolist() == ["A", "B"] * 100
    assert "gene_index" in said(result)


def test_antibodies_are_left_out_and_said():
    cells = cohort()
    cells.var["feature_types"] = ["Gene Expression"] * 195 + ["Antibody Capture"] * 5
    result = analyse(cells)
    assert "Left out 5 features of type 'Antibody Capture'" in said(result)
    assert set(result.genes["status"][195:]) == {"not a gene"}
    np.testing.assert_allclose(result.genes["pvalue"][:195], analyse(cells[:, :195]).genes["pvalue"])


@pytest.mark.parametrize("content", [b"", b"gene,cell\n1,2\n", None], ids=["empty", "text", "cut off"])
def test_a_broken_file_is_refused(content, tmp_path):
    path = write(cohort(), tmp_path / "cells.h5ad")
    path.write_bytes(path.read_bytes()[:20_000] if content is None else content)
    assert "cannot be opened as .h5ad" in refusal(path)


def test_other_things_than_cells_are_refused(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["matrix/data"] = [1, 2]
    assert "not an AnnData" in refusal(tmp_path / "other.h5")
    assert "There is no file" in refusal(tmp_path / "absent.h5ad")
    assert "not DataFrame" in refusal(cohort().to_df())
    assert "no cells" in refusal(cohort()[:0])
    assert "there is no matrix" in refusal(ad.AnnData(obs=cohort().obs))
    assert "only zeros" in refusal(with_matrix(cohort(), 0 * cohort().X))
