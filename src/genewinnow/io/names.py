"""What the names along a table's edges mean: headings, genes, annotation or totals."""

from __future__ import annotations

import re
from collections import Counter
from itertools import product

import numpy as np

from genewinnow.arrays import Mask
from genewinnow.errors import listing, plural
from genewinnow.genes import GeneNames, from_columns, is_symbol_heading, locate

_WORD = (
    "gene|feature|sample|target|probe|transcript|tracking|ensembl|entrez|ncbi|hgnc|mgi|hugo|external|stable|"
    "symbol|name|identifier|id|ref|row|index|cell|type|donor|patient|subject|mixture"
)
# IDS, and the mouse's Ids, is a gene.
HEADS_NAMES = re.compile(rf"(?!(?-i:IDS|Ids)$)[\W_]*(?:(?:{_WORD})s?[\W_]*)+|Unnamed: 0", re.IGNORECASE)
_HEADS_GENES = re.compile(r"(ensembl)?(gene|feature|symbol|ensembl)s?(symbol|name|id|list)?s?")
ANNOTATION = re.compile(
    r"(gene|exon|transcript|eff|effective)?(length|width)(bp|kb)?|chr|chrom|chromosome(name)?|seqnames?|strand|"
    r"(gene)?(start|end|stop)(position|bp)|gc(content)?percent|gccontent|geneid|entrez(gene)?(id)?|description"
)
STAR_ROWS = ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")
# With those of old versions of htseq-count. New ones start theirs with '__'.
_SUMMARY_ROWS = {
    *STAR_ROWS,
    "no_feature",
    "ambiguous",
    "too_low_aQual",
    "not_aligned",
    "alignment_not_unique",
}
_TOTALS = {"library size", "library size:"} | {
    gap.join(filter(None, words)) + end
    for words in product(
        ("", "grand", "row", "col", "column"), ("total", "totals", "sum", "sums"), ("", "counts", "reads")
    )
    for gap in ("", " ", "_")
    for end in ("", ":")
}
_MONTHS = {"mar": 3, "sep": 9, "oct": 10, "dec": 12}
_DATES = (
    re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)([ T]00:00:00)?"),
    re.compile(r"(?P<day>\d\d?)[-. ]+(?P<month>mar|sep|oct|dec)t?([- ]\d{2,4})?", re.IGNORECASE),
    re.compile(r"(?P<month>mar|sep|oct|dec)-(?P<day>\d\d)", re.IGNORECASE),
)
_INITIALS = frozenset("0123456789MSODmsod")
_RIVALS = {"MARCH1": "MARC1", "MARCH2": "MARC2"}


def heading_key(heading: str) -> str:
    """A heading's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", heading.lower())


def heads_genes(heading: str) -> bool:
    """Whether a column of this name holds genes, by symbol or by id."""
    return bool(_HEADS_GENES.fullmatch(heading_key(heading))) or is_symbol_heading(heading)


def is_total(name: str) -> bool:
    """Whether a row or a column is named as the sum of the others."""
    return name.lower() in _TOTALS


def read_genes(columns: list[list[str]], known: GeneNames | None, notes: list[str]) -> tuple[GeneNames, Mask]:
    """The genes' names, and which rows are genes at all."""
    restored = []
    for column in columns:
        names, said = _restore_dates(column, known)
        restored.append(names)
        notes += said
    names, *others = restored
    for other in others:
        names = [name or spare for name, spare in zip(names, other, strict=True)]
    is_gene = np.array(
        [name != "" and not (name in _SUMMARY_ROWS or name[:2] == "__" or is_total(name)) for name in names]
    )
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


def _restore_dates(names: list[str], known: GeneNames | None) -> tuple[list[str], list[str]]:
    """The names with a spreadsheet's dates turned back into genes, and sentences that say how."""
    dates = {
        at: symbols
        for at, name in enumerate(names)
        if name[:1] in _INITIALS
        and ("-" in name or name[0].isdigit())
        and (symbols := _symbols_of_date(name))
    }
    uses = Counter(symbols[0] for symbols in dates.values())
    restored = list(names)
    turned = []
    doubtful = []
    for at, symbols in dates.items():
        date = names[at].removesuffix(" 00:00:00")
        rival = _RIVALS.get(symbols[0])
        if rival and uses[symbols[0]] > 1:
            doubtful.append(date)
            continue
        found = [] if known is None else [s for s in symbols if locate([s], known)[0] >= 0]
        restored[at] = (found or symbols)[0]
        doubt = f" (it could also be {rival})" if rival and rival not in names else ""
        turned.append(f"'{date}' as {restored[at]}{doubt}")
    notes = (
        [f"Gene names that a spreadsheet made into dates were read: {', '.join(turned)}."] if turned else []
    )
    if doubtful:
        notes.append(
            f"The dates {listing(dict.fromkeys(doubtful))} each stand for a MARC and a MARCH gene, which "
            "cannot be told apart, so they match no gene."
        )
    return restored, notes


def _symbols_of_date(name: str) -> tuple[str, ...]:
    """The old symbol that a date came from, and then the gene's present one."""
    found = next(filter(None, (pattern.fullmatch(name) for pattern in _DATES)), None)
    if not found:
        return ()
    day = int(found["day"])
    month = _MONTHS.get(found["month"].lower()) or int(found["month"])
    if day == 1 and 2002 <= int(found.groupdict().get("year", 0)) <= 2015:
        return ()  # some locales read SEPT2 as September 2002
    if month == 3 and 1 <= day <= 11:
        return f"MARCH{day}", f"MARCHF{day}"
    if month == 9 and 1 <= day <= 14:
        return f"SEPT{day}", f"SEPTIN{day}"
    if month == 10 and 1 <= day <= 11:
        return (f"OCT{day}",)
    return {(9, 15): ("SEP15", "SELENOF"), (12, 1): ("DEC1", "DELEC1")}.get((month, day), ())
