import shutil

import pytest

from genewinnow.de.page import write_report
from genewinnow.figures.frame import write_page


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("needs Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def view(browser, tmp_path):
    """Open a result's report. Any error in the page, or request beyond the file, fails the test."""
    path, faults = tmp_path / "report.html", []
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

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
    """Open a page of this data, with one place for a chart."""
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates" / "page.html").write_text(
        '{% extends "base.html" %}{% import "parts.html" as parts %}{% block content %}'
        '{{ parts.chart("chart", "") }}<script>document.body.dataset.drawn = ""</script>{% endblock %}'
    )
    return lambda data: view(data, lambda data, path: write_page(path, [tmp_path], [], {}, data))
