import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401  (loads BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from genewinnow.cached import cached_property
from genewinnow.running import blas
from genewinnow.running.threads import parallel_map, share_threads, spans, threads_here, use_threads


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


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


class PerThreadBlas(threading.local):
    """Like MKL, or OpenBLAS on OpenMP."""

    num_threads = 3

    def set_num_threads(self, threads):
        self.num_threads = threads


@pytest.mark.parametrize("per_thread", [False, True])
def test_overlapping_calls_keep_blas_serial_and_leave_it_as_it_was(per_thread, monkeypatch):
    library = PerThreadBlas()
    seen = (lambda: {library.num_threads}) if per_thread else blas_threads
    if per_thread:
        monkeypatch.setattr(blas, "_libraries", lambda _: [library])
    first, second = use_threads(2), use_threads(2)
    with threadpool_limits(3, "blas"), ThreadPoolExecutor(1) as other:
        assert seen() == {3}
        first.__enter__()
        other.submit(second.__enter__).result()
        assert list(parallel_map(lambda _: seen(), range(2))) == [{1}, {1}]
        first.__exit__(None, None, None)
        assert other.submit(seen).result() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert seen() == other.submit(seen).result() == {3}


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda number: 1 / number, [2, 1, 0]))


@pytest.mark.parametrize(("length", "size"), [(0, 4), (3, 4), (8, 4), (101, 7)])
def test_spans_cover_the_range_once(length, size):
    pieces = [range(length)[span] for span in spans(length, size)]
    assert [at for piece in pieces for at in piece] == list(range(length))
    assert max(map(len, pieces)) <= size


def test_two_instances_work_out_a_cached_property_at_once():
    both_inside = threading.Barrier(2, timeout=10)

    class Slow:
        @cached_property
        def turn(self):
            return both_inside.wait()

    instances = [Slow(), Slow()]
    with use_threads(2):
        turns = list(parallel_map(lambda each: each.turn, instances))
    assert sorted(turns) == [0, 1]
    assert [each.turn for each in instances] == turns


def test_the_last_long_job_gets_the_threads_of_the_others():
    both_run = threading.Barrier(2, timeout=10)

    def job(is_last):
        at_first = threads_here()
        both_run.wait()
        deadline = time.monotonic() + 10
        while is_last and not threads_here() and time.monotonic() < deadline:
            time.sleep(0.001)
        return at_first, threads_here() if is_last else None

    with use_threads(2):
        assert share_threads(job, [False, True], 2) == [(0, None), (0, 2)]


def test_a_fault_in_one_long_job_ends_the_others_at_their_next_map():
    started, reached_the_end = threading.Event(), []

    def job(fails):
        if fails:
            started.wait(10)
            raise KeyError
        started.set()
        for _ in range(10_000):
            list(parallel_map(time.sleep, [0.001]))
        reached_the_end.append(True)

    with use_threads(2), pytest.raises(KeyError):
        share_threads(job, [True, False], 2)
    assert not reached_the_end
