"""Generalised least squares for all genes at once, with each gene's variances given.

A gene's rows have covariance V = diag(sampling + row) + donor × [same donor]. The last `n_random`
coefficients have a normal prior of variance `loading`. A is XᵀV⁻¹X plus that prior's precision.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genewinnow.core.arrays import Floats, Ints, kernel
from genewinnow.core.design import Design
from genewinnow.core.parallel import parallel_map, spans

_VALUES_PER_CHUNK = 250_000
_GENES_PER_SWEEP = 32


@dataclass(frozen=True)
class Stratum:
    """The evidence on one variance: `squares` is about m × χ² on `df` degrees of freedom.

    If that variance is r times the assumed one, m = 1 − share + share × r.
    """

    squares: Floats
    df: Floats
    share: Floats


@dataclass(frozen=True)
class Weighting:
    """V and its inverse. `variances` has 'row', and 'donor' and 'loading' where they apply."""

    design: Design
    sampling: Floats
    variances: dict[str, Floats]
    n_random: int = 0

    @cached_property
    def weights(self) -> Floats:
        return 1 / (self.sampling + self.variances["row"])

    @cached_property
    def donor_weights(self) -> Floats:
        return self.design.by_donor(self.weights)

    @cached_property
    def mean_variance(self) -> Floats:
        """The variance of each donor's weighted mean."""
        return 1 / self.donor_weights + self.variances["donor"]

    @property
    def marginal_weights(self) -> Floats:
        """One over each row's whole variance, its donor's effect included."""
        return 1 / (1 / self.weights + self.variances.get("donor", 0))

    @cached_property
    def shrinkage(self) -> Floats:
        """The share of a donor's mean residual that is put down to the donor."""
        return self.variances["donor"] / self.mean_variance

    def donor_means(self, values: Floats) -> Floats:
        return self.design.by_donor(self.weights * values) / self.donor_weights

    def donor_effects(self, residuals: Floats) -> Floats | float:
        """The predicted effect of each row's donor."""
        if not self.design.repeated:
            return 0.0
        return (self.shrinkage * self.donor_means(residuals))[self.design.donor]

    def solve(self, values: Floats) -> Floats:
        """V⁻¹ × values."""
        return self.weights * (values - self.donor_effects(values))

    def whiten(self, values: Floats) -> Floats:
        """Make rows of covariance V independent, with variance one."""
        if self.design.repeated:
            values = (
                values - ((1 - np.sqrt(1 - self.shrinkage)) * self.donor_means(values))[self.design.donor]
            )
        return values * np.sqrt(self.weights)

    def of_genes(self, genes: slice | Ints) -> Weighting:
        variances = {name: values[genes] for name, values in self.variances.items()}
        return Weighting(self.design, self.sampling[:, genes], variances, self.n_random)


@dataclass(frozen=True)
class LinearFit:
    """Coefficients (columns × genes), residuals, and A⁻¹ × `directions` (directions × columns × genes)."""

    weighting: Weighting
    directions: Floats
    coefficients: Floats
    residuals: Floats
    solved: Floats
    strata: dict[str, Stratum]

    @property
    def mixes(self) -> Floats:
        """A row for each direction: the mix that is that direction alone."""
        return np.eye(len(self.directions))

    def influence(self, mix: Floats) -> Floats:
        """Each row's weight in the estimate of a mix of the directions."""
        return self.weighting.solve(self.weighting.design.matrix @ np.tensordot(mix, self.solved, 1))

    def variance_parts(self, mix: Floats) -> dict[str, tuple[Floats, Floats]]:
        """That estimate's variance by stratum, and the share of each part due to the stratum's component."""
        weighting, influence = self.weighting, self.influence(mix)
        parts: dict[str, tuple[Floats, Floats]] = {}
        if weighting.n_random:
            loadings = np.tensordot(mix, self.solved[:, -weighting.n_random :], 1)
            variance = (loadings**2).sum(axis=0) / weighting.variances["loading"]
            parts["loading"] = variance, np.ones(len(variance))
        if weighting.design.repeated:
            by_donor = weighting.design.by_donor(influence)
            parts["donor"] = _with_share(by_donor, weighting.mean_variance, weighting.variances["donor"])
            influence = (
                influence - weighting.weights * (by_donor / weighting.donor_weights)[weighting.design.donor]
            )
        parts["row"] = _with_share(influence, 1 / weighting.weights, weighting.variances["row"])
        return parts


