"""Gene lists a scientist can trust, from single-cell RNA-seq counts."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genewinnow import plot, simulate
    from genewinnow.api.autoencoder import fit_autoencoder
    from genewinnow.api.autoencoder_result import Autoencoder
    from genewinnow.api.de import differential_expression
    from genewinnow.api.de_result import DEResult
    from genewinnow.api.deconvolve import Deconvolution, deconvolve
    from genewinnow.api.inspect import inspect
    from genewinnow.api.load import load
    from genewinnow.api.panel import Panel, select_panel
    from genewinnow.api.programs import Programs, find_programs
    from genewinnow.api.study import Study, run_study
    from genewinnow.bulk.settings import QualitySettings, SearchSettings
    from genewinnow.core.errors import InputError
    from genewinnow.de.settings import CohortLimits, FitSettings, PosteriorSettings
    from genewinnow.inspection.findings import Inspection
    from genewinnow.programs.autoencoder.boosting import boost
    from genewinnow.programs.autoencoder.stability import subsample_stability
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
    "DEResult": "api.de_result",
    "FitSettings": "de.settings",
    "InputError": "core.errors",
    "PosteriorSettings": "de.settings",
    "differential_expression": "api.de",
    "inspect": "api.inspect",
    "Inspection": "inspection.findings",
    "load": "api.load",
    "Deconvolution": "api.deconvolve",
    "deconvolve": "api.deconvolve",
    "Panel": "api.panel",
    "select_panel": "api.panel",
    "QualitySettings": "bulk.settings",
    "Autoencoder": "api.autoencoder_result",
    "fit_autoencoder": "api.autoencoder",
    "Programs": "api.programs",
    "find_programs": "api.programs",
    "AutoencoderSettings": "programs.settings",
    "BoostingSettings": "programs.settings",
    "boost": "programs.autoencoder.boosting",
    "subsample_stability": "programs.autoencoder.stability",
    "SearchSettings": "bulk.settings",
    "Study": "api.study",
    "run_study": "api.study",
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
