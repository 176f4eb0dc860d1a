"""What a result of `de` found, in the lines that the terminal and the page show."""

from __future__ import annotations

import pandas as pd

from genewinnow.de.across_types import answers_across
from genewinnow.de.pathways import top_sets
from genewinnow.de.plan import what_was_detectable
from genewinnow.de.result import DEResult
from genewinnow.de.wording import answer, leading_tests, screen_overview
from genewinnow.proportions.result import answers as share_answers
from genewinnow.status import not_of_kind, of_kind

_MOST_ANSWERS = 10  # of a screen, in the summary


def summary_lines(result: DEResult) -> list[str]:
    """The design, the answers, and then the notes."""
    is_screen = result.census.columns.is_screen and len(result.summary) > _MOST_ANSWERS
    shown = leading_tests(result.summary, _MOST_ANSWERS) if is_screen else result.summary
    answers = [
        f"{row.cell_type}, {row.contrast}: {text}"
        for row, text in zip(shown.itertuples(), findings(result, shown), strict=True)
    ]
    if is_screen:
        rest = "Those have the most calls. The table `summary` has every comparison, or its reason."
        answers = [screen_overview(result.summary, result.settings.fdr), *answers, rest]
    if result.proportions is not None:
        answers += [
            f"Proportions, {name}: {text}" for name, text in share_answers(result.proportions).items()
        ]
    across_types = result.across_types[result.across_types["contrast"].isin(shown["contrast"])]
    together = answers_across(across_types, result.genes, result.settings.fdr)
    answers += [f"Cell types together, {contrast}: {text}" for contrast, text in together.items()]
    return [*of_kind(result.notes, "design"), *answers, *not_of_kind(result.notes, "design")]


def findings(result: DEResult, rows: pd.DataFrame) -> list[str]:
    """What some rows of `summary` found: in genes, in gene sets, and without calls what they could have."""
    fdr = result.settings.fdr
    by_test = result.enrichment.groupby(["cell_type", "contrast"]) if result.gene_sets else []
    wanted = set(zip(rows["cell_type"], rows["contrast"], strict=True))
    on_sets = {test: top_sets(sets, fdr) for test, sets in by_test if test in wanted}
    on_power = what_was_detectable(result)
    sentences = [
        (
            answer(row, fdr, result.unit),
            on_power.get((row.cell_type, row.contrast)),
            on_sets.get((row.cell_type, row.contrast)),
        )
        for row in rows.itertuples()
    ]
    return [" ".join(filter(None, each)) for each in sentences]
