from dataclasses import replace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    NUMBERS,
    analyse,
    assert_identical,
    assert_same,
    cohort,
    shared_file,
    typed_cohort,
    with_matrix,
    write,
)

import genewinnow as gw
from genewinnow.de import prepare
from genewinnow.de import run as api
from genewinnow.io.cells import open_counts

SAMPLED = gw.FitSettings(max_cells=150)


@pytest.mark.parametrize("method", ["esvd", "published", "pseudobulk"])
def test_threads_and_storage_do_not_change_a_digit(method, tmp_path):
    options = {"method": method, "checks": True, "shuffles": 3, "fit": SAMPLED, "seed": 3}
    dense = write(with_matrix(cohort(), cohort().X.toarray()), tmp_path / "dense.h5ad")
    assert_identical(analyse(dense, threads=3, **options), analyse(cohort(), threads=1, **options))


@pytest.mark.parametrize("method", ["esvd", "published", "pseudobulk"])
def test_the_block_size_changes_only_rounding(method):
    expected = analyse(cohort(), method=method)
    with open_counts(cohort()) as counts:
        result = api.analyse(replace(counts, block_size=37), expected.question, expected.settings, {}, None)
    assert_same(result, expected, 1e-3 if method == "published" else 1e-9)


def test_the_seed_decides_the_random_choices():
    first, second = (analyse(cohort(), checks=True, shuffles=3, seed=seed).cell_type() for seed in (0, 1))
    assert not np.array_equal(first.cohort.shuffles, second.cohort.shuffles)


def test_inputs_are_not_changed():
    cells = with_matrix(cohort(), cohort().X.astype(np.float32))
    cells.X.data[::7] = 0
    cells.var["feature_types"] = ["Antibody Capture"] + ["Gene Expression"] * 199
    table = pd.DataFrame({"age": np.arange(10) % 4 * 7.5}, cells.obs["donor"].unique())
    before, table_before = cells.copy(), table.copy()
    analyse(cells, method="published", checks=True, metadata=table, covariates="age", unpaired=True)
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(cells.X, part), getattr(before.X, part))
    for now, then in [(cells.obs, before.obs), (cells.var, before.var), (table, table_before)]:
        pd.testing.assert_frame_equal(now, then)
    assert repr(cells) == repr(before)


@given(seed=st.integers(0, 1000))
def test_the_order_of_cells_and_genes_does_not_matter(seed, clean):
    rng = np.random.default_rng(seed)
    result = analyse(cohort()[rng.permutation(250), rng.permutation(200)])
    np.testing.assert_allclose(result.genes.sort_values("gene")[NUMBERS], clean.genes[NUMBERS], 1e-5, 1e-5)


LABEL = st.text("ab019é漢 _-+/.[]()'\"", max_size=5).map(lambda text: f"x{text}y")


@given(names=st.lists(LABEL, min_size=12, max_size=12, unique=True))
def test_the_spelling_of_labels_does_not_matter(names, clean):
    cells = cohort(donor=names[2:], condition=np.repeat(names[:2], 5))
    assert_same(analyse(cells, control=names[0]), clean, 1e-5)


def test_gene_sets_are_tested_among_the_tested_genes():
    cells = cohort()
    sets = {"up": cells.var_names[cells.var["true_log2fc"] > 0], "tiny": ["GENE0001", "ABSENT"]}
    table = analyse(cells, gene_sets=sets).enrichment.set_index("gene_set")
    assert table["n_tested"].tolist() == [len(sets["up"]), 1]
    assert table["direction"]["up"] == "up"
    assert np.isnan(table["pvalue"]["tiny"])


class TestCheckpoints:
    @pytest.fixture
    def fitted(self, monkeypatch):
        """The cell types fitted so far. The first attempt at 'T' is interrupted."""
        names, fit = [], prepare.fit_cell_type

        def record(counts, prepared, entry, settings):
            names.append(entry.name)
            if names == ["B", "T"]:
                raise KeyboardInterrupt
            return fit(counts, prepared, entry, settings)

        monkeypatch.setattr(prepare, "fit_cell_type", record)
        return names

    @pytest.fixture
    def options(self, fitted, tmp_path):
        options = {
            "cell_type": "cell_type",
            "covariates": "age",
            "method": "esvd",
            "checks": True,
            "shuffles": 2,
        }
        with pytest.raises(KeyboardInterrupt):
            analyse(typed_cohort(), checkpoints=tmp_path, threads=1, **options)  # the types take turns
        return options

    def test_a_run_resumes_from_the_finished_cell_types(self, fitted, options, tmp_path):
        resumed = analyse(typed_cohort(), checkpoints=tmp_path, **options)
        assert fitted[2:] == ["T"]
        assert_identical(resumed, analyse(typed_cohort(), **options))

    @pytest.mark.parametrize("change", ["count", "covariate", "condition", "setting", "gene sets", "damage"])
    def test_no_stale_checkpoint_is_used(self, change, fitted, options, tmp_path):
        cells = typed_cohort()
        if change == "count":
            cells.X.data[0] += 1
        elif change == "covariate":
            cells.obs["age"] = cells.obs["age"] ** 2
        elif change == "condition":
            cells.obs["condition"] = cells.obs["condition"].map({"case": "control", "control": "case"})
        elif change == "damage":
            [path] = tmp_path.iterdir()
            path.write_bytes(path.read_bytes()[:5000])
        else:
            options |= {"fdr": 0.1} if change == "setting" else {"gene_sets": {"some": cells.var_names[:9]}}
        analyse(cells, checkpoints=tmp_path, **options)
        assert sorted(fitted[2:]) == ["B", "T"]


class TestRealData:
    def test_interferon_response_in_paired_b_cells(self):
        result = analyse(shared_file("cells/kang2018_bcells.h5ad"), control="ctrl")
        assert result.notes[0].startswith("Paired design: 8 of 8 donors")
        assert {"ISG15", "IFI6", "IFIT1", "MX1"} <= set(result.calls.query("log2fc > 2")["gene"])

    def test_a_small_cohort_with_every_stage(self):
        path = shared_file("cells/thurman2021_pig_cf.h5ad")
        result = analyse(path, control="WT", cell_type="cell_type", method="esvd", checks=True, shuffles=2)
        assert len(result.genes) == 3 * 1339
        tested = result.genes.query("status == 'tested'")
        assert tested["cell_type"].nunique() == 3
        assert np.isfinite(tested[NUMBERS]).all(axis=None)

    def test_every_cell_of_a_patchy_cohort_is_accounted_for(self):
        cells = ad.read_h5ad(shared_file("cells/velmeshev2019_asd.h5ad"))[:, :2000]
        result = analyse(cells, cell_type="cell_type", covariates="sex")
        assert result.donors["total_count"].sum() == cells.X.sum()
        assert len(result.donors) == len(cells.obs[["cell_type", "donor"]].drop_duplicates())

    def test_cell_rangers_h5_needs_labels(self):
        with pytest.raises(gw.InputError, match="--metadata"):
            analyse(shared_file("cells/tenx_v3_chr21.h5"))
