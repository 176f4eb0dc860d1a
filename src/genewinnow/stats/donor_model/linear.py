"""Generalised least squares for all genes at once, with each gene's variances given.

A gene's rows have covariance V = diag(sampling + row) + donor × [same donor]. The last `n_random`
coefficients have a normal prior of variance `loading`. A is XᵀV⁻¹X plus that prior's precision.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.cached import cached_property
from genewinnow.running.threads import parallel_map, spans
from genewinnow.stats.donor_model.chunks import VALUES_PER_CHUNK, by_genes
from genewinnow.stats.donor_model.symmetric import packed_places, packed_size, solve_each
from genewinnow.stats.matrices import Design

_MOST_INVERSES_KEPT = 4_000_000  # values; beyond that, they are worked out again when wanted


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
    kept_inverse: Floats | None = None

    @property
    def inverse(self) -> Floats:
        """A⁻¹, packed × genes."""
        return _solve(self.weighting, self.values)[0] if self.kept_inverse is None else self.kept_inverse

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
        inverse = None if self.kept_inverse is None else self.kept_inverse[:, genes]
        return LinearFit(self.weighting.of_genes(genes), *parts, {}, inverse)

    def by_genes(self, function: Callable[[LinearFit], Sequence[Floats]]) -> list[Floats]:
        """Join what a function gives for the fit of each run of genes."""
        design = self.weighting.design
        n_pairs = len(design.pairs[0] if design.repeated else design.donor)
        per_gene = max(n_pairs, packed_size(design.matrix.shape[1]))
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
    size = matrix.shape[1]
    keeps_inverse = not with_strata and packed_size(size) * values.shape[1] <= _MOST_INVERSES_KEPT

    def fit_chunk(genes: slice) -> list[Floats]:
        part = weighting.of_genes(genes)
        chunk = values[:, genes]
        inverse, coefficients = _solve(part, chunk)
        found = [coefficients, (directions @ inverse[packed_places(size)]).swapaxes(0, 1)]
        if with_strata:
            found.extend(_strata(part, coefficients, chunk - matrix @ coefficients, inverse))
        return [*found, inverse] if keeps_inverse else found

    coefficients, solved, *more = by_genes(fit_chunk, values.shape[1], max(len(matrix), packed_size(size)))
    inverse = more.pop() if keeps_inverse else None
    names = [name for name in ("row", "donor", "loading") if with_strata and name in weighting.variances]
    strata: dict[str, Stratum] = {name: Stratum(*stratum) for name, stratum in zip(names, more, strict=True)}
    return LinearFit(weighting, values, directions, coefficients, solved, strata, inverse)


def _solve(part: Weighting, values: Floats) -> list[Floats]:
    """A⁻¹, packed × genes, and the coefficients."""
    design = part.design
    size = design.matrix.shape[1]
    systems = np.empty((packed_size(size) + size, values.shape[1]))
    information, side = systems[:-size], systems[-size:]
    np.matmul(design.products.T, part.weights, out=information)
    np.matmul(design.matrix.T, part.solve(values), out=side)
    if design.repeated:
        pulls = part.donor_columns * (part.shrinkage / part.donor_weights).T[:, None]
        information -= (pulls @ part.donor_columns.mT).transpose(1, 2, 0)[design.triangle]
    if part.n_random:
        information[packed_places(size).diagonal()[-part.n_random :]] += 1 / part.variances["loading"]
    solve_each(systems, size)
    return [information, side]


def _strata(part: Weighting, coefficients: Floats, residuals: Floats, inverse: Floats) -> Floats:
    """Squares, degrees of freedom and share of the row, donor and loading strata, where they exist."""
    design = part.design
    weights = part.weights
    k = part.n_random
    # How many of the random coefficients the prior sets, and the rows do not.
    places = packed_places(len(coefficients))
    left_to_prior = inverse[places.diagonal()[-k:]].sum(axis=0) / part.variances["loading"] if k else 0
    if design.repeated:
        means = part.donor_means(residuals)
        columns = part.donor_columns
        pulled = np.einsum("gpd,gpd->dg", inverse.T.take(places, axis=1) @ columns, columns)
        free = np.maximum(1 - pulled / part.donor_weights**2 / part.mean_variance, 1e-9)
        spare = np.bincount(design.donor)[:, None] - 1
        df = len(weights) - len(coefficients) + left_to_prior
        unfitted = np.maximum(df - free.sum(axis=0), 1e-9) / spare.sum()
        squares = design.by_donor(weights * (residuals - means[design.donor]) ** 2)
        precisions = part.donor_weights - design.by_donor(weights**2) / part.donor_weights
        strata = [
            pool(squares, spare * unfitted, part.variances["row"] * precisions / np.maximum(spare, 1)),
            pool(means**2 / part.mean_variance, free, part.shrinkage),
        ]
    else:
        free = np.maximum(1 - weights * (design.pair_products @ inverse), 1e-9)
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
