"""Effects drawn toward zero by how little is known of them, for ranking."""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.stats.donor_model.baseline import mixture_weights
from genewinnow.stats.donor_model.donor_spread import Effect

_N_SPREADS = 12
_EM_STEPS = 100
_FLAT_SHARE = 0.03  # keeps a large change possible where only one gene has one


def shrink(effect: Effect) -> Floats:
    """Posterior means under a mixture of normals around zero, which is learnt from all genes."""
    z = effect.z
    # The normal error that has the tail of this t.
    variance = np.divide(effect.value, z, out=effect.se.copy(), where=z != 0)[:, None] ** 2
    least = np.quantile(effect.se, 0.1) / 4
    spreads = np.append(0, np.geomspace(least, max(np.abs(effect.value).max(), 2 * least), _N_SPREADS)) ** 2
    whole = variance + spreads
    deviance = np.log(whole) + effect.value[:, None] ** 2 / whole
    likelihood = np.exp(np.maximum(deviance.min(axis=1, keepdims=True) - deviance, -40) / 2)
    prior = mixture_weights(likelihood.astype(np.float32), _EM_STEPS) + _FLAT_SHARE / len(spreads)
    posterior = likelihood * prior
    return effect.value * (posterior * spreads / whole).sum(axis=1) / posterior.sum(axis=1)
