"""Judging an estimate by how donors' own effects differ, whatever correlates a donor's rows.

A donor effect and a row variance describe donors with one row, or with two that are all compared or
all averaged. With more rows they may not: each donor may have a slope of its own, say.
"""

from __future__ import annotations

import numpy as np

from genewinnow.core.arrays import Floats
from genewinnow.core.donor_model.linear import LinearFit, Stratum, delete_donors
from genewinnow.core.donor_model.model import DonorModel, Uncertainty
from genewinnow.core.donor_model.moderation import Scaled, moderate

_LARGEST_EXCESS = 1.05


def model_suffices(model: DonorModel, mix: Floats) -> bool:
    """Whether the model describes this estimate's variance: by design, or on the evidence of all genes."""
    place = model.design.place
    if place.max() == 0:
        return True
    if place.max() == 1:
        influence, second = model.fit.influence(mix).mean(axis=1), np.flatnonzero(place)
        compared = influence[second] * influence[second - 1] < 0
        if compared.all() or not compared.any():
            return True
    parts = {name: part for name, (part, _) in model.fit.variance_parts(mix).items()}
    assumed = np.sum(list(parts.values()), axis=0)
    spread, strata = _spread(model, mix, assumed), model.fit.strata
    pooled = np.sum([part * strata[name].squares / strata[name].df for name, part in parts.items()], axis=0)
    abundant = model.response.abundance >= np.median(model.response.abundance)
    by_donors, by_model = (spread.squares / spread.df)[abundant].sum(), (pooled / assumed)[abundant].sum()
    return bool(by_donors <= _LARGEST_EXCESS * by_model)


def uncertainty_from_donors(model: DonorModel, mix: Floats) -> Uncertainty:
    """The estimate's variance from the jackknife over donors, moderated across genes."""
    assumed = model.uncertainty(mix).parts.sum(axis=0)
    spread = _spread(model, mix, assumed)
    per_row = spread.share * assumed / (model.fit.influence(mix) ** 2).sum(axis=0)  # the scale of the prior
    return Uncertainty(
        assumed[None], [Scaled(moderate(spread, per_row, model.response.abundance), spread.share)]
    )


def sampling_variance(fit: LinearFit, mix: Floats) -> Floats:
    """The part of the estimate's variance that comes from sampling cells and molecules."""
    return fit.by_genes(lambda part: [(part.influence(mix) ** 2 * part.weighting.sampling).sum(axis=0)])[0]


def _spread(model: DonorModel, mix: Floats, assumed: Floats) -> Stratum:
    shift, added = delete_donors(model.fit, mix, np.arange(len(assumed)))
    weights = added / (added + assumed)
    df = np.maximum(weights.sum(axis=0) ** 2 / (weights**2).sum(axis=0) * assumed / added.sum(axis=0), 1e-9)
    squares = df * (weights * shift**2 / added).sum(axis=0) / weights.sum(axis=0)
    return Stratum(squares, df, np.maximum(1 - sampling_variance(model.fit, mix) / assumed, 1e-9))
