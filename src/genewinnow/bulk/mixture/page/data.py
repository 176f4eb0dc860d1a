"""The numbers that the page's tables and plots of bulk samples are drawn from."""

from __future__ import annotations

from typing import Any

import numpy as np

from genewinnow.bulk.charts import numbers as bulk_numbers
from genewinnow.bulk.mixture.findings import MixtureFindings
from genewinnow.figures.frame import Store
from genewinnow.figures.scales import minus_log10

MOST_GENE_VALUES = 300_000  # beyond it, only the worst-fitting samples have their genes in the page
_STEPS_PER_LOG = 1000


def mixture_data(findings: MixtureFindings, store: Store) -> dict[str, Any]:
    """What fractions.js and fit.js read. `estimates` has the same number of rows for each sample, in turn."""
    colours, (group, groups) = bulk_numbers.type_colours(findings), bulk_numbers.sample_groups(findings)
    tests = findings.comparisons
    kept = bulk_numbers.worst_first(findings)[: max(MOST_GENE_VALUES // len(findings.observed), 1)]
    # Rounded logarithms take two bytes each.
    observed, fitted = (
        np.round(_STEPS_PER_LOG * np.log1p(values[:, kept].T))
        for values in (findings.observed, findings.fitted)
    )
    return {
        "types": list(colours),
        "colours": list(colours.values()),
        "groups": groups,
        "groupMeans": [list(bulk_numbers.group_means(findings, name).items()) for name in colours],
        "samples": store.add_table(findings.samples.assign(group=group)),
        "estimates": store.add_table(findings.estimates),
        "comparisons": store.add_table(tests.assign(padj=minus_log10(tests["padj"]))),
        "bulkGenes": store.add_table(findings.genes),
        "stepsPerLog": _STEPS_PER_LOG,
        "arrays": store.add(
            order=bulk_numbers.sample_order(findings),
            correlation=findings.error_correlation,
            kept=bulk_numbers.fitted_rows(findings)[kept],
            observed=observed,
            fitted=fitted,
        ),
    }
