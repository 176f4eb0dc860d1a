"""Matplotlib figures of results. Each function returns a `Figure` and shows nothing.

`docs/de-plots.md` and `docs/bulk-plots.md` describe them.
"""

from typing import Any

import lazy_loader

# The stub lists the figures, which live with their analyses. Each is imported on first use.
_figure, __dir__, __all__ = lazy_loader.attach_stub(__package__, __file__)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return _figure(name)
