"""Matplotlib figures of results. Each function returns a `Figure` and shows nothing.

`docs/de-plots.md` and `docs/bulk-plots.md` describe them.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genewinnow.plot.autoencoder import coefficient_paths, gene_shares, training
    from genewinnow.plot.checks import detectable_change, donor_map, pvalue_histogram, shuffles
    from genewinnow.plot.donors import gene
    from genewinnow.plot.effects import forest, standard_error, volcano
    from genewinnow.plot.fit import convergence, dispersion, fitted_against_observed
    from genewinnow.plot.mixture import composition, fractions, observed_against_fitted, trade_offs
    from genewinnow.plot.panel import funnel, signature
    from genewinnow.plot.programs import (
        program_correlation,
        program_genes,
        program_map,
        program_scores,
        scores_by_group,
    )
    from genewinnow.plot.search import confidence_ellipses, error_by_size, pareto_front
    from genewinnow.plot.study import study_error, study_recovery

__all__ = [
    "coefficient_paths",
    "composition",
    "confidence_ellipses",
    "convergence",
    "detectable_change",
    "dispersion",
    "donor_map",
    "error_by_size",
    "fitted_against_observed",
    "forest",
    "fractions",
    "funnel",
    "gene",
    "gene_shares",
    "observed_against_fitted",
    "pareto_front",
    "program_correlation",
    "program_genes",
    "program_map",
    "program_scores",
    "pvalue_histogram",
    "scores_by_group",
    "shuffles",
    "signature",
    "standard_error",
    "study_error",
    "study_recovery",
    "trade_offs",
    "training",
    "volcano",
]

# Names are imported on first use, so that the report can use the numbers without Matplotlib.
_FAMILIES = {
    "checks": ("detectable_change", "donor_map", "pvalue_histogram", "shuffles"),
    "donors": ("gene",),
    "effects": ("forest", "standard_error", "volcano"),
    "fit": ("convergence", "dispersion", "fitted_against_observed"),
    "mixture": ("composition", "fractions", "observed_against_fitted", "trade_offs"),
    "panel": ("funnel", "signature"),
    "programs": ("program_correlation", "program_genes", "program_map", "program_scores", "scores_by_group"),
    "autoencoder": ("coefficient_paths", "gene_shares", "training"),
    "search": ("confidence_ellipses", "error_by_size", "pareto_front"),
    "study": ("study_error", "study_recovery"),
}


def __getattr__(name: str) -> Any:
    for family, names in _FAMILIES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{family}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
