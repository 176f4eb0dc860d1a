"""The report of `study`."""

from __future__ import annotations

from pathlib import Path

from genewinnow.bulk.study.findings import QUESTIONS, REGIMES, STRATEGIES, StudyFindings
from genewinnow.figures.frame import Store, write_page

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


def write_report(study: StudyFindings, path: str | Path) -> None:
    """Write the study as one HTML file that works offline."""
    study = study.in_order()
    errors = [
        [
            {"name": name, "rmse": own["rmse"].tolist(), "se": own["rmse_se"].tolist()}
            for name, own in study.scenarios(regime).items()
        ]
        for regime in REGIMES
    ]
    text = {
        "opening": study.sentences()[: -len(QUESTIONS)],
        "answers": list(zip(QUESTIONS, study.answers(), strict=True)),
        "recovery": {
            regime: study.recovery(regime).rename_axis("strategy").reset_index() for regime in REGIMES
        },
        "comparisons": study.comparisons[_COMPARED],
        "settings": study.settings,
    }
    data = {"strategies": list(STRATEGIES), "errors": errors}
    write_page(Path(path), [Path(__file__).parent], ["study.js"], text, data, Store())
