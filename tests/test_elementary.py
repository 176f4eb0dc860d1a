import numpy as np
import pytest

from genewinnow.arrays import aligned_zeros, sorted_quantile
from genewinnow.elementary import exp32, log32


def test_the_exponential_is_within_a_few_roundings_and_never_subnormal():
    powers = np.linspace(-80, 80, 2001, dtype=np.float32)
    np.testing.assert_allclose([exp32(power) for power in powers], np.exp(powers.astype(float)), rtol=5e-6)
    assert exp32(np.float32(-np.inf)) == exp32(np.float32(-80)) > np.finfo(np.float32).tiny
    assert np.isnan(exp32(np.float32(np.nan)))


def test_the_logarithm_is_within_a_few_roundings():
    values = np.append(np.geomspace(1e-37, 1e37, 2000), np.linspace(0.5, 2, 500)).astype(np.float32)
    np.testing.assert_allclose([log32(value) for value in values], np.log(values.astype(float)), rtol=5e-7)


@pytest.mark.parametrize("length", [1, 2, 9, 100])
def test_a_sorted_quantile_is_numpys(length):
    values = np.sort(np.random.default_rng(length).normal(size=length))
    for share in (0, 0.02, 0.25, 0.9, 1):
        assert sorted_quantile(values, share) == pytest.approx(np.quantile(values, share))


@pytest.mark.parametrize(("shape", "dtype"), [((9,), float), ((3, 5), np.float32), ((1,), np.float32)])
def test_a_kernels_arrays_start_a_cache_line_and_lie_apart(shape, dtype):
    arrays = [aligned_zeros(*shape, dtype=dtype) for _ in range(50)]
    assert all(array.shape == shape and array.dtype == dtype and not array.any() for array in arrays)
    starts = np.sort([array.ctypes.data for array in arrays])
    assert not (starts % 64).any()
    assert np.diff(starts).min() >= arrays[0].nbytes + 1024
