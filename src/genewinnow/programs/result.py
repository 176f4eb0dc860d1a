"""The result of `find_programs`, and what can be done with it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genewinnow.genes import match_sets, with_set_notes
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.drafts import whole_file
from genewinnow.io.gene_sets import GeneSets, read_gene_sets
from genewinnow.io.sources import PathLike
from genewinnow.options import Where, as_conditions, as_tuple
from genewinnow.programs.autoencoder.result import Autoencoder
from genewinnow.programs.enrichment import enrichment
from genewinnow.programs.findings import TABLES, ProgramFindings
from genewinnow.programs.scoring import SCORES, score_cells
from genewinnow.results.saving import (
    as_record,
    gene_positions,
    other_data,
    safe_key,
    save_result,
    storable,
    table_files,
)
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running
from genewinnow.status import TESTED

if TYPE_CHECKING:
    import anndata as ad


@dataclass(frozen=True, repr=False)
class Programs(ProgramFindings):
    """Tables (`programs`, `genes`, `scores`, `summary`, `activity`, `enrichment`) and the fitted model."""

    def __repr__(self) -> str:
        result = self.in_order(whole=False)
        return "\n".join([*result.sentences(), *result.notes])

    @property
    def autoencoder(self) -> Autoencoder | None:
        """The autoencoder that seeded the lists, with its own readouts; None if there is no program."""
        return None if self.encoder is None else Autoencoder(**vars(self.encoder))

    def score(
        self,
        data: CellSource,
        *,
        layer: str | None = None,
        metadata: pd.DataFrame | PathLike | None = None,
        where: Where = None,
        threads: int | None = None,
        scheduler: Scheduler = None,
        quiet: bool = True,
    ) -> pd.DataFrame:
        """Score cells from raw counts. `attrs` holds `notes`, and each program's `coverage` by the genes."""
        source = open_counts(data, layer=layer, metadata=metadata, metadata_keys=as_tuple(self.columns.donor))
        with running(threads, scheduler, quiet), source as counts:
            return score_cells(counts, self.scaling, self.score_weights, self.names, as_conditions(where))

    def gene_lists(self) -> dict[str, list[str]]:
        """Each program's induced genes, and its repressed ones if any, strongest first."""
        lists: dict[str, list[str]] = {}
        for row in self.in_order().programs.itertuples():
            lists.setdefault(f"{row.program}_{'up' if row.weight > 0 else 'down'}", []).append(row.gene)
        return lists

    def write_gmt(self, path: PathLike) -> None:
        """Write `gene_lists` in the GMT format."""
        with whole_file(Path(path)) as draft:
            draft.write_text(self._as_gmt(), encoding="utf-8", newline="\n")

    def _as_gmt(self) -> str:
        rows = [[name, f"FDR {self.settings.fdr:g}", *genes] for name, genes in self.gene_lists().items()]
        return "".join("\t".join(re.sub(r"[\t\r\n]", " ", text) for text in row) + "\n" for row in rows)

    def enrich(self, gene_sets: GeneSets) -> Programs:
        """The same result, with `enrichment` for these sets."""
        sets, notes = match_sets(read_gene_sets(gene_sets), self.scaling.names)
        table = enrichment(self.weights().to_numpy(), self.names, self.in_order().genes, sets)
        return replace(self, enrichment=table, notes=with_set_notes(self.notes, notes))

    def save(self, folder: PathLike, *, overwrite: bool = False, report: bool = True) -> None:
        """Write the result folder. `programs.tsv` is written even if it has no rows."""
        result = self.in_order()
        record = {
            "command": "programs",
            "settings": as_record(result.columns, result.settings),
            "input": {
                "fingerprint": result.fingerprint,
                "n_cells": len(result.scores),
                "n_genes": len(result.genes),
            },
            "notes": list(result.notes),
            "dropped": {
                "cells": result.dropped_cells["status"].value_counts().to_dict(),
                "genes": result.genes["status"].value_counts().drop(TESTED).to_dict(),
            },
        }
        files = table_files({name: getattr(result, name) for name in TABLES})
        files |= {"programs.tsv": result.programs, SCORES: result.scores, "programs.gmt": result._as_gmt()}
        shared = replace(result, view=result.view.only(result.columns.named))
        save_result(shared, folder, record, files, "programs" if report else None, overwrite)

    def annotate(self, adata: ad.AnnData, key: str = "programs") -> None:
        """Write scores into `obsm`, weights and frequencies into `varm`, and the tables into `uns`."""
        result = self.in_order()
        genes, key = gene_positions(result.scaling.names.names, adata), safe_key(key)
        if list(adata.obs_names) != result.scores["cell"].tolist():
            raise other_data()
        adata.obsm[f"X_{key}"] = result.scores[result.names].to_numpy(np.float32)
        for column in ("weight", "frequency", "score_weight"):
            adata.varm[f"{key}_{column}"] = result.weights(column).to_numpy(np.float32)[genes]
        tables = {name: getattr(result, name) for name in ("programs", "summary", "activity")}
        adata.uns[key] = {
            "fdr": result.settings.fdr,
            **{name: storable(t) for name, t in tables.items() if len(t)},
        }
