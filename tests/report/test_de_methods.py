import re
from dataclasses import replace

import pytest
from plot.cases import CASES, case

from genewinnow.report.de.methods import describe_methods


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        (
            "esvd",
            ["Lin et al.", "adjusted for sex", "10 donors", "Gene sets", "3 times"],
            ["Welch", "paired"],
        ),
        ("published", ["Welch 1947", "Efron 2004", "the gene's largest", "no counts"], ["quasi-likelihood"]),
        ("unchecked", ["quasi-likelihood"], ["Lin et al.", "factorisation", "reassigned", "leaving out"]),
        ("paired", ["paired, with 6 donors", "random donor effect"], ["own effects", "ambient"]),
        ("repeated", ["genes together showed", "jackknife over the donors", "needed no jackknife"], []),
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
    ("n_axes", "is_real", "said"),
    [(3, False, "subtracted"), (0, True, "was kept"), (0, False, "None was found")],
)
def test_shared_axes_are_described_as_they_turned_out(n_axes, is_real, said):
    result = case("esvd")
    summary = result.summary.assign(shared_axes=n_axes, shift_is_real=is_real)
    text = describe_methods(replace(result, summary=summary))[0]
    assert [words for words in ("subtracted", "was kept", "None was found") if words in text] == [said]


@pytest.mark.parametrize("name", CASES)
def test_the_references_are_the_works_cited(name):
    text, references = describe_methods(case(name))
    cited = set(re.findall(r"\(([A-Z]\w+)[^()]* (\d{4})\)", text))
    assert cited == {re.match(r"(\w+).*?\((\d{4})\)", reference).groups() for reference in references}
    assert ("Benjamini", "1995") in cited
