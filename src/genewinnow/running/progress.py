"""Progress of long steps. Stages report it; it is shown only inside `show_progress`.

A step that starts inside no other is a stage. A terminal shows one bar, and a log gets a line for each stage.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from genewinnow.errors import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


class _Display:
    """The steps that are running, oldest first, each with its thread. Only the newest has a visible bar."""

    def __init__(self, bars: Progress) -> None:
        self.bars = bars
        self._running: dict[TaskID, tuple[int, str]] = {}
        self._lock = threading.Lock()

    def print(self, line: str) -> None:
        self.bars.console.print(printable(line), markup=False, emoji=False, highlight=False, soft_wrap=True)

    def start(self, description: str, total: int | None) -> TaskID:
        thread = threading.get_ident()  # cell types run side by side
        with self._lock:
            stage = next((text for owner, text in self._running.values() if owner == thread), None)
            if stage is None and self.bars.disable:
                self.print(description)
            text = description if stage is None else f"{stage} - {description}"
            task = self.bars.add_task(printable(text), total=total, visible=not self._running)
            self._running[task] = thread, description
            self._show_newest()
        return task

    def finish(self, task: TaskID) -> None:
        with self._lock:
            del self._running[task]
            self.bars.remove_task(task)
            self._show_newest()

    def _show_newest(self) -> None:
        for place, task in enumerate(self._running, start=1):
            self.bars.update(task, visible=place == len(self._running))


_display: ContextVar[_Display | None] = ContextVar("progress_display", default=None)


@contextmanager
def show_progress(wanted: bool = True) -> Iterator[None]:
    """Show the steps that start inside, on standard error."""
    if not wanted or _display.get() is not None:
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
        token = _display.set(_Display(bars))
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def hidden_steps() -> Iterator[None]:
    """Show none of the steps that start inside, as when a step repeats them for each of its folds."""
    token = _display.set(None)
    try:
        yield
    finally:
        _display.reset(token)


def announce(line: str) -> None:
    """Print a line above the bar."""
    if (display := _display.get()) is not None:
        display.print(line)


@contextmanager
def step(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Mark a step, and give the function that advances it by one."""
    display = _display.get()
    if display is None:
        yield lambda: None
        return
    task = display.start(description, total)
    try:
        yield lambda: display.bars.advance(task)
    finally:
        display.finish(task)
