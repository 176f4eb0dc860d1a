"""Every page shows odd names as text, under every choice that it offers."""

import pytest
from odd_text import KINDS, MARKUP, case
from report.pages import cut_on_a_phone

from genewinnow.bulk.mixture import page as deconvolve
from genewinnow.bulk.panel import page as panel
from genewinnow.de import page as de
from genewinnow.programs import page as programs

PAGES = {"de": de, "programs": programs, "autoencoder": programs, "panel": panel, "deconvolve": deconvolve}
CHOOSE_ALL = """() => {
  for (const select of document.querySelectorAll("select")) {
    for (const index of [1, 2, select.length - 1, 0].filter((index) => index < select.length)) {
      select.selectedIndex = index;
      select.dispatchEvent(new Event("change"));
    }
  }
}"""


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text_and_inside_the_page(view, kind):
    page = view(case(kind)[0], PAGES[kind].write_report)
    page.evaluate(CHOOSE_ALL)
    assert MARKUP in page.text_content("main")
    assert not page.locator("b").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    assert cut_on_a_phone(page) == []
