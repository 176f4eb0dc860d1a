"""Matplotlib figures of results. Each function returns a `Figure` and shows nothing.

`docs/de-plots.md` describes them.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genewinnow.plot.checks import detectable_change, donor_map, pvalue_histogram, shuffles
    from genewinnow.plot.donors import gene
    from genewinnow.plot.effects import forest, standard_error, volcano
    from genewinnow.plot.fit import convergence, dispersion, fitted_against_observed

__all__ = [
    "convergence",
    "detectable_change",
    "dispersion",
    "donor_map",
    "fitted_against_observed",
    "forest",
    "gene",
    "pvalue_histogram",
    "shuffles",
    "standard_error",
    "volcano",
]

# Names are imported on first use, so that the report can use `de_numbers` without Matplotlib.
_FAMILIES = {
    "checks": ("detectable_change", "donor_map", "pvalue_histogram", "shuffles"),
    "donors": ("gene",),
    "effects": ("forest", "standard_error", "volcano"),
    "fit": ("convergence", "dispersion", "fitted_against_observed"),
}


def __getattr__(name: str) -> Any:
    for family, names in _FAMILIES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{family}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
