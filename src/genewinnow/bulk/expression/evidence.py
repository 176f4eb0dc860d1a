"""What each gene's levels say of a contrast: for a change in one type, in all alike, or in several.

The log of a level over its fit is regressed on each type's share of the gene times the contrast. The types'
means are in the regression too, so a change of composition is no change of expression.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.expression import calibration
from genewinnow.bulk.expression.model import Cohort, fraction_error, prior_precision
from genewinnow.design.samples import Samples
from genewinnow.design.subsets import Subset
from genewinnow.running.threads import parallel_map
from genewinnow.stats.matrices import independent_columns, is_estimable, membership

_FLAT = 1e-6  # the precision of a covariate's effect
_OTHER_CHANGES = 0.06  # the variance of a type's own changes among levels that are not being compared
_MOST_OTHER = 60  # such terms
_DONOR_OVER_SAMPLE = 2  # the variance between donors over that within, for choosing a stratum


@dataclass(frozen=True)
class Layout:
    """One direction of a contrast, on the fitted samples.

    `combine` turns samples into independent values: differences within donors, or donors' means. `tested`
    rises by one with the effect. `others` are the design's other columns, and `other_levels` those of
    them that belong to the condition.
    """

    combine: sparse.csr_matrix
    tested: Floats
    others: Floats
    other_levels: Floats


@dataclass(frozen=True)
class Evidence:
    """For each gene, the `score` and `information` of the types' log changes, before its variance's scale.

    `squares` is the residual sum of squares with no change, on `df` degrees of freedom. `shares` are the
    types' parts of the gene's RNA, and `abundance` their levels over the gene's mean level. `unknown` is
    the part of unknown content.
    """

    score: Floats
    information: Floats
    squares: Floats
    df: Floats
    shares: Floats
    abundance: Floats
    unknown: Floats


def lay_out(design: Samples, subset: Subset, weights: Floats, fitted: Mask) -> list[Layout] | None:
    """A layout for each independent direction of a contrast, or None if no stratum can estimate one.

    `fitted` says which lines of the design's sheet are the cohort's samples.
    """
    of_samples = (design.group[fitted] == subset.rows[:, None]).astype(float)
    averaging = sparse.csr_matrix(of_samples / of_samples.sum(axis=1, keepdims=True))
    matrix = subset.matrix
    is_constant = np.ptp(matrix, axis=0) == 0
    matrix = (matrix - matrix.mean(axis=0)) * ~is_constant
    strata = _strata(subset.donor)
    if len(weights) > 1:
        covariance = weights @ np.linalg.pinv(matrix.T @ matrix) @ weights.T
        weights = np.linalg.solve(np.linalg.cholesky(covariance / covariance[0, 0]), weights)
    layouts = []
    for direction in weights:
        variances = [cost * _variance(stratum, matrix, direction) for stratum, cost in strata]
        if np.isinf(min(variances)):
            return None
        combine = strata[int(np.argmin(variances))][0]
        others = matrix @ linalg.null_space(direction[None])
        levels = matrix * design.columns.is_condition @ linalg.null_space(direction[None])
        layouts.append(
            Layout(
                combine @ averaging,
                of_samples.T @ (matrix @ direction) / (direction @ direction),
                of_samples.T @ _basis(others),
                of_samples.T @ _basis(levels),
            )
        )
    return layouts


def _basis(columns: Floats) -> Floats:
    """Orthogonal columns with the same span and a mean square of one."""
    vectors, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, lengths > 1e-9 * max(lengths.max(initial=0), 1)] * np.sqrt(len(columns))


def _strata(donor: Ints) -> list[tuple[sparse.csr_matrix, float]]:
    """Donors' means and the differences within donors, each with its relative variance."""
    _, group, sizes = np.unique(donor, return_inverse=True, return_counts=True)
    strata = [(membership(group, 1 / sizes[group]), float(_DONOR_OVER_SAMPLE))]
    if len(sizes) < len(donor):
        within = sparse.block_diag([sparse.coo_matrix(linalg.helmert(size)) for size in sizes], "csr")
        strata.append((within[:, np.argsort(np.argsort(group, kind="stable"))], 1.0))
    return strata


def _variance(stratum: sparse.csr_matrix, matrix: Floats, direction: Floats) -> float:
    """The variance of the contrast's estimate in a stratum; infinite if it has none, or no spare value."""
    columns = stratum @ np.column_stack([np.ones(len(matrix)), matrix])
    columns[np.abs(columns) < 1e-10 * np.abs(np.column_stack([np.ones(len(matrix)), matrix])).max(axis=0)] = 0
    weights = np.append(0, direction)
    if len(independent_columns(columns)) >= len(columns) or not is_estimable(columns, weights[None]):
        return np.inf
    return float(np.sum((weights @ np.linalg.pinv(columns)) ** 2))


