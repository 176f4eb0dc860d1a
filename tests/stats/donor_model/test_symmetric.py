import numpy as np
import pytest

from genewinnow.stats.donor_model.symmetric import packed_places, solve_each


@pytest.mark.parametrize(("size", "count"), [(1, 5), (2, 1501), (7, 130), (30, 67)])
def test_inverses_and_solutions_are_those_of_lapack(size, count):
    rng = np.random.default_rng(size)
    roots = rng.normal(size=(count, size, size + 2))
    matrices, sides = roots @ roots.mT, rng.normal(size=(count, size))
    systems = np.vstack([matrices[:, *np.tril_indices(size)].T, sides.T]).copy()
    solve_each(systems, size)
    inverses = np.linalg.inv(matrices)
    np.testing.assert_allclose(systems[packed_places(size)].T, inverses, atol=1e-9)
    np.testing.assert_allclose(systems[-size:].T, np.einsum("gij,gj->gi", inverses, sides), atol=1e-9)
