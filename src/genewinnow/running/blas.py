"""Holding BLAS to one thread, so that results do not depend on the cores, and giving it back as it was.

Some builds have one setting for the process, and some have one for each thread.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.RLock()  # the garbage collector may close an abandoned map at any moment
_holders: set[object] = set()
_of_process: dict[Any, int] = {}  # each library's threads before the first holder came


@contextmanager
def serial_blas() -> Iterator[None]:
    """The last call to leave restores the process's setting, and each call that of its own thread."""
    holder = object()
    of_thread: dict[Any, int] = {}
    try:
        with _lock:
            _holders.add(holder)
            for library in _libraries(len(sys.modules)):
                if (threads := library.num_threads) != 1:
                    (_of_process if _limit_is_shared(library) else of_thread)[library] = threads
                    _set(library, 1)
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            for library, threads in of_thread.items():
                _set(library, threads)
            while _of_process and not _holders:
                _set(*_of_process.popitem())


def keep_blas_serial() -> None:
    """Limit BLAS for good, in a thread or process that does only our work."""
    for library in _libraries(len(sys.modules)):
        if library.num_threads != 1:
            _set(library, 1)


@lru_cache(1)
def _libraries(n_modules: int) -> list[Any]:
    """Those that are loaded. The search is slow, and only an import can add one."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _limit_is_shared(library: Any) -> bool:
    """Set the limit from another thread, and see whether it shows in this one."""
    other = threading.Thread(target=_set, args=(library, 1))
    other.start()
    other.join()
    return bool(library.num_threads == 1)


def _set(library: Any, threads: int) -> None:
    """A recent threadpoolctl heeds only the thread that last set OpenBLAS, until that is cleared."""
    let_go = getattr(library, "clear_controlling_thread", lambda force: None)
    let_go(force=True)
    library.set_num_threads(threads)
    let_go(force=True)
