"""The report of `study`."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from genewinnow.bulk.charts.study import error_chart
from genewinnow.bulk.study.answers import answer_all, change, interval, is_same, winner
from genewinnow.bulk.study.compare import EVERYWHERE
from genewinnow.bulk.study.design import SCENARIO, entrants
from genewinnow.bulk.study.result import Study
from genewinnow.bulk.study.settings import GENES_PER_SCALE
from genewinnow.figures.frame import write_page
from genewinnow.status import not_of_kind

_COMPARED = ["question", *SCENARIO, "strategy", "other", "difference", "difference_se", "ratio", "verdict"]


def write_report(study: Study, path: str | Path) -> None:
    """Write the study as one HTML file that works offline."""
    study = study.in_order()
    settings = study.settings
    text = {
        "opening": not_of_kind(study.sentences(), "answer"),
        "answers": [(answer, *_margins(study, answer.number)) for answer in answer_all(study)],
        "recovery": {
            regime: study.recovery(regime).rename_axis("strategy").reset_index()
            for regime in settings.regimes
        },
        "comparisons": study.comparisons.filter(_COMPARED),
        "strategies": _strategies(study),
        "settings": settings,
        "n_genes": GENES_PER_SCALE * settings.gene_scale,
        "has_first_design": study.has_first_design,
    }
    data = {"errors": [error_chart(study, regime) for regime in settings.regimes]}
    write_page(Path(path), [Path(__file__).parent], ["study.js"], text, data)


def _margins(study: Study, question: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A question's rows of `verdicts` in words: over all scenarios, and by their kind."""
    rows = [
        {
            "scenarios": row.scenarios,
            "strategy": row.strategy,
            "against": row.other,
            "its error is": "the same" if is_same(row) else change(row.ratio),
            "95% interval": "" if is_same(row) else interval(row),
            "verdict": winner(row),
        }
        for row in study.verdicts.itertuples()
        if row.question == question
    ]
    overall = pd.DataFrame([row for row in rows if row["scenarios"] == EVERYWHERE])
    by_kind = pd.DataFrame([row for row in rows if row["scenarios"] != EVERYWHERE])
    return overall.drop(columns="scenarios", errors="ignore"), by_kind


def _strategies(study: Study) -> pd.DataFrame:
    ran = set(study.summary["strategy"])
    rows = [
        {
            "strategy": label,
            "letter": entrant.letter,
            "presence gate": "yes" if entrant.has_presence_gate or study.has_first_design else "no",
            "chooses by": entrant.about,
        }
        for label, entrant in entrants(study.settings).items()
        if label in ran
    ]
    return pd.DataFrame(rows)
