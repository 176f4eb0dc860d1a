"""From a sample of cells to tested gene lists: the stages of the default run that compute."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.genes import GeneNames
from genewinnow.programs import gene_tests
from genewinnow.programs.anchors import Anchors, Correlations
from genewinnow.programs.autoencoder.fit import Model, Problem, cosines, fit
from genewinnow.programs.gene_tests import GeneTests, Moments, Scores
from genewinnow.programs.residuals import Normaliser, Residuals, weigh, weight_inflation
from genewinnow.programs.scoring import Transform
from genewinnow.programs.search import refine, search
from genewinnow.programs.settings import MOST_PROGRAMS, AutoencoderSettings
from genewinnow.running.threads import parallel_map

FEWEST_LISTED = 3
_LEAST_BACKGROUND = 0.2
_SAME_PROGRAM = 0.5  # cosine of two lists' weights
_PILOT_CELLS = 4000  # of the first search, which only finds the genes that would distort the sizes
_AUTOENCODER_CELLS = 4000
# A warm start needs few iterations, and programs may be correlated.
_AUTOENCODER = AutoencoderSettings(20, disentangle="none", learning_rate=0.01, warm_passes=8)


@dataclass(frozen=True)
class SearchSpace:
    """The residuals of the genes that are searched, in some or all cells of the sample."""

    normaliser: Normaliser
    genes: Ints
    residuals: Residuals
    cells: Ints

    @classmethod
    def of(cls, normaliser: Normaliser, genes: Ints) -> SearchSpace:
        return cls(normaliser, genes, normaliser.residuals(genes), np.arange(len(normaliser.size)))

    @cached_property
    def _weights(self) -> Floats:
        return self.normaliser.cell_weights[self.cells]

    @cached_property
    def _noise(self) -> Floats:
        return self.normaliser.size_noise(self.genes, self.residuals.sensitivity)

    def _weighted(self, values: Floats) -> Floats:
        return weigh(values, self.cells, self._weights)

    def scaling(self, names: GeneNames) -> Transform:
        """What it takes to standardise other cells as these were."""
        weights = self.normaliser.gene_weights
        shares = weights * self.normaliser.sample.totals
        knots = self.normaliser.knots
        return Transform(names, weights, shares / shares.sum(), knots, self.genes, self.residuals.scales)

    def search(self, variance: Floats | None = None) -> Anchors:
        """Find the programs, with no start. `variance` is that of `Correlations`, if it is known."""
        values = self._weighted(self.residuals.values)
        data = Correlations.of(values, self._weights, self._noise, self.normaliser.free_share, variance)
        return search(data, MOST_PROGRAMS)

    def test(self, anchors: Anchors, genes: Ints, group: Ints | None = None) -> GeneTests:
        """Test any genes against the programs. `group` splits the cells for resampling."""
        return test_together([(self, anchors)], genes, group)[0]


def test_together(
    parts: list[tuple[SearchSpace, Anchors]], genes: Ints, group: Ints | None = None
) -> list[GeneTests]:
    """Test in several parts of one sample, making each gene's residuals once. `group` splits the first."""
    whole = parts[0][0]
    normaliser = parts[0][0].normaliser
    scores = [Scores(anchors, part._noise, group if part is whole else None) for part, anchors in parts]
    position = np.full(normaliser.sample.counts.shape[0], -1)
    position[whole.genes] = np.arange(len(whole.genes))

    def moments(span: slice) -> list[Moments]:
        tile_genes = genes[span]
        at = position[genes[span]]
        if (at >= 0).all():
            values = (anchors.data.values[at] for _, anchors in parts)
            sensitivity = whole.residuals.sensitivity[at]
        else:
            tile = normaliser.tile(tile_genes)
            values = (part._weighted(tile.values) for part, _ in parts)
            sensitivity = tile.sensitivity
        noise = normaliser.size_noise(tile_genes, sensitivity)
        return [each.moments(rows, at, sensitivity, noise) for each, rows in zip(scores, values, strict=True)]

    by_part = zip(*parallel_map(moments, normaliser.tiles(len(genes))), strict=True)
    return [
        gene_tests.test_genes(
            Moments.joined(list(tiles)), anchors, weight_inflation(part._weights), part_scores.group_shares
        )
        for (part, anchors), part_scores, tiles in zip(parts, scores, by_part, strict=True)
    ]


