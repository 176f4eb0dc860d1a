"""Gene lists a scientist can trust, from single-cell RNA-seq counts."""

from importlib import import_module
from typing import Any

import lazy_loader

# The stub lists the public names. Each is imported on first use, so that `--help` loads nothing heavy.
_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    return _public(name)
