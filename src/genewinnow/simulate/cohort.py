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

if TYPE_CHECKING:
    import anndata as ad

_LN2 = np.log(2)


@dataclass(frozen=True)
class Biology:
    """Sizes of the sources of variation. Spreads are standard deviations of natural log expression."""

    n_genes: int = 1000
    mean_count: float = 0.8
    share_changed: float = 0.08
    log2fc: float = 0.9
    share_up: float = 0.5
    n_states: int = 6  # axes along which the cells of a sample differ
    state_shift: float = 0.0  # how far the first exposure moves cells along the first axis, in cell spreads
    donor_spread: float = 0.18
    sample_spread: float = 0.08
    response_spread: float = 0.0  # how much donors differ in their response to the first exposure
    batch_spread: float = 0.12


def simulate_cells(
    samples: pd.DataFrame, exposures: Mapping[str, ArrayLike], biology: Biology | None = None, seed: int = 0
) -> ad.AnnData:
    """Draw negative binomial counts for a table of samples with columns `donor` and `n_cells`.

    Each exposure has a value per sample, and changes its own random genes by `var[name]` log2
    units per unit. A `batch` column, if there is one, moves every gene a little.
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
        own = rng.normal(size=(count, n_genes)) * np.exp(rng.normal(0, 0.45, n_genes))
        return spread * (own + 1.5 * rng.normal(size=(count, len(shared))) @ shared)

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
    """Two arms of donors with about `n_cells` each. The truth is `var["true_log2fc"]`."""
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
