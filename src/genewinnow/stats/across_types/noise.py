"""Each donor's part in the error of one cell type's estimates, from which types' correlation is read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.stats.across_types import calibration
from genewinnow.stats.donor_model.linear import LinearFit, donor_deletion
from genewinnow.stats.donor_model.model import DonorModel

_TINY = 1e-30


@dataclass(frozen=True)
class Noise:
    """The error of each gene's estimate, on the natural log scale.

    `parts` (groups of donors × genes) have length one. Times `spread` they are the jackknife's, with
    `df` degrees of freedom. The error's variance is `sampling` + `reach` × a row's own variance, and
    `usual` is that at the median gene's. No t on these donors has more than `most_df` degrees of freedom.
    """

    parts: Floats
    spread: Floats
    df: Floats
    sampling: Floats
    reach: Floats
    usual: Floats
    most_df: float


def group_donors(sizes: Floats) -> Floats:
    """Groups × donors, with one entry of ±1 for each donor. Few donors each have a group of their own.

    Donors are dealt out by size, so groups are alike and names do not matter. The signs keep a group
    that happens to be a batch from summing to zero.
    """
    n_groups = min(len(sizes), calibration.MOST_GROUPS)
    groups = np.zeros((n_groups, len(sizes)))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(sizes))
    groups[np.arange(len(sizes)) % n_groups, np.argsort(sizes, kind="stable")] = signs
    return groups


def measure_noise(model: DonorModel, shown: Floats, directions: Sequence[int], groups: Floats) -> list[Noise]:
    """The noise of some directions of a model that was fitted for testing.

    `shown` are all its directions' effects as reported, and `groups` has a column for each of its donors.
    """
    mixes = model.fit.mixes[list(directions)]
    variance = sum(model.variances.values())

    def measure(part: LinearFit) -> list[Floats]:
        delete = donor_deletion(part)
        return [_measure(part, mix, *delete(mix), groups) for mix in mixes]

    noises = []
    for direction, mix, found in zip(directions, mixes, model.fit.by_genes(measure), strict=True):
        assumed, spread, df, sampling, reach = found[:5]
        # A change is reported at the counts' own means, where it and its error are larger.
        value = shown[direction]
        stretch = (value**2 + assumed) / (np.abs(value * model.fit.effect(mix)) + assumed)
        usual = sampling + reach * np.median(variance)
        noises.append(
            Noise(
                parts=found[5:].astype(np.float16),
                spread=spread * stretch,
                df=df.copy(),
                sampling=sampling * stretch**2,
                reach=reach * stretch**2,
                usual=usual,
                most_df=float(model.bounded(np.array(np.inf))),
            )
        )
    return noises


def _measure(part: LinearFit, mix: Floats, shift: Floats, added: Floats, groups: Floats) -> Floats:
    """Five rows that describe the error, and then each group's part of it."""
    assumed = part.assumed_variance(mix)
    shares = added / (added + assumed)
    shares /= shares.sum(axis=0)
    parts = groups @ (shift * np.sqrt(shares * assumed / added))
    spread = np.sqrt(np.einsum("dg,dg->g", parts, parts)) + _TINY
    free = assumed / added.sum(axis=0)  # the share of the donors that the design leaves to measure by
    df = np.maximum(free / ((np.abs(groups) @ shares) ** 2).sum(axis=0), 1e-3)
    influence = part.influence(mix) ** 2
    sampling = np.einsum("rg,rg->g", influence, part.weighting.sampling)
    return np.vstack([assumed, spread, df, sampling, influence.sum(axis=0), parts / spread])


def stack_noise(noises: Sequence[Noise], places: Sequence[Ints], n_genes: int) -> Noise:
    """Give each array a first axis of cell types. A type's genes go to its `places`, and others are zero."""

    def stacked(name: str) -> Floats:
        first = getattr(noises[0], name)
        whole = np.zeros((len(noises), *first.shape[:-1], n_genes), first.dtype)
        for row, noise, place in zip(whole, noises, places, strict=True):
            row[..., place] = getattr(noise, name)
        return whole

    arrays = {name: stacked(name) for name in ("parts", "spread", "df", "sampling", "reach", "usual")}
    return Noise(**arrays, most_df=min(noise.most_df for noise in noises))
