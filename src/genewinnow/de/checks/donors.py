"""Donors who stand out: by their residuals, or by a sex that their expression contradicts."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.design.groups import combinations
from genewinnow.design.identity import expressed_sex, sex_genes
from genewinnow.design.vocabulary import SEX_OF_WORD
from genewinnow.genes import GeneNames
from genewinnow.results.rows import Values
from genewinnow.stats.donor_model.chunks import by_genes
from genewinnow.stats.donor_model.linear import LinearFit, Weighting
from genewinnow.stats.donor_model.model import DonorModel
from genewinnow.stats.donor_model.screen import within_levels
from genewinnow.stats.matrices import membership

_MOST_ROWS_DECOMPOSED = 1000  # whole, which takes cubic time
_USUAL_VARIANCE = 0.1  # of log expression between donors, so that abundant genes do not set the map alone
_OUTLIER_RATIO = 2.0
_OUTLIER_SPREADS = 3.0


def place_rows(model: DonorModel) -> Values:
    """Each row's place on the two main axes of expression, and how much it strays from the model.

    `outlier_score` is the row's mean squared residual, relative to the median row's.
    """
    weighting = model.weighting
    n_rows, n_genes = model.response.values.shape
    [weights] = by_genes(
        lambda genes: [weighting.of_genes(genes).marginal_weights.astype(np.float32)], n_genes, n_rows
    )
    informative = np.flatnonzero(_informative(model.response.abundance))
    squares = (model.fit.of_genes(informative).residuals ** 2 * weights[:, informative]).mean(axis=1)
    weights.sort(axis=1)  # in place, and quicker than np.median
    typical = weights[:, [(n_genes - 1) // 2, n_genes // 2]].mean(axis=1)
    del weights
    basis = np.linalg.qr(model.design.matrix * np.sqrt(typical)[:, None])[0]
    return _described(_places(model.response.values, weighting), squares, 1 - (basis**2).sum(axis=1))


def place_screen_rows(fit: LinearFit, abundance: Floats) -> Values:
    """The same for the rows of a screen, which stray if they differ from their level's other rows."""
    squares, free = within_levels(fit.of_genes(np.flatnonzero(_informative(abundance))))
    return _described(_places(fit.values, fit.weighting), squares.mean(axis=1), free.mean(axis=1))


def _informative(abundance: Floats) -> Mask:
    """Genes ruled by sampling noise say little about a donor."""
    return abundance >= np.quantile(abundance, 0.75)


def _places(values: Floats, weighting: Weighting) -> Floats:
    """Principal axes of values in units of their own noise, so that no row sets one by having few cells."""

    def standardise(genes: slice) -> list[Floats]:
        weights = 1 / (weighting.sampling[:, genes] + _USUAL_VARIANCE)
        centred = values[:, genes] - np.einsum("rg,rg->g", values[:, genes], weights) / weights.sum(axis=0)
        return [centred * np.sqrt(weights)]

    n_genes = values.shape[1]
    [centred] = by_genes(standardise, n_genes, len(values))
    if len(values) <= _MOST_ROWS_DECOMPOSED:
        strength, vectors = np.linalg.eigh((centred @ centred.T).astype(float) / n_genes)
    else:
        from scipy.sparse.linalg import svds

        vectors, singular, _ = svds(centred, 2, tol=1e-2, v0=np.cos(np.arange(min(centred.shape))))
        strength = singular**2 / n_genes
    place = vectors[:, :-3:-1] * np.sqrt(np.maximum(strength[:-3:-1], 0))
    return place * np.where((place**3).sum(axis=0) < 0, -1, 1)


def _described(place: Floats, squares: Floats, free: Floats) -> Values:
    score = np.where(free > 0.05, squares / np.maximum(free, 0.05), np.nan)
    score /= max(np.nanmedian(score), 1e-12) if np.isfinite(score).any() else 1
    logs = np.log(np.maximum(np.nan_to_num(score, nan=1), 1e-6))
    limit = max(np.log(_OUTLIER_RATIO), _OUTLIER_SPREADS * 1.4826 * np.median(np.abs(logs)))
    return {"map_x": place[:, 0], "map_y": place[:, 1], "outlier_score": score, "is_outlier": logs > limit}


def compare_sex(
    rows: pd.DataFrame, counts: Floats, names: GeneNames, recorded: pd.Series | None, group: Ints
) -> pd.DataFrame:
    """Each row's sex by XIST and Y genes, pooled over cell types, and whether its record disagrees."""
    xist, y = sex_genes(names)
    sample = combinations(rows["donor"], rows["condition"], rows["sample"])
    pooled = membership(sample) @ np.column_stack([counts[:, genes].sum(axis=1) for genes in (xist, y)])
    shown = expressed_sex(*pooled[sample].T)
    if recorded is None:
        return pd.DataFrame({"expressed_sex": shown, "sex_mismatch": False})
    record = recorded[group >= 0].groupby(group[group >= 0]).first().reindex(rows.index).astype(object)
    meant = record.map(_meanings(rows["donor"], record, shown))
    return pd.DataFrame(
        {"expressed_sex": shown, "sex_mismatch": (shown != "") & meant.notna() & (meant != shown)}
    )


def _meanings(donor: pd.Series, record: pd.Series, shown: pd.Series) -> dict[str, str]:
    """What each recorded value means: by its spelling, or for codes, by most of its donors."""
    votes = pd.DataFrame({"donor": donor, "record": record, "shown": shown})[shown != ""].drop_duplicates()
    usual = votes.groupby("record")["shown"].agg(lambda sexes: sexes.mode().iloc[0])
    return usual.to_dict() | SEX_OF_WORD
