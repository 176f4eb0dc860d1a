"""Each donor's part in the error of one cell type's estimates, from which types' correlation is read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.stats.across_types import calibration
from genewinnow.stats.donor_model.deletion import Deletion, donor_deletion
from genewinnow.stats.donor_model.linear import LinearFit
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
        return [each for mix in mixes for each in _measure(delete(mix), groups)]

    found = model.fit.by_genes(measure)
    noises = []
    for direction, mix, described, parts in zip(directions, mixes, found[::2], found[1::2], strict=True):
        assumed, spread, df, sampling, reach = described
        # A change is reported at the counts' own means, where it and its error are larger.
        value = shown[direction]
        stretch = (value**2 + assumed) / (np.abs(value * model.fit.effect(mix)) + assumed)
        usual = sampling + reach * np.median(variance)
        noises.append(
            Noise(
                parts=parts,
                spread=spread * stretch,
                df=df.copy(),
                sampling=sampling * stretch**2,
                reach=reach * stretch**2,
                usual=usual,
                most_df=float(model.bounded(np.array(np.inf))),
            )
        )
    return noises


def _measure(deletion: Deletion, groups: Floats) -> list[Floats]:
    """Five rows that describe the error, and each group's part of it."""
    shift, added, assumed, sampling, reach = deletion
    shares = np.reciprocal(added + assumed)
    parts = groups @ (shift * np.sqrt(shares))
    shares *= added
    total = shares.sum(axis=0)
    length = np.sqrt(np.einsum("dg,dg->g", parts, parts)) + _TINY
    free = assumed / added.sum(axis=0)  # the share of the donors that the design leaves to measure by
    of_groups = np.abs(groups) @ shares
    df = np.maximum(free * total**2 / np.einsum("dg,dg->g", of_groups, of_groups), 1e-3)
    described = [assumed, length * np.sqrt(assumed / total), df, sampling, reach]
    return [np.array(described), (parts / length).astype(np.float16)]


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
