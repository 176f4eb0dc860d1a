"""Control genes reach each cohort, and stay with a result."""

import numpy as np
import pytest
from support import analyse, cohort, refusal, said, typed_cohort, write

import genewinnow as gw


def abundant(cells, count: int = 8) -> list[str]:
    return sorted(cells.var_names[np.argsort(-np.asarray(cells.X.sum(axis=0)).ravel())[:count]])


def controls(result: gw.DEResult) -> list[str]:
    own = result.cell_type().cohort
    return sorted(result.census.genes[gene] for gene in own.genes[own.is_control])


def test_they_survive_saving_and_retesting(command, tmp_path):
    names = abundant(cells := cohort())
    write(cells, tmp_path / "cells.h5ad")
    (tmp_path / "controls.txt").write_text("\n".join([*names, "ABSENT"]))
    roles = ("--donor", "donor", "--condition", "condition", "--control", "control", "--method", "pseudobulk")
    finished = command("de", "cells.h5ad", *roles, "--control-genes", "controls.txt", "-o", "out")
    assert "8 of the 9 genes of --control-genes matched" in finished.err
    assert controls(gw.load(tmp_path / "out").retest(fdr=0.1)) == names


def test_symbols_find_genes_named_by_id(clean):
    names = abundant(cells := cohort())
    cells.var["gene_symbols"] = cells.var_names
    cells.var_names = [f"ENSG{number:011d}" for number in range(cells.n_vars)]
    result = analyse(cells, control_genes=names)
    assert sorted(cells.var["gene_symbols"][controls(result)]) == names
    assert "by symbol" in said(result)
    assert clean.cell_type().cohort.is_control is None


@pytest.mark.parametrize(
    ("n_known", "n_unknown", "options", "message"),
    [
        (0, 0, {}, "names 0 genes"),
        (4, 6, {}, "Too few genes of --control-genes match"),
        (8, 0, {"method": "published"}, "Drop --control-genes"),
    ],
)
def test_refusals(n_known, n_unknown, options, message):
    names = [*abundant(cohort(), n_known), *(f"OTHER{number}" for number in range(n_unknown))]
    assert message in refusal(cohort(), control_genes=names, **options)


def test_a_cell_type_that_lacks_them_has_that_as_its_reason():
    names = abundant(cells := typed_cohort())
    cells.X = cells.X.toarray()
    cells.X[np.ix_(cells.obs["cell_type"] == "T", cells.var_names.isin(names[:4]))] = 0
    status = analyse(cells, cell_type="cell_type", control_genes=names).summary["status"]
    assert status[0] == "tested"
    assert status[1].startswith("too few control genes: 4 of 8")


def test_other_genes_do_not_resume_from_a_checkpoint(tmp_path):
    cells = typed_cohort()
    for count in (8, 9):
        result = analyse(
            cells, cell_type="cell_type", control_genes=abundant(cells, count), checkpoints=tmp_path
        )
        assert result.cell_type("B").cohort.is_control.sum() == count
