"""The result of `differential_expression`, and what can be done with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from genewinnow.arrays import Ints, placed
from genewinnow.counts.counts import digest_names
from genewinnow.de import prepare
from genewinnow.de.findings import CellType, Census, Findings, Tables
from genewinnow.de.settings import Settings
from genewinnow.de.tabulate import gather, test_cell_type
from genewinnow.de.wording import collect_notes, summarise
from genewinnow.design.contrasts import read_contrasts
from genewinnow.design.question import Question
from genewinnow.errors import InputError
from genewinnow.genes import from_columns, match_sets, with_set_notes
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.gene_sets import GeneSets, read_gene_sets
from genewinnow.io.sources import PathLike
from genewinnow.options import as_tuple
from genewinnow.results.saving import (
    as_record,
    distinct_keys,
    gene_positions,
    other_data,
    safe_key,
    save_result,
    storable,
    table_files,
)
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running
from genewinnow.status import TESTED, USED

if TYPE_CHECKING:
    import anndata as ad

_ANNOTATED = ("log2fc", "log2fc_se", "pvalue", "padj")


@dataclass(frozen=True, repr=False)
class DEResult(Findings):
    """Tables (`genes`, `calls`, `summary`, `donors`, `shuffles`, `power`, `enrichment`) and fitted models."""

    def __repr__(self) -> str:
        return summarise(self.in_order(whole=False))

    def save(
        self, folder: PathLike, *, overwrite: bool = False, report: bool = True, counts: bool = False
    ) -> None:
        """Write the result folder. With `counts`, it also gets the donor-level count table."""
        result = self.in_order()
        tables = {field.name: getattr(result, field.name) for field in fields(Tables)}
        if counts:
            tables["donor_counts"] = result.donor_counts().reset_index()
        save_result(
            result, folder, result._record(), table_files(tables), "de" if report else None, overwrite
        )

    def _record(self) -> dict[str, Any]:
        rows = self.donors.loc[self.donors["status"] != USED]
        tests = self.summary.loc[self.summary["status"] != TESTED]
        return {
            "command": "de",
            "settings": as_record(self.question, self.settings),
            "input": {
                "fingerprint": self.census.fingerprint,
                "counts": self.census.matrix_name,
                f"n_{self.question.noun}s": len(self.census.group),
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
        result = self.in_order()
        if digest_names(adata.obs_names) != result.census.cell_names:
            raise other_data()
        genes, key = gene_positions(result.census.genes, adata), safe_key(key)
        tests = result.summary[result.summary["status"] == TESTED]
        labels = distinct_keys(
            [key]
            if len(result.summary) == 1
            else [f"{key}_{r.cell_type}_{r.contrast}" for r in tests.itertuples()]
        )
        for label, test in zip(labels, tests.itertuples(), strict=True):
            rows = result.all_genes(test.cell_type, test.contrast).iloc[genes]
            for column in _ANNOTATED:
                adata.var[f"{label}_{column}"] = rows[column].to_numpy()
        fitted = [
            (e.name, e.cohort, e.embedding.factors)
            for e in result.cell_types
            if e.cohort and e.embedding and not e.reason
        ]
        labels = distinct_keys(
            [key if len(result.cell_types) == 1 else f"{key}_{name}" for name, *_ in fitted]
        )
        for label, (_, cohort, factors) in zip(labels, fitted, strict=True):
            adata.obsm[f"X_{label}"] = placed(factors.scores, cohort.cells, adata.n_obs)
            loadings = placed(factors.loadings, cohort.genes, len(result.census.genes))
            adata.varm[f"{label}_loadings"] = loadings[genes]
        adata.uns[key] = {
            "method": result.settings.method,
            "fdr": result.settings.fdr,
            "summary": summarise(result),
            "genes": storable(result.genes),
        }

    def retest(
        self,
        data: CellSource | None = None,
        *,
        fdr: float | None = None,
        contrast: str | Sequence[str] | None = None,
        min_log2fc: float | None = None,
        cap: float | None = None,
        gene_sets: GeneSets | None = None,
        metadata: pd.DataFrame | PathLike | None = None,
        threads: int | None = None,
        scheduler: Scheduler = None,
        quiet: bool = True,
    ) -> DEResult:
        """Test again without refitting. Only a new cap under the published method needs the `data`.

        If a `metadata` table chose the cells among its barcodes, that is needed with it.
        """
        changes: dict[str, Any] = {"fdr": fdr, "min_log2fc": min_log2fc}
        changes["posterior"] = None if cap is None else replace(self.settings.posterior, cap=float(cap))
        settings = replace(self.settings, **{name: new for name, new in changes.items() if new is not None})
        question = self.question if contrast is None else replace(self.question, contrasts=as_tuple(contrast))
        census, entries, sets = self.census, self.cell_types, self.gene_sets
        if gene_sets is not None:
            sets, notes = match_sets(read_gene_sets(gene_sets), census.names or from_columns(census.genes))
            census = replace(census, notes=with_set_notes(census.notes, notes))
        contrasts = read_contrasts(census.columns, question.contrasts)
        prepare.require_few_tests(len(entries), len(contrasts), len(census.genes))
        with running(threads, scheduler, quiet):
            if settings.method == "published":
                prepare.require_two_unpaired_arms(question, census.columns.levels, census.paired)
                if settings.posterior != self.settings.posterior:
                    entries = self._with_new_posteriors(data, metadata, settings)
            entries = tuple(prepare.judge(entry, census.columns, contrasts) for entry in entries)
            prepare.require_any_testable(entries)
            tables = [test_cell_type(census, entry, contrasts, sets, settings) for entry in entries]
        return assemble(question, settings, census, entries, tables, sets)

    def _with_new_posteriors(
        self, data: CellSource | None, metadata: pd.DataFrame | PathLike | None, settings: Settings
    ) -> tuple[CellType, ...]:
        if data is None:
            raise InputError(
                "A new cap changes each cell's posterior. Pass the counts that were analysed too."
            )
        keys = self.question.units
        with open_counts(
            data, layer=self.census.matrix_name, metadata=metadata, metadata_keys=keys
        ) as counts:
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
    tables = gather(by_cell_type, settings.method)
    return DEResult(
        **vars(tables),
        question=question,
        settings=settings,
        census=census,
        cell_types=tuple(cell_types),
        gene_sets=gene_sets,
        notes=collect_notes(census, cell_types, tables.donors),
    )
