"""How a data set names its genes."""

from __future__ import annotations

import re

import pandas as pd

from genewinnow.errors import plural
from genewinnow.genes import GeneNames, holds_ids
from genewinnow.inspection.text import examples


def describe_genes(genes: GeneNames) -> str:
    """The kind of names, what else the genes can be matched by, and any repeats."""
    names = pd.Index(genes.names, dtype=object)
    half = len(names) / 2
    has_ids = sum(map(bool, genes.ids)) > half
    symbols = [symbol for symbol in genes.symbols if re.search(r"[^\W\d]", symbol)]
    if holds_ids(genes.names):
        kind = "Ensembl ids"
        also = "symbols" if len(symbols) > half else ""
    elif sum(name.isdecimal() for name in genes.names) > half:
        kind = "numbers"
        also = "symbols" if len(symbols) > half else "Ensembl ids" if has_ids else ""
    else:
        kind = "symbols"
        also = "Ensembl ids" if has_ids else ""
    shown = examples(genes.names[:: max(len(names) // 3, 1)][:3])
    sentences = [f"Named by {kind}, such as {shown}."]
    if also:
        sentences.append(f"Their {also} are given too.")
    elif kind != "symbols":
        sentences.append("There are no symbols, so gene sets and bulk tables must use these names too.")
    if len(repeated := names[names.duplicated()].unique()):
        sentences.append(f"Repeated: {plural(len(repeated), 'name')}, {examples(repeated)}.")
    return " ".join(sentences)


def describe_features(var: pd.DataFrame) -> str:
    """What stands among the genes without being one, such as antibodies or guides."""
    kinds = var["feature_types"].value_counts() if "feature_types" in var else pd.Series()
    others = kinds[(kinds > 0) & (kinds.index != "Gene Expression")]
    if not kinds.get("Gene Expression") or others.empty:
        return ""
    return f"Analyses leave out {plural(int(others.sum()), 'feature')} of type {examples(others.index)}."
