"""Mapping a function over pieces of work on local threads, with results in a fixed order."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from threading import Event
from typing import TypeVar

from genewinnow.errors import InputError, option
from genewinnow.running.blas import keep_blas_serial, serial_blas

Item = TypeVar("Item")
Output = TypeVar("Output")

# It is 0 inside a worker, and a function inside a long job, whose share grows as the others end.
_threads: ContextVar[int | Callable[[], int] | None] = ContextVar("threads", default=None)
_MOST_BY_DEFAULT = 16  # each thread holds a block, and memory bandwidth gives out about here


def _available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_BY_DEFAULT)


def usable_threads(threads: int | None) -> int:
    """The number asked for, or the default. Many more than there are cores would only take memory."""
    return min(threads, 4 * (os.cpu_count() or 1)) if threads else _available_cores()


@contextmanager
def use_threads(threads: int | None) -> Iterator[None]:
    """Run maps on this many threads. BLAS gets one, so that results do not depend on the number."""
    if threads is not None and threads < 1:
        raise InputError(f"{option('threads')} must be 1 or more, not {threads}.")
    token = _threads.set(threads and usable_threads(threads))
    try:
        with serial_blas():
            yield
    finally:
        _threads.reset(token)


def keep_threads(threads: int | Callable[[], int]) -> None:
    """Set the threads of a pool's or a cluster's worker, where 0 is none beyond the task's own.

    BLAS stays at one: a task that restored it would change the rounding of others that still run.
    """
    _threads.set(threads)
    keep_blas_serial()


def threads_here() -> int:
    """The threads that a map would use. Inside a worker it has none beyond the caller's own."""
    threads = _threads.get()
    return _available_cores() if threads is None else threads() if callable(threads) else threads


def parallel_map(function: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
    """Yield each item's result in order. Few results wait at a time, and nested maps run serially."""
    if not (threads := threads_here()):
        yield from map(function, items)
        return
    if (
        isinstance(items, Sized) and len(items) < 2
    ):  # a thread takes longer to start than a small piece of work
        alone = Context()
        alone.run(_threads.set, 0)
        with serial_blas():
            results = [alone.run(function, item) for item in items]
        yield from results
        return
    waiting: deque[Future[Output]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=keep_threads, initargs=(0,))
    with serial_blas():
        try:
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def share_threads(
    function: Callable[[Item], Output], items: Sequence[Item], most_at_once: int
) -> list[Output]:
    """Do long jobs side by side, so that no thread waits on one job's serial parts.

    Maps inside the jobs share the threads evenly, and the last job has them all. After a fault or an
    interrupt, the other jobs end at their next map.
    """
    threads = threads_here()
    at_once = min(threads, most_at_once, len(items))
    if at_once < 2:
        return [function(item) for item in items]
    calls: list[Future[Output]] = []
    is_over = Event()

    def share() -> int:
        if is_over.is_set():
            raise CancelledError
        n_left = len(items) - sum(call.done() for call in calls)
        own = threads // min(n_left, at_once)
        return own if own > 1 else 0

    def job(item: Item) -> Output:
        keep_threads(share)
        return function(item)

    with serial_blas():
        pool = ThreadPoolExecutor(at_once)
        try:
            # The context holds the progress bars and the messages' spelling.
            calls += [pool.submit(copy_context().run, job, item) for item in items]
            return [call.result() for call in calls]
        finally:
            is_over.set()
            pool.shutdown(cancel_futures=True)


def spans(length: int, size: int) -> list[slice]:
    """Cut a range into slices of about equal length, none longer than `size`."""
    pieces = max(-(-length // size), 1)
    return [slice(length * piece // pieces, length * (piece + 1) // pieces) for piece in range(pieces)]
