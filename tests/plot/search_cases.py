"""A searched panel and a quick study, for the tests of figures and of the reports."""

from functools import cache

from plot.bulk_cases import TISSUE, panel
from plot.cases import DOLLARS, MARKUP

import genewinnow as gw

study = cache(lambda: gw.run_study(quick=True, threads=2))


@cache
def searched():
    cells = TISSUE.cells(n_donors=3, n_cells=15)
    cells.obs["cell_type"] = cells.obs["cell_type"].replace({"type1": MARKUP, "type2": DOLLARS})
    search, sets = gw.SearchSettings(generations=5, population=16), {MARKUP: list(cells.var_names[:90])}
    return panel(cells, strategy="pareto", size=20, validate=True, search=search, gene_sets=sets)
