"""One design, given to every analysis that compares groups, is read alike by all."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import genewinnow as gw
from genewinnow.simulate import Planting, planted_programs

N_SAMPLES = 16
TWO = ["control", "case"]
PAIRS = np.repeat(np.arange(8), 2)


@cache
def cells():
    """Programs in cells of two types, dealt to samples."""
    data = planted_programs(1600, 200, Planting(n_programs=2))
    is_first = np.arange(data.n_obs) // N_SAMPLES % 2 == 0
    counts = data.X.toarray()
    counts[:, -30:] *= is_first[:, None]
    counts[:, -60:-30] *= ~is_first[:, None]
    data.X = counts
    samples = [f"s{number % N_SAMPLES:02d}" for number in range(data.n_obs)]
    data.obs = pd.DataFrame({"library": samples, "type": np.where(is_first, "A", "B")}, data.obs_names)
    return data


@cache
def panel():
    return gw.select_panel(cells(), cell_type="type")


def sheet(**columns):
    names = [f"s{number:02d}" for number in range(N_SAMPLES)]
    return pd.DataFrame({"library": names, "donor": [f"d{name}" for name in names]} | columns)


def labelled(table):
    data = cells().copy()
    data.obs = data.obs.join(table.set_index("library"), on="library")
    return data


def by_de(table, **options):
    result = gw.differential_expression(
        labelled(table), donor="donor", condition="arm", method="pseudobulk", checks=False, **options
    )
    return result.summary, result.notes


def by_proportions(table, **options):
    result = gw.differential_abundance(
        labelled(table), donor="donor", condition="arm", cell_type="type", **options
    )
    return result.types.query("status != 'reference'"), result.notes


def by_programs(table, **options):
    result = gw.find_programs(labelled(table), donor="donor", condition="arm", stability=False, **options)
    return result.activity, result.notes


def by_deconvolve(table, covariates=None, **options):
    bulk = cells().to_df().groupby(cells().obs["library"], observed=True).sum().T
    result = gw.deconvolve(
        bulk, panel(), samples=table, condition="arm", subject="donor", adjust=covariates, **options
    )
    return result.comparisons, result.notes


ANALYSES = pytest.mark.parametrize("analysis", [by_de, by_proportions, by_programs, by_deconvolve])
# name: columns, options, tested contrasts, words of the notes
DESIGNS = {
    "two groups": ({"arm": TWO * 8}, {"control": "control"}, ["case vs control"], "Unpaired"),
    "pairs": ({"arm": TWO * 8, "donor": PAIRS}, {"control": "control"}, ["case vs control"], "Paired"),
    "a number": ({"arm": np.linspace(20, 80, 16)}, {}, ["arm"], "continuous"),
    "a control called NA": ({"arm": ["NA", "X"] * 8}, {"control": "NA"}, ["X vs NA"], "Unpaired"),
    "three levels": (
        {"arm": np.resize(["a", "b", "c"], 16)},
        {"control": "a"},
        ["b vs a", "c vs a", "arm (joint)"],
        "Unpaired",
    ),
    "an interaction": (
        {"arm": TWO * 8, "site": np.repeat(["x", "y"], 8)},
        {"control": "control", "formula": "~ arm * site", "contrast": "case vs control"},
        ["case vs control"],
        "site",
    ),
    "nested pools": (
        {"arm": np.repeat(TWO, 8), "pool": [f"p{number}" for number in PAIRS]},
        {"control": "control", "formula": "~ arm + (1|pool)"},
        ["case vs control"],
        "random effect",
    ),
    "labels that differ in case": (
        {"arm": ["AA", "Aa"] * 8},
        {"control": "AA", "exact_labels": True},
        ["Aa vs AA"],
        "Unpaired",
    ),
}


@ANALYSES
@pytest.mark.parametrize("name", DESIGNS)
def test_a_design_gives_the_same_contrasts(name, analysis):
    columns, options, contrasts, words = DESIGNS[name]
    tests, notes = analysis(sheet(**columns), **options)
    assert tests["contrast"].unique().tolist() == contrasts
    assert (tests["status"] == "tested").all()
    assert words in " ".join(notes)


@ANALYSES
@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"arm": ["control", "Control", "case", "case"] * 4}, {}, "exact-labels"),
        ({"arm": TWO * 8, "site": ["x", "y"] * 8}, {"covariates": "site"}, "confounded"),
        ({"arm": ["control"] * 16}, {}, "one value"),
    ],
    ids=["two spellings", "confounded", "one group"],
)
def test_a_faulty_design_is_refused_for_the_same_cause(columns, options, words, analysis):
    with pytest.raises(gw.InputError, match=words):
        analysis(sheet(**columns), control="control", **options)


def test_a_panel_reads_labels_as_the_others_do():
    data = cells().copy()
    data.obs["type"] = data.obs["type"].map({"A": "t", "B": "T"})
    with pytest.raises(gw.InputError, match="exact-labels"):
        gw.select_panel(data, cell_type="type")
    assert set(gw.select_panel(data, cell_type="type", exact_labels=True).signature) == {"t", "T"}
