"""Training: boosting fits the encoder to a gradient step, and AdamW fits the decoder, in turn."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.cached import cached_property
from genewinnow.design import labels
from genewinnow.errors import InputError
from genewinnow.programs.autoencoder.boosting import Predictors, boost, mandatory_lists
from genewinnow.programs.autoencoder.decoder import AdamW, Decoder
from genewinnow.programs.settings import AutoencoderSettings
from genewinnow.programs.view import MOST_LEVELS
from genewinnow.results.rows import Keyed
from genewinnow.running.progress import step

_COLLAPSE_WEIGHT = 0.1
_LEAST_SD = 0.25
_PADDING = 1e-4


@dataclass(frozen=True)
class Problem:
    """Standardised cells × genes, and what constrains their encoder. `prior` fills its first columns."""

    x: Floats
    k: int
    covariates: Floats | None = None
    mandatory: tuple[Ints, ...] = ()
    prior: Floats | None = None

    @property
    def n_prior(self) -> int:
        return 0 if self.prior is None else self.prior.shape[1]

    def covariates_for(self, part: str, settings: AutoencoderSettings) -> Floats:
        """The covariates that the 'encoder' or the 'decoder' gets."""
        if self.covariates is None or settings.covariate_mode not in (part, "both"):
            return np.zeros((len(self.x), 0), np.float32)
        return self.covariates

    def of_cells(self, cells: Ints) -> Problem:
        return replace(
            self, x=self.x[cells], covariates=None if self.covariates is None else self.covariates[cells]
        )

    @cached_property
    def total_squares(self) -> float:
        return float(np.einsum("cg,cg->", self.x, self.x, dtype=float))


@dataclass(frozen=True)
class Model(Keyed):
    """Scores are x @ `weights`. `history` has a row for each iteration; the model is that of `best`."""

    weights: Floats
    covariate_weights: Floats
    decoder: Decoder
    optimiser: AdamW
    settings: AutoencoderSettings
    prior: Floats | None = None
    best: int = 0
    history: pd.DataFrame = field(default_factory=pd.DataFrame)


def encode(x: Floats, weights: Floats) -> Floats:
    """The scores, from the few genes that have a weight."""
    used = np.flatnonzero(weights.any(axis=1))
    return x[:, used] @ weights[used] if 20 * len(used) < len(weights) else x @ weights


def orthogonalised(targets: Floats) -> Floats:
    """The nearest orthogonal columns, each as long as before."""
    left, _, right = np.linalg.svd(targets, full_matrices=False)
    return left @ right * np.linalg.norm(targets, axis=0)


def correlation_penalty(scores: Floats) -> tuple[float, Floats]:
    """The mean squared correlation of the dimensions, plus a term against collapse; and its gradient."""
    n, k = scores.shape
    centred = scores - scores.mean(axis=0, dtype=float)
    covariance = centred.T @ centred / n
    if k < 2 or not covariance.any():
        return 0.0, np.zeros_like(scores)
    sd = np.sqrt(np.diag(covariance) + _PADDING * np.diag(covariance).mean())
    correlation = covariance / np.outer(sd, sd) * (1 - np.eye(k))
    shortfall = np.maximum(_LEAST_SD - sd / sd.mean(), 0)
    pairs = k * (k - 1)
    penalty = (correlation**2).sum() / pairs + _COLLAPSE_WEIGHT * (shortfall**2).mean()
    by_variance = -2 * (correlation**2).sum(axis=0) / (pairs * sd**2)
    by_variance -= _COLLAPSE_WEIGHT * shortfall / (k * sd * sd.mean())
    by_covariance = 2 * correlation / (pairs * np.outer(sd, sd)) + np.diag(by_variance)
    return float(penalty), (centred @ by_covariance * (2 / n)).astype(scores.dtype)


class Trainer:
    """Carries a copy of a model through further iterations."""

    def __init__(self, problem: Problem, model: Model, rng: np.random.Generator) -> None:
        self.problem = problem
        self.settings = model.settings
        self.rng = rng
        self.model = replace(model, decoder=model.decoder.copy(), optimiser=model.optimiser.copy())
        self.scores = encode(problem.x, model.weights)
        self._fed = problem.covariates_for("decoder", self.settings)
        extra = problem.covariates_for("encoder", self.settings)
        p = problem.x.shape[1]
        self._predictors = Predictors(np.hstack([problem.x, extra]) if extra.size else problem.x)
        self._first = problem.n_prior if self.settings.prior_mode == "frozen" else 0
        forced = mandatory_lists(problem.mandatory, problem.k, p)[self._first :]
        self._forced = [np.append(genes, p + np.arange(extra.shape[1])) for genes in forced]
        self._start = np.zeros((p + extra.shape[1], problem.k), np.float32)
        if problem.prior is not None:
            self._start[:p, : problem.n_prior] = problem.prior

    def snapshot(self) -> Model:
        return replace(self.model, decoder=self.model.decoder.copy(), optimiser=self.model.optimiser.copy())

    def loss(self) -> float:
        """The mean squared error over all cells."""
        decoder = self.model.decoder
        error = decoder.error(self.scores, self._fed, self.problem.x @ decoder.layers[-1].T)
        return (error + self.problem.total_squares) / self.problem.x.size

    def decoder_pass(self) -> tuple[float, float]:
        """One shuffled pass. Gives the mean loss along the way, and the mean length of the gradient."""
        x = self.problem.x
        settings = self.settings
        decoder = self.model.decoder
        order = self.rng.permutation(len(x))
        total = self.problem.total_squares
        lengths = []
        for start in range(0, len(x), settings.batch_size):
            cells = order[start : start + settings.batch_size]
            error, _, gradients = decoder.gradients(self.scores[cells], self._fed[cells], x[cells])
            gradients = [gradient * (2 / (len(cells) * x.shape[1])) for gradient in gradients]
            self.model.optimiser.update(decoder, gradients, settings.learning_rate, settings.weight_decay)
            total += error
            lengths.append(np.sqrt(sum(np.vdot(gradient, gradient) for gradient in gradients)))
        return total / x.size, float(np.mean(lengths))

    def targets(self) -> tuple[Floats, Floats]:
        """The scores after a gradient step and disentangling, and n times the gradient."""
        x = self.problem.x
        settings = self.settings
        gradient = self.model.decoder.score_gradient(self.scores, self._fed, x) * (2 / x.shape[1])
        if settings.disentangle == "correlation":
            gradient += settings.correlation_penalty * len(x) * correlation_penalty(self.scores)[1]
        targets = self.scores - settings.target_step * gradient
        if not np.isfinite(targets).all():
            raise InputError("The autoencoder diverged. Lower its target_step or its learning_rate.")
        if settings.disentangle == "orthogonal":
            targets += settings.orthogonal_share * (orthogonalised(targets) - targets)
        return targets, gradient

    def boost_to(self, targets: Floats, paths: bool = False) -> tuple[Floats, Floats | None]:
        """Weights of genes, then of covariates, for the targets; and the paths of the boosted columns."""
        weights = self._start.copy()
        first = self._first
        if first == self.problem.k:
            return weights, None
        offset = self._start if self.problem.n_prior > first else None
        settings = self.settings.boosting
        boosted = boost(
            self._predictors, targets[:, first:], settings, mandatory=self._forced, offset=offset, paths=paths
        )
        weights[:, first:] = boosted.coefficients
        return weights, boosted.paths

    def __iter__(self) -> Iterator[dict[str, float]]:
        """Iterate without end, giving each iteration's row of the history."""
        settings = self.settings
        p = self.problem.x.shape[1]
        while True:
            record = {"loss_before": self.loss()} if settings.trace else {}
            targets, gradient = self.targets()
            weights = self.boost_to(targets)[0]
            previous = self.model.weights
            self.model = replace(self.model, weights=weights[:p], covariate_weights=weights[p:])
            self.scores = encode(self.problem.x, weights[:p])
            if settings.trace:
                missed = np.sum((targets - self._predictors.x @ weights) ** 2)
                missed /= max(np.sum(targets**2), 1e-30)
                record |= {"loss_boosted": self.loss(), "boosting_r2": float(1 - missed)}
                record["score_gradient"] = float(np.linalg.norm(gradient)) / len(gradient)
            loss, decoder_gradient = self.decoder_pass()
            if settings.disentangle == "correlation":
                loss += settings.correlation_penalty * correlation_penalty(self.scores)[0]
            if settings.trace:
                record |= {"loss_after": self.loss(), "decoder_gradient": decoder_gradient}
                record |= _changes(weights[:p], previous, self.scores)
            yield {"loss": loss} | record


