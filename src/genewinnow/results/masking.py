"""A copy of a result in which donors, samples and cells go by numbers, and the key to them.

Every text of the result is visited, so that a new field is masked without being listed here.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from genewinnow.cached import cached_property
from genewinnow.errors import InputError, option
from genewinnow.genes import GeneNames
from genewinnow.io import drafts
from genewinnow.io.tables import write_table
from genewinnow.status import Note

Value = TypeVar("Value")

# What a field or a column holds, by its name.
_NAMES = {"donor": "donor", "donors": "donor", "subject": "donor", "sample": "sample"}
_POINTS_AT_NAMES = ("depends_on_donor", "batch", "batches", "platform")
_CELLS = ("cell", "influential_cell")
_GROUPS = ("cell_type", "condition")
_PROSE = ("notes", "status", "reason", "flag", "remedies")
_ADJUSTING = ("batches", "covariates", "show")  # settings that name further columns
_OF_GENES = re.compile(r"((leading|top|foreign|control)_)?genes?|gene_sets?|(other_)?symbol|selected")
_DIGESTS = ("fingerprint", "cell_names")
_QUOTED = re.compile(r"(?<!\w)'(.+?)'(?!\w)")
_WITH_DETAIL = re.compile(r"(.+) \((.+)\)")
_LEVEL_OF_TERM = re.compile(r"([^:\[\]]+)\[(.+?)\](?=:|$)")
_SHORTEST_INSIDE = 3  # a shorter name is looked for only in batches and covariates, where a slip costs little
_HIDDEN = "…"


def masked(result: Value) -> tuple[Value, pd.DataFrame]:
    """The masked copy, and the key: a row for each name, with its `kind` and its `alias`."""
    aliases = _Aliases.of(result)
    if not aliases.by_kind["donor"] and not aliases.by_kind["sample"]:
        raise InputError(
            f"{option('mask_donors')} finds no donors or samples in this result. Name their column with "
            f"{option('donor')}, or leave the option out."
        )
    labelled = _map_texts(result, aliases.mask_labels)
    held = {text for place, texts in _texts(labelled) if place not in _PROSE for text in texts}

    def mask_prose(place: str, texts: list[str]) -> list[str]:
        return [aliases.mask_sentence(text, held) for text in texts] if place in _PROSE else texts

    rows = [(kind, *pair) for kind, names in aliases.by_kind.items() for pair in names.items()]
    return _map_texts(labelled, mask_prose), pd.DataFrame(rows, columns=["kind", "name", "alias"])


def write_key(key: pd.DataFrame, path: Path) -> None:
    """Write the key for its owner's eyes. Another key there is set aside, as shared copies may need it."""
    with drafts.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with drafts.whole_file(path) as draft:
        write_table(key, draft)
        draft.chmod(0o600)
        if path.is_file() and path.read_bytes() != draft.read_bytes():
            older = (path.with_suffix(f".{number}.tsv") for number in count(1))
            path.rename(next(place for place in older if not place.exists()))


@dataclass(frozen=True)
class _Aliases:
    """`roles` gives the kind of name in each column, and `groups` are labels that belong to no one donor.

    A label of an `adjusting` column that holds a name is replaced whole, as a pool may also name others.
    """

    by_kind: dict[str, dict[str, str]]
    roles: dict[str, str]
    groups: frozenset[str]
    cells: dict[str, str]
    adjusting: frozenset[str]

    @classmethod
    def of(cls, result: Any) -> _Aliases:
        parts = list(_parts(result))
        settings = [part for part in parts if is_dataclass(part)]
        roles = _NAMES | {
            column: kind
            for part in settings
            for field, kind in _NAMES.items()
            if isinstance(column := getattr(part, field, None), str)
        }
        found: dict[str, dict[str, None]] = {"donor": {}, "sample": {}, "cell": {}}
        for place, texts in _texts(result, skip_single=True):
            if kind := "cell" if place in _CELLS else roles.get(place):
                found[kind] |= dict.fromkeys(filter(None, texts))
        numbered = {
            kind: {name: f"{kind}_{number:0{len(str(len(names)))}}" for number, name in enumerate(names, 1)}
            for kind, names in found.items()
        }
        cells = numbered.pop("cell")
        tables = [part for part in parts if isinstance(part, pd.DataFrame)]
        lists = [getattr(part, field, ()) for part in settings for field in _ADJUSTING]
        adjusting = frozenset(column for columns in lists if isinstance(columns, tuple) for column in columns)
        return cls(numbered | {"label": {}}, roles, _shared_labels(tables), cells, adjusting)

    @cached_property
    def _of_name(self) -> dict[str, str]:
        return self.by_kind["sample"] | self.by_kind["donor"]

    @cached_property
    def _inside(self) -> re.Pattern[str]:
        """Finds a name within a label, as in 'P12_run1'. A group such as 'CD4 T' hides a donor 'CD4'."""
        names = [name for name in self._of_name if len(name) >= _SHORTEST_INSIDE]
        choices = sorted({*names, *self.groups}, key=lambda name: (-len(name), name))
        return re.compile("|".join(map(_whole, choices)) or "(?!)")

    def _mask_inside(self, text: str) -> str:
        return self._inside.sub(
            lambda name: name[0] if name[0] in self.groups else self._of_name[name[0]], text
        )

    @cached_property
    def _hint(self) -> re.Pattern[str]:
        names = [name for name in self._of_name if len(name) >= _SHORTEST_INSIDE - (not name.isdigit())]
        return re.compile("|".join(map(_whole, names)) or "(?!)", re.IGNORECASE)

    def _mask_name(self, text: str, place: str) -> str:
        """Mask a value of a column of donors, samples, batches or covariates."""
        if place in self.roles:
            return self.by_kind[self.roles[place]].get(text) or self._mask_inside(text)
        if place == "depends_on_donor" and text in self._of_name:
            return self._of_name[text]
        labels = self.by_kind["label"]
        return labels.setdefault(text, f"label_{len(labels) + 1}") if self._hint.search(text) else text

    def mask_labels(self, place: str, texts: list[str]) -> list[str]:
        """Mask the distinct texts of one field or column."""
        if place in self.roles or place in self.adjusting or place in _POINTS_AT_NAMES:
            return [self._mask_name(text, place) for text in texts]
        if place in _CELLS:  # barcodes often begin with a sample's name
            return [self.cells.get(text, text) for text in texts]
        if place == "where":
            return [self._mask_choice(text) for text in texts]
        if place in _PROSE or place in _DIGESTS or _OF_GENES.fullmatch(place):
            return texts
        return [self._mask_inside(_LEVEL_OF_TERM.sub(self._mask_level, text)) for text in texts]

    def _mask_level(self, found: re.Match[str]) -> str:
        term, level = found.groups()
        return (
            f"{term}[{self._mask_name(level, term)}]" if term in {*self.roles, *self.adjusting} else found[0]
        )

    def _mask_choice(self, text: str) -> str:
        """A choice of cells may name a donor whom the result does not hold."""
        column, _, value = text.partition("=")
        if column.strip(" !") in self.roles:
            return f"{column}={self._of_name.get(value.strip(), _HIDDEN)}"
        return f"{column}={self._mask_name(value, column)}" if value else text

    def mask_sentence(self, text: str, held: Collection[str]) -> str:
        """A sentence may quote only what the masked result holds: files and unmatched rows have names too."""

        def mask(quoted: str) -> str:
            if quoted in self._of_name:
                return _HIDDEN if quoted in self.groups else self._of_name[quoted]
            if quoted in self.by_kind["label"]:
                return self.by_kind["label"][quoted]
            if (inside := self._mask_inside(quoted)) in held:
                return inside
            if pair := _WITH_DETAIL.fullmatch(quoted):
                return f"{mask(pair[1])} ({mask(pair[2])})"
            return _HIDDEN

        pieces = _QUOTED.split(text)
        pieces[1::2] = [f"'{mask(quoted)}'" for quoted in pieces[1::2]]
        # Outside quotes, a number is a count and not a name.
        pieces[::2] = [
            self._inside.sub(lambda name: name[0] if name[0].isdigit() else self._mask_inside(name[0]), piece)
            for piece in pieces[::2]
        ]
        return Note("".join(pieces), text.kind) if isinstance(text, Note) else "".join(pieces)


