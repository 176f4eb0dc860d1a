"""Tier (i): the cells and genes that no model of expression should have to explain."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.reference.cells import ReferenceCells
from genewinnow.bulk.settings import QualitySettings
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.errors import InputError, option
from genewinnow.genes import MITOCHONDRIAL, RIBOSOMAL, GeneNames, as_names

_SEX_LINKED = (
    r"XIST|TSIX|RPS4Y\d|DDX3Y|KDM5D|UTY|EIF1AY|EIF2S3Y|USP9Y|NLGN4Y|ZFY\d?|SRY|PRKY|TMSB4Y|TXLNGY|TBL1Y"
    r"|PCDH11Y|TTTY\d+[A-C]?|UBA1Y|LINC00278"
)
_CHROMOSOME_COLUMN = re.compile(r"chr|chrom|chromosome(_name)?|seqnames?|contig", re.IGNORECASE)
_MAD_TO_SD = 1.4826


def gene_classes(names: GeneNames, var: pd.DataFrame) -> dict[str, Mask]:
    """Mitochondrial, ribosomal, sex-linked and X genes of human or mouse, by symbol or by chromosome."""
    symbols = [symbol.upper() for symbol in names.shown]
    patterns = {"mitochondrial": MITOCHONDRIAL, "ribosomal": RIBOSOMAL, "sex-linked": _SEX_LINKED}
    classes = {name: np.zeros(len(symbols), dtype=bool) for name in (*patterns, "on the X chromosome")}
    is_in_a_class = re.compile("|".join(patterns.values())).fullmatch
    few = [at for at, found in enumerate(map(is_in_a_class, symbols)) if found]
    for name, pattern in patterns.items():
        classes[name][few] = [bool(re.fullmatch(pattern, symbols[at])) for at in few]
    column = next((name for name in var.columns if _CHROMOSOME_COLUMN.fullmatch(str(name))), None)
    if column is not None:
        chromosome = np.array([name.upper().removeprefix("CHR") for name in as_names(var[column])])
        classes["mitochondrial"] |= np.isin(chromosome, ["M", "MT"])
        classes["sex-linked"] |= chromosome == "Y"
        classes["on the X chromosome"] |= chromosome == "X"
    return classes


def require_chromosomes(classes: dict[str, Mask], settings: QualitySettings) -> None:
    """Refuse to drop the X chromosome's genes where nothing says which they are."""
    if settings.drop_x_chromosome and not classes["on the X chromosome"].any():
        raise InputError(
            f"{option('drop_x_chromosome', True)} needs a column 'chromosome' in the table of genes (`var`), "
            f"and none names an X. Add it, or list those genes in {option('exclude')}."
        )


def filter_genes(
    barred: np.ndarray, classes: dict[str, Mask], totals: Floats, detection: Floats, settings: QualitySettings
) -> np.ndarray:
    """Why each gene stops at tier (i), or ''. `detection` is genes × types."""
    drops = (
        settings.drop_mitochondrial,
        settings.drop_ribosomal,
        settings.drop_sex_linked,
        settings.drop_x_chromosome,
    )
    reasons = {name: members for (name, members), drop in zip(classes.items(), drops, strict=True) if drop}
    reasons |= {
        "no counts": totals == 0,
        "too few counts": totals < settings.min_gene_count,
        "rarely detected": detection.max(axis=1) < settings.min_detection,
        "absent from a type": detection.min(axis=1) < settings.presence,
    }
    first = np.select(list(reasons.values()), list(range(len(reasons))), len(reasons))
    return np.where(barred == "", np.array([*reasons, ""], dtype=object)[first], barred)


def filter_cells(
    counts: Counts, cells: ReferenceCells, mitochondrial: Mask, settings: QualitySettings
) -> ReferenceCells:
    """Apply the cell filters that are switched on. With none, the counts are not read."""
    by_depth = settings.min_counts or settings.min_genes or settings.depth_mads
    if len(cells.cells) and (by_depth or settings.max_mitochondrial < 1):
        weights = np.column_stack([np.ones(len(mitochondrial)), mitochondrial]).astype(np.float32)

        def measure(block: Block) -> Floats:
            return np.column_stack([block.counts @ weights, np.diff(block.counts.indptr)])

        depth, in_mitochondria, n_genes = np.vstack(list(counts.map_blocks(measure, cells.cells))).T
        strays = np.abs(_robust_scores(np.log1p(depth), cells.cell_type.codes))
        faults = {
            f"with fewer than {settings.min_counts:g} counts": depth < settings.min_counts,
            f"with fewer than {settings.min_genes} genes": n_genes < settings.min_genes,
            "with too many mitochondrial counts": in_mitochondria > settings.max_mitochondrial * depth,
            "whose depth is far from their type's": strays > (settings.depth_mads or np.inf),
        }
        keep = np.ones(len(depth), dtype=bool)
        for why, fault in faults.items():
            cells = cells.without(fault[keep], why)
            keep &= ~fault
    if settings.distance_mads and len(cells.cells):
        far = _robust_scores(_distances(counts, cells), cells.cell_type.codes) > settings.distance_mads
        cells = cells.without(far, "that lie far from the others of their type")
    return cells


def _robust_scores(values: Floats, cell_type: Ints) -> Floats:
    centred = values - pd.Series(values).groupby(cell_type).transform("median").to_numpy()
    spread = pd.Series(np.abs(centred)).groupby(cell_type).transform("median").to_numpy()
    return centred / np.where(spread > 0, _MAD_TO_SD * spread, np.inf)


def _distances(counts: Counts, cells: ReferenceCells) -> Floats:
    """Each cell's Hellinger distance from its type's centre, a stand-in for its mean pairwise distance."""
    codes = cells.cell_type.codes

    def roots(block: Block) -> tuple[Ints, sparse.csr_matrix]:
        depth = np.maximum(np.asarray(block.counts.sum(axis=1)), 1e-9)
        kinds = codes[np.searchsorted(cells.cells, block.cells)]
        return kinds, block.counts.multiply(1 / depth).sqrt().tocsr()

    def add_up(block: Block) -> Floats:
        kinds, values = roots(block)
        return values.T @ np.eye(codes.max() + 1)[kinds]

    centres = sum(counts.map_blocks(add_up, cells.cells), np.zeros(1)) / np.bincount(codes)

    def measure(block: Block) -> Floats:
        kinds, values = roots(block)
        squared = 1 - 2 * (values @ centres)[np.arange(len(kinds)), kinds] + (centres**2).sum(axis=0)[kinds]
        return np.sqrt(np.maximum(squared, 0))

    return np.concatenate(list(counts.map_blocks(measure, cells.cells)))
