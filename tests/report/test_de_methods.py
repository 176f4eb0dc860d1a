import re
from dataclasses import replace

import pytest
from plot.cases import CASES, case
from support import STORED

import genewinnow as gw
from genewinnow.de.page.methods import describe_methods


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        (
            "esvd",
            ["Lin et al.", "adjusted for sex", "10 donors", "Each gene set", "3 times"],
            ["Welch", "paired"],
        ),
        ("published", ["Welch 1947", "Efron 2004", "the gene's largest", "no counts"], ["quasi-likelihood"]),
        ("unchecked", ["quasi-likelihood"], ["Lin et al.", "factorisation", "reassigned", "leaving out"]),
        ("paired", ["paired, with 6 donors", "random donor effect"], ["own effects", "ambient"]),
        ("repeated", ["jackknife over donors", "weighted by abundance"], []),
        (
            "types",
            ["in 2 cell types", "within each cell type", "ambient", "were not tested"],
            ["random donor"],
        ),
        ("levels", ["F-tests for joint", "within each contrast"], ["McCarthy"]),
        ("threshold", ["±0.5 (McCarthy and Smyth 2009)", "Bonferroni"], ["F-tests"]),
        ("continuous", ["'age', taken as continuous"], []),
        ("interaction", ["~ condition * site"], []),
        ("no calls", ["rate of 0.001"], ["reassigned", "leaving out"]),
    ],
)
def test_the_paragraph_says_what_was_done_and_no_more(name, said, unsaid):
    text = describe_methods(case(name))[0]
    assert [words for words in said if words not in text] == []
    assert [words for words in unsaid if words in text] == []


@pytest.mark.parametrize(
    ("n_axes", "baseline", "said"),
    [
        (3, "most genes", ["subtracted"]),
        (0, "most genes", ["None was used"]),
        (0, "two readings", ["None was used", "differ from both"]),
        (0, "control genes", []),
    ],
)
def test_axes_and_baseline_are_described_as_they_turned_out(n_axes, baseline, said):
    result = case("esvd")
    summary = result.summary.assign(shared_axes=n_axes, baseline=baseline)
    text = describe_methods(replace(result, summary=summary))[0]
    assert [words for words in ("subtracted", "None was used", "differ from both") if words in text] == said


def test_a_result_of_the_first_format_is_described_by_the_test_that_made_it():
    text = describe_methods(gw.load(STORED / "1" / "de"))[0]
    assert "0.2.0 or earlier" in text
    assert "jackknife" not in text
    assert "weighted" not in text


@pytest.mark.parametrize("name", CASES)
def test_the_references_are_the_works_cited(name):
    text, references = describe_methods(case(name))
    cited = set(re.findall(r"\(([A-Z]\w+)[^()]* (\d{4})\)", text))
    assert cited == {re.match(r"(\w+).*?\((\d{4})\)", reference).groups() for reference in references}
    assert ("Benjamini", "1995") in cited
