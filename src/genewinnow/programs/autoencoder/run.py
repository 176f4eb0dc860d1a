"""`fit_autoencoder`: the boosting autoencoder by itself, with all its options."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.counts import Counts
from genewinnow.design import labels
from genewinnow.design.roles import adjusting_options
from genewinnow.errors import InputError, listing, not_found
from genewinnow.genes import (
    GeneNames,
    from_columns,
    locate,
    some_names,
)
from genewinnow.io.cells import CellSource
from genewinnow.io.cells.contents import is_anndata
from genewinnow.options import as_tuple
from genewinnow.programs.autoencoder import opening
from genewinnow.programs.autoencoder.fit import Problem, encode, fit, measure
from genewinnow.programs.autoencoder.result import Autoencoder
from genewinnow.programs.autoencoder.weights import align
from genewinnow.programs.result import Programs
from genewinnow.programs.scoring import score_table
from genewinnow.programs.settings import MOST_DIMENSIONS, OPTIONS, AutoencoderSettings, ProgramSettings
from genewinnow.programs.view import make_view, principal_components, require_showable
from genewinnow.running.progress import show_progress
from genewinnow.running.threads import use_threads
from genewinnow.settings import documented, require_whole

_DIMENSIONS = 10
_NEW_DIMENSIONS = 5  # beside those of a prior


def _read_prior(prior: Any) -> tuple[GeneNames, pd.DataFrame]:
    if isinstance(prior, Programs):
        names = some_names(prior.scaling.names, prior.scaling.genes)
        table = pd.DataFrame({"gene": names.names, "symbol": names.symbols, "gene_id": names.ids})
        return opening.read_weights(table.join(pd.DataFrame(prior.score_weights, columns=prior.names)))
    return opening.read_weights(prior.weight_table() if isinstance(prior, Autoencoder) else prior)


def _mandatory_names(mandatory: Sequence[Any], counts: Counts) -> list[list[str]]:
    items = [mandatory] if isinstance(mandatory, str) else list(mandatory)
    if not items:
        return []
    lists = items if all(map(pd.api.types.is_list_like, items)) else [items]
    numbers = [gene for genes in lists for gene in genes if not isinstance(gene, str)]
    if not all(isinstance(gene, int | np.integer) and 0 <= gene < len(counts.genes) for gene in numbers):
        raise InputError(
            f"Mandatory genes are names, or positions from 0 to {len(counts.genes) - 1}. Check them."
        )
    return [[gene if isinstance(gene, str) else counts.genes[gene] for gene in genes] for genes in lists]


def _locate(genes: list[str], names: GeneNames) -> Ints:
    found = locate(genes, names)
    if (found < 0).any():
        missing = listing(np.array(genes)[found < 0])
        raise InputError(
            f"Mandatory gene {missing} is not in the data, or is in too few cells. Leave it out."
        )
    return found


def _read_start(start: str | Floats, data: CellSource, sample: opening.Standardised, n_cells: int) -> Floats:
    if isinstance(start, str):
        held = data.obsm if is_anndata(data) else {}
        if start not in held:
            raise not_found(start, "'pca' or an entry of obsm (start)", ["pca", *held])
        start = held[start]
    values = np.asarray(start, np.float32)
    if values.ndim != 2 or len(values) != n_cells or not np.isfinite(values[sample.cells]).all():
        raise InputError(f"A warm start needs a row of finite numbers for each of the {n_cells:,} cells.")
    return values[sample.cells]


def _start_from(prior: Floats, x: Floats, k: int) -> Floats:
    """The prior's scores at unit variance, as its weights may have any scale; then zero for new ones."""
    scores = encode(x, prior)
    return np.pad(scores / np.maximum(scores.std(axis=0), 1e-30), ((0, 0), (0, k - prior.shape[1])))


def _name_dimensions(transferred: list[str], k: int) -> list[str]:
    numbered = (f"dimension_{number}" for number in range(1, 2 * k + 1))
    return [*transferred, *(name for name in numbered if name not in transferred)][:k]


def _score_all(
    counts: Counts, sample: opening.Standardised, weights: Floats, names: list[str]
) -> tuple[Floats, Floats]:
    """Every cell's scores, and the weights with a row for every input gene."""
    if sample.scaling is None:
        return encode(sample.x, weights), weights
    by_input_gene = np.zeros((len(counts.genes), len(names)))
    by_input_gene[sample.scaling.genes] = weights
    return sample.scaling.project(counts, np.arange(len(counts.obs)), weights, names)[0], by_input_gene


