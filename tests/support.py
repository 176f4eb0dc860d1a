"""Small cohorts, and shorthand for analysing and comparing them."""

from __future__ import annotations

import base64
import gzip
import re
import zlib
from contextlib import suppress
from dataclasses import fields
from functools import cache
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import genewinnow as gw
from genewinnow.counts.counts import Counts
from genewinnow.de.result import Tables
from genewinnow.simulate import Biology, case_control, simulate_cells

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
STORED = Path(__file__).parent / "stored"
ROLES = {"donor": "donor", "condition": "condition", "control": "control"}
NUMBERS = ["mean_count", "log2fc", "log2fc_se", "statistic", "pvalue", "padj"]
CLEAR = Biology(n_genes=200, mean_count=3, share_changed=0.12, log2fc=1.5, n_states=2, donor_spread=0.1)


@cache
def _cohort(seed: int) -> ad.AnnData:
    return case_control(5, 5, 24, CLEAR, seed)


def cohort(seed: int = 0, **columns: object) -> ad.AnnData:
    """Five controls, then five cases. Further columns are given as one value for each donor."""
    cells = _cohort(seed).copy()
    donor = pd.factorize(cells.obs["donor"])[0]
    for name, values in columns.items():
        cells.obs[name] = pd.Series(values).array[donor]
    return cells


def typed_cohort(names: tuple[str, ...] = ("B", "T")) -> ad.AnnData:
    """The same donors with several cell types, each with its own changed genes."""
    types = {name: cohort(seed) for seed, name in enumerate(names)}
    cells = ad.concat(types, label="cell_type", index_unique="-")
    cells.var = pd.DataFrame({name: part.var["true_log2fc"] for name, part in types.items()})
    return cells


def simulate(columns: dict[str, object], n_cells: int = 20, **exposures: str) -> ad.AnnData:
    """Cells of a table of samples. Each exposure is an expression of its columns, and a column of `var`."""
    samples = pd.DataFrame(columns).assign(n_cells=n_cells)
    values = {name: samples.eval(text, engine="python") for name, text in exposures.items()}
    return simulate_cells(samples, values, CLEAR)


def paired_cohort(n_donors: int = 6) -> ad.AnnData:
    """Each donor before and after treatment."""
    donors = np.repeat([f"d{number}" for number in range(n_donors)], 2)
    columns = {"donor": donors, "condition": ["control", "case"] * n_donors}
    return simulate(columns, true_log2fc="condition == 'case'")


def analyse(data: object, **options: object) -> gw.DEResult:
    """The quickest analysis, for tests in which the fit is not the point."""
    return gw.differential_expression(data, **ROLES | {"method": "pseudobulk", "checks": False} | options)


def refusal(data: object, **options: object) -> str:
    """The message with which the analysis is refused."""
    with pytest.raises(gw.InputError) as caught:
        analyse(data, **options)
    return str(caught.value)


def as_counts(matrix: object, block_size: int = 64) -> Counts:
    n_cells, n_genes = matrix.shape
    obs = pd.DataFrame(index=[f"c{number}" for number in range(n_cells)])
    genes = pd.Index([f"g{number}" for number in range(n_genes)])
    return Counts(matrix, obs, genes, np.ones(n_genes, bool), block_size=block_size)


def with_matrix(cells: ad.AnnData, matrix: object) -> ad.AnnData:
    return ad.AnnData(matrix, cells.obs.copy(), cells.var.copy())


def log_normalised(counts: object, target: float = 1e4) -> sparse.csr_matrix:
    dense = sparse.csr_matrix(counts).toarray()
    return sparse.csr_matrix(np.log1p(dense / dense.sum(axis=1, keepdims=True) * target), dtype=np.float32)


def write(cells: ad.AnnData, path: Path, **options: object) -> Path:
    """Write a copy, since writing turns text columns into categories."""
    cells.copy().write_h5ad(path, **options)
    return path


def contents(folder: Path) -> dict[Path, bytes | None]:
    """Everything under a folder, hidden or not."""
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def shared_file(name: str) -> Path:
    """Real data from beside the repository. The test is skipped without it."""
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return SHARED_DATA / name


def said(result: gw.DEResult) -> str:
    return "\n".join(result.notes)


def assert_same(result: gw.DEResult, expected: gw.DEResult, tolerance: float = 1e-7) -> None:
    """The same numbers for every gene, whatever things are called."""
    assert expected.genes["pvalue"].notna().any()
    np.testing.assert_allclose(result.genes[NUMBERS], expected.genes[NUMBERS], tolerance, tolerance)


def assert_identical(result: gw.DEResult, expected: gw.DEResult) -> None:
    """Every table equal to the last digit."""
    pd.testing.assert_frame_equal(result.across_types, expected.across_types, check_exact=True)
    for field in fields(Tables):
        pd.testing.assert_frame_equal(
            getattr(result, field.name), getattr(expected, field.name), check_exact=True, obj=field.name
        )


def assert_recovers(result: gw.DEResult, truth: pd.Series, **which: str) -> None:
    """The planted changes come out with their sign and size, and make up the calls."""
    genes = result.tested_genes(**which).query("mean_count > 0.5")
    planted = truth.to_numpy()[genes["gene_index"]]
    changed, called = planted != 0, genes["padj"].to_numpy() <= 0.05
    assert changed.sum() >= 8
    assert np.median(genes["log2fc"][changed] / planted[changed]) == pytest.approx(1, abs=0.2)
    assert called[changed].mean() > 0.7
    assert changed[called].mean() > 0.75


def unpacked(path):
    """A file's bytes, and those of all that is compressed in it."""
    content = path.read_bytes()
    yield content
    if path.suffix == ".gz":
        yield gzip.decompress(content)
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            yield from (array.tobytes() for array in arrays.values())
    for text in re.findall(rb"[A-Za-z0-9+/]{24,}={0,2}", content) if path.suffix == ".html" else ():
        with suppress(ValueError, zlib.error):
            yield (packed := base64.b64decode(text))
            yield zlib.decompress(packed, wbits=47)
