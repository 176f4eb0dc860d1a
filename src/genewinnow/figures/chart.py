"""A chart as a value, which `canvas.py` draws with Matplotlib and `charts.js` draws in a page.

Nothing here imports Matplotlib, which would cost more than writing a page.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from genewinnow.arrays import Floats, Function, Ints
from genewinnow.errors import InputError
from genewinnow.figures import palette
from genewinnow.options import CALLS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MM_PER_INCH = 25.4


@dataclass(frozen=True)
class Axis:
    """An axis reaches a `margin` beyond the marks, unless `low` or `high` fixes an end."""

    title: str = ""
    scale: Literal["linear", "log", "log1p"] = "linear"
    low: float | None = None
    high: float | None = None
    margin: float = 0.05
    zero: bool = False  # reaches 0 even if no mark does
    reverse: bool = False
    numbers: Literal["any", "whole", "percent"] = "any"
    ticks: Sequence[float] | None = None
    names: ArrayLike | None = None  # written at 0, 1, 2 and so on
    italic: bool = False  # the names, as journals print those of genes


def named_axis(
    names: Iterable[object], title: str = "", *, reverse: bool = False, italic: bool = False
) -> Axis:
    """An axis with one unit for each name."""
    texts = np.array([str(name) for name in names], dtype=object)
    return Axis(title, low=-0.5, high=max(len(texts), 1) - 0.5, reverse=reverse, names=texts, italic=italic)


def shortened(name: str, most: int) -> str:
    """A long name loses its middle, since names often differ only at the end."""
    tail = most // 3
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"


def told_apart(names: Sequence[str], most: int) -> list[str]:
    """Names `shortened` for an axis. Those that would then look the same show where they differ."""
    alike: dict[str, set[str]] = {}
    for name in names:
        alike.setdefault(shortened(name, most), set()).add(name)
    head = most // 3
    short: dict[str, str] = {}
    for text, group in alike.items():
        agree = [len(set(letters)) == 1 for letters in zip(*group, strict=False)]
        start = max([*agree, False].index(False) - head // 2, head)
        rests = {name: f"{name[:head]}…{shortened(name[start:], most - head - 1)}" for name in group}
        if len(group) == 1:
            short |= dict.fromkeys(group, text)
        else:
            short |= rests if len(set(rests.values())) == len(group) else {name: name for name in group}
    return [short[name] for name in names]


@dataclass(frozen=True)
class Ramp:
    """Evenly spaced colours for the numbers from `low` to `high`."""

    title: str
    low: float
    high: float
    colours: Sequence[str] = palette.SHADES


@dataclass(frozen=True, kw_only=True)
class Mark:
    """What all marks have. A column is an array with a value for each row, or one value for all.

    To draw a part of a table, give its whole columns and choose the `rows`: a page keeps equal
    columns once, however many marks and tables use them.
    """

    label: str = ""  # in the key
    colour: ArrayLike = palette.DOWN
    opacity: float = 1.0
    rows: ArrayLike | None = None  # positions or a mask
    names: ArrayLike | None = None  # a page shows a row's name and note under the pointer
    notes: ArrayLike | None = None
    id: str | None = None  # by which a page's script swaps in what the reader picked

    def drawn(self, column: Any) -> np.ndarray:
        """A column's values in the rows that are drawn."""
        values = np.asarray(column)
        return values if self.rows is None or not values.ndim else values[np.asarray(self.rows)]


@dataclass(frozen=True)
class Points(Mark):
    """With a `ramp`, they are coloured by `shades`, and the highest lie on top."""

    x: ArrayLike
    y: ArrayLike
    radius: float = 1.5  # in typographic points
    shape: Literal["dot", "ring", "hollow", "triangle"] = "dot"
    shades: ArrayLike | None = None
    ramp: Ramp | None = None


@dataclass(frozen=True)
class Line(Mark):
    """A missing value breaks the line. With a `radius`, its corners are dots."""

    x: ArrayLike
    y: ArrayLike
    radius: float = 0.0


@dataclass(frozen=True)
class Intervals(Mark):
    """Strokes from `low` to `high`, upright or `across`."""

    at: ArrayLike
    low: ArrayLike
    high: ArrayLike
    across: bool = False


@dataclass(frozen=True)
class Bars(Mark):
    """Bars that rise by `length` from their `base`, upright or `across`."""

    at: ArrayLike
    length: ArrayLike
    base: ArrayLike = 0.0
    width: float = 0.8
    across: bool = False


@dataclass(frozen=True)
class Tiles(Mark):
    """A matrix of `shades` that fills two named axes, with any `texts` written on it."""

    shades: Any
    ramp: Ramp
    texts: ArrayLike | None = None


@dataclass(frozen=True)
class Guide(Mark):
    """A dashed line through the whole chart: where x or y is `at`, or where they are equal."""

    axis: Literal["x", "y", "diagonal"]
    at: float = 0.0
    colour: str = field(default=palette.INK, kw_only=True)


@dataclass(frozen=True)
class Labels(Mark):
    """`names` beside their places, in order of importance. One that finds no room is left out.

    In a figure, the first `n_chosen` are the user's own choice, and are never left out.
    """

    x: ArrayLike
    y: ArrayLike
    n_chosen: int = 0
    italic: bool = False


