"""The manual's links lead somewhere, and its stage-by-stage example runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_links_lead_to_pages_and_headings(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_stages_can_be_called_one_by_one(capsys):
    [code] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "esvd2.md").read_text(encoding="utf-8"), re.DOTALL
    )
    exec(code, {})
    assert "estimated" in capsys.readouterr().out
