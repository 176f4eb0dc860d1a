"""The report of `de`. It must not import Matplotlib, which would cost more than writing the page."""

from __future__ import annotations

from pathlib import Path

from genewinnow.de.charts import comparison, donor_rows
from genewinnow.de.page.data import page_data
from genewinnow.de.page.methods import describe_methods
from genewinnow.de.page.text import page_text
from genewinnow.de.result import DEResult
from genewinnow.figures.frame import write_page
from genewinnow.status import TESTED

_SCRIPTS = ("genes.js", "main.js")


def write_report(result: DEResult, path: str | Path) -> None:
    """Write the result as one HTML file that works offline."""
    result = result.in_order()
    tested = result.summary[result.summary["status"] == TESTED]
    tests = [comparison(result, row.cell_type, row.contrast) for row in tested.itertuples()]
    donors = {name: donor_rows(result, name) for name in tested["cell_type"].unique()}
    data = page_data(result, tests, donors)
    text = page_text(result, tests, donors)
    text["methods"], text["references"] = describe_methods(result)
    write_page(Path(path), [Path(__file__).parent], _SCRIPTS, text, data)
