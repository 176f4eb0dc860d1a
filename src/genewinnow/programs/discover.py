"""From a sample of cells to tested gene lists: the stages of the default run that compute."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.cached import cached_property
from genewinnow.programs import gene_tests
from genewinnow.programs.anchors import Anchors, Correlations, Products
from genewinnow.programs.autoencoder.fit import Model, Problem, cosines, fit
from genewinnow.programs.gene_tests import GeneTests, Moments, Scores
from genewinnow.programs.residuals import Normaliser, Residuals, weigh, weight_inflation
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
    """The weighted residuals of the genes that are searched, in some or all cells of the sample.

    Their products are summed for each `half` of those cells, so that a search of one need not do it again.
    """

    normaliser: Normaliser
    genes: Ints
    residuals: Residuals
    cells: Ints
    half: Mask

    @classmethod
    def of(cls, normaliser: Normaliser, genes: Ints, half: Mask, step: int = 1) -> SearchSpace:
        """Of every so many cells."""
        cells = np.arange(0, len(normaliser.size), step)
        return cls(normaliser, genes, normaliser.residuals(genes, cells), cells, half[cells])

    @cached_property
    def _products(self) -> Products:
        return Products.of(self.residuals.values, self.half, self._inflation(np.arange(len(self.cells))))

    @cached_property
    def _noise(self) -> Floats:
        return self.normaliser.size_noise(self.genes, self.residuals.sensitivity)

    def _inflation(self, cells: Ints) -> float:
        return weight_inflation(self.normaliser.cell_weights[self.cells[cells]])

    def _search(self, cells: Ints, products: Floats) -> Anchors:
        n = len(cells) * self.normaliser.free_share / self._inflation(cells)
        data = Correlations.of(
            self.residuals.values, cells, products, self._products.variance, self._noise, n
        )
        return search(data, MOST_PROGRAMS)

    def search(self) -> Anchors:
        """Find the programs, with no start."""
        return self._search(np.arange(len(self.cells)), np.add(*self._products.halves))

    def search_halves(self) -> list[Anchors]:
        """Search each half anew, which uses up its products. One that holds no program is left out."""
        halves = zip(map(np.flatnonzero, (self.half, ~self.half)), self._products.halves, strict=True)
        found = parallel_map(lambda half: self._search(*half), halves)
        return [anchors for anchors in found if anchors.count]

    def test(self, found: list[Anchors], genes: Ints, group: Ints | None = None) -> list[GeneTests]:
        """Test any genes against the programs of the whole, and then of halves, making residuals once.

        `group` splits the cells of the whole for resampling.
        """
        normaliser = self.normaliser
        scores = [Scores(anchors, self._noise, None if at else group) for at, anchors in enumerate(found)]
        position = np.full(normaliser.sample.counts.shape[0], -1)
        position[self.genes] = np.arange(len(self.genes))
        weights = normaliser.cell_weights[self.cells]

        def moments(span: slice) -> list[Moments]:
            at = position[genes[span]]
            if (at >= 0).all():
                whole = self.residuals.values[at]
                sensitivity = self.residuals.sensitivity[at]
            else:
                tile = normaliser.tile(genes[span])
                whole = weigh(tile.values, self.cells, weights)
                sensitivity = tile.sensitivity
            halves = (anchors.data.cells for anchors in found[1:])
            parts = chain([whole], (weigh(whole, cells, np.ones(len(cells), np.float32)) for cells in halves))
            noise = normaliser.size_noise(genes[span], sensitivity)
            return [
                own.moments(rows, at, sensitivity, noise) for own, rows in zip(scores, parts, strict=True)
            ]

        def test(part: tuple[Scores, tuple[Moments, ...]]) -> GeneTests:
            own, tiles = part
            inflation = self._inflation(own.anchors.data.cells)
            return gene_tests.test_genes(
                Moments.joined(list(tiles)), own.anchors, inflation, own.group_shares
            )

        by_part = zip(*parallel_map(moments, normaliser.tiles(len(genes))), strict=True)
        return list(parallel_map(test, zip(scores, by_part, strict=True)))


def find_anchors(normaliser: Normaliser, genes: Ints, half: Mask) -> tuple[SearchSpace, Anchors]:
    """Search twice. A program's genes inflate the sizes of its cells, so the second sizes go without them."""
    n_cells = len(normaliser.size)
    space = SearchSpace.of(normaliser, genes, half, -(-n_cells // _PILOT_CELLS))
    anchors = space.search()
    if not anchors.count and n_cells > _PILOT_CELLS:
        space = SearchSpace.of(normaliser, genes, half)
        anchors = space.search()
    if not anchors.count:
        return space, anchors
    [tests] = space.test([anchors], genes)
    folds = (np.abs(tests.loading) * (tests.padj <= 0.05)).max(axis=1) / space.residuals.sensitivity
    weights = normaliser.gene_weights.copy()
    weights[genes[folds > np.quantile(folds, _LEAST_BACKGROUND)]] = 0
    del space, anchors
    # The first weights took the programs' swings of the total count for every gene's own noise.
    space = SearchSpace.of(replace(normaliser, gene_weights=weights).refitted(genes), genes, half)
    return space, space.search()


def fit_encoder(space: SearchSpace, anchors: Anchors, seed: int) -> tuple[Problem, Model]:
    """The autoencoder, with a dimension started at each program's score."""
    values = space.normaliser.residuals(space.genes).values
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
