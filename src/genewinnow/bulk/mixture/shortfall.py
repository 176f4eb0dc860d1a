"""RNA of a kind that the reference lacks, found in each sample on its own.

Any cell expresses the genes that all known types share, but not their markers. With an unknown share u,
the markers that it leaves alone fall short of the shared genes by the factor 1 − u. A reference of nuclei
does that too, by overrating long genes. Unknown RNA differs in two ways: it holds some markers and not
others, which scatters them, and it brings genes of its own.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk import calibration
from genewinnow.bulk.mixture.modules import FEWEST_GENES, known_variance, shared_genes
from genewinnow.bulk.reference.moments import Reference

N_FOREIGN = 10
_FEWEST_COUNTS = 5


@dataclass(frozen=True)
class Shortfall:
    """For each sample, −log(1 − u): what is `confirmed` as unknown RNA, and what is `seen` at all.

    Both are zero where they may be chance. `measured` is the plain figure, whose error is `se`.
    """

    confirmed: Floats
    seen: Floats
    measured: Floats
    se: Floats
    foreign: Ints


def find_shortfall(
    reference: Reference, genes: Ints, markers: Ints, bulk: Floats, rna: Floats
) -> Shortfall | None:
    """`bulk` has a row for every gene, and `rna` is the samples' RNA by type. None if `genes` are few."""
    profile = reference.profile[genes]
    sound, shared = shared_genes(reference, genes, rna.mean(axis=0))
    marking = np.setdiff1d(sound[np.isin(genes[sound], markers)], shared)
    if min(len(shared), len(marking) // 2) < FEWEST_GENES:
        return None

    of_shared, shared_noise = _log_ratios(reference, genes[shared], bulk, rna)
    of_markers, marker_noise = _log_ratios(reference, genes[marking], bulk, rna)
    # The markers of a type that is scarce in a sample are mostly other cells' RNA, and say nothing.
    standing = np.log(profile[marking] @ rna.T) - np.log(profile[marking]).mean(axis=1, keepdims=True)
    telling = np.argsort(-standing, axis=0, kind="stable")[: len(marking) // 2]
    shared_low, centre, shared_spread = _tail(of_shared)
    marker_low, _, marker_spread = _tail(np.take_along_axis(of_markers, telling, axis=0))

    # Markers scatter more than shared genes anyway, as donors differ more in them.
    by_reference = np.median(np.take_along_axis(marker_noise, telling, axis=0), axis=0)
    by_reference -= np.median(shared_noise, axis=0)
    by_cohort = _between_samples(of_markers - centre) - _between_samples(of_shared - centre)
    by_cohort *= 1 + 1 / reference.effective_donors.mean()
    due = np.sqrt(shared_spread**2 + np.maximum(by_reference, max(by_cohort, 0)))
    tail = -special.ndtri(calibration.MARKER_TAIL)
    measured = shared_low - marker_low - tail * (due - shared_spread)
    scatter = marker_spread**2 - due**2

    density = np.exp(-(tail**2) / 2) / np.sqrt(2 * np.pi)
    of_quantile = calibration.MARKER_TAIL * (1 - calibration.MARKER_TAIL) / density**2
    se = np.sqrt(of_quantile * (shared_spread**2 / len(shared) + due**2 / len(telling)))
    se = np.hypot(se, calibration.SHORTFALL_DOUBT * due)
    # A library far shallower than the others counts too few of the chosen genes to show anything.
    is_shallow = np.median(bulk[genes[shared]], axis=0) < _FEWEST_COUNTS
    se = np.where(is_shallow, np.inf, se)
    seen = np.maximum(measured, 0) * _trust(measured / se)

    abundant = np.argsort(-bulk.mean(axis=1)[genes], kind="stable")[: len(genes) // 4]
    held = bulk[genes[abundant]]
    is_above = np.log((held + 1) / (profile[abundant] @ rna.T + 1)) - centre > 3 * shared_spread
    foreign_share = is_above.mean(axis=0)
    low, high = calibration.FEW_FOREIGN, calibration.MANY_FOREIGN
    confirmed = seen * _trust(scatter / (due * se))
    confirmed *= np.clip((foreign_share - low) / (high - low), 0, 1)
    excess = (held * is_above) @ confirmed
    foreign = np.argsort(-excess, kind="stable")[: min(N_FOREIGN, np.count_nonzero(excess))]
    return Shortfall(confirmed, seen, measured, se, genes[abundant[foreign]])


def _log_ratios(reference: Reference, genes: Ints, bulk: Floats, rna: Floats) -> tuple[Floats, Floats]:
    """Log bulk over the reference's prediction, and its variance from counting and from donors."""
    expected = reference.profile[genes] @ rna.T
    return np.log((bulk[genes] + 1) / (expected + 1)), known_variance(reference, genes, rna.T)


def _tail(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each column's lower quantile, its median, and the standard deviation that its quantiles imply."""
    low, middle, high = np.quantile(
        values, [calibration.MARKER_TAIL, 0.5, 1 - calibration.MARKER_TAIL], axis=0
    )
    return low, middle, np.maximum((high - low) / (-2 * special.ndtri(calibration.MARKER_TAIL)), 0.01)


def _between_samples(values: Floats) -> float:
    """The median gene's variance, from neighbours in unknown content, so that a varying share adds little."""
    if values.shape[1] < 3:
        return 0.0
    ordered = values[:, np.argsort(np.quantile(values, calibration.MARKER_TAIL, axis=0), kind="stable")]
    return float(np.median((np.diff(ordered, axis=1) ** 2).mean(axis=1)) / 2)


def _trust(t: Floats) -> Floats:
    """From none to full, as a shortfall rises from one to two of its standard errors."""
    return np.clip(t - 1, 0, 1)
