"""Efron's empirical null: the normal distribution of the central z-scores."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from genewinnow.arrays import Floats


class _Normal(NamedTuple):
    mean: float
    sd: float


class EmpiricalNull(_Normal):
    """A pair of `mean` and `sd`, which also names its `estimator`."""

    estimator: str

    @classmethod
    def by(cls, estimator: str, mean: float, sd: float) -> EmpiricalNull:
        null = cls(float(mean), float(sd))
        null.estimator = estimator
        return null

    @classmethod
    def in_summary(cls, row: Any) -> EmpiricalNull | None:
        """The null of a row of the table `summary`. Only the published test has one."""
        estimator = getattr(row, "null_estimator", "")
        return cls.by(estimator, row.null_mean, row.null_sd) if estimator else None

    def as_columns(self) -> dict[str, Any]:
        """Its part of the table `summary`."""
        return {"null_mean": self.mean, "null_sd": self.sd, "null_estimator": self.estimator}

    def __str__(self) -> str:
        return f"mean {self.mean:.2f} and SD {self.sd:.2f} ({self.estimator})"

    def describe(self) -> str:
        """What it is, and what it does to the p-values."""
        sentence = f"The empirical null has {self}."
        if round(self.sd, 2) >= 1:
            return sentence
        return f"{sentence} That is narrower than the standard normal, so it makes p-values smaller."


def empirical_null(scores: Floats) -> EmpiricalNull:
    """The null's mean and standard deviation.

    They come from a truncated normal in locfdr's window; failing that, in the 5–95% range; failing
    that, from the moments in that range.
    """
    low, quartile, median, upper_quartile, high = np.quantile(scores, [0.05, 0.25, 0.5, 0.75, 0.95])
    half_width = 4.3 * np.exp(-0.26 * np.log10(len(scores)))
    null: tuple[float, float] | None = (median, (upper_quartile - quartile) / 1.349)
    for _ in range(2):  # the second window is set by the first estimate
        if null is not None:
            null = _truncated_normal(scores, null[0] - half_width * null[1], null[0] + half_width * null[1])
    if null is not None:
        return EmpiricalNull.by("locfdr", *null)
    if (null := _truncated_normal(scores, low, high)) is not None:
        return EmpiricalNull.by("truncated normal", *null)
    central = scores[(scores >= low) & (scores <= high)]
    central = central if len(central) else scores  # two genes have none between them
    return EmpiricalNull.by("trimmed moments", central.mean(), central.std() or 1.0)


def _truncated_normal(scores: Floats, low: float, high: float) -> tuple[float, float] | None:
    from scipy import optimize  # slow to import, and only the published test needs it

    inside = scores[(scores >= low) & (scores <= high)]
    if len(inside) < 10 or inside.std() == 0:
        return None
    mean = inside.mean()
    variance = inside.var()

    def loss(parameters: Floats) -> float:
        centre = parameters[0]
        spread = np.exp(parameters[1])
        mass = special.ndtr((high - centre) / spread) - special.ndtr((low - centre) / spread)
        return (variance + (mean - centre) ** 2) / (2 * spread**2) + parameters[1] + np.log(max(mass, 1e-300))

    widest = np.log(5 * (high - low))
    bounds = [(low, high), (widest - 20, widest)]
    best = optimize.minimize(loss, [mean, np.log(variance) / 2], method="L-BFGS-B", bounds=bounds)
    if not best.success or best.x[1] > widest - 1e-3:
        return None
    return float(best.x[0]), float(np.exp(best.x[1]))
