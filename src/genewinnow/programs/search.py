"""How many programs there are: seed candidates in what is unexplained, and keep those that earn a place.

Nothing here is random.
"""

from __future__ import annotations

import math

import numpy as np

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.programs import calibration
from genewinnow.programs.anchors import Anchors, Correlations, floored, search_cost

_SEED_SIZE = 10
_SEED_STARTS = 80
_SEEDS_PER_WAVE = 12
_WAVES = 8
_GROWTH_STEPS = 6
_ROUNDS = 4


def search(data: Correlations, most: int) -> Anchors:
    """Add waves of candidates until none survives. The programs come strongest first."""
    found = Anchors(data, np.zeros((len(data.matrix), 0), np.float32))
    for unexplained in (_left_over, _repressed):
        for _ in range(_WAVES):
            seeds = _seeds(unexplained(found), data)
            before = found.count
            if seeds.shape[1]:
                weights = np.hstack([found.weights * ~seeds.any(axis=1, keepdims=True), seeds])
                found = refine(Anchors.scaled(data, weights))
            if not before < found.count < most:
                break
        if not found.count:
            return found
    found = refine(found)
    return found.only(np.argsort(-found.evidence, kind="stable")[:most])


def refine(anchors: Anchors) -> Anchors:
    """Choose the anchors again a few times, dropping programs that repeat others or lack evidence."""
    for round_ in range(_ROUNDS):
        is_last = round_ == _ROUNDS - 1
        anchors = _distinct(anchors, calibration.LEAST_EVIDENCE if is_last else 0)
        if not anchors.count:
            return anchors
        anchors = Anchors.scaled(anchors.data, anchors.chosen_again())
    return _distinct(anchors, calibration.LEAST_EVIDENCE)


def _left_over(found: Anchors) -> Floats:
    """The genes' correlations once the known programs are taken out."""
    inverse = np.linalg.inv(floored(found.correlation, 0.05)).astype(np.float32)
    explained = found.covariances @ inverse @ found.covariances.T
    return np.subtract(found.data.matrix, explained, out=explained)


def _repressed(found: Anchors) -> Floats:
    """The correlations of genes that mainly fall with known programs, as the last cell type's markers do."""
    falls = -found.z.min(axis=1) > np.maximum(found.z.max(axis=1), 3)
    return found.data.matrix * np.outer(falls, falls)


