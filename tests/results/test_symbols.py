"""Files that name genes by Ensembl id, as those of CELLxGENE do, give symbols everywhere."""

import numpy as np
import pandas as pd
import pytest
from plot import bulk_cases
from support import STORED, analyse, cohort

import genewinnow as gw


def by_id(cells):
    cells = cells.copy()
    ids = [f"ENSG{number:011d}" for number in range(cells.n_vars)]
    cells.var = pd.DataFrame({"feature_name": cells.var_names.to_numpy()}, index=ids)
    return cells


def texts(figure):
    return {text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text"))}


@pytest.fixture(scope="module")
def results():
    return analyse(cohort()), analyse(by_id(cohort()))


def test_the_table_has_both_names(results):
    plain, result = results
    assert result.genes["symbol"].tolist() == plain.genes["gene"].tolist() == plain.genes["symbol"].tolist()
    assert result.genes["gene"].str.startswith("ENSG").all()


@pytest.mark.parametrize(
    "plot",
    [
        gw.plot.volcano,
        gw.plot.forest,
        lambda result: gw.plot.gene(result, "GENE0003"),
        lambda result: gw.plot.forest(result, genes=["GENE0003", "GENE0005"]),
        lambda result: gw.plot.volcano(result, gene_sets={"mine": ["GENE0003", "GENE0005"]}),
    ],
)
def test_plots_take_and_show_symbols(results, plot):
    plain, result = results
    assert texts(plot(result)) == texts(plot(plain))
    assert any("GENE" in text for text in texts(plot(result)))


def test_a_gene_is_found_by_id_and_a_misspelt_symbol_gets_a_hint(results):
    _, result = results
    assert result.gene_positions(["ENSG00000000003", "GENE0005"]).tolist() == [3, 5]
    with pytest.raises(gw.InputError, match="Did you mean 'GENE"):
        gw.plot.gene(result, "GENE003")


def test_a_panel_has_symbols():
    cells = bulk_cases.TISSUE.cells(n_donors=3, n_cells=15)
    panel = gw.select_panel(by_id(cells), cell_type="cell_type", donor="donor", size=20)
    assert panel.genes["symbol"].tolist() == cells.var_names.tolist()
    assert set(cells.var_names[panel.chosen]) <= texts(gw.plot.signature(panel))


@pytest.mark.parametrize("name", ["de", "panel"])
def test_stored_results_gain_symbols(name):
    genes = gw.load(STORED / "1" / name).genes
    assert np.array_equal(genes["symbol"], genes["gene"])
