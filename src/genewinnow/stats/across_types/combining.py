"""Tests of sums over cell types. Each donor's parts are summed first, so any correlation is allowed for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Mask, placed
from genewinnow.cached import cached_property
from genewinnow.running.threads import parallel_map
from genewinnow.stats.across_types.noise import Noise
from genewinnow.stats.donor_model.chunks import by_genes
from genewinnow.stats.donor_model.donor_spread import Effect
from genewinnow.stats.donor_model.linear import Stratum
from genewinnow.stats.donor_model.moderation import moderate
from genewinnow.stats.fdr import simes
from genewinnow.stats.tails import t_half_width

_REFERENCE_VARIANCE = 0.1  # any value gives the same posterior


@dataclass(frozen=True)
class Sum:
    """A weighted sum of the types' changes, and the range in which it lies if none of them changed."""

    effect: Effect
    low: Floats
    high: Floats

    def pvalue(self, threshold: float = 0) -> Floats:
        """Against a change of `threshold` beyond the range, as in TREAT (McCarthy and Smyth 2009)."""
        effect = self.effect
        beyond = np.abs(effect.value - np.clip(effect.value, self.low, self.high))
        near = special.stdtr(effect.df, (threshold - beyond) / effect.se)
        return near + (special.stdtr(effect.df, (-threshold - beyond) / effect.se) if threshold else near)

    def interval(self) -> tuple[Floats, Floats]:
        """The 95% interval."""
        half_width = t_half_width(self.effect.df) * self.effect.se
        return self.effect.value - self.high - half_width, self.effect.value - self.low + half_width


@dataclass(frozen=True)
class Changes:
    """One contrast's estimates, types × genes, which are zero where a gene was not tested.

    In each type an unchanged gene's `value` lies between `low` and `high`. `abundance` is a gene's log count.
    """

    value: Floats
    z: Floats
    low: Floats
    high: Floats
    noise: Noise
    abundance: Floats

    @cached_property
    def is_tested(self) -> Mask:
        return self.noise.usual > 0

    @cached_property
    def precision(self) -> Floats:
        """It leaves out a gene's own spread, or types that look quiet by chance would be trusted most."""
        return np.divide(1, self.noise.usual, out=np.zeros(self.value.shape), where=self.is_tested)

    @cached_property
    def _squares(self) -> list[Floats]:
        """The jackknife's variance of the plain mean, the precise mean, and each type less the latter."""
        noise = self.noise
        plain = self.is_tested / self.is_tested.sum(axis=0)
        precise = self._precise_weights

        def squares(genes: slice) -> list[Floats]:
            parts = noise.parts[..., genes] * noise.spread[:, None, genes].astype(np.float32)
            means = [np.einsum("tg,tdg->dg", np.float32(each[:, genes]), parts) for each in (plain, precise)]
            parts -= means[1]
            return [np.einsum("...dg,...dg->...g", each, each) for each in (*means, parts)]

        return by_genes(squares, len(self.abundance), noise.parts[..., 0].size)

    @cached_property
    def _precise_weights(self) -> Floats:
        return self.precision / self.precision.sum(axis=0)

    def mean(self) -> Sum:
        """The mean over the types in which a gene was tested."""
        return self._sum(self.is_tested / self.is_tested.sum(axis=0), self._squares[0], slice(None))

    def precise_mean(self) -> Sum:
        """The mean in which each type counts by its precision, which best shows a shared change."""
        return self._sum(self._precise_weights, self._squares[1], slice(None))

    def departures(self) -> Floats:
        """The p-value of each type's difference from the others, types × genes. NaN without both sides."""
        has_others = self.is_tested.sum(axis=0) > 1
        squares = self._squares[2]

        def of_type(own: int) -> Floats:
            if not (genes := self.is_tested[own] & has_others).any():
                return np.full(len(genes), np.nan)
            weights = -self._precise_weights[:, genes]
            weights[own] += 1
            # Scaled to one type less the others' mean, so that the variance is a type's own.
            scale = 1 / weights[own]
            return placed(
                self._sum(weights * scale, squares[own, genes] * scale**2, genes).pvalue(), genes, len(genes)
            )

        return np.array(list(parallel_map(of_type, range(len(squares)))))

    def _sum(self, weights: Floats, squares: Floats, genes: slice | Mask) -> Sum:
        """A moderated t. Sampling cells is independent between types, and so sets the least variance."""
        noise = self.noise
        squared = weights**2
        sizes = np.abs(weights)
        between = _REFERENCE_VARIANCE * _weighted(sizes, np.sqrt(noise.reach[:, genes])) ** 2
        assumed = _weighted(squared, noise.sampling[:, genes]) + between
        shares = squared * noise.usual[:, genes]
        df = _weighted(shares, noise.df[:, genes]) / shares.sum(axis=0)
        stratum = Stratum(df * squares / assumed, df, between / assumed)
        reference = np.full(len(df), _REFERENCE_VARIANCE)
        posterior = moderate(stratum, reference, self.abundance[genes]).scaled()
        value = _weighted(weights, self.value[:, genes])
        se = np.sqrt(assumed * posterior.multiplier)
        centre = (self.high + self.low) / 2 @ weights
        radius = (self.high - self.low) / 2 @ sizes
        effect = Effect(value, se, np.minimum(posterior.df_at(value / se), noise.most_df))
        return Sum(effect, centre - radius, centre + radius)


def _weighted(weights: Floats, values: Floats) -> Floats:
    return np.einsum("tg,tg->g", weights, values)


def anywhere(in_types: Floats, of_mean: Floats) -> Floats:
    """The p-value of a change in some type: half of the error rate is the types', and half their mean's."""
    return simes(np.array([simes(in_types), of_mean]))
