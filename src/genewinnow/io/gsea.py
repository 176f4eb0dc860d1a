"""The text files of GSEA, which have neither quotes nor a heading."""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd

RANKS = ".rnk"


def as_field(text: str) -> str:
    """A name on one line. A spreadsheet would run one such as '=1+1'."""
    return re.sub(r"^(?= *[-+=@])", "'", re.sub(r"[\t\r\n]", " ", text))


def write_ranks(table: pd.DataFrame, path: Path) -> None:
    """Write a table of two columns: genes, and the numbers that rank them."""
    lines = [f"{as_field(gene)}\t{value:.10g}\n" for gene, value in table.to_numpy().tolist()]
    path.write_text("".join(lines), encoding="utf-8", newline="\n")
