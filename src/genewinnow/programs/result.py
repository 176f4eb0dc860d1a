"""The result of `find_programs`, and what can be done with it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.errors import plural
from genewinnow.genes import match_sets
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.drafts import whole_file
from genewinnow.io.gene_sets import GeneSets, read_gene_sets
from genewinnow.io.sources import PathLike
from genewinnow.options import Where, as_conditions
from genewinnow.programs.autoencoder.result import Autoencoder
from genewinnow.programs.enrichment import enrichment
from genewinnow.programs.scoring import SCORES, Transform, score_cells
from genewinnow.programs.settings import ProgramColumns, ProgramSettings
from genewinnow.programs.view import View
from genewinnow.results.base import (
    Result,
    as_record,
    gene_positions,
    mark_set_notes,
    other_data,
    storable,
)
from genewinnow.results.rows import (
    CONTRAST,
    FLAG,
    GENE,
    GENE_INDEX,
    INTERVAL,
    NUMBER,
    PADJ,
    PVALUE,
    STATUS,
    TEXT,
    WHOLE,
    Column,
    Table,
)
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running
from genewinnow.status import TESTED, not_of_kind

if TYPE_CHECKING:
    import anndata as ad

CALL_FDR = 0.05  # of differences in activity, and of gene sets

_PROGRAM = Column(TEXT, "The program")
_CELL = Column(TEXT, "The cell's name")
_TABLES = {
    "programs": Table(
        "listed gene of a program",
        {
            "program": _PROGRAM,
            "gene": GENE,
            "weight": Column(NUMBER, "The signed loading, in standard deviations"),
            "frequency": Column(NUMBER, "How often the gene is listed under resampling"),
            "padj": PADJ,
            "pvalue": PVALUE,
            "se": Column(NUMBER, "The standard error of the weight"),
            "score_weight": Column(NUMBER, "The gene's weight in the program's score"),
            "encoder_weight": Column(NUMBER, "Its weight in the autoencoder"),
            "encoder_frequency": Column(NUMBER, "How often the autoencoder selects it"),
            "gene_index": GENE_INDEX,
        },
        keys=("program", "gene_index"),
        file="programs.tsv",
    ),
    "genes": Table(
        "input gene",
        {
            "gene": GENE,
            "status": STATUS,
            "mean_count": Column(NUMBER, "Its mean count in a fitted cell"),
            "searched": Column(FLAG, "Whether the search for programs used it"),
            "n_programs": Column(WHOLE, "The programs that list it"),
        },
        keys=("gene",),
    ),
    "scores": Table(
        "input cell",
        {
            "cell": _CELL,
        },
        keys=("cell",),
        wide="For each program, the cell's score. It is empty for a dropped cell",
        file=SCORES,
    ),
    "scoring": Table(
        "gene that computes a score",
        {
            "program": _PROGRAM,
            "gene": GENE,
            "weight": Column(NUMBER, "What the gene's standardised residual is multiplied by"),
            "gene_index": GENE_INDEX,
        },
    ),
    "summary": Table(
        "program",
        {
            "program": _PROGRAM,
            "top_genes": Column(TEXT, "The genes that name it best"),
            "n_up": Column(WHOLE, "Its induced genes"),
            "n_down": Column(WHOLE, "Its repressed genes"),
            "n_scoring": Column(WHOLE, "The genes that compute its score"),
            "evidence": Column(NUMBER, "How clearly its genes vary together"),
            "reliability": Column(NUMBER, "The share of the score's variance that is not noise"),
            "halves_found": Column(WHOLE, "In how many of two halves it is found anew", optional=True),
            "halves_jaccard": Column(NUMBER, "How well its list agrees with theirs", optional=True),
        },
        keys=("program",),
    ),
    "activity": Table(
        "program and contrast, if a condition was named",
        {
            "program": _PROGRAM,
            "contrast": CONTRAST,
            "difference": Column(NUMBER, "How much higher the mean score is in cases, or per unit"),
            "se": Column(NUMBER, "Its standard error"),
            "df": Column(NUMBER, "The degrees of freedom"),
            **INTERVAL,
            "pvalue": PVALUE,
            "padj": PADJ,
            "status": STATUS._replace(optional=True),
        },
    ),
    "donor_scores": Table(
        "donor and condition, if a condition was named",
        {
            "donor": Column(TEXT, "The donor"),
            "condition": Column(TEXT, "The condition"),
            "sample": Column(TEXT, "The sample, if their column was named", optional=True),
            "n_cells": Column(WHOLE, "Cells averaged"),
            "used": Column(FLAG, "Whether the row is in the comparison"),
        },
        wide="For each program, the mean score",
    ),
    "enrichment": Table(
        "program, direction and gene set",
        {
            "program": _PROGRAM,
            "direction": Column(TEXT, "'up' or 'down'"),
            "gene_set": Column(TEXT, "The set's name"),
            "n_tested": Column(WHOLE, "Its tested genes"),
            "n_listed": Column(WHOLE, "Its listed genes"),
            "n_expected": Column(NUMBER, "The listed genes expected by chance"),
            "pvalue": PVALUE,
            "padj": PADJ,
            "status": STATUS,
        },
    ),
    "dropped_cells": Table(
        "cell that took no part",
        {
            "cell": _CELL,
            "status": Column(TEXT, "The reason"),
            "cell_index": Column(WHOLE, "The cell's position in the input"),
        },
        keys=("cell_index",),
    ),
}


@dataclass(frozen=True, repr=False)
class Programs(Result):
    """Groups of genes that vary together, each with a list at a false discovery rate, and the cells' scores.

    Attributes
    ----------
    names : list of str
        The programs' names, strongest first.
    autoencoder : Autoencoder or None
        The model that seeded the lists.
    score_weights : numpy.ndarray
        The genes that `scaling` standardises, by programs.
    settings : ProgramSettings
        The options of the run.
    notes : tuple of str
        What was assumed, left out or looks odd. Each has a `kind`.

    Notes
    -----
    `annotate` writes the scores into `obsm`, the weights and frequencies into `varm`, and `programs`,
    `summary` and `activity` into `uns`.

    Examples
    --------
    >>> import genewinnow as gw
    >>> cells = gw.simulate.planted_programs(300, 300)
    >>> result = gw.find_programs(cells, stability=False)
    >>> result.names[0]
    'program_1'
    >>> "program_1_up" in result.gene_lists()
    True
    >>> len(result.score(cells[:10]))
    10
    """

    COMMAND: ClassVar = "programs"
    KEY: ClassVar = "programs"
    TABLES: ClassVar = _TABLES
    MIGRATIONS: ClassVar = {1: (mark_set_notes,)}

    programs: pd.DataFrame
    genes: pd.DataFrame
    scores: pd.DataFrame
    summary: pd.DataFrame
    activity: pd.DataFrame
    donor_scores: pd.DataFrame
    enrichment: pd.DataFrame
    dropped_cells: pd.DataFrame
    scaling: Transform
    score_weights: Floats
    encoder: Autoencoder | None
    view: View
    columns: ProgramColumns
    settings: ProgramSettings
    fingerprint: str
    n_fitted: int
    halves: str  # 'donors', 'cells', or '' if recurrence was not measured

    @property
    def names(self) -> list[str]:
        """The programs' names, strongest first."""
        return list(self._original("scores").columns[1:])

    def weights(self, column: str = "weight") -> pd.DataFrame:
        """Spread a column of `programs` over all genes.

        Parameters
        ----------
        column : str
            A column of numbers, such as 'weight', 'frequency' or 'score_weight'.

        Returns
        -------
        pandas.DataFrame
            Input genes by programs, with zero where a gene is not listed.

        Raises
        ------
        InputError
            If a table has lost rows in place.
        """
        result = self.in_order()
        table = np.zeros((len(result.genes), len(result.names)))
        at = pd.Index(result.names).get_indexer(result.programs["program"])
        table[result.programs["gene_index"].to_numpy(int), at] = result.programs[column]
        if column == "score_weight":  # a faint anchor need not be listed
            table[result.scaling.genes] = result.score_weights
        return pd.DataFrame(table, pd.Index(result.genes["gene"]), result.names)

    @property
    def scoring(self) -> pd.DataFrame:
        """The few genes that compute each score. A score is their standardised residuals times `weight`."""
        program, row = np.nonzero(self.score_weights.T)
        gene = self.scaling.genes[row]
        known = np.array(self.scaling.names.names, object)
        names = {"program": np.array(self.names, str)[program], "gene": known[gene]}
        return pd.DataFrame(names | {"weight": self.score_weights[row, program], "gene_index": gene})

    @property
    def autoencoder(self) -> Autoencoder | None:
        """The autoencoder that seeded the lists, with its own readouts; None if there is no program."""
        return self.encoder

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
        """Score cells for these programs, without refitting.

        Parameters
        ----------
        data : AnnData or path
            Cells with raw counts.
        layer : str, optional
            Where the counts are: a layer, 'X' or 'raw'.
        metadata : DataFrame or path, optional
            More columns about the cells, for `where`.
        where : dict, str or list of str, optional
            Score only the cells with these values, as in 'cell_type=T'.
        threads : int, optional
            Threads to use. By default these are all cores, up to 16.
        scheduler : str or distributed.Client, optional
            A Dask cluster to run on, or 'local' to start one.
        quiet : bool
            Show no progress.

        Returns
        -------
        pandas.DataFrame
            `cell`, then a column for each program. `attrs` holds `notes`, and each program's `coverage` by
            the genes.

        Raises
        ------
        InputError
            If the data hold no raw counts, or too few of the genes.
        """
        source = open_counts(data, layer=layer, metadata=metadata, metadata_keys=self.columns.units)
        with running(threads, scheduler, quiet), source as counts:
            return score_cells(counts, self.scaling, self.score_weights, self.names, as_conditions(where))

    def gene_lists(self) -> dict[str, list[str]]:
        """Get each program's induced genes, and its repressed ones if it has any.

        Returns
        -------
        dict of str to list of str
            The genes, strongest first, under names such as 'program_1_up'.

        Raises
        ------
        InputError
            If a table has lost rows in place.
        """
        lists: dict[str, list[str]] = {}
        for row in self.in_order().programs.itertuples():
            lists.setdefault(f"{row.program}_{'up' if row.weight > 0 else 'down'}", []).append(row.gene)
        return lists

    def write_gmt(self, path: PathLike) -> None:
        """Write `gene_lists` in the GMT format.

        Parameters
        ----------
        path : str or path
            The file to write or replace.

        Raises
        ------
        InputError
            If it cannot be written.
        """
        with whole_file(Path(path)) as draft:
            draft.write_text(self._as_gmt(), encoding="utf-8", newline="\n")

    def _as_gmt(self) -> str:
        rows = [[name, f"FDR {self.settings.fdr:g}", *genes] for name, genes in self.gene_lists().items()]
        return "".join("\t".join(re.sub(r"[\t\r\n]", " ", text) for text in row) + "\n" for row in rows)

    def enrich(self, gene_sets: GeneSets) -> Programs:
        """Test gene sets against the programs' lists.

        Parameters
        ----------
        gene_sets : dict, path or list of paths
            Genes by the name of their set, or GMT files.

        Returns
        -------
        Programs
            The same result, with `enrichment` for these sets.

        Raises
        ------
        InputError
            If too few genes of the sets are in the data.
        """
        sets, notes = match_sets(read_gene_sets(gene_sets), self.scaling.names)
        table = enrichment(self.weights().to_numpy(), self.names, self.in_order().genes, sets)
        return replace(self, enrichment=table, notes=(*not_of_kind(self.notes, "gene sets"), *notes))

    def headline(self) -> str:
        """Say how many programs were found, in how many cells.

        Returns
        -------
        str
            One sentence.
        """
        cells = plural(len(self.scores) - len(self.dropped_cells), "cell")
        if not self.names:
            return f"No program in {cells}: no genes vary together clearly enough for a list."
        return (
            f"{plural(len(self.names), 'program')} in {cells}, with "
            f"{plural(len(self.programs), 'listed gene')} at a false discovery rate of {self.settings.fdr:g} "
            "in each list."
        )

    def sentences(self) -> list[str]:
        """Give the headline, a line for each program, and one for each difference in activity.

        Returns
        -------
        list of str
            The sentences.
        """
        lines = [self.headline()]
        for row in self.summary.itertuples():
            recurs = f"; in {row.halves_found} of 2 halves of the {self.halves}" if self.halves else ""
            lines.append(f"  {row.program}: {row.top_genes} ({row.n_up} up, {row.n_down} down{recurs})")
        if len(self.activity):
            called = self.activity[self.activity["padj"] <= CALL_FDR]
            lines.append(f"{plural(len(called), 'difference')} in activity at an FDR of {CALL_FDR}.")
            for row in called.itertuples():
                # A joint test has no single difference.
                size = "differs" if np.isnan(row.difference) else f"{row.difference:+.3g}"
                lines.append(f"  {row.program}, {row.contrast}: {size} (padj {row.padj:.2g})")
        return lines

    def _summary(self) -> list[str]:
        return [*self.sentences(), *self.notes]

    def _record(self) -> dict[str, Any]:
        return {
            "settings": as_record(self.columns, self.settings),
            "input": {
                "fingerprint": self.fingerprint,
                "n_cells": len(self.scores),
                "n_genes": len(self.genes),
            },
            "dropped": {
                "cells": self.dropped_cells["status"].value_counts().to_dict(),
                "genes": self.genes["status"].value_counts().drop(TESTED).to_dict(),
            },
        }

    def _write_files(self, folder: Path) -> None:
        super()._write_files(folder)
        (folder / "programs.gmt").write_text(self._as_gmt(), encoding="utf-8", newline="\n")

    def _to_share(self) -> Self:
        return replace(self, view=self.view.only(self.columns.named))

    def _write_report(self, path: Path) -> None:
        from genewinnow.programs.page import write_report

        write_report(self, path)

    def _annotate(self, adata: ad.AnnData, key: str) -> None:
        genes = gene_positions(self.scaling.names.names, adata)
        if list(adata.obs_names) != self.scores["cell"].tolist():
            raise other_data()
        adata.obsm[f"X_{key}"] = self.scores[self.names].to_numpy(np.float32)
        for column in ("weight", "frequency", "score_weight"):
            adata.varm[f"{key}_{column}"] = self.weights(column).to_numpy(np.float32)[genes]
        tables = {name: getattr(self, name) for name in ("programs", "summary", "activity")}
        adata.uns[key] = {
            "fdr": self.settings.fdr,
            **{name: storable(table) for name, table in tables.items() if len(table)},
        }
