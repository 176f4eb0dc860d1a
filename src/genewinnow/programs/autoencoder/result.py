"""The result of `fit_autoencoder`, and what can be done with it."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.design import labels
from genewinnow.design.variables import standardise
from genewinnow.errors import InputError, not_found, plural
from genewinnow.genes import gene_names, pair_genes
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.cells.annotated import from_anndata
from genewinnow.io.cells.contents import is_anndata
from genewinnow.io.drafts import whole_file
from genewinnow.io.sources import PathLike
from genewinnow.io.tables import write_table
from genewinnow.programs.autoencoder import opening as inputs
from genewinnow.programs.autoencoder import stability as stable
from genewinnow.programs.autoencoder.decoder import split_softmax
from genewinnow.programs.autoencoder.fit import Problem, Trainer, encode
from genewinnow.programs.autoencoder.readouts import Fitted, Quality, measure
from genewinnow.programs.projection import (
    coverage,
    score_table,
)
from genewinnow.programs.scoring import score_cells
from genewinnow.programs.settings import ProgramSettings
from genewinnow.results.saving import as_record, other_data, safe_key, save_result, storable, table_files
from genewinnow.running.context import running
from genewinnow.running.threads import use_threads
from genewinnow.settings import require_choice, require_whole

if TYPE_CHECKING:
    import anndata as ad

_RUNS = {"iterations": 300, "subsamples": 100, "refits": 10, "donors": 10}
_MOST_R2_RISE = 0.05


@dataclass(frozen=True, repr=False)
class Autoencoder(Fitted):
    """A fitted model. Its genes have no error rate: `find_programs` gives lists that do."""

    def __repr__(self) -> str:
        size, ceiling = plural(len(self.dimensions), "dimension"), self.linear_ceiling
        beside = "" if ceiling is None else f", where as many principal components explain {ceiling:.1%}"
        used = plural(int(self.model.weights.any(axis=1).sum()), "gene")
        return "\n".join(
            [f"{size} on {used} explain {self.quality.explained:.1%} of the variance{beside}.", *self.notes]
        )

    def weights(self, split: bool = False) -> pd.DataFrame:
        """Genes × dimensions; with `split`, the positive weights of each dimension's two groups."""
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
        """Score any cells, given as those of the fit were. With `split`, their shares in the 2k groups."""
        dimensions = list(self.dimensions)
        if self.scaling is not None:
            if layer is None and is_anndata(data) and _has_matrix(data, self.layer):
                layer = self.layer
            with running(None), open_counts(data, layer=layer) as counts:
                table = score_cells(counts, self.scaling, self.model.weights, dimensions)
        else:
            with inputs.open_values(data, layer or self.layer, True) as values:
                own, found = inputs.standardise_as_fitted(values, self.names, None)
            coverage(self.model.weights, found, dimensions)
            table = score_table(values.obs.index, encode(own.x, self.model.weights), dimensions)
        if not split:
            return table
        return score_table(
            pd.Index(table["cell"]), split_softmax(table[dimensions].to_numpy()), self._columns(True)
        )

    def _problem(
        self, data: CellSource, most: int | None = ProgramSettings.fit_cells
    ) -> tuple[Problem, pd.DataFrame]:
        is_scaled = self.scaling is None
        with inputs.open_values(data, self.layer, is_scaled) as counts:
            own, _ = inputs.standardise_as_fitted(
                counts, self.names, self.scaling, None if is_scaled else most
            )
        table = counts.obs.iloc[own.cells]
        covariates = self.coding(table) if self.coding else None
        return Problem(own.x, len(self.dimensions), covariates, self.mandatory, self.model.prior), table

    def reconstruct(self, data: CellSource) -> pd.DataFrame:
        """The decoder's standardised values, as a dense table of cells × the model's genes."""
        problem, table = self._problem(data, None)
        fed = problem.covariates_for("decoder", self.model.settings)
        return pd.DataFrame(
            self.model.decoder(encode(problem.x, self.model.weights), fed), table.index, self.names.names
        )

    def evaluate(self, data: CellSource) -> Quality:
        """The model's quality on other cells."""
        problem, table = self._problem(data)
        return measure(
            problem, self.model, labels.columns(table, self.coding.levels) if self.coding else None
        )

    def coefficient_paths(self, data: CellSource) -> Floats:
        """Steps × genes × boosted dimensions: the weights after each step of one more round of boosting."""
        trainer = Trainer(self._problem(data)[0], self.model, np.random.default_rng(0))
        paths = trainer.boost_to(trainer.targets()[0], paths=True)[1]
        if paths is None:
            raise InputError("Every dimension is frozen, so nothing is boosted. Add new dimensions.")
        return paths[:, : len(self.names.names)]

    def stability_selection(
        self,
        data: CellSource,
        by: str = "iterations",
        *,
        runs: int | None = None,
        threshold: float = 0.5,
        donor: str | None = None,
        fresh_moments: bool = True,
        seed: int = 0,
    ) -> Autoencoder:
        """The same model, with `stability` over 'iterations', 'subsamples', 'refits' or 'donors'."""
        require_choice("by", by, _RUNS)
        require_whole("runs", runs := _RUNS[by] if runs is None else runs, 2, 10_000)
        rng, model = np.random.default_rng(seed), self.model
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

    def with_stable_encoder(self, data: CellSource) -> Autoencoder:
        """A model with the stable encoder and the same decoder. Transferred programs are kept whole."""
        if self.stability is None:
            raise InputError("There is no stable encoder yet. Call stability_selection first.")
        new = replace(self, model=replace(self.model, weights=self.stability.stable_encoder()))
        quality = new.evaluate(data)
        if quality.covariate_r2.max() > self.evaluate(data).covariate_r2.max() + _MOST_R2_RISE:
            warnings.warn("The stable encoder follows the covariates more than the fitted one.", stacklevel=2)
        scores = new.transform(data, layer=self.layer)
        former = self.in_order().scores
        is_same = former is not None and former["cell"].equals(scores["cell"])
        return replace(new, quality=quality, scores=scores, view=self.view if is_same else None)

    def with_annotations(self, annotations: Mapping[str, str]) -> Autoencoder:
        """The same model, with a note on some dimensions for the report, the AnnData and the saved model."""
        for name in set(annotations) - set(self.dimensions):
            raise not_found(str(name), "a dimension", self.dimensions)
        return replace(
            self, annotations=(self.annotations or {}) | {k: str(v) for k, v in annotations.items()}
        )

    def weight_table(self) -> pd.DataFrame:
        """Every gene's name, symbol, Ensembl id and weights."""
        named = pd.DataFrame(
            {"gene": self.names.names, "symbol": self.names.symbols, "gene_id": self.names.ids}
        )
        return named.join(self.weights().reset_index(drop=True))

    def write_weights(self, path: PathLike) -> None:
        """Write `weight_table` as text, or for a .parquet path as Parquet with the settings as metadata."""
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

    def save(self, folder: PathLike, *, overwrite: bool = False, report: bool = True) -> None:
        """Write a result folder, which `load` opens."""
        result = self.in_order()
        if result.view is not None:
            covariates = result.coding.levels if result.coding else ()
            result = replace(result, view=result.view.only((*result.show, *covariates)))
        record = {
            "command": "autoencoder",
            "settings": as_record(result.model.settings),
            "notes": list(result.notes),
        }
        tables = {
            "weights": result.weight_table(),
            "top_genes": result.top_genes(),
            "history": result.model.history,
        }
        tables |= {} if result.scores is None else {"scores": result.scores}
        save_result(
            result,
            folder,
            record,
            table_files(tables),
            "programs" if report and result.view else None,
            overwrite,
        )

    def annotate(self, adata: ad.AnnData, key: str = "autoencoder") -> None:
        """Write scores into `obsm`, weights and frequencies into `varm`, and the rest into `uns`."""
        result = self.in_order()
        is_fitted = result.scores is not None and list(adata.obs_names) == result.scores["cell"].tolist()
        table = result.scores if is_fitted and result.scores is not None else result.transform(adata)
        scores, own = table[list(result.dimensions)].to_numpy(), gene_names(adata.var)
        found = pair_genes(own, result.scaling.names if result.scaling else result.names).found
        found = pd.Index(result.scaling.genes).get_indexer(found) if result.scaling else found
        if (found < 0).all():
            raise other_data()
        key = safe_key(key)
        adata.obsm[f"X_{key}"], by_gene = scores, {"weight": result.model.weights}
        if result.model.prior is not None:  # transferred and new dimensions differ widely in scale
            adata.obsm[f"X_{key}_scaled"] = scaled = scores.copy()
            scaled[~np.isnan(scores[:, 0])] = standardise(scores[~np.isnan(scores[:, 0])])
        if result.model.settings.split_softmax:
            adata.obsm[f"X_{key}_split"] = split_softmax(scores)
            by_gene["split_weight"] = result.weights(split=True).to_numpy()
        if result.stability is not None:
            by_gene["frequency"] = result.stability.frequency
        for name, values in by_gene.items():
            adata.varm[f"{key}_{name}"] = values[found] * (found >= 0)[:, None]
        adata.uns[key] = {
            "settings": json.dumps(as_record(result.model.settings)),
            "history": storable(result.model.history),
            "variance_explained": result.quality.explained,
            "annotations": dict(result.annotations or {}),
        }


def _has_matrix(adata: ad.AnnData, name: str | None) -> bool:
    return name in from_anndata(adata).matrices


def _donors(table: pd.DataFrame, column: str | None) -> Ints:
    if column is None:
        raise InputError("Stability across donors needs their column. Name it with donor=.")
    donor = labels.as_identifiers(labels.column(table, column, "donor"))
    if len(donor.categories) < 2 or pd.isna(donor).any():
        raise InputError(
            f"Column '{column}' must name a donor for every cell, and two or more in all. Check it."
        )
    return donor.codes.astype(int)
