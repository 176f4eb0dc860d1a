"""What samples are called when a file, a path or another sample has a say in it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

_FILE_ENDING = re.compile(
    r"([._-]?(ReadsPerGene\.out|genes\.results|quant(\.genes)?\.sf|^abundance)|\.(htseq|counts?))?"
    r"(\.(tab|tsv|csv|txt|gct|xls[xm]?|ods))?(\.gz)?$",
    re.IGNORECASE,
)
_ALIGNMENT_ENDING = re.compile(
    r"([._-]?Aligned(\.\w+)?\.out|[._](sorted|sort|markdup|dedup))*\.(bam|sam|cram)$", re.IGNORECASE
)


def from_path(path: Path | None) -> str:
    """Name a sample after its file, or its folder where the tool names all files alike."""
    if path is None:
        return "sample"
    return _FILE_ENDING.sub("", path.name, count=1) or path.absolute().parent.name


def from_headings(headings: Sequence[str]) -> list[str]:
    """Shorten the alignment paths that featureCounts writes, as far as they stay distinct."""
    if not all(_ALIGNMENT_ENDING.search(heading) for heading in headings):
        return list(headings)
    paths = [re.split(r"[/\\]", _ALIGNMENT_ENDING.sub("", heading).rstrip("/\\")) for heading in headings]
    for names in ([parts[-1] for parts in paths], ["/".join(parts[-2:]) for parts in paths]):
        if all(names) and len(set(names)) == len(names):
            return names
    return list(headings)


def across_files(samples: Sequence[Sequence[str]], paths: Sequence[Path]) -> list[str]:
    """Join the files' sample names. One that several files use gets its file's name before it."""
    files = [from_path(path) for path in paths]
    if len(set(files)) < len(files):
        folders = [path.absolute().parent.name for path in paths]
        files = folders if len(set(folders)) == len(folders) else [str(path) for path in paths]
    uses = Counter(name for names in samples for name in set(names))
    return [
        name if uses[name] == 1 else f"{file}/{name}"
        for file, names in zip(files, samples, strict=True)
        for name in names
    ]


def distinct(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name: 'a', 'a (2)'."""
    typed, given = set(names), dict[str, None]()
    for name in names:
        new, number = name, 1
        while new in given or (number > 1 and new in typed):
            number += 1
            new = f"{name} ({number})"
        given[new] = None
    return list(given)
