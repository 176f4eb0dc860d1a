"""The sections on the types' expression and on ordering a panel."""

import numpy as np
import pandas as pd
from plot.bulk_cases import TISSUE, panel
from report.pages import drawn

import genewinnow as gw
from genewinnow.bulk.mixture import page as deconvolve
from genewinnow.bulk.panel import page as panel_page


def column(page, table, number=1):
    return page.locator(f"#{table}-table td:nth-child({number})").all_text_contents()


def test_a_picked_change_shows_its_samples(view):
    bulk = TISSUE.bulk(24)[0]
    chosen = panel()
    bulk.loc[list(chosen.order["backup"][:3]), bulk.columns[12:]] //= 4
    sheet = pd.DataFrame({"sample": bulk.columns, "group": np.repeat(["control", "case"], 12)})
    result = gw.deconvolve(bulk, chosen, samples=sheet, condition="group")
    second = result.type_genes.sort_values(["padj", "pvalue"]).iloc[1]
    page = view(result, deconvolve.write_report)
    assert column(page, "type-gene")[1] == second["gene"]
    page.click("#type-gene-table tbody tr:nth-child(2)")
    assert page.text_content("#type-gene-name") == f"{second['gene']} in {second['cell_type']}"
    shown = [point["y"] for point in drawn(page, "type-gene", "control")]
    np.testing.assert_allclose(
        shown, result.expression(second["cell_type"]).loc[second["gene"]][:12], rtol=1e-3
    )


def test_the_panels_page_has_its_sheet(view):
    chosen = panel()
    page = view(chosen, panel_page.write_report)
    assert column(page, "order", 5) == list(chosen.order["backup"][:10])
    assert column(page, "stable") == list(chosen.stable_genes["gene"])
