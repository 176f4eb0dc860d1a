"""The report of `study`."""

from __future__ import annotations

from pathlib import Path

from genewinnow.bulk.charts.study import error_chart
from genewinnow.bulk.study.result import QUESTIONS, REGIMES, Study
from genewinnow.figures.frame import write_page
from genewinnow.status import not_of_kind

_COMPARED = [
    "question",
    "regime",
    "n_cells",
    "discordant",
    "strategy",
    "other",
    "difference",
    "difference_se",
    "verdict",
]


def write_report(study: Study, path: str | Path) -> None:
    """Write the study as one HTML file that works offline."""
    study = study.in_order()
    text = {
        "opening": not_of_kind(study.sentences(), "answer"),
        "answers": list(zip(QUESTIONS, study.answers(), strict=True)),
        "recovery": {
            regime: study.recovery(regime).rename_axis("strategy").reset_index() for regime in REGIMES
        },
        "comparisons": study.comparisons[_COMPARED],
        "settings": study.settings,
    }
    data = {"errors": [error_chart(study, regime) for regime in REGIMES]}
    write_page(Path(path), [Path(__file__).parent], ["study.js"], text, data)
