"""The result of `select_panel`, and what can be done with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from genewinnow.bulk.panel.findings import GIVEN, OPTIONAL_TABLES, TABLES, PanelFindings
from genewinnow.io.sources import PathLike
from genewinnow.results.saving import (
    as_record,
    distinct_keys,
    gene_positions,
    safe_key,
    save_result,
    storable,
    table_files,
)
from genewinnow.status import USED

if TYPE_CHECKING:
    import anndata as ad


@dataclass(frozen=True, repr=False)
class Panel(PanelFindings):
    """Tables (`genes`, `cell_types`, `pairs`, `selection_effect`, `signature`) and the types' moments."""

    def __repr__(self) -> str:
        result = self.in_order(whole=False)
        return "\n".join([*result.sentences(), *result.scores(), *result.notes])

    def save(self, folder: PathLike, *, overwrite: bool = False, report: bool = True) -> None:
        """Write the result folder, which `deconvolve` takes as its reference."""
        result = self.in_order()
        tables = {name: getattr(result, name) for name in TABLES + OPTIONAL_TABLES}
        tables["signature"] = result.signature.reset_index(allow_duplicates=True)
        record = {"command": "panel", **describe_run(result)}
        save_result(result, folder, record, table_files(tables), "panel" if report else None, overwrite)

    def annotate(self, adata: ad.AnnData, key: str = "panel") -> None:
        """Write the choice and the tests into `var`, and each type's mean counts into `varm`."""
        result = self.in_order()
        genes, key = gene_positions(result.names.names, adata), safe_key(key)
        for column in ("selected", "padj", "effect_size"):
            adata.var[f"{key}_{column}"] = result.genes[column].to_numpy()[genes]
        types = distinct_keys(list(result.reference.types))
        adata.varm[f"{key}_means"] = pd.DataFrame(result.reference.mean[genes], adata.var_names, types)
        adata.uns[key] = {"summary": repr(result), "cell_types": storable(result.cell_types)}


def describe_run(panel: PanelFindings) -> dict[str, Any]:
    """What `run.json` records of a panel."""
    left_out = panel.cell_types.loc[panel.cell_types["status"] != USED, ["cell_type", "status"]]
    stopped = panel.genes["reason"][~panel.genes["selected"]].value_counts()
    given = {"strategy": GIVEN, "genes": panel.selected} if panel.is_given else {}
    return {
        "settings": as_record(panel.columns, panel.settings) | {"test": panel.test} | given,
        "input": {"fingerprint": panel.fingerprint, "n_genes": len(panel.genes)},
        "notes": list(panel.notes),
        "dropped": {"cell_types": left_out.to_dict("records"), "genes": stopped.to_dict()},
    }