def cosines(first: Floats, second: Floats) -> Floats:
    """Between the columns of two matrices; zero for an empty column."""
    lengths = np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0))
    return first.T @ second / np.maximum(lengths, 1e-30)


def _changes(weights: Floats, previous: Floats, scores: Floats) -> dict[str, float]:
    now = weights != 0
    before = previous != 0
    record = {
        "weight_size": np.linalg.norm(weights),
        "weight_change": np.linalg.norm(weights - previous),
        "support_jaccard": (now & before).sum() / max((now | before).sum(), 1),
        "least_cosine": np.diag(cosines(weights, previous)).min(),
    }
    for name, values in (("n_genes", now.sum(axis=0)), ("variance", scores.var(axis=0))):
        record |= {f"{name}_{number}": value for number, value in enumerate(values, start=1)}
    return {name: float(value) for name, value in record.items()}


def fit(problem: Problem, settings: AutoencoderSettings, start: Floats | None = None) -> Model:
    """Train, and return the iteration of lowest loss. `start` stands in for the scores of the first step."""
    if problem.prior is not None and (start is not None or settings.split_softmax):
        raise InputError("Transferred programs cannot have a warm start or split softmax. Leave those out.")
    rng = np.random.default_rng(settings.seed)
    p = problem.x.shape[1]
    decoder = Decoder.random(
        problem.k, problem.covariates_for("decoder", settings).shape[1], p, settings, rng
    )
    weights = np.zeros((p, problem.k), np.float32)
    if problem.prior is not None:
        weights[:, : problem.n_prior] = problem.prior
    best = Model(weights, weights[:0], decoder, AdamW.fresh(decoder), settings, problem.prior)
    trainer = Trainer(problem, best, rng)
    if start is not None:
        trainer.scores = start.astype(np.float32)
    for _ in range(settings.warm_passes if trainer.scores.any() else 0):
        trainer.decoder_pass()
    history: list[dict[str, float]] = []
    with step("Fitting the autoencoder", settings.iterations) as advance:
        for number, record in enumerate(islice(trainer, settings.iterations)):
            history.append(record)
            if not number or record["loss"] < history[best.best]["loss"]:
                best = replace(trainer.snapshot(), best=number)
            if settings.patience is not None and number - best.best >= settings.patience:
                break
            advance()
    return replace(best, history=pd.DataFrame(history))


