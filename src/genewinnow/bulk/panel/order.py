"""A panel to order: the genes that an assay can take, their backups, and stable genes for normalising."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.reference.moments import Reference
from genewinnow.errors import InputError, listing, option
from genewinnow.genes import GeneNames, some_names
from genewinnow.results.rows import GENE, GENE_INDEX, NUMBER, SYMBOL, TEXT, Column, Table

_CODING = re.compile(r"protein[ _-]?coding( gene)?|gene with protein product", re.IGNORECASE)
_LEAST_LIKENESS = 0.7  # the cosine of two genes' patterns over the types
_LEAST_STRENGTH = 0.5  # of a gene's log folds between types, that its backup must have
_AMPLE_FOLD = 4.0  # which is enough for the backup of any gene
_LEAST_FOLD = 2.0  # of a backup's highest type over its lowest; a gene with less is no marker
_LEVEL_COST = 0.01  # of the likeness, for each e-fold difference in expression
_NOISE_COST = 0.5  # for each unit of the backup's standard error in logs
_LEVELS = ("low", "medium", "high")
_STABLE_PER_LEVEL = 4
_WELL_MEASURED = 0.05  # a variance in logs; a gene that is measured worse only seems stable by chance

ORDER = Table(
    "panel gene",
    {
        "gene": GENE,
        "symbol": SYMBOL,
        "cell_type": Column(TEXT, "The type that expresses it most"),
        "cpm": Column(NUMBER, "Its counts per million in that type"),
        "fold": Column(NUMBER, "Those over its counts per million in the next type"),
        "backup": Column(TEXT, "A gene outside the panel that can stand in for it, if there is one"),
        "backup_symbol": SYMBOL,
        "second_backup": Column(TEXT, "The next best"),
        "second_backup_symbol": SYMBOL,
        "gene_index": GENE_INDEX,
    },
)
STABLE_GENES = Table(
    "gene for normalising",
    {
        "gene": GENE,
        "symbol": SYMBOL,
        "level": Column(TEXT, "'low', 'medium' or 'high' expression"),
        "cpm": Column(NUMBER, "Its counts per million, as the geometric mean over types"),
        "fold": Column(NUMBER, "Its highest type over its lowest"),
        "donor_cv": Column(NUMBER, "Its coefficient of variation between donors, if there are several"),
        "gene_index": GENE_INDEX,
    },
)


def stop_unsuited(
    stopped: np.ndarray, var: pd.DataFrame, profile: Floats, protein_coding: bool, max_cpm: float | None
) -> np.ndarray:
    """Add to the reasons of tier (i): a gene that is not protein-coding, or too abundant in some type."""
    if protein_coding:
        biotype = _biotypes(var)
        stopped = np.where((stopped == "") & (biotype == ""), "no biotype", stopped)
        stopped = np.where((stopped == "") & ~biotype.str.fullmatch(_CODING), "not protein-coding", stopped)
    if max_cpm is not None:
        stopped = np.where((stopped == "") & (1e6 * profile.max(axis=1) > max_cpm), "too abundant", stopped)
    return stopped


def _biotypes(var: pd.DataFrame) -> pd.Series:
    """The column that says which genes code for proteins.

    It is known by its values: CELLxGENE's `feature_biotype` says only 'gene', and its `feature_type` more.
    """
    texts = var.select_dtypes(exclude=["number", "bool"])
    # A transcript's biotype serves only if there is no gene's.
    for _, column in sorted(texts.items(), key=lambda item: "transcript" in str(item[0]).lower()):
        values = column.astype(object).where(column.notna(), "").astype(str).str.strip()
        if values.str.fullmatch(_CODING).any():
            return values.reset_index(drop=True)
    has = f"has only {listing(map(str, var.columns))}" if len(var.columns) else "has no columns"
    raise InputError(
        f"{option('protein_coding', True)} needs a column of biotypes, with values such as 'protein_coding', "
        f"and the reference's table of genes {has}. Add one to `var`, or list the other genes in "
        f"{option('exclude')}."
    )


def order_sheet(reference: Reference, names: GeneNames, chosen: Ints, candidates: Ints) -> pd.DataFrame:
    """The panel's genes by type, in the order chosen, with backups from among the `candidates`."""
    profile = reference.profile[chosen]
    ranked = np.sort(profile, axis=1)
    backups = find_backups(reference, chosen, np.setdiff1d(candidates, chosen))
    # A backup of −1 takes the empty name.
    gene, symbol = (np.array([*each, ""], dtype=object) for each in (names.names, names.shown))
    columns = {
        "gene": gene[chosen],
        "symbol": symbol[chosen],
        "cell_type": np.array(reference.types, dtype=object)[profile.argmax(axis=1)],
        "cpm": 1e6 * ranked[:, -1],
        "fold": ranked[:, -1] / ranked[:, -2],
        "backup": gene[backups[:, 0]],
        "backup_symbol": symbol[backups[:, 0]],
        "second_backup": gene[backups[:, 1]],
        "second_backup_symbol": symbol[backups[:, 1]],
        "gene_index": chosen,
    }
    return ORDER.conform([pd.DataFrame(columns).iloc[np.argsort(profile.argmax(axis=1), kind="stable")]])


