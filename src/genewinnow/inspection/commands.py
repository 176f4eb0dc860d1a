"""A proposal as text to paste: a shell command for files, a Python call for data in memory."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import pandas as pd
from rich.cells import cell_len

from genewinnow.errors import flag
from genewinnow.inspection.proposals import Options, Proposal
from genewinnow.inspection.shell import Shell, can_quote, quote, users_shell
from genewinnow.inspection.text import WIDTH
from genewinnow.options import CALLS


def tabulate_commands(
    proposals: Sequence[Proposal], files: Sequence[str], shared: Options, in_memory: Sequence[str]
) -> pd.DataFrame:
    """Each command's `line`, or its `obstacle`. `in_memory` names the options that are not files."""
    rows = []
    shell = users_shell()
    for each in proposals:
        options = each.options | {name: value for name, value in shared.items() if value}
        if each.obstacle:
            line = ""
        elif files and not in_memory and all(can_quote(word, shell) for word in _words(files, options)):
            line = as_shell(each.command, files, options, shell)
        elif each.command == "plan":
            line = f"gw.load({files[0]!r}).plan()"
        else:
            data = repr(files[0] if len(files) == 1 else list(files)) if files else "data"
            line = as_python(each.command, data, options, in_memory)
        rows.append((each.command, line, each.obstacle, each.notes))
    return pd.DataFrame(rows, columns=["command", "line", "obstacle", "notes"])


def _words(files: Sequence[str], options: Options) -> list[str]:
    values = [value if isinstance(value, tuple) else (value,) for value in options.values()]
    return [*files, *(each for value in values for each in value if isinstance(each, str))]


def as_shell(command: str, files: Sequence[str], options: Options, shell: Shell) -> str:
    """The command, writing to a folder that does not exist yet."""
    parts = [
        f"genewinnow {command}",
        *(quote(f"./{each}" if each.startswith("-") else each, shell) for each in files),
    ]
    for name, value in options.items():
        if isinstance(value, bool):
            parts += [flag(name)] if value else []
        elif value is not None:
            parts += [
                f"{flag(name)} {quote(each, shell)}"
                for each in ([value] if isinstance(value, str) else value)
            ]
    folders = (f"{command}-result{'' if number == 1 else f'-{number}'}" for number in count(1))
    if command != "plan":  # which only prints
        parts.append(f"{flag('output')} {next(name for name in folders if not Path(name).exists())}")
    # cmd and PowerShell continue a line in different ways.
    return _fold(parts, " \\") if shell == "posix" else " ".join(parts)


def as_python(command: str, data: str, options: Options, variables: Sequence[str] = ()) -> str:
    """The call. `variables` are options whose values the caller holds under the same names."""
    given = {name: list(each) if isinstance(each, tuple) else each for name, each in options.items() if each}
    arguments = [data, *(f"{name}={each!r}" for name, each in given.items())]
    arguments += [f"{name}={name}" for name in variables]
    parts = [f"{argument}," for argument in arguments[:-1]] + [f"{arguments[-1]})"]
    return _fold([f"gw.{CALLS.get(command, command)}({parts[0]}", *parts[1:]], "")


def _fold(parts: Sequence[str], continuation: str) -> str:
    lines = [parts[0]]
    for part in parts[1:]:
        if cell_len(f"  {lines[-1]} {part}{continuation}") > WIDTH:
            lines.append(f"    {part}")
        else:
            lines[-1] += f" {part}"
    return f"{continuation}\n".join(lines)
