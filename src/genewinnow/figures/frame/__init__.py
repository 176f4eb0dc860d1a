"""What the reports of all commands share: the page, its styles and scripts, and citations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from genewinnow.errors import listing, plural
from genewinnow.figures import palette
from genewinnow.figures.frame.packing import Store

_FRAME = Path(__file__).parent
_SCRIPTS = (
    *("vendor/chart.umd.min.js", "core.js", "export.js", "link.js"),
    *("search.js", "written.js", "table.js"),
    *("marks.js", "axes.js", "svg.js", "values.js", "figure.js", "charts.js"),
)
_PALETTE = {
    ground: {name: colours[at] for name, colours in palette.ON_LIGHT_AND_DARK.items()}
    for at, ground in enumerate(("light", "dark"))
}
_COMMON_WORKS = {
    "Benjamini and Hochberg 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a "
    "practical and powerful approach to multiple testing. "
    "Journal of the Royal Statistical Society B 57:289–300.",
    "Breslow and Clayton 1993": "Breslow NE, Clayton DG (1993). Approximate inference in generalized linear "
    "mixed models. Journal of the American Statistical Association 88:9–25.",
    "Welch 1947": "Welch BL (1947). The generalization of 'Student's' problem when several different "
    "population variances are involved. Biometrika 34:28–35.",
}


def write_page(
    path: Path,
    homes: Sequence[Path],
    scripts: Sequence[str],
    context: Mapping[str, Any],
    data: Any,
) -> None:
    """Write templates/page.html, which extends base.html, as one file that needs no network.

    Templates, and `scripts` in static/, come from the first of `homes` that has them. Scripts run in
    order after the frame's. `context` goes to the template.
    `data` becomes `GW.data`, and may hold arrays, tables and charts: see `Store.pack`.
    """
    files = [_FRAME / "static" / name for name in _SCRIPTS]
    files += [next(filter(Path.exists, (home / "static" / name for home in homes))) for name in scripts]
    store = Store()
    frame = {
        "style": _verbatim(_FRAME / "static" / "report.css"),
        "scripts": [_verbatim(file) for file in files],
        "licences": (_FRAME / "static" / "vendor" / "LICENSE.txt").read_text(encoding="utf-8"),
        "data": store.pack(data),
        "texts": list(store.texts),
        "palette": _PALETTE,
        "blocks": [Markup(block) for block in store.blocks],  # base64 has nothing to escape
        "version": version("genewinnow"),
    }
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(_environment(*homes).get_template("page.html").generate(context, frame=frame))


def _verbatim(path: Path) -> Markup:
    return Markup(path.read_text(encoding="utf-8"))


@cache
def _environment(*homes: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([home / "templates" for home in (*homes, _FRAME)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"plural": plural, "listing": listing, "thousands": "{:,}".format}
    environment.filters["in_full"] = lambda number: repr(float(number)).replace("inf", "Infinity")
    environment.tests["missing"] = pd.isna
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    return environment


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
