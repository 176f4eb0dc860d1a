"""A lineage tree, as each name's parent."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import TypeAlias

import pandas as pd

from genewinnow.errors import InputError, as_text
from genewinnow.io.headed_table import table_from
from genewinnow.io.sources import PathLike

Lineage: TypeAlias = PathLike | pd.DataFrame | Mapping[str, Iterable[str]]


def read_lineage(source: Lineage) -> dict[str, str]:
    """Read a mapping from lineages to their members, or a table with a header.

    Each row of the table names a type or lineage, then its parent, then any further ancestors.
    """
    if isinstance(source, Mapping):
        members = {name: [own] if isinstance(own, str) else own for name, own in source.items()}
        rows = [[member, name] for name, own in members.items() for member in own]
    else:
        table = table_from(source)
        rows = table.to_numpy().tolist()
    parents: dict[str, str] = {}
    for row in rows:
        path = list(dict.fromkeys(as_text(name) for name in row if not pd.isna(name) and as_text(name)))
        for child, parent in pairwise(path):
            if parents.setdefault(child, parent) != parent:
                raise InputError(
                    f"In --lineage, '{child}' has two parents, '{parents[child]}' and '{parent}'. Keep one."
                )
    if not parents:
        raise InputError(
            "--lineage names no parent. Give a table with a header, and a type and its lineage in each row."
        )
    return parents
