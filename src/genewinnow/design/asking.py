"""From the keywords of a public call to its `Question`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from genewinnow.design.question import Question
from genewinnow.errors import as_text
from genewinnow.options import as_conditions, as_tuple


def question_of(keywords: Mapping[str, Any]) -> Question:
    """`keywords` has all of the design's, and may have others."""
    given = {name: keywords[name] for name in ("donor", "condition", "cell_type", "sample", "formula")}
    given |= {
        name: None if keywords[name] is None else as_text(keywords[name]) for name in ("control", "case")
    }
    given |= {name: bool(keywords[name]) for name in ("unpaired", "paired", "summed", "exact_labels")}
    return Question(
        **given,
        covariates=as_tuple(keywords["covariates"]),
        batches=as_tuple(keywords["batch"]),
        contrasts=as_tuple(keywords["contrast"]),
        where=as_conditions(keywords["where"]),
    )
