"""Running the same functions on a Dask cluster, when one is in use, and otherwise on local threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, TypeAlias

from genewinnow.running.threads import Item, Output, parallel_map, share_threads

if TYPE_CHECKING:
    from genewinnow.running.dask_cluster import Cluster

Scheduler: TypeAlias = Any  # an address, 'local' or a `distributed.Client`; Dask need not be installed

_FEWEST_AT_ONCE = 8  # workers may still be queued
_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def use_scheduler(scheduler: Scheduler, threads: int | None) -> Iterator[None]:
    """Send the work of this module's functions to a cluster. With None, nothing changes."""
    if scheduler is None:
        yield
        return
    from genewinnow.running.dask_cluster import connect

    with connect(scheduler, threads) as cluster:
        token = _cluster.set(cluster)
        try:
            yield
        finally:
            _cluster.reset(token)


def on_cluster() -> bool:
    return _cluster.get() is not None


def spread_map(function: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
    """Yield each item's result in order. All that the function refers to travels once to each worker."""
    cluster = _cluster.get()
    return parallel_map(function, items) if cluster is None else cluster.map(function, items)


def on_worker(function: Callable[[], Output]) -> Output:
    """Do one long job on a worker, with all of its threads, or else here."""
    cluster = _cluster.get()
    return function() if cluster is None else cluster.run(function)


def for_workers(function: Callable[[Item], Output]) -> Callable[[Item], Output]:
    """The same for many jobs that share much: what the function refers to travels once to each worker."""
    cluster = _cluster.get()
    return function if cluster is None else cluster.share(function)


def side_by_side(
    function: Callable[[Item], Output], items: Sequence[Item], most_at_once: int
) -> list[Output]:
    """Call a function here for each item: all at once where a cluster does the heavy parts.

    On this machine, `most_at_once` is what its memory has room for.
    """
    if (cluster := _cluster.get()) is None:
        return share_threads(function, items, most_at_once)
    pool = ThreadPoolExecutor(max(cluster.n_threads() + 1, _FEWEST_AT_ONCE))
    try:
        calls = [pool.submit(copy_context().run, function, item) for item in items]
        return [call.result() for call in calls]
    finally:
        pool.shutdown(
            wait=False, cancel_futures=True
        )  # after a fault, leaving the cluster ends the other calls
