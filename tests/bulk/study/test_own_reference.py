from functools import cache

import numpy as np
import pandas as pd
import pytest

import genewinnow as gw
from genewinnow.bulk.settings import ReferenceColumns
from genewinnow.bulk.study.cases import OwnReference
from genewinnow.bulk.study.design import scenarios
from genewinnow.bulk.study.settings import StudySettings
from genewinnow.io.cells import open_counts

FEW = {"cell_type": "cell_type", "quick": True, "strategy": ["markers", "all-genes"]}


@cache
def cells():
    return gw.simulate.Tissue.draw(3, 200).cells(n_donors=4, n_cells=25)


def test_the_command_and_the_call_study_the_users_cells(command, tmp_path):
    data = cells().copy()
    data.write_h5ad(tmp_path / "cells.h5ad")
    words = ["--reference", "cells.h5ad", "--cell-type", "cell_type", "--donor", "donor", "--quick"]
    assert (
        command("study", *words, "--strategy", "markers", "--strategy", "all-genes", "-o", "out").status == 0
    )
    found = gw.run_study(data, donor="donor", threads=1, **FEW)
    pd.testing.assert_frame_equal(gw.load(tmp_path / "out").runs, found.runs, check_dtype=False)
    assert (data.X != cells().X).nnz == 0
    assert list(found.recovery("own reference").index) == ["markers", "all-genes", "markers (nested)"]
    assert found.summary["rmse"].max() < 0.15
    assert "against all-genes" in found.answers()[2]


def test_each_donor_is_held_out_in_turn_and_mixed_as_stated():
    settings = StudySettings().for_own_reference()
    with open_counts(cells()) as counts:
        own = OwnReference.read(counts, ReferenceColumns("cell_type", "donor"), settings)
    rng = np.random.default_rng(0)
    held = []
    for replicate in range(4):
        case = own.case(settings, scenarios(settings)[0], replicate, rng)
        held += list(case.others.obs["donor"].unique())
        assert held[-1] not in set(case.counts.obs["donor"])
    assert sorted(held) == sorted(set(cells().obs["donor"]))
    means = cells()[cells().obs["donor"] == held[-1]].to_df().groupby(cells().obs["cell_type"]).mean()
    samples = case.samples(tuple(means.index), None, rng)
    expected = (samples.fractions @ means).to_numpy()
    expected = (expected / expected.mean(axis=1, keepdims=True) * 1000 * case.ratio).T
    assert np.median(np.abs(samples.values / (expected + 1e-9) - 1)) < 0.08


def test_without_donors_and_with_a_rare_type_the_study_says_what_it_did():
    data = cells().copy()
    data.obs["cell_type"] = ["rare"] * 5 + list(data.obs["cell_type"][5:])
    summary = repr(gw.run_study(data, **FEW))
    assert "held out cells, not donors" in summary
    assert "Dropped 5 cells of type 'rare'" in summary


def test_a_type_of_one_donor_does_not_stop_the_study():
    data = cells().copy()
    is_own = (data.obs["donor"] == data.obs["donor"].iloc[0]) & (data.obs["cell_type"] == "type1")
    data.obs["cell_type"] = np.where(is_own, "lone", data.obs["cell_type"])
    found = gw.run_study(data, donor="donor", replicates=4, nested="none", **FEW)
    assert found.runs["rmse"].notna().all()
    assert "'lone', seen in one donor only" in repr(found)


def test_a_reference_that_cannot_be_split_is_refused():
    with pytest.raises(gw.InputError, match="which column of the reference"):
        gw.run_study(cells())
    data = cells().copy()
    data.obs["sorted"] = "tube of " + data.obs["cell_type"].astype(str)
    with pytest.raises(gw.InputError, match="several donors have"):
        gw.run_study(data, donor="sorted", **FEW)
