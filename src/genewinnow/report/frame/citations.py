"""References for a methods paragraph, so that the list holds just the works that the text cites."""

from __future__ import annotations

from collections.abc import Mapping


class Citations:
    """`works` maps each short form, such as 'Welch 1947', to its full reference."""

    def __init__(self, works: Mapping[str, str]) -> None:
        self._works = works
        self._cited: set[str] = set()

    def __call__(self, work: str) -> str:
        """Note a work, and give its citation for the text."""
        self._cited.add(work)
        return f"({work})"

    def references(self) -> list[str]:
        """The cited works in alphabetical order."""
        return sorted(self._works[work] for work in self._cited)
