"""The numbers that both the figures and the reports of `panel` and `deconvolve` draw, without Matplotlib."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.mixture.findings import FITTED, MixtureFindings
from genewinnow.bulk.panel.findings import PanelFindings
from genewinnow.figures import palette
from genewinnow.status import USED

_TIERS = {"quality": "pass quality", "consistency": "pass the gate", "selection": "in the panel"}
_TINTS = (0, -0.45, 0.5)


class Step(NamedTuple):
    """The genes left after a tier, and how many it stopped for each reason."""

    name: str
    n_left: int
    stopped: dict[str, int]

    @property
    def reasons(self) -> str:
        return ", ".join(f"{reason} ({count:,})" for reason, count in self.stopped.items())


def funnel_steps(result: PanelFindings | MixtureFindings) -> list[Step]:
    """Genes through the tiers and, for a deconvolution, into the fit."""
    genes = panel_of(result).genes
    out = genes.loc[~genes["selected"], ["tier", "reason"]]
    others = [tier for tier in out["tier"].unique() if tier not in _TIERS]
    tiers = [*list(_TIERS)[:-1], *others, "selection"]
    stops = [(_TIERS.get(tier, f"pass {tier}"), out["reason"][out["tier"] == tier]) for tier in tiers]
    if isinstance(result, MixtureFindings):
        stops.append(("used in the fit", result.genes["status"][result.genes["status"] != USED]))
    steps = [Step("in the reference", len(genes), {})]
    for name, reasons in stops:
        steps.append(Step(name, steps[-1].n_left - len(reasons), reasons.value_counts().to_dict()))
    return steps


def panel_of(result: PanelFindings | MixtureFindings) -> PanelFindings:
    return result.panel if isinstance(result, MixtureFindings) else result


def relative_signature(panel: PanelFindings) -> tuple[Ints, Floats]:
    """The panel's genes, sorted by highest type, and their profiles (genes × types) over that type's."""
    genes = panel.chosen[np.argsort(panel.reference.profile[panel.chosen].argmax(axis=1), kind="stable")]
    profile = panel.reference.profile[genes]
    return genes, profile / profile.max(axis=1, keepdims=True)


def type_colours(result: MixtureFindings) -> dict[str, str]:
    """A colour for each column of `fractions`. Unknown content is grey."""
    colours = {}
    for number, name in enumerate(result.panel.reference.types):
        turn, place = divmod(number, len(palette.TYPES))
        tint = _TINTS[turn % len(_TINTS)]
        channels = (
            value + tint * (255 - value if tint > 0 else value)
            for value in bytes.fromhex(palette.TYPES[place][1:])
        )
        colours[name] = "#" + bytes(map(round, channels)).hex()
    return {name: colours.get(name, palette.QUIET) for name in result.fractions.columns[1:]}


def fitted_rows(result: MixtureFindings) -> Ints:
    """The rows of `samples` that the columns of `observed` and `fitted` stand for."""
    return np.flatnonzero(result.samples["status"] == FITTED)


def worst_first(result: MixtureFindings) -> Ints:
    """The columns of `observed`: flagged samples first, and then by falling residual."""
    rows = result.samples.iloc[fitted_rows(result)]
    return np.lexsort((-rows["residual"], rows["flag"] == ""))


def sample_groups(result: MixtureFindings) -> tuple[Ints, list[str]]:
    """Each sample's group by number (−1 for none), and the groups' names, if `samples` records them."""
    if "group" not in result.samples:
        return np.full(len(result.samples), -1), []
    labels = result.samples["group"]
    codes, names = pd.factorize(labels.where(labels != ""))
    return codes, [str(name) for name in names]


def sample_order(result: MixtureFindings) -> Ints:
    """Samples group by group, and otherwise as given."""
    codes, names = sample_groups(result)
    return np.argsort(np.where(codes < 0, len(names), codes), kind="stable")


def group_means(result: MixtureFindings, cell_type: str) -> dict[str, float]:
    """A type's mean fraction in each compared group."""
    means: dict[str, float] = {}
    for row in result.comparisons[result.comparisons["cell_type"] == cell_type].itertuples():
        case, _, control = row.contrast.rpartition(" vs ")
        means |= {control: float(row.mean_control), case: float(row.mean_case)}
    return means