def _whole(name: str) -> str:
    """A pattern for a name that is not part of a longer word or number: 'P12' is not in 'P123'."""
    is_word = not re.search(r"\d", name)
    before = r"(?<![^\W\d_])" if is_word else r"(?<!\d)" if name[0].isdigit() else ""
    after = r"(?![^\W\d_])" if is_word else r"(?!\d)" if name[-1].isdigit() else ""
    return f"{before}{re.escape(name)}{after}"


def _shared_labels(tables: list[pd.DataFrame]) -> frozenset[str]:
    """The cell types and conditions, but for those of a single donor, such as 'Tumour P12'."""
    labels: set[str] = set()
    private: set[str] = set()
    for table in tables:
        for column in table.columns.intersection(_GROUPS):
            labels |= set(table[column].dropna().unique())
            if "donor" in table:
                n_donors = table.groupby(column)["donor"].nunique()
                private |= set(n_donors.index[n_donors == 1])
            elif "n_donors" in table:
                private |= set(table[column][table["n_donors"].eq(1).fillna(False)])
    return frozenset(label for label in labels - private if isinstance(label, str) and label)


def _parts(value: Any) -> Iterator[Any]:
    """The value, and the dataclasses and tables within it."""
    yield value
    if is_dataclass(value):
        for field in fields(value):
            yield from _parts(getattr(value, field.name))


def _texts(value: Any, skip_single: bool = False) -> list[tuple[str, list[str]]]:
    """The distinct texts of each field and column. A field of one text is a setting, such as a heading."""
    found = []

    def note(place: str, texts: list[str]) -> list[str]:
        found.append((place, texts))
        return texts

    _map_texts(value, note, skip_single=skip_single)
    return found


def _map_texts(
    value: Any, change: Callable[[str, list[str]], list[str]], place: str = "", skip_single: bool = False
) -> Any:
    """Copy a value, changing the texts of each field and column together."""

    def within(part: Any, name: str = place) -> Any:
        return _map_texts(part, change, name, skip_single)

    if isinstance(value, GeneNames):
        change("genes", [*value.names, *value.symbols])
        return value
    if isinstance(value, str):
        return value if skip_single else change(place, [value])[0]
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{field.name: within(getattr(value, field.name), field.name) for field in fields(value)}
        )
    if isinstance(value, tuple):
        is_text = bool(value) and isinstance(value[0], str)
        return tuple(change(place, list(value)) if is_text else map(within, value))
    if isinstance(value, dict):
        return dict(zip(change(place, list(value)), map(within, value.values()), strict=True))
    if isinstance(value, pd.DataFrame):
        table = pd.DataFrame({name: within(column, str(name)) for name, column in value.items()}, value.index)
        return table.set_axis(change("headings", list(value.columns)), axis=1)
    if isinstance(value, pd.Series) and pd.api.types.infer_dtype(value) == "string":
        codes, distinct = pd.factorize(value)
        texts = np.array([*change(place, distinct.tolist()), None], dtype=object)  # missing has code −1
        return pd.Series(texts[codes], value.index, value.dtype)
    return value
