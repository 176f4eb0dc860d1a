"""The report of `deconvolve` for spots."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from genewinnow.bulk.charts.mixture import trade_offs_chart
from genewinnow.bulk.charts.spots import SectionMap, mapped_sections
from genewinnow.bulk.spots.result import SpotDeconvolution
from genewinnow.figures.chart import Chart, Points
from genewinnow.figures.frame import Citations, write_page
from genewinnow.figures.frame.packing import Rounded
from genewinnow.status import USED

_MOST_POINTS = 15_000  # in one map
_MOST_IN_ALL = 120_000
_FEWEST_POINTS = 1000
_MAP_SIDE = 235  # in typographic points
_CHECKS = {"n_counts": "counts", "dispersion": "dispersion"}
_TESTS = ["cell_type", "contrast", "mean_control", "mean_case", "difference", "ci_low", "ci_high", "padj"]
_WORKS = {
    "Cable et al. 2022": "Cable DM, Murray E, Zou LS, et al. (2022). Robust decomposition of cell type "
    "mixtures in spatial transcriptomics. Nature Biotechnology 40:517–526.",
    "Minka 2001": "Minka TP (2001). Expectation propagation for approximate Bayesian inference. "
    "Uncertainty in Artificial Intelligence 17:362–369.",
}


def write_report(result: SpotDeconvolution, path: str | Path) -> None:
    """Write the result as one HTML file that works offline. Its size does not grow with the spots."""
    result = result.in_order()
    sections = mapped_sections(result)
    most = min(max(_MOST_IN_ALL // max(len(sections), 1), _FEWEST_POINTS), _MOST_POINTS)
    maps = {number: SectionMap(result, rows, most, _MAP_SIDE) for number, rows in sections.items()}
    types = list(result.fractions.columns[1:])
    cite = Citations(_WORKS)
    text = {
        "result": result,
        "sentences": result.sentences(),
        "types": types,
        "sections": [f"{number}: {shown.label}" for number, shown in maps.items()],
        "is_averaged": any(shown.names is None for shown in maps.values()),
        "summary": _summary(result),
        "tests": result.comparisons[_TESTS],
        "genes": result.genes["status"].value_counts().rename_axis("status").reset_index(name="genes"),
        "methods": _describe_methods(result, cite),
        "references": cite.references(),
    }
    data = {
        "tradeOffs": trade_offs_chart(result),
        "sections": [
            [
                shown.most_common(),
                *(_in_bytes(shown.of_type(name)) for name in types),
                *(_in_bytes(shown.of_check(*check)) for check in _CHECKS.items()),
            ]
            for shown in maps.values()
        ],
    }
    write_page(Path(path), [Path(__file__).parent], ["maps.js"], text, data)


def _in_bytes(chart: Chart) -> Chart:
    (points,) = chart.marks
    assert isinstance(points, Points)
    assert points.ramp is not None
    assert points.shades is not None
    shades: Any = Rounded(points.shades, 0, max(points.ramp.high, 1), 200)
    return replace(chart, marks=[replace(points, shades=shades, id="spots")])


def _summary(result: SpotDeconvolution) -> pd.DataFrame:
    rows = result.estimates.dropna(subset="fraction")
    rows = rows.assign(certain=rows["ci_low"] > 0, width=rows["ci_high"] - rows["ci_low"])
    titles = {
        "fraction": "mean fraction",
        "rna_fraction": "mean share of RNA",
        "certain": "spots whose interval is above 0",
        "width": "mean width of intervals",
    }
    return rows.groupby("cell_type", sort=False)[list(titles)].mean().rename(columns=titles).reset_index()


def _describe_methods(result: SpotDeconvolution, cite: Citations) -> str:
    n_genes = int((result.genes["status"] == USED).sum())
    text = (
        f"The fractions of {len(result.panel.reference.types)} cell types in each spot were estimated with "
        f"genewinnow, from the raw counts of {n_genes:,} genes. Each gene's ratio between the platforms was "
        f"learnt from the sum of all spots {cite('Cable et al. 2022')}. Counts had a quasi-Poisson "
        "likelihood. Under the prior, which was fitted to the spots, each type was either absent or had an "
        f"exponential amount. Posterior means came from expectation propagation {cite('Minka 2001')}, and "
        "were divided by each type's RNA per cell. Positions played no part in the fit."
    )
    if len(result.comparisons):
        text += (
            " For the comparison, the spots of each subject and condition were averaged, and subjects were "
            f"the replicates. P-values were adjusted over the types {cite('Benjamini and Hochberg 1995')}."
        )
    return text
