"""The table `type_genes`: for each gene, type and contrast, whether that type carries a change."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.expression import calibration
from genewinnow.bulk.expression.carriers import find_carriers
from genewinnow.bulk.expression.declared import FDR, TYPE_GENES, UNTOLD
from genewinnow.bulk.expression.evidence import Evidence, Layout, lay_out, weigh
from genewinnow.bulk.expression.model import Cohort
from genewinnow.bulk.expression.profiles import Profiles
from genewinnow.design.limits import Minimums
from genewinnow.design.samples import Samples
from genewinnow.design.subsets import describe_rows, select_rows, why_untestable
from genewinnow.status import TESTED

_NO_STRATUM = "the contrast can be estimated neither within subjects nor between them"


def compare_types(
    profiles: Profiles, design: Samples, fitted: Mask, panel: Ints, rival: Profiles | None
) -> pd.DataFrame:
    """Test every shared gene.

    `fitted` says which lines of the design's sheet are the fitted samples, and `panel` which genes of the
    reference gave the fractions. If there is unknown content, `rival` is the fit without it.
    """
    cohort = profiles.cohort
    rows = np.flatnonzero(cohort.bulk.mean >= calibration.FEWEST_COUNTS)
    layouts: dict[str, list[Layout]] = {}
    reasons = {}
    subset = select_rows(design, describe_rows(design, Minimums()), design.cell_types[0], Minimums())
    for contrast in design.contrasts:
        reason = why_untestable(subset, design.columns, contrast)
        found = None if reason else lay_out(design, subset, contrast.weights, fitted)
        if found and len(rows):
            layouts[contrast.name] = found
        reasons[contrast.name] = "too few counts" if found else reason or _NO_STRATUM
    every = [layout for found in layouts.values() for layout in found]
    markers = cohort.counted[np.isin(cohort.bulk.genes[cohort.counted], panel)]
    evidence = iter(weigh(cohort, rows, markers, every) if every else ())
    tables = []
    for name, reason in reasons.items():
        table = profiles.by_gene_and_type().assign(contrast=name, status=reason)
        if own := layouts.get(name):
            tests = _test([next(evidence) for _ in own], own, rows, cohort)
            if rival is not None:
                without = _test(weigh(rival.cohort, rows, markers, own), own, rows, rival.cohort)
                tests = _under_both(tests, without)
            is_told = (tests["padj"] <= FDR).groupby(table["gene_index"]).transform("any")
            status = pd.Series(TESTED, tests.index).mask((tests["gene_padj"] <= FDR) & ~is_told, UNTOLD)
            table = table.join(tests)
            table["status"] = status.reindex(table.index, fill_value=reason)
        tables.append(table)
    return TYPE_GENES.conform(tables)


def _test(evidence: list[Evidence], layouts: list[Layout], rows: Ints, cohort: Cohort) -> pd.DataFrame:
    """The tested rows of one contrast, indexed by their places in a table of types by genes."""
    spans = [_span(layout.tested) for layout in layouts]
    surplus, spread = cohort.surplus
    found = find_carriers(evidence, spans, surplus[rows], spread)
    # Unknown content may explain a change, but it is no type, and gets no rows.
    known = np.s_[:, : len(cohort.reference.types)]
    shares = evidence[0].shares[known]
    n_types = shares.shape[1]
    log2fc = _log2fc(found.change[known], shares, spans[0])
    columns = {
        "log2fc": log2fc.T.ravel() if len(layouts) == 1 else np.nan,
        "pvalue": found.pvalue[known].T.ravel(),
        "padj": found.padj[known].T.ravel(),
        "gene_padj": np.tile(found.gene_padj, n_types),
        "share": shares.T.ravel(),
    }
    return pd.DataFrame(columns, index=(len(cohort.bulk.genes) * np.arange(n_types)[:, None] + rows).ravel())


def _under_both(tests: pd.DataFrame, rival: pd.DataFrame) -> pd.DataFrame:
    """Many genes that rise in one type pass for unknown content, which then explains their change away.

    So a gene differs if either fit says so, at half the level, and a type carries it only if both do.
    """
    gene_padj = np.minimum(2 * np.minimum(tests["gene_padj"], rival["gene_padj"]), 1)
    pvalue = np.maximum(tests["pvalue"], rival["pvalue"])
    padj = np.max([tests["padj"], rival["padj"], gene_padj], axis=0)
    return tests.assign(pvalue=pvalue, padj=padj, gene_padj=gene_padj)


def _span(tested: Floats) -> float:
    """One for a difference of groups, and two standard deviations for a slope."""
    return 1.0 if np.isclose(np.ptp(tested), 1) else 2 * float(tested.std())


def _log2fc(change: Floats, shares: Floats, span: float) -> Floats:
    """Undo the linearisation: the type's fold change, about its mean, that moves the bulk as far."""
    return 2 * np.arcsinh(np.sinh(change * shares * span / 2) / shares) / (span * np.log(2))
