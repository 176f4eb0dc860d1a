"""`fit_autoencoder`: the boosting autoencoder by itself, with all its options."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.counts import Counts
from genewinnow.design import labels
from genewinnow.errors import InputError, listing, not_found
from genewinnow.genes import (
    GeneNames,
    describe_matches,
    from_columns,
    locate,
    match,
    pair_genes,
    require_matches,
    some_names,
)
from genewinnow.io.cells import CellSource
from genewinnow.io.cells.contents import is_anndata
from genewinnow.options import Names, as_tuple
from genewinnow.programs.autoencoder import opening as inputs
from genewinnow.programs.autoencoder.covariates import CovariateCoding
from genewinnow.programs.autoencoder.fit import Problem, encode, fit
from genewinnow.programs.autoencoder.readouts import measure
from genewinnow.programs.autoencoder.result import Autoencoder
from genewinnow.programs.autoencoder.targets import principal_components
from genewinnow.programs.findings import ProgramFindings
from genewinnow.programs.projection import (
    coverage,
    score_table,
)
from genewinnow.programs.scoring import warn_of_low_coverage
from genewinnow.programs.settings import MOST_DIMENSIONS, AutoencoderSettings, ProgramSettings
from genewinnow.programs.view import make_view, require_showable
from genewinnow.running.progress import show_progress
from genewinnow.running.threads import use_threads
from genewinnow.settings import require_whole

_DIMENSIONS, _NEW_DIMENSIONS = 10, 5


def _read_prior(prior: Any) -> tuple[GeneNames, pd.DataFrame]:
    if isinstance(prior, ProgramFindings):
        names = some_names(prior.scaling.names, prior.scaling.genes)
        table = pd.DataFrame({"gene": names.names, "symbol": names.symbols, "gene_id": names.ids})
        return inputs.read_weights(table.join(pd.DataFrame(prior.score_weights, columns=prior.names)))
    return inputs.read_weights(prior.weight_table() if isinstance(prior, Autoencoder) else prior)


def _mandatory_names(mandatory: Sequence[Any], counts: Counts) -> list[list[str]]:
    items = [mandatory] if isinstance(mandatory, str) else list(mandatory)
    lists = items if items and all(map(pd.api.types.is_list_like, items)) else [items] * bool(items)
    numbers = [gene for own in lists for gene in own if not isinstance(gene, str)]
    if not all(isinstance(gene, int | np.integer) and 0 <= gene < len(counts.genes) for gene in numbers):
        raise InputError(
            f"Mandatory genes are names, or positions from 0 to {len(counts.genes) - 1}. Check them."
        )
    return [[gene if isinstance(gene, str) else counts.genes[gene] for gene in own] for own in lists]


def _locate(genes: list[str], names: GeneNames) -> Ints:
    found = locate(genes, names)
    if (found < 0).any():
        missing = listing(np.array(genes)[found < 0])
        raise InputError(
            f"Mandatory gene {missing} is not in the data, or is in too few cells. Leave it out."
        )
    return found


def _read_start(start: str | Floats, data: CellSource, own: inputs.Standardised, n_cells: int) -> Floats:
    if isinstance(start, str):
        held = data.obsm if is_anndata(data) else {}
        if start not in held:
            raise not_found(start, "'pca' or an entry of obsm (start)", ["pca", *held])
        start = held[start]
    values = np.asarray(start, np.float32)
    if values.ndim != 2 or len(values) != n_cells or not np.isfinite(values[own.cells]).all():
        raise InputError(f"A warm start needs a row of finite numbers for each of the {n_cells:,} cells.")
    return values[own.cells]


def _align_prior(
    names: GeneNames | None, table: pd.DataFrame, fitted: GeneNames
) -> tuple[Floats | None, Floats | None, list[str]]:
    """The prior's weights on the fitted genes, each program's coverage, and notes on the match."""
    if names is None:
        return None, None, []
    pairing, programs = pair_genes(names, fitted), list(table.columns)
    found = np.where(pairing.found >= 0, pairing.found, match(names, fitted)[0])  # a gene's rows add up
    require_matches(names, fitted, found, 1, "the prior")
    shares = coverage(table.to_numpy(), found, programs)
    weights = np.zeros((len(fitted.names), len(programs)), np.float32)
    np.add.at(weights, found[found >= 0], table.to_numpy(np.float32)[found >= 0])
    notes = describe_matches(names, fitted, found, pairing.ways, "the prior", "the fit")
    if len(repeated := np.flatnonzero(np.bincount(found[found >= 0]) > 1)):
        notes.append(f"The prior's rows for {listing((fitted.names[at] for at in repeated), 5)} were summed.")
    return weights, shares, [*notes, *warn_of_low_coverage(shares, programs)]


def _score_all(
    counts: Counts, own: inputs.Standardised, weights: Floats, names: list[str]
) -> tuple[Floats, Floats]:
    """Every cell's scores, and the weights with a row for every input gene."""
    if own.scaling is None:
        return encode(own.x, weights), weights
    by_input_gene = np.zeros((len(counts.genes), len(names)))
    by_input_gene[own.scaling.genes] = weights
    return own.scaling.project(counts, np.arange(len(counts.obs)), weights, names)[0], by_input_gene


