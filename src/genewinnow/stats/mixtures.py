"""The weights of a mixture's fixed components, by EM. They may vary between a few knots."""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Floats, Ints, kernel

_LEAST_WEIGHT = 1e-12  # keeps float32 clear of subnormal numbers, which are slow


def mixture_weights(likelihood: Floats, steps: int) -> Floats:
    """One set of weights for all genes. `likelihood` is components × genes."""
    n_genes = likelihood.shape[1]
    return weights_at_knots(likelihood, np.ones((1, n_genes), np.float32), steps, _LEAST_WEIGHT * n_genes)[0]


def weights_at_knots(likelihood: Floats, nearness: Floats, steps: int, flat: float) -> Floats:
    """Knots × components. A gene mixes the knots' weights by its `nearness`, and lies beside genes like it.

    Each component gets `flat` genes more than it is found to have.
    """
    n_components, n_genes = likelihood.shape
    is_near = nearness > 0
    reach = np.array([is_near.argmax(axis=1), n_genes - is_near[:, ::-1].argmax(axis=1)], np.uint64)
    weights = np.full((len(nearness), n_components), 1 / n_components, np.float32)
    likelihood = np.ascontiguousarray(likelihood, np.float32)
    _run_em(likelihood, nearness, reach, steps, flat, weights, np.empty((2, n_genes), np.float32))
    return weights


@kernel
def _run_em(
    likelihood: Floats, nearness: Floats, reach: Ints, steps: int, flat: float, weights: Floats, work: Floats
) -> None:
    """Improve `weights`. `reach` has each knot's first gene, and the one after its last."""
    n_knots, n_components = weights.shape
    whole = work[0]
    own = work[1]
    for _ in range(steps):
        for gene in range(len(whole)):
            whole[gene] = 0
            own[gene] = 0
        for knot in range(n_knots):
            for component in range(n_components):
                weight = weights[knot, component]
                for gene in range(reach[0, knot], reach[1, knot]):
                    own[gene] += weight * likelihood[component, gene]
            for gene in range(reach[0, knot], reach[1, knot]):
                whole[gene] += nearness[knot, gene] * own[gene]
                own[gene] = 0
        for knot in range(n_knots):
            for gene in range(reach[0, knot], reach[1, knot]):
                own[gene] = nearness[knot, gene] / whole[gene]
            total = 0.0
            for component in range(n_components):
                pull = np.float32(0)
                for gene in range(reach[0, knot], reach[1, knot]):
                    pull += likelihood[component, gene] * own[gene]
                weights[knot, component] = weights[knot, component] * pull + flat
                total += weights[knot, component]
            for component in range(n_components):
                weights[knot, component] /= total
