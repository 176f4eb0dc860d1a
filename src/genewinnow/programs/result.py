"""The result of `find_programs`, and what can be done with it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.design.samples import ALL_CELLS
from genewinnow.errors import InputError, not_found, plural
from genewinnow.genes import GeneNames, match_sets
from genewinnow.io.archive import StoredOutline
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.drafts import whole_file
from genewinnow.io.gene_sets import GeneSets, read_gene_sets
from genewinnow.io.gsea import as_field
from genewinnow.io.sources import PathLike
from genewinnow.options import Where, as_conditions
from genewinnow.programs.autoencoder.result import Autoencoder
from genewinnow.programs.enrichment import CALL_FDR, enrichment, label_programs
from genewinnow.programs.scoring import SCORES, Transform, gene_rows, score_cells
from genewinnow.programs.settings import ProgramColumns, ProgramSettings
from genewinnow.programs.view import View
from genewinnow.results.base import (
    Result,
    as_record,
    distinct_keys,
    gene_positions,
    mark_set_notes,
    other_data,
    storable,
)
from genewinnow.results.rows import (
    CELL_TYPE,
    CONTRAST,
    FLAG,
    GENE,
    GENE_INDEX,
    INTERVAL,
    NUMBER,
    PADJ,
    PVALUE,
    STATUS,
    SYMBOL,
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

_PROGRAM = Column(TEXT, "The program")
_CELL = Column(TEXT, "The cell's name")
_CELL_TYPE = CELL_TYPE._replace(meaning=f"The cell type, or '{ALL_CELLS}' if none was named")
_TABLES = {
    "programs": Table(
        "listed gene of a program",
        {
            "program": _PROGRAM,
            "gene": GENE,
            "symbol": SYMBOL,
            "weight": Column(NUMBER, "The signed loading, in standard deviations"),
            "frequency": Column(NUMBER, "How often the gene is listed under resampling"),
            "padj": PADJ,
            "pvalue": PVALUE,
            "se": Column(NUMBER, "The standard error of the weight"),
            "score_weight": Column(NUMBER, "The gene's weight in the program's score"),
            "encoder_weight": Column(NUMBER, "Its weight in the autoencoder", optional=True),
            "encoder_frequency": Column(NUMBER, "How often the autoencoder selects it", optional=True),
            "gene_index": GENE_INDEX,
        },
        keys=("program", "gene_index"),
        file="programs.tsv",
    ),
    "genes": Table(
        "input gene",
        {
            "gene": GENE,
            "symbol": SYMBOL,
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
            "symbol": SYMBOL,
            "weight": Column(NUMBER, "What the gene's standardised rate is multiplied by"),
            "gene_index": GENE_INDEX,
        },
    ),
    "summary": Table(
        "program",
        {
            "program": _PROGRAM,
            "label": Column(TEXT, "The gene set that matches it best, if any is called"),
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
        "program, cell type and contrast, if a condition was named",
        {
            "program": _PROGRAM,
            "cell_type": _CELL_TYPE,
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
        "cell type, donor and condition, if a condition was named",
        {
            "cell_type": _CELL_TYPE,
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


def _add_columns(outline: StoredOutline) -> None:
    """Format 1 and early folders of format 2 lack symbols, programs' labels, and the comparison's keys."""
    shown = np.array(GeneNames(**outline["scaling"]["names"]).shown, dtype=object)
    labels = label_programs(outline.table("enrichment"), list(outline.table("summary")["program"]))
    has_pvalue = pd.notna(outline.table("activity").get("pvalue"))
    added = {
        ("genes", "symbol"): shown,
        ("programs", "symbol"): shown[outline.table("programs")["gene_index"].to_numpy(int)],
        ("summary", "label"): labels,
        ("activity", "cell_type"): ALL_CELLS,
        ("activity", "status"): np.where(has_pvalue, TESTED, "not tested"),
        ("donor_scores", "cell_type"): ALL_CELLS,
    }
    for (name, column), values in added.items():
        table = outline.table(name)
        if len(table.columns) and column not in table:
            table.insert(min(list(_TABLES[name].columns).index(column), table.shape[1]), column, values)
            outline.set_table(name, table)


@dataclass(frozen=True, repr=False)
class Programs(Result):
    """Groups of genes that vary together, each with a list at a false discovery rate, and the cells' scores.

    Attributes
    ----------
    names : list of str
        The programs' names, strongest first.
    autoencoder : Autoencoder or None
        The model that seeded the lists, if the run had `autoencoder=True`.
    score_weights : numpy.ndarray
        The genes that `scaling` standardises, by programs.
    settings : ProgramSettings
        The options of the run.
    notes : tuple of str
        What was assumed, left out or looks odd. Each has a `kind`.

    Notes
    -----
    `annotate` writes the scores into `obsm`, the weights and frequencies into `varm`, and `programs`,
    `summary` and `activity` into `uns`. Each score also becomes a column of `obs` under its program's name.
    The key goes before that name if you gave a key, or if a gene or a column of yours has the name.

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
    MIGRATIONS: ClassVar = {1: (mark_set_notes,), 2: (_add_columns,)}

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
        """The few genes that compute each score. A score is their standardised rates times `weight`."""
        program, row = np.nonzero(self.score_weights.T)
        order = np.lexsort((self.scaling.genes[row], program))
        program, row = program[order], row[order]
        gene = self.scaling.genes[row]
        table = gene_rows(self.names, program, self.scaling.names, gene)
        return table.assign(weight=self.score_weights[row, program], gene_index=gene)

    @property
    def autoencoder(self) -> Autoencoder | None:
        """The autoencoder that seeded the lists, with its own readouts; None unless one was asked for."""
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

    def gene_lists(self, symbols: bool = False) -> dict[str, list[str]]:
        """Get each program's induced genes, and its repressed ones if it has any.

        Parameters
        ----------
        symbols : bool
            Give the genes' symbols, and not their names in the input.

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
            name = f"{row.program}_{'up' if row.weight > 0 else 'down'}"
            lists.setdefault(name, []).append(row.symbol if symbols else row.gene)
        return lists

    def write_gmt(self, path: PathLike) -> None:
        """Write `gene_lists` in the GMT format, with the genes' symbols.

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
        lines = []
        for name, genes in self.gene_lists(symbols=True).items():
            row = [_one_word(name), f"FDR_{self.settings.fdr:g}", *dict.fromkeys(genes)]
            lines.append("\t".join(map(as_field, row)) + "\n")
        return "".join(lines)

    def rename(self, names: Mapping[str, str] | Mapping[int, str]) -> Programs:
        """Give programs names of your own, in every table, plot and file.

        Parameters
        ----------
        names : dict
            The new name of some programs, each given by its name or by its number from 1.

        Returns
        -------
        Programs
            The same result under the new names. This one is not changed.

        Raises
        ------
        InputError
            If there is no such program, or a new name is empty or taken.
        """
        result = self.in_order()
        new = _new_names(result.names, names)
        changed: dict[str, Any] = {}
        for name, declared in _TABLES.items():
            table = vars(result).get(name)
            if table is not None and declared.wide:
                changed[name] = table.rename(columns=new)
            elif table is not None and "program" in table:
                changed[name] = table.assign(program=table["program"].map(new).astype(str))
        if self.encoder is not None:
            dimensions = tuple(new.get(name, name) for name in self.encoder.dimensions)
            changed["encoder"] = replace(self.encoder, dimensions=dimensions)
        return replace(self, **changed)

    def enrich(self, gene_sets: GeneSets) -> Programs:
        """Test gene sets against the programs' lists.

        Parameters
        ----------
        gene_sets : dict, path or list of paths
            Genes by the name of their set, or GMT files.

        Returns
        -------
        Programs
            The same result, with `enrichment` for these sets, and each program labelled by its best one.

        Raises
        ------
        InputError
            If too few genes of the sets are in the data.
        """
        sets, notes = match_sets(read_gene_sets(gene_sets), self.scaling.names)
        table = enrichment(self.weights().to_numpy(), self.names, self.in_order().genes, sets)
        summary = self.in_order().summary.assign(label=label_programs(table, self.names))
        kept = not_of_kind(self.notes, "gene sets")
        return replace(self, summary=summary, enrichment=table, notes=(*kept, *notes))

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
            title = titled(row.program, row.label)
            lines.append(f"  {title}: {row.top_genes} ({row.n_up} up, {row.n_down} down{recurs})")
        if len(self.activity):
            called = self.activity[self.activity["padj"] <= CALL_FDR]
            lines.append(f"{plural(len(called), 'difference')} in activity at an FDR of {CALL_FDR}.")
            for row in called.itertuples():
                # A joint test has no single difference.
                size = "differs" if np.isnan(row.difference) else f"{row.difference:+.3g}"
                where = f" in {row.cell_type}" if self.columns.cell_type else ""
                lines.append(f"  {row.program}{where}, {row.contrast}: {size} (padj {row.padj:.2g})")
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
            "obs_columns": self._add_scores(adata, key),
            **{name: storable(table) for name, table in tables.items() if len(table)},
        }

    def _add_scores(self, adata: ad.AnnData, key: str) -> np.ndarray:
        """Put the scores into `obs`, in place of an earlier result's, and give the columns' names."""
        earlier = adata.uns.get(key)
        stale = list(earlier.get("obs_columns", ())) if isinstance(earlier, Mapping) else []
        for column in adata.obs.columns.intersection(stale):
            del adata.obs[column]
        columns = distinct_keys(self.names)
        taken = {*adata.obs.columns, *adata.var_names}
        columns = [f"{key}_{name}" if key != self.KEY or name in taken else name for name in columns]
        for column, name in zip(columns, self.names, strict=True):
            adata.obs[column] = self.scores[name].to_numpy(np.float32)
        return np.array(columns, dtype=object)


