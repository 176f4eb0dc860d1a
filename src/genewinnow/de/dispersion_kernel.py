"""The root of the rate's score,

    Σ μ [log(β/(ℓ+β)) + ℓ/(ℓ+β)]  +  Σ over A > 0 of  μ [ψ(μβ+A) − ψ(μβ)] − A/(ℓ+β).

The first sum depends on a cell only through ℓ, so cells are pooled in narrow bins of log ℓ, which keep
Σμℓ and Σμℓ². For a small whole A, the difference of ψ is Σ 1/(β + j/μ) over j < A.
"""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.de.fit.tiles import CountTiles
from genewinnow.elementary import exp32

_BINS = 512
_BINS_PER_UNIT = np.float32(32)  # of log ℓ, so that the bins reach 3,000 times the median either way
_SMALL_COUNT = 16
_LOWEST, _HIGHEST = (
    -16.0,
    9.0,
)  # log rates around the median library; beyond, counts are Poisson to 1 in 8,000
_FIRST_MOVE, _LONGEST_MOVE = 0.3, 1.5  # of the log rate
_LAST_MOVE = 0.01  # which leaves a far smaller error
_MOST_STEPS = 60
_ROOT2, _LN2 = np.sqrt(2), np.log(2)

# The rows of one gene's terms: for each bin, for each count, and for each count that is large or not whole.
_POOLED_MU, _POOLED_LIBRARY, _COUNT, _LIBRARY, _LARGE_COUNT, _LARGE_MU = range(6)


class RateSearch:
    """Room for one thread's search, gene by gene."""

    def __init__(self, tiles: CountTiles) -> None:
        n_cells = tiles.shape[0]
        self._counts = tiles.values, tiles.cells, tiles.starts, tiles.rows[0].stop
        self._room = (
            np.empty(n_cells, np.uint32),
            np.zeros((_BINS, 2)),
            np.empty((6, max(n_cells, _BINS))),
            np.empty(_SMALL_COUNT * n_cells),
        )

    def run(self, first: int, library: Floats, mu: Floats, log_median: Floats) -> tuple[Floats, Floats]:
        """The likeliest rate and the largest library of the genes from `first` on.

        `library` and `mu`, which are genes × cells, come as logs and leave as values.
        """
        rates = np.empty(len(mu))
        _search(*self._counts, first, library, mu, log_median, *self._room, rates)
        return rates, library.max(axis=1)


