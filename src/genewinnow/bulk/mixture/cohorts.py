"""Which samples are fitted together: those of one platform, without the libraries that failed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations, permutations

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk import calibration
from genewinnow.bulk.mixture.carriers import find_carriers, fit_carriers, is_same_but_for_foreign, with_traces
from genewinnow.bulk.mixture.fit import SHALLOW, Mixture, SolverPanel, as_counts, fit_mean_sample, fit_mixture
from genewinnow.bulk.reference.moments import Reference
from genewinnow.bulk.settings import ROBUST, MixtureSettings
from genewinnow.io.bulk.columns import FEWEST_GENES, LEAST_CONTRAST, contrast

# The median gene differed by up to 0.25 in logs between tight groups of one real study, and by 0.36 or more
# between studies. Groups of one study were at most 2.3 times their own scatter apart.
_LEAST_SHIFT = 0.3
_LEAST_SEPARATION = 2.5
_MOST_GROUPS = 8
_N_STEADY = 600
_FEWEST_STEADY = 50
_WELL_COUNTED = 20
_MOST_DROPOUT = 0.25  # of the genes that are high in the other samples


@dataclass(frozen=True)
class Part:
    """The fit of some samples, given by their positions."""

    samples: Ints
    mixture: Mixture


def unlike_any_type(reference: Reference, values: Floats, present: Mask) -> Mask:
    """Columns that are no higher in the high genes of any cell type than in its low ones."""
    genes = np.flatnonzero(present)
    genes = genes[:: max(len(genes) // 4000, 1)]
    values = values[genes]
    if len(genes) < FEWEST_GENES:
        return np.zeros(values.shape[1], dtype=bool)
    # A few genes of a type that the reference lacks may hold most of a sample's RNA.
    capped = np.minimum(values, np.maximum(np.quantile(values, 0.99, axis=0), 1e-3 * values.max(axis=0)))
    profiles = reference.profile[genes]
    levels = [*profiles.T, profiles.mean(axis=1)]
    best = np.max([contrast(capped, level) for level in levels], axis=0)
    # Where the types themselves are even, so are their mixtures.
    least = min(LEAST_CONTRAST, float(np.sqrt(contrast(levels[-1][:, None], levels[-1])[0])))
    return (best < least) & (np.count_nonzero(values, axis=0) >= FEWEST_GENES // 2)


def find_platforms(reference: Reference, values: Floats, present: Mask) -> Ints:
    """Number the groups of samples between which most genes differ, even those that all types share."""
    groups = np.zeros(values.shape[1], dtype=int)
    steady = _steady_genes(reference, values, present)
    if len(steady) < _FEWEST_STEADY:
        return groups
    is_counted = (steady % 1 != 0).any(axis=0) | (np.median(steady, axis=0) >= _WELL_COUNTED)
    is_sound = is_counted & ((steady == 0).mean(axis=0) <= _MOST_DROPOUT)
    if is_sound.sum() < 4:
        return groups
    shares = steady / np.maximum(np.median(steady, axis=0), steady.mean(axis=0) / 100 + 1e-300)
    logs = np.log(shares + 0.05 * shares[:, is_sound].mean(axis=1, keepdims=True) + 1e-300)
    logs -= np.median(logs[:, is_sound], axis=1, keepdims=True)
    logs = np.clip(logs - np.median(logs, axis=0), -2, 2)
    centres = _centres(logs[:, is_sound])
    groups = np.argmin([np.abs(logs - centre[:, None]).sum(axis=0) for centre in centres], axis=0)
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[groups]


def without_carriers(
    panel: SolverPanel, values: Floats, present: Mask, groups: Ints, settings: MixtureSettings
) -> Ints:
    """Join each group that was found to the one from which only foreign RNA sets it apart."""
    if not groups.any() or not _fits_carriers(settings):
        return groups
    reads = [
        as_counts(values[:, groups == group], present, panel.reference, settings.units)[0]
        for group in range(groups.max() + 1)
    ]
    reads = [own[:, own[panel.chosen].any(axis=0)] for own in reads]
    into = np.arange(len(reads))
    for clean, other in permutations(range(len(reads)), 2):
        is_open = into[clean] != into[other] and reads[clean].size and reads[other].size
        if is_open and is_same_but_for_foreign(panel, reads[clean], reads[other], present):
            into[into == max(into[clean], into[other])] = min(into[clean], into[other])
    return np.unique(into, return_inverse=True)[1][groups]


def _fits_carriers(settings: MixtureSettings) -> bool:
    return settings.unknown and settings.method is ROBUST


def _centres(logs: Floats) -> list[Floats]:
    """Cut the samples into too many groups, and join those that are not far apart."""
    groups = np.zeros(logs.shape[1], dtype=int)
    for _ in range(1, min(_MOST_GROUPS, max(len(groups) // 3, 2))):
        groups = _split_once(logs, groups)
    members = [logs[:, groups == group] for group in np.unique(groups)]
    squares = np.sum([part.var(axis=1) * part.shape[1] for part in members], axis=0)
    least = max(_LEAST_SHIFT, _LEAST_SEPARATION * np.sqrt(np.median(squares) / (len(groups) - len(members))))
    while len(centres := [part.mean(axis=1) for part in members]) > 1:
        pairs = combinations(range(len(centres)), 2)
        shift, one, other = min((np.median(np.abs(centres[a] - centres[b])), a, b) for a, b in pairs)
        if shift >= least:
            break
        members[one] = np.hstack([members[one], members.pop(other)])
    return centres


def _steady_genes(reference: Reference, values: Floats, present: Mask) -> Floats:
    """The rows of abundant genes that vary least among the types, so that fractions hardly move them."""
    profile = reference.profile
    genes = np.flatnonzero(present & (profile.min(axis=1) > 0))
    if len(genes) < 2 * _FEWEST_STEADY or not values.size:
        return values[:0]
    level = profile[genes].mean(axis=1)
    genes = genes[level >= np.median(level)]
    spread = np.log(profile[genes]).std(axis=1)
    rows = values[genes[np.argsort(spread, kind="stable")[: min(_N_STEADY, len(genes) // 2)]]]
    return rows[2 * np.count_nonzero(rows, axis=1) >= rows.shape[1]]


def _split_once(logs: Floats, groups: Ints) -> Ints:
    """Cut in two, along its main axis, the group in which that explains most."""
    best = groups
    most = 0.0
    for group in range(groups.max() + 1):
        members = np.flatnonzero(groups == group)
        if len(members) < 2:
            continue
        centred = logs[:, members] - logs[:, members].mean(axis=1, keepdims=True)
        scores = centred[:, np.argmax((centred**2).sum(axis=0))] @ centred
        for _ in range(20):  # power iteration
            scores = centred @ (scores / (np.linalg.norm(scores) + 1e-300))
            scores = scores / (np.linalg.norm(scores) + 1e-300) @ centred
        order = np.argsort(scores, kind="stable")
        left = np.arange(1, len(order))
        explained = np.cumsum(scores[order])[:-1] ** 2 * len(order) / (left * (len(order) - left))
        if explained.max() > most:
            most = explained.max()
            best = groups.copy()
            best[members[order[explained.argmax() + 1 :]]] = groups.max() + 1
    return best


def fit_cohorts(
    panel: SolverPanel, values: Floats, present: Mask, platforms: np.ndarray, settings: MixtureSettings
) -> list[Part]:
    """Fit each platform, the largest part first. Poor libraries learn from the rest, and teach nothing."""
    parts = []
    for name in dict.fromkeys(platforms):
        samples = np.flatnonzero(platforms == name)
        own = values if len(samples) == len(platforms) else values[:, samples]
        is_poor = _are_poor(own)
        parts += _fit_sound(
            panel, samples[~is_poor], own[:, ~is_poor] if is_poor.any() else own, present, settings
        )
        if is_poor.any():
            together = fit_mixture(panel, own, present, settings)
            parts.append(Part(samples[is_poor], _of_samples(together, is_poor)))
    return sorted(parts, key=lambda part: -len(part.samples))


def _fit_sound(
    panel: SolverPanel, samples: Ints, values: Floats, present: Mask, settings: MixtureSettings
) -> list[Part]:
    """Samples that carry foreign RNA learn from the clean ones too, and teach nothing."""
    together = fit_mixture(panel, values, present, settings)
    whole = [Part(samples, together)]
    if together.unknown is None or not _fits_carriers(settings):
        return whole
    shares = find_carriers(panel, values, present)
    if not shares.any():
        return whole
    # Where the RNA is found throughout the cohort, the ratios are better taken from all its donors.
    found = together.unknown.shares
    is_found = found[shares > 0].sum() >= calibration.FOUND_TOGETHER * shares.sum()
    if is_found and found[shares == 0].mean() > calibration.CARRIED_TRACE:
        return whole
    carries = with_traces(values, shares)
    others = values[:, ~carries]
    clean = fit_mixture(panel, others, present, settings)
    if clean.unknown is None:
        return whole
    mean = fit_mean_sample(panel, others, present)
    carriers = fit_carriers(panel.reference, mean, clean, values[:, carries], settings.seed)
    return [Part(samples[~carries], clean), Part(samples[carries], carriers)]


def _are_poor(values: Floats) -> Mask:
    """Libraries with few reads, or with their reads in few genes."""
    depths = values.sum(axis=0)
    shares = values @ (1 / depths)
    dropout = (values[shares >= np.quantile(shares[shares > 0], 0.75)] == 0).mean(axis=0)
    is_poor = (depths < SHALLOW * np.median(depths)) | (dropout > np.median(dropout) + _MOST_DROPOUT)
    return is_poor & ~is_poor.all()


def _of_samples(mixture: Mixture, kept: Mask) -> Mixture:
    intervals = mixture.intervals
    return replace(
        mixture,
        cells=mixture.cells[kept],
        rna=mixture.rna[kept],
        intervals=replace(intervals, low=intervals.low[kept], high=intervals.high[kept]),
        observed=mixture.observed[:, kept],
        fitted=mixture.fitted[:, kept],
        expected=mixture.expected[:, kept],
        excess=mixture.excess[kept],
        unconfirmed=mixture.unconfirmed[kept],
    )


def joined(parts: list[Part]) -> Mixture:
    """All samples' fractions, and their values on the genes of the first part, whose other fields stay."""
    first = parts[0].mixture
    if len(parts) == 1:
        return first
    fits = [part.mixture for part in parts]
    # This one has a column for unknown content if any does, and names its genes.
    widest = max(fits, key=lambda fit: -1 if fit.unknown is None else fit.rna[:, -1].sum())
    order = np.argsort(np.concatenate([part.samples for part in parts]))

    def stacked(tables: list[Floats], lacking: float = 0) -> Floats:
        width = widest.cells.shape[1]
        padded = [
            np.pad(table, ((0, 0), (0, width - table.shape[1])), constant_values=lacking) for table in tables
        ]
        return np.vstack(padded)[order]

    def on_genes(tables: list[Floats]) -> Floats:
        full = [np.zeros((1 + max(fit.genes.max() for fit in fits), table.shape[1])) for table in tables]
        for fit, table, rows in zip(fits, tables, full, strict=True):
            rows[fit.genes] = table
        return np.hstack([rows[first.genes] for rows in full])[:, order]

    low = stacked([fit.intervals.low for fit in fits])
    high = stacked([fit.intervals.high for fit in fits], np.nan)
    return replace(
        first,
        unknown=widest.unknown,
        cells=stacked([fit.cells for fit in fits]),
        rna=stacked([fit.rna for fit in fits]),
        intervals=replace(widest.intervals, low=low, high=high),
        observed=on_genes([fit.observed for fit in fits]),
        fitted=on_genes([fit.fitted for fit in fits]),
        expected=on_genes([fit.expected for fit in fits]),
        excess=np.concatenate([fit.excess for fit in fits])[order],
        unconfirmed=np.concatenate([fit.unconfirmed for fit in fits])[order],
    )
