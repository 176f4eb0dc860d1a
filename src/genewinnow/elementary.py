"""The exponential and the logarithm in single precision, for use inside kernels.

Numba calls the C library for each value. These are plain arithmetic, so a loop over them vectorises.
"""

from __future__ import annotations

import numpy as np
from numpy import float32, int32

from genewinnow.arrays import kernel

_MANTISSA_BITS = 23
_EXPONENT_BIAS = float32(127)
_ROOT_HALF_BITS = int(float32(np.sqrt(0.5)).view(int32))
_LN2 = np.log(2)
_WIDEST = float32(80)
_ONE = float32(1)


@kernel
def exp32(power: float32) -> float32:
    """e to a power, which is cut to ±80. That keeps clear of subnormal numbers, which are slow."""
    power = -_WIDEST if power < -_WIDEST else _WIDEST if power > _WIDEST else power
    doublings = np.rint(power * float32(1 / _LN2))
    rest = power - doublings * float32(_LN2)
    series = float32(1 / 24) + rest * (float32(1 / 120) + rest * float32(1 / 720))
    series = _ONE + rest * (_ONE + rest * (float32(1 / 2) + rest * (float32(1 / 6) + rest * series)))
    return series * int32(int32(doublings + _EXPONENT_BIAS) << _MANTISSA_BITS).view(float32)


@kernel
def log32(value: float32) -> float32:
    """The natural logarithm of a positive, finite number."""
    bits = float32(value).view(int32)
    doublings = int32(int32(bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS)
    near_one = int32(bits - (doublings << _MANTISSA_BITS)).view(float32)
    ratio = (near_one - _ONE) / (near_one + _ONE)  # the logarithm is twice its inverse hyperbolic tangent
    square = ratio * ratio
    series = float32(2) + square * (float32(2 / 3) + square * (float32(2 / 5) + square * float32(2 / 7)))
    return float32(doublings) * float32(_LN2) + ratio * series