@documented(OPTIONS)
def fit_autoencoder(
    data: CellSource,
    k: int | None = None,
    settings: AutoencoderSettings | None = None,
    *,
    scaled: bool = False,
    layer: str | None = None,
    covariates: str | Sequence[str] | None = None,
    batch: str | Sequence[str] | None = None,
    show: str | Sequence[str] | None = None,
    mandatory: Sequence[Any] = (),
    start: str | Floats | None = None,
    prior: Any = None,
    keep_prior: bool = True,
    stability: bool = False,
    n_genes: int = ProgramSettings.n_genes,
    fit_cells: int = ProgramSettings.fit_cells,
    quiet: bool = True,
) -> Autoencoder:
    """Fit the boosting autoencoder, each of whose dimensions is a weighted sum of a few genes.

    For lists of genes with a false discovery rate, use `find_programs`.

    Parameters
    ----------
    data : AnnData, path or list of them
        Raw counts, in memory or in a file (.h5ad, Zarr, 10x, R or a table). They are not changed.
    k : int, optional
        The number of dimensions, by default 10. With a `prior` it counts the new ones, by default 5.
    settings : AutoencoderSettings, optional
        The model and its training. By default the published settings.
    scaled : bool, default False
        The values are z-scored already, and are fitted as they are.
    covariates : str or list of str, optional
        Columns whose effects the dimensions need not explain. The result keeps them. Codes such as 1, 2, 3
        are groups, and other numbers are a slope.
    batch : str or list of str, optional
        The same, for columns that are always read as labels.
    mandatory : list, optional
        Genes that are always in the model: one list for all dimensions, or one for each.
    start : str or ndarray, optional
        Scores to start from: 'pca', a key of `obsm`, or cells × dimensions, whose width replaces `k`.
    prior : Programs, Autoencoder, AnnData, DataFrame or path, optional
        Programs to transfer to these cells: a result, an annotated AnnData, or a table of weights.
    keep_prior : bool, default True
        Keep the transferred weights. Otherwise their scores are only where the fit starts: those dimensions
        keep their names, and choose their genes anew in these cells.
    stability : bool, default False
        Also measure how often each gene is selected, as `Autoencoder.stability_selection` does.
    n_genes : int, default 2000
        The variable genes to fit on.
    {options}

    Returns
    -------
    Autoencoder
        The genes' weights in each dimension, and each cell's `scores`.

    Raises
    ------
    InputError
        If the input must be fixed. The message names the cause and the way out.

    Examples
    --------
    >>> cells = gw.simulate.planted_programs(300, 100, gw.simulate.Planting(n_programs=2))
    >>> model = gw.fit_autoencoder(cells, 2, gw.AutoencoderSettings(iterations=10))
    >>> len(model.scores)
    300
    """
    settings = settings or AutoencoderSettings()
    if not keep_prior and (prior is None or start is not None):
        raise InputError("keep_prior=False starts the fit from a prior. Give prior=, and no warm start.")
    prior_names, prior_table = (None, pd.DataFrame()) if prior is None else _read_prior(prior)
    roles = adjusting_options(as_tuple(covariates), as_tuple(batch))
    if k is None:
        k = _DIMENSIONS if prior is None else _NEW_DIMENSIONS
    require_whole("k", k, int(prior is None), MOST_DIMENSIONS)
    with use_threads(None), show_progress(not quiet), opening.open_values(data, layer, scaled) as counts:
        require_showable(counts.obs, as_tuple(show))
        forced = _mandatory_names(mandatory, counts)
        wanted = [from_columns(genes) for genes in forced] + ([prior_names] if prior_names else [])
        sample = opening.standardise_for_fit(counts, scaled, wanted, n_genes, fit_cells)
        is_pca = isinstance(start, str) and start == "pca"
        first = None if start is None or is_pca else _read_start(start, data, sample, len(counts.obs))
        k = len(prior_table.columns) + (k if first is None else first.shape[1])
        require_whole("The number of dimensions", k, 1, min(*sample.x.shape, MOST_DIMENSIONS))
        weights, shares, notes = (
            align(prior_names, prior_table, sample.names, "the prior") if prior_names else (None, None, [])
        )
        table = counts.obs.iloc[sample.cells]
        coding = opening.CovariateCoding.learn(table, roles, notes) if roles else None
        lists = tuple(_locate(genes, sample.names) for genes in forced)
        components, ceiling = principal_components(sample.x, k)
        first = components if is_pca else first
        if weights is not None and not keep_prior:
            first = _start_from(weights, sample.x, k)
            weights = None
        problem = Problem(sample.x, k, coding(table) if coding else None, lists, weights)
        model = fit(problem, settings, first)
        dimensions = _name_dimensions(list(prior_table.columns), k)
        scores, shown = _score_all(counts, sample, model.weights, dimensions)
        named = (*as_tuple(show), *roles)
        result = Autoencoder(
            model,
            sample.names,
            tuple(dimensions),
            sample.scaling,
            measure(problem, model, labels.columns(table, roles)),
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
