"""What the autoencoder is fitted on, or applied to: raw counts, or values that the user has scaled."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.counts import Counts
from genewinnow.design.labels import as_labels, as_numbers, column
from genewinnow.design.layout import code
from genewinnow.design.roles import one_label
from genewinnow.design.variables import read_variable, require_few_levels
from genewinnow.errors import InputError, listing, not_found, option
from genewinnow.genes import GeneNames, from_columns, gene_names, names_of, pair_genes, some_names
from genewinnow.io.cells import CellSource, OpenCounts, open_counts
from genewinnow.io.cells.contents import choose_maps, is_anndata
from genewinnow.io.sources import is_path
from genewinnow.io.text import read_table
from genewinnow.programs.cells import CALLER, draw_sample, read_cells
from genewinnow.programs.residuals import Normaliser
from genewinnow.programs.scoring import Transform
from genewinnow.programs.settings import ProgramColumns, require_small_sample
from genewinnow.stats.matrices import independent_columns

_NAME_COLUMNS = ("gene", "symbol", "gene_id")


@dataclass(frozen=True)
class Standardised:
    """`x` holds the input's `cells`, and the genes of `names`."""

    x: Floats
    cells: Ints
    names: GeneNames
    scaling: Transform | None = None


@dataclass(frozen=True)
class CovariateCoding:
    """Columns of the cell table as standardised numbers, coded the same way for new cells.

    `levels` is empty for a column of numbers. A label's first level has no column.
    """

    levels: dict[str, tuple[str, ...]]
    mean: Floats
    sd: Floats

    @classmethod
    def learn(cls, table: pd.DataFrame, roles: Mapping[str, str], notes: list[str]) -> CovariateCoding:
        """Tell labels from numbers as every design does. Refuse columns that are constant or repeated."""
        levels: dict[str, tuple[str, ...]] = {}
        for name, role in roles.items():
            values = column(table, name, role)
            if values.nunique() < 2:
                raise InputError(f"Covariate '{name}' is the same for all cells. Leave it out.")
            if values.isna().any():
                raise _lacks_values(name)
            variable = read_variable(table, name, role, one_label("specimen", len(table)), notes, CALLER)
            require_few_levels({name: variable})
            levels[name] = tuple(variable.categories) if isinstance(variable, pd.Categorical) else ()
        unscaled = cls(levels, np.zeros(1), np.ones(1))
        coded = unscaled(table).astype(float)
        if not (kept := independent_columns(coded - coded.mean(axis=0))).all():
            repeated = listing(np.array(unscaled.columns)[~kept])
            raise InputError(f"Covariate {repeated} repeats the others. Leave it out.")
        return cls(levels, coded.mean(axis=0), coded.std(axis=0))

    @property
    def columns(self) -> list[str]:
        names = []
        for name, levels in self.levels.items():
            names += [f"{name}={level}" for level in levels[1:]] if levels else [name]
        return names

    def __call__(self, table: pd.DataFrame) -> Floats:
        """Cells × columns."""
        parts = []
        for name, levels in self.levels.items():
            values = column(table, name, "covariates")
            read = as_labels(values) if levels else as_numbers(values, name)
            if read is None or pd.isna(read).any():
                raise _lacks_values(name)
            if not isinstance(read, pd.Categorical):
                parts.append(read[:, None])
            elif unseen := sorted(set(read.categories) - set(levels)):
                raise InputError(
                    f"The model has not seen {listing(unseen)} in '{name}'. Scores need no covariates."
                )
            else:
                parts.append(code(read.set_categories(levels)))
        return ((np.hstack(parts) - self.mean) / self.sd).astype(np.float32)


def _lacks_values(name: str) -> InputError:
    return InputError(f"Covariate '{name}' lacks a value for some cells. Fill it in, or remove them.")


@contextmanager
def open_values(data: CellSource, layer: str | None, scaled: bool) -> Iterator[OpenCounts]:
    """Raw counts; or scaled values, as a dense matrix that must not be read by blocks."""
    if not scaled:
        with open_counts(data, layer=layer) as counts:
            yield counts
        return
    if not is_anndata(data):
        raise InputError("Scaled values must be given as an AnnData in memory. Read the file first.")
    if layer not in (None, "X") and layer not in data.layers:
        raise not_found(str(layer), "a layer", [name for name in data.layers if name is not None])
    values = data.X if layer in (None, "X") else data.layers[layer]
    matrix = np.asarray(values.toarray() if sparse.issparse(values) else values, np.float32)
    if not np.isfinite(matrix).all():
        raise InputError("The scaled values are not all finite. Drop constant genes before scaling.")
    is_gene = np.ones(data.n_vars, bool)
    yield OpenCounts(
        matrix, data.obs, data.var_names, is_gene, var=data.var, maps=lambda: choose_maps(data.obsm)
    )


