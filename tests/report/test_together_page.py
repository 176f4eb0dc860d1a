"""The report's section on the cell types together."""

import numpy as np
import pytest
from report.pages import drawn
from support import analyse, cohort
from typed_sums import analyse_sums, patterned, typed_sums


def test_a_picked_gene_is_shown_in_each_type(view):
    result = analyse_sums(typed_sums(patterned(100)))
    page = view(result)
    page.fill("#together-table input", "g10")
    page.click("#together-table tbody button")
    assert page.inner_text("#together-gene-name") == "g10: specific"
    changes = result.genes.query("gene == 'g10'")["log2fc"].tolist()
    shown = drawn(page, "together-gene", "called") + drawn(page, "together-gene", "not called")
    assert [point["x"] for point in shown] == pytest.approx(changes, abs=1e-5)


def test_the_section_follows_the_contrast(view):
    rows = typed_sums(patterned(100), n_donors=16)
    rows.obs["condition"] = np.tile(["control", "case", "sham", "case"], 12)
    result = analyse_sums(rows)
    page = view(result)
    for number, test in enumerate(result.summary[:3].itertuples()):
        page.select_option("#test", str(number))
        page.wait_for_selector(f'body[data-drawn="{number}"]')
        assert page.inner_text("[data-together]:visible h3") == test.contrast
        has_changes = result.all_genes(test.cell_type, test.contrast)["log2fc"].notna().any()
        assert page.is_visible("#together-heatmap") == has_changes


def test_one_cell_type_has_no_such_section(view):
    assert view(analyse(cohort())).locator("#together").count() == 0
