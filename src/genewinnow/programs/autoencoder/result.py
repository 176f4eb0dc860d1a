"""The result of `fit_autoencoder`, and what can be done with it."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.design import labels
from genewinnow.design.variables import standardise
from genewinnow.errors import InputError, listing, not_found, option, plural
from genewinnow.genes import GeneNames, gene_names, names_of, pair_genes
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.cells.annotated import from_anndata
from genewinnow.io.cells.contents import is_anndata
from genewinnow.io.drafts import whole_file
from genewinnow.io.sources import PathLike
from genewinnow.io.tables import write_table
from genewinnow.programs.autoencoder import opening
from genewinnow.programs.autoencoder import stability as stable
from genewinnow.programs.autoencoder.decoder import split_softmax
from genewinnow.programs.autoencoder.fit import Model, Problem, Quality, Trainer, encode, measure
from genewinnow.programs.autoencoder.opening import CovariateCoding
from genewinnow.programs.autoencoder.stability import Stability
from genewinnow.programs.autoencoder.weights import replaced
from genewinnow.programs.scoring import Transform, coverage, gene_rows, score_cells, score_table
from genewinnow.programs.settings import ProgramSettings
from genewinnow.programs.view import View, make_view
from genewinnow.results.base import Result, as_record, other_data, storable
from genewinnow.results.rows import GENE, NUMBER, SYMBOL, TEXT, Column, Table
from genewinnow.running.context import running
from genewinnow.running.threads import use_threads
from genewinnow.settings import require_choice, require_whole

if TYPE_CHECKING:
    import anndata as ad

_RUNS = {"iterations": 300, "subsamples": 100, "refits": 10, "donors": 10}
_MOST_R2_RISE = 0.05

_TABLES = {
    "scores": Table(
        "input cell",
        {
            "cell": Column(TEXT, "The cell's name"),
        },
        keys=("cell",),
        wide="For each dimension, the cell's score",
    ),
    "weights": Table(
        "gene of the model, from `weight_table()`",
        {
            "gene": GENE,
            "symbol": Column(TEXT, "Its symbol"),
            "gene_id": Column(TEXT, "Its Ensembl id"),
        },
        wide="For each dimension, the gene's weight",
    ),
    "top_genes": Table(
        "leading gene of a dimension, from `top_genes()`",
        {
            "program": Column(TEXT, "The dimension"),
            "gene": GENE,
            "symbol": SYMBOL,
            "weight": Column(NUMBER, "The encoder's weight"),
            "share": Column(NUMBER, "The gene's share of the dimension's variance"),
            "frequency": Column(NUMBER, "The share of runs that select the gene", optional=True),
            "sign_consistency": Column(NUMBER, "How often its sign agrees", optional=True),
            "sd": Column(NUMBER, "The standard deviation of its weight", optional=True),
        },
    ),
    "stable_genes": Table(
        "stable gene of a dimension, from `stable_genes()`",
        {
            "program": Column(TEXT, "The dimension"),
            "gene": GENE,
            "symbol": SYMBOL,
            "frequency": Column(NUMBER, "The share of runs that select the gene"),
            "weight": Column(NUMBER, "Its mean weight in those runs"),
            "sign_consistency": Column(NUMBER, "How often its sign agrees"),
            "sd": Column(NUMBER, "The standard deviation of its weight"),
        },
    ),
    "history": Table(
        "iteration of the training, in `model.history`",
        {
            "loss": Column(NUMBER, "The mean squared error"),
        },
        wide="With `trace`, the diagnostics of each iteration",
    ),
}


@dataclass(frozen=True, repr=False)
class Autoencoder(Result):
    """A fitted boosting autoencoder. Its genes have no error rate: `find_programs` gives lists that do.

    Attributes
    ----------
    model : Model
        The encoder's weights, the decoder and the history of the training.
    names : GeneNames
        The genes of the model's rows.
    dimensions : tuple of str
        The dimensions' names.
    scaling : Transform or None
        How counts are standardised. It is None if you scaled the input yourself.
    quality : Quality
        The variance explained, in all and by each dimension.
    stability : Stability or None
        What `stability_selection` found.
    notes : tuple of str
        What was assumed, left out or looks odd. Each has a `kind`.

    Notes
    -----
    `annotate` writes the scores into `obsm`, the weights, frequencies and stable genes into `varm`, and the
    settings and the history into `uns`.

    Examples
    --------
    >>> import genewinnow as gw
    >>> cells = gw.simulate.planted_programs(200, 300)
    >>> model = gw.fit_autoencoder(cells, 2, gw.AutoencoderSettings(iterations=4))
    >>> list(model.transform(cells).columns)
    ['cell', 'dimension_1', 'dimension_2']
    """

    COMMAND: ClassVar = "autoencoder"
    KEY: ClassVar = "autoencoder"
    TABLES: ClassVar = _TABLES

    model: Model
    names: GeneNames
    dimensions: tuple[str, ...]
    scaling: Transform | None
    quality: Quality
    coding: CovariateCoding | None = None
    mandatory: tuple[Ints, ...] = ()
    layer: str | None = None
    linear_ceiling: float | None = None
    coverage: Floats | None = None  # of the transferred programs
    stability: Stability | None = None
    scores: pd.DataFrame | None = None
    view: View | None = None
    annotations: dict[str, str] | None = None
    show: tuple[str, ...] = ()  # columns of the cell table that were named only to be shown

    def top_genes(self, n: int = 50) -> pd.DataFrame:
        """Get the largest weights of each dimension.

        Parameters
        ----------
        n : int
            How many positive weights to take, and how many negative ones.

        Returns
        -------
        pandas.DataFrame
            A row for each dimension and gene, largest first.
        """
        dimension, gene = np.nonzero(self.model.weights.T)
        table = gene_rows(self.dimensions, dimension, self.names, gene)
        table["weight"] = self.model.weights[gene, dimension]
        table["share"] = self.quality.gene_shares[gene, dimension]
        for name in ("frequency", "sign_consistency", "sd") if self.stability else ():
            table[name] = getattr(self.stability, name)[gene, dimension]
        table = table.iloc[np.lexsort((-table["weight"].abs(), dimension))]
        return table.groupby(["program", table["weight"] > 0]).head(n).reset_index(drop=True)

    def weights(self, split: bool = False) -> pd.DataFrame:
        """Get the encoder's weights.

        Parameters
        ----------
        split : bool
            Give the positive weights of each dimension's two groups.

        Returns
        -------
        pandas.DataFrame
            Genes by dimensions, or by groups.
        """
        weights = self.model.weights
        if split:
            weights = np.maximum(np.stack([weights, -weights], axis=2).reshape(len(weights), -1), 0)
        return pd.DataFrame(weights, pd.Index(self.names.names, name="gene"), self._columns(split))

    def _columns(self, split: bool) -> list[str]:
        return [name + side for name in self.dimensions for side in (("+", "-") if split else ("",))]

    @property
    def covariate_weights(self) -> pd.DataFrame:
        """What boosting gave the covariates. They are no part of the scores."""
        rows = self.coding.columns if self.coding and len(self.model.covariate_weights) else []
        return pd.DataFrame(self.model.covariate_weights, rows, list(self.dimensions))

    def transform(self, data: CellSource, *, layer: str | None = None, split: bool = False) -> pd.DataFrame:
        """Score any cells.

        Parameters
        ----------
        data : AnnData or path
            Cells, given as those of the fit were.
        layer : str, optional
            Where the counts are: a layer, 'X' or 'raw'.
        split : bool
            Give each cell's shares in the two groups of every dimension.

        Returns
        -------
        pandas.DataFrame
            `cell`, then a column for each dimension or group.

        Raises
        ------
        InputError
            If the data lack too many of the model's genes.
        """
        dimensions = list(self.dimensions)
        if self.scaling is not None:
            if layer is None and is_anndata(data) and self.layer in from_anndata(data).matrices:
                layer = self.layer
            with running(None), open_counts(data, layer=layer) as counts:
                table = score_cells(counts, self.scaling, self.model.weights, dimensions)
        else:
            with opening.open_values(data, layer or self.layer, True) as values:
                standardised, found = opening.standardise_as_fitted(values, self.names, None)
            coverage(self.model.weights, found, dimensions)
            table = score_table(values.obs.index, encode(standardised.x, self.model.weights), dimensions)
        if not split:
            return table
        return score_table(
            pd.Index(table["cell"]), split_softmax(table[dimensions].to_numpy()), self._columns(True)
        )

    def _problem(
        self, data: CellSource, most: int | None = ProgramSettings.fit_cells
    ) -> tuple[Problem, pd.DataFrame]:
        is_scaled = self.scaling is None
        with opening.open_values(data, self.layer, is_scaled) as counts:
            standardised, _ = opening.standardise_as_fitted(
                counts, self.names, self.scaling, None if is_scaled else most
            )
        table = counts.obs.iloc[standardised.cells]
        covariates = self.coding(table) if self.coding else None
        problem = Problem(standardised.x, len(self.dimensions), covariates, self.mandatory, self.model.prior)
        return problem, table

    def reconstruct(self, data: CellSource) -> pd.DataFrame:
        """Get the decoder's standardised values.

        Parameters
        ----------
        data : AnnData or path
            Cells, given as those of the fit were.

        Returns
        -------
        pandas.DataFrame
            A dense table of cells by the model's genes.

        Raises
        ------
        InputError
            If the data lack too many of the model's genes.
        """
        problem, table = self._problem(data, None)
        fed = problem.covariates_for("decoder", self.model.settings)
        return pd.DataFrame(
            self.model.decoder(encode(problem.x, self.model.weights), fed), table.index, self.names.names
        )

    def evaluate(self, data: CellSource) -> Quality:
        """Measure the model on other cells.

        Parameters
        ----------
        data : AnnData or path
            Cells, given as those of the fit were.

        Returns
        -------
        Quality
            The variance explained, in all and by each dimension.

        Raises
        ------
        InputError
            If the data lack too many of the model's genes.
        """
        problem, table = self._problem(data)
        return measure(
            problem, self.model, labels.columns(table, self.coding.levels) if self.coding else None
        )

    def coefficient_paths(self, data: CellSource) -> Floats:
        """Follow the weights through one more round of boosting.

        Parameters
        ----------
        data : AnnData or path
            Cells, given as those of the fit were.

        Returns
        -------
        numpy.ndarray
            Steps by genes by boosted dimensions.

        Raises
        ------
        InputError
            If every dimension is frozen.
        """
        trainer = Trainer(self._problem(data)[0], self.model, np.random.default_rng(0))
        paths = trainer.boost_to(trainer.targets()[0], paths=True)[1]
        if paths is None:
            raise InputError("Every dimension is frozen, so nothing is boosted. Add new dimensions.")
        return paths[:, : len(self.names.names)]

    def stability_selection(
        self,
        data: CellSource,
        by: Literal["iterations", "subsamples", "refits", "donors"] = "iterations",
        *,
        runs: int | None = None,
        threshold: float = 0.5,
        donor: str | None = None,
        fresh_moments: bool = True,
        seed: int = 0,
    ) -> Autoencoder:
        """Count how often each gene is selected over many runs.

        Parameters
        ----------
        data : AnnData or path
            Cells, given as those of the fit were.
        by : {'iterations', 'subsamples', 'refits', 'donors'}
            What a run is: a further iteration, boosting on half of the cells, a new fit, or a new fit on
            half of the donors.
        runs : int, optional
            How many. By default there are 300 iterations, 100 subsamples or 10 new fits.
        threshold : float
            The share of runs in which a stable gene is selected.
        donor : str, optional
            The column of donors, for `by='donors'`.
        fresh_moments : bool
            Start the decoder's optimiser anew before further iterations.
        seed : int
            The seed of all random choices.

        Returns
        -------
        Autoencoder
            The same model, with `stability`.

        Raises
        ------
        InputError
            If `by='donors'` has no column with two or more donors.
        """
        require_choice("by", by, _RUNS)
        runs = _RUNS[by] if runs is None else runs
        require_whole("runs", runs, 2, 10_000)
        rng = np.random.default_rng(seed)
        model = self.model
        with use_threads(None):
            problem, table = self._problem(data)
            cells = np.arange(len(table))
            if by == "iterations":
                encoders = stable.further_iterations(problem, model, runs, rng, fresh_moments)
            elif by == "subsamples":
                encoders = stable.subsamples(problem, model, stable.halves(cells, runs, rng), rng)
            elif by == "refits":
                encoders = stable.refits(problem, model, [cells] * runs, rng)
            else:
                encoders = stable.refits(problem, model, stable.halves(_donors(table, donor), runs, rng), rng)
            found = stable.tally(encoders, model.weights, threshold, model.prior, match=by != "subsamples")
        if found.match_quality < stable.GOOD_MATCH:
            quality = f"Dimensions match at {found.match_quality:.2f} between runs"
            warnings.warn(f"{quality}. Read stability.flat_union, not each dimension's genes.", stacklevel=2)
        return replace(self, stability=found)

    def _runs(self) -> Stability:
        if self.stability is None:
            raise InputError("There is no stable encoder or gene yet. Call stability_selection first.")
        return self.stability

    def with_threshold(self, threshold: float) -> Autoencoder:
        """Read the runs of `stability_selection` at another threshold, without running them again.

        Parameters
        ----------
        threshold : float
            The share of runs in which a stable gene is selected. A higher one keeps fewer, surer genes.

        Returns
        -------
        Autoencoder
            The same model and encoder, with other stable genes.

        Raises
        ------
        InputError
            If `stability_selection` has not been run.

        Examples
        --------
        >>> cells = gw.simulate.planted_programs(200, 300)
        >>> model = gw.fit_autoencoder(cells, 2, gw.AutoencoderSettings(iterations=4), start="pca")
        >>> model = model.stability_selection(cells, "subsamples", runs=10)
        >>> len(model.with_threshold(0.9).stable_genes()) < len(model.stable_genes())
        True
        """
        return replace(self, stability=self._runs().with_threshold(threshold))

    def stable_genes(self) -> pd.DataFrame:
        """Get each dimension's stable genes, whether or not the single fit selected them.

        Returns
        -------
        pandas.DataFrame
            A row for each dimension and gene, most frequent first.

        Raises
        ------
        InputError
            If `stability_selection` has not been run.
        """
        runs = self._runs()
        dimension, gene = np.nonzero(runs.stable_support.T)
        table = gene_rows(self.dimensions, dimension, self.names, gene)
        table["frequency"] = runs.frequency[gene, dimension]
        table["weight"] = runs.stable_encoder()[gene, dimension].astype(float)
        table["sign_consistency"] = runs.sign_consistency[gene, dimension]
        table["sd"] = runs.sd[gene, dimension]
        order = np.lexsort((-table["weight"].abs(), -table["frequency"], dimension))
        return table.iloc[order].reset_index(drop=True)

    def with_stable_encoder(self, data: CellSource, *, keep_prior: bool = True) -> Autoencoder:
        """Put the stable encoder before the same decoder.

        Parameters
        ----------
        data : AnnData or path
            Cells, given as those of the fit were.
        keep_prior : bool
            Keep transferred programs whole. Otherwise they keep only the genes that the runs selected, and
            a frozen program has none.

        Returns
        -------
        Autoencoder
            A new model, with the scores of these cells.

        Raises
        ------
        InputError
            If `stability_selection` has not been run.
        """
        runs = self._runs()
        return self._with_weights(runs.stable_encoder(keep_prior), runs.prior if keep_prior else None, data)

    def with_encoder(self, weights: Any, data: CellSource, *, keep_prior: bool = True) -> Autoencoder:
        """Put any weights before the same decoder.

        Parameters
        ----------
        weights : DataFrame, path, AnnData or ndarray
            A table, a file or an annotated AnnData, whose genes are matched by id or symbol. Columns that are
            named after dimensions replace those; under other names there must be one for each dimension.
            An array is laid out as `weights()` is.
        data : AnnData or path
            Cells, given as those of the fit were.
        keep_prior : bool
            Leave transferred programs as they are. Otherwise they are replaced too, and the model forgets
            its prior.

        Returns
        -------
        Autoencoder
            A new model, with the scores of these cells. It has no `stability`, which was the old encoder's.

        Raises
        ------
        InputError
            If the weights do not fit the model's genes or dimensions.

        Examples
        --------
        >>> cells = gw.simulate.planted_programs(200, 300)
        >>> model = gw.fit_autoencoder(cells, 2, gw.AutoencoderSettings(iterations=4))
        >>> upward = model.with_encoder(model.weights().clip(lower=0), cells)
        >>> float(upward.weights().min(axis=None))
        0.0
        """
        current = self.model.weights
        values, notes = replaced(weights, current, self.names, self.dimensions)
        prior = self.model.prior if keep_prior else None
        kept = slice(0 if prior is None else prior.shape[1])
        if not np.allclose(values[:, kept], current[:, kept], rtol=1e-4):
            notes.append("The transferred programs were left as they are. Pass keep_prior=False to set them.")
            warnings.warn(notes[-1], stacklevel=2)
        values[:, kept] = current[:, kept]
        return replace(self, stability=None, notes=(*self.notes, *notes))._with_weights(values, prior, data)

    def _with_weights(self, weights: Floats, prior: Floats | None, data: CellSource) -> Autoencoder:
        """The model with another encoder, measured and shown on these cells."""
        new = replace(self, model=replace(self.model, weights=weights, prior=prior))
        quality = new.evaluate(data)
        notes = []
        if (
            self.coding
            and quality.covariate_r2.max() > self.evaluate(data).covariate_r2.max() + _MOST_R2_RISE
        ):
            notes.append("The new encoder follows the covariates more than the fitted one.")
        if len(empty := np.array(self.dimensions)[~weights.any(axis=0)]):
            notes.append(f"The new encoder has no gene in {listing(empty)}, where all scores are 0.")
        for note in notes:
            warnings.warn(note, stacklevel=3)
        scores = new.transform(data, layer=self.layer)
        view = None if self.view is None else new._view_of(data, scores[list(self.dimensions)].to_numpy())
        return replace(new, quality=quality, scores=scores, view=view, notes=(*self.notes, *notes))

    def _view_of(self, data: CellSource, scores: Floats) -> View:
        """A view knows genes by their places in the input of the fit, whatever their places in `data`."""
        is_scaled = self.scaling is None
        with opening.open_values(data, self.layer, is_scaled) as counts:
            row = pair_genes(names_of(counts), self.names).found
            weights = self.model.weights[row] * (row >= 0)[:, None]
            wanted = (*self.show, *(self.coding.levels if self.coding else ()))
            named = [name for name in wanted if labels.own_name(counts.obs, name) in counts.obs]
            view = make_view(
                counts, scores, weights, counts.maps(), named, self.model.settings.seed, is_scaled
            )
        genes = row[view.genes]
        return replace(view, genes=genes if self.scaling is None else self.scaling.genes[genes])

    def with_annotations(self, annotations: Mapping[str, str]) -> Autoencoder:
        """Describe dimensions, for the report, the AnnData and the saved model.

        Parameters
        ----------
        annotations : dict of str to str
            A text for some of the dimensions.

        Returns
        -------
        Autoencoder
            The same model, with these texts added.

        Raises
        ------
        InputError
            If a name is not a dimension.
        """
        if unknown := [name for name in annotations if name not in self.dimensions]:
            raise not_found(str(unknown[0]), "a dimension", self.dimensions)
        return replace(
            self, annotations=(self.annotations or {}) | {k: str(v) for k, v in annotations.items()}
        )

    def weight_table(self) -> pd.DataFrame:
        """Get the weights with every name of their genes.

        Returns
        -------
        pandas.DataFrame
            `gene`, `symbol` and `gene_id`, then a column for each dimension.
        """
        named = pd.DataFrame(
            {"gene": self.names.names, "symbol": self.names.symbols, "gene_id": self.names.ids}
        )
        return named.join(self.weights().reset_index(drop=True))

    def write_weights(self, path: PathLike) -> None:
        """Write `weight_table` to a file.

        Parameters
        ----------
        path : str or path
            A .parquet file also holds the settings. Any other is tab-separated text.

        Raises
        ------
        InputError
            If the file cannot be written, or Parquet is asked for without pyarrow.
        """
        table = self.weight_table()
        table.attrs = as_record(self.model.settings)
        try:
            with whole_file(Path(path)) as draft:
                if draft.suffix == ".parquet":
                    table.to_parquet(draft)
                else:
                    write_table(table, draft)
        except ImportError as error:
            raise InputError("Parquet needs pyarrow. Install it, or write a .tsv file.") from error

    def _summary(self) -> list[str]:
        size = plural(len(self.dimensions), "dimension")
        used = plural(int(self.model.weights.any(axis=1).sum()), "gene")
        ceiling = self.linear_ceiling
        beside = "" if ceiling is None else f", where as many principal components explain {ceiling:.1%}"
        return [
            f"{size} on {used} explain {self.quality.explained:.1%} of the variance{beside}.",
            *self.notes,
        ]

    def _record(self) -> dict[str, Any]:
        return {"settings": as_record(self.model.settings)}

    def _table(self, name: str) -> pd.DataFrame | None:
        if name == "weights":
            return self.weight_table()
        if name == "top_genes":
            return self.top_genes()
        if name == "stable_genes":
            return self.stable_genes() if self.stability else None
        return self.model.history if name == "history" else self.scores

    def _to_share(self) -> Self:
        if self.view is None:
            return self
        covariates = self.coding.levels if self.coding else ()
        return replace(self, view=self.view.only((*self.show, *covariates)))

    def _write_report(self, path: Path) -> None:
        from genewinnow.programs.page import write_report

        if self.view is not None:
            write_report(self, path)

    def _annotate(self, adata: ad.AnnData, key: str) -> None:
        is_fitted = self.scores is not None and list(adata.obs_names) == self.scores["cell"].tolist()
        table = self.scores if is_fitted and self.scores is not None else self.transform(adata)
        scores = table[list(self.dimensions)].to_numpy()
        found = pair_genes(gene_names(adata.var), self.scaling.names if self.scaling else self.names).found
        found = pd.Index(self.scaling.genes).get_indexer(found) if self.scaling else found
        if (found < 0).all():
            raise other_data()
        adata.obsm[f"X_{key}"] = scores
        by_gene: dict[str, np.ndarray] = {"weight": self.model.weights}
        if self.model.prior is not None:  # transferred and new dimensions differ widely in scale
            adata.obsm[f"X_{key}_scaled"] = scaled = scores.copy()
            scaled[~np.isnan(scores[:, 0])] = standardise(scores[~np.isnan(scores[:, 0])])
        if self.model.settings.split_softmax:
            adata.obsm[f"X_{key}_split"] = split_softmax(scores)
            by_gene["split_weight"] = self.weights(split=True).to_numpy()
        if self.stability is not None:
            by_gene["frequency"] = self.stability.frequency
            by_gene["stable"] = self.stability.stable_support
        for name, values in by_gene.items():
            adata.varm[f"{key}_{name}"] = values[found] * (found >= 0)[:, None]
        adata.uns[key] = {
            "settings": json.dumps(as_record(self.model.settings)),
            "history": storable(self.model.history),
            "variance_explained": self.quality.explained,
            "annotations": dict(self.annotations or {}),
        }


def _donors(table: pd.DataFrame, column: str | None) -> Ints:
    if column is None:
        raise InputError(f"Stability across donors needs their column. Name it with {option('donor')}.")
    donor = labels.as_identifiers(labels.column(table, column, "donor"))
    if len(donor.categories) < 2 or pd.isna(donor).any():
        raise InputError(
            f"Column '{column}' must name a donor for every cell, and two or more in all. Check it."
        )
    return donor.codes.astype(int)
