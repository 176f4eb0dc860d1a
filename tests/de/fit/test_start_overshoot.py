"""A few cells with huge counts must not throw the start out of range."""

import numpy as np
from support import analyse, cohort


def test_the_fit_starts_near_its_end_when_a_rare_cell_type_dominates_some_genes():
    cells = cohort()
    cells.X = cells.X.toarray()
    cells.X[:, :10] = 0
    cells.X[::80, :10] = 3000
    objective = analyse(cells, method="esvd").cell_type().embedding.convergence.objective
    assert np.isfinite(objective).all()
    assert objective[0] - objective[-1] < 20
