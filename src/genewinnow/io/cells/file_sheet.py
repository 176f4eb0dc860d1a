"""What each of several files is called, and which rows of a sample sheet are about it."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.errors import InputError, as_text
from genewinnow.io.cells.tenx import samples_of_run
from genewinnow.io.metadata import KeyColumn, choose_key
from genewinnow.io.sources import as_list, is_path
from genewinnow.io.text import is_delimited, is_workbook, read_table

_SUFFIX = re.compile(
    r"(\.(h5ad|h5mu|h5|loom|zarr|mtx|rds|rdata|rda|robj|[ct]sv|txt|tab))?(\.gz)?$", re.IGNORECASE
)
_WRITTEN_BY_TOOLS = re.compile(
    r"(^|[._-])((sample_)?(filtered|raw)_(feature|gene)_bc_matri\w+|(cell_feature_)?matrix|Solo\.out)$|"
    r"^(outs|count|filtered|raw|per_sample_outs|Gene(Full\w*)?|counts_(un)?filtered|cells_x_genes(\.total)?|"
    r"af_quant|alevin|quants_mat)$",
    re.IGNORECASE,
)
_HEADS_FILES = re.compile(r"(file|path|folder)[\W_]?(name|path)?", re.IGNORECASE)
_HEADS_SAMPLES = re.compile(r"(sample|library)[\W_]?(name|id)?", re.IGNORECASE)
_LARGEST_SHEET = 2_000_000  # bytes
_WIDEST_SHEET = 100  # columns


def sample_names(sources: Sequence[object]) -> list[str]:
    """A short and distinct name for each: the file's, or its folder's where all files are named alike."""
    paths = [Path(os.path.normpath(Path(s).absolute())) if is_path(s) else None for s in sources]
    words = [[f"data{at + 1}"] if path is None else _telling_parts(path) for at, path in enumerate(paths)]
    for names in (
        [parts[-1] for parts in words],
        [parts[-2:][0] for parts in words],
        ["_".join(parts[-2:]) for parts in words],
    ):
        if len(set(names)) == len(names):
            return names
    return [
        parts[-1] if path is None else str(source)
        for parts, path, source in zip(words, paths, sources, strict=True)
    ]


def _telling_parts(path: Path) -> list[str]:
    parts = [*path.parts[:-1], _SUFFIX.sub("", path.name, count=1)]
    telling = [_WRITTEN_BY_TOOLS.sub("", part) for at, part in enumerate(parts) if not _is_genome(parts, at)]
    return [as_text(part) for part in telling if part]


def _is_genome(parts: list[str], at: int) -> bool:
    return at > 0 and parts[at - 1].endswith("gene_bc_matrices")


def with_samples_apart(source: object) -> list[Any]:
    """The sources, with a run of several samples as one source for each."""
    return [each for one in as_list(source) for each in samples_of_run(one) or [one]]


def names_several(source: object) -> bool:
    """Whether a source is a list of several, a run of several samples, or a sheet that names files."""
    sources = with_samples_apart(source)
    return len(sources) != 1 or files_of_sheet(sources[0]) is not None


def files_of_sheet(source: object) -> tuple[list[Path], pd.DataFrame] | None:
    """The files and the sheet, if the source is a sheet whose column 'file' or 'path' names files."""
    if not is_path(source):
        return None
    path = Path(source)
    is_table = is_delimited(path) or is_workbook(path)
    if is_table and path.is_file() and path.stat().st_size < _LARGEST_SHEET:
        with suppress(InputError):
            sheet = read_table(path)
            for name, values in sheet.items():
                if _HEADS_FILES.fullmatch(str(name)) and sheet.shape[1] <= _WIDEST_SHEET:
                    files = [path.parent / value for value in values]
                    is_named_so = values.is_unique and all(_SUFFIX.sub("", name) != name for name in values)
                    if all(values) and (is_named_so or any(file.exists() for file in set(files))):
                        return files, sheet
    return None


def find_file_rows(
    table: pd.DataFrame, sources: Sequence[object], names: list[str], keys: Sequence[str], folder: Path
) -> Ints:
    """Each row's file, or −1, by the column that names most files. Its paths may start at `folder`."""
    aliases = [_aliases(source, name) for source, name in zip(sources, names, strict=True)]
    uses = Counter(alias for group in aliases for alias in group)
    files = {alias: at for at, group in enumerate(aliases) for alias in group if uses[alias] == 1}
    files |= {name: at for at, name in enumerate(names)}

    def find(text: str, is_headed: bool) -> int:
        if text.isdecimal() and not is_headed:  # any column may hold small numbers
            return -1
        if text in files or not ("/" in text or os.sep in text):
            return files.get(text, -1)
        places = (os.path.realpath(start / text) for start in (folder, Path()))
        return next((files[place] for place in places if place in files), -1)

    candidates = []
    for heading, values in table.items():
        rank = (
            2 if _HEADS_FILES.fullmatch(str(heading)) else int(bool(_HEADS_SAMPLES.fullmatch(str(heading))))
        )
        codes, distinct = pd.factorize(values)
        if len(distinct) <= 10 * len(names) + 10_000:
            found = [find(as_text(value), rank > 0 or heading in keys) for value in distinct]
            rows = np.array([*found, -1])[codes]
            candidates.append(KeyColumn((len(set(found) - {-1}), rank), heading, rows, "file"))
    if complete := [candidate for candidate in candidates if candidate.merit[0] == len(names)]:
        return choose_key(complete, "the metadata table").rows
    return (
        max(candidates, key=lambda candidate: candidate.merit).rows if candidates else np.full(len(table), -1)
    )


def _aliases(source: object, name: str) -> set[str]:
    if not is_path(source):
        return {name}
    path = Path(source)
    aliases = {name, str(path), os.path.realpath(path), path.name, _SUFFIX.sub("", path.name, count=1)}
    aliases.add(_telling_parts(path.absolute())[-1])
    if accession := re.fullmatch(r"(GSM\d+)[._-](.+)", name):  # GEO puts its own number first
        aliases.update(accession.groups())
    return {as_text(alias) for alias in aliases}
