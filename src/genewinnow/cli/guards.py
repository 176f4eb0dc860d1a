"""What holds for every command: its inputs are safe from its output, and a signal ends it cleanly."""

from __future__ import annotations

import functools
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

_STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _Stopped(KeyboardInterrupt):
    """Python ends by SIGINT, whatever came, once a plain KeyboardInterrupt has passed through an `exec`."""


def sparing_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """The command, but it first refuses an `output` that would replace any other path it is given."""

    @functools.wraps(command)
    def guarded(**options: Any) -> None:
        if isinstance(output := options.get("output"), Path):
            from genewinnow.io.folder import require_apart

            given = [value for name, value in options.items() if name != "output"]
            items = [item for value in given for item in (value if isinstance(value, list) else [value])]
            require_apart(output, [item for item in items if isinstance(item, Path)])
        command(**options)

    return guarded


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Make a kill or a closed terminal unwind as Ctrl-C does. A second signal ends the process at once."""
    received: list[int] = []
    before = {number: signal.getsignal(number) for number in _STOPPING}
    heeded = [number for number in _STOPPING if before[number] is not signal.SIG_IGN]  # as under nohup
    report_unraisable = sys.unraisablehook

    def stop(number: int, _: object) -> None:
        received.append(number)
        for each in heeded:
            signal.signal(each, signal.SIG_DFL)
        raise _Stopped

    def unraisable(fault: sys.UnraisableHookArgs) -> None:
        if received:  # it arrived in a callback or a finaliser, where nothing can unwind
            signal.raise_signal(received[0])
        report_unraisable(fault)

    for number in heeded:
        signal.signal(number, stop)
    sys.unraisablehook = unraisable
    try:
        yield
    finally:
        sys.unraisablehook = report_unraisable
        for number in heeded:
            signal.signal(number, before[number])
        if received:  # whatever exception a library has made of it
            typer.echo("Stopped.", err=True)
            sys.exit(128 + received[0])
