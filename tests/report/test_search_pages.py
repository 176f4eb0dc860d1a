import pytest
from plot.cases import MARKUP
from plot.search_cases import searched, study
from report.pages import cut_on_a_phone, drawn
from support import STORED

import genewinnow as gw
from genewinnow.bulk.panel import page as panel
from genewinnow.bulk.study import page as study_report


def test_a_searched_panel_shows_its_scores(view):
    result = searched()
    page = view(result, panel.write_report)
    assert all(line in page.text_content("#scores") for line in result.scores())
    assert f"{result.criteria['robust_a'][1]:.3g}" in page.text_content("#criteria")
    assert MARKUP in page.text_content("#gene-sets")
    assert abs(drawn(page, "sizes")[0]["y"] - result.sizes["rmse"][0]) < 1e-6
    assert len(drawn(page, "front", "chosen")) == 1
    assert "NSGA-II" in page.text_content("#methods-text")


def test_the_study_shows_its_answers(view):
    page = view(study(), study_report.write_report)
    for number, answer in enumerate(study().answers(), 1):
        shown = page.locator(f"#question-{number} > p, #question-{number} li").all_text_contents()
        assert " ".join(shown) == answer
    assert page.locator("#answer tr:has(td)").count() == len(study().verdicts)
    assert "answer nothing" in page.text_content(".warning")
    assert drawn(page, "error-0")[0]["x"] == pytest.approx(study().summary["rmse"][0], rel=1e-7)
    assert "nan" not in page.text_content("#classes")
    assert page.text_content(".lead") == page.text_content("#question-5 > p")
    assert cut_on_a_phone(page) == []


def test_a_study_of_the_first_design_describes_that_design(view):
    page = view(gw.load(STORED / "1" / "study"), study_report.write_report)
    assert "information keeps 75%" in page.text_content("#question-2")
    assert set(page.locator("#strategies td:nth-child(3)").all_text_contents()) == {"yes"}
    assert "nested" not in page.text_content("#design")
