"""The result of `differential_expression`, and what can be done with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.de import export, migrations, schema
from genewinnow.de.cohort import Cohort
from genewinnow.de.denoise import Denoised, Units, denoise
from genewinnow.de.embedding import Embedding
from genewinnow.de.export import Ranking
from genewinnow.de.posterior import DonorPosterior
from genewinnow.de.settings import Settings
from genewinnow.design.contrasts import Columns
from genewinnow.design.question import Question
from genewinnow.errors import InputError, listing, not_found
from genewinnow.genes import GeneNames, GeneSet, find_genes
from genewinnow.io.cells import CellSource
from genewinnow.io.drafts import whole_file, writing
from genewinnow.io.gene_sets import GeneSets
from genewinnow.io.gsea import write_ranks
from genewinnow.io.sources import PathLike
from genewinnow.io.tables import write_table
from genewinnow.options import as_tuple
from genewinnow.proportions.result import Proportions
from genewinnow.results.base import (
    Result,
    as_record,
    safe_key,
)
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running
from genewinnow.status import TESTED, USED

if TYPE_CHECKING:
    import anndata as ad


@dataclass(frozen=True)
class PseudobulkTable:
    """Pseudobulk `counts`, rows × input genes, with their design. `group` is each cell's row."""

    genes: tuple[str, ...]
    is_gene: Mask
    rows: pd.DataFrame
    counts: Floats
    group: Ints
    columns: Columns
    paired: bool
    matrix_name: str
    cell_names: str  # a digest
    fingerprint: str
    notes: tuple[str, ...]
    names: GeneNames
    unlisted: tuple[int, ...] = ()
    covariates: pd.DataFrame | None = None  # of each row, for the sample sheet


@dataclass(frozen=True)
class CellType:
    """All that is kept of a cell type to test it again, and the `reason` if it was not tested."""

    name: str
    reason: str = ""
    cohort: Cohort | None = None
    embedding: Embedding | None = None
    posterior: DonorPosterior | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tables:
    """The tables of all cell types. `schema.py` declares their columns."""

    genes: pd.DataFrame
    summary: pd.DataFrame
    donors: pd.DataFrame
    shuffles: pd.DataFrame
    power: pd.DataFrame
    enrichment: pd.DataFrame


