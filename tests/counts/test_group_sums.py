import numpy as np
import pytest
from scipy import sparse
from support import as_counts

from genewinnow.counts.sums import sum_groups


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    return rng.negative_binomial(2, rng.uniform(0.2, 0.8, 30), (150, 30)), rng.integers(-1, 4, 150)


@pytest.mark.parametrize("block_size", [1, 17, 1000])
def test_sums_match_numpy(cells, block_size):
    matrix, group = cells
    sums = sum_groups(as_counts(sparse.csr_matrix(matrix), block_size), group)
    member, depth = group == np.arange(4)[:, None], matrix.sum(axis=1)
    np.testing.assert_array_equal(sums.counts, member @ matrix)
    np.testing.assert_array_equal(sums.squares, member @ matrix**2)
    np.testing.assert_array_equal(sums.by_depth, member @ (matrix * depth[:, None]))
    np.testing.assert_array_equal(sums.depth, depth * (group >= 0))


def test_overdispersion_is_squared_residuals_over_their_poisson_expectation(cells):
    matrix, group = cells
    squares = expected = 0
    for number in (0, 2):
        own = matrix[group == number]
        share = own.sum(axis=1, keepdims=True) / own.sum()
        mean = share * own.sum(axis=0)
        squares += ((own - mean) ** 2).sum(axis=0)
        expected += (mean * (1 - share)).sum(axis=0)
    found = sum_groups(as_counts(matrix), group).overdispersion(np.array([0, 2]))
    np.testing.assert_allclose(found, np.maximum(squares / expected, 1))


def test_depth_alone_is_not_overdispersion():
    rng = np.random.default_rng(0)
    matrix = rng.poisson(rng.lognormal(1, 1, (2000, 1)), (2000, 100))
    found = sum_groups(as_counts(matrix), np.arange(2000) % 4).overdispersion(np.arange(4))
    assert found.min() == 1
    assert found.mean() < 1.05


def test_fingerprint_follows_the_counts_and_not_their_storage(cells):
    matrix, group = cells
    first = sum_groups(as_counts(matrix), group).fingerprint()
    assert sum_groups(as_counts(sparse.csr_matrix(matrix, dtype=np.uint8), 7), group).fingerprint() == first
    matrix[group.argmax(), 0] += 1
    assert sum_groups(as_counts(matrix), group).fingerprint() != first


def test_known_sums_serve_whole_groups_only(cells):
    matrix, group = cells
    known = sum_groups(as_counts(matrix), group)
    some = np.select([group == 1, group == 3], [0, 1], -1)
    reused, fresh = known.within(some), sum_groups(as_counts(matrix), some)
    np.testing.assert_array_equal(reused.depth, fresh.depth)
    np.testing.assert_array_equal(reused.depth_moments[:, [1, 3]], fresh.depth_moments)
    np.testing.assert_array_equal(reused.overdispersion(np.array([1, 3])), fresh.overdispersion(np.arange(2)))
    is_first = np.arange(len(group)) == np.argmax(group == 1)
    part, split, merged = np.where(is_first, -1, some), np.where(is_first, 2, some), np.minimum(some, 0)
    assert [known.within(other) for other in (part, split, merged, group + 1)] == [None] * 4


def test_pools_of_groups_have_the_variance_of_their_groups():
    rng = np.random.default_rng(3)
    counts = as_counts(sparse.csr_matrix(rng.negative_binomial(1, 0.3, (300, 40)).astype(float)))
    group, pool = rng.integers(-1, 7, 300), np.array([0, 1, 2, 0, 1, 2, 0, 1])  # the last group has no cell
    apart, pooled = sum_groups(counts, group), sum_groups(counts, group, pool)
    assert pooled.squares.shape == (3, 40)
    assert pooled.within(group) is None
    for groups in (np.array([1, 4]), np.arange(7)):
        np.testing.assert_allclose(pooled.excess_variance(groups), apart.excess_variance(groups))
        np.testing.assert_allclose(pooled.pooled(groups).squares, apart.pooled(groups).squares)
