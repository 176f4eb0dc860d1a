"""The genes' correlations, which are put together from pieces of two halves of the cells."""

import numpy as np
from scipy import sparse

from genewinnow.programs import anchors
from genewinnow.programs.anchors import Correlations, Products


def test_the_whole_and_each_half_have_the_correlations_of_their_own_cells(monkeypatch):
    monkeypatch.setattr(anchors, "_CELLS_PER_PIECE", 40)
    rng = np.random.default_rng(0)
    values = (rng.standard_t(4, (70, 250)) + rng.normal(size=250)).astype(np.float32)
    half = rng.random(250) < 0.4
    products = Products.of(values, half, 1.5)
    apart = ~np.eye(70, dtype=bool)
    np.testing.assert_allclose(products.variance, np.maximum(values**2 @ values.T**2 / 375, 1) * apart, 1e-5)

    weights = sparse.random(3, 70, 0.2, "csr", np.float32, 0)
    parts = zip((half | True, half, ~half), (np.add(*products.halves), *products.halves), strict=True)
    for cells, summed in parts:
        data = Correlations.of(values, np.flatnonzero(cells), summed, products.variance, np.zeros((70, 2)), 1)
        own = values[:, cells] / np.sqrt((values[:, cells] ** 2).mean(axis=1, keepdims=True))
        np.testing.assert_allclose(data.matrix, own @ own.T / cells.sum() * apart, atol=1e-5)
        np.testing.assert_allclose(data.sums(weights), weights @ own, atol=1e-4)
