"""The result of `deconvolve`, and what can be done with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from genewinnow.bulk.mixture.findings import FITTED, TABLES, MixtureFindings
from genewinnow.bulk.panel.result import describe_run
from genewinnow.bulk.search.lineage import lineage_fractions
from genewinnow.errors import InputError
from genewinnow.io.folder import holds
from genewinnow.io.sources import PathLike
from genewinnow.results.saving import (
    as_record,
    distinct_keys,
    other_data,
    safe_key,
    save_result,
    storable,
    table_files,
)
from genewinnow.status import USED

if TYPE_CHECKING:
    import anndata as ad

Tables: TypeAlias = pd.DataFrame | PathLike | Sequence[PathLike]


@dataclass(frozen=True, repr=False)
class Deconvolution(MixtureFindings):
    """Tables (`fractions`, `estimates`, `samples`, `genes`, `comparisons`, `trade_offs`) and the `panel`."""

    def __repr__(self) -> str:
        result = self.in_order(whole=False)
        return "\n".join([*result.sentences(), *result.notes])

    @property
    def lineages(self) -> pd.DataFrame:
        """The fractions of every lineage and type of the panel's tree. Empty if it has none."""
        if not self.panel.lineage:
            return pd.DataFrame()
        return lineage_fractions(
            self.panel.lineage, self.panel.reference.types, self.in_order().estimates, self.error_correlation
        )

    def save(self, folder: PathLike, *, overwrite: bool = False, report: bool = True) -> None:
        """Write the result folder."""
        result = self.in_order()
        if holds(Path(folder), "panel", result.panel.fingerprint):
            raise InputError(f"'{folder}' holds the panel of this reference. Choose another folder.")
        unfitted = result.samples.loc[result.samples["status"] != FITTED, ["sample", "status"]]
        unused = result.genes["status"][result.genes["status"] != USED].value_counts()
        record = {
            "command": "deconvolve",
            "settings": as_record(result.settings),
            "input": {"fingerprint": result.fingerprint, "n_samples": len(result.samples)},
            "notes": list(result.notes),
            "dropped": {"samples": unfitted.to_dict("records"), "genes": unused.to_dict()},
            "panel": describe_run(result.panel),
        }
        tables = {name: getattr(result, name) for name in (*TABLES, "lineages")}
        save_result(result, folder, record, table_files(tables), "deconvolve" if report else None, overwrite)

    def annotate(self, adata: ad.AnnData, key: str = "fractions") -> None:
        """Write the fractions into `obsm` of an AnnData whose observations are the bulk samples."""
        result = self.in_order()
        fractions = result.fractions.set_index("sample")
        if not adata.obs_names.isin(fractions.index).all():
            raise other_data()
        types, key = distinct_keys(list(fractions.columns)), safe_key(key)
        adata.obsm[key] = pd.DataFrame(fractions.loc[adata.obs_names].to_numpy(), adata.obs_names, types)
        adata.uns[key] = {"summary": repr(result), "estimates": storable(result.estimates)}
