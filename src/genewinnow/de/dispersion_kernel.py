"""The root of the rate's score,

    Σ μ [log(β/(ℓ+β)) + ℓ/(ℓ+β)]  +  Σ over A > 0 of  μ [ψ(μβ+A) − ψ(μβ)] − A/(ℓ+β).

The first sum depends on a cell only through ℓ, so cells are pooled in narrow bins of log ℓ. For a
small whole A, the difference of ψ is Σ 1/(β + j/μ) over j < A.
"""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Floats, kernel

_BINS = 128
_SMALL_COUNT = 16
_LOG_BRACKET = (-16.0, 9.0)  # around the median library; beyond it, counts are Poisson to 1 in 8,000
_BISECTIONS = 6
_SECANTS = 3


@kernel
def maximise_likelihood(
    counts: Floats,
    mu: Floats,
    library: Floats,
    log_library: Floats,
    low: Floats,
    high: Floats,
    median: Floats,
) -> tuple[Floats, Floats]:
    """Each row's likeliest rate, and its number of zero counts. `low` and `high` bound its log ℓ."""
    n_genes, n_cells = counts.shape
    rates = np.empty(n_genes)
    zeros = np.empty(n_genes)
    where = np.empty(n_cells + 1, np.uint32)
    seen = np.empty((2, n_cells))
    large = np.empty((2, n_cells))
    poles = np.empty(_SMALL_COUNT * n_cells)
    for gene in range(n_genes):
        bins = np.zeros((_BINS + 1, 2))
        scale = _BINS / max(high[gene] - low[gene], 1e-6)
        n_seen = n_large = n_poles = 0
        for cell in range(n_cells):
            index = min(np.uint32((log_library[gene, cell] - low[gene]) * scale), np.uint32(_BINS))
            bins[index, 0] += mu[gene, cell]
            bins[index, 1] += mu[gene, cell] * library[gene, cell]
            where[n_seen] = cell
            n_seen += int(counts[gene, cell] > 0)
        for at in range(n_seen):
            count = counts[gene, where[at]]
            mean = np.float64(mu[gene, where[at]])
            seen[0, at] = count
            seen[1, at] = library[gene, where[at]]
            whole = int(count)
            if whole == count and whole <= _SMALL_COUNT:
                inverse = 1 / mean
                for j in range(1, 5):  # written whether needed or not, as most counts are this small
                    poles[n_poles + j - 1] = j * inverse
                for j in range(5, whole):
                    poles[n_poles + j - 1] = j * inverse
                n_poles += whole - 1
            else:
                large[0, n_large] = count
                large[1, n_large] = mean
                n_large += 1
        terms = (
            bins,
            seen[0, :n_seen],
            seen[1, :n_seen],
            poles[:n_poles],
            large[0, :n_large],
            large[1, :n_large],
        )
        rates[gene] = _find_root(median[gene], terms)
        zeros[gene] = n_cells - n_seen
    return rates, zeros


@kernel
def _find_root(median: float, terms: tuple[Floats, ...]) -> float:
    low, high = _LOG_BRACKET
    at_low = _score(median * np.exp(low), terms)
    at_high = _score(median * np.exp(high), terms)
    if at_high >= 0:
        return np.inf
    if not (at_low > 0 and at_high < 0):
        return np.nan
    for step in range(_BISECTIONS + _SECANTS):
        middle = low + (high - low) * (0.5 if step < _BISECTIONS else at_low / (at_low - at_high))
        value = _score(median * np.exp(middle), terms)
        if value > 0:
            low = middle
            at_low = value
        else:
            high = middle
            at_high = value
    return median * np.exp(low + (high - low) * at_low / (at_low - at_high))


@kernel
def _score(beta: float, terms: tuple[Floats, ...]) -> float:
    """The score times β², which stays finite as β grows."""
    bins, counts, libraries, poles, large_counts, large_means = terms
    total = (len(counts) - len(large_counts)) / beta
    for index in range(len(bins)):
        if bins[index, 0] > 0:
            ratio = bins[index, 1] / bins[index, 0] / beta
            total += bins[index, 0] * (ratio / (1 + ratio) - np.log1p(ratio))
    for at in range(len(counts)):
        total -= counts[at] / (libraries[at] + beta)
    for at in range(len(poles)):
        total += 1 / (beta + poles[at])
    for at in range(len(large_counts)):
        total += large_means[at] * _digamma_difference(large_means[at] * beta, large_counts[at])
    return total * beta * beta


@kernel
def _digamma_difference(x: float, step: float) -> float:
    """ψ(x + step) − ψ(x), by recurrence and then the asymptotic series."""
    total = 0.0
    while x < 6:
        total += step / (x * (x + step))
        x += 1
    near = 1 / x
    far = 1 / (x + step)
    series = (near - far) / 2 + (near**2 - far**2) / 12 - (near**4 - far**4) / 120 + (near**6 - far**6) / 252
    return total + np.log1p(step * near) + series
