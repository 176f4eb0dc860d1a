"""How a call runs: on how many threads, on which cluster, and whether it shows its progress."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from genewinnow.running.cluster import Scheduler, use_scheduler
from genewinnow.running.progress import show_progress
from genewinnow.running.threads import use_threads


@contextmanager
def running(threads: int | None, scheduler: Scheduler = None, quiet: bool = True) -> Iterator[None]:
    """Enter this before opening the cells: on a cluster, even a small file is left for workers to read."""
    with use_threads(threads), show_progress(not quiet), use_scheduler(scheduler, threads):
        yield
