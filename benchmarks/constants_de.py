"""Halve and double each tuned constant of the donor test, and see what moves."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from support import ARMS, collect, score, show, yardstick

import genewinnow as gw
from genewinnow.simulate import Biology, case_control
from genewinnow.stats.donor_model import calibration

SEEDS = range(3)
CONSTANTS = [name for name in vars(calibration) if name.isupper()]
SHARES = {"TOWARD_NULL"}  # cannot pass one
# name: controls, cases, biology
PLANTED = {
    "sparse": (8, 8, Biology()),
    "small arm": (8, 3, Biology(log2fc=1.5)),
    "two fifths rise": (6, 6, Biology(share_changed=0.4, share_up=1, log2fc=1.5)),
}


@cache
def planted() -> list[tuple[gw.DEResult, pd.Series]]:
    """Fitted once: the constants act on the test alone, which `retest` repeats."""
    cohorts = [
        case_control(*arms, 60, biology, seed) for *arms, biology in PLANTED.values() for seed in SEEDS
    ]
    return [
        (gw.differential_expression(cells, **ARMS, checks=False, threads=1), cells.var["true_log2fc"])
        for cells in cohorts
    ]


@cache
def real() -> dict[str, tuple[gw.DEResult, pd.Series]]:
    if (studies := yardstick("real_studies")) is None:
        return {}
    found = {}
    for name in ("heart", "yeast", "interferon"):
        cohort, held_out = studies.study(name, 0)
        options = {"cell_type": "cell_type", "summed": cohort.uns["summed"], "checks": False, "threads": 1}
        found[name] = gw.differential_expression(cohort, **ARMS, **options), held_out
    return found


def measure(job: tuple[str, float]) -> list[dict[str, Any]]:
    name, factor = job
    simulated, studies = planted(), real()
    usual = getattr(calibration, name)
    setattr(calibration, name, min(usual * factor, 1) if name in SHARES else usual * factor)
    try:
        scores = pd.DataFrame(score(result.retest(threads=1).genes, truth) for result, truth in simulated)
        record = {"constant": name if factor != 1 else "as set", "times": factor}
        record |= scores[["false share", "power"]].mean().round(3).to_dict()
        for study, (result, held_out) in studies.items():
            judged = yardstick("real_studies").score(result.retest(threads=1).genes, held_out)
            record[study] = f"{judged['confirmed']}, {np.round(judged['opposite'] / judged['calls'], 3)}"
    finally:
        setattr(calibration, name, usual)
    return [record]


if __name__ == "__main__":
    jobs = [(CONSTANTS[0], 1), *((name, factor) for name in CONSTANTS for factor in (0.5, 2))]
    show(
        "Planted effects; and confirmed calls, with the share that go the other way",
        collect(measure, jobs, 1),
    )
