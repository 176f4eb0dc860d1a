"""Names that some program would take for something else, and a result of each kind that is full of them."""

from __future__ import annotations

from functools import cache

import anndata as ad
import numpy as np
import planted
import tissues
from support import analyse, typed_cohort

import genewinnow as gw

MARKUP, LONG = "</script><b>", "long " * 120 + "name"
NAMES = ["=1+1", MARKUP, LONG, "$x^2$", "T細胞", "a\tb", "two\nlines", "..", "007", "1e5", "a/b", "+x", "@a"]
NAMES += ["-", 'say "x"', "it's", "Größe", "a\r=1", "\x1b[2J", "<!--", "{{x}}", "[red]", r"\$", "__proto__"]
NAMES += ["_index", "."]
KINDS = ("de", "programs", "autoencoder", "panel", "deconvolve")


def _rename(cells: ad.AnnData, genes: object, *columns: str) -> ad.AnnData:
    """Give odd names to the first of these genes, and to the labels of the columns."""
    cells.var = cells.var[[]].rename(index=dict(zip(genes, [*NAMES, "NA"], strict=False)))
    for turn, name in enumerate(columns):
        values = cells.obs[name].astype(str)
        cells.obs[name] = values.map(dict(zip(values.unique(), NAMES[turn * 4 :], strict=False)))
    return cells


@cache
def case(kind: str) -> tuple[object, ad.AnnData]:
    """The result, and an AnnData for it to annotate."""
    if kind == "de":
        cells = typed_cohort((LONG, "T細胞/\x1b[2J\n$x^2$", ".."))
        _rename(cells, cells.var_names[cells.var[LONG] != 0], "donor")
        cells.obs[MARKUP + LONG] = np.where(cells.obs["condition"] == "case", "=1+1", "007")
        roles = {"condition": MARKUP + LONG, "control": "007", "cell_type": "cell_type"}
        sets = dict.fromkeys(NAMES[:4], NAMES)
        return analyse(cells, **roles, checks=True, shuffles=1, gene_sets=sets), cells
    if kind in ("programs", "autoencoder"):
        cells = planted.cells(300)
        _rename(cells, cells.var_names[cells.varm["true_loadings"].any(axis=1)], "donor", "condition")
        cells.obs_names = [*NAMES, *cells.obs_names[len(NAMES) :]]
        cells.obs["__proto__"] = cells.obs["donor"]
        if kind == "programs":
            return planted.find(cells, condition="condition", gene_sets=dict.fromkeys(NAMES, NAMES)), cells
        model = gw.fit_autoencoder(cells, 2, gw.AutoencoderSettings(iterations=3), start="pca")
        return model.with_annotations({"dimension_1": MARKUP}), cells
    leading = tissues.panel().genes.query("selected").sort_values("rank")["gene"]
    if kind == "panel":
        cells = _rename(tissues.cells(), leading, "donor")
        types = dict(zip(tissues.TYPES, (LONG, MARKUP + "\n細$x^2$", ".", "_index"), strict=True))
        cells.obs["cell_type"] = cells.obs["cell_type"].astype(str).map(types)
        return tissues.select(cells, size=40, criteria=True), cells
    panel, cells = case("panel")
    bulk = tissues.TISSUE.bulk(len(NAMES))[0].set_axis(cells.var_names).set_axis(NAMES, axis=1)
    sheet = bulk.T[[]].assign(group=[LONG, MARKUP] * (len(NAMES) // 2)).reset_index(names="sample")
    return gw.deconvolve(bulk, panel, samples=sheet, condition="group"), ad.AnnData(bulk.T)
