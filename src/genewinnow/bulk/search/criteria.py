"""Every criterion of a gene list, as tables."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.search import separation
from genewinnow.bulk.search.model import BulkModel, contrast_basis
from genewinnow.bulk.search.pool import Pool
from genewinnow.running.threads import parallel_map

MOST_SCORED = 2000  # the information's trace term takes a dense matrix of the genes
CRITERION_COLUMNS = {"D": ("robust_d", 1), "E": ("robust_e", 1), "A": ("robust_a", -1)}  # and which way is up
_TESTED_CELLS = 100  # of each type


@dataclass(frozen=True)
class PanelScores:
    """One gene list's criteria, its pairs of types, and the fractions' covariance in a balanced sample."""

    summary: dict[str, float]
    pairs: pd.DataFrame = field(default_factory=pd.DataFrame)
    covariance: Floats = field(default_factory=lambda: np.empty((0, 0)))


def optimality(information: Floats) -> dict[str, float]:
    """The worst log determinant, smallest eigenvalue and trace of the inverse in a stack of matrices."""
    values = np.linalg.eigvalsh(information)
    if (values[:, 0] <= 1e-12 * np.maximum(values[:, -1], 1)).any():
        return {"robust_d": -np.inf, "robust_e": 0.0, "robust_a": np.inf}
    return {
        "robust_d": float(np.log(values).sum(axis=1).min()),
        "robust_e": float(values.min()),
        "robust_a": float((1 / values).sum(axis=1).max()),
    }


def robust_criteria(model: BulkModel, grid: Floats) -> dict[str, float]:
    """D, E and A, each at its worst composition."""
    return optimality(np.array([model.information(fractions) for fractions in grid]))


def mean_log_overlap(model: BulkModel, pairs: Ints) -> float:
    """The log of the mean overlap of these pairs of types."""
    of_types = model.of_one_cell()
    exponents = [
        separation.exponents(model.mean[:, a] - model.mean[:, b], of_types[a], of_types[b])
        for a, b in pairs.T
    ]
    return float(special.logsumexp(separation.log_overlap(np.array(exponents)), b=1 / pairs.shape[1]))


def score_genes(pool: Pool, genes: Ints) -> PanelScores:
    """Score any genes of the reference."""
    model = pool.model(genes)
    grid = pool.grid[1]
    types = np.array(pool.screened.reference.types, dtype=object)
    basis = contrast_basis(model.n_types)
    of_types = model.of_one_cell()
    (first, second) = np.triu_indices(model.n_types, 1)
    information = np.array(list(parallel_map(model.information, grid)))

    def on_pair(pair: tuple[int, int]) -> dict[str, float]:
        apart = model.mean[:, pair[0]] - model.mean[:, pair[1]], of_types[pair[0]], of_types[pair[1]]
        exponent = separation.exponents(*apart)
        statistic, pvalue = _test_pair(pool, values, pair)
        return {
            "log10_overlap": float(separation.log_overlap(exponent) / np.log(10)),
            "jeffreys": separation.jeffreys(*apart),
            "hellinger": float(separation.hellinger(exponent)),
            "hotelling": statistic,
            "hotelling_pvalue": pvalue,
        }

    values = np.sqrt(pool.screened.sample.dense(genes) / pool.screened.sample.depth[:, None])
    pairs = pd.DataFrame(list(parallel_map(on_pair, combinations(range(model.n_types), 2))))
    entropies = np.array(list(parallel_map(separation.spectral_entropy, of_types)))
    weighted = model.mean @ basis / np.sqrt(model.covariance(grid[0]).variances)[:, None]
    summary = {
        "n_genes": len(genes),
        **optimality(information),
        "condition_number": float(separation.condition_number(pool.screened.reference.mean[genes])),
        "weighted_condition_number": float(separation.condition_number(weighted)),
        "log10_overlap": special.logsumexp(pairs["log10_overlap"] * np.log(10), b=1 / len(pairs))
        / np.log(10),
        "least_jeffreys": pairs["jeffreys"].min(),
        "least_hellinger": pairs["hellinger"].min(),
        "spectral_entropy": entropies.mean(),
        "effective_rank": np.exp(entropies).mean(),
        "largest_hotelling_pvalue": pairs["hotelling_pvalue"].max(),
    }
    named = pd.DataFrame({"cell_type": types[first], "other": types[second]}).join(pairs)
    # What the genes say nothing of gets the variance of a fraction that could be anything.
    strengths, vectors = np.linalg.eigh(information[0])
    return PanelScores(summary, named, basis @ (vectors / np.maximum(strengths, 1)) @ vectors.T @ basis.T)


def _test_pair(pool: Pool, values: Floats, pair: tuple[int, int]) -> tuple[float, float]:
    sample = pool.screened.sample
    rng = np.random.default_rng([pool.settings.seed, *pair])
    cells = np.concatenate(
        [rng.permutation(np.flatnonzero(sample.cell_type == cell_type))[:_TESTED_CELLS] for cell_type in pair]
    )
    if len(cells) < 4:
        return np.nan, np.nan
    is_first = sample.cell_type[cells] == pair[0]
    donor = sample.donor[cells]
    if pool.screened.is_sorted:
        donor = np.zeros_like(donor)  # sorted profiles, each a replicate of its own
    return separation.hotelling_test(values[cells], is_first, donor, pool.settings.permutations, rng)