def find_backups(reference: Reference, chosen: Ints, spare: Ints) -> Ints:
    """Two backups for each chosen gene, or −1. Each is highest in the same type, alike and strong.

    Genes choose in the panel's order, and share a backup only once no other is left for them.
    """
    backups = np.full((len(chosen), 2), -1)
    highest = reference.profile.argmax(axis=1)
    for cell_type in np.intersect1d(highest[chosen], highest[spare]):
        rows = np.flatnonzero(highest[chosen] == cell_type)
        others = spare[highest[spare] == cell_type]
        scores = _stand_in_scores(reference, chosen[rows], others, cell_type)
        free = scores.copy()
        for turn in range(2):
            for row, own, own_free in zip(rows.tolist(), scores, free, strict=True):
                best = own_free.argmax()
                if own_free[best] == -np.inf:
                    best = own.argmax()
                if own[best] > -np.inf:
                    backups[row, turn] = others[best]
                    free[:, best] = own[best] = -np.inf
    return backups


def _stand_in_scores(reference: Reference, genes: Ints, others: Ints, cell_type: int) -> Floats:
    """How much of each gene's contrast between types each other gene has, less its costs; −∞ if unfit."""
    own, other = (_pattern(reference.profile[each]) for each in (genes, others))
    length, other_length = (np.linalg.norm(each, axis=1) + 1e-12 for each in (own, other))
    likeness = own @ other.T / np.outer(length, other_length)
    level = np.log(reference.profile[:, cell_type])
    scores = likeness * np.minimum(other_length / length[:, None], 1)
    scores -= _LEVEL_COST * np.abs(level[others] - level[genes, None])
    scores -= _NOISE_COST * np.sqrt(reference.error[others, cell_type])
    needed = np.minimum(_folds(reference.profile[genes]) ** _LEAST_STRENGTH, _AMPLE_FOLD)
    folds = _folds(reference.profile[others])
    is_strong = (folds[:, 0] >= np.maximum(needed[:, :1], _LEAST_FOLD)) & (folds[:, 1] >= needed[:, 1:])
    return np.where((likeness >= _LEAST_LIKENESS) & is_strong, scores, -np.inf)


def _folds(profile: Floats) -> Floats:
    """Each gene's highest type over its lowest, and over the next highest."""
    ranked = np.sort(profile, axis=1)
    return ranked[:, [-1]] / ranked[:, [0, -2]]


def _pattern(profile: Floats) -> Floats:
    """The roots of a gene's shares among the types, about their mean, so that near-zeros do not rule."""
    roots = np.sqrt(profile / profile.sum(axis=1, keepdims=True))
    return roots - roots.mean(axis=1, keepdims=True)


def stable_genes(reference: Reference, names: GeneNames, candidates: Ints) -> pd.DataFrame:
    """The candidates that vary least between types and donors, in each third of the range of expression."""
    if not len(candidates):
        return STABLE_GENES.conform([])
    sampling = reference.sampling[candidates].mean(axis=1)
    genes = candidates[sampling <= max(_WELL_MEASURED, np.quantile(sampling, 0.2))]
    logs = np.log(1e6 * reference.profile[genes])
    between = reference.between[genes].mean(axis=1)
    variance = logs.var(axis=1, ddof=1) + between + reference.sampling[genes].mean(axis=1)
    level = logs.mean(axis=1)
    lowest, highest = np.quantile(level, [0.01, 0.99])
    edges = np.linspace(lowest, highest, len(_LEVELS) + 1)[1:-1]
    third = np.digitize(level, edges)
    # A level whose best genes vary more than the usual gene gets none.
    steady = np.argsort(variance, kind="stable")[: np.sum(variance <= np.median(variance))]
    best = np.concatenate([steady[third[steady] == at][:_STABLE_PER_LEVEL] for at in range(len(_LEVELS))])
    some = some_names(names, genes[best])
    columns = {
        "gene": np.array(some.names, dtype=object),
        "symbol": np.array(some.shown, dtype=object),
        "level": np.array(_LEVELS, dtype=object)[third[best]],
        "cpm": np.exp(level[best]),
        "fold": np.exp(np.ptp(logs[best], axis=1)),
        "donor_cv": np.sqrt(between[best]) if reference.n_donors.max() > 1 else np.nan,
        "gene_index": genes[best],
    }
    return STABLE_GENES.conform([pd.DataFrame(columns)])
