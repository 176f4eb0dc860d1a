"""Componentwise boosting of many targets on the same columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.errors import InputError, listing
from genewinnow.programs.settings import BoostingSettings

_MOST_FOR_WHOLE_GRAM = 4000  # columns; beyond that, only those that get picked are multiplied out
_SINGULAR = 1e-5  # least eigenvalue of a mandatory block's cosines; float32 resolves no less


class Predictors:
    """A matrix X and what is known of XᵀX, to be reused from one call of `boost` to the next."""

    def __init__(self, x: Floats, whole: bool | None = None) -> None:
        self.x = x = np.asarray(x, dtype=x.dtype if x.dtype in (np.float32, np.float64) else float)
        self.squares = np.einsum("cg,cg->g", x, x, dtype=float)
        if len(bad := np.flatnonzero(~(np.isfinite(self.squares) & (self.squares > 0)))):
            raise InputError(f"Column {listing(bad)} is all zero, or not finite. Remove it before boosting.")
        p = x.shape[1]
        whole = p <= _MOST_FOR_WHOLE_GRAM if whole is None else whole
        self.rows = x.T @ x if whole else np.empty((64, p), x.dtype)
        self.slot = np.arange(p) if whole else np.full(p, -1)

    def gram(self, columns: Ints) -> Floats:
        """Some rows of XᵀX."""
        if len(new := np.unique(columns[self.slot[columns] < 0])):
            slots = self.slot.max() + 1 + np.arange(len(new))
            if slots[-1] >= len(self.rows):
                self.rows = np.resize(self.rows, (2 * slots[-1], len(self.slot)))
            self.rows[slots] = self.x[:, new].T @ self.x
            self.slot[new] = slots
        return self.rows[self.slot[columns]]


@dataclass(frozen=True)
class Boosted:
    """Columns × targets, and if asked for, the same after each step."""

    coefficients: Floats
    paths: Floats | None = None


def boost(
    x: Floats | Predictors,
    targets: Floats,
    settings: BoostingSettings | None = None,
    *,
    mandatory: Sequence[Sequence[int] | Ints] = (),
    offset: Floats | None = None,
    paths: bool = False,
) -> Boosted:
    """Fit each column of `targets` by small steps along the column of `x` that helps most.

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
    offset : ndarray, optional
        Genes × targets: the coefficients to start from. By default they are zero.
    paths : bool, default False
        Also keep the coefficients after each step.

    Returns
    -------
    Boosted
        Its `coefficients` are genes × targets, and its `paths` steps × genes × targets.

    Raises
    ------
    InputError
        If the input must be fixed. The message names the cause and the way out.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(200, 10))
    >>> targets = 2 * x[:, [3]]
    >>> gw.boost(x, targets).coefficients.nonzero()[0].tolist()
    [3]
    """
    settings = settings or BoostingSettings()
    data = x if isinstance(x, Predictors) else Predictors(x)
    if len(targets) != len(data.x) or not np.isfinite(targets).all():
        raise InputError(f"The targets must be finite, with a row for each of the {len(data.x):,} cells.")
    targets = np.asarray(targets, dtype=data.x.dtype).reshape(len(data.x), -1)
    p = len(data.squares)
    k = targets.shape[1]
    if offset is not None:
        targets = targets - data.x @ offset.astype(targets.dtype)
    coefficients = np.zeros((k, p)) if offset is None else np.array(offset.T, dtype=float, order="C")
    pulls = (targets.T @ data.x).astype(float)
    path = np.zeros((k, settings.steps if paths else 0, p))
    rates = np.full(p, float(settings.rate))
    for target, forced in enumerate(mandatory_lists(mandatory, k, p)):
        if not settings.carry_rates:
            rates[:] = settings.rate
        ridge = settings.ridge * data.squares[forced]
        block = (forced, _inverse(data, forced, ridge), ridge)
        state = (pulls[target], coefficients[target], rates, path[target])
        done = 0
        while done < settings.steps:
            gram = (data.rows, data.slot, data.squares)
            done, wanted = _steps(*gram, *block, *state, float(settings.repeat_factor), done, settings.steps)
            if wanted >= 0:
                data.gram(np.array([wanted]))
    return Boosted(coefficients.T, path.transpose(1, 2, 0) if paths else None)


def mandatory_lists(mandatory: Sequence[Sequence[int] | Ints], k: int, p: int) -> list[Ints]:
    """One array of columns for each of k targets."""
    if len(mandatory) not in (0, 1, k):
        raise InputError(f"Give one list of mandatory genes, or one for each of {k}, not {len(mandatory)}.")
    lists = [np.unique(np.asarray(columns, dtype=int)) for columns in mandatory] or [np.zeros(0, int)]
    if any(len(columns) and not 0 <= columns[0] <= columns[-1] < p for columns in lists):
        raise InputError(f"Mandatory columns are numbered from 0 to {p - 1}. Check the numbers.")
    return lists * (k // len(lists))


def _inverse(data: Predictors, forced: Ints, ridge: Floats) -> Floats:
    if not len(forced):
        return np.zeros((0, 0))
    block = data.gram(forced)[:, forced] + np.diag(ridge)
    lengths = np.sqrt(data.squares[forced])
    if not ridge.any() and np.linalg.eigvalsh(block / np.outer(lengths, lengths))[0] < _SINGULAR:
        raise InputError(
            "The mandatory genes and covariates are collinear, so their weights have no single value. "
            "Drop the redundant one, or ask for a ridge, as in BoostingSettings(ridge=0.01)."
        )
    return np.ascontiguousarray(np.linalg.inv(block))


@kernel
def _steps(
    rows: Floats,
    slot: Ints,
    squares: Floats,
    forced: Ints,
    inverse: Floats,
    ridge: Floats,
    c: Floats,
    beta: Floats,
    nu: Floats,
    path: Floats,
    repeat_factor: float,
    first: int,
    steps: int,
) -> tuple[int, int]:
    """With c = Xᵀ(t − Xβ) and d = diag(XᵀX), a step adds νc/d to the β with the largest νc²/d.

    Returns the steps done, and the row of XᵀX that it lacks to go on, or −1.
    """
    p = len(c)
    m = len(forced)
    inverse_squares = 1 / squares
    change = np.zeros(m)
    for i in range(m):
        inverse_squares[forced[i]] = 0
    for step in range(first, steps):
        for i in range(m):
            change[i] = 0
            for j in range(m):
                change[i] += inverse[i, j] * (c[forced[j]] - ridge[j] * beta[forced[j]])
        for i in range(m):
            beta[forced[i]] += change[i]
            for g in range(p):
                c[g] -= change[i] * rows[slot[forced[i]], g]
        best = -1
        most = 0.0
        for g in range(p):
            gain = nu[g] * c[g] * c[g] * inverse_squares[g]
            if gain > most:
                best = g
                most = gain
        if best >= 0:
            if slot[best] < 0:
                return step, best
            delta = nu[best] * c[best] * inverse_squares[best]
            row = rows[slot[best]]
            beta[best] += delta
            for g in range(p):
                c[g] -= delta * row[g]
            nu[best] = 1 - (1 - nu[best]) ** repeat_factor
        if len(path):
            for g in range(p):
                path[step, g] = beta[g]
    return steps, -1
