import re
from dataclasses import replace

import pytest
from plot.bulk_cases import case, panel

from genewinnow.bulk.mixture.page.methods import describe_methods
from genewinnow.bulk.panel.page.methods import describe_methods as describe_panel
from genewinnow.bulk.settings import SOLVERS, QualitySettings


def check(described, said, unsaid):
    text, references = described
    assert [words for words in said if words not in text] == []
    assert [words for words in unsaid if words in text] == []
    cited = set(re.findall(r"\(([A-Z]\w+)[^()]* (?:\d{4}|DeCovarT)\)", text))
    assert cited == {re.match(r"\w+", reference).group() for reference in references}


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        (
            "plain",
            ["4 donors", "Student-t", "lower bound", "best remaining marker"],
            ["Welch", "normal model"],
        ),
        ("one sample", ["1 bulk sample ", "was not estimated"], ["mean sample", "unknown share"]),
        ("gaps", ["6 bulk samples", "79 panel genes", "fewer than 10 cells"], []),
        ("groups", ["Welch 1947"], []),
        (
            "sorted",
            ["too few replicates", "sorted populations", "shares of RNA"],
            ["RNA per cell", "Hochberg"],
        ),
    ],
)
def test_the_paragraph_says_what_the_deconvolution_did(name, said, unsaid):
    check(describe_methods(case(name)), said, unsaid)


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        ({"donor": None}, ["F-test", "only as a screen"], ["donors"]),
        ({"test": "permutation", "batch": "donor", "donor": None}, ["Freedman", "for donor"], ["deviance"]),
        ({"strategy": "effect-size"}, ["chosen by effect size"], ["marker"]),
        ({"genes": ["GENE0001", "GENE0002"], "size": None}, ["2 genes was given"], ["marker"]),
        ({"quality": QualitySettings(max_mitochondrial=0.2)}, ["over 20% mitochondrial"], ["MADs"]),
    ],
)
def test_the_paragraph_says_how_the_panel_was_made(options, said, unsaid):
    check(describe_panel(panel(**options)), said, unsaid)


def test_each_solver_has_its_own_words():
    result = case("plain")
    texts = {
        describe_methods(replace(result, settings=replace(result.settings, solver=s)))[0] for s in SOLVERS
    }
    assert len(texts) == len(SOLVERS)
