"""What a run says beside its numbers: the status of a table's row, and notes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

# A row that took part has one of these. Any other status is the reason why it did not.
USED = "used"
TESTED = "tested"

NoteKind = Literal["design", "answer", "warning", "gene sets", "remark"]


class Note(str):
    """A sentence for the user. Code tells notes apart by `kind`, never by their words or their order.

    Parameters
    ----------
    text : str
        The sentence. The note is this string in every other way.
    kind : {'design', 'answer', 'warning', 'gene sets', 'remark'}
        What it is about.
    """

    kind: NoteKind

    def __new__(cls, text: str, kind: NoteKind = "remark") -> Note:
        note = super().__new__(cls, text)
        note.kind = kind
        return note


def as_note(text: str) -> Note:
    """A plain string is a remark."""
    return text if isinstance(text, Note) else Note(text)


def of_kind(notes: Iterable[str], *kinds: NoteKind) -> list[Note]:
    """The notes of these kinds."""
    return [note for note in map(as_note, notes) if note.kind in kinds]


def not_of_kind(notes: Iterable[str], *kinds: NoteKind) -> list[Note]:
    """The notes of all other kinds."""
    return [note for note in map(as_note, notes) if note.kind not in kinds]
