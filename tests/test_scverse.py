"""Results in the real scanpy and decoupler. They are slow to import, so only this file does."""

from functools import cache

import anndata as ad
import matplotlib
import numpy as np
import pandas as pd
import pytest
from support import analyse, cohort, simulate, typed_cohort

import genewinnow as gw

sc = pytest.importorskip("scanpy")
dc = pytest.importorskip("decoupler")

DONORS = [f"d{number}" for number in range(12)]
TYPES = ["B", "CD4+ T/NK"]


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    matplotlib.pyplot.close("all")


def typed_cells():
    cells = typed_cohort((*TYPES, "rare"))
    cells.var = cells.var[["B"]]  # B's true changes; AnnData cannot write the other type's name
    return cells[(cells.obs["cell_type"] != "rare") | (cells.obs["donor"] == "donor01")].copy()


@cache
def typed():
    return analyse(typed_cells(), cell_type="cell_type")


def written(cells, path):
    if path.suffix == ".zarr":
        cells.write_zarr(path)
        return ad.read_zarr(path)
    cells.write_h5ad(path)
    return ad.read_h5ad(path)


def dot_colours(cells, **options):
    options = {"key": "de", "n_genes": 3, "values_to_plot": "logfoldchanges"} | options
    return sc.pl.rank_genes_groups_dotplot(cells, return_fig=True, **options).dot_color_df


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_scanpy_reads_each_cell_types_genes_from_a_written_file(name, tmp_path):
    cells = typed_cells()
    typed().annotate(cells)
    cells = written(cells, tmp_path / name)
    colours = dot_colours(cells)
    assert sorted(colours.index) == TYPES
    for cell_type in TYPES:
        genes = typed().tested_genes(cell_type).set_index("gene")
        ranked = sc.get.rank_genes_groups_df(cells, cell_type, key="de").set_index("names")
        assert len(ranked) == cells.n_vars
        assert ranked["scores"].is_monotonic_decreasing
        expected = genes[["statistic", "log2fc", "pvalue", "padj"]]
        np.testing.assert_array_equal(ranked.loc[genes.index], expected)
        np.testing.assert_array_equal(colours.loc[cell_type], genes["log2fc"][colours.columns])


def test_one_cell_type_is_plotted_by_condition_and_an_untested_gene_shows_no_change():
    cells = cohort()
    cells.X = cells.X.multiply(np.arange(cells.n_vars) != 7).tocsr()
    result = analyse(cells)
    result.annotate(cells)
    calls = sc.get.rank_genes_groups_df(cells, "case", key="de", pval_cutoff=0.05)
    assert set(calls["names"]) == set(result.calls["gene"]) != set()
    best = result.calls.iloc[0]
    colours = dot_colours(cells, n_genes=None, var_names=[best["gene"], cells.var_names[7]])
    np.testing.assert_array_equal(
        colours.loc[["case", "control"]], [[best["log2fc"], 0], [-best["log2fc"], 0]]
    )
    drawn = sc.pl.rank_genes_groups_dotplot(cells, key="de", n_genes=2, show=False)
    assert len(drawn["mainplot_ax"].get_xticklabels()) == 4


def test_levels_and_numeric_conditions_become_groups():
    columns = {
        "donor": DONORS,
        "condition": ["control", "low", "high"] * 4,
        "age": np.linspace(20.5, 75.5, 12),
    }
    cells = simulate(columns, a="condition == 'high'")
    analyse(cells).annotate(cells)
    assert set(sc.get.rank_genes_groups_df(cells, None, key="de")["group"]) == {"low", "high"}
    dots = sc.pl.rank_genes_groups_dotplot(cells, key="de", n_genes=2, return_fig=True)
    assert set(dots.dot_color_df.index) == {"control", "low", "high"}
    analyse(cells, condition="age", control=None).annotate(cells)
    assert set(dot_colours(cells).index) == {"low age", "high age"}
    assert cells.obs["age"][cells.obs["de_group"] == "high age"].min() > 48


def test_umap_is_coloured_by_a_program(tmp_path):
    planting = gw.simulate.Planting(n_programs=2, strength=1.6, mean_count=2.0)
    cells = gw.simulate.planted_programs(400, 100, planting)
    programs = gw.find_programs(cells, stability=False)
    programs.annotate(cells)
    cells.obsm["X_umap"] = np.random.default_rng(0).normal(size=(cells.n_obs, 2))
    for name in ("cells.h5ad", "cells.zarr"):
        ax = sc.pl.umap(written(cells, tmp_path / name), color="program_1", sort_order=False, show=False)
        np.testing.assert_allclose(ax.collections[0].get_array(), programs.scores["program_1"], rtol=1e-6)

    cells.obs["mine"] = 1
    programs.rename({1: "mine", 2: "a/b"}).annotate(cells)
    assert list(cells.obs.columns[-2:]) == ["programs_mine", "a_b"]
    assert "program_1" not in cells.obs
    assert (cells.obs["mine"] == 1).all()


def test_decoupler_finds_the_sets_that_were_planted_in_one_type():
    change = typed_cells().var["B"]
    sets = {"up": change.index[change > 0], "down": change.index[change < 0]}
    net = pd.concat(pd.DataFrame({"source": name, "target": genes}) for name, genes in sets.items())
    scores, padj = dc.mt.ulm(typed().to_decoupler(), net.reset_index(drop=True), tmin=3)
    assert list(scores.index) == TYPES
    assert scores.loc["B", "up"] > 0 > scores.loc["B", "down"]
    assert padj.loc["B"].max() < 1e-3 < padj.loc[TYPES[1]].min()
