"""What leaving out each donor does to a linear fit, without fitting again."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genewinnow.arrays import Floats, kernel
from genewinnow.stats.donor_model.linear import LinearFit
from genewinnow.stats.donor_model.symmetric import packed_places, packed_size, solve_each

_EXCESS = 1 + 1e-8  # keeps the residuals' covariance invertible for a donor who has a column to itself
_LEAST_ADDED = 1e-150


class Deletion(NamedTuple):
    """What leaving out each donor adds to an estimate (`shift`) and to its variance, donors × genes.

    With all donors, that variance is `assumed`. Of it, `sampling` is due to sampling cells, and a unit
    of variance in every row would add `reach`.
    """

    shift: Floats
    added: Floats
    assumed: Floats
    sampling: Floats
    reach: Floats


def donor_deletion(part: LinearFit) -> Callable[[Floats], Deletion]:
    """For a run of genes: from a mix of the directions to its deletion.

    With e a donor's residuals, R their covariance and a = XA⁻¹c on its rows, the shift is −aᵀR⁻¹e and the
    added variance aᵀR⁻¹a: exact for the variances as given.
    """
    return _of_several_rows(part) if part.repeated else _of_single_rows(part)


def _of_single_rows(part: LinearFit) -> Callable[[Floats], Deletion]:
    weighting = part.weighting
    fitted = weighting.design.pair_products @ part.inverse
    sampling = np.ascontiguousarray(weighting.sampling)

    def delete(mix: Floats) -> Deletion:
        added = weighting.design.matrix @ part.solved_for(mix)
        shift = np.empty_like(added)
        sums = np.zeros((2, added.shape[1]))
        _delete_rows(sampling, weighting.variances["row"], fitted, part.residuals, added, shift, sums)
        return Deletion(shift, added, part.assumed_variance(mix), *sums)

    return delete


@kernel
def _delete_rows(
    sampling: Floats,
    row: Floats,
    fitted: Floats,
    residuals: Floats,
    along: Floats,
    shift: Floats,
    sums: Floats,
) -> None:
    """R is a number here. `along` is a, and becomes the added variance; `sums` are sampling and reach."""
    of_sampling, reach = sums[0], sums[1]
    for donor in range(len(along)):
        for gene in range(len(row)):
            variance = sampling[donor, gene] + row[gene]
            influence = along[donor, gene] / variance
            of_sampling[gene] += influence**2 * sampling[donor, gene]
            reach[gene] += influence**2
            solved = along[donor, gene] / (_EXCESS * variance - fitted[donor, gene])
            shift[donor, gene] = -solved * residuals[donor, gene]
            along[donor, gene] = max(solved * along[donor, gene], _LEAST_ADDED)


def _of_several_rows(part: LinearFit) -> Callable[[Floats], Deletion]:
    weighting = part.weighting
    design = weighting.design
    first, second = design.pairs
    covariance = weighting.variances["donor"] - design.pair_products @ part.inverse
    covariance[first == second] += _EXCESS * weighting.row_variance
    most = int(design.place.max()) + 1
    places = packed_places(most)

    def delete(mix: Floats) -> Deletion:
        along = design.matrix @ part.solved_for(mix)
        # A donor with fewer rows than the most is padded with independent ones.
        systems = np.zeros((packed_size(most) + most, design.n_donors, along.shape[1]))
        systems[places.diagonal()] = 1
        systems[places[design.place[first], design.place[second]], design.donor[first]] = covariance
        sides = packed_size(most) + design.place, design.donor
        systems[sides] = along
        solve_each(systems.reshape(len(systems), -1), most)
        solved = systems[sides]
        squared = weighting.solve(along) ** 2
        return Deletion(
            shift=-design.by_donor(solved * part.residuals),
            added=np.maximum(design.by_donor(solved * along), _LEAST_ADDED),
            assumed=part.assumed_variance(mix),
            sampling=np.einsum("rg,rg->g", squared, weighting.sampling),
            reach=squared.sum(axis=0),
        )

    return delete
