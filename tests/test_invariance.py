"""Results do not depend on order, spelling, storage, blocks or threads."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import planted
import pytest
import tissues
from scipy import sparse
from support import analyse, cohort, with_matrix

import genewinnow as gw
from genewinnow.counts.counts import Counts

BULK = tissues.TISSUE.bulk(6)[0]


def shuffled(data, rng, _):
    return data[rng.permutation(data.n_obs), rng.permutation(data.n_vars)].copy()


def respelt(data, rng, _):
    """Donors and types get names that sort another way. Results name a type by what follows the '/'."""
    for name in data.obs.columns.intersection(["donor", "cell_type"]):
        labels = data.obs[name].astype(str)
        data.obs[name] = labels.map(
            {own: f"{rng.choice(list('aZé漢0'))}{rng.integers(99)}+ /{own}" for own in labels.unique()}
        )
    return data


def stored_otherwise(data, rng, monkeypatch):
    """Another container and type, in small blocks."""
    map_blocks, size = Counts.map_blocks, int(rng.integers(20, 90))
    monkeypatch.setattr(
        Counts, "map_blocks", lambda self, *a, **k: map_blocks(replace(self, block_size=size), *a, **k)
    )
    return with_matrix(data, sparse.csc_array(data.X.toarray().astype(np.uint16)))


def de(method):
    def run(data, **options):
        genes = analyse(data, method=method, **options).genes
        return genes.set_index("gene").sort_index()[["log2fc", "statistic"]]

    return run


def programs(data, **options):
    result = planted.find(data, **options)
    weights = result.weights().set_axis(data.var_names).sort_index()
    scores = result.scores.set_index("cell").sort_index()
    return pd.concat([weights, scores])


def panel(data, **options):
    genes = tissues.select(data, **options).genes.set_index("gene").sort_index()
    return genes[["selected", "statistic", "effect_size"]].astype(float)


def deconvolve(data, **options):
    rng = np.random.default_rng(options["threads"])
    bulk = BULK.iloc[rng.permutation(len(BULK)), rng.permutation(BULK.shape[1])]
    estimates = gw.deconvolve(bulk, data, **tissues.LABELS, **options).estimates
    estimates["cell_type"] = estimates["cell_type"].str.split("/").str[-1]
    return estimates.set_index(["sample", "cell_type"]).sort_index()[["fraction", "ci_low", "ci_high"]]


ANALYSES = {
    "pseudobulk": (cohort, de("pseudobulk")),
    "esvd": (cohort, de("esvd")),
    "published": (cohort, de("published")),
    "programs": (planted.cells, programs),
    "panel": (tissues.cells, panel),
    "a panel that ends within a round of the types": (tissues.cells, partial(panel, size=30)),
    "deconvolve": (tissues.cells, deconvolve),
}


@cache
def expected(analysis, seed):
    make, run = ANALYSES[analysis]
    return run(make(), seed=seed, threads=1)


def distance(first, second):
    """The root mean squared difference, relative to the spread, in each column."""
    assert first.index.equals(second.index)
    assert np.array_equal(first.isna(), second.isna())
    return ((first - second) ** 2).mean() ** 0.5 / first.std()


@pytest.mark.parametrize("change", [shuffled, respelt, stored_otherwise])
@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_result_moves_by_no_more_than_rounding_or_another_seed(analysis, change, monkeypatch):
    make, run = ANALYSES[analysis]
    first = expected(analysis, 0)
    by_seed = np.maximum(*(distance(first, expected(analysis, other)) for other in (1, 2)))
    changed = run(change(make(), np.random.default_rng(2), monkeypatch), seed=0, threads=3)
    assert (distance(first, changed) <= 3 * by_seed + 1e-4).all()
