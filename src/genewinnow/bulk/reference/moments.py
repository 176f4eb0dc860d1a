"""Each type's expression profile and RNA content, how well they are known, and how donors differ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.cached import cached_property
from genewinnow.counts.sums import GroupSums
from genewinnow.running.threads import spans

_HALF_WEIGHT_CELLS = 20  # donors count alike, but for those with few cells of a type
_PRIOR_COUNTS = 0.5
_SUMS_PER_CHUNK = 400_000
# What is assumed of donors when the reference has one: variances of log expression and log RNA content.
_USUAL_BETWEEN = 0.1
_USUAL_RNA_SPREAD = 0.02
_DONOR_DEPTH_PRECISION = 2.0  # the prior's, on a donor's log depth
_BETWEEN_PRIOR_WEIGHT = 250  # as much as two or three well-measured donors


@dataclass(frozen=True)
class CellSizes:
    """Each type's RNA per cell and the variance of its log. `sources` are '' where it is measured."""

    values: Floats
    error: Floats
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Reference:
    """Per-gene arrays are genes × types, and variances are of natural logarithms.

    `profile` is each gene's share of a type's RNA, shrunk toward the other types where counts are
    few. `sampling` is its variance from the cells drawn, and `between` the variance between donors.
    `rna_spread` is how much a type's RNA per cell varies between donors, relative to other types.
    `rna_content` is the counts in a cell as it was sequenced. Fractions of cells go by `cell_sizes`.
    """

    types: tuple[str, ...]
    n_cells: Ints
    n_donors: Ints
    effective_donors: Floats
    totals: Floats
    profile: Floats
    sampling: Floats
    between: Floats
    overdispersion: Floats
    rna_content: Floats
    rna_error: Floats
    rna_spread: float
    sizes: CellSizes | None = None

    @property
    def cell_sizes(self) -> CellSizes:
        """RNA per cell. Sorted profiles and the panels of version 0.2 have only their counts to go by."""
        return self.sizes or CellSizes(self.rna_content, self.rna_error, ("",) * len(self.types))

    @cached_property
    def mean(self) -> Floats:
        """Counts in an average cell."""
        return self.profile * self.rna_content

    @cached_property
    def unevenness(self) -> Floats:
        """The standard deviation of each gene's log profile among the types."""
        return np.log(self.profile).std(axis=1)

    @cached_property
    def error(self) -> Floats:
        """The variance of the profile as an estimate of the population's."""
        return self.sampling + self.between / self.effective_donors


def donor_weights(n_cells: Floats | Ints) -> Floats:
    """How much each donor's mean counts."""
    return n_cells / (n_cells + _HALF_WEIGHT_CELLS)


