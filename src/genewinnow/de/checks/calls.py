"""Checks on the list of calls: by chance, by one donor, by ambient RNA, and what could have been seen."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask, sorted_quantile
from genewinnow.de.outcome import GeneTest, Outcome
from genewinnow.design.groups import combinations
from genewinnow.results.rows import Values
from genewinnow.running.threads import parallel_map
from genewinnow.stats.forecast import detectable_size

_EXPRESSION_EDGES = np.array([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10])
_DEEP_EDGES = np.array([100, 1000])  # for samples, where most genes lie above those
_PROBE_GENES = 300
_PROBE_QUANTILE = 0.02
_SAFETY = 2.0
_MOST_AMBIENT = 0.2
_ENRICHMENT = 3.0


def calls_by_chance(test: GeneTest, shuffles: Floats, fdr: float) -> dict[str, dict[int, int]]:
    """Each contrast's number of calls under each reassignment of the condition, which count from 1."""
    calls: dict[str, dict[int, int]] = {}
    for number, by_contrast in enumerate(parallel_map(test.shuffled, shuffles), start=1):
        for contrast, padj in by_contrast.items():
            calls.setdefault(contrast, {})[number] = int((padj <= fdr).sum())
    return calls


def reliance_on_donors(
    test: GeneTest, contrast: str, called: Mask, donors: Sequence[str], fdr: float
) -> Values:
    """For each call, its worst p-value with one donor left out, and that donor if it undoes the call."""
    genes = np.flatnonzero(called)
    pvalues = test.without_each_donor(contrast, genes)
    worst = pvalues.max(axis=0)
    survives = worst <= test.outcomes[contrast].cutoffs(fdr)[genes]
    culprit = np.where(survives, "", np.array(donors, dtype=object)[pvalues.argmax(axis=0)])
    return {"robust": survives.astype(float), "worst_pvalue": worst, "depends_on_donor": culprit}


def detectable_change(outcome: Outcome, mean_count: Floats, fdr: float, min_log2fc: float) -> Values:
    """By expression level, the median log2 fold change that reaches the cut-off with 80% power."""
    order = np.argsort(mean_count)
    genes = np.array([mean_count, outcome.log2fc_se, outcome.df, outcome.cutoffs(fdr)]).take(order, axis=1)
    edges = np.append(_EXPRESSION_EDGES, _DEEP_EDGES[sorted_quantile(genes[0], 0.9) > _DEEP_EDGES])
    levels = [level for level in np.split(genes, np.searchsorted(genes[0], edges), axis=1) if level.size]
    middles = [np.sort(level)[:, [(level.shape[1] - 1) // 2, level.shape[1] // 2]] for level in levels]
    typical_count, se, df, cutoff = np.mean(middles, axis=2).T
    return {
        "mean_count": typical_count,
        "n_genes": [level.shape[1] for level in levels],
        "detectable_log2fc": np.abs(outcome.baseline).max() + detectable_size(se, df, cutoff, min_log2fc),
    }


def ambient_sources(
    rows: pd.DataFrame, counts: Floats, tested: Ints, sides: Floats, genes: Ints, log2fc: Floats
) -> np.ndarray:
    """Name the cell type whose share RNA could make each gene's difference, or give ''.

    `tested` are the rows of the cell type under test, and the sign of `sides` puts each on a side of the
    contrast. On the side where the gene is higher, the soup is the other cell types of the same
    samples. Its share of this type's RNA is bounded by the soup's genes that this type has least of.
    """
    sources = np.full(len(genes), "", dtype=object)
    sample = combinations(rows["donor"], rows["condition"], rows["sample"])
    is_other = (rows["cell_type"] != rows["cell_type"].iloc[tested[0]]).to_numpy()
    for sign in (1, -1):
        higher = tested[sign * sides > 0]
        called = np.flatnonzero(sign * log2fc > 0)
        others = np.flatnonzero(is_other & np.isin(sample, sample[higher]))
        if not (len(called) and rows["total_count"].iloc[others].any()):
            continue
        codes, names = pd.factorize(rows["cell_type"].iloc[others])
        by_type = np.zeros((len(names), counts.shape[1]), counts.dtype)
        for code, row in zip(codes, others, strict=True):
            by_type[code] += counts[row]
        totals = by_type.sum(axis=1, dtype=float)
        soup = by_type.sum(axis=0) / totals.sum()
        profile = counts[higher].sum(axis=0, dtype=float)
        profile /= profile.sum()
        probes = soup >= np.sort(soup)[-min(_PROBE_GENES, int(np.count_nonzero(soup)))]
        share = min(_SAFETY * np.quantile(profile[probes] / soup[probes], _PROBE_QUANTILE), _MOST_AMBIENT)
        chosen = genes[called]
        difference = profile[chosen] * (1 - 2 ** -np.abs(log2fc[called]))
        source = by_type[:, chosen].argmax(axis=0)
        in_source = by_type[source, chosen] / totals[source]
        explained = (share * soup[chosen] >= difference) & (in_source >= _ENRICHMENT * profile[chosen])
        sources[called[explained]] = np.asarray(names, dtype=object)[source[explained]]
    return sources
