"""Generalised least squares for all genes at once, with each gene's variances given.

A gene's rows have covariance V = diag(sampling + row) + donor × [same donor]. The last `n_random`
coefficients have a normal prior of variance `loading`. A is XᵀV⁻¹X plus that prior's precision.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.running.threads import parallel_map, spans
from genewinnow.stats.donor_model.chunks import VALUES_PER_CHUNK, by_genes
from genewinnow.stats.matrices import Design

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

    @property
    def row_variance(self) -> Floats:
        return self.sampling + self.variances["row"]

    @cached_property
    def weights(self) -> Floats:
        variance = self.row_variance
        return np.reciprocal(variance, out=variance)

    @cached_property
    def donor_columns(self) -> Floats:
        """The design's weighted sums over each donor's rows, genes × columns × donors."""
        sums = self.design.columns_by_donor @ self.weights
        return np.ascontiguousarray(sums.T).reshape(sums.shape[1], -1, self.design.n_donors)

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
        return 1 / (self.row_variance + self.variances["donor"]) if self.design.repeated else self.weights

    @cached_property
    def shrinkage(self) -> Floats:
        """The share of a donor's mean residual that is put down to the donor."""
        return self.variances["donor"] / self.mean_variance

    def donor_means(self, values: Floats) -> Floats:
        return self.design.by_donor(self.weights * values) / self.donor_weights

    def donor_effects(self, residuals: Floats) -> Floats:
        """The predicted effect of each row's donor, where donors have several rows."""
        return (self.shrinkage * self.donor_means(residuals))[self.design.donor]

    def solve(self, values: Floats) -> Floats:
        """V⁻¹ × values."""
        return self.weights * (values - self.donor_effects(values) if self.design.repeated else values)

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
    """Coefficients (columns × genes), and `solved`: A⁻¹ × `directions` (directions × columns × genes)."""

    weighting: Weighting
    values: Floats
    directions: Floats
    coefficients: Floats
    solved: Floats
    strata: dict[str, Stratum]

    @property
    def mixes(self) -> Floats:
        """A row for each direction: the mix that is that direction alone."""
        return np.eye(len(self.directions))

    @cached_property
    def residuals(self) -> Floats:
        fitted = self.weighting.design.matrix @ self.coefficients
        return np.subtract(self.values, fitted, out=fitted)

    def of_genes(self, genes: slice | Ints) -> LinearFit:
        """The fit of some genes, without the strata."""
        parts = self.values[:, genes], self.directions, self.coefficients[:, genes], self.solved[..., genes]
        return LinearFit(self.weighting.of_genes(genes), *parts, {})

    def by_genes(self, function: Callable[[LinearFit], Sequence[Floats]]) -> list[Floats]:
        """Join what a function gives for the fit of each run of genes."""
        design = self.weighting.design
        n_pairs = len(design.pairs[0] if design.repeated else design.donor)
        per_gene = max(n_pairs, design.matrix.shape[1] ** 2)
        return by_genes(lambda genes: function(self.of_genes(genes)), self.values.shape[1], per_gene)

    def effect(self, mix: Floats) -> Floats:
        """The estimate of a mix of the directions."""
        return mix @ self.directions @ self.coefficients

    def assumed_variance(self, mix: Floats) -> Floats:
        """That estimate's variance, if the variances of the fit are the true ones."""
        return mix @ self.directions @ self.solved_for(mix)

    def fitted(self, genes: slice) -> Floats:
        """Some genes' fitted values, with the predicted effects of the donors."""
        part = self.of_genes(genes)
        fixed = part.weighting.design.matrix @ part.coefficients
        return fixed + part.weighting.donor_effects(part.values - fixed) if part.repeated else fixed

    @property
    def repeated(self) -> bool:
        return self.weighting.design.repeated

    def solved_for(self, mix: Floats) -> Floats:
        """A⁻¹ × a mix of the directions, columns × genes."""
        return mix @ self.solved.swapaxes(0, 1)

    def influence(self, mix: Floats) -> Floats:
        """Each row's weight in the estimate of a mix of the directions."""
        return self.weighting.solve(self.weighting.design.matrix @ self.solved_for(mix))

    def total_influence(self, mix: Floats) -> Floats:
        """The same, summed over the genes."""
        runs = spans(self.values.shape[1], VALUES_PER_CHUNK // len(self.values) + 1)
        return sum(
            parallel_map(lambda genes: self.of_genes(genes).influence(mix).sum(axis=1), runs), np.zeros(1)
        )

    def variance_parts(self, mix: Floats) -> dict[str, tuple[Floats, Floats]]:
        """That estimate's variance by stratum, and the share of each part due to the stratum's component."""
        names = [name for name in ("donor", "row") if name in self.weighting.variances]
        parts = self.by_genes(lambda part: part._variance_parts(mix))
        return {name: (variance, share) for name, (variance, share) in zip(names, parts, strict=True)}

    def _variance_parts(self, mix: Floats) -> list[Floats]:
        weighting = self.weighting
        influence = self.influence(mix)
        parts = []
        if self.repeated:
            by_donor = weighting.design.by_donor(influence)
            parts.append(_with_share(by_donor, weighting.mean_variance, weighting.variances["donor"]))
            influence -= weighting.weights * (by_donor / weighting.donor_weights)[weighting.design.donor]
        return [*parts, _with_share(influence, weighting.row_variance, weighting.variances["row"])]


def _with_share(influence: Floats, whole: Floats, component: Floats) -> Floats:
    squared = influence**2
    variance = np.einsum("rg,rg->g", squared, whole)
    return np.array([variance, component * squared.sum(axis=0) / np.maximum(variance, 1e-300)])


def fit_linear(
    weighting: Weighting, values: Floats, directions: Floats, with_strata: bool = True
) -> LinearFit:
    """Fit every gene. `directions` (any × columns) are the combinations whose variance will be wanted.

    The strata are needed only to estimate the variances again.
    """
    matrix = weighting.design.matrix

    def fit_chunk(genes: slice) -> list[Floats]:
        part = weighting.of_genes(genes)
        chunk = values[:, genes]
        inverse = _invert_information(part)
        coefficients = np.einsum("pqg,qg->pg", inverse, matrix.T @ part.solve(chunk))
        found = [coefficients, (directions @ inverse).swapaxes(0, 1)]
        if with_strata:
            found.extend(_strata(part, coefficients, chunk - matrix @ coefficients, inverse))
        return found

    per_gene = max(len(matrix), matrix.shape[1] ** 2)
    coefficients, solved, *strata = by_genes(fit_chunk, values.shape[1], per_gene)
    names = [name for name in ("row", "donor", "loading") if with_strata and name in weighting.variances]
    named: dict[str, Stratum] = {name: Stratum(*stratum) for name, stratum in zip(names, strata, strict=True)}
    return LinearFit(weighting, values, directions, coefficients, solved, named)


def donor_deletion(part: LinearFit) -> Callable[[Floats], tuple[Floats, Floats]]:
    """For a run of genes: from a mix to what leaving out each donor adds to its estimate and its variance.

    With e the donor's residuals, R their covariance and a = XA⁻¹c on its rows, these are −aᵀR⁻¹e and
    aᵀR⁻¹a, donors × genes: exact for the variances as given.
    """
    weighting = part.weighting
    design = part.weighting.design
    inverse = _invert_information(weighting)
    # The small excess keeps R invertible for a donor who has a column to itself.
    row_variance = (1 + 1e-8) / weighting.weights
    if design.repeated:
        first, second = design.pairs
        covariance = weighting.variances["donor"] - design.pair_products @ inverse.reshape(
            len(inverse) ** 2, -1
        )
        covariance[first == second] += row_variance
        most = int(design.place.max()) + 1
        blocks = np.zeros((most, most, design.n_donors, inverse.shape[2]))
        blocks[np.arange(most), np.arange(most)] = 1
        blocks[design.place[first], design.place[second], design.donor[first]] = covariance
        _invert_each(blocks.reshape(most, most, -1))
    else:
        row_variance -= _fitted_variance(design, inverse)

    def solve(values: Floats) -> Floats:
        if not design.repeated:
            return values / row_variance
        padded = np.zeros(blocks.shape[1:])
        padded[design.place, design.donor] = values
        return np.einsum("ijdg,jdg->idg", blocks, padded)[design.place, design.donor]

    def delete(mix: Floats) -> tuple[Floats, Floats]:
        along = design.matrix @ part.solved_for(mix)
        solved = solve(along)
        along *= solved
        solved *= part.residuals
        shift = design.by_donor(solved)
        added = design.by_donor(along)
        return np.negative(shift, out=shift), np.maximum(added, 1e-150, out=added)

    return delete


def _invert_information(part: Weighting) -> Floats:
    """A⁻¹, columns × columns × genes."""
    design = part.design
    size = part.design.matrix.shape[1]
    information = np.zeros((size, size, part.weights.shape[1]))  # the lower triangle is enough
    information[design.triangle] = design.products.T @ part.weights
    if design.repeated:
        pulls = part.donor_columns * (part.shrinkage / part.donor_weights).T[:, None]
        information -= (pulls @ part.donor_columns.mT).transpose(1, 2, 0)
    for column in range(size - part.n_random, size):
        information[column, column] += 1 / part.variances["loading"]
    _invert_each(information)
    return information


def _fitted_variance(design: Design, inverse: Floats) -> Floats:
    """The diagonal of XA⁻¹Xᵀ, rows × genes."""
    high, low = design.triangle
    return design.products @ (inverse[high, low] * np.where(high == low, 1, 2)[:, None])


def _strata(part: Weighting, coefficients: Floats, residuals: Floats, inverse: Floats) -> Floats:
    """Squares, degrees of freedom and share of the row, donor and loading strata, where they exist."""
    design = part.design
    weights = part.weights
    k = part.n_random
    # How many of the random coefficients the prior sets, and the rows do not.
    left_to_prior = np.trace(inverse[-k:, -k:]) / part.variances["loading"] if k else 0
    if design.repeated:
        means = part.donor_means(residuals)
        columns = part.donor_columns
        pulled = np.einsum("gpd,gpd->dg", inverse.transpose(2, 0, 1).copy() @ columns, columns)
        free = np.maximum(1 - pulled / part.donor_weights**2 / part.mean_variance, 1e-9)
        spare = np.bincount(design.donor)[:, None] - 1
        df = len(weights) - len(inverse) + left_to_prior
        unfitted = np.maximum(df - free.sum(axis=0), 1e-9) / spare.sum()
        squares = design.by_donor(weights * (residuals - means[design.donor]) ** 2)
        precisions = part.donor_weights - design.by_donor(weights**2) / part.donor_weights
        strata = [
            pool(squares, spare * unfitted, part.variances["row"] * precisions / np.maximum(spare, 1)),
            pool(means**2 / part.mean_variance, free, part.shrinkage),
        ]
    else:
        free = np.maximum(1 - weights * _fitted_variance(design, inverse), 1e-9)
        strata = [pool(weights * residuals**2, free, part.variances["row"] * weights)]
    if k:
        known = np.maximum(1 - left_to_prior / k, 1e-9)
        squares = (coefficients[-k:] ** 2).sum(axis=0) / part.variances["loading"] / known
        strata.append([squares, np.full(len(known), k), known])
    return np.array(strata)


def pool(squares: Floats, df: Floats, share: Floats) -> list[Floats]:
    """Join units into one stratum, each weighted by its share: a donor of three cells says little."""
    weighted = share * df
    first = weighted.sum(axis=0)
    second = np.einsum("ug,ug->g", weighted, share)
    return [np.einsum("ug,ug->g", share, squares) * first / second, first**2 / second, second / first]


@kernel
def _invert_each(matrices: Floats) -> None:
    """Invert positive definite matrices in place by sweeping. The last axis counts them, and vectorises."""
    size = matrices.shape[0]
    count = matrices.shape[2]
    work = np.ones((size, size, _GENES_PER_SWEEP))
    column = np.empty((size, _GENES_PER_SWEEP))
    scaled = np.empty((size, _GENES_PER_SWEEP))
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
                target = matrices[i, j, begin : begin + width]
                high = max(i, j)
                low = min(i, j)
                for g in range(width):
                    target[g] = -work[high, low, g]
