"""Helpers for a methods paragraph, whose list of references holds just the works that it cites."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

_COMMON_WORKS = {
    "Benjamini and Hochberg 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a "
    "practical and powerful approach to multiple testing. "
    "Journal of the Royal Statistical Society B 57:289–300.",
    "Breslow and Clayton 1993": "Breslow NE, Clayton DG (1993). Approximate inference in generalized linear "
    "mixed models. Journal of the American Statistical Association 88:9–25.",
    "Welch 1947": "Welch BL (1947). The generalization of 'Student's' problem when several different "
    "population variances are involved. Biometrika 34:28–35.",
}


class Citations:
    """`works` maps each short form, such as 'Welch 1947', to its full reference. Some are built in."""

    def __init__(self, works: Mapping[str, str]) -> None:
        self._works = {**_COMMON_WORKS, **works}
        self._cited: set[str] = set()

    def __call__(self, work: str) -> str:
        """Note a work, and give its citation for the text."""
        self._cited.add(work)
        return f"({work})"

    def references(self) -> list[str]:
        """The cited works in alphabetical order."""
        return sorted(self._works[work] for work in self._cited)


def joined(names: Iterable[str]) -> str:
    """Write 'a, b and c'."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
