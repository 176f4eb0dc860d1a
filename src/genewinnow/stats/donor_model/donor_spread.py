"""The error of an estimate, from how the donors' own contributions to it differ: a moderated jackknife.

The model's variances only weight the rows. A pooled variance would mislead where one arm varies more
than the other, or where each donor has a slope of its own.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.cached import cached_property
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.deletion import Deletion, donor_deletion
from genewinnow.stats.donor_model.linear import LinearFit, Stratum
from genewinnow.stats.donor_model.model import DonorModel
from genewinnow.stats.donor_model.moderation import moderate
from genewinnow.stats.tails import normal_deviate


@dataclass(frozen=True)
class Effect:
    """Estimates on the natural log scale, with their standard errors and degrees of freedom."""

    value: Floats
    se: Floats
    df: Floats

    @cached_property
    def z(self) -> Floats:
        """The normal deviate with the tail of this t."""
        return normal_deviate(self.value / self.se, self.df)

    def of_genes(self, genes: Ints) -> Effect:
        return Effect(self.value[genes], self.se[genes], self.df[genes])


def jackknife_errors(model: DonorModel, mixes: Floats, values: Floats) -> list[Effect]:
    """Give the estimates of each mix (`values`, mixes × genes) their error."""

    effects = []
    for value, (assumed, per_row, squares, df, share) in zip(
        values, jackknife(model.fit, mixes), strict=True
    ):
        posterior = moderate(Stratum(squares, df, share), per_row, model.response.abundance).scaled()
        se = np.sqrt(assumed * posterior.multiplier)
        effects.append(Effect(value, se, model.bounded(posterior.df_at(value / se))))
    return effects


def jackknife(fit: LinearFit, mixes: Floats) -> list[Floats]:
    """For each mix, what the donors' spread says of its variance. See `_evidence`."""

    def of_part(part: LinearFit) -> list[Floats]:
        delete = donor_deletion(part)
        return [_evidence(delete(mix)) for mix in mixes]

    return fit.by_genes(of_part)


def _evidence(deletion: Deletion) -> Floats:
    """The assumed variance, its share for one row, and the stratum in which donors count as they matter."""
    shift, added, assumed, sampling, reach = deletion
    sums = np.zeros((5, len(assumed)))
    _sum_donors(shift, added, assumed, calibration.POOLED_FROM, calibration.POOLED_OVER, sums)
    all_added, total, squared_weights, deviations = sums[1:]
    df = np.maximum(total**2 / squared_weights * assumed / all_added, 1e-9)
    squares = df * deviations / total
    share = np.maximum(1 - sampling / assumed, 1e-9)
    return np.array([assumed, share * assumed / reach, squares, df, share])


@kernel
def _sum_donors(
    shift: Floats, added: Floats, assumed: Floats, pooled_from: float, pooled_over: float, sums: Floats
) -> None:
    """Each gene's largest and total added variance; and Σw, Σw² and Σw × shift²/added for donors' weights w.

    A weight is the donor's influence over the largest, raised toward one from `pooled_from` on.
    """
    for donor in range(len(added)):
        for gene in range(len(assumed)):
            sums[0, gene] = max(sums[0, gene], added[donor, gene])
            sums[1, gene] += added[donor, gene]
    for donor in range(len(added)):
        for gene in range(len(assumed)):
            own = added[donor, gene]
            weight = own * (sums[0, gene] + assumed[gene]) / (sums[0, gene] * (own + assumed[gene]))
            weight += (1 - weight) * min(max((weight - pooled_from) * (1 / pooled_over), 0.0), 1.0)
            sums[2, gene] += weight
            sums[3, gene] += weight * weight
            sums[4, gene] += weight * shift[donor, gene] * shift[donor, gene] / own


def without_each_donor(fit: LinearFit, mix: Floats, effect: Effect) -> Effect:
    """The effect with one donor left out, donors × genes. `fit` and `effect` are of the same genes."""

    def delete(part: LinearFit) -> list[Floats]:
        deletion = donor_deletion(part)(mix)
        return [deletion.shift, deletion.added, _evidence(deletion)]

    shift, added, (assumed, *_, share) = fit.by_genes(delete)
    multiplier = effect.se**2 / assumed
    remaining = np.maximum(effect.df - 1, 0.5)
    # The donor takes its squared residual with it, but not the variance of sampling cells.
    floor = np.clip(1 - share, 0.1 * multiplier, multiplier)
    multiplier = np.maximum((effect.df * multiplier - shift**2 / added) / remaining, floor)
    se = np.sqrt(multiplier * (assumed + added))
    return Effect(effect.value + shift, se, np.broadcast_to(remaining, se.shape))
