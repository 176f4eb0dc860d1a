"""Charts of a gene panel, and of how it was chosen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from genewinnow.arrays import Ints
from genewinnow.bulk.charts import documented
from genewinnow.bulk.mixture.result import Deconvolution
from genewinnow.bulk.panel.result import Panel
from genewinnow.errors import InputError, not_found, option, plural
from genewinnow.figures import palette
from genewinnow.figures.chart import (
    Axis,
    Bars,
    Chart,
    Guide,
    Intervals,
    Line,
    Mark,
    Points,
    Ramp,
    Tiles,
    draw,
    named_axis,
)
from genewinnow.status import USED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMED = 60
_TIERS = {"quality": "pass quality", "consistency": "differ between types", "selection": "in the panel"}
_MEASURES = {"rmse": "RMSE", "worst_type_rmse": "RMSE of the worst type", "rare_recall": "rare types found"}
_RADIUS = np.sqrt(-2 * np.log(0.05))  # of 95% of a standard normal in the plane


def panel_of(result: Panel | Deconvolution) -> Panel:
    return result.panel if isinstance(result, Deconvolution) else result


@documented
def signature(result: Panel | Deconvolution, *, ax: Axes | None = None) -> Figure:
    """Plot each panel gene's share of each type's RNA, over that of its highest type.

    Genes are named if there are at most 60.

    Parameters
    ----------
    result : Panel or Deconvolution
        A panel, or a deconvolution that used one.
    {options}

    {returns}

    {raises}
        If the panel is empty.

    {examples}
    {deconvolve}
    >>> figure = gw.plot.signature(result)
    """
    panel = panel_of(result)
    if not len(panel.chosen):
        raise InputError(
            "This panel is empty, so it has no signature. `funnel` shows what stopped its genes."
        )
    return draw([signature_chart(panel)], ax)


def signature_genes(panel: Panel) -> Ints:
    """The panel's genes, sorted by their highest type."""
    return panel.chosen[np.argsort(panel.reference.profile[panel.chosen].argmax(axis=1), kind="stable")]


def signature_chart(panel: Panel) -> Chart:
    genes = signature_genes(panel)
    types = panel.reference.types
    profile = panel.reference.profile[genes].T
    ramp = Ramp("relative to highest type", 0, 1, palette.AMOUNTS)
    tiles = Tiles(profile / profile.max(axis=0), ramp, id="levels")
    title = f"{plural(len(genes), 'panel gene')}, by their highest type"
    across = named_axis(panel.names.shown_at(genes), title)
    if len(genes) > _MOST_NAMED:
        across = replace(across, ticks=())
    return Chart("Signature", across, named_axis(types, reverse=True), [tiles], (9, 2.2 + 0.2 * len(types)))


@documented
def funnel(result: Panel | Deconvolution, *, ax: Axes | None = None) -> Figure:
    """Plot the genes left after each tier of selection, and why the others stopped there.

    Parameters
    ----------
    result : Panel or Deconvolution
        A panel, or a deconvolution that used one.
    {options}

    {returns}

    {raises}
        If `ax` is not a single axes.

    {examples}
    {deconvolve}
    >>> figure = gw.plot.funnel(result)
    """
    steps = funnel_steps(result.in_order())
    left = np.array([step.n_left for step in steps])
    places = np.arange(len(steps))
    marks = [
        Bars(places, left, width=0.7, across=True),
        Bars(places[1:], -np.diff(left), left[1:], width=0.7, across=True, colour=palette.QUIET),
    ]
    across = Axis("genes", low=0, high=left[0])
    down = named_axis((f"{step.n_left:,} {step.name}" for step in steps), reverse=True)
    remarks = [f"stopped: {step.reasons}" if step.stopped else "" for step in steps]
    inches = (8.5, 1.2 + 0.6 * len(steps))
    return draw([Chart("Genes through the tiers", across, down, marks, inches, remarks=remarks)], ax)


class Step(NamedTuple):
    """The genes left after a tier, and how many it stopped for each reason."""

    name: str
    n_left: int
    stopped: dict[str, int]

    @property
    def reasons(self) -> str:
        return ", ".join(f"{reason} ({count:,})" for reason, count in self.stopped.items())


def funnel_steps(result: Panel | Deconvolution) -> list[Step]:
    """Genes through the tiers and, for a deconvolution, into the fit."""
    genes = panel_of(result).genes
    out = genes.loc[~genes["selected"], ["tier", "reason"]]
    others = [tier for tier in out["tier"].unique() if tier not in _TIERS]
    tiers = [*list(_TIERS)[:-1], *others, "selection"]
    stops = [(_TIERS.get(tier, f"pass {tier}"), out["reason"][out["tier"] == tier]) for tier in tiers]
    if isinstance(result, Deconvolution):
        stops.append(("used in the fit", result.genes["status"][result.genes["status"] != USED]))
    steps = [Step("in the reference", len(genes), {})]
    for name, reasons in stops:
        steps.append(Step(name, steps[-1].n_left - len(reasons), reasons.value_counts().to_dict()))
    return steps