def fit_autoencoder(
    data: CellSource,
    k: int | None = None,
    settings: AutoencoderSettings | None = None,
    *,
    scaled: bool = False,
    layer: str | None = None,
    covariates: Names = None,
    show: Names = None,
    mandatory: Sequence[Any] = (),
    start: str | Floats | None = None,
    prior: Any = None,
    stability: bool = False,
    n_genes: int = ProgramSettings.n_genes,
    fit_cells: int = ProgramSettings.fit_cells,
    quiet: bool = True,
) -> Autoencoder:
    """Fit the boosting autoencoder to raw counts, or with `scaled` to z-scored values as they are.

    `k` is the number of dimensions (10), or with a `prior` of new ones (5). `mandatory` is one list of
    genes, or one for each dimension. `start` is 'pca', a key of `obsm` or an array, whose width then
    replaces `k`. `prior` holds programs to transfer: a result, an annotated AnnData, a table or a file.
    Of `obs`, the result holds only the `covariates`, and the columns in `show` for maps and plots.

    Raises `InputError` for input that must be fixed.
    """
    settings = settings or AutoencoderSettings()
    prior_names, prior_table = (None, pd.DataFrame()) if prior is None else _read_prior(prior)
    k = (_DIMENSIONS if prior is None else _NEW_DIMENSIONS) if k is None else k
    require_whole("k", k, int(prior is None), MOST_DIMENSIONS)
    with use_threads(None), show_progress(not quiet), inputs.open_values(data, layer, scaled) as counts:
        require_showable(counts.obs, as_tuple(show))
        forced = _mandatory_names(mandatory, counts)
        wanted = [from_columns(genes) for genes in forced] + ([prior_names] if prior_names else [])
        own = inputs.standardise_for_fit(counts, scaled, wanted, n_genes, fit_cells, settings.seed)
        is_pca = isinstance(start, str) and start == "pca"
        first = None if start is None or is_pca else _read_start(start, data, own, len(counts.obs))
        k = len(prior_table.columns) + (k if first is None else first.shape[1])
        require_whole("The number of dimensions", k, 1, min(*own.x.shape, MOST_DIMENSIONS))
        weights, shares, notes = _align_prior(prior_names, prior_table, own.names)
        table = counts.obs.iloc[own.cells]
        coding = CovariateCoding.learn(table, as_tuple(covariates)) if covariates else None
        lists = tuple(_locate(genes, own.names) for genes in forced)
        problem = Problem(own.x, k, coding(table) if coding else None, lists, weights)
        components, ceiling = principal_components(own.x, k)
        model = fit(problem, settings, components if is_pca else first)
        unused = (
            name for number in range(1, 2 * k + 1) if (name := f"dimension_{number}") not in prior_table
        )
        dimensions = [*prior_table.columns, *unused][:k]
        scores, shown = _score_all(counts, own, model.weights, dimensions)
        named = (*as_tuple(show), *as_tuple(covariates))
        result = Autoencoder(
            model,
            own.names,
            tuple(dimensions),
            own.scaling,
            measure(problem, model, labels.columns(table, as_tuple(covariates))),
            coding,
            lists,
            layer,
            ceiling,
            shares,
            scores=score_table(counts.obs.index, scores, dimensions),
            view=make_view(counts, scores, shown, counts.maps(), named, settings.seed, scaled),
            notes=tuple(notes),
            show=as_tuple(show),
        )
    return result.stability_selection(data, seed=settings.seed) if stability else result
