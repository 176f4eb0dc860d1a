"""A connection to a Dask scheduler, and tasks that survive the loss of a worker."""

from __future__ import annotations

import logging
import operator
import pickle
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from contextvars import Context
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from genewinnow.cached import cached_property
from genewinnow.errors import InputError, option, spell_flags, spells_flags
from genewinnow.running.progress import step
from genewinnow.running.threads import Item, Output, keep_threads, usable_threads

try:
    import cloudpickle
    import dask
    import distributed
except ImportError as error:
    raise InputError(
        f"{option('scheduler')} needs Dask, which is not installed. Run: pip install 'dask[distributed]'"
    ) from error

_RELEASE = version("genewinnow")
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"  # a function travels as its bytecode
_SECONDS_TO_CONNECT = 10
_TASKS_PER_CENSUS = 32  # workers come and go


@contextmanager
def connect(scheduler: Any, threads: int | None) -> Iterator[Cluster]:
    """Join a scheduler, or start one for 'local'. A client that the caller gave stays open."""
    with ExitStack() as stack:
        # A function carries the cells' labels, which Dask would warn of.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "100GB"}))
        log = logging.getLogger("distributed.client")  # it would add tracebacks to our own messages
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        if isinstance(scheduler, distributed.Client):
            client = scheduler
        elif scheduler == "local":
            with step("Starting workers"):
                client = stack.enter_context(_join(stack.enter_context(start_local(threads))))
        elif isinstance(scheduler, str):
            client = stack.enter_context(_join(scheduler))
        else:
            raise InputError(
                f"{option('scheduler')} takes an address, 'local' or a Dask Client, "
                f"not {type(scheduler).__name__}."
            )
        if client.status != "running":
            raise InputError(
                f"The Dask client is closed. Make a new one, or leave out {option('scheduler')}."
            )
        cluster = Cluster(client)
        stack.callback(cluster.leave)
        cluster.require_same_python()
        if not cluster.n_threads():  # said even when quiet, as the wait has no end
            logging.getLogger("genewinnow").warning("Waiting for workers to join the scheduler.")
        yield cluster


def start_local(threads: int | None) -> Any:
    """A worker process for each thread, reachable from this machine alone."""
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(
        n_workers=usable_threads(threads),
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs=loopback,
        silence_logs=logging.CRITICAL,
    )


def _join(address: Any) -> Any:
    try:
        return distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}'. Give the address that the scheduler printed, like "
            f"tcp://host:8786, or use {option('scheduler', 'local')}, or leave it out to run on threads."
        ) from error


class Cluster:
    """Tasks hold only bytes and Python's own functions, so the scheduler needs none of this package.

    A function is itself the result of a task, not scattered data, so Dask can remake it on any worker.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()
        self._has_left = False
        self._lock = threading.Lock()  # other threads may still submit while the caller leaves

    def n_threads(self) -> int:
        with _explaining_faults():
            return sum(self._client.nthreads().values())

    def require_same_python(self) -> None:
        """Ask the workers that are there. Each task checks those that join later."""
        with _explaining_faults():
            workers = self._client.get_versions()["workers"]
        for worker in workers.values():
            _require_python(".".join(worker["packages"]["python"].split(".")[:2]), _PYTHON)

    def map(self, function: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
        """Yield each item's result in order. Few results wait on the workers at a time."""
        task = self._send(function, all_threads=False)
        waiting: deque[Any] = deque()
        for number, item in enumerate(items):
            if number % _TASKS_PER_CENSUS == 0:
                most_waiting = 2 * self.n_threads() + 2
            waiting.append(self._submit(operator.call, task, cloudpickle.dumps((item,))))
            while len(waiting) > most_waiting:
                yield _result(waiting.popleft())
        while waiting:
            yield _result(waiting.popleft())

    def run(self, function: Callable[[], Output]) -> Output:
        """The result of one long job."""
        return _result(self._submit(operator.call, self._send(function, all_threads=True), pickle.dumps(())))

    def share(self, function: Callable[[Item], Output]) -> Callable[[Item], Output]:
        """A function whose calls are long jobs. What it refers to travels once to each worker."""
        task = self._send(function, all_threads=True)
        return lambda item: _result(self._submit(operator.call, task, cloudpickle.dumps((item,))))

    def leave(self) -> None:
        """Withdraw what has not finished."""
        with self._lock:
            self._has_left = True
            futures = list(self._futures)
        if self._client.status == "running":
            self._client.cancel(futures)

    def _send(self, function: Callable[..., Any], all_threads: bool) -> Any:
        task = _Task(_RELEASE, cloudpickle.dumps((function, spells_flags())), all_threads)
        return self._submit(pickle.loads, pickle.dumps(task))

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock, _explaining_faults():
            if self._has_left:
                raise CancelledError
            future = self._client.submit(function, *arguments, pure=False)
            self._futures.add(future)
        return future


@dataclass(frozen=True)
class _Task:
    release: str
    function: bytes
    all_threads: bool
    python: str = field(default_factory=lambda: _PYTHON)

    def __call__(self, arguments: bytes) -> Any:
        if self.release != _RELEASE:
            raise InputError(
                f"A worker has genewinnow {_RELEASE}, and this is {self.release}. Install the same on all."
            )
        _require_python(_PYTHON, self.python)
        threads = distributed.get_worker().state.nthreads if self.all_threads else 0
        return Context().run(self._run, threads, arguments)

    def _run(self, threads: int, arguments: bytes) -> Any:
        keep_threads(threads)
        function, as_flags = self._loaded
        spell_flags(as_flags)  # a message is for the caller, wherever it is made
        return function(*pickle.loads(arguments))

    @cached_property
    def _loaded(self) -> tuple[Callable[..., Any], bool]:
        return pickle.loads(self.function)

    def __reduce__(self) -> tuple[Any, ...]:
        # Every release takes these three, and so lives to say that it is another release.
        return _Task, (self.release, self.function, self.all_threads), {"python": self.python}


def _require_python(of_worker: str, of_caller: str) -> None:
    if of_worker != of_caller:
        raise InputError(
            f"A Dask worker runs Python {of_worker}, and this is Python {of_caller}. "
            "Start the workers in this Python environment."
        )


def _result(future: Any) -> Any:
    with _explaining_faults():
        try:
            return future.result()
        except OSError as error:
            if future.status != "error":
                raise
            fault = error  # the task's own, and no sign of a lost connection
    raise fault


@contextmanager
def _explaining_faults() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"A worker cannot load genewinnow ({error}). Start the workers in this Python environment."
        ) from error
    except distributed.KilledWorker as error:
        raise InputError(
            "Several workers died on the same task, most likely for lack of memory. "
            "Give each worker 2 GB for each of its threads."
        ) from error
    except (CancelledError, OSError, distributed.client.ClosedClientError) as error:
        raise InputError(
            "The connection to the Dask scheduler was lost. Start the cluster, and run the command again."
        ) from error
