import json
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import (
    NUMBERS,
    analyse,
    assert_identical,
    cohort,
    contents,
    log_normalised,
    typed_cohort,
    with_matrix,
)

import genewinnow as gw
from genewinnow.de import prepare
from genewinnow.results import base as storing

METHODS = ["esvd", "published", "pseudobulk"]
ODD_GENES = ["NA", "007", "=1+1", "a\tb", "Größe", "None", "1e5", 'say "x"']
SETS = {"some/set": [f"GENE{number:04d}" for number in range(20, 40)]}


def odd_cells():
    cells = typed_cohort(("CD4+ T/NK", "CD4+ T_NK", "rare"))
    cells.var = pd.DataFrame(index=[*ODD_GENES, *cells.var_names[len(ODD_GENES) :]])
    cells.obs["donor"] = cells.obs["donor"].replace({"donor01": "NA", "donor02": "007"})
    return cells[(cells.obs["cell_type"] != "rare") | (cells.obs["condition"] == "case")].copy()


def run(method, **options):
    usual = {"cell_type": "cell_type", "covariates": "sex", "checks": True, "shuffles": 2, "gene_sets": SETS}
    return analyse(odd_cells(), method=method, **usual | options)


full_result = cache(run)


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_result_is_the_saved_one(method, tmp_path):
    result = full_result(method)
    result.save(tmp_path / "out", report=False)
    loaded = gw.load(tmp_path / "out")
    assert_identical(loaded, result)
    assert (loaded.question, loaded.settings, str(loaded)) == (result.question, result.settings, str(result))
    assert loaded.genes["gene"][: len(ODD_GENES)].tolist() == ODD_GENES
    assert_identical(loaded.retest(), result)
    with np.load(tmp_path / "out" / "model.npz", allow_pickle=False) as arrays:
        assert not any(array.dtype.hasobject for array in arrays.values())


def test_the_folder_holds_the_table_and_the_record(tmp_path):
    result = full_result("esvd")
    result.save(tmp_path / "new" / "out", report=False)
    genes = pd.read_csv(tmp_path / "new" / "out" / "genes.tsv", sep="\t")
    promised = "gene symbol cell_type contrast mean_count log2fc log2fc_se ci_low ci_high statistic pvalue"
    promised += " padj status"
    assert list(genes.columns[:13]) == promised.split()
    np.testing.assert_allclose(genes[NUMBERS], result.genes[NUMBERS], 1e-9)
    record = json.loads((tmp_path / "new" / "out" / "run.json").read_text())
    assert (record["format_version"], record["settings"]["covariates"]) == (2, ["sex"])
    assert record["input"]["fingerprint"] == result.census.fingerprint
    assert record["versions"]["numpy"] == np.__version__
    assert [test["cell_type"] for test in record["dropped"]["tests"]] == ["rare"]
    assert len(record["dropped"]["donors"]) == 5


def test_infinite_and_numpy_settings_can_be_saved(tmp_path):
    posterior = gw.PosteriorSettings(cap=np.inf, max_expression=np.inf)
    result = analyse(
        cohort(), posterior=posterior, seed=np.int64(3), fdr=np.float32(0.25), unpaired=np.False_
    )
    result.save(tmp_path, report=False)
    assert gw.load(tmp_path).settings == result.settings


def test_exported_counts_are_the_donors_sums(clean, tmp_path):
    clean.save(tmp_path, report=False, counts=True)
    counts = pd.read_csv(tmp_path / "donor_counts.tsv", sep="\t", index_col="gene")
    donors = pd.read_csv(tmp_path / "donors.tsv", sep="\t", index_col="id")
    expected = cohort().to_df().groupby(cohort().obs["donor"]).sum().T
    pd.testing.assert_frame_equal(
        counts.rename(columns=donors["donor"]),
        expected,
        check_names=False,
        check_dtype=False,
        check_index_type=False,
        check_column_type=False,
    )