def _seeds(correlations: Floats, data: Correlations) -> Floats:
    """Genes × candidates: small sets of correlated genes. `correlations` is overwritten."""
    n_genes = len(correlations)
    z = correlations
    excess = np.empty(n_genes, np.float32)
    _standardise(z, data.variance, np.float32(data.n), excess)
    size = min(_SEED_SIZE, max(n_genes // 3, 3))
    grown = []
    seen = np.zeros(n_genes, bool)
    for start in np.argsort(-excess, kind="stable"):
        if not seen[start]:
            genes = np.empty(size, np.int64)
            weights = np.empty(size, np.float32)
            strength = _grow(z, start, z[start].copy(), calibration.SEED_DAMPING, genes, weights)
            grown.append((strength, genes, weights))
            seen[genes] = True
            if len(grown) == _SEED_STARTS:
                break
    seeds: list[Floats] = []
    taken = np.zeros(n_genes, bool)
    least_strength = calibration.SEED_EVIDENCE * np.sqrt(2) * search_cost(size, n_genes)
    for strength, genes, weights in sorted(grown, key=lambda seed: -seed[0]):
        if strength < least_strength or len(seeds) == _SEEDS_PER_WAVE:
            break
        pull = weights @ z[genes]
        is_new = all(abs(pull @ seed) < calibration.MOST_SEED_OVERLAP * strength for seed in seeds)
        if is_new and taken[genes].sum() <= size // 5:
            seeds.append(np.zeros(n_genes, np.float32))
            seeds[-1][genes] = weights * ~taken[genes]
            taken[genes] = True
    return np.array(seeds, np.float32).reshape(-1, n_genes).T


@kernel
def _standardise(z: Floats, variance: Floats, n: np.float32, excess: Floats) -> None:
    """Turn correlations into z-scores in place, and sum the squares of each gene's excess over two."""
    for gene in range(len(z)):
        row, variances = z[gene], variance[gene]
        row[gene] = 0
        squares = np.float32(0)
        for other in range(len(row)):
            row[other] *= math.sqrt(n / variances[other]) if variances[other] > 0 else np.float32(0)
            over = row[other] - np.float32(2) if row[other] > 2 else np.float32(0)
            squares += over * over
        excess[gene] = squares


@kernel
def _grow(z: Floats, start: int, pull: Floats, damping: float, genes: Ints, weights: Floats) -> float:
    """Power iterations from one gene's `pull`, cut to the largest weights each time. Gives the strength."""
    size = len(genes)
    largest = 0.0
    for gene in range(len(pull)):
        if pull[gene] > largest:
            largest = pull[gene]
    pull[start] = 2 * largest + 1e-6
    strength = 0.0
    for _ in range(_GROWTH_STEPS):
        for gene in range(len(pull)):  # keep the largest in order, of which few are ever displaced
            if gene < size or pull[gene] > weights[size - 1]:
                at = gene if gene < size else size - 1
                while at and pull[gene] > weights[at - 1]:
                    genes[at], weights[at] = genes[at - 1], weights[at - 1]
                    at -= 1
                genes[at], weights[at] = gene, pull[gene]
        squares = 0.0
        for at in range(size):
            if weights[at] < 1e-9:
                weights[at] = 1e-9
            squares += weights[at] * weights[at]
        for gene in range(len(pull)):
            pull[gene] = 0
        for at in range(size):
            weights[at] /= squares**0.5
            row, weight = z[genes[at]], weights[at]
            for gene in range(len(pull)):
                pull[gene] += weight * row[gene]
        strength = 0.0
        for at in range(size):
            strength += pull[genes[at]] * weights[at]
        for at in range(size):
            pull[genes[at]] += damping * abs(strength) * weights[at]
    return strength


def _distinct(anchors: Anchors, least_evidence: float) -> Anchors:
    """Drop, one at a time, programs that the others explain, and then those with too little of their own."""
    if not anchors.count:
        return anchors
    kept = list(range(anchors.count))
    unique = {program: _unique_share(anchors, program, kept) for program in kept}
    while True:
        repeats = [program for program in kept if unique[program] < calibration.LEAST_UNIQUE_SHARE]
        faint = [p for p in kept if anchors.evidence[p] * unique[p] < least_evidence]
        if not repeats and not faint:
            return anchors if len(kept) == anchors.count else anchors.only(np.array(kept, int))
        dropped = min(repeats or faint, key=lambda program: anchors.followers[program])
        kept.remove(dropped)
        for program in {*repeats, *faint} - {dropped}:  # the others' shares can only have grown
            unique[program] = _unique_share(anchors, program, kept)


def _unique_share(anchors: Anchors, program: int, kept: list[int]) -> float:
    """The share of a program's variance that is neither a sum of others nor a curve of one or two.

    Sums have no negative terms: the last of several cell types is one minus the rest, and still a program.
    """
    from scipy.optimize import nnls  # slow to import

    others = np.array([other for other in kept if other != program], int)
    if not len(others):
        return 1.0
    overlap = anchors.correlation[program, others]
    root = np.linalg.cholesky(floored(anchors.correlation[np.ix_(others, others)], 0.02))
    target = np.linalg.solve(root, overlap)
    explained = [target @ target - nnls(root.T, target, maxiter=100 * len(others))[1] ** 2]
    if np.abs(overlap).max() > calibration.CURVE_CORRELATION:
        # Fold changes multiply, so the genes of a strong program, or of two, bend away from a straight line.
        scores = anchors.scores
        one = scores[others[np.abs(overlap).argmax()]]
        step = np.tanh(calibration.STEP_SLOPE * one + calibration.STEP_OFFSET)
        explained.append(_explained(scores[program], [one, one * one, np.tanh(one), step]))
        if len(others) > 1:
            a, b = scores[others[np.argsort(overlap)[-2:]]]
            explained.append(
                _explained(scores[program], [a, b, a * b, a * a, b * b, np.tanh(a) * np.tanh(b)])
            )
    return 1 - float(max(explained))


def _explained(score: Floats, terms: list[Floats]) -> float:
    """The variance of a score that least squares on the terms explains, less what chance would."""
    design = np.array(terms, float)
    design -= design.mean(axis=1, keepdims=True)
    products = design @ score
    fitted = products @ np.linalg.lstsq(design @ design.T, products, rcond=1e-8)[0]
    return float(fitted - len(terms) * score.var()) / len(score)
