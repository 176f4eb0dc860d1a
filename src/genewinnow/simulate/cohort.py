"""Cohorts of donors with planted differential expression."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from genewinnow.arrays import Floats
from genewinnow.settings import documented, setting

if TYPE_CHECKING:
    import anndata as ad

_LN2 = np.log(2)


@documented()
@dataclass(frozen=True)
class Biology:
    """The sizes of the sources of variation in a simulated cohort.

    Spreads are standard deviations of natural log expression.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> no_change = gw.simulate.Biology(share_changed=0)
    """

    n_genes: int = setting(1000, "The number of genes.")
    mean_count: float = setting(0.8, "The mean count of a gene in a cell.")
    share_changed: float = setting(0.08, "The share of genes that each exposure changes.")
    log2fc: float = setting(0.9, "The typical size of a change.")
    share_up: float = setting(0.5, "The share of the changes that are increases.")
    n_states: int = setting(6, "The axes along which the cells of a sample differ.")
    state_shift: float = setting(
        0.0, "How far the first exposure moves cells along the first axis, in cell spreads."
    )
    donor_spread: float = setting(0.18, "How much donors differ.")
    sample_spread: float = setting(0.08, "How much the samples of a donor differ.")
    response_spread: float = setting(0.0, "How much donors differ in their response to the first exposure.")
    batch_spread: float = setting(0.12, "How much batches differ.")


def simulate_cells(
    samples: pd.DataFrame, exposures: Mapping[str, ArrayLike], biology: Biology | None = None, seed: int = 0
) -> ad.AnnData:
    """Draw negative binomial counts for a table of samples.

    Parameters
    ----------
    samples : DataFrame
        A row for each sample, with the columns `donor` and `n_cells`. A column `batch`, if there is
        one, moves every gene a little.
    exposures : dict
        For each name, a value for each sample. It changes random genes of its own, by `var[name]` log2
        units for each unit.
    biology : Biology, optional
        The number of genes, and the sizes of the changes and of the noise.
    seed : int, default 0
        The seed of the random draws.

    Returns
    -------
    AnnData
        The counts, with the samples' columns in `obs` and the true changes in `var`.

    Examples
    --------
    >>> import pandas as pd
    >>> samples = pd.DataFrame({"donor": list("abcd"), "dose": [0, 1, 2, 3], "n_cells": 10})
    >>> gw.simulate.simulate_cells(samples, {"true_slope": samples["dose"]}).shape
    (40, 1000)
    """
    biology = biology or Biology()
    rng = np.random.default_rng(seed)
    n_genes = biology.n_genes
    baseline = np.exp(rng.normal(0, 1.4, n_genes))
    baseline *= biology.mean_count / baseline.mean()
    states = _sparse_axes(rng, biology.n_states, n_genes, 0.35)
    truth = np.array([planted_changes(rng, biology) for _ in exposures])
    truth[0] += biology.state_shift * states[0] / _LN2 if biology.n_states else 0
    exposure = np.column_stack([np.asarray(values, dtype=float) for values in exposures.values()])
    shifts = exposure @ truth * _LN2 + _sample_noise(rng, samples, exposure[:, 0], states, biology)
    shape = rng.gamma(3, 2, n_genes) + 0.5

    blocks = []
    for n_cells, shift in zip(samples["n_cells"], shifts, strict=True):
        log_depth = rng.normal(rng.normal(0, 0.2), 0.4, (n_cells, 1))
        mean = baseline * np.exp(log_depth + shift + rng.normal(size=(n_cells, len(states))) @ states)
        blocks.append(
            sparse.csr_matrix(rng.negative_binomial(shape, shape / (shape + mean)).astype(np.int32))
        )
    obs = samples.iloc[np.repeat(np.arange(len(samples)), samples["n_cells"])].drop(columns="n_cells")
    obs.index = pd.Index([f"cell{index}" for index in range(len(obs))], dtype=object)
    genes = pd.Index([f"GENE{index:04d}" for index in range(n_genes)], dtype=object)
    from anndata import AnnData  # slow to import

    return AnnData(sparse.vstack(blocks, "csr"), obs, pd.DataFrame(truth.T, genes, list(exposures)))


def _sparse_axes(rng: np.random.Generator, count: int, n_genes: int, spread: float) -> Floats:
    return rng.normal(0, spread, (count, n_genes)) * (rng.random((count, n_genes)) < 0.2)


def planted_changes(rng: np.random.Generator, biology: Biology) -> Floats:
    """Each gene's log2 fold change, which is zero for most."""
    size = biology.log2fc * rng.uniform(0.6, 1.4, biology.n_genes)
    sign = np.where(rng.random(biology.n_genes) < biology.share_up, 1, -1)
    return np.where(rng.random(biology.n_genes) < biology.share_changed, size * sign, 0)


def _sample_noise(
    rng: np.random.Generator, samples: pd.DataFrame, exposure: Floats, states: Floats, biology: Biology
) -> Floats:
    """What donors, samples and batches add: gene by gene, and along axes that genes share."""
    donor = pd.factorize(samples["donor"])[0]
    n_genes = biology.n_genes
    shared = np.vstack([states, _sparse_axes(rng, 2, n_genes, 0.7)])

    def variation(count: int, spread: float) -> Floats:
        by_gene = rng.normal(size=(count, n_genes)) * np.exp(rng.normal(0, 0.45, n_genes))
        return spread * (by_gene + 1.5 * rng.normal(size=(count, len(shared))) @ shared)

    noise = variation(donor.max() + 1, biology.donor_spread)[donor]
    noise += variation(len(samples), biology.sample_spread)
    noise += (
        variation(donor.max() + 1, biology.response_spread)[donor] * (exposure - exposure.mean())[:, None]
    )
    if "batch" in samples:
        batch = pd.factorize(samples["batch"])[0]
        noise += rng.normal(0, biology.batch_spread, (batch.max() + 1, n_genes))[batch]
    return noise


def case_control(
    n_controls: int = 8, n_cases: int = 8, n_cells: int = 100, biology: Biology | None = None, seed: int = 0
) -> ad.AnnData:
    """Simulate two groups of donors, with planted changes between them.

    Parameters
    ----------
    n_controls : int, default 8
        The number of control donors.
    n_cases : int, default 8
        The number of case donors.
    n_cells : int, default 100
        About how many cells each donor has.
    biology : Biology, optional
        The number of genes, and the sizes of the changes and of the noise.
    seed : int, default 0
        The seed of the random draws.

    Returns
    -------
    AnnData
        The counts, with `donor`, `condition`, `sex`, `age` and `batch` in `obs`. The truth is
        `var["true_log2fc"]`.

    Examples
    --------
    >>> gw.simulate.case_control(3, 3, n_cells=20).obs["donor"].nunique()
    6
    """
    count = n_controls + n_cases
    rng = np.random.default_rng([seed, 1])
    samples = pd.DataFrame(
        {
            "donor": [f"donor{index + 1:02d}" for index in range(count)],
            "condition": ["control"] * n_controls + ["case"] * n_cases,
            "sex": np.resize(["F", "F", "M", "M"], count),
            "age": 25 + np.arange(count) * 17 % 50,
            "batch": np.resize(["run1", "run2"], count),
            "n_cells": np.maximum(n_cells * rng.uniform(0.5, 1.5, count), 3).astype(int),
        }
    )
    return simulate_cells(samples, {"true_log2fc": samples["condition"] == "case"}, biology, seed)