def _likely_shares(rna: Floats, error: Floats, layout: Layout) -> Floats:
    """The shares of RNA to expect, given their estimates and the design (regression calibration).

    Noise in the shares flattens a change's dependence on them, and one type's would pass for several's.
    """
    design = np.column_stack([np.ones(len(rna)), layout.tested, layout.others])
    coefficients, _, rank, _ = np.linalg.lstsq(design, rna, rcond=None)
    scatter = rna - design @ coefficients
    covariance = scatter.T @ scatter / max(len(rna) - rank, 1) + 1e-8 * np.eye(rna.shape[1])
    noise, axes = linalg.eigh(error, covariance)
    likely = np.maximum(rna - scatter @ (axes * noise.clip(0, 1)) @ axes.T @ covariance, rna.min())
    return likely / likely.sum(axis=1, keepdims=True)


def weigh(cohort: Cohort, rows: Ints, markers: Ints, layouts: list[Layout]) -> list[Evidence]:
    """The evidence of some rows of the bulk, for each layout. The rows `markers` gave the fractions."""
    error = calibration.MODULES * fraction_error(cohort, markers)
    likely = [_likely_shares(cohort.rna, error, layout) for layout in layouts]
    n_types = cohort.rna.shape[1]
    width = 2 * n_types + max(layout.others.shape[1] for layout in layouts)

    def of_chunk(chunk: Ints) -> list[tuple[Floats, ...]]:
        fit = cohort.fit(chunk)
        genes = fit.genes
        # A pseudocount of the noise's size keeps the logarithm of a weak level near normal.
        padded = fit.expected + genes.unit + np.sqrt(fit.noise - fit.counting).clip(0)
        shares = cohort.rna.T[:, :, None] * fit.means.T[:, None] / padded.T  # types × samples × genes
        residual = np.log1p((genes.levels - fit.expected) / padded)
        variance = np.log1p(fit.variance / padded**2)
        # The residuals are taken from the reference's means, on which the prior is centred.
        residual += np.einsum("jsg,gj->gs", shares, np.log(fit.means / genes.prior))
        is_known = np.arange(n_types) < genes.n_known
        precision = prior_precision(genes.error * np.where(is_known, calibration.LOOSENESS, 1))
        level = fit.expected.mean(axis=1, keepdims=True)
        of_gene = fit.means * cohort.rna.mean(axis=0) / level
        described = (of_gene, fit.means / level, of_gene[:, ~is_known].sum(axis=1))
        found: list[tuple[Floats, ...]] = []
        for layout, rna in zip(layouts, likely, strict=True):
            moved = rna.T[:, :, None] * fit.means.T[:, None]
            moved *= shares.sum(axis=0) / moved.sum(axis=0) * layout.tested[:, None]
            found.append((*_regress(layout, shares, moved, residual, variance, precision), *described))
        return found

    parts = list(parallel_map(of_chunk, cohort.chunks(rows, width // 4 + 1)))
    return [Evidence(*map(np.concatenate, zip(*pieces, strict=True))) for pieces in zip(*parts, strict=True)]


def _regress(
    layout: Layout, shares: Floats, moved: Floats, residual: Floats, variance: Floats, precision: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Integrate out the means and the other effects; give the score, information, squares and df."""
    n_types, n_samples, n_genes = shares.shape
    levels = list(layout.other_levels.T) if layout.other_levels.shape[1] * n_types <= _MOST_OTHER else []
    blocks = [
        shares,
        layout.others.T[:, :, None] * shares.sum(axis=0),
        *(shares * column[:, None] for column in levels),
        moved,
        residual.T[None],
    ]
    columns = np.concatenate([block.transpose(1, 2, 0) for block in blocks], axis=2)
    columns = (layout.combine @ columns.reshape(n_samples, -1)).reshape(-1, n_genes, columns.shape[2])
    columns /= np.sqrt(layout.combine.power(2) @ variance.T)[..., None]
    products = columns.transpose(1, 2, 0) @ columns.transpose(1, 0, 2)
    n_others = layout.others.shape[1]
    n_nuisance = products.shape[1] - n_types - 1
    diagonal = np.repeat([0, _FLAT, 1 / _OTHER_CHANGES], [n_types, n_others, n_types * len(levels)])
    prior = np.tile(np.diag(diagonal), (n_genes, 1, 1))
    prior[:, :n_types, :n_types] = precision
    nuisance = products[:, :n_nuisance, :n_nuisance]
    crossed = products[:, :n_nuisance, n_nuisance:]
    inverse = np.linalg.inv(nuisance + prior)
    solved = inverse @ crossed
    left = products[:, n_nuisance:, n_nuisance:] - crossed.transpose(0, 2, 1) @ solved
    # The prior is looser than the truth, so its penalty is kept out of the estimate of the variance.
    penalty = np.einsum("gj,gjk,gk->g", solved[..., -1], prior, solved[..., -1])
    df = len(columns) - np.einsum("gjk,gjk->g", inverse, nuisance)
    return left[:, :-1, -1], left[:, :-1, :-1], np.maximum(left[:, -1, -1] - penalty, 0), df
