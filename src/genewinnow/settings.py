"""Settings, each declared once. Flags, help, docstrings and checks of choices are made from that.

This file, and every other `settings.py`, imports nothing heavy: `--help` reads them.
"""

from __future__ import annotations

import inspect
import math
import re
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache
from numbers import Integral
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from genewinnow.errors import InputError, not_found, option

Value = TypeVar("Value")
REQUIRED: Any = MISSING


@dataclass(frozen=True)
class Option:
    """A keyword of a public call. With a `group`, which is its heading in `--help`, it is also a flag."""

    sentence: str
    group: str | None = None
    metavar: str | None = None
    kind: Any = None  # what the flag's text is read as; for a setting, its annotation says
    repeats: bool = False
    default: Any = None
    choices: tuple[str, ...] = ()
    keyword: str | None = None  # where it is not the name of the stored field
    n_values: int = 1  # that follow the flag


@dataclass(frozen=True)
class Method:
    """One way of doing a job: a test, a strategy or a solver."""

    name: str
    function: str  # as 'module:name' for `pkgutil.resolve_name`, so that naming a method imports nothing
    sentence: str
    needs: tuple[str, ...] = ()  # of the input
    citation: str | None = None  # in short, as in 'Welch 1947'
    refuses: tuple[str, ...] = ()  # options that it cannot honour


def setting(
    default: Any, sentence: str, group: str | None = None, metavar: str | None = None, **more: Any
) -> Any:
    """A dataclass field with its sentence. With a `group` it is also a keyword and a flag; see `Option`."""
    return field(default=default, metadata={"option": Option(sentence, group, metavar, **more)})


@cache
def described(owner: Any) -> dict[str, Option]:
    """The settings of a dataclass by field, with the kinds, choices and defaults that it declares."""
    hints = get_type_hints(owner)
    found = {}
    for each in fields(owner):
        declared = each.metadata.get("option")
        if declared is None:
            continue
        kind = hints[each.name]
        if get_origin(kind) in (Union, UnionType):
            kind = next(member for member in get_args(kind) if member is not NoneType)
        if declared.kind is not None:
            kind = declared.kind
        elif get_origin(kind) is Literal:
            declared = replace(declared, choices=get_args(kind))
            kind = str
        elif get_origin(kind) is tuple:
            declared = replace(declared, repeats=True)
            kind = get_args(kind)[0]
        found[each.name] = replace(declared, kind=kind, default=each.default)
    return found


def options_of(*owners: Any) -> dict[str, Option]:
    """The settings of these dataclasses that are also keywords and flags, by keyword."""
    settings = (item for owner in owners for item in described(owner).items())
    return {each.keyword or name: each for name, each in settings if each.group}


def changed(settings: Value, **changes: Any) -> Value:
    """A copy with the changes that are not None."""
    given = {name: value for name, value in changes.items() if value is not None}
    return replace(settings, **given)  # type: ignore[type-var]


WHERE = "Keep only the cells with this value of a column. Several values of one column are alternatives."
SEED = "The seed of all random choices."
UNPAIRED = "Equal donor names in two groups are two different donors."
INPUT = {
    "layer": Option(
        "Where the raw counts are: a layer, X or raw. By default they are found.", "Input", "NAME"
    ),
    "metadata": Option("A table of more columns, by cell, donor or file.", "Input", "TABLE", Path),
}
RUNNING = {
    "threads": Option("The threads to use. By default all cores, up to 16.", "Running", kind=int),
    "scheduler": Option("Run on this Dask cluster, or on a 'local' one.", "Running", "ADDRESS|local"),
    "quiet": Option("Show no progress and no summary.", "Running", kind=bool, default=False),
}


def require(holds: bool, name: str, value: object, wanted: str) -> None:
    """Refuse a setting, saying what it should be."""
    if not holds:
        raise InputError(f"{name} must be {wanted}, not {value}.")


def require_whole(name: str, value: object, lowest: int, highest: float = math.inf) -> None:
    """Refuse anything but a whole number in a range."""
    span = f"{lowest} or more" if highest == math.inf else f"between {lowest} and {highest}"
    holds = isinstance(value, Integral) and lowest <= int(value) <= highest
    require(holds, name, value, f"a whole number, {span}")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse a name that is not among the choices."""
    if value not in choices:
        raise not_found(str(value), f"a choice for {name}", choices)


def require_choices(settings: Any) -> None:
    """Hold each field to the `Literal` of its annotation."""
    owner: Any = type(settings)
    for name, each in described(owner).items():
        value = getattr(settings, name)
        is_unset = value is None and each.default is None
        if each.choices and not is_unset:
            require_choice(option(name) if each.group else name, value, each.choices)


_ALIASES_IN_WORDS = {
    "CellSource": "AnnData | path | list of them",
    "Floats": "ndarray",
    "GeneSets": "path | list of paths | dict | DataFrame",
    "Lineage": "path | DataFrame | dict",
    "PathLike": "path",
    "Scheduler": "str | distributed.Client | None",
    "pd.DataFrame": "DataFrame",
}


def documented(options: Mapping[str, Option] | None = None) -> Callable[[Value], Value]:
    """Fill a docstring's line `{options}` with the parameters that it does not describe itself.

    The sentences are those of `options`. Without them, they are those of the dataclass's own settings.
    """

    def fill(target: Any) -> Any:
        text = inspect.cleandoc(target.__doc__ or "")
        known = described(target) if options is None else options
        entries = [
            _entry(parameter, known[name])
            for name, parameter in inspect.signature(target).parameters.items()
            if name in known and f"\n{name} : " not in text
        ]
        target.__doc__ = text.replace("{options}", "\n".join(entries))
        return target

    return fill


def _entry(parameter: inspect.Parameter, about: Option) -> str:
    kind = re.sub(r"[\w.]+", lambda word: _ALIASES_IN_WORDS.get(word[0], word[0]), str(parameter.annotation))
    kind = kind.removesuffix(" | None").replace(" | ", " or ")
    if about.choices:
        kind = "{" + ", ".join(map(repr, about.choices)) + "}"
    default = about.default if parameter.default is None else parameter.default
    if isinstance(default, str | int | float):
        kind += f", default {default!r}"
    elif default is not parameter.empty:
        kind += ", optional"
    return f"{parameter.name} : {kind}\n{textwrap.indent(textwrap.fill(about.sentence, 96), '    ')}"