@documented
def error_by_size(panel: Panel, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot three cross-validated measures at each size of panel, with one standard error.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the panel was not cross-validated.

    {examples}
    {tissue}
    >>> panel = gw.select_panel(cells, cell_type="cell_type", size=20, validate=True)
    >>> figure = gw.plot.error_by_size(panel)
    """
    panel = panel.in_order()
    if not len(panel.sizes):
        raise InputError(
            f"This panel was not cross-validated. "
            f"Make it with {option('size', 'auto')} or {option('validate', True)}."
        )
    return draw([size_chart(panel, measure) for measure in _MEASURES], ax)


def size_chart(panel: Panel, measure: str) -> Chart:
    table = panel.sizes
    x, y = table["size"], table[measure]
    error = table[f"{measure}_se"]
    names = x.map("{} genes".format)
    notes = table["strategy"] + y.map(": {:.3g}".format)
    marks: list[Mark] = []
    for number, strategy in enumerate(table["strategy"].unique()):
        rows = table["strategy"] == strategy
        colour = palette.group_colour(number)
        marks.append(Line(x, y, 2, rows=rows, label=strategy, colour=colour, names=names, notes=notes))
        marks.append(Intervals(x, y - error, y + error, rows=rows, colour=colour))
    chosen = x[table["chosen"]].iloc[0]
    marks.append(Guide("x", chosen, label=f"chosen ({chosen})"))
    across = Axis("genes in the panel", "log", x.min() / 1.2, x.max() * 1.2, ticks=sorted(set(x)))
    return Chart("", across, Axis(f"{_MEASURES[measure]}, ± 1 SE"), marks, (4, 4))


@documented
def pareto_front(panel: Panel, *, ax: Axes | None = None) -> Figure:
    """Plot the panels that no other beat on both objectives, and the one that information chose.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the panel's strategy makes no Pareto front.

    {examples}
    {tissue}
    >>> search = gw.SearchSettings(generations=5, population=16)
    >>> panel = gw.select_panel(cells, cell_type="cell_type", size=20, strategy="pareto", search=search)
    >>> figure = gw.plot.pareto_front(panel)
    """
    panel = panel.in_order()
    if not len(panel.front):
        raise InputError(
            f"This panel has no Pareto front. Make it with {option('strategy', 'pareto')} or 'stable-pareto'."
        )
    return draw([front_chart(panel)], ax)


def front_chart(panel: Panel) -> Chart:
    x, y = (panel.front[name].to_numpy() for name in ("condition_number", "log10_overlap"))
    chosen = panel.front["chosen"]
    marks = [
        Line(np.repeat(x, 2)[1:], np.repeat(y, 2)[:-1], colour=palette.QUIET),  # steps
        Points(x, y, 2.7, rows=~chosen, label="on the front"),
        Points(x, y, 3.9, rows=chosen, label="chosen by information", colour=palette.UP),
    ]
    return Chart("Pareto front", Axis("condition number of the means"), Axis("log10 mean overlap"), marks)


@documented
def confidence_ellipses(
    panel: Panel, types: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot the 95% region for two types' fractions in a balanced sample, beside that of plain markers.

    Parameters
    ----------
    types : two str, optional
        The cell types. By default the two whose difference is least sure.
    {options}

    {returns}

    {raises}
        If the panel has no criteria, or `types` are not two of its cell types.

    {examples}
    {tissue}
    >>> panel = gw.select_panel(cells, cell_type="cell_type", size=20, criteria=True)
    >>> figure = gw.plot.confidence_ellipses(panel, ["type1", "type2"])
    """
    if not panel.fraction_covariance:
        raise InputError(f"This panel has no criteria. Make it with {option('criteria', True)}.")
    known = panel.reference.types
    if types is None:
        covariance = next(iter(panel.fraction_covariance.values()))
        spread = np.diag(covariance)[:, None] + np.diag(covariance) - 2 * covariance
        types = [known[at] for at in divmod(int(spread.argmax()), len(known))]
    if isinstance(types, str) or len(types) != 2:
        raise InputError("An ellipse needs two cell types. Give them as a list.")
    for name in types:
        if name not in known:
            raise not_found(name, "a cell type of the panel", known)
    pair = [known.index(name) for name in types]
    angle = np.linspace(0, 2 * np.pi, 200)
    circle = _RADIUS * np.array([np.cos(angle), np.sin(angle)])
    centre = 1 / len(known)
    reach = 0.0
    marks: list[Mark] = []
    for number, (name, covariance) in enumerate(panel.fraction_covariance.items()):
        values, vectors = np.linalg.eigh(covariance[np.ix_(pair, pair)])
        offsets = (vectors * np.sqrt(np.maximum(values, 0))) @ circle
        reach = max(reach, 1.1 * np.abs(offsets).max())
        marks.append(
            Line(centre + offsets[0], centre + offsets[1], label=name, colour=palette.group_colour(number))
        )
    marks.append(Points([centre], [centre], 2.2, label="true fractions", colour=palette.INK))
    across, up = (Axis(f"fraction of {name}", low=centre - reach, high=centre + reach) for name in types)
    return draw([Chart("95% confidence ellipses", across, up, marks, (5, 5.2), square=True)], ax)
