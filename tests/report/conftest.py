import shutil

import pytest

from genewinnow.de.page import write_report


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
