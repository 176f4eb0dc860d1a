"""Halve and double each constant of `bulk/calibration.py`, and show how the results move.

Each real study is then scored with the constants that the other data prefer. The real sets need the
outside data. Without it, only simulated mixtures are used.
"""

from __future__ import annotations

import argparse
from contextlib import ExitStack
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pandas as pd
from bulk_mixtures import draw
from bulk_real import Truth, panel_of, real_sets, table
from support import show, yardstick

import genewinnow as gw
from genewinnow.bulk import calibration
from genewinnow.bulk.mixture.build import estimate_fractions
from genewinnow.bulk.settings import MixtureSettings
from genewinnow.io.bulk import Bulk, read_bulk
from genewinnow.running.threads import use_threads

LARGEST = {"MOST_ABSORBED": 0.95, "FEW_FOREIGN": 0.03}  # a share, and the lower of two limits
STUDIES = ("finotello", "hoek", "monaco", "newman", "cellbench", "retina", "ovarian")
LEAST_GAIN = 0.01  # in the mean log of the error and the interval score, for a constant to be changed


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    panel: gw.Panel
    bulk: Bulk
    units: str | None
    truth: Truth


def real_cases() -> list[Case]:
    cases = []
    for name, real in real_sets().items():
        panel = panel_of(real.reference)
        bulk = read_bulk(table(real.folder, "bulk"), panel.names)
        cases.append(Case(name, "real", panel, bulk, real.units, real.truth))
    return cases


def mixed_case(name: str, missing: str | None) -> Case:
    cells, bulk, known = draw(name, 40, 0.7, missing)
    panel = gw.select_panel(cells, cell_type="cell_type", donor="donor")
    kind = "lacking" if missing else "mixed"
    truth = Truth.of(known, panel.reference.types)
    return Case(f"{name}, {kind}", kind, panel, read_bulk(bulk, panel.names), None, truth)


def measure(cases: list[Case], constants: dict[str, float]) -> pd.DataFrame:
    """Each case's scores, with some constants changed."""
    records = {}
    with ExitStack() as changes:
        for name, value in constants.items():
            changes.enter_context(patch.object(calibration, name, value))
        for case in cases:
            result = estimate_fractions(
                case.panel, case.bulk, None, None, None, MixtureSettings(units=case.units)
            )
            records[case.name] = {"kind": case.kind, **case.truth.score(result)}
    return pd.DataFrame(records.values(), list(records))


def by_kind(scores: pd.DataFrame) -> pd.Series:
    means = scores.groupby("kind", sort=False)[["RMSE", "coverage", "width", "unknown"]].mean().stack()
    means = means.drop([("lacking", name) for name in ("RMSE", "coverage", "width")])
    return means.set_axis([f"{kind}: {score}" for kind, score in means.index])


def loss(scores: pd.DataFrame, study: str) -> float:
    """Over the cases of the other studies."""
    return float(
        np.log(scores.loc[~scores.index.str.contains(study), ["RMSE", "interval score"]]).mean(axis=None)
    )


def held_out(
    cases: list[Case], base: pd.DataFrame, trials: dict[str, dict[float, pd.DataFrame]]
) -> pd.DataFrame:
    """Each study with every constant halved, kept or doubled, as the other cases prefer."""
    tables = []
    for study in STUDIES:
        chosen = {}
        for name, tried in trials.items():
            lowest, value = min((loss(scores, study), value) for value, scores in tried.items())
            if lowest < loss(base, study) - LEAST_GAIN:
                chosen[name] = value
        scores = measure([case for case in cases if study in case.name], chosen)
        changed = ", ".join(f"{name} {value:.3g}" for name, value in chosen.items())
        tables.append(scores[["RMSE", "coverage", "width"]].assign(changed=changed))
    return pd.concat(tables).rename_axis("set").reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the constants to vary; by default all that move a fraction")
    names = parser.parse_args().names
    names = names or [name for name in vars(calibration) if name.isupper() and not name.startswith("FLAGGED")]
    sources = {"simulated": "type1"}
    cases = []
    if has_data := bool(yardstick("mixtures")):
        sources |= {"onek1k": "bmem", "cortex": "Microglia"}
        cases = real_cases()
    cases += [mixed_case(name, lost) for name, missing in sources.items() for lost in (None, missing)]
    base = measure(cases, {})
    usual = by_kind(base)
    show("As calibrated. 'lacking' references have one type left out", usual.round(4).to_frame().T)

    records = []
    trials = {}
    for name in names:
        value = getattr(calibration, name)
        others = type(value)(value / 2), min(2 * value, LARGEST.get(name, np.inf))
        trials[name] = {other: measure(cases, {name: other}) for other in others}
        changes = [[f"{each:+.4f}" for each in by_kind(scores) - usual] for scores in trials[name].values()]
        records.append([name, value, *(" / ".join(pair) for pair in zip(*changes, strict=True))])
    moves = pd.DataFrame(records, columns=["constant", "value", *usual.index], dtype=object)
    show("The change when a constant is halved / doubled", moves)
    if has_data:
        show("Each study, with the constants chosen without it", held_out(cases, base, trials).round(3))


if __name__ == "__main__":
    with use_threads(1):
        main()
