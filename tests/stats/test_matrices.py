import numpy as np

from genewinnow.stats.matrices import Design, independent_columns, is_estimable

ONE, ARM, RUN = np.ones(6), np.repeat([0.0, 1], 3), np.tile([0.0, 1], 3)


def test_a_column_is_kept_unless_earlier_ones_span_it():
    matrix = np.column_stack([ONE, ARM, 0 * ONE, 1e6 * (1 - ARM), 1e-6 * RUN])
    assert independent_columns(matrix).tolist() == [True, True, False, False, True]


def test_only_the_sum_of_two_equal_columns_is_estimable():
    matrix = np.column_stack([ONE, ARM, ARM, RUN])
    contrasts = [[0, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]]
    assert [is_estimable(matrix, np.array([row], float)) for row in contrasts] == [False, True, True]


def test_rows_are_summed_and_paired_by_donor():
    design = Design(np.ones((3, 1)), np.array([0, 0, 1]))
    assert design.by_donor(np.array([1.0, 2, 4])).tolist() == [3, 4]
    assert list(zip(*design.pairs, strict=True)) == [(0, 0), (1, 0), (1, 1), (2, 2)]
