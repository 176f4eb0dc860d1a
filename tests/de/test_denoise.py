import tracemalloc
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import analyse, cohort, typed_cohort, with_matrix, write

import genewinnow as gw
from genewinnow.de import denoise as module
from genewinnow.de.denoise import denoise

GENES = ["GENE0007", "GENE0003", "GENE0100"]


@cache
def fitted(method="esvd"):
    return analyse(cohort(), method=method, k=3)


def test_relative_values_average_to_what_the_published_test_compares():
    cells, result = cohort(), fitted("published")
    entry = result.cell_type()
    found = denoise(result, cells, cells.var_names[entry.cohort.genes], units="relative")
    for by_cell, by_donor in [(found.mean, entry.posterior.mean), (found.variance, entry.posterior.variance)]:
        np.testing.assert_allclose(by_cell.groupby(cells.obs["donor"].to_numpy()).mean(), by_donor, rtol=1e-4)


def test_counts_are_the_moments_of_prior_times_likelihood():
    cells, result = cohort(), fitted()
    entry = result.cell_type()
    found = denoise(result, cells, GENES, units="counts")
    gene = np.searchsorted(entry.cohort.genes, cells.var_names.get_loc(GENES[0]))
    embedding = entry.embedding
    for cell in (0, 77, 200):
        effects = embedding.covariates.values[cell] * embedding.factors.coefficients[gene].astype(float)
        mean = np.exp(effects.sum() + embedding.factors.scores[cell] @ embedding.factors.loadings[gene])
        rate = embedding.dispersion.rate(10)[gene] / np.exp(effects[embedding.is_library].sum())
        grid = stats.gamma.ppf((np.arange(20_000) + 0.5) / 20_000, mean * rate, scale=1 / rate)
        weights = stats.poisson.pmf(cells[cell, GENES[0]].X.sum(), grid)
        expected = np.average(grid, weights=weights)
        assert found.mean.iloc[cell, 0] == pytest.approx(expected, rel=2e-3)
        spread = np.average((grid - expected) ** 2, weights=weights)
        assert found.variance.iloc[cell, 0] == pytest.approx(spread, rel=2e-2)
    per_count = 1e4 / np.asarray(cells.X.sum(axis=1))
    scaled = denoise(result, cells, GENES)
    np.testing.assert_allclose(scaled.mean, found.mean * per_count, rtol=1e-4)
    np.testing.assert_allclose(scaled.variance, found.variance * per_count**2, rtol=1e-4)


def test_denoised_counts_predict_molecules_that_were_held_out():
    cells = cohort()
    whole = cells.X.toarray().astype(int)
    half = np.random.default_rng(0).binomial(whole, 0.5)
    seen = with_matrix(cells, half.astype(np.float32))
    found = denoise(analyse(seen, method="esvd"), seen, cells.var_names, units="counts").mean.to_numpy()
    has_fit = ~np.isnan(found[0])
    errors = [
        np.mean((guess - (whole - half))[:, has_fit] ** 2) for guess in (found, half, half.mean(axis=0))
    ]
    noise = errors[1] / 2  # of the held-out half, which no guess can predict
    assert errors[0] - noise < 0.7 * (min(errors[1:]) - noise)


def test_every_cell_and_gene_has_a_value_or_a_reason(tmp_path):
    cells = typed_cohort()
    cells.obs["cell_type"] = ["rare"] * 2 + list(cells.obs["cell_type"][2:])
    is_b, is_t = (cells.obs["cell_type"] == name for name in "BT")
    counts = cells.X.toarray()
    counts[is_t, cells.var_names.get_loc(GENES[0])] = 0
    cells = with_matrix(cells, counts)
    analyse(cells, method="esvd", cell_type="cell_type", k=2).save(tmp_path / "out", report=False)
    found = denoise(gw.load(tmp_path / "out"), write(cells, tmp_path / "cells.h5ad"), [*GENES, GENES[1]])
    expected = pd.DataFrame({GENES[0]: is_b, GENES[1]: is_b | is_t, GENES[2]: is_b | is_t})
    np.testing.assert_array_equal(found.mean.notna(), expected)
    status = found.status.set_index(["cell_type", "gene"])["status"]
    assert (status["T", GENES[0]], status["B", GENES[0]]) == ("no counts", "denoised")
    assert "rare: no values for" in repr(found)
    found.annotate(cells)
    np.testing.assert_array_equal(cells[:, GENES].layers["denoised"].toarray(), found.mean)


def test_layers_are_written_on_request_and_hold_only_the_chosen_genes(tmp_path):
    cells = cohort()
    before = set(cells.layers)
    found = denoise(fitted(), cells, GENES)
    fitted().annotate(cells)
    assert set(cells.layers) == before
    denoise(fitted(), cells, "GENE0009").annotate(cells)
    cells = ad.read_h5ad(write(cells, tmp_path / "cells.h5ad"))
    found.annotate(cells)
    assert set(cells.var_names[cells.var["denoised"]]) == set(GENES)
    assert cells.layers["denoised"].nnz == len(GENES) * cells.n_obs
    np.testing.assert_array_equal(cells[:, GENES].layers["denoised_variance"].toarray(), found.variance)
    assert analyse(cells).census.fingerprint == fitted().census.fingerprint
    cells.layers["mine"] = cells.X.copy()
    with pytest.raises(gw.InputError, match="its own 'mine'"):
        found.annotate(cells, "mine")
    with pytest.raises(gw.InputError, match="does not have the cells"):
        found.annotate(cells[::-1].copy())


def test_a_layer_takes_no_memory_for_other_genes():
    found = denoise(fitted(), cohort(), GENES)
    cells = cohort()
    tracemalloc.start()
    found.annotate(cells)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * cells.n_obs * cells.n_vars


def test_what_cannot_be_denoised_is_refused(monkeypatch):
    cells = cohort()
    swapped = cells[[1, 0, *range(2, cells.n_obs)]].copy()
    monkeypatch.setattr(module, "MOST_VALUES", 3 * cells.n_obs)
    for result, data, genes, words in [
        (fitted("pseudobulk"), cells, GENES, "makes none"),
        (fitted(), cohort(1), GENES, "not the counts"),
        (fitted(), swapped, GENES, "same order"),
        (fitted(), cells, "GENE0O07", "Did you mean"),
        (fitted(), cells, [], "is empty"),
        (fitted(), cells, cells.var_names[:4], "at most 3 genes"),
    ]:
        with pytest.raises(gw.InputError, match=words):
            denoise(result, data, genes)
