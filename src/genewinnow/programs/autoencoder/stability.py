"""How often each gene is selected: over further iterations, halves of the cells or donors, or refits.

Only halves of the cells with targets that were fixed in advance bound the number of false genes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.errors import InputError
from genewinnow.programs.autoencoder.boosting import Predictors, boost, mandatory_lists
from genewinnow.programs.autoencoder.decoder import AdamW
from genewinnow.programs.autoencoder.fit import Model, Problem, Trainer, cosines, fit
from genewinnow.programs.settings import BoostingSettings
from genewinnow.settings import require, require_whole

GOOD_MATCH = 0.85


@dataclass(frozen=True)
class Stability:
    """Genes × dimensions, over runs whose dimensions were matched to the fit's.

    `mean` and `sd` are over the runs that selected the gene; `sd` is a spread, not a standard error. For
    transferred programs all describe the change from `prior`. `competing` marks the genes that were not
    mandatory, and is only there if the runs bound the number of false genes.
    """

    frequency: Floats
    mean: Floats
    sd: Floats
    sign_consistency: Floats
    any_frequency: Floats  # of each gene, in any dimension
    match: Floats  # each dimension's mean |cosine| with its match
    threshold: float
    prior: Floats | None = None
    competing: Mask | None = None

    def with_threshold(self, threshold: float) -> Stability:
        """The same runs, read at another threshold."""
        _require_threshold(threshold)
        return replace(self, threshold=threshold)

    @property
    def expected_false_positives(self) -> Floats:
        """For each target, Meinshausen and Bühlmann's bound on the mean number of false stable genes.

        It is q²/((2 × threshold − 1)p), where a run picks q of p competing genes. It is NaN at a threshold
        of a half or less, and wherever the targets were learnt from the cells.
        """
        if self.competing is None or self.threshold <= 0.5:
            return np.full(self.frequency.shape[1], np.nan)
        return self._least_bound(self.competing) / (2 * self.threshold - 1)

    def threshold_for(self, false_genes: float) -> float:
        """The lowest threshold at which no target's `expected_false_positives` is above this number."""
        require(0 < false_genes < np.inf, "false_genes", false_genes, "a number above 0")
        if self.competing is None:
            raise InputError("These runs bound no false genes. That needs halves of cells and fixed targets.")
        least = float(self._least_bound(self.competing).max())
        if least > false_genes:
            raise InputError(
                f"Even a threshold of 1 allows {least:.3g} false genes. Allow more, or boost in fewer steps."
            )
        return (1 + least / false_genes) / 2

    def _least_bound(self, competing: Mask) -> Floats:
        return (self.frequency * competing).sum(axis=0) ** 2 / np.maximum(competing.sum(axis=0), 1)

    @property
    def stable_support(self) -> Mask:
        return self.frequency >= self.threshold

    @property
    def mean_over_all(self) -> Floats:
        return self.mean * self.frequency

    @property
    def mean_list_size(self) -> Floats:
        return self.frequency.sum(axis=0)

    @property
    def match_quality(self) -> float:
        return float(self.match.mean())

    @property
    def flat_union(self) -> Mask:
        """The genes that are stable in whichever dimension: the readout when dimensions match badly."""
        return self.any_frequency >= self.threshold

    def stable_encoder(self, keep_prior: bool = True) -> Floats:
        """The mean weights on the stable support, and with `keep_prior` the rest of transferred programs."""
        weights = self.mean * self.stable_support
        if self.prior is not None:
            n_prior = self.prior.shape[1]
            weights[:, :n_prior] += self.prior * (keep_prior | self.stable_support[:, :n_prior])
        return weights.astype(np.float32)


def _require_threshold(threshold: float) -> None:
    require(0 < threshold <= 1, "threshold", threshold, "above 0, and at most 1")


def tally(
    runs: Iterable[Floats], fitted: Floats, threshold: float, prior: Floats | None, match: bool
) -> Stability:
    """Count the runs' weights. With `match`, free columns are first ordered and signed as in `fitted`."""
    _require_threshold(threshold)
    from scipy.optimize import linear_sum_assignment  # slow to import

    n_prior = 0 if prior is None else prior.shape[1]
    count, positive, total, squares = np.zeros((4, *fitted.shape))
    n_runs = 0
    anywhere = np.zeros(len(fitted))
    quality = np.zeros(fitted.shape[1])
    for run in runs:
        weights = run.astype(float)
        if match:
            free = weights[:, n_prior:]
            similar = cosines(fitted[:, n_prior:], free)
            rows, order = linear_sum_assignment(np.abs(similar), maximize=True)
            weights[:, n_prior:] = free[:, order] * np.where(similar[rows, order] < 0, -1, 1)
        quality += np.abs(np.diag(cosines(fitted, weights)))
        if prior is not None:
            weights[:, :n_prior] -= prior
        count += weights != 0
        positive += weights > 0
        total += weights
        squares += weights**2
        anywhere += weights.any(axis=1)
        n_runs += 1
    require_whole("runs", n_runs, 2)
    seen = np.maximum(count, 1)
    sd = np.sqrt(np.maximum(squares / seen - (total / seen) ** 2, 0))
    signs = np.where(count > 0, np.maximum(positive, count - positive) / seen, np.nan)
    return Stability(
        count / n_runs, total / seen, sd, signs, anywhere / n_runs, quality / n_runs, threshold, prior
    )


