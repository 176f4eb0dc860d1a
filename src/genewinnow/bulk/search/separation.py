"""How far apart the types' normal distributions lie, and measures of a panel's geometry."""

from __future__ import annotations

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.mixture.normal import Inverse
from genewinnow.bulk.reference.covariance import LowRank

# Chernoff's exponent is K(t) = log ∫ f^(1−t) g^t. It is 0 at both ends, and the middle point is ½.
POINTS = np.linspace(0, 1, 17)[1:-1]


def gene_exponents(difference: Floats, first: Floats, second: Floats) -> Floats:
    """K at `POINTS` (a new last axis) of single genes, from their means' difference and two variances."""
    difference = difference[..., None]
    first = first[..., None]
    second = second[..., None]
    mixed = POINTS * first + (1 - POINTS) * second
    logs = np.log(mixed) - POINTS * np.log(first) - (1 - POINTS) * np.log(second)
    return -(POINTS * (1 - POINTS) * difference**2 / mixed + logs) / 2


def exponents(difference: Floats, first: LowRank, second: LowRank) -> Floats:
    """K at `POINTS` of genes that correlate: that of the diagonals, corrected by Woodbury's identity."""
    ends = np.concatenate([[0], POINTS, [1]])[:, None]
    factors = np.column_stack([first.factors, second.factors, difference])
    ranks = [first.factors.shape[1], second.factors.shape[1], 1]
    scales = np.sqrt(np.repeat(np.hstack([ends, 1 - ends, ends * (1 - ends)]), ranks, axis=1))
    precision = 1 / (ends * first.diagonal + (1 - ends) * second.diagonal)
    gram = (factors.T * precision[:, None, :]) @ factors * scales[:, :, None] * scales[:, None, :]
    core = gram[:, :-1, :-1] + np.eye(sum(ranks) - 1)
    cross = gram[:, :-1, -1:]
    explained = (cross * np.linalg.solve(core, cross)).sum(axis=(1, 2))
    logs = np.linalg.slogdet(core)[1]
    correction = explained[1:-1] - logs[1:-1] + POINTS * logs[-1] + (1 - POINTS) * logs[0]
    return gene_exponents(difference, first.diagonal, second.diagonal).sum(axis=0) + correction / 2


def log_overlap(exponent: Floats) -> Floats:
    """The log of both chances of mistaking one type for the other, added, from K along the last axis.

    This is the saddlepoint approximation at K's minimum, which is exact for equal covariances and
    stays accurate where the overlap is far too small to simulate.
    """
    padded = np.pad(exponent, [(0, 0)] * (exponent.ndim - 1) + [(1, 1)])
    lowest = exponent.argmin(axis=-1)
    step = POINTS[0]
    before, at, after = (np.take_along_axis(padded, lowest[..., None] + k, -1)[..., 0] for k in range(3))
    bend = np.maximum(before + after - 2 * at, 1e-300)
    shift = np.clip((before - after) / 2 / bend, -1, 1)
    point = POINTS[lowest] + shift * step
    spread = np.sqrt(bend / 2) / step
    tails = special.erfcx(point * spread) + special.erfcx((1 - point) * spread)
    return np.minimum(at - bend * shift**2 / 2 + np.log(tails / 2), 0)


def hellinger(exponent: Floats) -> Floats:
    """Hellinger's distance, between 0 and 1."""
    return np.sqrt(-np.expm1(np.minimum(exponent[..., len(POINTS) // 2], 0)))


def gene_jeffreys(difference: Floats, first: Floats, second: Floats) -> Floats:
    """The sum of both Kullback-Leibler divergences, for single genes."""
    return ((first + difference**2) / second + (second + difference**2) / first) / 2 - 1


def jeffreys(difference: Floats, first: LowRank, second: LowRank) -> float:
    """The sum of both Kullback-Leibler divergences."""
    total = 0.0
    for covariance, inverse in ((first, Inverse(second)), (second, Inverse(first))):
        columns = np.column_stack([covariance.factors, difference])
        total += inverse.diagonal @ covariance.diagonal + (columns * inverse.solve(columns)).sum()
    return total / 2 - len(difference)


def closest_pairs(mean: Floats, variances: Floats, most: int = 120) -> Ints:
    """The pairs of types (2 × pairs), or if there are very many, those that overlap most."""
    pairs = np.array(np.triu_indices(mean.shape[1], 1))
    distance = [
        ((mean[:, a] - mean[:, b]) ** 2 / (variances[:, a] + variances[:, b])).sum() for a, b in pairs.T
    ]
    return pairs[:, np.sort(np.argsort(distance, kind="stable")[:most])]


def condition_number(matrix: Floats) -> Floats:
    """The largest singular value over the smallest, for one matrix or a stack. Too few rows give infinity."""
    values = np.linalg.svd(matrix, compute_uv=False)
    is_full = (values[..., -1] > 1e-13 * values[..., 0]) & (matrix.shape[-2] >= matrix.shape[-1])
    return np.where(is_full, values[..., 0] / np.where(is_full, values[..., -1], 1), np.inf)


def spectral_entropy(covariance: LowRank) -> float:
    """The entropy of the correlation matrix's eigenvalues. Its exponential is the effective rank."""
    correlation = covariance.of(np.arange(len(covariance.diagonal)), covariance.variances**-0.5).dense()
    return float(special.entr(np.maximum(np.linalg.eigvalsh(correlation), 0) / len(correlation)).sum())


def hotelling_test(
    values: Floats, is_first: np.ndarray, donor: Ints, permutations: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Hotelling's T² of two groups of cells (rows), and its p-value from permutations within donors.

    Genes are standardised, and the identity is added to their covariance. T² rises with the same form in
    the total scatter, which no permutation changes, so one solve serves them all.
    """
    n_cells = len(values)
    standard = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
    gram = standard @ standard.T
    hat = np.linalg.solve(gram + (n_cells - 2) * np.eye(n_cells), gram)
    contrast = is_first - is_first.mean()
    contrasts = np.tile(contrast / np.linalg.norm(contrast), (permutations + 1, 1))
    for of_donor in (donor == label for label in np.unique(donor)):
        contrasts[1:, of_donor] = rng.permuted(contrasts[1:, of_donor], axis=1)
    explained = (contrasts @ hat * contrasts).sum(axis=1)
    statistic = (n_cells - 2) * explained[0] / (1 - explained[0])
    return float(statistic), float((explained >= explained[0] * (1 - 1e-9)).mean())
