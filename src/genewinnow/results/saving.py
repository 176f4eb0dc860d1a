"""What all results do alike when they are saved, or written into an AnnData."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.errors import InputError
from genewinnow.io.archive import write_archive
from genewinnow.io.folder import MODEL, result_folder
from genewinnow.io.sources import PathLike
from genewinnow.io.tables import write_table

if TYPE_CHECKING:
    import anndata as ad

_PAGES = {
    "de": "de",
    "programs": "programs",
    "panel": "bulk.panel",
    "deconvolve": "bulk.mixture",
    "study": "bulk.study",
}


def save_result(
    result: object,
    folder: PathLike,
    record: dict[str, Any],
    files: Mapping[str, pd.DataFrame | str],
    report: str | None,
    overwrite: bool,
) -> None:
    """Write tables and texts by file name, the model, the page of `genewinnow.report` named, and `run.json`.

    Either all are written or none.
    """
    with result_folder(Path(folder), record, overwrite) as draft:
        for name, content in files.items():
            if isinstance(content, str):
                (draft / name).write_text(content, encoding="utf-8", newline="\n")
            else:
                write_table(content, draft / name)
        if result is not None:
            write_archive(result, draft / MODEL)
        if report is not None:
            import_module(f"genewinnow.{_PAGES[report]}.page").write_report(result, draft / "report.html")


def table_files(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame | str]:
    """The tables that have rows, by the names of their files."""
    return {f"{name}.tsv": table for name, table in tables.items() if len(table)}


def as_record(*settings: Any) -> dict[str, Any]:
    """Several dataclasses of settings as one JSON object."""
    return {name: value for part in settings for name, value in asdict(part, dict_factory=_as_json).items()}


def gene_positions(genes: Sequence[str], adata: ad.AnnData) -> Ints:
    """Where the AnnData's genes are among a result's, which are more if the counts came from `raw`."""
    own = pd.Index(genes)
    if len(own) == adata.n_vars and (own == adata.var_names).all():
        return np.arange(len(own))
    if not own.is_unique or not adata.var_names.isin(own).all():
        raise other_data()
    return own.get_indexer(adata.var_names)


def other_data() -> InputError:
    """The error for annotating an AnnData that was not the one analysed."""
    return InputError(
        "This AnnData does not have the cells and genes that the result came from. Annotate the one "
        "that was analysed, before subsetting or reordering it, or join the result's tables yourself."
    )


def _as_json(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON has neither NumPy's numbers nor infinity."""
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in items}
    return {name: "inf" if value == math.inf else value for name, value in plain.items()}


def safe_key(label: str) -> str:
    """AnnData's keys cannot hold '/', or be one of a few names."""
    return label.replace("/", "_") + "_" * (label in (".", "..", "_index"))


def distinct_keys(labels: list[str]) -> list[str]:
    """Safe keys, of which no two have become alike."""
    from anndata.utils import make_index_unique

    return list(make_index_unique(pd.Index(list(map(safe_key, labels)), dtype=object)))


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """Text as categories, which every version of AnnData can write."""
    text = table.select_dtypes(exclude=["number", "boolean"]).columns
    stored = table.assign(**{name: pd.Categorical(table[name].to_numpy(dtype=object)) for name in text})
    return stored.set_axis(pd.Index(table.index.astype(str), dtype=object))
