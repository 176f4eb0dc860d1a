import re
from dataclasses import replace

import numpy as np
import pytest
from plot.cases import CASES, MARKUP, case
from report.pages import cut_on_a_phone, downloaded, drawn, point_at, reopened, saved
from support import analyse, cohort, shared_file

import genewinnow as gw
from genewinnow.de.charts import comparison
from genewinnow.de.page import data
from genewinnow.de.plan import what_was_detectable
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
    assert cut_on_a_phone(view(case(name))) == []


def test_the_chosen_gene_stays_across_types_and_in_the_link(view):
    result = case("types")
    page = view(result)
    choose(page, 0)
    page.click("#gene-table .next")
    page.click("#gene-table tbody tr:nth-child(3)")
    gene = page.text_content("#gene-name")
    choose(page, 1)
    assert page.text_content("#gene-name") == page.text_content("#gene-table [aria-current=true] td") == gene
    page.fill("#gene-table input", gene)
    reopened(page, "find")
    assert (page.input_value("#test"), page.text_content("#gene-name"), column(page)) == ("1", gene, [gene])
    rows = result.genes.query("gene == @gene and status == 'tested'")
    shown = downloaded(page, "#gene-table")[["log2 FC", "95% low", "p-value", "With lent evidence"]]
    np.testing.assert_allclose(shown, rows[["log2fc", "ci_low", "pvalue", "padj_shared"]][1:], rtol=1e-5)
    page.click("#gene-types-tools button:text-is('Values')")
    in_types = downloaded(page, "#gene-types-values").set_index("Row").loc[rows["cell_type"]]
    np.testing.assert_allclose(in_types[["From", "To"]], rows[["ci_low", "ci_high"]], rtol=1e-5)
    assert f"{gene}, CD4+ T/NK" in saved(page, "#gene-donors-tools", "SVG").decode()


def test_no_calls_come_with_what_could_have_been_seen(view):
    result = case("no calls")
    page = view(result)
    (needed,) = re.findall(r"needed a log2 fold change of ([\d.]+) ", *what_was_detectable(result).values())
    assert f"log2 fold change of {needed} " in page.inner_text(".lead")
    sizes = result.donors.groupby("condition")["donor"].nunique()
    assert all(f"{size} donors with" in page.inner_text(".facts") for size in sizes)
    larger = result.plan(2 * sizes.max()).iloc[0]
    assert (
        f"{larger['donors']} donors in each group, expect about {larger['expected_calls']:.0f} call"
        in page.inner_text("#plan")
    )


def test_a_gene_that_rises_a_hundredfold_gets_a_log_scale(view):
    cells = cohort().copy()
    counts = cells.X.toarray()
    counts[:, 1] = np.where(cells.obs["condition"] == "case", 100, 1)
    counts[:, 2] = np.where(cells.obs["condition"] == "case", 3, 1)
    cells.X = counts
    result = analyse(cells)
    page = view(result)
    for gene, is_log in zip(cells.var_names[1:3], (True, False), strict=True):
        page.fill("#gene-table input", gene)
        page.click("#gene-table tbody td")
        title = " ".join(page.evaluate("Chart.getChart('gene-donors').options.scales.y.title.text.slice()"))
        assert title == gw.plot.gene(result, gene).axes[0].get_ylabel()
        assert ("log scale" in title) == is_log


def test_donors_of_few_cells_do_not_set_the_donor_map():
    cells = gw.simulate.case_control(8, 8, 120, gw.simulate.Biology(n_genes=400))
    is_small = cells.obs["donor"].isin(cells.obs["donor"].unique()[[0, -1]])
    kept = ~is_small | (cells.obs.groupby("donor", observed=True).cumcount() < 5)
    donors = analyse(cells[kept].copy(), checks=True, shuffles=0).donors
    squares = (donors[["map_x", "map_y"]] - donors[["map_x", "map_y"]].median()) ** 2
    assert (squares[donors["n_cells"] == 5].sum() / squares.sum()).between(1e-9, 0.5).all()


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
