"""The report of `deconvolve`. It must not import Matplotlib, which would cost more than writing the page."""

from __future__ import annotations

from pathlib import Path

from genewinnow.bulk.mixture.findings import MixtureFindings
from genewinnow.bulk.mixture.page.data import mixture_data
from genewinnow.bulk.mixture.page.methods import describe_methods
from genewinnow.bulk.panel import page as panel
from genewinnow.bulk.panel.page.content import panel_data, panel_text
from genewinnow.figures.frame import Store, write_page

_SCRIPTS = ("fractions.js", "fit.js", "panel.js")


def write_report(findings: MixtureFindings, path: str | Path) -> None:
    """Write the findings as one HTML file that works offline."""
    findings = findings.in_order()
    store = Store()
    data = mixture_data(findings, store) | {"panel": panel_data(findings.panel, store)}
    text = panel_text(findings) | {
        "result": findings,
        "n_flagged": int((findings.samples["flag"] != "").sum()),
    }
    text["methods"], text["references"] = describe_methods(findings)
    write_page(Path(path), [Path(__file__).parent, panel.HOME], _SCRIPTS, text, data, store)
