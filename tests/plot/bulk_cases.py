"""Small panels and deconvolutions of each kind, for the tests of figures and of the reports."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from plot.cases import DOLLARS, MARKUP

import genewinnow as gw
from genewinnow.bulk.settings import QualitySettings
from genewinnow.simulate.mixtures import Tissue

TISSUE = Tissue.draw(n_types=4, n_genes=400)


def panel(cells=None, **options):
    cells = TISSUE.cells(n_cells=15) if cells is None else cells
    return gw.select_panel(cells, **{"cell_type": "cell_type", "donor": "donor", "size": 80} | options)


def _gaps():
    """An empty sample, a type with too few cells, and a panel gene that the bulk lacks."""
    cells, bulk = TISSUE.cells(n_cells=15), TISSUE.bulk(7)[0]
    cells.obs.loc[cells.obs_names[:3], "cell_type"] = "rare"
    bulk["sample2"] = 0
    chosen = panel(cells)
    return gw.deconvolve(bulk.drop(chosen.selected[1]), chosen)


def _groups():
    shares = np.tile([[0.1, 0.3, 0.3, 0.3], [0.55, 0.15, 0.15, 0.15]], (4, 1))
    bulk, groups = TISSUE.bulk(shares)[0], ["well", "ill"] * 4
    sheet = pd.DataFrame({"sample": bulk.columns, "state": groups})
    result = gw.deconvolve(bulk, panel(), samples=sheet, condition="state", control="well")
    return replace(result, samples=result.samples.assign(group=groups))


def _sorted():
    profiles = (TISSUE.means * 500).round()
    return gw.deconvolve(TISSUE.bulk(3)[0], gw.select_panel(profiles, size=80), solver="gls")


def _odd():
    means = TISSUE.means.set_axis([MARKUP, DOLLARS, "_hidden", "constructor"], axis=1)
    tissue = Tissue(means.rename(lambda gene: f"<b>{gene}$^$"))
    bulk = tissue.bulk(3)[0].set_axis([MARKUP, DOLLARS, "__proto__"], axis=1)
    return gw.deconvolve(bulk, panel(tissue.cells(n_cells=15), size=20))


def _alike():
    cells = TISSUE.cells(n_cells=20)
    cells.obs.loc[(cells.obs["cell_type"] == "type1") & (np.arange(len(cells)) % 2 == 0), "cell_type"] = (
        "twin"
    )
    return panel(cells)


MIXTURES = {
    "plain": lambda: gw.deconvolve(TISSUE.bulk(8)[0], panel()),
    "one sample": lambda: gw.deconvolve(TISSUE.bulk(1)[0], panel()),
    "flagged": lambda: gw.deconvolve(TISSUE.bulk(5, platform_spread=3)[0], panel(), unknown=False),
    "gaps": _gaps,
    "groups": _groups,
    "sorted": _sorted,
    "odd names": _odd,
}
PANELS = {"alike": _alike, "empty": lambda: panel(quality=QualitySettings(min_gene_count=1e9), donor=None)}


@cache
def case(name):
    return (MIXTURES | PANELS)[name]()
