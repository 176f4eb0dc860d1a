"""Does a gene set hold more of a program's list than its genes' abundance would give?"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.stats.fdr import benjamini_hochberg
from genewinnow.stats.matrices import membership
from genewinnow.status import TESTED

CALL_FDR = 0.05  # of gene sets, and of differences in activity
_FEWEST_GENES = 5
_GENES_PER_BIN = 200
_MOST_BINS = 20


def enrichment(
    lists: Floats, programs: list[str], genes: pd.DataFrame, sets: Mapping[str, Ints]
) -> pd.DataFrame:
    """A row for each program, direction and set. `genes` has each one's `status` and `mean_count`.

    Abundant genes are listed more easily, so each gene's chance is the listed share of those like it.
    The binomial at the set's mean chance has a heavier tail than the exact sum.
    """
    if not sets or not programs:
        return pd.DataFrame()
    abundance = genes["mean_count"].where(genes["status"] == TESTED).to_numpy()
    tested = np.flatnonzero(~np.isnan(abundance))
    n_bins = int(np.clip(len(tested) // _GENES_PER_BIN, 1, _MOST_BINS))
    level = np.argsort(np.argsort(abundance[tested], kind="stable")) * n_bins // len(tested)
    listed = np.hstack([lists > 0, lists < 0])
    chance = np.zeros((len(lists), 2 * len(programs)))
    chance[tested] = (membership(level, 1 / np.bincount(level)[level]) @ listed[tested])[level]
    sizes = np.array([np.isfinite(abundance[members]).sum() for members in sets.values()])
    hits, expected = (
        np.array([part[members].sum(axis=0) for members in sets.values()]).T for part in (listed, chance)
    )
    tail = special.bdtrc(hits - 1, sizes, np.minimum(expected / np.maximum(sizes, 1), 1))
    table = pd.DataFrame(
        {
            "program": np.repeat(programs * 2, len(sets)),
            "direction": np.repeat(["up", "down"], len(programs) * len(sets)),
            "gene_set": list(sets) * len(hits),
            "n_tested": np.tile(sizes, len(hits)),
            "n_listed": hits.ravel(),
            "n_expected": expected.ravel(),
            "pvalue": np.where(sizes >= _FEWEST_GENES, tail, np.nan).ravel(),
        }
    )[np.repeat(listed.any(axis=0), len(sets))]
    table["padj"] = benjamini_hochberg(table["pvalue"].to_numpy())
    table["status"] = np.where(table["pvalue"].isna(), f"fewer than {_FEWEST_GENES} tested genes", TESTED)
    return table.sort_values("pvalue", kind="stable", ignore_index=True)


def label_programs(enriched: pd.DataFrame, programs: list[str]) -> pd.Series:
    """Each program's best called set, or ''. Its induced genes name it before its repressed ones do."""
    labels: dict[str, str] = {}
    if len(enriched):
        called = enriched[enriched["padj"] <= CALL_FDR]
        # Very small p-values are all zero, and then the larger overlap decides.
        ranked = called.sort_values(["direction", "pvalue", "n_listed"], ascending=[False, True, False])
        for row in ranked.itertuples():
            labels.setdefault(row.program, row.gene_set + ("" if row.direction == "up" else " (down)"))
    return pd.Series([labels.get(program, "") for program in programs], dtype=str)
