import numpy as np
from scipy import sparse

from genewinnow.programs.residuals import Normaliser, StratifiedCounts, pearson


def test_a_tile_is_the_pearson_residuals_that_new_cells_get():
    rng = np.random.default_rng(0)
    counts, stratum = rng.negative_binomial(1, 0.4, (12, 300)), np.repeat([0, 1, 2], [90, 1, 209])
    counts[3, 7], genes = 400, np.array([9, 3, 4])
    matrix = sparse.csr_matrix(counts, dtype=np.float32)
    sample = StratifiedCounts(matrix, stratum, np.zeros((300, 0)), counts.sum(axis=1))
    normaliser = Normaliser(sample, np.ones(12))
    tile, size, own = normaliser.tile(genes), normaliser.size.astype(float), counts[genes]

    rate = own.sum(axis=1) / size.sum()
    excess = own - sample.spread(sample.sums(own) / sample.sums(size)) * size
    beyond = (excess**2).sum(axis=1) / normaliser.free_share - own.sum(axis=1)
    dispersion = np.maximum(beyond / (rate**2 * (size @ size)), 0)
    values, basis = sample.centred(pearson(excess, np.outer(rate, size), dispersion)), normaliser._nuisance[0]
    values -= values @ basis.T @ basis
    np.testing.assert_allclose([tile.scales.rate, tile.scales.dispersion], [rate, dispersion], rtol=1e-4)
    np.testing.assert_allclose(tile.values, values / values.std(axis=1, keepdims=True), atol=1e-4)
