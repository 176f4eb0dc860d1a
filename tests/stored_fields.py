"""The fields that result folders store. Run this file to rewrite their listing, `stored_fields.json`.

A class is listed by its place in the result, since its name is not stored. A `?` marks a default.
"""

import json
import typing
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path

from genewinnow.loading import KINDS

LISTING = Path(__file__).with_suffix(".json")


def listing() -> dict[str, str]:
    return {place: names for command, kind in KINDS.items() for place, names in _classes(command, kind)}


def _classes(place, kind):
    if not is_dataclass(kind):
        for argument in typing.get_args(kind):
            yield from _classes(place, argument)
        return
    required = {part.name for part in fields(kind) if part.default is part.default_factory is MISSING}
    names = sorted(part.name for part in fields(kind))
    yield place, " ".join(name if name in required else f"{name}?" for name in names)
    hints = typing.get_type_hints(kind)
    for name in names:
        yield from _classes(f"{place}.{name}", hints[name])


def breaks(then: dict[str, str], now: dict[str, str]) -> list[str]:
    """The changes that would keep a folder with the fields of `then` from opening."""
    found = []
    for place in sorted(then.keys() & now.keys()):
        stored = then[place].replace("?", "").split()
        known = now[place].replace("?", "").split()
        required = [name for name in now[place].split() if not name.endswith("?")]
        found += [f"{place}.{name} is gone" for name in stored if name not in known]
        found += [f"{place}.{name} is new and has no default" for name in required if name not in stored]
    return found


if __name__ == "__main__":
    LISTING.write_text(json.dumps(listing(), indent=2) + "\n")
