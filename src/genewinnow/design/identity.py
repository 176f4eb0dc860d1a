"""Whether samples under one donor's name can be one person, going by sex, age, expression and cells."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Mask
from genewinnow.design import labels
from genewinnow.design.vocabulary import SEX_OF_WORD
from genewinnow.errors import PairingError, listing, option
from genewinnow.genes import GeneNames, bearers

_SEX_COLUMN = re.compile(r"((donor|patient|subject)[\s._-]?)?(sex|gender)", re.IGNORECASE)
_AGE_COLUMN = re.compile(
    r"((donor|patient|subject)[\s._-]?)?age([\s._-]\(?(y|yrs?|years?)\)?)?", re.IGNORECASE
)
_UNKNOWN_SEX = frozenset({"unknown", "u", "?", "not reported", "mixed", "other"})
_AGE_SLACK = 2  # years that rounding or a later visit can explain
_AGE_SLACK_SHARE = 0.5  # of the standard deviation between donors; strangers differ by 2 of it
_XIST = ("XIST", "ENSG00000229807", "ENSMUSG00000086503")
_Y_GENES = (
    *("RPS4Y1", "DDX3Y", "KDM5D", "UTY", "EIF1AY", "USP9Y", "NLGN4Y", "ZFY", "EIF2S3Y"),
    *("ENSG00000129824", "ENSG00000067048", "ENSG00000012817", "ENSG00000183878", "ENSG00000198692"),
    *("ENSMUSG00000069045", "ENSMUSG00000069049"),
)
_FEWEST_SEX_COUNTS = 10
_CLEAR_SHARE = 0.85
_MOST_STRAY_SHARE = 0.1
_FEWEST_SAMPLED_CELLS = 10


def recorded_sex(obs: pd.DataFrame) -> pd.Series | None:
    """The cells' sex from a column named for it, spelt out in lower case, with unknown values missing."""
    for name in obs.columns:
        if _SEX_COLUMN.fullmatch(str(name)):
            sex = pd.Series(labels.as_labels(labels.column(obs, name, "sex")), name=name)
            sex = sex.map(lambda text: SEX_OF_WORD.get(text.lower(), text.lower()), na_action="ignore")
            return sex.where(~sex.isin(_UNKNOWN_SEX))
    return None


def _not_one_person(donors: list[str], evidence: str) -> PairingError:
    """The error for a pairing that the data contradict."""
    return PairingError(
        f"Donor {listing(donors)} appears under several conditions, but with a different {evidence}. "
        f"If donors were numbered within each group, pass {option('unpaired', True)}. If equal names are "
        f"one person all the same, pass {option('paired', True)}. Otherwise correct the labels."
    )


def check_recorded_pairing(
    obs: pd.DataFrame, donor: pd.Categorical, condition: pd.Categorical | Floats, condition_name: str
) -> None:
    """Refuse a pairing in which sex changes, or in which ages go both ways, which no later visit explains."""
    keys = [pd.Series(donor), pd.Series(condition)]
    sex = recorded_sex(obs)
    if sex is not None:
        kinds = sex.groupby(keys, observed=True).first().groupby(level=0, observed=True).nunique()
        if (kinds > 1).any():
            raise _not_one_person(list(kinds.index[kinds > 1]), f"'{sex.name}'")
    for name in obs.columns:
        if str(name).lower() != condition_name.lower() and _AGE_COLUMN.fullmatch(str(name)):
            age = pd.Series(labels.parse_numbers(labels.as_labels(labels.column(obs, name, "age"))))
            by_donor = age.groupby(keys, observed=True).mean().groupby(level=0, observed=True)
            # In months, or over years, one person's ages still lie close, beside the donors' differences.
            slack = max(_AGE_SLACK, _AGE_SLACK_SHARE * by_donor.mean().std(ddof=0))
            for _, step in by_donor.diff().dropna().groupby(level=1, observed=True):
                if step.min() < -slack and step.max() > slack:
                    differing = step.index[np.abs(step) > slack].get_level_values(0)
                    raise _not_one_person(list(differing), f"'{name}'")


def stray_cells(donor: pd.Categorical, condition: pd.Categorical) -> Mask:
    """The cells outside their donor's main condition, if they are too few to make the study paired.

    A condition that is no donor's main one is a small arm of a paired study. The study is also paired if
    most donors of an arm, and more than one, have enough cells elsewhere to be a sample.
    """
    pair = donor.codes.astype(np.int64) * len(condition.categories) + condition.codes
    pairs, sizes = np.unique(pair, return_counts=True)
    table = pd.DataFrame({"donor": pairs // len(condition.categories), "size": sizes}, pairs)
    main = table.groupby("donor")["size"].idxmax().to_numpy()
    paired = table[table["donor"].duplicated(keep=False)]
    n_stray = paired["size"].drop(main, errors="ignore").sum()
    arm = main % len(condition.categories)
    has_every_arm = len(np.unique(arm)) == len(condition.categories)
    has_second_sample = (table["size"] >= _FEWEST_SAMPLED_CELLS).groupby(table["donor"]).sum() > 1
    n_pairs = np.bincount(arm, has_second_sample)
    has_true_pairs = np.any((n_pairs > 1) & (2 * n_pairs > np.bincount(arm)))
    if has_every_arm and not has_true_pairs and n_stray < _MOST_STRAY_SHARE * paired["size"].sum():
        return ~np.isin(pair, main)
    return np.zeros(len(pair), dtype=bool)


def sex_genes(names: GeneNames) -> tuple[list[int], list[int]]:
    """The positions of XIST, and of the Y genes."""
    found = bearers([*_XIST, *_Y_GENES], names)
    xist = sorted({at for positions in found[: len(_XIST)] for at in positions})
    y = sorted({at for positions in found[len(_XIST) :] for at in positions})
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
    # After a transplant, blood has its giver's sex. A record that stays the same then vouches for the person.
    is_on_record = "sex_mismatch" in rows and known["sex_mismatch"].any()[changing].all()
    if changing.any() and changing.sum() >= 0.15 * paired.sum() and not is_on_record:
        raise _not_one_person(list(changing.index[changing]), "sex, going by XIST and Y genes")