def titled(program: str, label: str) -> str:
    """A program's name, with its label if it has one."""
    return f"{program} [{label}]" if label else program


def position_of(program: str | int, names: list[str]) -> int:
    """Of a program given by name, or by its number from 1."""
    if isinstance(program, int | np.integer) and 1 <= program <= len(names):
        return program - 1
    if program not in names:
        raise not_found(str(program), "a program of this result", names)
    return names.index(str(program))


def _new_names(old: list[str], wanted: Mapping[Any, str]) -> dict[str, str]:
    """Every program's name after renaming. They head columns beside others, and name the sets of a GMT."""
    if not isinstance(wanted, Mapping):
        raise InputError("Give the new names as a dict, as in {'program_1': 'interferon'}.")
    new = dict(zip(old, old, strict=True))
    for program, name in wanted.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"{name!r} cannot name a program. Give some text.")
        new[old[position_of(program, old)]] = name.strip()
    taken = {column for table in _TABLES.values() if table.wide for column in table.columns}
    for name in new.values():
        if _one_word(name) in taken:
            raise InputError(f"The name '{name}' is taken by another program or column. Choose another.")
        taken.add(_one_word(name))
    return new


def _one_word(name: str) -> str:
    """Some readers split a GMT at any space."""
    return re.sub(r"\s", "_", name)
