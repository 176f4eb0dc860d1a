"""Halve and double each constant of `bulk/calibration.py`, and show how the results move.

The real sets need the outside data. Without it, only simulated mixtures are used.
"""

from __future__ import annotations

import argparse
import json
from dataclasses import dataclass
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
from bulk_mixtures import draw
from bulk_real import BULK, table
from support import show, yardstick

import genewinnow as gw
from genewinnow.bulk import calibration
from genewinnow.bulk.mixture.build import estimate_fractions
from genewinnow.bulk.settings import MixtureSettings
from genewinnow.io.bulk import Bulk, read_bulk
from genewinnow.running.threads import use_threads

LARGEST = {"MOST_ABSORBED": 0.95}  # a share


@dataclass(frozen=True)
class Case:
    """`merge` has the reference's types that make up each measured type of `truth`."""

    kind: str
    panel: gw.Panel
    bulk: Bulk
    units: str | None
    truth: pd.DataFrame
    merge: dict[str, list[str]]


def real_cases() -> list[Case]:
    cases = []
    panels: dict[str, gw.Panel] = {}
    for name, spec in json.loads((BULK / "sets.json").read_text()).items():
        if (file := spec["reference"]) not in panels:
            panels[file] = gw.select_panel(ad.read_h5ad(BULK / file), cell_type="cell_type")
        bulk = read_bulk(table(name, "bulk.tsv.gz"), panels[file].names)
        cases.append(
            Case("real", panels[file], bulk, spec["units"], table(name, "fractions.tsv"), spec["merge"])
        )
    return cases


def mixed_case(name: str, missing: str | None) -> Case:
    cells, bulk, truth = draw(name, 0, 0.7, missing)
    panel = gw.select_panel(cells, cell_type="cell_type", donor="donor")
    merge = {cell_type: [cell_type] for cell_type in panel.reference.types}
    return Case("lacking" if missing else "mixed", panel, read_bulk(bulk, panel.names), None, truth, merge)


def fit(case: Case) -> pd.DataFrame:
    """Each sample's fractions and bounds, with the columns by measure and type."""
    result = estimate_fractions(case.panel, case.bulk, None, None, None, MixtureSettings(units=case.units))
    return result.estimates.pivot(
        index="sample", columns="cell_type", values=["fraction", "ci_low", "ci_high"]
    )


def measure(cases: list[Case], fits: list[pd.DataFrame]) -> pd.Series:
    records = []
    for case, found in zip(cases, fits, strict=True):
        truth = case.truth.loc[found.index]
        errors = [found["fraction"][types].sum(axis=1) - truth[name] for name, types in case.merge.items()]
        inside = [
            truth[name].between(found["ci_low", types[0]], found["ci_high", types[0]])
            for name, types in case.merge.items()
            if len(types) == 1
        ]
        scores = {"RMSE": np.sqrt(np.nanmean(np.square(errors))), "coverage": np.mean(inside)}
        records.append({"kind": case.kind, **scores, "unknown": found["fraction", "unknown"].mean()})
    means = pd.DataFrame(records).groupby("kind", sort=False).mean().stack()
    means = means.drop([("lacking", "RMSE"), ("lacking", "coverage")])
    return means.set_axis([f"{kind}: {score}" for kind, score in means.index])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the constants to vary; by default all")
    names = parser.parse_args().names or [name for name in vars(calibration) if name.isupper()]
    sources = {"simulated": "type1"}
    cases = []
    if yardstick("mixtures"):
        sources |= {"onek1k": "bmem", "cortex": "Microglia"}
        cases = real_cases()
    cases += [mixed_case(name, lost) for name, missing in sources.items() for lost in (None, missing)]
    usual = [fit(case) for case in cases]
    base = measure(cases, usual)
    show("As calibrated. 'lacking' references have one type left out", base.round(4).to_frame().T)

    records = []
    for name in names:
        value = getattr(calibration, name)
        changes = []
        for other in (type(value)(value / 2), min(2 * value, LARGEST.get(name, np.inf))):
            with patch.object(calibration, name, other):
                fits = [fit(case) for case in cases]
            moved = max((new - old).abs().max(axis=None) for new, old in zip(fits, usual, strict=True))
            change = measure(cases, fits) - base
            changes.append([*(f"{each:+.4f}" for each in change), f"{moved:.4f}"])
        records.append([name, value, *(" / ".join(pair) for pair in zip(*changes, strict=True))])
    columns = ["constant", "value", *base.index, "largest move of a fraction or bound"]
    show(
        "The change when a constant is halved / doubled", pd.DataFrame(records, columns=columns, dtype=object)
    )


if __name__ == "__main__":
    with use_threads(1):
        main()
