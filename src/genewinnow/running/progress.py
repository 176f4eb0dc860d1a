"""Progress of long steps. Stages report it; it is shown only inside `show_progress`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from genewinnow.errors import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_bars: ContextVar[Progress | None] = ContextVar("progress_bars", default=None)


@contextmanager
def show_progress(wanted: bool = True) -> Iterator[None]:
    """Draw a bar on standard error for each running step."""
    if not wanted:
        yield
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal
    ) as bars:
        token = _bars.set(bars)
        try:
            yield
        finally:
            _bars.reset(token)


@contextmanager
def hidden_steps() -> Iterator[None]:
    """Show none of the steps that start inside, as when a step repeats them for each of its folds."""
    token = _bars.set(None)
    try:
        yield
    finally:
        _bars.reset(token)


def announce(line: str) -> None:
    """Print a line above the bars."""
    if (bars := _bars.get()) is not None:
        bars.console.print(printable(line), markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def step(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Mark a step, and give the function that advances it by one."""
    bars = _bars.get()
    if bars is None:
        yield lambda: None
        return
    if bars.disable:  # a log file gets one line a step
        announce(description)
    task = bars.add_task(printable(description), total=total)
    try:
        yield lambda: bars.advance(task)
    finally:
        bars.remove_task(task)
