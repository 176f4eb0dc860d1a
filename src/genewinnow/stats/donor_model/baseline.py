"""Which estimate means "no change". Counts give only shares of RNA, so this is read from all genes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from genewinnow.arrays import sorted_quantile
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.chance_shift import fit_shift
from genewinnow.stats.donor_model.donor_spread import Effect
from genewinnow.stats.fdr import unchanged_share
from genewinnow.stats.mixtures import mixture_weights

_MOST_GENES = 2000
_MOST_POINTS = 200
_POINTS_PER_SE = 3
_EM_STEPS = 80


@dataclass(frozen=True)
class Baseline:
    """The estimate of unchanged genes, and how far below and above it that could also lie.

    `variance` is the error of `centre`. With `two_readings`, either of two groups could be the unchanged one.
    """

    centre: float = 0.0
    variance: float = 0.0
    below: float = 0.0
    above: float = 0.0
    two_readings: bool = False

    @property
    def has_range(self) -> bool:
        return bool(self.below or self.above)

    def beyond(self, effect: Effect) -> Effect:
        """The part of centred effects that lies beyond every reading."""
        if not self.has_range:
            return effect
        return replace(effect, value=effect.value - np.clip(effect.value, -self.below, self.above))


def find_baseline(effect: Effect) -> Baseline:
    """The largest group of genes with one estimate, and the rivals to it. Sizes put the mean at zero."""
    first, *rivals = _peaks(effect)
    shift = fit_shift(effect.value - first, effect.se**2, np.ones((len(effect.value), 1)))
    centre = first + float(shift.along[0])
    # Where nearly every gene changes, their commonest change is no better a baseline than their mean.
    unchanged = unchanged_share(np.abs(replace(effect, value=effect.value - centre).z) < 0.6745)
    doubt = np.clip((1 - unchanged - calibration.DOUBT_FROM) / calibration.DOUBT_OVER, 0, 1)
    others = np.array([centre, (1 - doubt) * centre, *rivals]) - centre
    return Baseline(centre, float(shift.added_variance[0]), -others.min(), others.max(), bool(rivals))


def _peaks(effect: Effect) -> list[float]:
    """The commonest true effect, then on either side any separate one that is nearly as common."""
    # Genes that rose are the more precise for it, so all are counted.
    sampled = np.argsort(effect.se)[:: len(effect.se) // _MOST_GENES + 1]
    values = effect.value[sampled]
    se = effect.se[sampled]
    precise = np.sort(values[: len(values) // 2])
    low, high = sorted_quantile(precise, 0.02), sorted_quantile(precise, 0.98)
    spacing = max(sorted_quantile(se, 0.25) / _POINTS_PER_SE, (high - low) / _MOST_POINTS)
    half_width = int((high - low) / spacing / 2) + _POINTS_PER_SE + 1
    middle = (low + high) / 2  # the grid is the same with the arms swapped
    steps = spacing * np.arange(-half_width, half_width + 1)
    grid = middle + steps
    distances = np.subtract.outer(steps, values - middle, dtype=np.float32)
    distances *= distances
    distances *= (-0.5 / np.maximum(se, spacing) ** 2).astype(np.float32)
    likelihood = np.exp(np.maximum(distances, -20, out=distances), out=distances)
    genes = len(values) * mixture_weights(likelihood, _EM_STEPS)
    genes[[0, -1]] = 0  # the ends gather all that lies beyond them
    genes = np.convolve(genes, [0.5, 1, 1, 1, 0.5], "same")  # those within two thirds of a standard error
    top = int(genes.argmax())
    peaks = [float(grid[top])]
    for side in (slice(top, None), slice(top, None, -1)):
        counts = genes[side]
        valley = np.minimum.accumulate(counts)
        is_apart = (valley < counts / 3) & (counts - valley > 3 * np.sqrt(counts + valley))
        is_large = counts >= max(calibration.RIVAL_SHARE * counts[0], calibration.RIVAL_GENES * len(values))
        rivals = counts * (is_apart & is_large)
        if rivals.any():
            peaks.append(float(grid[side][rivals.argmax()]))
    return peaks
