"""Time the report of `de`: writing it, opening it in Chromium, and using it.

python benchmarks/report_speed.py [--cell-types 20] [--genes 20000]
"""

from __future__ import annotations

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import anndata as ad

import genewinnow as gw
from genewinnow.simulate import Biology, case_control

# Each takes the number of the try, and is timed up to the next frame.
ACTIONS = {
    "change cell type": "n => { test.value = n % test.length; test.dispatchEvent(new Event('change')) }",
    "search": "n => { const box = document.querySelector('#gene-table input');"
    "box.value = n < 4 ? 'gene' + n : ''; box.dispatchEvent(new Event('input')) }",
    "sort": "n => document.querySelectorAll('#gene-table th')[n].click()",
    "show a gene": "n => document.querySelectorAll('#gene-table tbody tr')[n].click()",
}
TIMER = """async n => {
    const start = performance.now();
    (ACTION)(n);
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def simulated_result(n_types: int, n_genes: int) -> gw.DEResult:
    """Sixteen donors with few but deep cells, so that nearly every gene is tested."""
    biology = Biology(n_genes=n_genes, mean_count=3)
    types = {f"type{seed + 1:02d}": case_control(8, 8, 6, biology, seed) for seed in range(n_types)}
    cells = ad.concat(types, label="cell_type", index_unique="-")
    roles = {"donor": "donor", "condition": "condition", "control": "control", "cell_type": "cell_type"}
    return gw.differential_expression(cells, **roles, method="pseudobulk", shuffles=1)


def time_browser(path: Path, chromium: str) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        print(f"open, with all plots drawn: {time.perf_counter() - start:.2f} s")
        for name, action in ACTIONS.items():
            if name == "change cell type" and page.is_hidden("#test"):
                continue
            times = []
            for number in range(5):
                times.append(page.evaluate(TIMER.replace("ACTION", action), number))
                page.wait_for_selector("body[data-drawn]")
            print(f"{name}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cell-types", type=int, default=20)
    parser.add_argument("--genes", type=int, default=20_000)
    options = parser.parse_args()
    result = simulated_result(options.cell_types, options.genes)
    print(f"{options.cell_types} x {options.genes:,} genes, {result.summary['n_tested'].sum():,} tested")
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder) / "report.html", time.perf_counter()
        from genewinnow.report.de import write_report  # a run pays for this import too

        write_report(result, path)
        print(f"write: {time.perf_counter() - start:.2f} s, {path.stat().st_size / 1e6:.1f} MB")
        if chromium := shutil.which("chromium"):
            time_browser(path, chromium)
        else:
            print("There is no chromium on PATH, so the page was not opened.")


if __name__ == "__main__":
    main()
