import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from genewinnow.stats.fdr import benjamini_hochberg


@given(st.lists(st.floats(0, 1) | st.sampled_from([0.01, 1.0]), min_size=1, max_size=40))
def test_matches_scipy(pvalues):
    np.testing.assert_allclose(benjamini_hochberg(np.array(pvalues)), stats.false_discovery_control(pvalues))


def test_missing_values_stay_missing_and_do_not_count():
    np.testing.assert_allclose(benjamini_hochberg(np.array([0.01, np.nan, 0.5])), [0.02, np.nan, 0.5])
    assert np.isnan(benjamini_hochberg(np.array([np.nan]))).all()
