"""The stage that tests gene sets, its table, and the sentences about it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.errors import plural
from genewinnow.genes import GeneNames, GeneSet
from genewinnow.results.rows import (
    CELL_TYPE,
    CONTRAST,
    INTERVAL,
    NUMBER,
    PADJ,
    STATUS,
    TEXT,
    WHOLE,
    Column,
    Table,
)
from genewinnow.stats import gene_sets
from genewinnow.stats.donor_model.model import DonorModel
from genewinnow.stats.fdr import benjamini_hochberg
from genewinnow.status import TESTED

FEWEST_GENES = 5
_MIXED_SHARE = 0.1  # of the error rate goes to sets whose genes go both ways, and the rest to shifts
_MOST_LEADING = 10
_CLEAR_Z = 1.96
_MOST_NAMED = 3
_LN2 = np.log(2)

TABLE = Table(
    "cell type, contrast and gene set",
    {
        "cell_type": CELL_TYPE,
        "contrast": CONTRAST,
        "gene_set": Column(TEXT, "The set's name"),
        "n_tested": Column(WHOLE, "Its tested genes"),
        "n_called": Column(WHOLE, "Its called genes"),
        "n_expected": Column(NUMBER, "The calls expected by chance"),
        "pvalue": Column(NUMBER, "The p-value of its genes changing more than others, one way or both ways"),
        "padj": PADJ,
        "direction": Column(TEXT, "'up' or 'down', as the sign of `effect`"),
        "direction_pvalue": Column(NUMBER, "The p-value of `effect` alone"),
        "direction_padj": Column(NUMBER, "Its false discovery rate"),
        "status": STATUS,
        "effect": Column(NUMBER, "Its genes' mean log2 fold change, less that of like genes"),
        **INTERVAL,
        "leading_genes": Column(TEXT, "Up to ten genes that carry the change, the clearest first"),
    },
)


@dataclass(frozen=True)
class SetMatrix:
    """Named sets as `weights`, sets × genes. `labels` are what the genes are called in a list."""

    names: Sequence[str]
    weights: sparse.csr_matrix
    labels: np.ndarray

    @classmethod
    def of(cls, sets: Mapping[str, GeneSet], known: GeneNames) -> SetMatrix:
        """From sets of positions among the known genes, which go by their symbols where they have any."""
        genes = np.concatenate([[], *(each.genes for each in sets.values())]).astype(int)
        weights = np.concatenate([[], *(each.weights for each in sets.values())])
        starts = np.cumsum([0, *(len(each.genes) for each in sets.values())])
        matrix = sparse.csr_matrix((weights, genes, starts), (len(sets), len(known.names)))
        matrix.eliminate_zeros()
        return cls(list(sets), matrix, np.array(known.shown, dtype=object))

    def among(self, genes: Ints) -> SetMatrix:
        """The sets within some of the genes, with 1 as the largest weight of each."""
        weights = self.weights[:, genes]
        weights.data /= np.repeat(abs(weights).max(axis=1).toarray(), np.diff(weights.indptr))
        return SetMatrix(self.names, weights, self.labels[genes])


def enrichment(
    model: DonorModel, directions: list[int], sets: SetMatrix, called: Mask, seed: int
) -> pd.DataFrame:
    """Test each set of the model's genes along a contrast's directions. Several make a joint test."""
    table = untested(sets, called, f"fewer than {FEWEST_GENES} tested genes in or outside it")
    testable = table["n_tested"].between(FEWEST_GENES, len(called) - FEWEST_GENES).to_numpy()
    table.loc[testable, "status"] = TESTED
    if not testable.any():
        return table
    tests = _test(model, directions, sets.weights[testable], sets.labels, seed)
    return table.join(pd.DataFrame(tests, index=np.flatnonzero(testable)))


def untested(sets: SetMatrix, called: Mask, reason: str) -> pd.DataFrame:
    """Each set's numbers of genes and of calls, with the reason why it has no test."""
    sizes = np.diff(sets.weights.indptr)
    counts = {"n_tested": sizes, "n_called": (sets.weights != 0) @ called.astype(int)}
    return pd.DataFrame(
        {"gene_set": sets.names, **counts, "n_expected": sizes * called.mean(), "status": reason}
    )