@dataclass(frozen=True)
class Quality:
    """Of a model on some cells. Shares of variance are those of the standardised genes."""

    explained: float
    explained_by_prior: float | None  # with the new dimensions set to zero
    lost_without: Floats  # each dimension
    covariate_r2: Floats
    gene_shares: Floats  # of each dimension's variance; a column sums to one
    loss_by_level: pd.DataFrame


def measure(problem: Problem, model: Model, table: pd.DataFrame | None = None) -> Quality:
    """`table` holds the cells' labels, for each of which the loss is given."""
    x = problem.x
    fed = problem.covariates_for("decoder", model.settings)
    scores = encode(x, model.weights)
    dimensions = np.arange(problem.k)
    total = problem.total_squares - len(x) * float(np.sum(x.mean(axis=0) ** 2))
    seen = x @ model.decoder.layers[-1].T

    def explained(kept: Floats) -> float:
        return 1 - (model.decoder.error(kept, fed, seen) + problem.total_squares) / total

    whole = explained(scores)
    centred = scores - scores.mean(axis=0)
    squares = np.maximum((centred**2).sum(axis=0), 1e-30)
    r2 = np.zeros(problem.k)
    if problem.covariates is not None and problem.covariates.size:
        basis = np.linalg.qr(problem.covariates - problem.covariates.mean(axis=0))[0]
        r2 = ((basis.T @ centred) ** 2).sum(axis=0) / squares
    rows = []
    for name, values in () if table is None else table.items():
        levels = labels.as_labels(values)
        for level in levels.categories if len(levels.categories) <= MOST_LEVELS else ():
            in_level = levels == level
            loss = np.mean((model.decoder(scores[in_level], fed[in_level]) - x[in_level]) ** 2)
            rows.append({"covariate": name, "level": level, "n_cells": in_level.sum(), "loss": loss})
    return Quality(
        whole,
        explained(scores * (dimensions < problem.n_prior)) if problem.n_prior else None,
        np.array([whole - explained(scores * (dimensions != each)) for each in dimensions]),
        r2,
        model.weights * (x.T @ centred) / squares,
        pd.DataFrame(rows),
    )
