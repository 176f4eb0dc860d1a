"""Limited-memory BFGS in float32 with a preconditioner and step limits that change as it goes.

SciPy's L-BFGS-B takes none of these, and on a million parameters its own step costs more than a gradient.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats

_MEMORY = 5
_MOST_BACKTRACKS = 12
_FIRST_LENGTH = 0.5  # the blocks of the preconditioner each correct all of one misfit, and together overshoot


@dataclass(frozen=True)
class Point:
    """The objective at a position.

    `solve` applies an approximate inverse Hessian, and `limit` shortens the parts of a step that
    would go where that approximation fails.
    """

    position: Floats
    value: float
    gradient: Floats
    solve: Callable[[Floats], Floats]
    limit: Callable[[Floats], Floats]


def descend(evaluate: Callable[[Floats], Point], point: Point) -> Iterator[Point]:
    """Yield ever lower points, until rounding leaves no way down."""
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    while True:
        lower = _backtrack(evaluate, point, point.limit(_direction(point, history)))
        if lower is None:
            if not history:
                return
            history.clear()
            continue
        moved = lower.position - point.position
        turned = lower.gradient - point.gradient
        if (curvature := float(moved @ turned)) > 0:
            history.append((moved, turned, curvature))
        point = lower
        yield point


def _direction(point: Point, history: deque[tuple[Floats, Floats, float]]) -> Floats:
    direction = -point.gradient
    weights = []
    for moved, turned, curvature in reversed(history):
        weights.append(float(moved @ direction) / curvature)
        direction -= weights[-1] * turned
    direction = point.solve(direction)
    if history:
        _, turned, curvature = history[-1]
        direction *= curvature / float(turned @ point.solve(turned))
    else:
        direction *= _FIRST_LENGTH
    for (moved, turned, curvature), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - float(turned @ direction) / curvature) * moved
    return direction


def _backtrack(evaluate: Callable[[Floats], Point], point: Point, direction: Floats) -> Point | None:
    slope = float(point.gradient @ direction)
    length = 1.0
    for _ in range(_MOST_BACKTRACKS if slope < 0 else 0):
        trial = evaluate(point.position + length * direction)
        rise = trial.value - point.value
        if rise <= 1e-4 * length * slope:
            return trial
        parabola = -slope * length / (2 * (rise - slope * length)) if np.isfinite(rise) else 0
        length *= float(np.clip(parabola, 0.25, 0.5))
    return None