@dataclass(frozen=True)
class Chart:
    """Marks on two axes; later ones lie on top. `remarks` stand opposite the names of `y`.

    `title`, `inches` and `square` are for figures, since a page has its own headings and layout.
    """

    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    inches: tuple[float, float] = (6, 4.4)
    square: bool = False
    remarks: Sequence[str] = ()

    def with_marks(self, *marks: Mark) -> Chart:
        """The same chart with more marks on top."""
        return replace(self, marks=[*self.marks, *marks])


def draw(charts: Sequence[Chart], ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """A Matplotlib figure with a panel for each chart, on the caller's axes or on new ones."""
    from genewinnow.figures import canvas

    return canvas.figure_of(charts, ax)


def for_print(figure: Figure, width: float = 89, height: float | None = None) -> Figure:
    """Draw a plot again at the size at which a journal prints it, with type of 6 to 7 points.

    Panels, titles, keys and labels are laid out anew. Changes that you made to `figure` are not carried
    over, so make them on the new one.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        What a function of `plot` returned, when it was given no `ax`.
    width : float
        In millimetres. One column is usually 89, and two are 183.
    height : float, optional
        In millimetres. By default it follows from the panels and their rows.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which is not shown. Keep it with ``savefig``.

    Raises
    ------
    InputError
        If the figure is not one of `plot`, or a size is not from 40 to 1,000 millimetres.

    Examples
    --------
    >>> import genewinnow as gw
    >>> cells = gw.simulate.case_control(4, 4, 20, gw.simulate.Biology(n_genes=100))
    >>> result = gw.differential_expression(
    ...     cells, donor="donor", condition="condition", control="control", method="pseudobulk"
    ... )
    >>> figure = gw.plot.for_print(gw.plot.volcano(result))
    >>> round(25.4 * figure.get_figwidth())
    89
    """
    from genewinnow.figures import canvas

    for name, size in {"width": width, "height": height}.items():
        if size is not None and not (isinstance(size, Real) and 40 <= float(size) <= 1000):
            raise InputError(f"{name}= is in millimetres, from 40 to 1,000, and cannot be {size!r}.")
    return canvas.printed(figure, width / _MM_PER_INCH, height and height / _MM_PER_INCH)


def labelled_rows(chosen: Iterable[int], leading: Iterable[int]) -> Ints:
    """The rows of `Labels`: the user's choice, and then those of the leading ones that are not among it."""
    return np.array(list(dict.fromkeys([*chosen, *leading])), dtype=int)


def joining_path(subjects: Iterable[object], x: ArrayLike) -> Ints:
    """Rows for a line through each subject who is at several places, left to right. −1 ends a subject."""
    places = np.asarray(x).tolist()
    rows: dict[object, dict[float, int]] = {}
    for row, subject in sorted(enumerate(subjects), key=lambda entry: places[entry[0]]):
        rows.setdefault(subject, {}).setdefault(places[row], row)
    return np.array(
        [row for line in rows.values() if len(line) > 1 for row in (*line.values(), -1)], dtype=int
    )


def minus_log10(pvalues: Any) -> Floats:
    """−log10, which is infinite at 0."""
    with np.errstate(divide="ignore"):
        return np.abs(np.log10(np.asarray(pvalues, dtype=float)))


_SHARED_TEXT = {
    "ax": """ax : matplotlib.axes.Axes or a sequence of them, optional
    Where to draw, with one axes for each panel. By default a new figure is made.""",
    "returns": """Returns
-------
matplotlib.figure.Figure
    The figure, which is not shown. Keep it with ``savefig``.""",
    "raises": """Raises
------
InputError""",
    "examples": """Examples
--------
>>> import genewinnow as gw""",
}


def documenter(**parts: str) -> Callable[[Function], Function]:
    """A decorator that fills a plot's docstring from these parts and those that all plots share.

    A line `{name}` becomes that part. The line that ends the parameters becomes those that the
    docstring leaves out, and all are put in the signature's order. The plot also comes to refuse
    a result of another kind than its first parameter's annotation names.
    """
    parts = _SHARED_TEXT | parts

    def document(plot: Function) -> Function:
        if plot.__doc__:  # Python's -OO drops docstrings
            summary, heading, rest = inspect.cleandoc(plot.__doc__).partition("Parameters\n----------\n")
            written, _, rest = rest.partition("{options}")
            described = parts | {entry.split()[0]: entry for entry in re.findall(r"\w.*(?:\n .*)+", written)}
            parameters = "\n".join(described[name] for name in inspect.signature(plot).parameters)
            rest = re.sub(r"^{(\w+)}$", lambda line: parts[line[1]], rest, flags=re.MULTILINE)
            plot.__doc__ = summary + heading + parameters + rest
        return _checking_result(plot)

    return document


def _checking_result(plot: Function) -> Function:
    signature = inspect.signature(plot)
    first = next(iter(signature.parameters.values()))
    # `get_type_hints` would also resolve Matplotlib's names, which are not imported.
    hint = eval(first.annotation, plot.__globals__)
    kinds = tuple(kind for kind in get_args(hint) or [hint] if hasattr(kind, "COMMAND"))

    @wraps(plot)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments[first.name]
        if not isinstance(given, kinds):
            calls = " or ".join(f"`{CALLS.get(kind.COMMAND, kind.COMMAND)}`" for kind in kinds)
            raise InputError(
                f"plot.{plot.__name__} cannot draw this {type(given).__name__}. "
                f"Give it the result of {calls}."
            )
        return plot(*arguments, **keywords)

    return cast(Function, checked) if kinds else plot
