"""Inputs as callers give them: a path or a thing in memory, alone or in a list."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, TypeGuard

from genewinnow.errors import InputError

PathLike = str | os.PathLike[str]


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def as_list(source: object) -> list[Any]:
    """One source or several."""
    return list(source) if isinstance(source, list | tuple) else [source]


def require_present(source: object) -> None:
    """Refuse any of the sources that is a path to nothing."""
    for path in filter(is_path, as_list(source)):
        if not Path(path).exists():
            raise InputError(f"There is no file '{path}'. Check the path.")


def unwrapped(source: object) -> Any:
    """The only source of a list of one, as the command line gives it; anything else as it is."""
    return sources[0] if len(sources := as_list(source)) == 1 else source
