import numpy as np
import pytest
from plot.cases import case
from support import cohort

import genewinnow as gw


def drawn(label="", **options):
    return [
        np.vstack([each.get_offsets() for each in ax.collections if each.get_label().startswith(label)])
        for ax in gw.plot.fitted_against_observed(case("esvd"), **options).axes
    ]


def test_max_points_sets_how_many_pairs_are_drawn():
    assert len(drawn()[0]) == 5000
    assert len(drawn(max_points=300)[0]) == 300
    assert len(drawn(max_points=7000, data=cohort())[0]) == 7000
    panels = drawn(max_points=50, genes=["GENE0001", "GENE0002"], data=cohort())
    assert [len(points) for points in panels] == [50, 50]


def test_enough_points_show_each_count_once_beside_its_own_fit():
    cells = cohort()
    observed, fitted = drawn(max_points=10**6, data=cells)[0].T
    counts = cells.X[:, case("esvd").cell_type().cohort.genes].toarray()
    np.testing.assert_array_equal(np.sort(observed), np.sort(counts.ravel()))
    assert np.corrcoef(observed, fitted)[0, 1] > 0.8


def test_num_sd_sets_what_is_far_and_the_length_of_the_bars():
    assert len(drawn("beyond 1.5 SD", num_sd=1.5)[0]) > 4 * len(drawn("beyond 3 SD")[0])
    reach = []
    for num_sd in (20, 40):
        ax = gw.plot.fitted_against_observed(case("esvd"), bars=True, num_sd=num_sd, max_points=20).axes[0]
        reach.append(
            np.array(ax.collections[0].get_segments())[:, 1, 1] - ax.collections[1].get_offsets()[:, 1]
        )
    np.testing.assert_allclose(reach[1], 2 * reach[0], rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"max_points": 5001}, "data="), ({"max_points": 0}, "max_points"), ({"num_sd": 0}, "num_sd")],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(gw.InputError, match=words):
        drawn(**options)
