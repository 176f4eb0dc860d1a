"""Sparse classifiers of the cell types, used only to propose genes.

Each takes standardised values (cells × genes) and the cells' types, and scores the genes in the order
that they enter as the penalty falls. The penalty is thus tuned anew on every resample.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.running.threads import parallel_map

_RIDGE = 1.0  # beside each unit of lasso, so that correlated genes enter together
_FALL = 0.6
_MOST_PENALTIES = 12
_STEPS = 25


def _equal_types(cell_type: Ints) -> tuple[Floats, Floats]:
    """The types' indicators, and weights by which every type counts alike and all sum to one."""
    kinds, counts = np.unique(cell_type, return_inverse=True, return_counts=True)[1:]
    return np.eye(len(counts), dtype=np.float32)[kinds], (1 / len(counts) / counts[kinds, None]).astype(
        np.float32
    )


def multinomial_path(
    values: Floats,
    cell_type: Ints,
    penalties: Iterable[float],
    group: Ints | None = None,
    gene_weights: Floats | float = 1.0,
    steps: int = _STEPS,
) -> Iterable[Floats]:
    """The coefficients (genes × types) at each penalty, by accelerated proximal gradients.

    The loss is the weighted mean deviance / 2 + λ (w‖B‖₁ + ½‖B‖²). With `group`, the first norm is
    Σ √(size of a group) × ‖its coefficients‖, so that groups of genes enter whole.
    """
    indicators, weights = _equal_types(cell_type)
    values = np.column_stack([values, np.ones(len(values))]).astype(np.float32)
    axis = np.ones(values.shape[1], dtype=np.float32)
    for _ in range(12):
        axis = values.T @ (weights[:, 0] * (values @ (axis / np.linalg.norm(axis))))
    rate = 1.8 / float(np.linalg.norm(axis))
    now = np.zeros((values.shape[1], indicators.shape[1]), dtype=np.float32)
    for penalty in penalties:
        ahead = now
        threshold = rate * penalty
        for step in range(steps):
            residuals = (special.softmax(values @ ahead, axis=1) - indicators) * weights
            moved = ahead - rate * (values.T @ residuals)
            if group is None:
                sizes = np.abs(moved[:-1]) / np.reshape(gene_weights, (-1, 1))
            else:
                sizes = np.sqrt(np.bincount(group, (moved[:-1] ** 2).sum(axis=1)) / np.bincount(group))[
                    group, None
                ]
            moved[:-1] *= np.maximum(1 - threshold / (sizes + 1e-20), 0) / (1 + threshold * _RIDGE)
            ahead = moved + step / (step + 3) * (moved - now)
            now = moved
        yield now[:-1]


def _follow(path: Iterable[Floats], wanted: int) -> tuple[Floats, Floats]:
    """Scores by order of entry, and the coefficients, at the first penalty that keeps enough genes."""
    lasting: Floats = np.zeros(1)
    for coefficients in path:
        sizes = np.abs(coefficients).max(axis=1)
        lasting = lasting + (sizes > 0)
        if (sizes > 0).sum() >= wanted:
            break
    return lasting + sizes / (1 + sizes), coefficients


def _penalties() -> list[float]:
    """A standardised gene's gradient is at most about ½, so the path starts with no gene."""
    return [0.5 * _FALL**step for step in range(1, _MOST_PENALTIES + 1)]


def elastic_net(values: Floats, cell_type: Ints, wanted: int, group: Ints | None = None) -> Floats:
    """The multinomial elastic net, or with `group`, the group lasso."""
    return _follow(multinomial_path(values, cell_type, _penalties(), group), wanted)[0]


def discriminant(values: Floats, cell_type: Ints, wanted: int) -> Floats:
    """Penalised discriminant analysis with a diagonal within-type covariance (Witten and Tibshirani 2011).

    Each discriminant vector is thresholded to its share of the genes wanted, then projected out.
    """
    indicators, weights = _equal_types(cell_type)
    means = (indicators * weights).T @ values * indicators.shape[1]
    between = (means - means.mean(axis=0)) / np.sqrt(
        weights[:, 0] @ (values - indicators @ means) ** 2 + 1e-3
    )
    kept = min(-(-wanted // max(len(means) - 1, 1)), values.shape[1] - 1)
    scores = np.zeros(values.shape[1])
    for _ in range(len(means) - 1):
        direction = np.linalg.eigh(between @ between.T)[1][:, -1]
        for _ in range(_STEPS):
            loadings = direction @ between
            sizes = np.abs(loadings)
            loadings = np.sign(loadings) * np.maximum(sizes - np.partition(sizes, -kept - 1)[-kept - 1], 0)
            direction = between @ loadings / (np.linalg.norm(between @ loadings) + 1e-20)
        scores = np.maximum(scores, np.abs(loadings) / (np.abs(loadings).max() + 1e-20))
        between = between - np.outer(direction, direction @ between)
    return scores


def stability(score: Callable[[Ints], Floats], resamples: Sequence[Ints], wanted: int) -> Floats:
    """How often each gene is among the `wanted` best of a resample. Its mean score breaks ties."""
    scores = np.array(list(parallel_map(score, resamples)))
    bounds = np.sort(scores, axis=1)[:, -min(wanted, scores.shape[1]), None]
    return ((scores >= bounds) & (scores > 0)).mean(axis=0) + 1e-4 * scores.mean(axis=0)


def berm(values: Floats, cell_type: Ints, resamples: Sequence[Ints], wanted: int) -> Floats:
    """Keep the genes with a coefficient whose 95% bootstrap interval leaves out zero, and refit on those.

    The refit is an elastic net that penalises a gene less the larger its mean coefficient was.
    """
    types = np.unique(cell_type)

    def fit(cells: Ints) -> Floats:
        full = np.zeros((values.shape[1], len(types)))
        path = multinomial_path(values[cells], cell_type[cells], _penalties())
        full[:, np.isin(types, cell_type[cells])] = _follow(path, 2 * wanted)[1]
        return full

    draws = np.array(list(parallel_map(fit, resamples)))
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    kept = ((low > 0) | (high < 0)).any(axis=1)
    scores = np.zeros(values.shape[1])
    if kept.any():
        sizes = np.abs(draws.mean(axis=0)).max(axis=1)[kept]
        path = multinomial_path(values[:, kept], cell_type, _penalties(), gene_weights=sizes.max() / sizes)
        scores[kept] = _follow(path, min(wanted, kept.sum()))[0]
    return scores
