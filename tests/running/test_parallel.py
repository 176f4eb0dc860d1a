import threading

import pytest

from genewinnow.running.threads import parallel_map, spans, use_threads


def test_results_keep_their_order_when_later_work_ends_first():
    second_is_done = threading.Event()

    def work(number):
        if number == 0:
            second_is_done.wait(10)
        second_is_done.set()
        return number

    with use_threads(2):
        assert list(parallel_map(work, range(20))) == list(range(20))


def test_a_nested_map_stays_on_its_thread():
    def inner_threads(_):
        return set(parallel_map(lambda _: threading.get_ident(), range(4))) - {threading.get_ident()}

    assert list(parallel_map(inner_threads, range(2))) == [set(), set()]


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda number: 1 / number, [2, 1, 0]))


@pytest.mark.parametrize(("length", "size"), [(0, 4), (3, 4), (8, 4), (101, 7)])
def test_spans_cover_the_range_once(length, size):
    pieces = [range(length)[span] for span in spans(length, size)]
    assert [at for piece in pieces for at in piece] == list(range(length))
    assert max(map(len, pieces)) <= size
