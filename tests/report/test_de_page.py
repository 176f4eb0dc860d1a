from dataclasses import replace

import numpy as np
import pytest
from plot.cases import CASES, MARKUP, case
from report.pages import drawn, point_at
from support import analyse, cohort, shared_file

import genewinnow as gw
from genewinnow.de.charts import comparison
from genewinnow.de.page import data
from genewinnow.de.wording import answer


def column(page, number=1, table="gene-table"):
    return page.locator(f"#{table} td:nth-child({number})").all_text_contents()


def numbers(texts):
    return [float(text.replace("−", "-").replace(",", "")) for text in texts]


def choose(page, number):
    page.select_option("#test", str(number), force=True)
    page.wait_for_selector(f"body[data-drawn='{number}']")


@pytest.mark.parametrize("name", CASES)
def test_each_comparison_of_each_design_shows_its_own_numbers(view, name):
    result = case(name)
    page = view(result)
    text = page.text_content("#answer")
    assert all(answer(row, result.settings.fdr) in text for row in result.summary.itertuples())
    assert all(note in text for note in result.notes)
    for number, row in enumerate(result.summary.query("status == 'tested'").itertuples()):
        choose(page, number)
        genes = result.tested_genes(row.cell_type, row.contrast).sort_values("pvalue")
        shown = genes.set_index("gene").loc[column(page)]
        assert list(shown["pvalue"]) == list(genes["pvalue"][:10])
        is_joint = genes["log2fc"].isna().all()
        np.testing.assert_allclose(numbers(column(page, 4 if is_joint else 6)), shown["padj"], rtol=0.05)
        if not is_joint:
            np.testing.assert_allclose(numbers(column(page, 3)), shown["log2fc"], rtol=0.005)
            bounds = [numbers(text.split(" to ")) for text in column(page, 4)]
            np.testing.assert_allclose(bounds, shown[["ci_low", "ci_high"]], rtol=0.006)
        assert len(drawn(page, "volcano", "not called")) == row.n_tested - row.n_called
        assert page.evaluate(
            "[...document.querySelectorAll('canvas')].every(c => !c.checkVisibility() || Chart.getChart(c))"
        )
        assert not any(word in page.inner_text("main") for word in ("NaN", " nan", "undefined", "<NA>"))


def test_search_sort_and_pages(view):
    result = case("unchecked")
    page, genes = view(result), result.tested_genes()
    page.click("#gene-table .next")
    assert column(page) == list(genes.sort_values("pvalue")["gene"][10:20])
    for ascending in (False, True):
        page.click("#gene-table th:has-text('log2 FC')")
        assert column(page) == list(genes.sort_values("log2fc", ascending=ascending)["gene"][:10])
    page.fill("#gene-table input", "gene0007, GENE0012")
    assert column(page) == ["GENE0012", "GENE0007"]
    assert column(page, 7)[1] == "not tested: no counts"
    page.click("#gene-table td:has-text('GENE0007')")
    assert page.text_content("#gene-facts") == "not tested: no counts"
    page.fill("#gene-table input", "no such gene")
    assert page.text_content("#gene-table [role=status]") == "No genes match"
    assert "1 (no counts)" in page.text_content("#dropped")


def test_clicking_a_point_shows_its_donors_and_its_row(view):
    result = case("paired")
    page, gene = view(result), result.calls.iloc[12]
    place = page.evaluate(
        "([x, y]) => { const {scales} = Chart.getChart('volcano');"
        "return {x: scales.x.getPixelForValue(x), y: scales.y.getPixelForValue(y)} }",
        [gene["log2fc"], -np.log10(gene["pvalue"])],
    )
    page.click("#volcano", position=place)
    page.wait_for_selector(f"#gene-name:text-is('{gene['gene']}')")
    assert page.text_content("#gene-table [aria-current=true] td") == gene["gene"]
    expected = 1e6 * result.census.counts[:, gene["gene_index"]] / result.donors["effective_count"]
    np.testing.assert_allclose([point["y"] for point in drawn(page, "gene-donors")], expected, rtol=1e-5)
    assert "Lines join" in page.text_content("#gene-note")


def test_a_leading_gene_in_the_answer_opens_its_cell_type(view):
    result = case("types")
    page = view(result)
    for number, name in enumerate(["B", "CD4+ T/NK"]):
        gene = result.calls[result.calls["cell_type"] == name].iloc[1]
        page.click(f"[data-answer='{number}'] button:text-is('{gene['gene']}')")
        page.wait_for_selector(f"body[data-drawn='{number}']")
        assert page.text_content("#gene-name") == gene["gene"]
        assert page.text_content("#genes .test-title") == f"{name}: case vs control"
        rows = result.donors[result.donors["cell_type"] == name]
        expected = 1e6 * result.census.counts[rows.index, gene["gene_index"]] / rows["effective_count"]
        np.testing.assert_allclose([point["y"] for point in drawn(page, "gene-donors")], expected, rtol=1e-5)
        cases = rows[rows["condition"] == "case"]
        np.testing.assert_allclose(
            [p["x"] for p in drawn(page, "donor-map", "case")], cases["map_x"], rtol=1e-5
        )


