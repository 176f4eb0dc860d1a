"""A real Dask cluster of separate processes gives what threads give, to the last digit."""

import itertools
import os
import socket
import threading

import distributed
import numpy as np
import pandas as pd
import psutil
import pytest
from support import ROLES, analyse, assert_identical, cohort, refusal, typed_cohort, write

import genewinnow as gw
from genewinnow.counts import counts
from genewinnow.de import embedding, testing
from genewinnow.de.settings import FitSettings
from genewinnow.io.cells.stored import StoredMatrix
from genewinnow.running import dask_cluster
from genewinnow.running.cluster import spread_map, use_scheduler
from genewinnow.simulate import Planting, planted_programs

SAMPLED = {"cell_type": "cell_type", "covariates": "phase", "fit": FitSettings(k=3, max_cells=120)}


@pytest.fixture(scope="module")
def client():
    with dask_cluster.start_local(2) as cluster, dask_cluster._join(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(counts, "_BLOCK_SIZES", (128, 128))


@pytest.fixture(scope="module")
def cells():
    cells = typed_cohort()
    cells.obs["phase"] = np.resize(["G1", "S"], cells.n_obs)
    return cells


@pytest.fixture(scope="module")
def file(cells, tmp_path_factory):
    return write(cells, tmp_path_factory.mktemp("cells") / "cells.h5ad", compression="gzip")


def assert_same_fits(result, expected):
    assert_identical(result, expected)
    for entry, other in zip(result.cell_types, expected.cell_types, strict=True):
        assert entry.embedding.n_fitted_cells < len(entry.cohort.cells)
        np.testing.assert_array_equal(entry.embedding.factors.scores, other.embedding.factors.scores)


@pytest.mark.parametrize("method", ["esvd", "published"])
def test_workers_read_the_file_and_fit_the_cell_types(client, file, method, monkeypatch):
    expected, read_here, read = analyse(file, method=method, **SAMPLED), [], StoredMatrix.runs
    monkeypatch.setattr(StoredMatrix, "runs", lambda *given: read_here.append(given[1:]) or read(*given))
    monkeypatch.setattr(embedding, "optimise", None)
    monkeypatch.setattr(testing, "fit_pseudobulk", None)  # the workers test them too
    assert_same_fits(analyse(file, method=method, scheduler=client, **SAMPLED), expected)
    assert 0 < sum(len(starts) * size for starts, size in read_here) < 300  # the probes that find the counts


def test_cells_in_memory_are_sent_to_the_workers(client, cells):
    options = {"method": "esvd", **SAMPLED}
    assert_same_fits(analyse(cells, scheduler=client, **options), analyse(cells, **options))


def test_a_panel_and_fractions_are_the_same(client, file, cells):
    bulk = pd.DataFrame({"mixed": np.asarray(cells.X.sum(axis=0)).ravel()}, cells.var_names)
    here, there = (
        gw.deconvolve(bulk, file, cell_type="cell_type", donor="donor", scheduler=own)
        for own in (None, client)
    )
    pd.testing.assert_frame_equal(there.panel.genes, here.panel.genes, check_exact=True)
    pd.testing.assert_frame_equal(there.estimates, here.estimates, check_exact=True)


def test_programs_and_their_scores_are_the_same(client, tmp_path):
    file = write(planted_programs(600, 200, Planting(n_programs=2)), tmp_path / "cells.h5ad")
    here, there = (gw.find_programs(file, stability=False, scheduler=own) for own in (None, client))
    assert len(here.programs)
    pd.testing.assert_frame_equal(there.programs, here.programs, check_exact=True)
    pd.testing.assert_frame_equal(there.score(file, scheduler=client), here.scores, check_exact=True)


def test_the_command_takes_an_address(client, file, command):
    roles = [word for name, value in ROLES.items() for word in (f"--{name}", value)]
    address = client.scheduler.address
    done = command(
        "de", file, *roles, "--method", "pseudobulk", "--no-checks", "--scheduler", address, "-o", "o"
    )
    assert done.status == 0, done.err
    assert_identical(gw.load("o"), analyse(file))


def test_a_bad_count_that_a_worker_finds_is_named(client, tmp_path):
    cells = cohort()
    cells.X = cells.X.astype(np.float32)
    cells.X.data[-1] = np.nan
    path = write(cells, tmp_path / "bad.h5ad")
    assert f"in cell '{cells.obs_names[-1]}' is missing" in refusal(path, scheduler=client)


def test_a_fault_of_a_workers_disk_is_not_taken_for_a_lost_scheduler(client, tmp_path):
    with use_scheduler(client, None), pytest.raises(FileNotFoundError):
        list(spread_map(os.stat, [tmp_path / "gone"]))


def test_a_worker_with_another_release_is_refused(client, monkeypatch):
    monkeypatch.setattr(dask_cluster, "_RELEASE", "0.0.0")
    assert "this is 0.0.0. Install the same" in refusal(cohort(), scheduler=client)


def test_a_worker_on_another_python_is_refused(client, monkeypatch):
    said = f"worker runs Python {dask_cluster._PYTHON}, and this is Python 3.9."
    with use_scheduler(client, None):  # as if it had joined later
        monkeypatch.setattr(dask_cluster, "_PYTHON", "3.9")
        with pytest.raises(gw.InputError, match=said):
            list(spread_map(abs, [1]))
    with pytest.raises(gw.InputError, match=said), use_scheduler(client, None):
        pass


def test_a_local_cluster_listens_on_this_machine_alone(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    ports = [own for process in processes for own in process.net_connections() if own.status == "LISTEN"]
    assert {port.laddr.ip for port in ports} == {"127.0.0.1"}


def test_killing_a_worker_midway_changes_nothing(client, file, monkeypatch):
    before, calls, result = set(client.run(os.getpid).values()), itertools.count(), dask_cluster._result
    victim = psutil.Process(min(before))

    def kill_on_the_second(future):
        if next(calls) == 1:
            victim.kill()
        return result(future)

    monkeypatch.setattr(dask_cluster, "_result", kill_on_the_second)
    options = {"method": "esvd", **SAMPLED}
    assert_same_fits(analyse(file, scheduler=client, **options), analyse(file, **options))
    assert victim.pid not in client.run(os.getpid).values()


def test_local_starts_workers_and_stops_them():
    with use_scheduler("local", 1):
        [worker] = set(spread_map(lambda _: os.getpid(), range(3)))
    assert worker != os.getpid()
    assert not psutil.pid_exists(worker)


def test_a_scheduler_that_goes_away_is_named(monkeypatch):
    monkeypatch.setattr(dask_cluster, "_SECONDS_TO_CONNECT", 1)
    empty = distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    threading.Timer(1.5, empty.close).start()
    assert "connection to the Dask scheduler was lost" in refusal(cohort(), scheduler=empty.scheduler_address)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(dask_cluster, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as held:  # bound, so that it is nobody else's, and not listening
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        assert f"No Dask scheduler answers at '{address}'" in refusal(cohort(), scheduler=address)
    assert "No Dask scheduler answers at 'nonsense://'" in refusal(cohort(), scheduler="nonsense://")
    assert "not int" in refusal(cohort(), scheduler=4)
