"""Whether the fit stops late enough: how many calls change when it runs on to a tolerance of 1e-5."""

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
        results = [
            gw.differential_expression(cells, **DESIGN, method=method, tolerance=tolerance, checks=False)
            for tolerance in (None, 1e-5)
        ]
        usual, tighter = (set(result.calls["gene"]) for result in results)
        steps = [len(result.cell_type().embedding.convergence.objective) - 1 for result in results]
        records.append(
            {"method": method, "iterations": steps, "calls": len(usual), "changed": len(usual ^ tighter)}
        )
    show("Running the fit on", pd.DataFrame(records))


if __name__ == "__main__":
    main()
