"""Faults that the user must fix, and helpers for wording them."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterable
from numbers import Integral, Real

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_spells_flags = False
_FLAGS = {"covariates": "--covariate", "k": "-k", "output": "-o"}  # the others are the name, with dashes


def spell_flags(as_flags: bool) -> None:
    """Have this process name options as the command line does, or as Python does."""
    global _spells_flags
    _spells_flags = as_flags


def spells_flags() -> bool:
    """Whether this process names options as the command line does."""
    return _spells_flags


def flag(name: str) -> str:
    """The command line's spelling of a Python option."""
    return _FLAGS.get(name, "--" + name.replace("_", "-"))


def option(name: str, value: object = None) -> str:
    """An option for a message, as its caller would type it: `--method published` or `method='published'`."""
    if not _spells_flags:
        return f"{name}=" if value is None else f"{name}={value!r}"
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    return flag(name) if value is None else f"{flag(name)} {value}"


class InputError(ValueError):
    """The input cannot be analysed as given. The message names the cause and the way out.

    It is a `ValueError`. The command line prints the message, and ends with exit status 2.

    Examples
    --------
    >>> try:
    ...     gw.FitSettings(penalty=-1)
    ... except gw.InputError as error:
    ...     print(error)
    penalty must be above 0, not -1.
    """


class UntestableError(InputError):
    """One cell type or contrast cannot be tested. The others can go on."""


class PairingError(InputError):
    """Samples under one donor's name cannot be of one person."""


def as_text(value: object) -> str:
    """Spell a label as a user would type it: 1.0 is '1', and outer spaces do not count."""
    if isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer():
        return str(int(float(value)))
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text.strip())  # macOS may store 'é' as two characters


def printable(text: object) -> str:
    """Spell out the control characters in users' names, which a terminal would obey. Lines stay lines."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    quoted = [f"'{name}'" for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def plural(count: int, noun: str) -> str:
    """Write '1 cell' or '1,200 cells'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def not_found(name: str, what: str, choices: Iterable[object]) -> InputError:
    """Say that a name is not among the choices, and suggest the nearest one."""
    known = [str(choice) for choice in choices]
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    hint = f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
    options = f"Choose from {listing(known, 30)}." if known else "There are none to choose from."
    return InputError(f"'{name}' is not {what}.{hint} {options}")
