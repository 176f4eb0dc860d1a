"""Whether the fit has converged: how many calls change when its tolerance is halved."""

from __future__ import annotations

import pandas as pd
from support import ARMS, show, yardstick

import genewinnow as gw
from genewinnow.simulate import Biology, case_control

DESIGN = {**ARMS, "covariates": ["sex", "age"], "batch": "batch"}


def main() -> None:
    outside, biology = yardstick("cohort"), Biology(n_genes=6599, mean_count=0.6)
    cells = outside.cortex_sized() if outside else case_control(16, 15, 430, biology)
    records = []
    for method in ("esvd", "published"):
        fits = [gw.FitSettings(30, tolerance=gw.FitSettings.tolerance / halving) for halving in (1, 2)]
        results = [
            gw.differential_expression(cells, **DESIGN, method=method, fit=f, checks=False) for f in fits
        ]
        usual, tighter = (set(result.calls["gene"]) for result in results)
        steps = [len(result.cell_type().embedding.convergence.objective) - 1 for result in results]
        records.append(
            {"method": method, "iterations": steps, "calls": len(usual), "changed": len(usual ^ tighter)}
        )
    show("Halving the tolerance", pd.DataFrame(records))


if __name__ == "__main__":
    main()
