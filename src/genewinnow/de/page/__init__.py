"""The report of `de`. It must not import Matplotlib, which would cost more than writing the page."""

from __future__ import annotations

from pathlib import Path

from genewinnow.de.charts.numbers import comparison, donor_rows
from genewinnow.de.findings import Findings
from genewinnow.de.page.data import page_data
from genewinnow.de.page.methods import describe_methods
from genewinnow.de.page.text import page_text
from genewinnow.figures.frame import Store, write_page
from genewinnow.status import TESTED

_SCRIPTS = ("genes.js", "checks.js", "main.js")


def write_report(findings: Findings, path: str | Path) -> None:
    """Write the findings as one HTML file that works offline."""
    findings = findings.in_order()
    tested = findings.summary[findings.summary["status"] == TESTED]
    tests = [comparison(findings, row.cell_type, row.contrast) for row in tested.itertuples()]
    donors = {name: donor_rows(findings, name) for name in tested["cell_type"].unique()}
    store = Store()
    data = page_data(findings, tests, donors, store)
    text = page_text(findings, tests, donors)
    text["methods"], text["references"] = describe_methods(findings)
    write_page(Path(path), [Path(__file__).parent], _SCRIPTS, text, data, store)
