"""Plain text of a fixed width, in which users' names are only ever text."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from genewinnow.errors import listing

WIDTH = 100
_LONGEST_NAME = 40


def visible(text: str) -> str:
    """Spell out line breaks, terminal escapes and other characters that print nothing."""
    return "".join(
        letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text
    )


def shorten(name: object) -> str:
    """A name cut to a length that a table can hold."""
    text = str(name)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 13]}...{text[-10:]}"


def examples(names: Iterable[object], most: int = 3) -> str:
    """The first few names, quoted and cut short."""
    return listing(map(shorten, names), most)


def grid(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Indented columns, of which the last wraps. Those at `right` are aligned as numbers."""
    table = Table.grid(padding=(0, 2))
    for at in range(len(rows[0])):
        most = None if at == len(rows[0]) - 1 else _LONGEST_NAME
        table.add_column(justify="right" if at in right else "left", overflow="fold", max_width=most)
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    page = io.StringIO()
    console = Console(
        file=page, width=WIDTH, height=25, color_system=None, force_jupyter=False, legacy_windows=False
    )
    console.print(Padding(table, (0, 0, 0, 2), expand=False))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def paragraphs(sentences: Iterable[str]) -> str:
    """Each on its own lines, indented."""
    rows = [[sentence] for sentence in sentences if sentence]
    return grid(rows) if rows else ""
