import os
import shutil
from pathlib import Path

import pytest

from genewinnow.de.page import write_report
from genewinnow.figures.frame import write_page

# Playwright drives only its own builds of Firefox and WebKit: `playwright install firefox webkit`.
_HOMES = [
    os.environ.get("PLAYWRIGHT_BROWSERS_PATH", "~/.cache/ms-playwright"),
    "~/Library/Caches/ms-playwright",
]
_OTHERS = [
    name
    for name in ("firefox", "webkit")
    if any(any(Path(home).expanduser().glob(f"{name}-*")) for home in _HOMES)
]


@pytest.fixture(scope="module", params=["chromium", *_OTHERS])
def browser(request):
    path = None
    if request.param == "chromium":
        path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        engine = getattr(playwright, request.param)
        if not Path(path or engine.executable_path).exists():
            pytest.skip(f"needs {request.param}")
        yield engine.launch(executable_path=path)


@pytest.fixture
def view(browser, tmp_path):
    """Open a result's report. Any error in the page, or request beyond the file, fails the test."""
    path, faults = tmp_path / "report.html", []
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: faults.append(message.text))
    page.on(
        "request",
        lambda request: request.url.startswith((path.as_uri(), "blob:")) or faults.append(request.url),
    )

    def open_report(result, write=write_report):
        write(result, path)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        return page

    yield open_report
    page.close()
    assert not faults


@pytest.fixture
def show(view, tmp_path):
    """Open a page of this data, with places for a chart and a table, and any `script` and `more` HTML."""
    for name in ("templates", "static"):
        (tmp_path / name).mkdir()

    def open_page(data, script="", more="", **context):
        (tmp_path / "static" / "main.js").write_text(f'{script}\ndocument.body.dataset.drawn = "";', "utf-8")
        (tmp_path / "templates" / "page.html").write_text(
            '{% extends "base.html" %}{% import "parts.html" as parts %}{% block content %}'
            '{{ parts.chart("chart", "") }}{{ parts.table("table", "Search") }}' + more + "{% endblock %}"
        )
        return view(data, lambda data, path: write_page(path, [tmp_path], ["main.js"], context, data))

    return open_page