def find_anchors(normaliser: Normaliser, genes: Ints) -> tuple[SearchSpace, Anchors]:
    """Search twice. A program's genes inflate the sizes of its cells, so the second sizes go without them."""
    n_cells = len(normaliser.size)
    pilot = np.arange(0, n_cells, -(-n_cells // _PILOT_CELLS))
    space = replace(SearchSpace.of(normaliser, genes), cells=pilot)
    anchors = space.search()
    if not anchors.count and n_cells > _PILOT_CELLS:
        space = replace(space, cells=np.arange(n_cells))
        anchors = space.search()
    if not anchors.count:
        return space, anchors
    tests = space.test(anchors, genes)
    folds = (np.abs(tests.loading) * (tests.padj <= 0.05)).max(axis=1) / space.residuals.sensitivity
    weights = normaliser.gene_weights.copy()
    weights[genes[folds > np.quantile(folds, _LEAST_BACKGROUND)]] = 0
    del space, anchors
    # The first weights took the programs' swings of the total count for every gene's own noise.
    space = SearchSpace.of(replace(normaliser, gene_weights=weights).refitted(genes), genes)
    return space, space.search()


def fit_encoder(space: SearchSpace, anchors: Anchors, seed: int) -> tuple[Problem, Model]:
    """The autoencoder, with a dimension started at each program's score."""
    values = space.residuals.values
    cells = np.sort(np.random.default_rng(seed).permutation(values.shape[1])[:_AUTOENCODER_CELLS])
    problem = Problem(np.ascontiguousarray(values[:, cells].T), anchors.count)
    return problem, fit(problem, replace(_AUTOENCODER, seed=seed), problem.x @ anchors.weights)


def anchors_from_encoder(encoder: Floats, start: Anchors) -> Anchors:
    """Anchors seeded by the encoder's genes. A dimension that left its program is seeded by its start."""
    agreement = np.diag(cosines(encoder.T.dot(start.data.values).T, start.scores.T))
    seeds = np.where(agreement > 0.9, encoder, start.weights)
    size = np.abs(seeds) / np.linalg.norm(seeds, axis=0)
    seeded = Anchors.scaled(start.data, seeds * (size == size.max(axis=1, keepdims=True)))
    if seeded.count == start.count:
        seeded = refine(Anchors.scaled(start.data, seeded.chosen_again()))
    return seeded if seeded.count == start.count else start


def signed_lists(tests: GeneTests, fdr: float) -> Floats:
    """Genes × programs: the loadings of listed genes. A program with too few has none."""
    listed = tests.padj <= fdr
    return tests.loading * listed * (listed.sum(axis=0) >= FEWEST_LISTED)


def search_halves(space: SearchSpace, whole: Anchors, half: Mask) -> list[tuple[SearchSpace, Anchors]]:
    """Search each half anew. One that holds no program is left out."""
    halves = [replace(space, cells=np.flatnonzero(cells)) for cells in (half, ~half)]
    found = parallel_map(lambda part: part.search(whole.data.variance), halves)
    return [(part, anchors) for part, anchors in zip(halves, found, strict=True) if anchors.count]


def recurrence(lists: Floats, of_halves: list[GeneTests], fdr: float) -> tuple[Ints, Floats]:
    """How many halves find each program, and their lists' Jaccard index."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    matched = np.zeros((2, *lists.shape), bool)
    for in_half, tests in zip(matched, of_halves, strict=False):
        found = signed_lists(tests, fdr)
        similar = np.abs(cosines(lists, found))
        rows, columns = linear_sum_assignment(similar, maximize=True)
        same = similar[rows, columns] >= _SAME_PROGRAM
        in_half[:, rows[same]] = found[:, columns[same]] != 0
    jaccard = matched.all(axis=0).sum(axis=0) / np.maximum(matched.any(axis=0).sum(axis=0), 1)
    return matched.any(axis=1).sum(axis=0), jaccard
