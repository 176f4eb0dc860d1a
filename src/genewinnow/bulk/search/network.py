"""Genes' networks within types: the pairs whose correlation differs between types, and Markov boundaries."""

from __future__ import annotations

import numpy as np
from scipy import sparse, special

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.reference.cells import CellSample
from genewinnow.bulk.reference.covariance import LowRank, within_donors
from genewinnow.running.threads import parallel_map, spans
from genewinnow.stats.matrices import membership

_LEVEL = 0.05  # for all pairs together, or for all of a seed's neighbours
_FEWEST_CELLS = 20
_MOST_LINKS = 1000
_LARGEST_MODULE = 10
_LARGEST_BOUNDARY = 20
_CLIP = 4.0
_GENES_PER_CHUNK = 256


def standard_residuals(sample: CellSample, genes: Ints, cell_type: int) -> Floats:
    """One type's cells × genes with mean 0 and variance 1, free of depth and donor. Bursts are clipped."""
    own = sample.of_type(cell_type, genes)
    counts = own.counts
    depth = own.depth
    donor = np.unique(own.donor, return_inverse=True)[1]
    expected = (membership(donor) @ counts / np.bincount(donor, depth)[:, None])[donor] * depth[:, None]
    values = (counts - expected) / np.sqrt(expected + expected**2 / 4 + 1e-12)
    values = np.clip(values / (values.std(axis=0) + 1e-12), -_CLIP, _CLIP)
    return ((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)).astype(np.float32)


def differing_links(sample: CellSample, genes: Ints) -> Ints:
    """Pairs of genes (pairs × 2, strongest first) whose correlation differs between types.

    The test is Cochran's Q with Bonferroni's bound. A correlation's variance comes from the cells'
    products, so that one cell with both genes cannot make a link. The links form small trees.
    """
    types = np.flatnonzero(np.bincount(sample.cell_type) >= _FEWEST_CELLS)
    if len(types) < 2 or len(genes) < 2:
        return np.empty((0, 2), dtype=int)
    residuals = [standard_residuals(sample, genes, kind) for kind in types.tolist()]
    squares = [values**2 for values in residuals]
    bound = special.chdtri(len(types) - 1, _LEVEL / special.comb(len(genes), 2))

    def on_chunk(span: slice) -> Floats:
        sums = np.zeros((3, span.stop - span.start, span.stop), dtype=np.float32)
        for values, squared in zip(residuals, squares, strict=True):
            correlation = values[:, span].T @ values[:, : span.stop] / len(values)
            weight = len(values) / np.maximum(squared[:, span].T @ squared[:, : span.stop] / len(values), 1)
            for power in range(3):
                sums[power] += weight * correlation**power
        statistic = np.tril(sums[2] - sums[1] ** 2 / sums[0], span.start - 1)
        row, column = np.nonzero(statistic > bound)
        return np.column_stack([column, row + span.start, statistic[row, column]])

    found = np.vstack(list(parallel_map(on_chunk, spans(len(genes), _GENES_PER_CHUNK))))
    strongest = found[np.argsort(-found[:, 2], kind="stable")[: 20 * _MOST_LINKS], :2].astype(int)
    return genes[_small_trees(strongest, len(genes))]


def _small_trees(links: Ints, n_genes: int) -> Ints:
    """Kruskal's forest with a bound on each tree. A module's other links would count its signal again."""
    tree = np.arange(n_genes)
    kept = []
    sizes = np.ones(n_genes, dtype=int)
    for first, second in links:
        ours = tree[first]
        theirs = tree[second]
        if ours != theirs and sizes[ours] + sizes[theirs] <= _LARGEST_MODULE:
            tree[tree == theirs] = ours
            sizes[ours] += sizes[theirs]
            kept.append((first, second))
    return np.array(kept[:_MOST_LINKS], dtype=int).reshape(-1, 2)


def links_among(links: Ints, genes: Ints) -> Ints:
    """The links with both ends among the genes, as positions in `genes`."""
    order = np.argsort(genes)
    return order[np.searchsorted(genes[order], links[np.isin(links, genes).all(axis=1)])]


def with_links(covariance: LowRank, counts: Floats, donor: Ints, links: Ints) -> LowRank:
    """Add what the factors miss of the covariance within each tree of links. Variances stay as they are."""
    deviations, df = within_donors(counts, donor)
    if df < _FEWEST_CELLS:
        return covariance
    diagonal = covariance.diagonal.copy()
    added = [covariance.factors]
    graph = sparse.coo_matrix((np.ones(len(links)), tuple(links.T)), (len(diagonal),) * 2)
    tree = sparse.csgraph.connected_components(graph, directed=False)[1]
    for members in (np.flatnonzero(tree == label) for label in np.unique(tree[links])):
        of_tree = deviations[:, members]
        shared = covariance.factors[members]
        scale = np.sqrt(diagonal[members])
        rest = (of_tree.T @ of_tree / df - shared @ shared.T) / np.outer(scale, scale)
        np.fill_diagonal(rest, 0)
        if np.abs(rest).max() * np.sqrt(df) < 3.5:  # this type shows no more than noise
            continue
        values, vectors = np.linalg.eigh(rest)
        values *= min(1, -0.95 / values[0])
        diagonal[members] *= 1 + values[0]
        added.append(np.zeros((len(diagonal), len(members) - 1)))
        added[-1][members] = scale[:, None] * vectors[:, 1:] * np.sqrt(values[1:] - values[0])
    return LowRank(diagonal, np.hstack(added))


def markov_boundary(residuals: Floats, gene: int) -> list[int]:
    """The columns given which `gene` is independent of the others, in a Gaussian graphical model.

    The set grows by the strongest partial correlation while that is significant, then sheds what the
    rest makes redundant.
    """
    n_cells, n_genes = residuals.shape
    if n_cells < _FEWEST_CELLS:
        return []
    bound = np.tanh(-special.ndtri(_LEVEL / 2 / n_genes) / np.sqrt(n_cells - 3))
    rest = residuals.astype(float)
    boundary: list[int] = []
    while len(boundary) < min(_LARGEST_BOUNDARY, n_cells // 5):
        norms = np.sqrt((rest**2).sum(axis=0)) + 1e-3
        partial = np.abs(rest[:, gene] @ rest) / (norms * norms[gene])
        partial[gene] = 0
        if partial[best := int(partial.argmax())] < bound:
            break
        boundary.append(best)
        rest -= np.outer(rest[:, best], rest[:, best] @ rest / norms[best] ** 2)
    while boundary:
        kept = residuals[:, [gene, *boundary]].astype(float)
        precision = np.linalg.inv(kept.T @ kept + 1e-6 * np.eye(kept.shape[1]))
        partial = np.abs(precision[0, 1:]) / np.sqrt(precision[0, 0] * np.diag(precision)[1:])
        if partial.min() >= bound:
            break
        del boundary[partial.argmin()]
    return boundary
