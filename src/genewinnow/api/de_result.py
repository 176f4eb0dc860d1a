"""The result of `differential_expression`, and what can be done with it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from genewinnow.core.arrays import Ints
from genewinnow.core.counts import digest_names
from genewinnow.core.errors import InputError
from genewinnow.core.parallel import use_threads
from genewinnow.de import prepare
from genewinnow.de.cohort import USED
from genewinnow.de.contrasts import read_contrasts
from genewinnow.de.findings import TESTED, CellType, Census, Findings, Tables
from genewinnow.de.settings import Question, Settings
from genewinnow.de.tabulate import gather, test_cell_type
from genewinnow.de.wording import collect_notes, summarise
from genewinnow.io.archive import write_archive
from genewinnow.io.cells import PathLike, open_counts
from genewinnow.io.folder import MODEL, result_folder
from genewinnow.io.gene_sets import GeneSets, match_gene_sets, read_gene_sets
from genewinnow.io.tables import write_table

_ANNOTATED = ("log2fc", "log2fc_se", "pvalue", "padj")


@dataclass(frozen=True, repr=False)
class DEResult(Findings):
    """Tables (`genes`, `calls`, `summary`, `donors`, `shuffles`, `power`, `enrichment`) and fitted models."""

    def __repr__(self) -> str:
        return summarise(self)

    def save(
        self, folder: PathLike, *, overwrite: bool = False, report: bool = True, counts: bool = False
    ) -> None:
        """Write the result folder. With `counts`, it also gets the donor-level count table."""
        with result_folder(Path(folder), self._record(), overwrite) as draft:
            for name in (field.name for field in fields(Tables)):
                if len(table := getattr(self, name)):
                    write_table(table, draft / f"{name}.tsv")
            if counts:
                write_table(self.donor_counts().reset_index(), draft / "donor_counts.tsv")
            write_archive(self, draft / MODEL)
            if report:
                from genewinnow.report.de import write_report

                write_report(self, draft / "report.html")

    def _record(self) -> dict[str, Any]:
        rows = self.donors.loc[self.donors["status"] != USED]
        tests = self.summary.loc[self.summary["status"] != TESTED]
        return {
            "command": "de",
            "settings": asdict(self.question, dict_factory=_as_json)
            | asdict(self.settings, dict_factory=_as_json),
            "input": {
                "fingerprint": self.census.fingerprint,
                "counts": self.census.matrix_name,
                "n_cells": len(self.census.group),
                "n_genes": len(self.census.genes),
            },
            "paired": self.census.paired,
            "notes": list(self.notes),
            "dropped": {
                "donors": rows[["cell_type", "donor", "condition", "sample", "status"]].to_dict("records"),
                "tests": tests[["cell_type", "contrast", "status"]].to_dict("records"),
            },
        }

    def annotate(self, adata: ad.AnnData, key: str = "de") -> None:
        """Write the results into `var` and `uns`, and the fit into `varm` and `obsm`, named after `key`."""
        genes, key = self._positions_in(adata), key.replace("/", "_")
        tests = self.summary[self.summary["status"] == TESTED]
        labels = _distinct_keys(
            [key]
            if len(self.summary) == 1
            else [f"{key}_{r.cell_type}_{r.contrast}" for r in tests.itertuples()]
        )
        for label, position in zip(labels, tests.index, strict=True):
            rows = self.genes.iloc[position * len(self.census.genes) + genes]
            for column in _ANNOTATED:
                adata.var[f"{label}_{column}"] = rows[column].to_numpy()
        fitted = [
            (e.name, e.cohort, e.embedding.factors)
            for e in self.cell_types
            if e.cohort and e.embedding and not e.reason
        ]
        labels = _distinct_keys(
            [key if len(self.cell_types) == 1 else f"{key}_{name}" for name, *_ in fitted]
        )
        for label, (_, cohort, factors) in zip(labels, fitted, strict=True):
            adata.obsm[f"X_{label}"] = _placed(factors.scores, cohort.cells, adata.n_obs)
            adata.varm[f"{label}_loadings"] = _placed(factors.loadings, cohort.genes, len(self.census.genes))[
                genes
            ]
        adata.uns[key] = {
            "method": self.settings.method,
            "fdr": self.settings.fdr,
            "summary": summarise(self),
            "genes": _storable(self.genes),
        }

    def _positions_in(self, adata: ad.AnnData) -> Ints:
        """Where the AnnData's genes are among the result's, which are more if the counts came from `raw`."""
        own = pd.Index(self.census.genes)
        same = len(own) == adata.n_vars and (own == adata.var_names).all()
        found = (
            np.arange(len(own))
            if same
            else own.get_indexer(adata.var_names)
            if own.is_unique
            else np.array([-1])
        )
        if (found < 0).any() or digest_names(adata.obs_names) != self.census.cell_names:
            raise InputError(
                "This AnnData does not have the cells and genes that the result came from. Annotate the one "
                "that was analysed, before subsetting or reordering it, or join result.genes yourself."
            )
        return found

    def retest(
        self,
        data: ad.AnnData | PathLike | None = None,
        *,
        fdr: float | None = None,
        contrast: str | Sequence[str] | None = None,
        min_log2fc: float | None = None,
        cap: float | None = None,
        gene_sets: GeneSets | None = None,
        threads: int | None = None,
    ) -> DEResult:
        """Test again without refitting. Only a new cap under the published method needs the `data`."""
        changes: dict[str, Any] = {"fdr": fdr, "min_log2fc": min_log2fc}
        changes["posterior"] = None if cap is None else replace(self.settings.posterior, cap=float(cap))
        settings = replace(self.settings, **{name: new for name, new in changes.items() if new is not None})
        question = self.question if contrast is None else replace(self.question, contrasts=as_tuple(contrast))
        census, entries, sets = self.census, self.cell_types, self.gene_sets
        if gene_sets is not None:
            sets = match_gene_sets(read_gene_sets(gene_sets), census.genes)
        contrasts = read_contrasts(census.columns, question.contrasts)
        with use_threads(threads):
            if settings.method == "published":
                prepare.require_two_unpaired_arms(question, census.columns.levels, census.paired)
                if settings.posterior != self.settings.posterior:
                    entries = self._with_new_posteriors(data, settings)
            entries = tuple(prepare.judge(entry, census.columns, contrasts) for entry in entries)
            prepare.require_any_testable(entries)
            tables = [test_cell_type(census, entry, contrasts, sets, settings) for entry in entries]
        return assemble(question, settings, census, entries, tables, sets)

    def _with_new_posteriors(
        self, data: ad.AnnData | PathLike | None, settings: Settings
    ) -> tuple[CellType, ...]:
        if data is None:
            raise InputError(
                "A new cap changes each cell's posterior. Pass the counts that were analysed too."
            )
        with open_counts(data, layer=self.census.matrix_name) as counts:
            prepare.require_same_counts(counts, self.census)
            return tuple(
                prepare.with_posterior(counts, self.census, entry, settings) for entry in self.cell_types
            )


def assemble(
    question: Question,
    settings: Settings,
    census: Census,
    cell_types: Sequence[CellType],
    by_cell_type: Sequence[Tables],
    gene_sets: dict[str, Ints],
) -> DEResult:
    """Put the cell types' tables together as a result."""
    tables = gather(by_cell_type)
    return DEResult(
        **vars(tables),
        question=question,
        settings=settings,
        census=census,
        cell_types=tuple(cell_types),
        gene_sets=gene_sets,
        notes=collect_notes(census, cell_types, tables.donors),
    )


def as_tuple(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Take no name, one name or several."""
    return () if names is None else (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def _as_json(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON has neither NumPy's numbers nor infinity."""
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in items}
    return {name: "inf" if value == math.inf else value for name, value in plain.items()}


def _distinct_keys(labels: list[str]) -> list[str]:
    """AnnData's keys cannot hold '/', and replacing it must not make two alike."""
    return list(
        ad.utils.make_index_unique(pd.Index([label.replace("/", "_") for label in labels], dtype=object))
    )


def _placed(values: np.ndarray, positions: Ints, length: int) -> np.ndarray:
    whole = np.full((length, values.shape[1]), np.nan, dtype=np.float32)
    whole[positions] = values
    return whole


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """Text as categories, which every version of AnnData can write."""
    text = table.select_dtypes(exclude=["number", "boolean"]).columns
    stored = table.assign(**{name: pd.Categorical(table[name].to_numpy(dtype=object)) for name in text})
    return stored.set_axis(pd.Index(table.index.astype(str), dtype=object))