@kernel
def _search(
    values: Floats,
    cells: Ints,
    starts: Ints,
    tile_size: int,
    first: int,
    library: Floats,
    mu: Floats,
    log_median: Floats,
    place: Ints,
    bins: Floats,
    terms: Floats,
    poles: Floats,
    rates: Floats,
) -> None:
    """One function, as Numba optimises a kernel again for each that calls it, and users wait for that."""
    n_cells = len(place)
    for gene in range(len(rates)):
        origin = np.float32(log_median[gene] - _BINS / 2 / _BINS_PER_UNIT)
        for cell in range(n_cells):
            position = np.int32((library[gene, cell] - origin) * _BINS_PER_UNIT)
            place[cell] = min(max(position, np.int32(0)), np.int32(_BINS - 1))
            library[gene, cell] = exp32(library[gene, cell])
            mu[gene, cell] = exp32(mu[gene, cell])
        for cell in range(n_cells):
            index = place[cell]
            size = np.float64(library[gene, cell])
            mean = mu[gene, cell] * size
            bins[index, 0] += mean
            bins[index, 1] += mean * size
        n_bins = n_seen = n_large = n_poles = 0
        for at in range(_BINS):
            if bins[at, 0] > 0:
                size = bins[at, 1] / bins[at, 0]
                terms[_POOLED_MU, n_bins] = bins[at, 0] / size
                terms[_POOLED_LIBRARY, n_bins] = size
                n_bins += 1
                bins[at, 0] = bins[at, 1] = 0
        for tile in range(len(starts)):
            for held in range(
                np.uint64(starts[tile, first + gene]), np.uint64(starts[tile, first + gene + 1])
            ):
                count = values[held]
                seen = np.uint64(tile * tile_size + cells[held])
                terms[_COUNT, np.uint64(n_seen)] = count
                terms[_LIBRARY, np.uint64(n_seen)] = library[gene, seen]
                n_seen += 1
                whole = int(count)
                if whole == count and whole <= _SMALL_COUNT:
                    inverse = 1 / np.float64(mu[gene, seen])
                    for j in range(4):  # written whether needed or not, as most counts are this small
                        poles[np.uint64(n_poles + j)] = (j + 1) * inverse
                    for j in range(4, whole - 1):
                        poles[np.uint64(n_poles + j)] = (j + 1) * inverse
                    n_poles += whole - 1
                else:
                    terms[_LARGE_COUNT, n_large] = count
                    terms[_LARGE_MU, n_large] = mu[gene, seen]
                    n_large += 1

        # Secants in the log of the rate over the median library, kept between bounds on the root.
        low, high = _LOWEST, _HIGHEST
        guess = high
        last_guess = last_score = np.nan
        for step in range(_MOST_STEPS):
            beta = np.exp(log_median[gene] + guess)
            score = (n_seen - n_large) / beta
            for at in range(n_bins):
                ratio = terms[_POOLED_LIBRARY, at] / beta
                score += terms[_POOLED_MU, at] * (ratio / (1 + ratio) - _log1p(ratio))
            for at in range(n_seen):
                score -= terms[_COUNT, at] / (terms[_LIBRARY, at] + beta)
            for at in range(n_poles):
                score += 1 / (beta + poles[at])
            for at in range(n_large):
                # ψ(y) − ψ(x), by three steps of its recurrence and then the asymptotic series.
                x = terms[_LARGE_MU, at] * beta
                rise = terms[_LARGE_COUNT, at]
                y = x + rise
                steps = rise * (1 / (x * y) + 1 / ((x + 1) * (y + 1)) + 1 / ((x + 2) * (y + 2)))
                near, far = 1 / (x + 2.5), 1 / (y + 2.5)
                squares = (near - far) * (near + far)
                series = squares * (7 / 960 * (near * near + far * far) - 1 / 24)
                score += terms[_LARGE_MU, at] * (steps + _log1p(rise * near) + series)
            score *= beta * beta  # so that it stays finite as β grows
            if step == 0:
                if not score < 0:
                    guess = np.inf if score >= 0 else np.nan
                    break
                # Near Poisson, it is −Σℓ²/2 over the true rate.
                guess = min(max(log_median[gene] + np.log(n_cells / (-2 * score)), low + 1), high - 1)
                continue
            if score > 0:
                low = guess
            else:
                high = guess
            move = score * (guess - last_guess) / (last_score - score)
            if not low <= guess + move <= high:
                move = (low + high) / 2 - guess
            longest = _FIRST_MOVE if step == 1 else _LONGEST_MOVE
            last_guess, last_score = guess, score
            guess += min(max(move, -longest), longest)
            if -_LAST_MOVE < move < _LAST_MOVE:
                break
        rates[gene] = np.exp(log_median[gene] + guess) if guess > _LOWEST + 0.1 else np.nan


@kernel
def _log1p(x: float) -> float:
    """n log 2 plus a series in the rest, for x ≥ 0. Unlike the library's, a loop over this is vectorised."""
    n = (np.float64((1 + x) * _ROOT2).view(np.int64) >> 52) - 1023
    power = np.int64((n + 1023) << 52).view(np.float64)
    z = (x if n == 0 else x - (power - 1)) / (x + (power + 1))
    w = z * z
    return n * _LN2 + 2 * z * (1 + w * (1 / 3 + w * (1 / 5 + w * (1 / 7 + w * (1 / 9 + w / 11)))))