def reference_moments(
    sums: GroupSums, rows: Ints, donor: Ints, cell_type: Ints, types: tuple[str, ...], is_sorted: bool = False
) -> Reference:
    """Average over each donor's cells, then over donors. `rows` are the groups of `sums` to use.

    Sorted populations say nothing of the RNA in a cell, so all their types get the same.
    """
    inside = sums.depth > 0
    n_cells = np.bincount(sums.group[inside], minlength=len(sums.counts))[rows]
    depth, squares = sums.depth_moments[:, rows]
    weights = donor_weights(n_cells)
    weights = weights / np.bincount(cell_type, weights)[cell_type]
    of_type = [np.flatnonzero(cell_type == index) for index in range(len(types))]

    # The counts that one donor would need to give a profile as precise.
    effective_depth = 1 / np.bincount(cell_type, weights**2 / depth)
    observed = np.column_stack(
        [weights[members] / depth[members] @ sums.counts[rows[members]] for members in of_type]
    )
    overdispersion = np.column_stack([sums.overdispersion(rows[members]) for members in of_type])
    evidence = effective_depth / overdispersion
    prior = np.sqrt(observed).mean(axis=1, keepdims=True) ** 2 + 0.1 / effective_depth.sum()
    profile = (observed * evidence + _PRIOR_COUNTS) / (evidence + _PRIOR_COUNTS / prior)

    excess, information = np.zeros((2, *profile.shape))
    for index, members in enumerate(of_type):
        for span in spans(len(members), _SUMS_PER_CHUNK // len(profile) + 1) if len(members) > 1 else ():
            some = members[span]
            expected = depth[some, None] * profile[:, index]
            noise = overdispersion[:, index] / expected
            deviation = sums.counts[rows[some]] / expected - observed[:, index] / profile[:, index]
            precision = 1 / (noise + _USUAL_BETWEEN) ** 2
            excess[:, index] += (precision * (deviation**2 / (1 - weights[some, None]) - noise)).sum(axis=0)
            information[:, index] += precision.sum(axis=0)

    effective_donors = 1 / np.bincount(cell_type, weights**2)
    content: Floats = np.ones(len(types))
    error: Floats = np.zeros(len(types))
    spread = 0.0
    if not is_sorted:
        variation = np.average(squares * n_cells / depth**2 - 1, weights=n_cells - 1 + 1e-9)
        content, error, spread = rna_content(depth / n_cells, variation / n_cells, weights, donor, cell_type)
    return Reference(
        types=types,
        n_cells=np.bincount(cell_type, n_cells).astype(int),
        n_donors=np.bincount(cell_type),
        effective_donors=effective_donors,
        totals=sums.totals(rows)[0],
        profile=profile,
        sampling=1 / (observed * evidence + _PRIOR_COUNTS),
        between=_shrink_between(excess, information),
        overdispersion=overdispersion,
        rna_content=content,
        rna_error=error,
        rna_spread=spread,
    )


def _shrink_between(excess: Floats, information: Floats) -> Floats:
    """Pull each type's variance toward its gene's, and each gene's toward that of all genes."""
    overall = max(excess.sum() / information.sum(), 0.01) if information.any() else _USUAL_BETWEEN
    weight = _BETWEEN_PRIOR_WEIGHT
    by_gene = (excess.sum(axis=1) + weight * overall) / (information.sum(axis=1) + weight)
    by_gene = np.maximum(by_gene, overall / 4)[:, None]
    return np.minimum(np.maximum((excess + weight * by_gene) / (information + weight), by_gene / 4), 1.5)


def rna_content(
    mean_depth: Floats,
    noise: Floats,
    shares: Floats,
    donor: Ints,
    cell_type: Ints,
    prior: float = _DONOR_DEPTH_PRECISION,
) -> tuple[Floats, Floats, float]:
    """Counts per cell by type, the variance of their logs, and the spread between donors.

    Donors were sequenced to different depths, so types are compared within donors where they can be.
    `shares` are the donors' weights in each type's mean, and `prior` the precision of a donor's log depth.
    """
    n_types = cell_type.max() + 1
    values = np.log(mean_depth)
    donor = np.unique(donor, return_inverse=True)[1]
    spread = _USUAL_RNA_SPREAD
    for _ in range(6):
        weights = 1 / (noise + spread)
        of_type, of_donor, covariance, variance = _two_way_fit(values, weights, donor, cell_type, prior)
        free = 1 - weights * variance
        # Two rows' worth of the usual spread steadies a reference with few donors.
        informative = (spread * weights) ** 2
        excess = (values - of_type[cell_type] - of_donor[donor]) ** 2 - free * noise
        spread = max(float((informative @ excess + 2 * _USUAL_RNA_SPREAD) / (informative @ free + 2)), 1e-3)
    centring = np.eye(n_types) - 1 / n_types
    error = np.diag(centring @ covariance @ centring) * n_types / (n_types - 1)
    content = np.bincount(cell_type, shares * mean_depth / np.exp(of_donor[donor])).astype(float)
    return content, error, spread


def _two_way_fit(
    values: Floats, weights: Floats, donor: Ints, cell_type: Ints, prior: float = _DONOR_DEPTH_PRECISION
) -> tuple[Floats, Floats, Floats, Floats]:
    """The types' and the donors' effects, the covariance of the former, and each fitted value's variance.

    Donors are eliminated from the equations, so that nothing of size donors × donors is needed.
    """
    table = np.zeros((donor.max() + 1, cell_type.max() + 1))
    np.add.at(table, (donor, cell_type), weights)
    precision = table.sum(axis=1) + prior
    mix = table / precision[:, None]
    by_donor = np.bincount(donor, weights * values)
    covariance = np.linalg.inv(np.diag(table.sum(axis=0)) - table.T @ mix)
    of_type = covariance @ (np.bincount(cell_type, weights * values) - by_donor @ mix)
    crossed = mix @ covariance
    of_donors_variance = 1 / precision + (crossed * mix).sum(axis=1)
    variance = np.diag(covariance)[cell_type] - 2 * crossed[donor, cell_type] + of_donors_variance[donor]
    return of_type, by_donor / precision - mix @ of_type, covariance, variance