def _test(
    model: DonorModel, directions: list[int], sets: sparse.csr_matrix, labels: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    changes = [gene_sets.gene_changes(model, direction) for direction in directions]
    shifts = [gene_sets.set_shifts(genes, sets) for genes in changes]
    shifted = gene_sets.shift_pvalues(shifts, gene_sets.correlation_of(model, directions))
    by_shift = shifted / (1 - _MIXED_SHARE)
    by_mixed = gene_sets.mixed_pvalues(changes, sets, seed) / _MIXED_SHARE
    pvalue = np.minimum(np.minimum(by_shift, by_mixed), 1)
    columns = {"pvalue": pvalue, "padj": benjamini_hochberg(pvalue)}
    clearness = gene_sets.change_sizes(changes)[sets.indices]
    if len(directions) == 1:
        [shift] = shifts
        half_width = special.stdtrit(shift.df, 0.975) * shift.se
        columns |= {
            "effect": shift.value / _LN2,
            "ci_low": (shift.value - half_width) / _LN2,
            "ci_high": (shift.value + half_width) / _LN2,
            "direction": np.where(shift.value > 0, "up", "down"),
            "direction_pvalue": shifted,
            "direction_padj": benjamini_hochberg(shifted),
        }
        way = np.repeat(np.sign(shift.value) * (by_shift <= by_mixed), np.diff(sets.indptr))
        clearness[way * sets.data * changes[0].z[sets.indices] < 0] = 0
    return columns | {"leading_genes": _leading(sets, clearness, labels)}


def _leading(sets: sparse.csr_matrix, clearness: Floats, labels: np.ndarray) -> np.ndarray:
    """For each set, the clear genes that add most to it. `clearness` has a value for each stored weight."""
    kept = np.flatnonzero(clearness > _CLEAR_Z)
    owner = np.searchsorted(sets.indptr, kept, side="right") - 1
    order = np.lexsort((-clearness[kept] * np.abs(sets.data[kept]), owner))
    names = labels[sets.indices[kept[order]]]
    starts = np.searchsorted(owner, np.arange(sets.shape[0] + 1))
    ends = np.minimum(starts[1:], starts[:-1] + _MOST_LEADING)
    return np.array([", ".join(names[start:end]) for start, end in zip(starts, ends, strict=False)], object)


def top_sets(rows: pd.DataFrame, fdr: float) -> str:
    """One test's rows of `enrichment` as a sentence that names the leading sets. No rows give ''."""
    tested = rows[rows["status"] == TESTED]
    if tested.empty:
        return f"No gene set was tested: {rows['status'].iloc[0]}." if len(rows) else ""
    called = tested[tested["padj"] <= fdr].sort_values("pvalue", kind="stable")
    verb = "changes" if 1 in (len(called), len(tested)) else "change"
    sentence = f"{len(called):,} of {plural(len(tested), 'gene set')} {verb} more than other genes"
    if called.empty:
        return f"{sentence}."
    named = []
    for row in called.head(_MOST_NAMED).to_dict("records"):
        way = row["direction"] if row["direction_pvalue"] <= fdr else "no one direction"
        named.append(f"{row['gene_set']} ({way})" if row["direction"] else row["gene_set"])
    return f"{sentence}{', led by' if len(called) > _MOST_NAMED else ':'} {', '.join(named)}."


def methods_sentence(unit: str) -> str:
    """For a paper. `unit` is what the test takes as a replicate."""
    return (
        "Each gene set's precision-weighted mean log fold change was compared with that of other genes of "
        f"similar abundance. Its variance came from leaving out one {unit} at a time, which keeps the genes' "
        "correlation, and from the spread of real effects among genes. This test was joined with one for "
        f"change in both directions, with Bonferroni weights of {1 - _MIXED_SHARE:g} and {_MIXED_SHARE:g}."
    )
