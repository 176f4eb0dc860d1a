"""Whether a change leaves results as they were: `save FOLDER` before it, and `compare FOLDER` after."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from support import ARMS, CELLS, SHARED

import genewinnow as gw

BULK = SHARED / "data" / "bulk"
demo_cohort = cache(gw.simulate.demo_cohort)


@cache
def demo_panel() -> gw.Panel:
    return gw.select_panel(demo_cohort(), cell_type="cell_type", donor="donor", batch="batch")


@cache
def blood_panel() -> gw.Panel:
    return gw.select_panel(BULK / "references" / "pbmc_hao.h5ad", cell_type="cell_type")


def demo_fractions() -> gw.Deconvolution:
    cells = demo_cohort()
    bulk = cells.to_df().groupby(cells.obs["donor"].astype(str)).sum().T
    sheet = cells.obs.drop_duplicates("donor")[["donor", "condition"]]
    return gw.deconvolve(bulk, demo_panel(), samples=sheet, condition="condition", control="control")


def de(file: str, control: str, **options: Any) -> Callable[[], gw.DEResult]:
    return lambda: gw.differential_expression(
        SHARED / "data" / file, **ARMS | {"control": control}, **options
    )


SIMULATED: dict[str, Callable[[], Any]] = {
    "de-demo": lambda: gw.differential_expression(
        demo_cohort(), **ARMS, cell_type="cell_type", covariates="sex", batch="batch"
    ),
    "de-published": lambda: gw.differential_expression(
        gw.simulate.case_control(), **ARMS, method="published"
    ),
    "programs-demo": lambda: gw.find_programs(demo_cohort(), **ARMS, batch="batch"),
    "panel-demo": demo_panel,
    "deconvolve-demo": demo_fractions,
}
REAL: dict[str, Callable[[], Any]] = {
    "de-interferon": de("cells/kang2018_bcells.h5ad", "ctrl", method="pseudobulk"),
    "de-pig": de("cells/thurman2021_pig_cf.h5ad", "WT", cell_type="cell_type"),
    "de-mouse": de("samples/bottomly2011_mouse_bulk.h5ad", "C57BL/6J", summed=True, batch="batch"),
    "programs-interferon": lambda: gw.find_programs(
        CELLS / "kang2018_bcells.h5ad", **ARMS | {"control": "ctrl"}, stability=False
    ),
    "panel-blood": blood_panel,
    "panel-donors": lambda: gw.select_panel(
        CELLS / "kang2018_ctrl_8donors.h5ad", cell_type="cell_type", donor="donor"
    ),
    "deconvolve-blood": lambda: gw.deconvolve(BULK / "pbmc_finotello_counts" / "bulk.tsv.gz", blood_panel()),
}


def differences(before: Path, after: Path) -> list[str]:
    """Each earlier table's columns that are gone, or that differ in any digit."""
    found = []
    for path in sorted(before.glob("*.tsv*")):
        if not (after / path.name).exists():
            found.append(f"{path.name} is gone")
            continue
        then, now = (pd.read_csv(own, sep="\t", dtype=str) for own in (path, after / path.name))
        if changed := [name for name in then if name not in now or not then[name].equals(now[name])]:
            sizes = (by_how_much(then[name], now.get(name)) for name in changed)
            found.append(f"{path.name}: {', '.join(sizes)}")
    return found


def by_how_much(then: pd.Series, now: pd.Series | None) -> str:
    """A column's name. For numbers, also its largest change over its largest size."""
    before, after = (pd.to_numeric(own, errors="coerce") for own in (then, now))
    if now is None or before.isna().all() or not before.isna().equals(after.isna()):
        return str(then.name)
    return f"{then.name} ({(after - before).abs().max() / before.abs().max():.0e})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["save", "compare"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("only", nargs="*", help="beginnings of the runs' names; by default all")
    options = parser.parse_args()
    n_changed = 0
    for name, run in (SIMULATED | (REAL if CELLS.is_dir() else {})).items():
        if options.only and not name.startswith(tuple(options.only)):
            continue
        if options.action == "save":
            run().save(options.folder / name, report=False, overwrite=True)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            run().save(Path(scratch) / name, report=False)
            found = differences(options.folder / name, Path(scratch) / name)
        n_changed += bool(found)
        print(name, *(found or ["is the same"]), sep="\n  " if found else " ")
    sys.exit(n_changed > 0)


if __name__ == "__main__":
    main()
