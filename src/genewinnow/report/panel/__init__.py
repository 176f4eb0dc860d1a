"""The report of `panel`. It must not import Matplotlib, which would cost more than writing the page."""

from __future__ import annotations

from pathlib import Path

from genewinnow.bulk.panel.findings import PanelFindings
from genewinnow.report.frame import Store, write_page
from genewinnow.report.panel.content import panel_data, panel_text
from genewinnow.report.panel.methods import describe_methods

HOME = Path(__file__).parent


def write_report(findings: PanelFindings, path: str | Path) -> None:
    """Write the findings as one HTML file that works offline."""
    store = Store()
    data, text = {"panel": panel_data(findings, store)}, panel_text(findings)
    text["methods"], text["references"] = describe_methods(findings)
    write_page(Path(path), [HOME], ["panel.js"], text, data, store)
