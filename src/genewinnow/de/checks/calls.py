"""Checks on the list of calls: by chance, by one donor, by ambient RNA, and what could have been seen."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.de.outcome import GeneTest, Outcome
from genewinnow.running.threads import parallel_map
from genewinnow.stats.forecast import detectable_size

_EXPRESSION_EDGES = np.array([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10])
_DEEP_EDGES = np.array([100, 1000])  # for samples, where most genes lie above those
_PROBE_GENES = 300
_PROBE_QUANTILE = 0.02
_SAFETY = 2.0
_MOST_AMBIENT = 0.2
_ENRICHMENT = 3.0


def calls_by_chance(test: GeneTest, shuffles: Floats, fdr: float) -> pd.DataFrame:
    """The number of calls under each reassignment of the condition."""
    records = [
        (contrast, number, int((padj <= fdr).sum()))
        for number, by_contrast in enumerate(parallel_map(test.shuffled, shuffles), start=1)
        for contrast, padj in by_contrast.items()
    ]
    return pd.DataFrame(records, columns=["contrast", "shuffle", "n_called"])


def reliance_on_donors(
    test: GeneTest, contrast: str, called: Mask, donors: Sequence[str], fdr: float
) -> pd.DataFrame:
    """For each call, its worst p-value with one donor left out, and that donor if it undoes the call."""
    genes = np.flatnonzero(called)
    pvalues = test.without_each_donor(contrast, genes) if len(genes) else np.empty((len(donors), 0))
    worst = pvalues.max(axis=0)
    survives = worst <= test.outcomes[contrast].cutoffs(fdr)[genes]
    culprit = np.where(survives, "", np.array(donors, dtype=object)[pvalues.argmax(axis=0)])
    return pd.DataFrame({"robust": survives, "worst_pvalue": worst, "depends_on_donor": culprit}, index=genes)


def detectable_change(outcome: Outcome, mean_count: Floats, fdr: float, min_log2fc: float) -> pd.DataFrame:
    """By expression level, the median log2 fold change that reaches the cut-off with 80% power."""
    genes = {
        "mean_count": mean_count,
        "se": outcome.log2fc_se,
        "df": outcome.df,
        "cutoff": outcome.cutoffs(fdr),
    }
    edges = np.append(_EXPRESSION_EDGES, _DEEP_EDGES[np.quantile(mean_count, 0.9) > _DEEP_EDGES])
    levels = pd.DataFrame(genes).groupby(np.digitize(mean_count, edges))
    typical = levels.median()
    se, df, cutoff = (typical[name].to_numpy() for name in ("se", "df", "cutoff"))
    table = {
        "mean_count": typical["mean_count"],
        "n_genes": levels.size(),
        "detectable_log2fc": np.abs(outcome.baseline).max() + detectable_size(se, df, cutoff, min_log2fc),
    }
    return pd.DataFrame(table).reset_index(drop=True)


def ambient_sources(
    rows: pd.DataFrame, counts: Floats, tested: Ints, sides: Floats, genes: Ints, log2fc: Floats
) -> np.ndarray:
    """Name the cell type whose share RNA could make each gene's difference, or give ''.

    `tested` are the rows of the cell type under test, and the sign of `sides` puts each on a side of the
    contrast. On the side where the gene is higher, the soup is the other cell types of the same
    samples. Its share of this type's RNA is bounded by the soup's genes that this type has least of.
    """
    sources = np.full(len(genes), "", dtype=object)
    sample = rows.groupby(["donor", "condition", "sample"]).ngroup().to_numpy()
    is_other = (rows["cell_type"] != rows["cell_type"].iloc[tested[0]]).to_numpy()
    for sign in (1, -1):
        higher = tested[sign * sides > 0]
        called = np.flatnonzero(sign * log2fc > 0)
        others = np.flatnonzero(is_other & np.isin(sample, sample[higher]))
        if not (len(called) and rows["total_count"].iloc[others].any()):
            continue
        codes, names = pd.factorize(rows["cell_type"].iloc[others])
        by_type = np.zeros((len(names), counts.shape[1]))
        for code, row in zip(codes, others, strict=True):
            by_type[code] += counts[row]
        soup = by_type.sum(axis=0) / by_type.sum()
        profile = counts[higher].sum(axis=0, dtype=float)
        profile /= profile.sum()
        probes = np.argsort(-soup, kind="stable")[: min(_PROBE_GENES, np.count_nonzero(soup))]
        share = min(_SAFETY * np.quantile(profile[probes] / soup[probes], _PROBE_QUANTILE), _MOST_AMBIENT)
        chosen = genes[called]
        difference = profile[chosen] * (1 - 2 ** -np.abs(log2fc[called]))
        source = by_type[:, chosen].argmax(axis=0)
        in_source = by_type[source, chosen] / by_type.sum(axis=1)[source]
        explained = (share * soup[chosen] >= difference) & (in_source >= _ENRICHMENT * profile[chosen])
        sources[called[explained]] = np.asarray(names, dtype=object)[source[explained]]
    return sources
