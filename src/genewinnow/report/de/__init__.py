"""The report of `de`. It must not import Matplotlib, which would cost more than writing the page."""

from __future__ import annotations

from pathlib import Path

from genewinnow.core.status import TESTED
from genewinnow.de.findings import Findings
from genewinnow.plot.de_numbers import comparison, donor_rows
from genewinnow.report.de.data import page_data
from genewinnow.report.de.methods import describe_methods
from genewinnow.report.de.text import page_text
from genewinnow.report.frame import Store, write_page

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
