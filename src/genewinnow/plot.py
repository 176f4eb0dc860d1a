"""Matplotlib figures of results. Each function returns a `Figure` and shows nothing.

`docs/de-plots.md` and `docs/bulk-plots.md` describe them.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genewinnow.bulk.charts.mixture import composition, fractions, observed_against_fitted, trade_offs
    from genewinnow.bulk.charts.panel import funnel, signature
    from genewinnow.bulk.charts.search import confidence_ellipses, error_by_size, pareto_front
    from genewinnow.bulk.charts.study import study_error, study_recovery
    from genewinnow.de.charts.checks import detectable_change, donor_map, pvalue_histogram, shuffles
    from genewinnow.de.charts.donors import gene
    from genewinnow.de.charts.effects import forest, standard_error, volcano
    from genewinnow.de.charts.fit import convergence, dispersion, fitted_against_observed
    from genewinnow.programs.charts.autoencoder import coefficient_paths, gene_shares, training
    from genewinnow.programs.charts.programs import (
        program_correlation,
        program_genes,
        program_map,
        program_scores,
        scores_by_group,
    )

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
    "de.charts.checks": ("detectable_change", "donor_map", "pvalue_histogram", "shuffles"),
    "de.charts.donors": ("gene",),
    "de.charts.effects": ("forest", "standard_error", "volcano"),
    "de.charts.fit": ("convergence", "dispersion", "fitted_against_observed"),
    "bulk.charts.mixture": ("composition", "fractions", "observed_against_fitted", "trade_offs"),
    "bulk.charts.panel": ("funnel", "signature"),
    "programs.charts.programs": (
        "program_correlation",
        "program_genes",
        "program_map",
        "program_scores",
        "scores_by_group",
    ),
    "programs.charts.autoencoder": ("coefficient_paths", "gene_shares", "training"),
    "bulk.charts.search": ("confidence_ellipses", "error_by_size", "pareto_front"),
    "bulk.charts.study": ("study_error", "study_recovery"),
}


def __getattr__(name: str) -> Any:
    for family, names in _FAMILIES.items():
        if name in names:
            return getattr(import_module(f"genewinnow.{family}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