def _with_share(influence: Floats, whole: Floats, own: Floats) -> tuple[Floats, Floats]:
    squared = influence**2
    variance = np.einsum("rg,rg->g", squared, whole)
    return variance, own * squared.sum(axis=0) / np.maximum(variance, 1e-300)


def fit_linear(weighting: Weighting, values: Floats, directions: Floats) -> LinearFit:
    """Fit every gene. `directions` (any × columns) are the combinations whose variance will be wanted."""
    matrix = weighting.design.matrix
    products = _pair_products(weighting.design)

    def fit_chunk(genes: slice) -> list[Floats]:
        part = weighting.of_genes(genes)
        inverse, precision, hat = _invert_information(part, products)
        coefficients = np.einsum("pqg,qg->pg", inverse, matrix.T @ part.solve(values[:, genes]))
        residuals = values[:, genes] - matrix @ coefficients
        strata = _strata(part, coefficients, residuals, inverse, precision, hat)
        return [coefficients, residuals, np.tensordot(directions, inverse, 1), strata]

    chunks = parallel_map(fit_chunk, _gene_chunks(products, values.shape[1]))
    coefficients, residuals, solved, strata = (np.concatenate(x, axis=-1) for x in zip(*chunks, strict=True))
    names = [name for name in ("row", "donor", "loading") if name in weighting.variances]
    named: dict[str, Stratum] = {name: Stratum(*stratum) for name, stratum in zip(names, strata, strict=True)}
    return LinearFit(weighting, directions, coefficients, residuals, solved, named)


def delete_donors(fit: LinearFit, mix: Floats, genes: Ints) -> tuple[Floats, Floats]:
    """What leaving out each donor adds to an estimate and to its variance, donors × genes.

    With e the donor's residuals, R their covariance and a = XA⁻¹c on its rows, these are
    −aᵀR⁻¹e and aᵀR⁻¹a: exact for the variances as given.
    """
    design = fit.weighting.design
    products = _pair_products(design)
    first, second = design.pairs
    most = int(design.place.max()) + 1

    def delete_in_chunk(span: slice) -> Floats:
        chosen = genes[span]
        part = fit.weighting.of_genes(chosen)
        covariance = -_invert_information(part, products)[2] + part.variances.get("donor", 0)
        # The small excess keeps R invertible for a donor who has a column to itself.
        covariance[first == second] += (1 + 1e-8) / part.weights[first[first == second]]
        blocks = np.zeros((most, most, design.n_donors, len(chosen)))
        blocks[np.arange(most), np.arange(most)] = 1
        blocks[design.place[first], design.place[second], design.donor[first]] = covariance
        _invert_each(blocks.reshape(most, most, -1))
        reach, residuals = np.zeros((2, *blocks.shape[1:]))
        reach[design.place, design.donor] = design.matrix @ np.tensordot(mix, fit.solved[..., chosen], 1)
        residuals[design.place, design.donor] = fit.residuals[:, chosen]
        solved = np.einsum("ijdg,jdg->idg", blocks, reach)
        return np.stack([-(solved * residuals).sum(axis=0), (solved * reach).sum(axis=0)])

    shift, added = np.concatenate(list(parallel_map(delete_in_chunk, _gene_chunks(products, len(genes)))), -1)
    return shift, np.maximum(added, 1e-300)


def _pair_products(design: Design) -> Floats:
    first, second = design.pairs
    return (design.matrix[first, :, None] * design.matrix[second, None, :]).reshape(len(first), -1)


