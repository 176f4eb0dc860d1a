"""NSGA-II on the condition number of the means and the types' overlap. Information chooses on its front."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.search import separation
from genewinnow.bulk.search.criteria import CRITERION_COLUMNS, mean_log_overlap, robust_criteria
from genewinnow.bulk.search.model import BulkModel
from genewinnow.bulk.settings import PanelSettings
from genewinnow.running.threads import parallel_map

_MOST_ON_FRONT = 12
_MUTATED = 0.03  # of a panel's genes
_WORST = 1e300


def pareto_front(
    model: BulkModel, grid: Floats, links: Ints, starts: list[Ints], n_fixed: int, settings: PanelSettings
) -> tuple[list[Ints], pd.DataFrame]:
    """The panels that no other beats on both counts, and their table, in which one is `chosen`.

    All are as large as the `starts`, and hold the first `n_fixed` genes. The search takes only the
    linked genes as correlated; its last generation is scored again under the whole covariance.
    """
    of_types = model.of_one_cell()
    pairs = separation.closest_pairs(
        model.mean, np.column_stack([covariance.variances for covariance in of_types])
    )
    masks = np.array([np.isin(np.arange(len(model.mean)), start) for start in starts])
    if n_fixed < len(starts[0]) < len(model.mean):
        masks = _evolve(_Objectives(model, links, pairs), masks, n_fixed, settings)
    panels: list[Ints] = [np.flatnonzero(mask) for mask in np.unique(masks, axis=0)]
    kappa = np.array([separation.condition_number(model.mean[genes]) for genes in panels])
    spaced = np.unique(np.linspace(0, len(panels) - 1, _MOST_ON_FRONT).round().astype(int))
    order = np.argsort(kappa, kind="stable")[spaced]
    overlap = np.array(list(parallel_map(lambda at: mean_log_overlap(model.of(panels[at]), pairs), order)))
    is_best = overlap < np.minimum.accumulate(np.append(np.inf, overlap[:-1]))
    panels = [panels[at] for at in order[is_best]]
    table = pd.DataFrame(list(parallel_map(lambda genes: robust_criteria(model.of(genes), grid), panels)))
    table.insert(0, "condition_number", kappa[order[is_best]])
    table.insert(1, "log10_overlap", overlap[is_best] / np.log(10))
    column, sign = CRITERION_COLUMNS[settings.search.criterion]
    return panels, table.assign(chosen=np.arange(len(table)) == (sign * table[column]).to_numpy().argmax())


def places_on(front: pd.DataFrame) -> dict[str, int]:
    """The rows that go to validation. Each fold has a front of its own, so a panel is known by its place."""
    last = len(front) - 1
    return {
        "most informative": int(front["chosen"].to_numpy().argmax()),
        "best conditioned": 0,
        "middle": last // 2,
        "least overlap": last,
    }


class _Objectives:
    """Both objectives of many panels at once. Chernoff's exponents add over genes and links."""

    def __init__(self, model: BulkModel, links: Ints, pairs: Ints) -> None:
        self.mean = model.mean
        self.links = links
        of_types = model.of_one_cell()
        variances = np.column_stack([covariance.variances for covariance in of_types])
        correlations = [
            covariance.factors[links].prod(axis=1).sum(axis=1)
            / np.sqrt(covariance.variances[links].prod(axis=1))
            for covariance in of_types
        ]
        t = separation.POINTS
        by_pair = []
        for first, second in pairs.T:
            difference = model.mean[:, first] - model.mean[:, second]
            of_genes = separation.gene_exponents(difference, variances[:, first], variances[:, second])
            ours = correlations[first][:, None]
            theirs = correlations[second][:, None]
            logs = t * np.log1p(-(ours**2)) + (1 - t) * np.log1p(-(theirs**2))
            of_links = (logs - np.log1p(-((t * ours + (1 - t) * theirs) ** 2))) / 2
            by_pair.append(np.vstack([of_genes, of_links]))
        self.exponents = np.hstack(by_pair)

    def __call__(self, masks: Mask) -> Floats:
        genes = np.nonzero(masks)[1].reshape(len(masks), -1)
        summed = np.hstack([masks, masks[:, self.links].all(axis=2)]) @ self.exponents
        overlaps = separation.log_overlap(summed.reshape(len(masks), -1, len(separation.POINTS)))
        kappa = np.minimum(separation.condition_number(self.mean[genes]), _WORST)
        return np.column_stack([np.log(kappa), special.logsumexp(overlaps, axis=1)])


def _evolve(objectives: _Objectives, starts: Mask, n_fixed: int, settings: PanelSettings) -> Mask:
    """The best panels of the last generation. Crossover mixes two panels, and mutation restores the size."""
    from pymoo.algorithms.moo.nsga2 import NSGA2  # slow to import
    from pymoo.core.mutation import Mutation
    from pymoo.core.problem import Problem
    from pymoo.operators.crossover.ux import UniformCrossover
    from pymoo.optimize import minimize

    rng = np.random.default_rng(settings.seed)
    size = int(starts[0].sum())
    n_genes = starts.shape[1]

    def mutate(masks: Mask, share: Floats | float = _MUTATED) -> Mask:
        """Bring in some genes at random, and drop others at random until the size is right."""
        keys = rng.random(masks.shape) + (
            masks | (rng.random(masks.shape) < np.maximum(share * size, 1) / n_genes)
        )
        keys[:, :n_fixed] = 3
        return np.argsort(np.argsort(-keys, axis=1), axis=1) < size

    class Panels(Problem):
        def _evaluate(self, masks: Mask, out: dict[str, Any], *_: Any, **__: Any) -> None:
            out["F"] = objectives(masks)

    class Swap(Mutation):
        def _do(self, _problem: Any, masks: Mask, **_: Any) -> Mask:
            return mutate(masks.astype(bool))

    more = np.resize(starts, (settings.search.population - len(starts), n_genes))
    first = np.vstack([starts, mutate(more, rng.random((len(more), 1)))])
    algorithm = NSGA2(
        len(first), first, crossover=UniformCrossover(), mutation=Swap(), eliminate_duplicates=False
    )
    problem = Panels(n_var=n_genes, n_obj=2, vtype=bool)
    generations = ("n_gen", settings.search.generations)
    return np.atleast_2d(
        minimize(problem, algorithm, generations, seed=settings.seed, copy_algorithm=False).X
    )
