"""The report of `panel`. It must not import Matplotlib, which would cost more than writing the page."""

from __future__ import annotations

import json
from pathlib import Path

from genewinnow.bulk.panel.findings import PanelFindings
from genewinnow.bulk.panel.page.content import panel_data, panel_text
from genewinnow.bulk.panel.page.methods import describe_methods
from genewinnow.figures.frame import Store, write_page

HOME = Path(__file__).parent


def write_report(findings: PanelFindings, path: str | Path) -> None:
    """Write the findings as one HTML file that works offline."""
    findings = findings.in_order()
    store = Store()
    data, text = {"panel": panel_data(findings, store)}, panel_text(findings)
    text["methods"], text["references"] = describe_methods(findings)
    text["has_scores"] = any(
        map(len, (findings.criteria, findings.sizes, findings.front, findings.gene_sets))
    )
    # JSON has no infinity, and pandas writes null for it.
    data["scores"] = {
        name: json.loads(getattr(findings, name).to_json(orient="records")) for name in ("sizes", "front")
    }
    write_page(Path(path), [HOME], ["scores.js", "panel.js"], text, data, store)