def _gene_chunks(products: Floats, n_genes: int) -> list[slice]:
    return spans(n_genes, int(np.clip(_VALUES_PER_CHUNK // max(products.shape), 128, 2048)))


def _invert_information(part: Weighting, products: Floats) -> tuple[Floats, Floats, Floats]:
    """A⁻¹, then V⁻¹ and XA⁻¹Xᵀ at the pairs of rows that share a donor."""
    design, size = part.design, part.design.matrix.shape[1]
    first, second = design.pairs
    precision = part.weights[first]
    if design.repeated:
        shared = (part.shrinkage / part.donor_weights)[design.donor[first]] * part.weights[second]
        precision *= (first == second)[:, None] - shared
    information = (products.T @ precision).reshape(size, size, -1)
    for column in range(size - part.n_random, size):
        information[column, column] += 1 / part.variances["loading"]
    _invert_each(information)
    return information, precision, products @ information.reshape(size * size, -1)


def _strata(
    part: Weighting, coefficients: Floats, residuals: Floats, inverse: Floats, precision: Floats, hat: Floats
) -> Floats:
    """Squares, degrees of freedom and share of the row, donor and loading strata, where they exist."""
    design, weights = part.design, part.weights
    first, second = design.pairs
    df = len(weights) - (precision * hat).sum(axis=0)
    if design.repeated:
        means = part.donor_means(residuals)
        pulled = np.add.reduceat(weights[first] * weights[second] * hat, _pair_starts(design))
        free = np.maximum(1 - pulled / part.donor_weights**2 / part.mean_variance, 1e-9)
        spare = np.bincount(design.donor)[:, None] - 1
        unfitted = np.maximum(df - free.sum(axis=0), 1e-9) / spare.sum()
        squares = design.by_donor(weights * (residuals - means[design.donor]) ** 2)
        precisions = part.donor_weights - design.by_donor(weights**2) / part.donor_weights
        strata = [
            _pool(squares, spare * unfitted, part.variances["row"] * precisions / np.maximum(spare, 1)),
            _pool(means**2 / part.mean_variance, free, part.shrinkage),
        ]
    else:
        free = np.maximum(1 - precision * hat, 1e-9)
        strata = [_pool(weights * residuals**2, free, part.variances["row"] * weights)]
    if k := part.n_random:
        prior = part.variances["loading"]
        known = np.maximum(1 - np.trace(inverse[-k:, -k:]) / prior / k, 1e-9)
        strata.append([(coefficients[-k:] ** 2).sum(axis=0) / prior / known, np.full(len(df), k), known])
    return np.array(strata)


def _pool(squares: Floats, df: Floats, share: Floats) -> list[Floats]:
    """Join units into one stratum, each weighted by its share: a donor of three cells says little."""
    weighted = share * df
    first, second = weighted.sum(axis=0), np.einsum("ug,ug->g", weighted, share)
    return [np.einsum("ug,ug->g", share, squares) * first / second, first**2 / second, second / first]


def _pair_starts(design: Design) -> Ints:
    return np.searchsorted(design.donor[design.pairs[0]], np.arange(design.n_donors))


@kernel
def _invert_each(matrices: Floats) -> None:
    """Invert positive definite matrices in place by sweeping. The last axis counts them, and vectorises."""
    size, count = matrices.shape[0], matrices.shape[2]
    work = np.ones((size, size, _GENES_PER_SWEEP))
    column, scaled = np.empty((size, _GENES_PER_SWEEP)), np.empty((size, _GENES_PER_SWEEP))
    for begin in range(0, count, _GENES_PER_SWEEP):
        width = min(_GENES_PER_SWEEP, count - begin)
        for i in range(size):
            for j in range(i + 1):
                source = matrices[i, j, begin : begin + width]
                for g in range(width):
                    work[i, j, g] = source[g]
        for pivot in range(size):
            for i in range(size):
                high, low = max(i, pivot), min(i, pivot)
                for g in range(width):
                    column[i, g] = work[high, low, g]
                    scaled[i, g] = work[high, low, g] / work[pivot, pivot, g]
            for i in range(size):
                for j in range(i + 1):
                    for g in range(width):
                        work[i, j, g] -= column[i, g] * scaled[j, g]
            for i in range(size):
                high, low = max(i, pivot), min(i, pivot)
                for g in range(width):
                    work[high, low, g] = scaled[i, g]
            for g in range(width):
                work[pivot, pivot, g] = -1 / column[pivot, g]
        for i in range(size):
            for j in range(size):
                target, high, low = matrices[i, j, begin : begin + width], max(i, j), min(i, j)
                for g in range(width):
                    target[g] = -work[high, low, g]
