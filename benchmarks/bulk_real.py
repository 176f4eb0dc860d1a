"""Real bulk samples with measured fractions, beside Rectangle's stored estimates. Needs the outside data."""

from __future__ import annotations

import json
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from support import SHARED, show, yardstick

import genewinnow as gw

BULK = SHARED / "data" / "bulk"
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "--size 300": {"size": 300},
    "--size 1000": {"size": 1000},
    "--strategy effect-size": {"strategy": "effect-size"},
    "--presence 0.05": {"quality": gw.QualitySettings(presence=0.05)},
    "--range-filter": {"range_filter": True},
    **{f"--solver {name}": {"solver": name} for name in ("wls", "gls", "fgls", "ml")},
}
STUDIES = ("finotello", "hoek", "monaco", "newman", "cellbench")


def table(name: str, file: str) -> pd.DataFrame:
    return pd.read_csv(BULK / name / file, sep="\t", index_col=0)


def coverage(result: gw.Deconvolution, name: str, merge: dict[str, list[str]]) -> float:
    """Over the measured types that are one type of the reference."""
    truth, estimates = table(name, "fractions.tsv"), result.estimates.set_index("sample")
    inside = []
    for measured, (kind, *others) in merge.items():
        own = estimates[estimates["cell_type"] == kind]
        inside += [] if others else list(truth[measured][own.index].between(own["ci_low"], own["ci_high"]))
    return float(np.mean(inside))


def main() -> None:
    scoring = yardstick("deconvolution")
    if scoring is None:
        print("The real bulk sets are not here, so there is nothing to run.")
        return
    records = []
    for name, spec in json.loads((BULK / "sets.json").read_text()).items():
        cells, bulk = ad.read_h5ad(BULK / spec["reference"]), table(name, "bulk.tsv.gz")
        theirs = scoring.score(name, table(name, "rectangle_estimates.tsv"))
        for variant, options in VARIANTS.items():
            result = gw.deconvolve(bulk, cells, cell_type="cell_type", units=spec["units"], **options)
            ours = scoring.score(name, result.fractions.set_index("sample"))
            record = {"options": variant, "set": name, "RMSE": ours["rmse"], "Rectangle's": theirs["rmse"]}
            record |= {
                "ratio": ours["rmse"] / theirs["rmse"],
                "r": ours["per_type_r"],
                "its r": theirs["per_type_r"],
            }
            record |= {
                "coverage": coverage(result, name, spec["merge"]),
                "unknown": result.fractions["unknown"].mean(),
            }
            records.append(record | {"flagged": (result.samples["flag"] != "").mean()})
    scores = pd.DataFrame(records)
    show("Defaults", scores[scores["options"] == "default"].drop(columns="options").round(3))
    ratios = np.log(scores.pivot(index="options", columns="set", values="ratio").loc[list(VARIANTS)])
    overall = {"ratio": np.exp(ratios.mean(axis=1)), "worst": np.exp(ratios.max(axis=1))}
    overall["r"] = scores.groupby("options")["r"].mean()[ratios.index]
    show("Over all sets; the ratio is a geometric mean", pd.DataFrame(overall).round(3).reset_index())

    held_out = []
    for study in STUDIES:
        own = ratios.columns.str.contains(study)
        best = ratios.loc[:, ~own].mean(axis=1).idxmin()
        held_out += [
            {"set": name, "chosen without it": best, "ratio": np.exp(ratios.loc[best, name])}
            for name in ratios.columns[own]
        ]
    chosen = pd.DataFrame(held_out)
    show(
        f"Leaving one study out: geometric mean {np.exp(np.log(chosen['ratio']).mean()):.3f}", chosen.round(3)
    )


if __name__ == "__main__":
    main()
