"""Checks of settings. This file imports nothing heavy: `--help` reads it."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral

from genewinnow.errors import InputError, not_found


def require(holds: bool, name: str, value: object, wanted: str) -> None:
    """Refuse a setting, saying what it should be."""
    if not holds:
        raise InputError(f"{name} must be {wanted}, not {value}.")


def require_whole(name: str, value: object, lowest: int, highest: float = math.inf) -> None:
    """Refuse anything but a whole number in a range."""
    span = f"{lowest} or more" if highest == math.inf else f"between {lowest} and {highest}"
    holds = isinstance(value, Integral) and lowest <= int(value) <= highest
    require(holds, name, value, f"a whole number, {span}")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse a name that is not among the choices."""
    if value not in choices:
        raise not_found(str(value), f"a choice for {name}", choices)
