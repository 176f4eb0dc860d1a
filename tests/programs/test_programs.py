import re
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import cells, find, standard
from scipy import sparse
from support import log_normalised, with_matrix, write

import genewinnow as gw


def deeper(data):
    """A hundred times the depth, as counts that could have been measured."""
    return with_matrix(data, np.random.default_rng(0).poisson(100 * data.X.toarray() + 1))


def test_storage_threads_and_blocks_do_not_change_the_result(tmp_path, monkeypatch):
    data = cells()
    before, expected = data.X.copy(), find(data)
    hidden = with_matrix(data, log_normalised(data.X))
    hidden.layers["counts"] = data.X.toarray().astype(np.uint16)
    results = [
        find(hidden, threads=2),
        find(write(with_matrix(data, data.X.tocsc()), tmp_path / "cells.h5ad")),
    ]
    monkeypatch.setattr("genewinnow.counts.counts._BLOCK_SIZES", (97, 97))
    for result in (*results, find(data)):
        pd.testing.assert_frame_equal(result.programs, expected.programs, check_exact=True)
        pd.testing.assert_frame_equal(result.scores, expected.scores, atol=1e-6)
    assert (before != data.X).nnz == 0


def test_every_cell_and_gene_has_a_result_or_a_reason():
    data = cells()
    counts = data.X.toarray()
    counts[3], counts[:, 5] = 0, 0
    data.X, data.obs["donor"] = sparse.csr_matrix(counts), data.obs["donor"].mask(np.arange(600) == 7)
    data.var_names = ["twin", "twin", *data.var_names[2:]]
    result = find(data, fit_cells=400)
    assert result.dropped_cells["status"].tolist() == ["with no counts", "with no value in 'donor'"]
    assert np.flatnonzero(result.scores["program_1"].isna()).tolist() == [3, 7]
    assert len(result.genes) == 150
    assert result.genes["status"][5].startswith("in fewer than")
    assert "fitted on 400 cells" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"donor": "donr"}, "Did you mean 'donor'"),
        ({"fdr": 0}, "--fdr"),
        ({"k": 0}, "-k"),
        ({"donor": None, "condition": "condition"}, "needs --donor"),
        ({"control": "control"}, "--condition"),
        ({"condition": "condition", "control": "healthy"}, "--control"),
        ({"condition": "condition", "batch": "donor"}, "confounded"),
        (
            {"condition": "condition", "where": {"donor": ["donor0", "donor1", "donor2"]}},
            "too few donors: .* needs 2",
        ),
        ({"where": {"donor": "donor0", "type": "type0"}}, "at least 50 cells"),
        ({"donor": "barcode"}, "tells cells apart, and not donors"),
        ({"donor": "pair"}, "Check --donor"),
        ({"donor": "donor", "condition": "donor"}, "as --condition and as --donor"),
        ({"condition": "type", "batch": "type"}, "as --condition and as --batch"),
        ({"gene_sets": {"other": ["ENSG1"]}}, "same kind of name"),
    ],
)
def test_refusals(options, message):
    data = cells(400)
    data.obs["barcode"] = data.obs_names
    data.obs["pair"] = [f"pair{cell % 250}" for cell in range(len(data))]
    with pytest.raises(gw.InputError, match=message):
        find(data, **options)


def test_new_cells_are_scored_by_gene_name_without_labels():
    result, data = standard(), cells(case_only=True)
    new = ad.AnnData(data.X[:30, ::-1], var=pd.DataFrame(index=data.var_names[::-1].str.lower()))
    np.testing.assert_allclose(result.score(new)[result.names], result.scores[result.names][:30], atol=1e-4)
    scoring = result.scoring.query("program == 'program_1'").sort_values("weight", ascending=False)["gene"]
    with pytest.warns(UserWarning, match="program_1"):
        partial = result.score(data[:, ~data.var_names.isin(scoring[:2])])
    assert np.corrcoef(partial["program_1"], result.scores["program_1"])[0, 1] > 0.95
    with pytest.raises(gw.InputError, match="Less than half"):
        result.score(data[:, ~data.var_names.isin(scoring)])


def test_save_load_annotate(tmp_path):
    result, data = standard(), cells(case_only=True)
    result.save(tmp_path / "out")
    loaded = gw.load(tmp_path / "out")
    assert repr(loaded) == repr(result)
    pd.testing.assert_frame_equal(loaded.score(data), result.score(data))
    np.testing.assert_array_equal(loaded.autoencoder.weights(), result.autoencoder.weights())
    lists = {
        row[0]: row[2:]
        for row in map(str.split, (tmp_path / "out/programs.gmt").read_text().splitlines(), "\t" * 9)
    }
    assert lists == result.gene_lists()
    assert loaded.enrichment.query("padj < 0.01")["gene_set"].tolist() == ["planted"]
    own = loaded.enrich(tmp_path / "out/programs.gmt").enrichment.query("padj < 1e-6")
    assert set(own["gene_set"]) == {f"{name}_up" for name in result.names}
    loaded.annotate(data)
    back = ad.read_h5ad(write(data, tmp_path / "annotated.h5ad"))
    np.testing.assert_array_equal(back.obsm["X_programs"], result.scores[result.names])
    with pytest.raises(gw.InputError, match="does not have the cells"):
        result.annotate(data[::-1].copy())


