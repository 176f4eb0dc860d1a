"""Which of a data set's features are genes, and what the others are."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from genewinnow.errors import listing
from genewinnow.io.cells.contents import GENE
from genewinnow.io.names import heading_key

_HEADS_TYPES = ("featuretypes", "featuretype", "type", "modality")
_KINDS_OF_NAMES = {
    "Peaks": r"[\w.]+[:_-]\d{3,}[_-]\d{3,}",
    "Antibody Capture": r".+[|_]pAbO|.+[_.-](?i:total-?seq.?|adt|prot(ein)?)|(?i:adt|prot)[_.-].+",
    "Probes": r"ENS\w+\|[^|]+\|[0-9a-f]{7}|\d+(_[a-z])?_at|ILMN_\d+|cg\d{8}",
}
_NAMES_NO_GENE = re.compile("|".join(f"(?:{pattern})" for pattern in _KINDS_OF_NAMES.values()))
_TYPES_NO_GENE = re.compile(r"peak|atac|antibod|adt|protein$|probe|capture|control", re.IGNORECASE)


def with_feature_types(var: pd.DataFrame) -> pd.DataFrame:
    """Put other tools' marks of what is a gene as Cell Ranger puts them."""
    for heading, values in var.items():
        if heading_key(str(heading)) in _HEADS_TYPES:
            is_gene = values.isin([GENE, "GEX"])
            if is_gene.any() or all(_TYPES_NO_GENE.search(str(kind)) for kind in values.unique()):
                return var.assign(feature_types=np.where(is_gene, GENE, values.astype(object)))
    names = list(map(str, var.index.tolist()))
    # The patterns are slow, and but for a CpG's they all need a separator.
    others = [
        at
        for at, name in enumerate(names)
        if (not name.isalnum() or name[:2] == "cg") and len(name) > 5 and _NAMES_NO_GENE.fullmatch(name)
    ]
    if not others:
        return var
    kinds = np.full(len(names), GENE, dtype=object)
    for kind, pattern in _KINDS_OF_NAMES.items():
        matches = re.compile(pattern).fullmatch
        kinds[[at for at in others if matches(names[at])]] = kind
    return var.assign(feature_types=kinds)


def describe_lack_of_genes(var: pd.DataFrame) -> tuple[str, ...]:
    """Say what the features are, if none is a gene."""
    kinds = var["feature_types"].unique() if "feature_types" in var else []
    if not len(kinds) or not all(_TYPES_NO_GENE.search(str(kind)) for kind in kinds):
        return ()
    return (
        f"The features are {listing(kinds)} ({listing(var.index[:2])}), and not genes. Each is analysed as "
        "a gene would be, so read 'gene' as 'feature' throughout. The methods were made for RNA counts.",
    )
