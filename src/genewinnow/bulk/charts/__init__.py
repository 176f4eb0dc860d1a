"""The charts of `panel`, `deconvolve` and `study`, and the parts that their docstrings share."""

from genewinnow.figures.chart import documenter

_TISSUE = """>>> tissue = gw.simulate.Tissue.draw(n_types=3, n_genes=300)
>>> cells = tissue.cells(n_donors=3, n_cells=15)"""

documented = documenter(
    result="""result : Deconvolution
    From `deconvolve` or `load`.""",
    panel="""panel : Panel
    From `select_panel` or `load`.""",
    study="""study : Study
    From `run_study` or `load`.""",
    tissue=_TISSUE,
    deconvolve=_TISSUE + '\n>>> result = gw.deconvolve(tissue.bulk(6)[0], cells, cell_type="cell_type")',
)