def test_a_gene_set_is_marked_from_its_row(view):
    result = case("esvd")
    page, sets = view(result), result.enrichment.sort_values("pvalue")
    assert column(page, 1, "set-table") == list(sets["gene_set"])
    assert numbers(column(page, 3, "set-table")) == list(sets["n_called"])
    page.click("#set-table td:has-text('quiet')")
    scores = [point["y"] for point in drawn(page, "set-donors")]
    np.testing.assert_allclose(scores, result.set_scores("quiet")["quiet"], atol=1e-5)
    genes = result.tested_genes()
    ranked = list(comparison(result, None, None).genes["gene"])
    members = set(genes["gene"][genes["gene_index"].isin(result.gene_sets["quiet"])])
    assert {ranked[point["row"]] for point in drawn(page, "volcano", "quiet")} == members
    page.select_option("#filter", "marked")
    assert set(column(page)) < members


def test_doubts_reach_the_checks_and_the_table(view):
    result = case("types")
    calls = result.calls[result.calls["cell_type"] == "B"]
    genes = result.genes.assign(depends_on_donor="", ambient_source="")
    genes.loc[calls.index[2:], "depends_on_donor"] = "donor03"
    genes.loc[calls.index[1], "ambient_source"] = "CD4+ T/NK"
    summary = result.summary.assign(calls_per_shuffle=[9.0, 0.0, np.nan])
    donors = result.donors.assign(sex_mismatch=result.donors["donor"] == "donor05")
    page = view(replace(result, genes=genes, summary=summary, donors=donors))
    choose(page, 0)
    for check in ("one-donor", "ambient", "shuffles", "donors"):
        assert "Look closer" in page.inner_text(f"#check-{check}")
    assert "recorded sex of 'donor05'" in page.inner_text("#check-donors")
    page.click("#check-ambient button:visible")
    assert (column(page), column(page, 9)) == (
        [calls["gene"].iloc[1]],
        ["called; ambient RNA from CD4+ T/NK?"],
    )
    page.click("#check-one-donor button:visible")
    assert (column(page)[0], column(page, 9)[0]) == (calls["gene"].iloc[2], "called; rests on donor03")
    choose(page, 1)
    for check in ("one-donor", "ambient", "shuffles"):
        assert "Clear" in page.inner_text(f"#check-{check}")


def test_checks_that_were_not_made_are_not_called_clear(view):
    page = view(case("no calls"))
    assert "Not checked" in page.inner_text("#check-shuffles")
    assert "Not checked" in page.inner_text("#check-ambient")
    assert "checks were turned off" in view(case("unchecked")).inner_text("#checks")


def test_markup_in_names_stays_text(view):
    page = view(case("odd names"))
    page.select_option("#mark", "0")
    for place in ("h1", "#gene-name", "#gene-table td", "#set-table td", "#check-donors", "#methods-text"):
        assert MARKUP in page.text_content(place)
    assert page.locator("img").count() == 0
    assert page.evaluate("window.hit") is None


def test_a_large_result_keeps_the_donors_of_leading_genes_only(view, monkeypatch):
    monkeypatch.setattr(data, "MOST_DONOR_VALUES", 600)
    result = case("esvd")
    page, ranked = view(result), result.tested_genes().sort_values("pvalue")["gene"]
    for rank, is_kept in ((60, False), (59, True)):
        page.fill("#gene-table input", ranked.iloc[rank])
        page.click("#gene-table td")
        assert page.is_visible("#gene-donors") == is_kept
        assert ("leading 60 genes only" in page.text_content("#gene-note")) != is_kept


def test_a_continuous_condition_shades_the_donor_map_as_in_the_figure(view):
    result = case("continuous")
    page, points = view(result), gw.plot.donor_map(result).axes[0].collections[0]
    assert page.text_content("#donor-map-key") == "age: 20.575.5"
    np.testing.assert_allclose(
        [[p["x"], p["y"]] for p in drawn(page, "donor-map")], points.get_offsets(), 1e-5
    )
    shown = bytes.fromhex(point_at(page, "donor-map", *points.get_offsets()[-2].tolist())[1][1:])
    np.testing.assert_allclose(list(shown), points.to_rgba(points.get_array()[-2], bytes=True)[:3], atol=5)


@pytest.mark.parametrize("name", ["paired", "repeated"])
def test_a_picked_genes_lines_are_those_of_its_figure(view, name):
    page = view(case(name))
    page.click("#gene-table tbody tr:nth-child(4)")
    line = gw.plot.gene(case(name), page.text_content("#gene-name")).axes[0].lines[0]
    shown = page.evaluate("Chart.getChart('gene-donors').marks.find(({ id }) => id === 'pairs').y")
    np.testing.assert_allclose(shown, line.get_ydata(), rtol=1e-5)


@pytest.mark.parametrize("name", ["types", "odd names"])
def test_the_page_fits_a_phone(view, name):
    page = view(case(name))
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360", timeout=5000)


def test_interferon_genes_lead_the_report_of_real_b_cells(view):
    page = view(analyse(shared_file("cells/kang2018_bcells.h5ad"), control="ctrl"))
    assert "Paired design" in page.text_content("#answer")
    page.fill("#gene-table input", "ISG15, IFI6, IFIT1, MX1")
    assert set(column(page)[:4]) == {"ISG15", "IFI6", "IFIT1", "MX1"}
    assert min(numbers(column(page, 3)[:4])) > 2


def test_genes_named_by_id_are_shown_by_symbol_and_found_by_either(view):
    cells = cohort().copy()
    cells.var["feature_name"] = cells.var_names
    cells.var_names = [f"ENSG{number:011d}" for number in range(cells.n_vars)]
    page = view(analyse(cells))
    page.fill("#gene-table input", "GENE0003, ENSG00000000005")
    assert set(column(page)) == {"GENE0003", "GENE0005"}
