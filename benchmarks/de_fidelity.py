"""`--method published --cap inf` against the answers of eSVD2 1.0.1.05. Needs the outside data."""

from __future__ import annotations

import pandas as pd
from support import ARMS, SHARED, show, yardstick

import genewinnow as gw


def main() -> None:
    scenarios = yardstick("de_scenarios")
    if scenarios is None:
        print("eSVD2's answers are not here, so there is nothing to compare with.")
        return
    records = []
    for path in sorted((SHARED / "data" / "esvd2").glob("*.tsv")):
        theirs = pd.read_csv(path, sep="\t")
        cells, covariates = scenarios.draw(path.stem, 0)
        options = {"covariates": [name for name in covariates if name != "batch"], "cap": float("inf")}
        options["batch"] = "batch" if "batch" in covariates else None
        for k in (None, 10):
            result = gw.differential_expression(
                cells, **ARMS, **options, method="published", k=k, checks=False
            )
            ours = result.genes
            records.append(
                {
                    "cohort": path.stem,
                    "rank": result.summary["rank"].item(),
                    "r, statistic": round(ours["statistic"].corr(theirs["statistic"]), 3),
                    "r, log2fc": round(ours["log2fc"].corr(theirs["log2fc"]), 3),
                    "calls": (ours["padj"] <= 0.05).sum(),
                    "eSVD2's calls": (theirs["padj"] <= 0.05).sum(),
                    "in both": ((ours["padj"] <= 0.05) & (theirs["padj"] <= 0.05)).sum(),
                }
            )
    show("Agreement with eSVD2", pd.DataFrame(records))


if __name__ == "__main__":
    main()
