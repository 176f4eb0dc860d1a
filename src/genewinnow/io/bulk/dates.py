"""Gene symbols that a spreadsheet turned into dates."""

from __future__ import annotations

import re
from collections import Counter

from genewinnow.errors import listing
from genewinnow.genes import GeneNames, locate

_MONTHS = {"mar": 3, "sep": 9, "oct": 10, "dec": 12}
_DATES = (
    re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)([ T]00:00:00)?"),
    re.compile(r"(?P<day>\d\d?)[-. ]+(?P<month>mar|sep|oct|dec)t?([- ]\d{2,4})?", re.IGNORECASE),
    re.compile(r"(?P<month>mar|sep|oct|dec)-(?P<day>\d\d)", re.IGNORECASE),
)
_INITIALS = frozenset("0123456789MSODmsod")
_RIVALS = {"MARCH1": "MARC1", "MARCH2": "MARC2"}


def restore(names: list[str], known: GeneNames | None) -> tuple[list[str], list[str]]:
    """The names with dates turned back into genes, and sentences that say how."""
    dates = {
        at: symbols
        for at, name in enumerate(names)
        if name[:1] in _INITIALS and ("-" in name or name[0].isdigit()) and (symbols := _symbols(name))
    }
    uses = Counter(symbols[0] for symbols in dates.values())
    restored, turned, doubtful = list(names), [], []
    for at, symbols in dates.items():
        date, rival = names[at].removesuffix(" 00:00:00"), _RIVALS.get(symbols[0])
        if rival and uses[symbols[0]] > 1:
            doubtful.append(date)
            continue
        found = [] if known is None else [s for s in symbols if locate([s], known)[0] >= 0]
        restored[at] = (found or symbols)[0]
        doubt = f" (it could also be {rival})" if rival and rival not in names else ""
        turned.append(f"'{date}' as {restored[at]}{doubt}")
    notes = (
        [f"Gene names that a spreadsheet made into dates were read: {', '.join(turned)}."] if turned else []
    )
    if doubtful:
        notes.append(
            f"The dates {listing(dict.fromkeys(doubtful))} each stand for a MARC and a MARCH gene, which "
            "cannot be told apart, so they match no gene."
        )
    return restored, notes


def _symbols(name: str) -> tuple[str, ...]:
    """The old symbol that a date came from, and then the gene's present one."""
    found = next(filter(None, (pattern.fullmatch(name) for pattern in _DATES)), None)
    if not found:
        return ()
    day, month = int(found["day"]), _MONTHS.get(found["month"].lower()) or int(found["month"])
    if day == 1 and 2002 <= int(found.groupdict().get("year", 0)) <= 2015:
        return ()  # some locales read SEPT2 as September 2002
    if month == 3 and 1 <= day <= 11:
        return f"MARCH{day}", f"MARCHF{day}"
    if month == 9 and 1 <= day <= 14:
        return f"SEPT{day}", f"SEPTIN{day}"
    if month == 10 and 1 <= day <= 11:
        return (f"OCT{day}",)
    return {(9, 15): ("SEP15", "SELENOF"), (12, 1): ("DEC1", "DELEC1")}.get((month, day), ())
