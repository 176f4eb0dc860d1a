"""The report of `de` in a browser: opening it, and using it."""

from __future__ import annotations

import shutil
import statistics
import time
from importlib.util import find_spec
from pathlib import Path

# Each takes the number of the try, and is timed up to the next frame.
_ACTIONS = {
    "Change cell type": "n => { test.value = n % test.length; test.dispatchEvent(new Event('change')) }",
    "Search": "n => { const box = document.querySelector('#gene-table input');"
    "box.value = n < 4 ? 'gene' + n : ''; box.dispatchEvent(new Event('input')) }",
    "Sort": "n => document.querySelectorAll('#gene-table th')[n].click()",
    "Show a gene": "n => document.querySelectorAll('#gene-table tbody tr')[n].click()",
}
_TIMER = """async n => {
    const start = performance.now();
    (ACTION)(n);
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def time_page(path: Path) -> dict[str, float]:
    """Seconds to open it with all plots drawn, and each action's median. Empty without a browser."""
    if not (chromium := shutil.which("chromium")) or not find_spec("playwright"):
        return {}
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        seconds = {"Open": time.perf_counter() - start}
        for name, action in _ACTIONS.items():
            times = []
            for number in range(5):
                times.append(page.evaluate(_TIMER.replace("ACTION", action), number))
                page.wait_for_selector("body[data-drawn]")
            seconds[name] = statistics.median(times) / 1000
    return seconds
