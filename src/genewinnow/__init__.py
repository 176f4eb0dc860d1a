"""Gene lists a scientist can trust, from single-cell RNA-seq counts."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genewinnow import plot, simulate
    from genewinnow.bulk.mixture.result import Deconvolution
    from genewinnow.bulk.mixture.run import deconvolve
    from genewinnow.bulk.panel.result import Panel
    from genewinnow.bulk.panel.run import select_panel
    from genewinnow.bulk.settings import QualitySettings, SearchSettings
    from genewinnow.bulk.study.result import Study
    from genewinnow.bulk.study.run import run_study
    from genewinnow.de.result import DEResult
    from genewinnow.de.run import differential_expression
    from genewinnow.de.settings import CohortLimits, FitSettings, PosteriorSettings
    from genewinnow.errors import InputError
    from genewinnow.inspection.findings import Inspection
    from genewinnow.inspection.run import inspect
    from genewinnow.loading import load
    from genewinnow.programs.autoencoder.boosting import boost
    from genewinnow.programs.autoencoder.result import Autoencoder
    from genewinnow.programs.autoencoder.run import fit_autoencoder
    from genewinnow.programs.autoencoder.stability import subsample_stability
    from genewinnow.programs.result import Programs
    from genewinnow.programs.run import find_programs
    from genewinnow.programs.settings import AutoencoderSettings, BoostingSettings

__all__ = [
    "Autoencoder",
    "AutoencoderSettings",
    "BoostingSettings",
    "CohortLimits",
    "DEResult",
    "Deconvolution",
    "FitSettings",
    "InputError",
    "Inspection",
    "Panel",
    "PosteriorSettings",
    "Programs",
    "QualitySettings",
    "SearchSettings",
    "Study",
    "boost",
    "deconvolve",
    "differential_expression",
    "find_programs",
    "fit_autoencoder",
    "inspect",
    "load",
    "plot",
    "run_study",
    "select_panel",
    "simulate",
    "subsample_stability",
]

# Names are imported on first use, so that `--help` loads nothing heavy.
_HOMES = {
    "CohortLimits": "de.settings",
    "DEResult": "de.result",
    "FitSettings": "de.settings",
    "InputError": "errors",
    "PosteriorSettings": "de.settings",
    "differential_expression": "de.run",
    "inspect": "inspection.run",
    "Inspection": "inspection.findings",
    "load": "loading",
    "Deconvolution": "bulk.mixture.result",
    "deconvolve": "bulk.mixture.run",
    "Panel": "bulk.panel.result",
    "select_panel": "bulk.panel.run",
    "QualitySettings": "bulk.settings",
    "Autoencoder": "programs.autoencoder.result",
    "fit_autoencoder": "programs.autoencoder.run",
    "Programs": "programs.result",
    "find_programs": "programs.run",
    "AutoencoderSettings": "programs.settings",
    "BoostingSettings": "programs.settings",
    "boost": "programs.autoencoder.boosting",
    "subsample_stability": "programs.autoencoder.stability",
    "SearchSettings": "bulk.settings",
    "Study": "bulk.study.result",
    "run_study": "bulk.study.run",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
