"""The numbers that the page's tables and plots are drawn from."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.de.charts.numbers import (
    Comparison,
    agreement,
    donor_lines,
    fold_change_label,
    remaining_fall,
)
from genewinnow.de.embedding import Embedding
from genewinnow.de.findings import Findings
from genewinnow.figures import palette
from genewinnow.figures.frame import Store
from genewinnow.figures.scales import minus_log10
from genewinnow.status import TESTED

MOST_DONOR_VALUES = 1_500_000  # in the whole page; beyond it, only leading genes have theirs
_FEWEST_LEADING = 50
_DISPERSION_GENES = 2000


def page_data(
    findings: Findings, tests: Sequence[Comparison], donors: Mapping[str, pd.DataFrame], store: Store
) -> dict[str, Any]:
    """What the scripts read. Long arrays go into the store, a block for each thing that can be shown."""
    n_leading = _leading_genes(tests, donors)
    cell_types = [
        _cell_type(findings, [test for test in tests if test.cell_type == name], rows, n_leading, store)
        for name, rows in donors.items()
    ]
    sets, cap = list(findings.gene_sets.values()), findings.settings.posterior.cap
    return {
        "genes": findings.census.genes,
        "condition": findings.question.condition,
        "levels": findings.census.columns.levels,
        "foldChange": fold_change_label(findings),
        "fdr": findings.settings.fdr,
        "cap": cap if math.isfinite(cap) else None,
        "checks": findings.settings.checks,
        "hasCells": findings.has_cells,
        "setNames": list(findings.gene_sets),
        "sets": store.add(
            members=np.concatenate([[], *sets]), starts=np.cumsum([0, *(len(held) for held in sets)])
        ),
        "cellTypes": cell_types,
        "tests": [
            _test(findings, test, len(donors) > 1, store) | {"type": list(donors).index(test.cell_type)}
            for test in tests
        ],
    }


def _leading_genes(tests: Sequence[Comparison], donors: Mapping[str, pd.DataFrame]) -> int:
    """How many genes of each test have their donors' values in the page."""
    n_genes = {test.cell_type: len(test.genes) for test in tests}
    if sum(len(rows) * n_genes[name] for name, rows in donors.items()) <= MOST_DONOR_VALUES:
        return max(n_genes.values())
    return max(MOST_DONOR_VALUES // sum(len(donors[test.cell_type]) for test in tests), _FEWEST_LEADING)


def _test(findings: Findings, test: Comparison, several: bool, store: Store) -> dict[str, Any]:
    genes = test.genes
    status = findings.all_genes(test.cell_type, test.contrast)["status"]
    untested = np.flatnonzero(status != TESTED)
    reason, reasons = _coded(status.iloc[untested])
    # Calls lead the table, and only they have these marks.
    n_called = int(test.called.sum())
    donor, donor_names = _coded(genes["depends_on_donor"].iloc[:n_called])
    ambient, ambient_names = _coded(genes["ambient_source"].iloc[:n_called])
    columns = {
        "gene": np.concatenate([genes["gene_index"], untested]),
        "mean": genes["mean_count"],
        "p": minus_log10(genes["pvalue"]),
        "padj": minus_log10(genes["padj"]),
        "reason": reason,
        "donor": donor,
        "ambient": ambient,
    }
    if not test.is_joint:
        columns |= {"log2fc": genes["log2fc"], "low": genes["ci_low"], "high": genes["ci_high"]}
    if several:
        columns["padjAll"] = minus_log10(genes["padj_all"])
    power = test.rows_of(findings.power)
    return {
        "title": test.title if several else test.contrast,
        "joint": test.is_joint,
        "nTested": len(genes),
        "nCalled": n_called,
        "fdrHeight": test.fdr_height,
        "zeroHeight": test.zero_height,
        "names": {"reason": reasons, "donor": donor_names, "ambient": ambient_names},
        "genes": store.add(**columns),
        "checks": store.add(
            histogram=test.histogram(),
            shuffles=test.rows_of(findings.shuffles)["n_called"],
            powerMean=power["mean_count"],
            powerChange=power["detectable_log2fc"],
            powerGenes=power["n_genes"],
        ),
        "enrichment": _enrichment(findings, test, store) if findings.gene_sets else None,
    }


def _coded(labels: pd.Series) -> tuple[Ints, list[str]]:
    codes, names = pd.factorize(labels)
    return codes, list(names)


def _enrichment(findings: Findings, test: Comparison, store: Store) -> dict[str, Any]:
    sets = test.rows_of(findings.enrichment).sort_values("pvalue", kind="stable")
    return store.add(
        set=pd.Index(list(findings.gene_sets)).get_indexer(sets["gene_set"]),
        tested=sets["n_tested"],
        called=sets["n_called"],
        expected=sets["n_expected"],
        p=minus_log10(sets["pvalue"]),
        padj=minus_log10(sets["padj"]),
        direction=pd.Index(["", "up", "down"]).get_indexer(sets["direction"]),
        directionPadj=minus_log10(sets["direction_padj"]),
    )


def _cell_type(
    findings: Findings, tests: Sequence[Comparison], rows: pd.DataFrame, n_leading: int, store: Store
) -> dict[str, Any]:
    held = np.unique(np.concatenate([test.genes["gene_index"].iloc[:n_leading] for test in tests]))
    embedding = findings.cell_type(tests[0].cell_type).embedding
    places = {name: rows[name] for name in ("x", "level", "per_million", "map_x", "map_y", "is_odd")}
    if findings.has_cells:
        places["n_cells"] = rows["n_cells"].to_numpy(dtype=int)
    return {
        "labels": rows["label"].to_list(),
        "donors": rows["donor"].to_list(),
        "lines": donor_lines(rows),
        "nLeading": n_leading,
        "rows": store.add(**places),
        "counts": store.add(gene=held, values=findings.census.counts[np.ix_(rows.index, held)].T),
        "fit": embedding and _fit(embedding, tests[0].genes, findings.settings.posterior.cap, store),
    }


def _fit(embedding: Embedding, genes: pd.DataFrame, cap: float, store: Store) -> dict[str, Any]:
    pairs = agreement(embedding, cap)
    # Evenly spaced in expression, so that the sample looks like the whole.
    shown = genes.sort_values("mean_count", kind="stable").iloc[:: math.ceil(len(genes) / _DISPERSION_GENES)]
    iteration, fall = remaining_fall(embedding)
    return store.add(
        iteration=iteration,
        fall=fall,
        observed=pairs.observed,
        fitted=pairs.fitted,
        far=pairs.is_far,
        gene=shown["gene_index"],
        mean=shown["mean_count"],
        rate=shown["relative_rate"],
        status=pd.Index(list(palette.DISPERSION)).get_indexer(shown["dispersion_status"]),
    )
