"""A small result of each method and design, for the tests of figures and of the report."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from support import CLEAR, analyse, cohort, paired_cohort, simulate, typed_cohort

from genewinnow.simulate import case_control

MARKUP = '</script><img src=x onerror="window.hit=1">'
DOLLARS = r"$\nosuchcommand$"
DONORS = [f"d{number}" for number in range(12)]


def _checked(cells, **options):
    return analyse(cells, **{"checks": True, "shuffles": 3} | options)


def _sets(cells):
    changed = cells.var["true_log2fc"] != 0
    return {"planted": list(cells.var_names[changed]), "quiet": list(cells.var_names[~changed][:30])}


def _types():
    cells = typed_cohort(("B", "CD4+ T/NK", "rare"))
    return _checked(
        cells[(cells.obs["cell_type"] != "rare") | (cells.obs["donor"] == "donor01")].copy(),
        cell_type="cell_type",
    )


def _levels(**options):
    cells = simulate({"donor": DONORS, "condition": ["control", "low", "high"] * 4}, a="condition == 'high'")
    return _checked(cells, gene_sets={"first": list(cells.var_names[:20])}, **options)


def _continuous():
    cells = simulate({"donor": DONORS, "age": np.linspace(20.5, 75.5, 12)}, slope="age / 30")
    return _checked(cells, condition="age", control=None)


def _interaction():
    columns = {"donor": DONORS, "condition": ["control", "case"] * 6, "site": ["x"] * 6 + ["y"] * 6}
    return _checked(simulate(columns, a="condition == 'case'"), formula="~ condition * site")


def _repeated():
    columns = {
        "donor": np.repeat(DONORS[:4], 4),
        "condition": ["control", "case"] * 8,
        "well": list("aabb") * 4,
    }
    return _checked(simulate(columns, a="condition == 'case'"), sample="well")


def _odd_names():
    cells = cohort()
    cells.var_names = [f"{MARKUP}{DOLLARS}{number}" for number in range(cells.n_vars)]
    cells.obs["donor"] = MARKUP + DOLLARS + cells.obs["donor"].astype(str)
    cells.obs[DOLLARS + MARKUP] = cells.obs["condition"].astype(str).replace("case", f"_{DOLLARS}{MARKUP}")
    cells.obs["cell_type"] = DOLLARS + MARKUP
    sets = {f"_{DOLLARS}{MARKUP}": list(cells.var_names[:20])}
    result = _checked(cells, condition=DOLLARS + MARKUP, cell_type="cell_type", method="esvd", gene_sets=sets)
    return replace(result, donors=result.donors.assign(is_outlier=pd.array([True] + [False] * 9)))


def _zero_pvalues():
    result = case("esvd")
    genes = result.genes.copy()
    genes.loc[result.calls.index[:2], ["pvalue", "padj"]] = 0.0
    genes = genes.drop(columns="log10pvalue")  # as in a result of 0.2.0
    return replace(result, genes=genes)


def _silent_gene():
    cells = cohort()
    cells.X = cells.X.multiply(np.arange(cells.n_vars) != 7).tocsr()
    return analyse(cells)


_BUILDERS = {
    "esvd": lambda: _checked(cohort(), method="esvd", covariates="sex", gene_sets=_sets(cohort())),
    "published": lambda: _checked(cohort(), method="published", cap=float("inf")),
    "unchecked": _silent_gene,
    "paired": lambda: _checked(paired_cohort()),
    "repeated": _repeated,
    "types": _types,
    "levels": _levels,
    "threshold": lambda: _levels(min_log2fc=0.5),
    "continuous": _continuous,
    "interaction": _interaction,
    "no calls": lambda: _checked(
        case_control(5, 5, 24, replace(CLEAR, share_changed=0)), shuffles=0, fdr=0.001
    ),
    "odd names": _odd_names,
    "zero p-values": _zero_pvalues,
}
CASES = list(_BUILDERS)


@cache
def case(name):
    return _BUILDERS[name]()
