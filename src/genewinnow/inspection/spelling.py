"""Labels that may be one label, typed in two ways."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import combinations

_MOST_COMPARED, _SHORTEST_WORD = 60, 7


def near_duplicates(levels: Sequence[str]) -> list[tuple[str, ...]]:
    """Sets of labels that differ only in case, separators, a plural, leading zeros or one slip."""
    alike: dict[str, list[str]] = {}
    for level in levels:
        alike.setdefault(_plain(level), []).append(level)
    found = [tuple(spellings) for spellings in alike.values() if len(spellings) > 1]
    if len(alike) <= _MOST_COMPARED:
        found += [pair for pair in combinations((own[0] for own in alike.values()), 2) if _is_slip(*pair)]
    return found


def _plain(label: str) -> str:
    """Signs stay, as in 'CD4-', and so does what parts two numbers."""
    text = re.sub(r"(?<![\d.,])0+(?=\d)", "", label.casefold())
    text = re.sub(r"(?<=[^\W\d])[\s_.-]+(?=\w)|(?<=[\d+])[\s_]+(?=[^\W\d])", "", text)
    return re.sub(r"(?<=[a-z]{4})s$", "", text)


def _is_slip(one: str, other: str) -> bool:
    """One letter added, lost or moved inside a long word. 'GroupA' and 'GroupB' are meant to differ."""
    words = one.casefold().split(), other.casefold().split()
    if len(words[0]) != len(words[1]):
        return False
    differing = [pair for pair in zip(*words, strict=True) if pair[0] != pair[1]]
    if len(differing) != 1:
        return False
    [(first, second)] = differing
    longest = max(len(first), len(second))
    if not ((first + second).isalpha() and longest >= _SHORTEST_WORD):
        return False
    shared = sum(block.size for block in SequenceMatcher(None, first, second).get_matching_blocks())
    return (first[0], first[-1]) == (second[0], second[-1]) and shared == longest - 1
