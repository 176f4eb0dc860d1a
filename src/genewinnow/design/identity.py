"""Whether samples under one donor's name can be one person, going by sex, age and expression."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.design import labels
from genewinnow.design.vocabulary import SEX_OF_WORD
from genewinnow.errors import PairingError, listing
from genewinnow.genes import GeneNames, bearers

_SEX_COLUMN = re.compile(r"((donor|patient|subject)[\s._-]?)?(sex|gender)", re.IGNORECASE)
_AGE_COLUMN = re.compile(
    r"((donor|patient|subject)[\s._-]?)?age([\s._-]\(?(y|yrs?|years?)\)?)?", re.IGNORECASE
)
_UNKNOWN_SEX = frozenset({"unknown", "u", "?", "not reported", "mixed", "other"})
_AGE_SLACK = 2  # years that rounding or a later visit can explain
_LONGEST_FOLLOW_UP = 10  # years
_XIST = ("XIST", "ENSG00000229807", "ENSMUSG00000086503")
_Y_GENES = (
    *("RPS4Y1", "DDX3Y", "KDM5D", "UTY", "EIF1AY", "USP9Y", "NLGN4Y", "ZFY", "EIF2S3Y"),
    *("ENSG00000129824", "ENSG00000067048", "ENSG00000012817", "ENSG00000183878", "ENSG00000198692"),
    *("ENSMUSG00000069045", "ENSMUSG00000069049"),
)
_FEWEST_SEX_COUNTS, _CLEAR_SHARE = 10, 0.85


def recorded_sex(obs: pd.DataFrame) -> pd.Series | None:
    """The cells' sex from a column named for it, spelt out in lower case, with unknown values missing."""
    for name in obs.columns:
        if _SEX_COLUMN.fullmatch(str(name)):
            sex = pd.Series(labels.as_labels(labels.column(obs, name, "sex")), name=name)
            sex = sex.map(lambda text: SEX_OF_WORD.get(text.lower(), text.lower()), na_action="ignore")
            return sex.where(~sex.isin(_UNKNOWN_SEX))
    return None


def _not_one_person(donors: list[str], evidence: str, way_out: str = "correct the labels") -> PairingError:
    """The error for a pairing that the data contradict."""
    return PairingError(
        f"Donor {listing(donors)} appears under several conditions, but with a different {evidence}. "
        f"If donors were numbered within each group, pass --unpaired. Otherwise {way_out}."
    )


def check_recorded_pairing(
    obs: pd.DataFrame, donor: pd.Categorical, condition: pd.Categorical | Floats, condition_name: str
) -> None:
    """Refuse a pairing in which sex changes, or in which ages change as no later visit explains."""
    keys = [pd.Series(donor), pd.Series(condition)]
    sex = recorded_sex(obs)
    if sex is not None:
        kinds = sex.groupby(keys, observed=True).first().groupby(level=0, observed=True).nunique()
        if (kinds > 1).any():
            raise _not_one_person(list(kinds.index[kinds > 1]), f"'{sex.name}'")
    for name in obs.columns:
        if str(name).lower() != condition_name.lower() and _AGE_COLUMN.fullmatch(str(name)):
            age = pd.Series(labels.parse_numbers(labels.as_labels(labels.column(obs, name, "age"))))
            steps = age.groupby(keys, observed=True).mean().groupby(level=0, observed=True).diff().dropna()
            for _, step in steps.groupby(level=1, observed=True):
                if _is_no_follow_up(step):
                    differing = step.index[np.abs(step) > _AGE_SLACK].get_level_values(0)
                    way_out = "correct the ages, or if they are right, call their column 'age_at_visit'"
                    raise _not_one_person(list(differing), f"'{name}'", way_out)


def _is_no_follow_up(steps: pd.Series) -> bool:
    """Ages go both ways, or a third of the gaps are long. Equal gaps are a planned visit, in any unit."""
    if steps.min() < -_AGE_SLACK and steps.max() > _AGE_SLACK:
        return True
    n_long = (steps.abs() > _LONGEST_FOLLOW_UP).sum()
    return bool(n_long >= max(len(steps) / 3, 2) and steps.max() - steps.min() > 2 * _AGE_SLACK)


def sex_genes(names: GeneNames) -> tuple[list[int], list[int]]:
    """The positions of XIST, and of the Y genes."""
    found = bearers([*_XIST, *_Y_GENES], names)
    xist, y = (
        sorted({at for own in part for at in own}) for part in (found[: len(_XIST)], found[len(_XIST) :])
    )
    # Without both kinds of gene in the data, a trace of one would decide.
    return (xist, y) if xist and y else ([], [])


def expressed_sex(xist: Floats, y: Floats) -> pd.Series:
    """'female', 'male' or '' for each sample, from its counts of the `sex_genes`."""
    total = xist + y
    cases = [(total >= _FEWEST_SEX_COUNTS) & (kind >= _CLEAR_SHARE * total) for kind in (xist, y)]
    return pd.Series(np.select(cases, ["female", "male"], "").astype(object))


def check_expressed_pairing(rows: pd.DataFrame) -> None:
    """Refuse a pairing if sex changes between conditions too often for one swapped sample to explain it."""
    known = rows[rows["expressed_sex"] != ""].groupby("donor", observed=True)
    paired = known["condition"].nunique() > 1
    changing = paired & (known["expressed_sex"].nunique() > 1)
    if changing.any() and changing.sum() >= 0.15 * paired.sum():
        raise _not_one_person(list(changing.index[changing]), "sex, going by XIST and Y genes")
