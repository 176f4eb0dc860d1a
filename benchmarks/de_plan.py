"""Plans from small real studies, beside the calls of larger ones.

python benchmarks/de_plan.py [DRAWS [STUDY ...]]

The larger study has other donors than the pilot, where there are enough. Otherwise it adds to the pilot's.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from support import ARMS, SHARED, show

import genewinnow as gw
from genewinnow.de.plan import plan_study

# name: file, the rows to use, control, case, the two sizes of an arm
# With no case, one group is dealt to two arms. With no control either, all donors are.
STUDIES = {
    "yeast": ("samples/schurch2016_yeast_bulk", "authors_qc == 'clean'", "WT", "Snf2", 4, 12),
    "mouse, batches ignored": ("samples/bottomly2011_mouse_bulk", "", "C57BL/6J", "DBA/2J", 4, 10),
    "heart": ("samples/kuppe2022_heart_pb", "cell_type == 'CM'", "myogenic", "ischemic", 4, 6),
    "melanoma, paired": ("samples/riaz2017_melanoma_bulk", "", "Pre", "On", 12, 30),
    "lymphoblasts by sex": ("samples/montgomery2010_lcl_bulk", "", "female", "male", 6, 20),
    "yeast, no change": ("samples/schurch2016_yeast_bulk", "authors_qc == 'clean'", "WT", None, 4, 12),
    "astrocytes, no change": ("cells/velmeshev2019_asd", "cell_type == 'AST-FB'", None, None, 11, 40),
    "microglia, no change": ("cells/velmeshev2019_asd", "cell_type == 'Microglia'", None, None, 10, 40),
    "interferon, paired": ("cells/kang2018_bcells", "", "ctrl", "stim", 3, 8),
    "interferon, 4 times the cells": ("cells/kang2018_bcells", "", "ctrl", "stim", 8, 8),
}


@cache
def rows_of(name: str) -> ad.AnnData:
    file, rule, *_ = STUDIES[name]
    data = ad.read_h5ad(SHARED / "data" / f"{file}.h5ad")
    return data[data.obs.eval(rule).to_numpy()].copy() if rule else data


def draw(name: str, seed: int) -> tuple[ad.AnnData, ad.AnnData]:
    """A pilot, and the larger study."""
    _, _, control, case, small, large = STUDIES[name]
    rng = np.random.default_rng(seed)
    rows = rows_of(name)
    donor = rows.obs["donor"].astype(str).to_numpy()
    sides = [
        (rows.obs["condition"] == level).to_numpy() | (level is None) for level in (control, case or control)
    ]
    has = [set(donor[side]) for side in sides]
    if case is None:
        arms = list(np.array_split(rng.permutation(sorted(has[0])), 2))
    elif "paired" in name or "interferon" in name:
        arms = [rng.permutation(sorted(has[0] & has[1]))] * 2
    else:
        arms = [rng.permutation(sorted(side)) for side in (has[0] - has[1], has[1])]

    def study(chosen: slice) -> ad.AnnData:
        is_control, is_case = (
            np.isin(donor, arm[chosen]) & side for arm, side in zip(arms, sides, strict=True)
        )
        kept = is_control | is_case
        obs = pd.DataFrame(
            {"donor": donor, "condition": np.where(is_case, "case", "control")}, rows.obs_names
        )
        return ad.AnnData(rows.X[kept], obs[kept], rows.var[[]])

    pilot = study(slice(small))
    if small == large:
        pilot = pilot[rng.random(pilot.n_obs) < 0.25].copy()
    return pilot, study(slice(-large, None))


def analyse(name: str, rows: ad.AnnData) -> Any:
    summed = STUDIES[name][0].startswith("samples")
    return gw.differential_expression(
        rows, **ARMS, summed=summed, method="pseudobulk", checks=False, threads=1
    )


def compare(name: str, seed: int) -> dict[str, Any]:
    pilot, larger = draw(name, seed)
    small, large = STUDIES[name][-2:]
    cells = round(larger.n_obs / (2 * large)) if small == large else None
    [plan] = plan_study(analyse(name, pilot), large, cells).to_dict("records")
    # Where all donors are dealt, none are left for a larger study, and there is nothing for it to find.
    calls = len(analyse(name, larger).calls) if STUDIES[name][2] else 0
    return plan | {"study": f"{name}, {small} to {large}", "calls": calls}


def summarise(records: pd.DataFrame) -> pd.DataFrame:
    calls = records["calls"]
    records["within 30%"] = (records["expected_calls"] - calls).abs() <= 0.3 * calls
    records["covered"] = calls.between(records["ci_low"], records["ci_high"])
    groups = records.groupby("study", sort=False)
    medians = (
        groups[["calls_now", "expected_calls", "ci_low", "ci_high", "calls"]].median().round().astype(int)
    )
    return medians.join(groups[["within 30%", "covered"]].sum()).reset_index()


def main() -> None:
    if not (SHARED / "data").is_dir():
        print("The real studies are not here, so there is nothing to run.")
        return
    n_draws = int(sys.argv[1]) if sys.argv[1:] else 20
    records = pd.DataFrame(
        [compare(name, seed) for name in sys.argv[2:] or STUDIES for seed in range(n_draws)]
    )
    show(f"Medians and counts over {n_draws} draws of donors", summarise(records))


if __name__ == "__main__":
    main()
