"""Putting the labels through `de`'s own checks, to learn what it would say before any count is read."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.counts.sums import GroupSums
from genewinnow.de.cohort import describe_rows, redundant_terms, select_cohort, why_untestable
from genewinnow.de.settings import Settings
from genewinnow.design.contrasts import read_contrasts
from genewinnow.design.identity import recorded_sex
from genewinnow.design.layout import lay_out
from genewinnow.design.question import Question
from genewinnow.design.samples import Study, read_study
from genewinnow.errors import InputError, UntestableError
from genewinnow.status import USED

_SETTINGS = Settings(method="pseudobulk", checks=False)
_GENES = 10


class NothingTestableError(InputError):
    """No cell type can be tested. `reason` is that of the largest."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Nothing can be tested: {reason}.")
        self.reason = reason


@dataclass(frozen=True)
class Rehearsal:
    """The study, its cell types with too few donors or cells, and how well the largest other one is served.

    `is_lean` means that no covariate is redundant, and that they leave most donors to measure variance.
    """

    study: Study
    too_small: tuple[str, ...]
    is_lean: bool


def rehearse(obs: pd.DataFrame, question: Question) -> Rehearsal:
    """Raise the `InputError` that `de` would raise, were every gene well expressed in every cell."""
    study = read_study(obs, question)
    recorded_sex(obs)  # refuses two columns of that name
    layout = lay_out(study, question)
    contrasts = read_contrasts(layout.columns, ())
    tested = layout.columns.is_condition
    ample = np.outer(np.bincount(study.group[study.group >= 0]), np.full(_GENES, 10)).astype(float)
    sums = GroupSums(ample, ample, ample, (study.group >= 0).astype(float), study.group)
    rows = describe_rows(layout, sums, _SETTINGS.limits)
    used = rows[rows["status"] == USED].groupby("cell_type")
    arms = used["condition"].nunique()
    too_small = tuple(name for name in study.cell_types if arms.get(name, 0) < 2)
    sizes = used["n_cells"].sum()
    reasons = []
    for name in sorted(study.cell_types, key=lambda name: (name in too_small, -sizes.get(name, 0))):
        try:
            cohort = select_cohort(layout, sums, rows, name, _SETTINGS, tested)
        except UntestableError as error:
            reasons.append(str(error))
            continue
        faults = [why_untestable(cohort, layout.columns, contrast) for contrast in contrasts]
        if all(faults):
            reasons.append(str(faults[0]))
            continue
        is_lean = not (reasons or any(faults)) and 3 * layout.columns.n_adjustments <= cohort.donor.max()
        is_lean = is_lean and not redundant_terms(cohort, layout.columns, tuple(study.adjustments))
        return Rehearsal(study, too_small, bool(is_lean))
    raise NothingTestableError(reasons[0])
