"""Each gene's effect along a direction of the design: as measured, with shared noise off, and shrunk."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from genewinnow.arrays import Floats
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.baseline import Baseline, find_baseline
from genewinnow.stats.donor_model.chance_shift import fit_shift, share_not_removed
from genewinnow.stats.donor_model.donor_spread import Effect, jackknife_errors
from genewinnow.stats.donor_model.model import DonorModel
from genewinnow.stats.donor_model.shared_axes import SharedAxes
from genewinnow.stats.mixtures import mixture_weights

_N_SPREADS = 12
_EM_STEPS = 100
_FLAT_SHARE = 0.03  # keeps a large change possible where only one gene has one


@dataclass(frozen=True)
class Estimate:
    """Effects from the baseline. `denoised` lacks `share_removed` of the shift along `n_axes` shared axes."""

    measured: Effect
    denoised: Effect
    baseline: Baseline
    n_axes: int = 0
    share_removed: float = 0.0


def estimate_effects(
    model: DonorModel, shown: Floats, axes: SharedAxes | None, has_controls: bool = False
) -> list[Estimate]:
    """Estimate each direction of a model that was fitted for testing.

    `shown` are the effects at the counts' own means, directions × genes. With control genes the sizes
    fix the baseline, and no other gene is taken to be unchanged.
    """
    mixes = model.fit.mixes
    tested = jackknife_errors(model, mixes, model.fit.directions @ model.fit.coefficients)
    stretches = [_stretch(value, effect) for value, effect in zip(shown, tested, strict=True)]
    estimates = [as_shown(value, effect, has_controls) for value, effect in zip(shown, tested, strict=True)]
    if axes is None:
        return estimates
    centres = [estimate.baseline.centre for estimate in estimates]
    adjusted = _off_axes(axes.fit(model), axes.cell_axes, centres)
    return [
        _denoise(estimate, Effect(effect.value * stretch, effect.se * stretch, effect.df), axes.count)
        for estimate, effect, stretch in zip(estimates, adjusted, stretches, strict=True)
    ]


def _stretch(shown: Floats, tested: Effect) -> Floats:
    """The ratio of the effect shown to the one tested, which carries the test's error over. One near zero."""
    return (shown**2 + tested.se**2) / (np.abs(shown * tested.value) + tested.se**2)


def as_shown(shown: Floats, tested: Effect, has_controls: bool) -> Estimate:
    """The effects at the counts' own means, with the test's error, and measured from their baseline."""
    effect = Effect(shown, tested.se * _stretch(shown, tested), tested.df)
    baseline = Baseline() if has_controls else find_baseline(effect)
    measured = Effect(effect.value - baseline.centre, np.sqrt(effect.se**2 + baseline.variance), effect.df)
    return Estimate(measured, measured, baseline)


def _off_axes(model: DonorModel, cell_axes: Floats, centres: list[float]) -> list[Effect]:
    """Each direction's effects without the whole shift along the cell axes and the hidden factors."""
    fit = model.fit
    n_tested = len(centres)
    hidden = fit.directions[n_tested:] @ fit.coefficients
    axes = np.column_stack([np.ones(len(cell_axes)), cell_axes, hidden.T])
    mixes = fit.mixes[:n_tested]
    values = []
    added = []
    for mix, centre in zip(mixes, centres, strict=True):
        centred = fit.effect(mix) - centre
        shift = fit_shift(centred, fit.assumed_variance(mix), axes)
        values.append(centred - axes @ shift.along)
        added.append(shift.added_variance)
        # The error of a gene's hidden loadings enters its variance through the mix.
        mix[n_tested:] = -shift.along[axes.shape[1] - len(hidden) :]
    return [
        replace(effect, se=np.sqrt(effect.se**2 + variance))
        for effect, variance in zip(jackknife_errors(model, mixes, np.array(values)), added, strict=True)
    ]


def _denoise(estimate: Estimate, adjusted: Effect, n_axes: int) -> Estimate:
    """Take off as much of the shift as brings genes out. A shift that is the change itself hides them."""
    measured = estimate.measured
    if estimate.baseline.two_readings:
        return estimate
    removed = np.maximum((measured.se / adjusted.se) ** 2 - 1, 0)
    given_back = min(share_not_removed(adjusted.z, removed) + calibration.ALWAYS_GIVEN_BACK, 1)
    adjusted = replace(adjusted, se=adjusted.se * np.sqrt(1 + given_back * removed))

    before, after = (estimate.baseline.beyond(each).z for each in (measured, adjusted))
    n_before = np.count_nonzero(np.abs(before) > calibration.CLEAR_Z)
    n_after = np.count_nonzero((np.abs(after) > calibration.CLEAR_Z) & (before * np.sign(after) > 1.96))
    share = float(
        special.expit(calibration.AXES_PRIOR + (n_after - n_before) / np.sqrt(n_after + n_before + 1))
    )
    return Estimate(measured, _blend(measured, adjusted, share), estimate.baseline, n_axes, share)


def _blend(first: Effect, second: Effect, share: float) -> Effect:
    """A weighted mean of two estimates, of which the less precise is the other plus independent noise."""
    gap = first.se**2 - second.se**2
    variance = np.minimum(first.se, second.se) ** 2 + np.where(gap > 0, (1 - share) ** 2, -(share**2)) * gap
    value = first.value + share * (second.value - first.value)
    return Effect(value, np.sqrt(variance), first.df + share * (second.df - first.df))


def shrink(effect: Effect) -> Floats:
    """Posterior means under a mixture of normals around zero, which is learnt from all genes."""
    z = effect.z
    # The normal error that has the tail of this t.
    variance = np.divide(effect.value, z, out=effect.se.copy(), where=z != 0) ** 2
    least = np.quantile(effect.se, 0.1) / 4
    spreads = np.append(0, np.geomspace(least, max(np.abs(effect.value).max(), 2 * least), _N_SPREADS)) ** 2
    precision = 1 / np.add.outer(spreads, variance, dtype=np.float32)
    deviance = (effect.value**2).astype(np.float32) * precision - np.log(precision)
    likelihood = np.exp(np.maximum(deviance.min(axis=0) - deviance, -40) / 2)
    prior = mixture_weights(likelihood, _EM_STEPS) + _FLAT_SHARE / len(spreads)
    kept = (prior * spreads).astype(np.float32) @ (likelihood * precision) / (prior @ likelihood)
    return effect.value * np.minimum(kept, 1)