def test_command_line(command, tmp_path):
    path = write(cells(case_only=True), tmp_path / "cells.h5ad")
    done = command(
        "programs", path, "--donor", "donor", "--condition", "condition", "--no-stability", "-o", "out"
    )
    assert (done.status, "3 programs" in done.err, "1 difference" in done.err) == (0, True, True)
    table = pd.read_csv(tmp_path / "out/programs.tsv", sep="\t")
    assert list(table.columns[:5]) == ["program", "gene", "symbol", "weight", "frequency"]
    assert command("score", "out", path, "-o", "new").status == 0
    pd.testing.assert_frame_equal(
        *(pd.read_csv(tmp_path / name / "scores.tsv.gz", sep="\t") for name in ("out", "new"))
    )
    donors = pd.DataFrame({"donor": cells().obs["donor"].unique()})
    donors.assign(site=np.where(donors["donor"] == "donor1", "a", "b")).to_csv("sites.csv", index=False)
    done = command("score", "out", path, "--metadata", "sites.csv", "--where", "site=a", "-o", "some")
    every, some = (pd.read_csv(tmp_path / name / "scores.tsv.gz", sep="\t") for name in ("out", "some"))
    is_inside = (cells(case_only=True).obs["donor"] == "donor1").to_numpy()
    pd.testing.assert_frame_equal(some.dropna(), every[is_inside])
    assert f"{(~is_inside).sum():,} cells outside --where" in done.err
    assert command("programs", path, "--donor", "nobody", "-o", "bad").status == 2
    assert not (tmp_path / "bad").exists()


def test_no_program_is_a_result_too(command, tmp_path):
    data = cells(n_programs=0)
    path = write(data, tmp_path / "noise.h5ad")
    done = command("programs", path, "--donor", "donor", "--condition", "condition", "-o", "out")
    assert (done.status, "No program" in done.err) == (0, True)
    assert pd.read_csv(tmp_path / "out/programs.tsv", sep="\t").empty
    loaded = gw.load(tmp_path / "out")
    loaded.annotate(data)
    assert loaded.score(data).shape == (600, 1)


def test_untidy_labels_and_ids(tmp_path):
    data = cells()
    data.var["symbol"], data.var_names = data.var_names, [f"ENSG{number:011d}" for number in range(150)]
    data.obs = data.obs.assign(
        lab="one", tags=[[number] for number in range(600)], age=np.arange(600) % 37 + 20.5
    )
    data.obs["donor"] = data.obs["donor"].map(lambda name: int(name[-1]) // 2).astype(int)
    data.obs["condition"] = data.obs["condition"] == "case"
    planted = data.var[data.varm["true_loadings"][:, 0] != 0]
    options = {"condition": "condition", "control": False, "covariates": ["lab", "age"]}
    result = find(data, unpaired=True, gene_sets={"by id": planted.index}, **options)
    assert "'lab' is the same for all cells" in repr(result)
    assert "compared with themselves" not in repr(result)
    assert "compared with themselves" in repr(find(data, **options))
    assert result.activity["contrast"][0] == "True vs False"
    assert (
        result.enrichment["padj"][0]
        == result.enrich({"by symbol": planted["symbol"]}).enrichment["padj"][0]
        < 1e-6
    )
    result.save(tmp_path / "out")


def thinned(data, share):
    return with_matrix(data, np.random.default_rng(0).binomial(data.X.toarray().astype(int), share))


def test_conditions_of_unlike_depth_are_compared_at_one_depth():
    data = cells(case_only=True)
    is_case = (data.obs["condition"] == "case").to_numpy()
    result = find(thinned(data, np.where(is_case, 1 / 3, 1)[:, None]), condition="condition")
    assert float(re.search(r"differ up to (.+)-fold in depth", repr(result))[1]) == pytest.approx(3, rel=0.2)
    assert (result.activity["padj"] <= 0.05).sum() == 1  # the program that only cases have
    assert "thinned" not in repr(standard())


def test_scores_keep_their_level_at_another_depth():
    result, data = standard(), cells(case_only=True)
    scores = result.scores[result.names]
    with warnings.catch_warnings(action="error", category=UserWarning):
        shift = (result.score(thinned(data, 0.25))[result.names] - scores) / scores.std()
        result.score(deeper(data))
    assert shift.mean().abs().max() < 0.1
    assert shift[scores > scores.quantile(0.75)].mean().abs().max() < 0.2  # also where the program is on
    np.testing.assert_allclose(scores.mean(), 0, atol=1e-3)


def test_nearly_empty_cells_and_absurd_counts_get_bounded_scores():
    result, data = standard(), cells(case_only=True)
    counts = data.X[:2].toarray()
    counts[0] = 0
    counts[:, result.scoring["gene_index"][0]] = 1, 1e7
    scores = result.score(ad.AnnData(counts, var=data.var))["program_1"]
    assert scores.abs().max() < 2 * result.scores["program_1"].max()


def test_an_autoencoder_warns_beyond_the_fitted_depths():
    with pytest.warns(UserWarning, match="100% of these cells are shallower or deeper"):
        standard().autoencoder.transform(deeper(cells(case_only=True)))


def test_the_control_is_the_one_that_inspect_names():
    data = cells()
    data.obs["arm"] = np.where(data.obs["condition"] == "case", "drug", "vehicle")
    assert gw.inspect(data, condition="arm").control == "vehicle"
    assert set(find(data, condition="arm").activity["contrast"]) == {"drug vs vehicle"}
