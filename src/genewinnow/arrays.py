"""Array types, padding, and the Numba decorator that every kernel uses."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from threading import Lock
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


class _Kernel:
    """A function that meets Numba when first called, so that a command with no kernel never imports it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function, self._lock = function, Lock()
        self._compiled: Any = None

    def _dispatcher(self) -> Any:
        with self._lock:
            if self._compiled is None:
                import numba

                # Sums may be reordered so that loops vectorise; NaN and infinity keep their meaning.
                options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
                self._compiled = numba.njit(self._function, cache=True, **options)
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
    """Compile on first use, keep the machine code on disk, and let threads run it side by side."""
    return cast(Function, _Kernel(function))


def placed(values: Floats, where: Ints | Mask, length: int) -> Floats:
    """Rows of `values` at their places among `length` rows, of which the others are NaN."""
    whole = np.full((length, *values.shape[1:]), np.nan, values.dtype)
    whole[where] = values
    return whole