def standardise_for_fit(
    counts: Counts, scaled: bool, wanted: list[GeneNames], n_genes: int, fit_cells: int
) -> Standardised:
    """A sample's residuals of variable and `wanted` genes; or all scaled values as they are."""
    names = names_of(counts)
    if scaled:
        x = counts.matrix
        if len(empty := counts.genes[~x.any(axis=0)]):
            raise InputError(f"Gene {listing(empty)} is zero in every cell. Drop it before scaling.")
        if max(np.median(np.abs(x.mean(axis=0))), np.median(np.abs(x.std(axis=0) - 1))) >= 0.1:
            raise InputError(
                f"These genes are not z-scored. Scale them, or give raw counts without "
                f"{option('scaled', True)}."
            )
        return Standardised(x, np.arange(len(x)), names)
    require_small_sample(min(fit_cells, len(counts.obs)), min(n_genes, len(counts.genes)))
    cells = read_cells(counts, ProgramColumns())
    subsample = draw_sample(counts, cells, fit_cells)
    genes, weights = subsample.variable_genes(names, n_genes)
    genes = np.sort(genes)
    for listed in wanted:
        genes = np.union1d(genes, np.intersect1d(pair_genes(listed, names).found, subsample.tested))
    normaliser = Normaliser(subsample.sample, weights)
    residuals = normaliser.residuals(genes)
    order = np.argsort(subsample.chosen)
    x = np.ascontiguousarray(residuals.values.T[order])
    scaling = Transform.of(names, normaliser, genes, residuals.scales)
    return Standardised(x, cells.used[subsample.chosen[order]], some_names(names, genes), scaling)


def standardise_as_fitted(
    counts: Counts, names: GeneNames, scaling: Transform | None, most: int | None = None
) -> tuple[Standardised, Ints]:
    """The model's genes in at most `most` cells, zero where the data lack one; and where each was found."""
    cells = (
        np.arange(len(counts.obs)) if scaling is None else read_cells(counts, ProgramColumns(), fewest=1).used
    )
    cells = np.sort(np.random.default_rng(0).permutation(cells)[:most])
    if scaling is None:
        found = pair_genes(names, names_of(counts)).found
        x = counts.matrix[np.ix_(cells, np.maximum(found, 0))] * (found >= 0)
    else:
        residuals, found = scaling.reader(counts, np.arange(len(scaling.genes)))
        x = np.vstack(list(counts.map_blocks(residuals, cells)))
    if (found < 0).any():
        warnings.warn(f"{(found < 0).sum()} of the model's genes are missing.", stacklevel=3)
    return Standardised(np.ascontiguousarray(x), cells, names, scaling), found


def read_weights(source: Any, is_prior: bool = True) -> tuple[GeneNames, pd.DataFrame]:
    """The genes with a weight × programs, from an annotated AnnData, a table or a file.

    A column of zeros turns an encoder's dimension off, but is no program to transfer.
    """
    what = "A prior" if is_prior else "An encoder"
    if is_anndata(source):
        key = next(
            (key for key in ("autoencoder_weight", "programs_score_weight") if key in source.varm), None
        )
        if key is None:
            raise InputError("This AnnData holds no weights. Write them into it with a result's annotate().")
        names = gene_names(source.var)
        table = pd.DataFrame(np.asarray(source.varm[key]))
        table.columns = [f"prior_{number + 1}" for number in table.columns]
    else:
        table = _read_file(Path(source)) if is_path(source) else source
        if not isinstance(table, pd.DataFrame):
            other = "a result" if is_prior else "an array"
            raise InputError(
                f"{what} is {other}, an AnnData, a table or a file, not {type(source).__name__}."
            )
        if {"program", "gene", "weight"} <= set(table):
            table = _column_per_program(table)
        text = [name for name in table if name in _NAME_COLUMNS or as_numbers(table[name], str(name)) is None]
        columns = [table[name].fillna("").astype(str).tolist() for name in text]
        names = from_columns(columns[0] if columns else list(map(str, table.index)), columns[1:])
        table = pd.DataFrame(
            {str(name): as_numbers(table[name], str(name)) for name in table if name not in text}
        )
    is_used = table.to_numpy().any(axis=0)
    if not is_used.any() or not np.isfinite(table.to_numpy()).all() or (is_prior and not is_used.all()):
        raise InputError(
            f"{what} needs a column of finite weights, not all zero, for each program. Check the table."
        )
    used = np.flatnonzero(table.to_numpy().any(axis=1))
    return some_names(names, used), table.iloc[used]


def _column_per_program(table: pd.DataFrame) -> pd.DataFrame:
    """Widen a table with a row for each gene of each program, such as `scoring.tsv`."""
    weight = as_numbers(table["weight"], "weight")
    if weight is None:
        raise InputError("The prior's column 'weight' must hold numbers. Check the table.")
    named = table.filter(_NAME_COLUMNS).fillna("").astype(str)
    row, genes = pd.factorize(named["gene"])
    position, programs = pd.factorize(table["program"].fillna("").astype(str))
    weights = np.zeros((len(genes), len(programs)))
    np.add.at(weights, (row, position), weight)
    return named.drop_duplicates("gene").reset_index(drop=True).join(pd.DataFrame(weights, columns=programs))


def _read_file(path: Path) -> pd.DataFrame:
    if path.suffix != ".parquet":
        return read_table(path)
    try:
        return pd.read_parquet(path)
    except ImportError as error:
        raise InputError("Parquet needs pyarrow. Install it, or give a text table.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"'{path}' cannot be read ({error}). Check the path and the file.") from error
