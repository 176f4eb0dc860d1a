"""A fitted autoencoder with its genes' names, and the measures of its quality."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.design import labels
from genewinnow.genes import GeneNames
from genewinnow.programs.autoencoder.covariates import CovariateCoding
from genewinnow.programs.autoencoder.fit import Model, Problem, encode
from genewinnow.programs.autoencoder.stability import Stability
from genewinnow.programs.projection import Transform
from genewinnow.programs.view import MOST_LEVELS, View
from genewinnow.results.rows import Keyed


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
    x, fed = problem.x, problem.covariates_for("decoder", model.settings)
    scores, dimensions = encode(x, model.weights), np.arange(problem.k)
    total = problem.total_squares - len(x) * float(np.sum(x.mean(axis=0) ** 2))
    seen = x @ model.decoder.layers[-1].T

    def explained(own: Floats) -> float:
        return 1 - (model.decoder.error(own, fed, seen) + problem.total_squares) / total

    whole, centred = explained(scores), scores - scores.mean(axis=0)
    squares = np.maximum((centred**2).sum(axis=0), 1e-30)
    r2 = np.zeros(problem.k)
    if problem.covariates is not None and problem.covariates.size:
        basis = np.linalg.qr(problem.covariates - problem.covariates.mean(axis=0))[0]
        r2 = ((basis.T @ centred) ** 2).sum(axis=0) / squares
    rows = []
    for name, values in () if table is None else table.items():
        levels = labels.as_labels(values)
        for level in levels.categories if len(levels.categories) <= MOST_LEVELS else ():
            own = levels == level
            loss = np.mean((model.decoder(scores[own], fed[own]) - x[own]) ** 2)
            rows.append({"covariate": name, "level": level, "n_cells": own.sum(), "loss": loss})
    return Quality(
        whole,
        explained(scores * (dimensions < problem.n_prior)) if problem.n_prior else None,
        np.array([whole - explained(scores * (dimensions != each)) for each in dimensions]),
        r2,
        model.weights * (x.T @ centred) / squares,
        pd.DataFrame(rows),
    )


@dataclass(frozen=True)
class Fitted(Keyed):
    """The model's rows are the genes of `names`. Without a `scaling`, its input was scaled by the user."""

    model: Model
    names: GeneNames
    dimensions: tuple[str, ...]
    scaling: Transform | None
    quality: Quality
    coding: CovariateCoding | None = None
    mandatory: tuple[Ints, ...] = ()
    layer: str | None = None
    linear_ceiling: float | None = None
    coverage: Floats | None = None  # of the transferred programs
    stability: Stability | None = None
    scores: pd.DataFrame | None = None
    view: View | None = None
    annotations: dict[str, str] | None = None
    notes: tuple[str, ...] = ()
    show: tuple[str, ...] = ()  # columns of the cell table that were named only to be shown

    KEYS: ClassVar = {"scores": ("cell",)}
    WIDE: ClassVar = ("scores",)

    def top_genes(self, n: int = 50) -> pd.DataFrame:
        """The n largest positive and n largest negative weights of each dimension."""
        dimension, gene = np.nonzero(self.model.weights.T)
        table = pd.DataFrame(
            {"program": np.array(self.dimensions)[dimension], "gene": np.array(self.names.names)[gene]}
        )
        table["weight"], table["share"] = (
            self.model.weights[gene, dimension],
            self.quality.gene_shares[gene, dimension],
        )
        for name in ("frequency", "sign_consistency", "sd") if self.stability else ():
            table[name] = getattr(self.stability, name)[gene, dimension]
        table = table.iloc[np.lexsort((-table["weight"].abs(), dimension))]
        return table.groupby(["program", table["weight"] > 0]).head(n).reset_index(drop=True)
