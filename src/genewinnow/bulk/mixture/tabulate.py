"""A fitted mixture as tables, with a row for every sample, cell type and panel gene."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Mask, placed
from genewinnow.bulk.mixture.fit import Mixture
from genewinnow.bulk.mixture.result import FITTED, UNKNOWN
from genewinnow.bulk.panel.result import Panel
from genewinnow.status import USED

# Samples beyond these are flagged. Sound bulks of another platform were measured below each.
_LARGEST_MISFIT = 2.25
_LARGEST_EXCESS = 0.1
_LARGEST_UNKNOWN = 0.1
_FEWEST_COUNTS = 20
_FEWEST_SEEN = 0.02  # of the genes that the richest sample has


def sample_status(panel_counts: Floats) -> np.ndarray:
    """'fitted', or why a sample cannot be; `panel_counts` is genes × samples."""
    totals = panel_counts.sum(axis=0)
    seen = np.count_nonzero(panel_counts, axis=0)
    reasons = {
        "no counts in the panel's genes": totals == 0,
        "too few counts in the panel's genes": totals < _FEWEST_COUNTS,
        "counts in too few of the panel's genes": seen < _FEWEST_SEEN * seen.max(),
    }
    return np.select(list(reasons.values()), list(reasons), FITTED).astype(object)


def fraction_table(panel: Panel, mixture: Mixture, samples: tuple[str, ...], fitted: Mask) -> pd.DataFrame:
    """Cell fractions, with a row for each sample. Those not fitted are empty."""
    types = [*panel.reference.types, UNKNOWN][: mixture.cells.shape[1]]
    table = pd.DataFrame(placed(mixture.cells, fitted, len(fitted)), columns=types)
    table.insert(0, "sample", samples)
    return table


def estimate_table(
    panel: Panel, mixture: Mixture, fractions: pd.DataFrame, status: np.ndarray
) -> pd.DataFrame:
    """Each sample and type with its interval. Types that the panel left out are there with their reason."""
    left_out = panel.cell_types[panel.cell_types["status"] != USED]
    types = [*fractions.columns[1:], *left_out["cell_type"]]
    columns = {
        "fraction": mixture.cells,
        "ci_low": np.minimum(mixture.intervals.low, mixture.cells),
        "ci_high": np.maximum(mixture.intervals.high, mixture.cells),
        "rna_fraction": mixture.rna,
    }
    gap = ((0, 0), (0, len(left_out)))
    reasons = np.repeat(status[:, None], len(types), axis=1)
    reasons[:, len(types) - len(left_out) :] = "too few cells in the reference"
    return pd.DataFrame(
        {
            "sample": np.repeat(fractions["sample"].to_numpy(), len(types)),
            "cell_type": np.tile(np.array(types, dtype=object), len(status)),
            **{
                name: np.pad(
                    placed(values, status == FITTED, len(status)), gap, constant_values=np.nan
                ).ravel()
                for name, values in columns.items()
            },
            "status": reasons.ravel(),
        }
    )


def sample_table(mixture: Mixture, samples: tuple[str, ...], status: np.ndarray) -> pd.DataFrame:
    """Each sample's goodness of fit, and what is wrong with it."""
    observed, expected, fitted = (np.log(x + 1) for x in (mixture.observed, mixture.expected, mixture.fitted))
    centred = [values - values.mean(axis=0) for values in (observed, expected)]
    norms = np.linalg.norm(centred, axis=1).prod(axis=0) + 1e-300
    columns = {
        "misfit": np.exp(np.median(np.abs(observed - expected), axis=0)),
        "residual": np.exp(np.median(np.abs(observed - fitted), axis=0)),
        "correlation": (centred[0] * centred[1]).sum(axis=0) / norms,
        "excess": mixture.excess,
    }
    unknown = 0 * mixture.excess if mixture.unknown is None else mixture.rna[:, -1]
    faults = {
        "some RNA is of no known type": unknown > _LARGEST_UNKNOWN,
        "most genes are over twofold off": columns["misfit"] > _LARGEST_MISFIT,
        "much RNA is in genes that no type expresses so highly": mixture.excess > _LARGEST_EXCESS,
    }
    flag = np.full(len(status), "", dtype=object)
    flag[status == FITTED] = np.select(list(faults.values()), list(faults), "")
    numbers = {name: placed(values, status == FITTED, len(status)) for name, values in columns.items()}
    return pd.DataFrame({"sample": samples, "status": status, "flag": flag, **numbers})


def gene_table(panel: Panel, mixture: Mixture, present: Mask, has_counts: Mask) -> pd.DataFrame:
    """Each panel gene's platform ratio and weight, or why it was not used."""
    used = np.isin(panel.chosen, mixture.genes)
    cases = [used, ~present[panel.chosen], ~has_counts[panel.chosen]]
    ratio = mixture.observed.mean(axis=1) / mixture.platform.expected(panel.reference, mixture.genes)
    columns = {
        "log2_ratio": np.log2(ratio),
        "weight": mixture.platform.weights,
        "range_bound": mixture.range_bound,
    }
    return pd.DataFrame(
        {
            "gene": panel.selected,
            "status": np.select(cases, [USED, "not in the bulk table", "no counts"], "out of range").astype(
                object
            ),
            "highest_in": panel.genes["highest_in"].to_numpy()[panel.chosen],
            **{name: placed(values, used, len(used)) for name, values in columns.items()},
            "gene_index": panel.chosen,
        }
    )
