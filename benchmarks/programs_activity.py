"""How often activity differs between groups of donors that were drawn at random."""

from __future__ import annotations

import argparse

import anndata as ad
import numpy as np
import pandas as pd
from programs_support import planted
from support import CELLS, show

import genewinnow as gw
from genewinnow.design.samples import read_samples
from genewinnow.programs.activity import compare_activity
from genewinnow.programs.cells import CALLER
from genewinnow.programs.settings import ProgramColumns

DESIGNS = {  # each donor's condition
    "3 against 3": ["a"] * 3 + ["b"] * 3,
    "3 against 9": ["a"] * 3 + ["b"] * 9,
    "8 against 8": ["a"] * 8 + ["b"] * 8,
    "3 groups of 5, jointly": ["a", "b", "c"] * 5,
    "a slope over 16": list(np.linspace(20, 70, 16)),
}


def pvalues(donor: pd.Series, scores: pd.DataFrame, conditions: list, seed: int) -> pd.Series:
    """Each program's p-value in the last contrast, for one draw of donors."""
    chosen = np.random.default_rng(seed).permutation(donor.unique())
    table = pd.DataFrame({"donor": donor, "group": donor.map(dict(zip(chosen, conditions, strict=False)))})
    samples = read_samples(table, ProgramColumns(donor="donor", condition="group").question(), CALLER)
    tests = compare_activity(samples, scores.to_numpy()[samples.used], list(scores))[0]
    return tests["pvalue"].tail(scores.shape[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    draws = range(parser.parse_args().draws)
    real = CELLS / "onek1k_40donors.h5ad"
    cells = ad.read_h5ad(real) if real.exists() else planted("own", 4000, seed=0, n_donors=40)
    result = gw.find_programs(cells, donor="donor", stability=False, threads=1)
    donor = cells.obs["donor"].astype(str)
    rows = []
    for name, conditions in DESIGNS.items():
        found = np.array([pvalues(donor, result.scores[result.names], conditions, seed) for seed in draws])
        shares = {f"p ≤ {level}": np.mean(found <= level).round(3) for level in (0.05, 0.01)}
        rows.append({"donors": name, **shares})
    show(f"{len(draws)} draws of donors, {len(result.names)} programs", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
