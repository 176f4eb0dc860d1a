"""Halve and double each tuned constant of `programs`, and show how the lists and their number move."""

from __future__ import annotations

import argparse
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
from programs_support import planted, score_lists
from support import CELLS, show

import genewinnow as gw
from genewinnow.programs import calibration

PLANTED = {
    "weak": {"n_cells": 1500, "strength": 0.7},
    "strong": {"n_cells": 3000, "strength": 2.5, "genes_per_program": 40, "share_repressed": 0.2},
}
NOISE = {"n_cells": 600, "n_programs": 0}
N_GENES = 400
REAL = CELLS / "pbmc3k.h5ad"


def lists_of(cells: ad.AnnData, **options: object) -> np.ndarray:
    return gw.find_programs(cells, stability=False, threads=1, **options).weights().to_numpy()


def measure(inputs: dict[str, list[ad.AnnData]]) -> dict[str, object]:
    """Means over the seeds of planted inputs, all programs found in noise, and the lists of real cells."""
    row: dict[str, object] = {}
    for name in PLANTED:
        scores = [score_lists(c.varm["true_loadings"], lists_of(c, donor="donor")) for c in inputs[name]]
        means = pd.DataFrame(scores).mean()
        row[name] = f"{means['false share']:.3f} / {means['recall']:.3f} / {means['programs']:.1f}"
    row["programs in noise"] = sum(lists_of(cells, donor="donor").shape[1] for cells in inputs["noise"])
    for cells in inputs["real"]:
        lists = lists_of(cells, n_genes=N_GENES)
        row["real programs / genes"] = f"{lists.shape[1]} / {np.count_nonzero(lists)}"
    return row


def main() -> None:
    constants = {name: value for name, value in vars(calibration).items() if name.isupper()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(constants))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    inputs = {
        name: [planted("own", n_genes=N_GENES, seed=seed, **options) for seed in range(args.seeds)]
        for name, options in (PLANTED | {"noise": NOISE}).items()
    }
    inputs["real"] = [ad.read_h5ad(REAL)[:1500].copy()] if REAL.exists() else []
    usual = measure(inputs)
    rows = [{"constant": "as set", "times": 1, **usual}]
    for name in args.names:
        for factor in (0.5, 2):
            with patch.object(calibration, name, np.multiply(constants[name], factor).tolist()):
                moved = {column: value for column, value in measure(inputs).items() if value != usual[column]}
            rows.append({"constant": name, "times": factor, **moved})
    title = "False share / recall / programs, of 8 planted. An empty cell is as set"
    show(title, pd.DataFrame(rows, dtype=object))


if __name__ == "__main__":
    main()
