"""Array types, padding, and the Numba decorator that every kernel uses."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from threading import Lock
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_LINE = 64  # bytes
_WIDEST_STEP = 512  # bytes that one turn of a vectorised loop can cover


def _compile(function: Callable[..., Any]) -> Any:
    """Numba keeps machine code in NUMBA_CACHE_DIR, beside the source, or in the user's home.

    Failing those, each process compiles anew. In a temporary folder, another user could plant code.
    """
    import numba

    if numba.config.DISABLE_JIT:
        return function
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath={"reassoc", "contract"},  # so that sums vectorise; NaN and infinity keep their meaning
        no_cfunc_wrapper=True,  # no kernel is called from C or fuses arrays, and both take time to compile
        no_rewrites=True,
    )
    # For a user without a home, Numba would make one called '~' in the current folder.
    if numba.config.CACHE_DIR or os.path.expanduser("~") != "~":  # noqa: PTH111
        with suppress(RuntimeError):  # no place can be written
            compiled.enable_caching()
            compiled._cache.save_overload = _if_there_is_room(compiled._cache.save_overload)
    return compiled


def _if_there_is_room(save: Callable[..., None]) -> Callable[..., None]:
    """A home that is over its quota still passes Numba's test, which writes an empty file."""

    def try_saving(*arguments: Any) -> None:
        with suppress(OSError):
            save(*arguments)

    return try_saving


class _Kernel:
    """A function that meets Numba when first called, so that a command with no kernel never imports it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function, self._lock = function, Lock()
        self._compiled: Any = None

    def _dispatcher(self) -> Any:
        with self._lock:
            if self._compiled is None:
                self._compiled = _compile(self._function)
        return self._compiled

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return (self._compiled or self._dispatcher())(*arguments, **named)

    @property
    def _numba_type_(self) -> Any:
        """What Numba asks for when one kernel calls another."""
        return self._dispatcher()._numba_type_

    def __reduce__(self) -> str:
        return self._function.__qualname__  # a worker imports its own


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code if possible, and let threads run it side by side."""
    return cast(Function, _Kernel(function))


def aligned_zeros(*shape: int, dtype: type = np.float32) -> Floats:
    """An array for a kernel to write, from the start of a cache line, and with no other array near it.

    Vectors that straddle two lines take half as long again. And where a loop writes within one step of what
    it reads, it runs without vectors and sums in another order, so rounding would depend on addresses.
    """
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(n_bytes + 2 * _WIDEST_STEP + _CACHE_LINE, np.uint8)
    start = _WIDEST_STEP + -spare.ctypes.data % _CACHE_LINE
    return spare[start : start + n_bytes].view(dtype).reshape(shape)


def placed(values: np.ndarray, where: Ints | Mask, length: int) -> np.ndarray:
    """Rows of `values` at their places among `length` rows. The others are NaN, or empty among texts."""
    whole = np.empty((length, *values.shape[1:]), values.dtype)
    whole[...] = "" if values.dtype == object else np.nan
    whole[where] = values
    return whole


def sorted_quantile(ordered: Floats, share: float) -> float:
    """`np.quantile` of values that are in order already."""
    place, beyond = divmod(share * (len(ordered) - 1), 1)
    low, high = ordered[int(place)], ordered[min(int(place) + 1, len(ordered) - 1)]
    return float(low + beyond * (high - low))
