"""Each sample's goodness of fit, and the likely cause where its fractions cannot be trusted."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.bulk import calibration
from genewinnow.bulk.mixture.fit import Mixture
from genewinnow.errors import option

UNKNOWN_RNA = "some RNA is of no known type"
SHORT_MARKERS = "the markers fall short of the genes that all types share"
DISAGREEING = "the markers of a type disagree"
FAR_OFF = "most genes are over twofold off"
UNLIKE_COHORT = "the fit is far worse than in the other samples"
_LEAST_RESIDUAL = np.log(1.25)  # below it a fit is good, however the others fare


def advice(flag: str) -> str:
    """The likely cause of a flag, and what to do. Older results have flags that are not listed."""
    calibrate = f"{option('calibration')} corrects for a platform"
    return {
        SHORT_MARKERS: f"The reference is likely of nuclei, or else lacks a type; {calibrate}.",
        DISAGREEING: f"The cells are likely in another state, or the platforms far apart; {calibrate}.",
        FAR_OFF: f"The reference is likely of another tissue, or the platforms far apart; {calibrate}.",
        UNLIKE_COHORT: "Such a sample may be degraded, or of another tissue.",
    }.get(flag, "The reference may lack a cell type, which is then counted partly as the nearest types.")


def goodness(mixture: Mixture) -> pd.DataFrame:
    """The columns of the table of samples."""
    observed, expected, fitted = (np.log(x + 1) for x in (mixture.observed, mixture.expected, mixture.fitted))
    centred = [values - values.mean(axis=0) for values in (observed, expected)]
    norms = np.linalg.norm(centred, axis=1).prod(axis=0) + 1e-300
    residual = np.median(np.abs(observed - fitted), axis=0)
    misfit = np.exp(np.median(np.abs(observed - expected), axis=0))
    n_types = len(mixture.platform.amounts)
    known = mixture.rna[:, :n_types]
    bias = np.sqrt((known * mixture.platform.bias).sum(axis=1) / known.sum(axis=1))
    faults = {
        UNKNOWN_RNA: mixture.rna[:, n_types:].sum(axis=1) > calibration.FLAGGED_UNKNOWN,
        SHORT_MARKERS: mixture.unconfirmed > calibration.FLAGGED_SHORTFALL,
        DISAGREEING: bias > calibration.FLAGGED_BIAS,
        FAR_OFF: misfit > calibration.FLAGGED_MISFIT,
        UNLIKE_COHORT: residual > max(calibration.FLAGGED_RESIDUAL * np.median(residual), _LEAST_RESIDUAL),
    }
    return pd.DataFrame(
        {
            "flag": np.select(list(faults.values()), list(faults), "").astype(object),
            "misfit": misfit,
            "residual": np.exp(residual),
            "correlation": (centred[0] * centred[1]).sum(axis=0) / norms,
            "excess": mixture.excess,
        }
    )