class TestOverwriting:
    @pytest.fixture
    def folder(self, clean, tmp_path):
        clean.save(tmp_path / "out", report=False, counts=True)
        return tmp_path / "out"

    def test_a_result_is_replaced_only_on_request_and_then_wholly(self, clean, folder):
        other = clean.retest(fdr=0.2)
        with pytest.raises(gw.InputError, match="--overwrite"):
            other.save(folder, report=False)
        other.save(folder, report=False, overwrite=True)
        assert gw.load(folder).settings.fdr == 0.2
        assert not (folder / "donor_counts.tsv").exists()
        assert list(folder.parent.iterdir()) == [folder]

    def test_the_users_own_files_are_never_replaced(self, clean, folder):
        (folder / "thesis.txt").write_text("years of work")
        before = contents(folder)
        with pytest.raises(gw.InputError, match=r"'thesis\.txt'"):
            clean.save(folder, report=False, overwrite=True)
        with pytest.raises(gw.InputError, match="is a file"):
            clean.save(folder / "thesis.txt", report=False, overwrite=True)
        assert contents(folder) == before

    def test_the_current_folder_is_not_swapped_from_under_the_user(self, clean, folder, monkeypatch):
        monkeypatch.chdir(folder)
        with pytest.raises(gw.InputError, match="current folder"):
            clean.save(".", report=False, overwrite=True)

    @pytest.mark.parametrize(
        ("failure", "seen"),
        [(OSError(28, "No space left"), gw.InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
    )
    def test_a_failure_in_mid_write_leaves_the_older_result(self, failure, seen, clean, folder, monkeypatch):
        def fail(*_):
            raise failure

        before = contents(folder.parent)
        monkeypatch.setattr(storing, "write_archive", fail)
        with pytest.raises(seen):
            clean.retest(fdr=0.2).save(folder, report=False, overwrite=True)
        assert contents(folder.parent) == before


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("run.json", "", "not a result folder"),
        ("run.json", '{"format_version": 99}', "newer genewinnow"),
        ("model.npz", "", "damaged"),
        ("model.npz", "PK\x03\x04", "damaged"),
    ],
)
def test_a_damaged_folder_is_refused(name, content, cause, clean, tmp_path):
    clean.save(tmp_path, report=False)
    (tmp_path / name).write_text(content)
    with pytest.raises(gw.InputError, match=cause):
        gw.load(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        {"fdr": 0.2},
        {"min_log2fc": 0.5},
        {"contrast": ["control - case", "sex"]},
        {"cap": 1},
        {"gene_sets": {"odd": ODD_GENES}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_retest_equals_a_fresh_run_without_refitting(change, monkeypatch):
    result, fresh = full_result("esvd"), run("esvd", **change)
    monkeypatch.delattr(prepare, "embed")
    assert_identical(result.retest(**change), fresh)


def test_a_new_cap_for_the_published_test_needs_the_same_counts():
    result, other = full_result("published"), odd_cells()
    assert_identical(result.retest(odd_cells(), cap=0.5), run("published", cap=0.5))
    with pytest.raises(gw.InputError, match="Pass the counts"):
        result.retest(cap=0.5)
    other.X.data[0] += 1
    with pytest.raises(gw.InputError, match="not the counts"):
        result.retest(other, cap=0.5)


class TestAnnotate:
    @pytest.mark.parametrize("method", METHODS)
    def test_annotated_cells_can_be_written(self, method, tmp_path):
        result, cells = full_result(method), odd_cells()
        result.annotate(cells, key="a/b", embeddings=True)
        cells.write_h5ad(tmp_path / "cells.h5ad")
        back = ad.read_h5ad(tmp_path / "cells.h5ad")
        np.testing.assert_array_equal(
            back.var.filter(regex="padj$").T.to_numpy().ravel(), result.genes["padj"][:400]
        )
        assert back.uns["a_b"]["genes"]["gene"].tolist() == result.genes["gene"].tolist()
        assert len(back.obsm) == len(back.varm) == (0 if method == "pseudobulk" else 2)

    def test_scores_go_to_the_cells_that_were_fitted(self):
        cells = cohort()
        result = analyse(cells, method="esvd", where="sex=F")
        result.annotate(cells, embeddings=True)
        is_fitted = (cells.obs["sex"] == "F").to_numpy()
        np.testing.assert_array_equal(
            cells.obsm["X_de"][is_fitted], result.cell_type().embedding.factors.scores
        )
        assert np.isnan(cells.obsm["X_de"][~is_fitted]).all()

    def test_genes_are_matched_by_name_when_raw_holds_more(self, clean):
        cells = with_matrix(cohort(), log_normalised(cohort().X))
        cells.raw = cohort()
        cells = cells[:, ::-3].copy()
        analyse(cells).annotate(cells)
        np.testing.assert_array_equal(cells.var["de_log2fc"], clean.genes["log2fc"][::-3])

    def test_other_cells_are_refused(self, clean):
        with pytest.raises(gw.InputError, match="does not have the cells and genes"):
            clean.annotate(cohort()[::-1].copy())


def test_a_cap_that_the_test_does_not_use_is_said():
    result = run("esvd")
    again = result.retest(cap=0.5)
    assert again.notes == (
        *result.notes,
        "--cap changes no p-value or call: only --method published tests with it.",
    )
    np.testing.assert_array_equal(again.genes["padj"], result.genes["padj"])
    assert again.retest(fdr=0.1).notes == result.notes
