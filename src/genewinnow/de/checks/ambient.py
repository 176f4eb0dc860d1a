"""Calls that RNA leaking from another cell type could explain."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints

_PROBE_GENES = 300
_PROBE_QUANTILE = 0.02
_SAFETY = 2.0
_MOST_AMBIENT = 0.2
_ENRICHMENT = 3.0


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
