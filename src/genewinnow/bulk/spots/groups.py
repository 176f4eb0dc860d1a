"""The subjects and sections that spots belong to. Spots are no replicates, so a comparison needs subjects."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genewinnow.bulk.mixture import compare
from genewinnow.bulk.spots.reading import Spots
from genewinnow.design import labels
from genewinnow.design.question import Question
from genewinnow.design.samples import Samples
from genewinnow.errors import InputError, option
from genewinnow.io.metadata import join_metadata

_FEWEST_SPOTS = 2  # of the usual subject; with fewer, the column names the spots themselves


@dataclass(frozen=True)
class Groups:
    """The design, if there is a comparison, and the columns that it adds to the table of spots."""

    design: Samples | None
    columns: dict[str, np.ndarray]
    notes: list[str]


def require_subjects(question: Question) -> None:
    """Refuse a comparison that lacks its subjects or its condition, before anything is read."""
    only_subjects = Question(question.donor, "", summed=question.summed, exact_labels=question.exact_labels)
    if question != only_subjects and not question.condition:
        raise InputError(f"A comparison needs the column to compare by, as {option('condition')}.")
    if question.condition and not question.donor:
        raise InputError(
            "Spots of one section are no replicates, so a comparison needs the column that names each "
            f"spot's donor or sample. Give it as {option('subject')}; with several files it may be 'file'."
        )


def subjects_of(table: pd.DataFrame, question: Question) -> np.ndarray:
    """Each row's subject, or '' if it has none."""
    subjects = labels.as_labels(labels.column(table, question.donor, "subject"))
    return np.append(subjects.categories.to_numpy(dtype=object), "")[subjects.codes]


def read_groups(spots: Spots, sheet: pd.DataFrame | None, question: Question, are_samples: bool) -> Groups:
    """The columns are the spots' own, or a sheet's with a row for each spot, subject or file."""
    obs = spots.counts.obs
    notes: list[str] = []
    if sheet is not None and are_samples:
        obs = sheet.reindex(obs.index)
    elif sheet is not None:
        obs, said = join_metadata(obs, sheet, (question.donor,) if question.donor else ())
        notes += said
    files = spots.places["file"].to_numpy(dtype=object)
    columns = {"subject": files} if files[0] else {}
    if question.donor:
        columns["subject"] = subjects_of(obs, question)
    design = None
    if question.condition:
        if not are_samples and pd.Series(columns["subject"]).value_counts().median() < _FEWEST_SPOTS:
            raise InputError(
                f"Column '{question.donor}' names single spots, which are no replicates. Give "
                f"{option('subject')} the column of donors or samples."
            )
        design = compare.read_design(obs, replace(question, summed=are_samples))
        if design.levels:
            columns["group"] = compare.groups_of(design)
    section = np.zeros(len(obs), int)
    for values in (files, *columns.values()):
        section = pd.factorize(section * len(obs) + pd.factorize(values)[0])[0]
    return Groups(design, {"section": section + 1, **columns}, notes)
