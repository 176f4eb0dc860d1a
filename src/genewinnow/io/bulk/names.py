"""What the names along a table's edges mean, for bulk samples and for cells: genes, annotation or totals."""

from __future__ import annotations

import re

import numpy as np

from genewinnow.arrays import Mask
from genewinnow.errors import listing, plural
from genewinnow.genes import GeneNames, from_columns
from genewinnow.io.bulk import dates

ANNOTATION = re.compile(
    r"(gene|exon|transcript|eff|effective)?(length|width)(bp|kb)?|chr|chrom|chromosome(name)?|seqnames?|strand|"
    r"(gene)?(start|end|stop)(position|bp)|gc(content)?percent|gccontent|geneid|entrez(gene)?(id)?|description"
)
STAR_ROWS = ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")
_OLD_HTSEQ_ROWS = ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
_TOTAL_ROWS = ("total", "totals", "sum", "grand total", "total counts", "total reads", "library size")
_NOT_GENES = frozenset(
    [*STAR_ROWS, *_OLD_HTSEQ_ROWS]
    + [
        spell(name) + end
        for name in _TOTAL_ROWS
        for spell in (str.lower, str.upper, str.title, str.capitalize)
        for end in ("", ":")
    ]
)


def heading_key(heading: str) -> str:
    """A heading's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", heading.lower())


def read_genes(columns: list[list[str]], known: GeneNames | None, notes: list[str]) -> tuple[GeneNames, Mask]:
    """The genes' names, and which rows are genes at all."""
    restored = []
    for column in columns:
        names, said = dates.restore(column, known)
        restored.append(names)
        notes += said
    names, *others = restored
    for other in others:
        names = [name or spare for name, spare in zip(names, other, strict=True)]
    is_gene = np.array([name != "" and name not in _NOT_GENES and name[:2] != "__" for name in names])
    if not is_gene.all():
        dropped = [names[at] for at in np.flatnonzero(~is_gene)]
        if any(dropped):
            notes.append(
                f"Totals and summaries are not genes and were left out: {listing(filter(None, dropped))}."
            )
        if "" in dropped:
            notes.append(f"Left out for lack of a gene name: {plural(dropped.count(''), 'row')}.")
        names, *others = (np.array(column, dtype=object)[is_gene].tolist() for column in (names, *others))
    return from_columns(names, others), is_gene