@dataclass(frozen=True, repr=False)
class DEResult(Result, Tables):
    """The genes that differ between conditions, with the checks and the fitted models.

    Attributes
    ----------
    calls : pandas.DataFrame
        The called rows of `genes`, most significant first.
    question : Question
        The roles of the columns, and the contrasts.
    settings : Settings
        The method and its options.
    census : PseudobulkTable
        The pseudobulk counts and the design.
    cell_types : tuple of CellType
        Each type's fit, or the reason why it has none.
    gene_sets : dict of str to array
        Each set's positions among the input genes.
    set_weights : dict of str to array
        The weights of those genes, for the sets that have any other than 1.
    proportions : Proportions or None
        With `cell_type`, the types that became more or less common. A retest keeps its contrasts.
    notes : tuple of str
        What was assumed, left out or looks odd. Each has a `kind`.

    Notes
    -----
    `annotate` writes `log2fc`, `log2fc_se`, `pvalue`, `padj` and `padj_shared` into `var`, and a fit to most
    of the cells into `obsm` and `varm`. Into `uns` go the summary, `genes`, and the rankings that scanpy
    reads with ``key="de"``. Their groups are in ``obs["de_group"]``.

    Examples
    --------
    >>> import genewinnow as gw
    >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
    >>> result = gw.differential_expression(
    ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
    ... )
    >>> result.genes["contrast"].iloc[0]
    'case vs control'
    >>> result.annotate(cells)
    >>> "de_log2fc" in cells.var
    True
    """

    COMMAND: ClassVar = "de"
    KEY: ClassVar = "de"
    TABLES: ClassVar = schema.TABLES
    MIGRATIONS: ClassVar = migrations.MIGRATIONS

    question: Question
    settings: Settings
    census: PseudobulkTable
    cell_types: tuple[CellType, ...]
    gene_sets: dict[str, Ints]
    set_weights: dict[str, Floats] = field(default_factory=dict)
    proportions: Proportions | None = None
    across_types: pd.DataFrame = field(
        default_factory=lambda: schema.TABLES["across_types"].conform([]), kw_only=True
    )

    def _original(self, name: str) -> pd.DataFrame:
        if name != "genes":
            return super()._original(name)
        tests = self._original("summary")[["cell_type", "contrast"]]
        n_genes = len(self.census.genes)
        keys = tests.iloc[np.repeat(np.arange(len(tests)), n_genes)]
        return keys.assign(gene_index=np.tile(np.arange(n_genes), len(tests)))

    @property
    def has_cells(self) -> bool:
        """Whether the numbers of cells are known, as they are not for summed rows without `n_cells`."""
        return bool(self.census.rows["n_cells"].notna().all())

    @property
    def unit(self) -> str:
        """What the test takes as a replicate: a 'donor', or a 'batch' where batches are a random effect."""
        return "batch" if self.census.columns.random else "donor"

    @property
    def calls(self) -> pd.DataFrame:
        """The genes called at the chosen FDR, most significant first."""
        genes = self.in_order(whole=False).genes
        calls = genes[genes["padj"] <= self.settings.fdr]
        return calls.iloc[np.argsort(-schema.log10pvalues(calls), kind="stable")]

    def cell_type(self, name: str | None = None) -> CellType:
        """Get the fit of a tested cell type.

        Parameters
        ----------
        name : str, optional
            The cell type. It may be left out if only one was tested.

        Returns
        -------
        CellType
            Its cohort and its fitted model.

        Raises
        ------
        InputError
            If that type was not tested, or several were and none is named.
        """
        tested = {entry.name: entry for entry in self.cell_types if not entry.reason}
        if name is None and len(tested) > 1:
            raise InputError(f"Say which cell type with cell_type=: {listing(tested, 30)}.")
        if name is not None and name not in tested:
            raise not_found(name, "a tested cell type", tested)
        return tested[name if name is not None else next(iter(tested))]

    def tested_genes(self, cell_type: str | None = None, contrast: str | None = None) -> pd.DataFrame:
        """Get the tested rows of `genes` for one test.

        Parameters
        ----------
        cell_type : str, optional
            The cell type. It may be left out if only one was tested.
        contrast : str, optional
            The contrast. By default it is the first that was tested.

        Returns
        -------
        pandas.DataFrame
            The rows, in the order of the input genes.

        Raises
        ------
        InputError
            If there is no such test.

        Examples
        --------
        >>> import genewinnow as gw
        >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
        >>> result = gw.differential_expression(
        ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
        ... )
        >>> set(result.tested_genes()["status"])
        {'tested'}
        """
        result = self.in_order()
        name = result.cell_type(cell_type).name
        tested = result.summary[(result.summary["cell_type"] == name) & (result.summary["status"] == TESTED)]
        contrasts = list(tested["contrast"])
        if contrast is not None and contrast not in contrasts:
            raise not_found(contrast, f"a tested contrast of '{name}'", contrasts)
        genes = result.all_genes(name, contrast or contrasts[0])
        return genes[genes["status"] == TESTED]

    def all_genes(self, cell_type: str, contrast: str) -> pd.DataFrame:
        """Get the rows of `genes` for one test, whether or not the genes were tested.

        Parameters
        ----------
        cell_type : str
            The cell type, as in `summary`.
        contrast : str
            The contrast, as in `summary`.

        Returns
        -------
        pandas.DataFrame
            A row for each input gene, in their order.

        Raises
        ------
        InputError
            If there is no such test.
        """
        result = self.in_order()
        tests = list(zip(result.summary["cell_type"], result.summary["contrast"], strict=True))
        if (cell_type, contrast) not in tests:
            raise InputError(f"There is no test of '{contrast}' in '{cell_type}'. See the table `summary`.")
        # In order, `genes` holds one run of all input genes for each row of `summary`.
        start = tests.index((cell_type, contrast)) * len(self.census.genes)
        return result.genes.iloc[start : start + len(self.census.genes)]

    def gene_positions(self, names: list[str]) -> Ints:
        """Find genes in the input.

        Parameters
        ----------
        names : list of str
            The genes' names, symbols or Ensembl ids.

        Returns
        -------
        numpy.ndarray
            The position of the first gene with each name.

        Raises
        ------
        InputError
            If no gene has one of the names.
        """
        return find_genes(names, self.census.names)

    def donor_counts(self) -> pd.DataFrame:
        """Get the pseudobulk counts, for use in other tools.

        Returns
        -------
        pandas.DataFrame
            Genes by the `id` of each row of `donors`.

        Raises
        ------
        InputError
            If a table has lost rows in place.

        Examples
        --------
        >>> import genewinnow as gw
        >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
        >>> result = gw.differential_expression(
        ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
        ... )
        >>> result.donor_counts().shape
        (100, 8)
        """
        counts = self.census.counts.T
        whole = counts.astype(np.int64)
        values = whole if np.array_equal(whole, counts) else counts
        ids = self.in_order().donors["id"].to_list()
        return pd.DataFrame(values, pd.Index(self.census.genes, name="gene"), ids)

    def sample_sheet(self) -> pd.DataFrame:
        """Get the labels and covariates of the columns of `donor_counts`, for edgeR or DESeq2.

        Returns
        -------
        pandas.DataFrame
            A row for each column of `donor_counts`, in their order: its labels, `status`, `n_cells` and
            `effective_count`, and then the run's covariates and batches. A number that varies among a
            sample's cells gives its mean, and such a label the share of cells at each level but the first.

        Raises
        ------
        InputError
            If a table has lost rows in place.

        Examples
        --------
        >>> import genewinnow as gw
        >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
        >>> result = gw.differential_expression(
        ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
        ... )
        >>> list(result.sample_sheet().index) == list(result.donor_counts().columns)
        True
        """
        return export.sample_sheet(self.in_order())

    def to_decoupler(
        self,
        by: Ranking = "statistic",
        *,
        cell_type: str | Sequence[str] | None = None,
        contrast: str | None = None,
    ) -> pd.DataFrame:
        """Get the matrix of tests by genes that decoupler's methods take.

        It has no missing values, so it holds the genes that were tested in every row. Choose one
        `cell_type` to get all of that type's genes.

        Parameters
        ----------
        by : {'statistic', 'log2fc', 'log2fc_shrunk'}
            The column of `genes` that fills the matrix.
        cell_type : str or list of str, optional
            The cell types. By default these are all that were tested.
        contrast : str, optional
            The contrast. By default each has its rows, but for a joint test, which has no direction.

        Returns
        -------
        pandas.DataFrame
            A row for each test, and a column for each symbol. Of genes that share a symbol, the one with
            most counts stands for it.

        Raises
        ------
        InputError
            If there is no such test, or the tests share no gene.

        Examples
        --------
        >>> import genewinnow as gw
        >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
        >>> result = gw.differential_expression(
        ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
        ... )
        >>> list(result.to_decoupler().index)
        ['case vs control']
        """
        return export.gene_matrix(self.in_order(), by, cell_type, contrast)

    def write_rnk(self, folder: PathLike, by: Ranking = "statistic") -> list[Path]:
        """Write each test's genes, from most up to most down, as a `.rnk` file for GSEA or fgsea.

        Parameters
        ----------
        folder : str or path
            Where the files go. Each is named after its cell type and contrast, and replaces one of that name.
        by : {'statistic', 'log2fc', 'log2fc_shrunk'}
            The column of `genes` that ranks them.

        Returns
        -------
        list of path
            The files. Each has the symbols of the tested genes, once each. A joint test has no file.

        Raises
        ------
        InputError
            If there are only joint tests, or the folder cannot be written.

        Examples
        --------
        >>> import tempfile
        >>> import genewinnow as gw
        >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
        >>> result = gw.differential_expression(
        ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
        ... )
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     [path.name for path in result.write_rnk(folder)]
        ['all_case_vs_control.rnk']
        """
        files = {Path(folder) / name: table for name, table in export.rank_files(self.in_order(), by).items()}
        with writing(Path(folder)):
            Path(folder).mkdir(parents=True, exist_ok=True)
        for path, table in files.items():
            with whole_file(path) as draft:
                write_ranks(table, draft)
        return list(files)

    def annotate(self, adata: ad.AnnData, key: str | None = None, *, embeddings: bool = False) -> None:
        """Write the result into an AnnData. The notes of `DEResult` say what goes where.

        Parameters
        ----------
        adata : anndata.AnnData
            The data that were analysed.
        key : str, optional
            What the new entries are named after. By default it is 'de'.
        embeddings : bool
            Also add each fit that holds no more than half of the cells, as that of a cell type often does.
            Its rows in `obsm` are NaN for the other cells.

        Raises
        ------
        InputError
            If the AnnData has other cells or genes, or a table has lost rows in place.
        """
        from genewinnow.de.annotate import annotate  # which imports this module

        annotate(self.in_order(), adata, safe_key(self.KEY if key is None else key), embeddings)

    def set_scores(
        self, gene_sets: str | Sequence[str], *, cell_type: str | None = None, contrast: str | None = None
    ) -> pd.DataFrame:
        """Get each donor's score for some gene sets: the level of their genes, relative to like genes.

        Parameters
        ----------
        gene_sets : str or list of str
            The names of sets in `enrichment`.
        cell_type : str, optional
            The cell type. It may be left out if only one was tested.
        contrast : str, optional
            The contrast whose precisions weight the genes. By default it is the first that was tested.

        Returns
        -------
        pandas.DataFrame
            A row for each used row of `donors`, by its `id`, `donor` and `condition`, and a column for each
            set. Scores are in log2, have a mean of zero, and are not adjusted for covariates.

        Raises
        ------
        InputError
            If there is no such set or test.

        Examples
        --------
        >>> import genewinnow as gw
        >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
        >>> result = gw.differential_expression(
        ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
        ... )
        >>> result.retest(gene_sets={"first": cells.var_names[:20]}).set_scores("first").shape
        (8, 1)
        """
        from genewinnow.de.pathway_scores import require_sets, sample_scores  # which imports this module

        result = self.in_order()
        names = as_tuple(gene_sets)
        require_sets(result, names)
        test = result.tested_genes(cell_type, contrast).iloc[0]
        [scores] = sample_scores(result, test["cell_type"], {test["contrast"]: names}).values()
        labels = result.donors.loc[scores.index, ["id", "donor", "condition"]]
        return scores.set_axis(pd.MultiIndex.from_frame(labels))

    def plan(
        self, donors: int | Sequence[int] = (10, 20), cells: int | Sequence[int] | None = None
    ) -> pd.DataFrame:
        """Forecast what a study of another size would find, from this one's variances and effects.

        Parameters
        ----------
        donors : int or list of int
            Donors in each arm: pairs in a paired design, and donors in all under a numeric condition.
        cells : int or list of int, optional
            Cells in each sample, of all types together. By default as many as now.

        Returns
        -------
        pandas.DataFrame
            A row for each cell type, contrast and size: `expected_calls` between `ci_low` and `ci_high`,
            `detectable_log2fc`, `calls_with_double_cells`, and a `status` that says why any has no plan.

        Raises
        ------
        InputError
            If a size is no whole number, or `cells` is given and the numbers of cells are not known.

        Examples
        --------
        >>> import genewinnow as gw
        >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
        >>> result = gw.differential_expression(
        ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
        ... )
        >>> result.plan(donors=[10, 20])["donors"].tolist()
        [10, 20]
        """
        from genewinnow.de.plan import plan_study  # which imports this module

        return plan_study(self, donors, cells)

    def denoise(
        self,
        data: CellSource,
        genes: str | Sequence[str],
        *,
        units: Units = "cp10k",
        metadata: pd.DataFrame | PathLike | None = None,
    ) -> Denoised:
        """Get each cell's denoised expression of some genes, and its variance.

        The values weigh a cell's own count against the fit, which knows the condition. So use them for
        figures, and never for a test.

        Parameters
        ----------
        data : AnnData or path
            The counts that were analysed.
        genes : str or list of str
            The genes' names, symbols or Ensembl ids.
        units : {'cp10k', 'counts', 'relative'}
            Counts per 10,000; the counts expected at the cell's own depth; or eSVD2's posterior, which is
            free of depth and covariates, and relative to the gene's baseline in the cell's own type.
        metadata : DataFrame or path, optional
            Needed if such a table chose the cells among the barcodes of `data`.

        Returns
        -------
        Denoised
            Its `mean` and `variance` are tables of cells by genes, and `status` says why any value is
            missing. Its `annotate` writes them into an AnnData as layers.

        Raises
        ------
        InputError
            If there is no fit to single cells or of these genes, `data` is not what was analysed, or over
            100 million values are asked for.

        Examples
        --------
        >>> import genewinnow as gw
        >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
        >>> result = gw.differential_expression(
        ...     cells, donor="donor", condition="condition", control="control"
        ... )
        >>> denoised = result.denoise(cells, result.genes.nlargest(3, "mean_count")["gene"])
        >>> denoised.mean.shape[1]
        3
        >>> denoised.annotate(cells)
        >>> "denoised" in cells.layers
        True
        """
        return denoise(self, data, genes, units=units, metadata=metadata)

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
        """Test again without refitting. What is left out stays as it was.

        Parameters
        ----------
        data : AnnData or path, optional
            The counts that were analysed. Only a new `cap` under the published method needs them.
        fdr : float, optional
            The false discovery rate of the calls.
        contrast : str or list of str, optional
            What to test, as in 'high - low'.
        min_log2fc : float, optional
            Test against this fold change in place of zero.
        cap : float, optional
            The largest Gamma rate, in median libraries. It moves only the published test.
        gene_sets : dict, path or list of paths, optional
            Sets to test in place of the earlier ones.
        metadata : DataFrame or path, optional
            Needed with `data` if such a table chose the cells among its barcodes.
        threads : int, optional
            Threads to use. By default these are all cores, up to 16.
        scheduler : str or distributed.Client, optional
            A Dask cluster to run on, or 'local' to start one.
        quiet : bool
            Show no progress.

        Returns
        -------
        DEResult
            A new result. This one is unchanged.

        Raises
        ------
        InputError
            If a contrast cannot be tested, or `data` is needed and is missing or differs.

        Examples
        --------
        >>> import genewinnow as gw
        >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
        >>> result = gw.differential_expression(
        ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
        ... )
        >>> result.retest(fdr=0.1).settings.fdr
        0.1
        """
        from genewinnow.de.retest import retest  # which imports this module

        changes: dict[str, Any] = {"fdr": fdr, "contrast": contrast, "min_log2fc": min_log2fc, "cap": cap}
        with running(threads, scheduler, quiet):
            return retest(self, data, gene_sets=gene_sets, metadata=metadata, **changes)

    def save(
        self,
        folder: PathLike,
        *,
        overwrite: bool = False,
        report: bool = True,
        counts: bool = False,
        ranks: bool = False,
        mask_donors: bool = False,
    ) -> None:
        """Write a result folder, whole or not at all. `genewinnow.load` opens it.

        Parameters
        ----------
        folder : str or path
            Where the tables, `run.json`, the model and the report go.
        overwrite : bool
            Replace an older result there. Other files are never replaced.
        report : bool
            Write `report.html`.
        counts : bool
            Also write the pseudobulk counts, as `donor_counts.tsv`, and their `sample_sheet.tsv`.
        ranks : bool
            Also write the files of `write_rnk`.
        mask_donors : bool
            Give donors, samples and cells numbers in place of their names, in all that is written. The key
            goes beside the folder, into `<folder>.key.tsv`. The result in memory keeps its names.

        Raises
        ------
        InputError
            If the folder is taken or cannot be written, or a table has lost rows in place.
        """
        result = self._as_saved(Path(folder), overwrite, mask_donors)
        more = export.rank_files(result) if ranks and len(export.signed_tests(result)) else {}
        if counts:
            more["donor_counts.tsv"] = result.donor_counts().reset_index()
            more["sample_sheet.tsv"] = result.sample_sheet().reset_index()
        result._save(Path(folder), overwrite, report, **more)

    def _after_masking(self) -> DEResult:
        return replace(self, donors=self.donors.assign(id=pseudobulk_ids(self.donors)))

    def _summary(self) -> list[str]:
        from genewinnow.de.summary import summary_lines

        return summary_lines(self)

    def _record(self) -> dict[str, Any]:
        rows = self.donors.loc[self.donors["status"] != USED]
        tests = self.summary.loc[self.summary["status"] != TESTED]
        return {
            "settings": as_record(self.question, self.settings),
            "input": {
                "fingerprint": self.census.fingerprint,
                "counts": self.census.matrix_name,
                f"n_{self.question.noun}s": len(self.census.group),
                "n_genes": len(self.census.genes),
            },
            "paired": self.census.paired,
            "dropped": {
                "donors": rows[["cell_type", "donor", "condition", "sample", "status"]].to_dict("records"),
                "tests": tests[["cell_type", "contrast", "status"]].to_dict("records"),
            },
        }

    def _write_files(self, folder: Path) -> None:
        super()._write_files(folder)
        if self.proportions is not None:
            write_table(self.proportions.types, folder / "proportions.tsv")
            write_table(self.proportions.samples, folder / "shares.tsv")

    def _write_report(self, path: Path) -> None:
        from genewinnow.de.page import write_report

        write_report(self, path)

    def _leading_rows(self) -> tuple[str, pd.DataFrame]:
        columns = ["symbol", "cell_type", "contrast", "log2fc", "ci_low", "ci_high", "padj"]
        return "calls", self.calls[columns]


def pseudobulk_ids(donors: pd.DataFrame) -> pd.Series:
    """A distinct name for each row of the table `donors`."""
    labels = zip(
        *(donors[name].to_list() for name in ("cell_type", "donor", "condition", "sample")), strict=True
    )
    seen: Counter[str] = Counter()
    ids = []
    for name in ("|".join(filter(None, row)) for row in labels):
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name}|{seen[name]}")
    return pd.Series(ids)


def stored_set(result: DEResult, name: str) -> GeneSet:
    """One of a result's sets, with its weights."""
    genes = result.gene_sets[name]
    return GeneSet(genes, result.set_weights.get(name, np.ones(len(genes))))
