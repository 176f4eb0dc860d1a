"""Whether a set's genes change more than other genes of like abundance.

Genes of a set rise and fall together from donor to donor, so counting them as independent, as
Fisher's test does, finds enrichment in noise. Here the null comes from flipping the sign of each
donor's contribution to all genes at once, which keeps their correlation.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse, special

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.stats.donor_model.donor_spread import donor_contributions
from genewinnow.stats.donor_model.model import DonorModel
from genewinnow.stats.fdr import benjamini_hochberg
from genewinnow.status import TESTED

FEWEST_GENES = 5
_FLIPS = 999
_GENES_PER_BIN = 200
_MOST_BINS = 10


def enrichment(
    model: DonorModel, directions: list[int], members: Mapping[str, Ints], called: Mask, seed: int
) -> pd.DataFrame:
    """Test each set, given as positions among the model's genes, for change in either or one direction."""
    sizes = np.array([len(genes) for genes in members.values()])
    indices = np.concatenate(list(members.values()))
    sets = sparse.csr_matrix(
        (np.ones(len(indices), np.float32), indices, np.append(0, sizes.cumsum())), (len(sizes), len(called))
    )
    signs = np.random.default_rng(seed).choice(
        np.array([-1, 1], np.float32), (model.design.n_donors, 1 + _FLIPS)
    )
    signs[:, 0] = 1
    scores = [_flipped_scores(model, direction, signs) for direction in directions]
    abundance = model.response.abundance
    pvalue = _upper_tail(np.sum(np.square(scores), axis=0), abundance, sets)
    up, down = (_upper_tail(sign * scores[0], abundance, sets) for sign in (1, -1))
    testable = (sizes >= FEWEST_GENES) & (sizes <= len(called) - FEWEST_GENES)
    is_signed = testable & (len(directions) == 1)
    table = pd.DataFrame(
        {
            "gene_set": list(members),
            "n_tested": sizes,
            "n_called": (sets @ called).astype(int),
            "n_expected": sizes * called.mean(),
            "pvalue": np.where(testable, pvalue, np.nan),
            "direction": np.where(is_signed, np.where(up < down, "up", "down"), "").astype(object),
            "direction_pvalue": np.where(is_signed, np.minimum(2 * np.minimum(up, down), 1), np.nan),
            "status": np.where(testable, TESTED, f"fewer than {FEWEST_GENES} tested genes in or outside it"),
        }
    )
    table.insert(5, "padj", benjamini_hochberg(table["pvalue"].to_numpy()))
    table.insert(8, "direction_padj", benjamini_hochberg(table["direction_pvalue"].to_numpy()))
    return table


def _flipped_scores(model: DonorModel, direction: int, signs: Floats) -> Floats:
    """Each gene's standardised score under each flip, genes × flips."""
    mix = model.fit.mixes[direction]
    residuals, parts = donor_contributions(model, mix)
    effect = model.fit.effect(mix)
    effect = effect - np.median(effect)
    contributions = residuals + effect * parts / parts.sum(axis=0)
    contributions /= np.sqrt((contributions**2).sum(axis=0)) + 1e-12
    # What the covariates took from the flipped scores is put back, so that they compare with the real one.
    return (contributions.T.astype(np.float32) @ signs) * _restoring_factor(model, mix, signs)


def _restoring_factor(model: DonorModel, mix: Floats, signs: Floats) -> Floats:
    """One over the standard deviation that each flip leaves once the nuisance columns are fitted."""
    weights = np.median(model.weighting.marginal_weights, axis=1)
    matrix = model.design.matrix * np.sqrt(weights)[:, None]
    influence = model.fit.influence(mix).mean(axis=1) / np.sqrt(weights)
    influence /= np.linalg.norm(influence)
    flipped = signs[model.design.donor] * influence[:, None]
    fitted = ((np.linalg.qr(matrix)[0].T @ flipped) ** 2).sum(axis=0) - (influence @ flipped) ** 2
    left = np.clip(1 - fitted, 0.05, 1)
    return np.sqrt(left[0] / left).astype(np.float32)


def _upper_tail(values: Floats, abundance: Floats, sets: sparse.csr_matrix) -> Floats:
    """How often a set's mean is this far above other genes', by the donors drawn and the genes drawn."""
    n_bins = int(np.clip(len(abundance) // _GENES_PER_BIN, 1, _MOST_BINS))
    level = np.digitize(abundance, np.quantile(abundance, np.arange(1, n_bins) / n_bins))
    centred = values.copy()
    for each in np.unique(level):
        centred[level == each] -= values[level == each].mean(axis=0)
    sums = sets @ centred
    observed = sums[:, 0].astype(float)
    flipped = sums[:, 1:].astype(float)
    # Real effects make genes differ more than flips do, and a random set must not pass for that.
    excess = max(float(centred[:, 0].var() - centred[:, 1:].var()), 0)
    sizes = np.diff(sets.indptr)
    centre = flipped.mean(axis=1)
    variance = flipped.var(axis=1) + excess * sizes * (1 - sizes / len(values)) + 1e-12
    skew = np.maximum(((flipped - centre[:, None]) ** 3).mean(axis=1) / variance**1.5, 0.02)
    shape = 4 / skew**2  # of the gamma distribution with these three moments
    return special.gammaincc(shape, np.maximum(shape + (observed - centre) * np.sqrt(shape / variance), 0))
