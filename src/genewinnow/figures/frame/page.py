"""Rendering a command's template inside the shared page."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from genewinnow.errors import listing, plural
from genewinnow.figures import palette
from genewinnow.figures.frame.packing import Store

_FRAME = Path(__file__).parent
_SCRIPTS = ("vendor/chart.umd.min.js", "core.js", "table.js", "charts.js", "tiles.js")
_PALETTE = {name.lower(): value for name, value in vars(palette).items() if name.isupper()}


def write_page(
    path: Path,
    homes: Sequence[Path],
    scripts: Sequence[str],
    context: Mapping[str, Any],
    data: Any,
    store: Store,
) -> None:
    """Write templates/page.html, which extends base.html, as one file that needs no network.

    Templates, and `scripts` in static/, come from the first of `homes` that has them. Scripts run in
    order after the frame's. `context` goes to the template.
    `data` (JSON, without NaN) becomes `GW.data`, and holds the handles from `store`.
    """
    files = [_FRAME / "static" / name for name in _SCRIPTS]
    files += [next(filter(Path.exists, (home / "static" / name for home in homes))) for name in scripts]
    frame = {
        "style": _own_file(_FRAME / "static" / "report.css"),
        "scripts": [_own_file(file) for file in files],
        "licences": (_FRAME / "static" / "vendor" / "LICENSE.txt").read_text(encoding="utf-8"),
        "data": data,
        "palette": _PALETTE,
        "blocks": [Markup(block) for block in store.blocks],  # base64 has nothing to escape
        "version": version("genewinnow"),
    }
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(_environment(*homes).get_template("page.html").generate(context, frame=frame))


def _own_file(path: Path) -> Markup:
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
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    return environment
