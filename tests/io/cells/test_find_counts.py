import re
from functools import cache

import anndata as ad
import numpy as np
import pytest
from scipy import sparse
from support import (
    CLEAR,
    analyse,
    assert_same,
    cohort,
    log_normalised,
    refusal,
    said,
    shared_file,
    with_matrix,
    write,
)

from genewinnow.counts.kinds import why_not_counts
from genewinnow.simulate import case_control


@cache
def some_counts(source):
    cells = (
        case_control(2, 2, 30) if source == "simulated" else ad.read_h5ad(shared_file(f"cells/{source}.h5ad"))
    )
    counts = cells.X[:: max(cells.n_obs // 120, 1), :3000].toarray().astype(float)
    return counts[np.ix_(counts.any(axis=1), counts.any(axis=0))]


def transformed(counts):
    depth = counts.sum(axis=1, keepdims=True)
    per_10k = counts / depth * 1e4
    logged = np.log1p(per_10k)
    size = depth / depth.mean() * np.random.default_rng(0).lognormal(0, 0.2, depth.shape)
    variable = np.argsort(-logged.var(axis=0) / logged.mean(axis=0) * (logged.mean(axis=0) > 0.05))[:200]
    uncentred = np.minimum(logged / logged.std(axis=0), 10)
    return {
        "per 10k": per_10k,
        "per 10k, variable genes": per_10k[:, variable],
        "log": logged,
        "log, rounded": logged.round(2),
        "log, variable genes": logged[:, variable],
        "log2 per million": np.log2(1 + 100 * per_10k),
        "log10": logged / np.log(10),
        "log of raw counts": np.log1p(counts),
        "log2 of raw counts": np.log2(1 + counts),
        "log at median depth": np.log1p(counts / depth * np.median(depth)),
        "size factors": counts / size,
        "log2 of size factors": np.log2(1 + counts / size),
        "scaled": (logged - logged.mean(axis=0)) / logged.std(axis=0),
        "scaled without centring": uncentred,
        "scaled without centring, variable genes": uncentred[:, variable],
    }


def corrected(counts):
    rng = np.random.default_rng(0)
    soup = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / counts.sum()
    return {
        "whole": counts,
        "a factor per cell": counts * rng.uniform(0.7, 1, (len(counts), 1)),
        "a factor per gene": counts * rng.beta(8, 1, counts.shape[1]),
        "an amount per gene": np.maximum(counts - 0.1 * counts.mean(axis=0), 0),
        "soup subtracted": np.maximum(counts - 0.2 * soup, 0),
        "random fractions": counts * rng.random(counts.shape),
        "random fractions, rounded": (counts * rng.beta(8, 1, counts.shape)).round(1),
        "reads shared by EM": counts + (counts > 0) * np.maximum(rng.uniform(-9, 1, counts.shape), 0),
        "shared reads": counts + (rng.random(counts.shape) < 0.05) / rng.integers(2, 5, counts.shape),
    }


SOURCES = [
    "simulated",
    "kang2018_bcells",
    "onek1k_bcells_100donors",
    "thurman2021_pig_cf",
    "velmeshev2019_asd",
]


def faults(forms):
    return {name: why_not_counts(sparse.csr_matrix(form, dtype=np.float32)) for name, form in forms.items()}


@pytest.mark.parametrize("source", SOURCES)
def test_transformed_data_is_never_taken_for_counts(source):
    assert [name for name, fault in faults(transformed(some_counts(source))).items() if not fault] == []


@pytest.mark.parametrize("source", SOURCES)
def test_corrected_counts_are_accepted(source):
    assert [name for name, fault in faults(corrected(some_counts(source))).items() if fault] == []


@pytest.mark.parametrize("method", ["esvd", "published", "pseudobulk"])
def test_fractional_counts_give_nearly_the_same_effects(method):
    cells = cohort()
    fractional = with_matrix(cells, corrected(cells.X.toarray())["a factor per cell"])
    effects = [analyse(data, method=method).genes["log2fc"] for data in (cells, fractional)]
    assert effects[0].corr(effects[1]) > 0.98


@pytest.fixture(params=["in memory", "on disk"])
def given_as(request, tmp_path):
    return lambda cells: write(cells, tmp_path / "cells.h5ad") if request.param == "on disk" else cells


@pytest.fixture
def logged():
    return with_matrix(cohort(), log_normalised(cohort().X))


@pytest.mark.parametrize("name", ["counts", "UMIs"])
def test_counts_are_found_in_a_layer(logged, name, given_as, clean):
    logged.layers.update({"lognorm": logged.X, name: cohort().X})
    result = analyse(given_as(logged))
    assert_same(result, clean)
    assert f"Counts come from layer '{name}'" in said(result)


def test_counts_are_found_in_raw_with_all_its_genes(logged, given_as, clean):
    logged.raw = cohort()
    result = analyse(given_as(logged[:, 20:90].copy()))
    assert_same(result, clean)
    assert "Counts come from raw" in said(result)


def test_log_data_everywhere_is_refused(logged, given_as):
    logged.raw = logged.copy()
    assert "'X' is log-transformed; 'raw' is log-transformed" in refusal(given_as(logged))
    assert "'X' is log-transformed" in refusal(given_as(logged), layer="X")


def test_two_different_count_layers_need_a_choice(logged, given_as, clean):
    logged.layers.update({"spliced": cohort().X, "unspliced": cohort().X * 2})
    assert "'spliced', 'unspliced' hold different counts. Choose one with --layer" in refusal(
        given_as(logged)
    )
    assert "Did you mean 'spliced'" in refusal(given_as(logged), layer="splice")
    assert_same(analyse(given_as(logged), layer="spliced"), clean)


def test_two_copies_of_the_counts_need_none(logged, clean):
    logged.layers.update({"first": cohort().X, "second": cohort().X.toarray()})
    assert_same(analyse(logged), clean)


def rounded(counts):
    shares = counts / counts.sum(axis=1, keepdims=True)
    total = 10 ** np.ceil(np.log10(2 * np.median(counts.sum(axis=1))))
    reads = amplified(counts)
    return {
        "per million": (shares * 1e6).round(),
        "per power of ten": (shares * total).round(),
        "cut to whole numbers": np.floor(shares * total),
        "some genes": (shares * 1e5).round()[:, ::2],
        "reads per million": (reads / reads.sum(axis=1, keepdims=True) * 1e6).round(),
    }


def amplified(counts):
    rng = np.random.default_rng(0)
    return rng.poisson(rng.gamma(counts, rng.lognormal(5, 0.5, (len(counts), 1))))


def whole(counts):
    rng, depth = np.random.default_rng(0), counts.sum(axis=1, keepdims=True)
    least, deep = int(np.quantile(depth, 0.2)), rng.poisson(counts / depth * 3e4)
    return {
        "downsampled": [
            rng.multivariate_hypergeometric(row, min(least, row.sum())) for row in counts.astype(int)
        ],
        "downsampled to 10,000": [rng.multivariate_hypergeometric(row, 10_000) for row in deep],
        "thinned to 10,000": rng.binomial(deep, 1e4 / deep.sum(axis=1, keepdims=True)),
        "reads": amplified(counts),
        "few reads of each molecule": rng.poisson(3 * counts),
        "both reads of a pair": 2 * counts,
        "low counts zeroed": counts * (counts > 2),
        "capped": np.minimum(counts, 10),
    }


@pytest.mark.parametrize("source", SOURCES)
def test_rounding_does_not_make_normalised_values_counts(source):
    assert [name for name, fault in faults(rounded(some_counts(source))).items() if not fault] == []


@pytest.mark.parametrize("source", SOURCES)
def test_downsampled_counts_and_reads_are_accepted(source):
    assert [name for name, fault in faults(whole(some_counts(source))).items() if fault] == []


def test_counts_are_found_behind_a_rounded_x(clean):
    counts = cohort().X.toarray()
    cells = with_matrix(cohort(), (counts / counts.sum(axis=1, keepdims=True) * 1e4).round())
    assert "'X' is normalised for depth, and rounded" in refusal(cells)
    assert analyse(cells, layer="X").census.matrix_name == "X"
    cells.raw = cohort()
    assert_same(analyse(cells), clean)


@pytest.mark.parametrize("form", ["log", "per 10k", "a factor per cell", "soup subtracted"])
def test_one_donor_that_was_normalised_before_joining_is_noticed(form):
    cells = case_control(8, 8, 60, CLEAR)
    values, is_unlike = cells.X.toarray().astype(float), (cells.obs["donor"] == "donor04").to_numpy()
    is_counts = form in corrected(values)
    values[is_unlike] = (corrected if is_counts else transformed)(values)[form][is_unlike]
    if is_counts:
        assert analyse(with_matrix(cells, values)).genes["pvalue"].notna().any()
    else:
        number = re.search(r"in some cells, such as cell number (\d+)", refusal(with_matrix(cells, values)))
        assert is_unlike[int(number[1]) - 1]
