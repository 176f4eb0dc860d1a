"""Past a limit comes one message, soon, and in little memory."""

import resource
import time
from contextlib import contextmanager
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import write

import genewinnow as gw
from genewinnow.bulk.reference.moments import _two_way_fit
from genewinnow.bulk.study.settings import StudySettings

N_CELLS, N_GENES = 60_000, 20_000
DE = "de --donor donor --condition arm --control 0"
PANEL = "panel --cell-type type"


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    """Few counts, in so many cells and genes that a table of one by the other takes gigabytes."""
    cell = np.arange(N_CELLS)
    donor = cell % 400
    columns = {"donor": donor, "arm": donor % 2, "type": cell // 400 % 20, "share": cell / N_CELLS}
    columns |= {"pool": cell % 5000, "site": donor % 97, "lab": donor % 89, "age": donor / 7}
    columns |= {"barcode": np.char.add("AAC", cell.astype(str)), "first": cell < 3000}
    counts = sparse.csr_matrix((cell % 3 + 1, (cell, cell % N_GENES)))
    cells = ad.AnnData(counts, pd.DataFrame(columns, cell.astype(str)))
    return write(cells, tmp_path_factory.mktemp("limits") / "cells.h5ad")


@contextmanager
def one_more_gigabyte():
    if not (sizes := Path("/proc/self/statm")).exists():
        pytest.skip("needs Linux")
    used = int(sizes.read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{DE} --donor barcode", "limit for --donor"),
        (f"{DE} --donor pool --where first=True", "tells cells apart"),
        (f"{DE} --cell-type barcode", "limit for --cell-type"),
        (f"{DE} --cell-type pool", "1,000 cell types"),
        (f"{DE} --condition share", "limit for --condition"),
        (f"{DE} --batch share", "limit for --batch"),
        (f"{DE} --batch pool", "200 columns"),
        (f"{DE} --covariate barcode", "limit for --covariate"),
        (f"{DE} --condition site --cell-type type", "30,000,000 tests"),
        (f"{DE} --formula ~arm*C(site)*C(lab)", "limit of 200 columns"),
        (f"{DE} --formula ~arm+bs(age,df=1000000)", "limit of 200 columns"),
        (f"{DE} -k 100000", "between 1 and 200"),
        (f"{DE} --shuffles 100000", "between 0 and 1000"),
        ("programs --donor share", "limit for --donor"),
        ("programs --donor donor --condition pool --control 0", "200 columns"),
        ("panel --cell-type pool", "100 cell types"),
        (f"{PANEL} --donor pool --where first=True", "tells cells apart"),
        (f"{PANEL} --donor pool", "400,000,000 sums"),
        (f"{PANEL} --size 1000000", "between 2 and 5000"),
    ],
)
def test_a_command_past_a_limit_is_refused(line, cause, atlas, command, tmp_path):
    start = time.process_time()
    with one_more_gigabyte():
        finished = command(*line.split(), atlas, "-o", "out", "--threads", 1)
    assert (finished.status, cause in finished.err) == (2, True), finished.err
    assert time.process_time() - start < 10
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fit", [gw.find_programs, gw.fit_autoencoder])
def test_a_dense_sample_past_the_limit_is_refused(fit):
    cells = ad.AnnData(sparse.eye(210_000, 10_000, format="csr"))
    with one_more_gigabyte(), pytest.raises(gw.InputError, match="2,000,000,000 values"):
        fit(cells, fit_cells=10**6, n_genes=10_000)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gw.fit_autoencoder("unread.h5ad", 100_000),
        lambda: gw.AutoencoderSettings(hidden=(10**6,)),
        lambda: gw.SearchSettings(population=10**6),
        lambda: gw.run_study(replicates=10**6),
        lambda: StudySettings(cells_per_type=(10**7,)),
    ],
)
def test_a_setting_past_its_limit_is_refused(make):
    with pytest.raises(gw.InputError, match="must be"):
        make()


def test_rna_content_needs_no_table_of_donors_by_donors():
    rng = np.random.default_rng(0)
    donor, cell_type = np.divmod(np.arange(30_000), 3)
    values, weights = rng.normal(size=30_000), rng.uniform(1, 9, 30_000)
    with one_more_gigabyte():
        _two_way_fit(values, weights, donor, cell_type)
    few = [part[:20] for part in (values, weights, donor, cell_type)]
    of_type, of_donor, covariance, variance = _two_way_fit(*few)
    matrix = np.hstack([np.eye(3)[few[3]], np.eye(7)[few[2]]])
    inverse = np.linalg.inv(matrix.T * few[1] @ matrix + np.diag([0] * 3 + [2] * 7))
    np.testing.assert_allclose([*of_type, *of_donor], inverse @ matrix.T @ (few[0] * few[1]))
    np.testing.assert_allclose(covariance, inverse[:3, :3])
    np.testing.assert_allclose(variance, np.diag(matrix @ inverse @ matrix.T))
