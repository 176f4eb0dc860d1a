"""Donors who appear under several conditions: saying so, and noticing when they cannot be one person."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from genewinnow.core import labels
from genewinnow.core.arrays import Floats
from genewinnow.core.errors import InputError, listing, plural
from genewinnow.de.settings import Question

_SEX_COLUMN = re.compile(r"((donor|patient|subject)[\s._-]?)?(sex|gender)", re.IGNORECASE)
_AGE_COLUMN = re.compile(
    r"((donor|patient|subject)[\s._-]?)?age([\s._-]\(?(y|yrs?|years?)\)?)?", re.IGNORECASE
)
_UNKNOWN_SEX = frozenset({"unknown", "u", "?", "not reported", "mixed", "other"})
_SEX_INITIALS = {"f": "female", "m": "male"}
_AGE_SLACK = 2  # years that rounding or a later visit can explain


def describe_pairing(rows: pd.DataFrame, paired: bool) -> str:
    """The summary's first line."""
    n_donors = rows["donor"].nunique()
    n_samples = len(rows[["donor", "sample"]].drop_duplicates())
    samples = f" Their {n_samples} samples do not count as further donors." if n_samples > n_donors else ""
    if not paired:
        return f"Unpaired design: {plural(n_donors, 'donor')}, each with one condition.{samples}"
    both = int((rows.groupby("donor")["condition"].nunique() > 1).sum())
    return (
        f"{'Paired' if both == n_donors else 'Partly paired'} design: {both} of {plural(n_donors, 'donor')} "
        f"appear under several conditions, and are compared with themselves.{samples} "
        "If equal names are different people, pass --unpaired."
    )


def recorded_sex(obs: pd.DataFrame) -> pd.Series | None:
    """The cells' sex from a column named for it, spelt out in lower case, with unknown values missing."""
    for name in obs.columns:
        if _SEX_COLUMN.fullmatch(str(name)):
            sex = pd.Series(labels.as_labels(labels.column(obs, name, "sex")), name=name)
            sex = sex.map(lambda text: _SEX_INITIALS.get(text.lower(), text.lower()), na_action="ignore")
            return sex.where(~sex.isin(_UNKNOWN_SEX))
    return None


def not_one_person(donors: list[str], evidence: str) -> InputError:
    """The error for a pairing that the data contradict."""
    return InputError(
        f"Donor {listing(donors)} appears under several conditions, but with a different {evidence}. "
        "If donors were numbered within each group, pass --unpaired. Otherwise correct the labels."
    )


def check_recorded_pairing(
    obs: pd.DataFrame, donor: pd.Categorical, condition: pd.Categorical | Floats, question: Question
) -> None:
    """Refuse a pairing in which sex changes, or in which some donors get older and others younger."""
    keys = [pd.Series(donor), pd.Series(condition)]
    sex = recorded_sex(obs)
    if sex is not None:
        kinds = sex.groupby(keys, observed=True).first().groupby(level=0, observed=True).nunique()
        if (kinds > 1).any():
            raise not_one_person(list(kinds.index[kinds > 1]), f"'{sex.name}'")
    for name in obs.columns:
        if name != question.condition and _AGE_COLUMN.fullmatch(str(name)):
            age = pd.Series(labels.parse_numbers(labels.as_labels(labels.column(obs, name, "age"))))
            steps = age.groupby(keys, observed=True).mean().groupby(level=0, observed=True).diff().dropna()
            for _, step in steps.groupby(level=1, observed=True):
                if step.min() < -_AGE_SLACK and step.max() > _AGE_SLACK:
                    differing = step.index[np.abs(step) > _AGE_SLACK].get_level_values(0)
                    raise not_one_person(list(differing), f"'{name}'")