def further_iterations(
    problem: Problem, model: Model, runs: int, rng: np.random.Generator, fresh_moments: bool = True
) -> Iterator[Floats]:
    """The encoders of further iterations of a copy."""
    optimiser = AdamW.fresh(model.decoder) if fresh_moments else model.optimiser
    trainer = Trainer(
        problem, replace(model, optimiser=optimiser, settings=replace(model.settings, trace=False)), rng
    )
    return (trainer.model.weights for _ in islice(trainer, runs))


def halves(group: Ints, runs: int, rng: np.random.Generator, share: float = 0.5) -> Iterator[Ints]:
    """The cells of random halves (or another `share`) of the groups, which may be single cells."""
    n_groups = group.max() + 1
    return (np.flatnonzero(rng.permutation(n_groups)[group] < int(n_groups * share)) for _ in range(runs))


def subsamples(
    problem: Problem, model: Model, parts: Iterable[Ints], rng: np.random.Generator
) -> Iterator[Floats]:
    """The encoders that boosting finds for the fit's targets, on some of the cells."""
    trainer = Trainer(problem, model, rng)
    targets = trainer.targets()[0]
    for cells in parts:
        yield Trainer(problem.of_cells(cells), model, rng).boost_to(targets[cells])[0][: len(model.weights)]


def refits(
    problem: Problem, model: Model, parts: Iterable[Ints], rng: np.random.Generator
) -> Iterator[Floats]:
    """The encoders of whole new fits with new seeds, on some or all of the cells."""
    for cells in parts:
        settings = replace(model.settings, seed=int(rng.integers(2**31)), trace=False)
        yield fit(problem.of_cells(cells), settings).weights


def subsample_stability(
    x: Floats,
    targets: Floats,
    settings: BoostingSettings | None = None,
    *,
    runs: int = 100,
    threshold: float = 0.7,
    share: float = 0.5,
    mandatory: Sequence[Sequence[int] | Ints] = (),
    seed: int = 0,
) -> Stability:
    """Boost fixed targets on random halves of the cells, and count how often each gene is selected.

    The result bounds the mean number of false stable genes, as Meinshausen and Bühlmann (2010) showed. That
    holds for targets that were measured apart from `x`, such as a protein or a dose, in independent rows. It
    does not hold for scores that were computed from these genes.

    Parameters
    ----------
    x : ndarray
        Cells × genes, with each gene centred and scaled.
    targets : ndarray
        Cells × targets: the values to explain.
    settings : BoostingSettings, optional
        The number and size of the steps.
    mandatory : list of lists of int, optional
        Columns of `x` that are refitted by least squares before each step, and never compete: one list
        for all targets, or one for each.
    runs : int, default 100
        The number of random halves.
    threshold : float, default 0.7
        A gene is stable if it is selected in this share of the runs.
    share : float, default 0.5
        The share of the cells in each run. Above a half there is no bound.
    seed : int, default 0
        The seed of the random halves.

    Returns
    -------
    Stability
        Its `frequency` and `stable_support` are genes × targets, and `expected_false_positives` is each
        target's bound. `with_threshold` reads the same runs at another threshold, and `threshold_for`
        finds the one for a bound.

    Raises
    ------
    InputError
        If the input must be fixed. The message names the cause and the way out.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(200, 10))
    >>> targets = 2 * x[:, [3]]
    >>> gw.subsample_stability(x, targets, runs=5).stable_support.nonzero()[0].tolist()
    [3]
    """
    require_whole("runs", runs, 2)
    require(share < 1 and len(x) * share >= 2, "share", share, "below 1, and enough for two cells")
    x = np.asarray(x)
    targets = np.asarray(targets)
    fitted = boost(Predictors(x, whole=False), targets, settings, mandatory=mandatory).coefficients
    encoders = (
        boost(Predictors(x[rows], whole=False), targets[rows], settings, mandatory=mandatory).coefficients
        for rows in halves(np.arange(len(x)), runs, np.random.default_rng(seed), share)
    )
    found = tally(encoders, fitted, threshold, None, match=False)
    if share > 0.5:  # the proof needs two subsamples that share no cell
        return found
    competing = np.ones(fitted.shape, bool)
    for target, forced in enumerate(mandatory_lists(mandatory, fitted.shape[1], len(fitted))):
        competing[forced, target] = False
    return replace(found, competing=competing)
