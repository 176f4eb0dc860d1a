"""Names in a column of donors that are not people, and rows that are not cells."""

import numpy as np
import pandas as pd
import pytest
from support import CLEAR, analyse, assert_same, cohort, refusal, said

import genewinnow as gw
from genewinnow.design.labels import as_identifiers, looks_measured


@pytest.mark.parametrize(
    "names",
    [("pooled", "unknown"), ("Doublet", "Negative"), ("na", "unassigned"), ("pooled_1", "unknown donor")],
)
def test_placeholders_are_not_people(names):
    cells = cohort()
    sheet = cells.obs[["donor", "condition"]].drop_duplicates().reset_index(drop=True)
    turn = np.arange(cells.n_obs) % 10
    expected = analyse(cells[turn > 1])
    cells.obs["donor"] = np.select([turn == 0, turn == 1], names, cells.obs["donor"].astype(str))
    assert_same(result := analyse(cells), expected)
    assert all(f"'{name}'" in said(result) for name in names)
    assert gw.inspect(cells).cells["donor"].nunique() == 10
    cells.obs = cells.obs[["donor"]]
    assert_same(analyse(cells, metadata=sheet), expected)


def test_a_column_of_placeholders_alone():
    cells = cohort(who=["pooled", "unknown"] * 5)
    assert "Nothing can be tested" in refusal(cells, donor="who", paired=True)
    with_column, without = (
        gw.select_panel(cells, cell_type="condition", donor=name) for name in ("who", None)
    )
    assert list(with_column.genes["selected"]) == list(without.genes["selected"])


def test_pools_of_animals_are_replicates():
    cells = cohort(pool=[f"pool {number}" for number in range(10)])
    assert analyse(cells, donor="pool").summary["n_donors"].item() == 10


@pytest.mark.parametrize(
    ("name", "scale", "most"), [("x", 4, 999), ("x", 1, 999), ("x", 0.5, 999), ("pct", 1, 8)]
)
def test_a_measurement_is_no_donor(name, scale, most):
    cells = gw.simulate.case_control(4, 4, 150, CLEAR)
    cells.obs[name] = np.random.default_rng(0).gamma(4, scale, cells.n_obs).round()
    assert "measurement of each cell" in refusal(cells[cells.obs[name] <= most], donor=name)


@pytest.mark.parametrize("seed", range(10))
def test_numbered_donors_with_few_cells_are_no_measurement(seed):
    rng = np.random.default_rng(seed)
    donors = np.repeat(rng.choice(200, 80, replace=False), 1 + rng.poisson(rng.lognormal(seed / 4, 1, 80)))
    assert not looks_measured(as_identifiers(pd.Series(rng.permutation(donors))))


@pytest.mark.parametrize("n_visits", [2, 4, 12])
def test_sums_of_several_visits_are_not_cells(n_visits):
    cells = cohort()
    rng = np.random.default_rng(0)
    obs = (
        cells.obs[["donor", "condition"]]
        .drop_duplicates()
        .merge(pd.Series(range(n_visits), name="visit"), "cross")
    )
    sums = type(cells)(rng.poisson(rng.lognormal(4, 1, 200), (len(obs), 200)), obs.rename(index=str))
    assert "--summed" in refusal(sums)
    assert isinstance(analyse(sums, summed=True), gw.DEResult)


def test_a_few_numbered_donors_of_any_sizes_are_no_measurement():
    rng = np.random.default_rng(0)
    for n_donors in rng.integers(4, 30, 100):
        donors = np.repeat(np.arange(n_donors), 1 + rng.poisson(rng.lognormal(4, 1, n_donors)))
        assert not looks_measured(as_identifiers(pd.Series(rng.permutation(donors))))
