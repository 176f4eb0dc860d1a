import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from plot.bulk_cases import MIXTURES, PANELS, TISSUE, case
from plot.cases import MARKUP
from report.pages import cut_on_a_phone, downloaded, drawn, point_at, reopened

import genewinnow as gw
from genewinnow.bulk.charts.mixture import type_colours
from genewinnow.bulk.mixture import page as deconvolve
from genewinnow.bulk.panel import page as panel


def column(page, table, number=1):
    return page.locator(f"#{table}-table td:nth-child({number})").all_text_contents()


def percents(shares):
    return ["–" if np.isnan(share) else f"{share:.1%}".replace("-", "−") for share in shares]


def is_whole(page, result):
    answer = page.text_content("#answer")
    assert all(line in answer for line in (*result.sentences(), *result.notes))
    assert not any(word in page.inner_text("main") for word in ("NaN", " nan", "undefined", "<NA>"))
    return page.evaluate(
        "[...document.querySelectorAll('canvas')].every(c => !c.offsetParent || Chart.getChart(c))"
    )


@pytest.mark.parametrize("name", MIXTURES)
def test_each_deconvolution_shows_its_own_numbers(view, name):
    result = case(name)
    page, first = view(result, deconvolve.write_report), result.estimates.head(10)
    assert is_whole(page, result)
    assert column(page, "estimate") == list(first["sample"])
    assert column(page, "estimate", 3) == percents(first["fraction"])
    assert column(page, "estimate", 4)[0] == " to ".join(percents(first.loc[0, ["ci_low", "ci_high"]]))
    assert column(page, "gene") == result.panel.selected[:10]
    assert page.locator("#fit .badge.look").count() == (result.samples["flag"] != "").any()


@pytest.mark.parametrize("name", PANELS)
def test_a_panels_faults_stand_out(view, name):
    page = view(case(name), panel.write_report)
    assert is_whole(page, case(name))
    warnings = " ".join(page.locator(".warning").all_text_contents())
    assert {"alike": "'twin' and 'type1'", "empty": "panel is empty"}[name] in warnings


def test_only_flagged_samples_raise_a_warning(view):
    assert "Warning: in " in view(case("flagged"), deconvolve.write_report).text_content(".warning")
    assert not view(case("plain"), deconvolve.write_report).locator(".warning").count()


def test_rows_after_a_gap_keep_their_own_values(view):
    result = case("gaps")
    page, share = view(result, deconvolve.write_report), result.fractions["type1"][2]
    assert "'rare'" in page.text_content("#dropped")
    assert point_at(page, "composition", 2, share / 2)[1] == type_colours(result)["type1"]
    assert page.text_content(".tip").startswith(f"sample3: type1 {share:.1%}")
    point_at(page, "composition", 1, 0.5)
    assert page.text_content(".tip") == f"sample2: {result.samples['status'][1]}"
    page.click("#sample-table button:text-is('sample3')")
    shown = [point["y"] for point in drawn(page, "agreement")]
    np.testing.assert_allclose(shown, result.observed[:, 1] + 1, rtol=1e-3)
    page.click("#sample-table button:text-is('sample2')")
    assert "not fitted" in page.text_content("#sample-note") and page.is_hidden("#agreement")
    page.select_option("#estimate-filter", label="rare")
    assert column(page, "estimate", 6) == ["too few cells in the reference"] * 7


def test_a_sample_has_its_fractions_intervals_and_flag_together(view):
    result = case("flagged")
    page, sample = view(result, deconvolve.write_report), result.samples.query("flag != ''").iloc[-1]
    page.select_option("#sample", label=sample["sample"])
    page.fill("#estimate-table input", "none")
    reopened(page, "find")
    assert sample["flag"] in page.text_content("#sample-verdict")
    assert page.text_content("#sample-name") == sample["sample"]
    own = result.estimates[result.estimates["sample"] == sample["sample"]]
    shown = downloaded(page, "#one-sample-table").iloc[:, 1:]
    np.testing.assert_allclose(shown, own[["fraction", "ci_low", "ci_high"]], rtol=1e-6)
    np.testing.assert_allclose([p["x"] for p in drawn(page, "sample-fractions")], own["fraction"], rtol=1e-6)


def test_one_types_markers_are_named_and_listed(view):
    cells = TISSUE.cells(n_donors=2, n_cells=20)
    result = gw.select_panel(cells, cell_type="cell_type", size=24)
    page, own = view(result, panel.write_report), result.genes.query("selected and highest_in == 'type2'")
    page.select_option("#marker-type", label="type2")
    names = page.evaluate("Chart.getChart('markers').scales.y.ticks.map(({ label }) => label)")
    assert names == list(downloaded(page, "#gene-table")["Gene"]) == list(own.sort_values("order")["gene"])
    point_at(page, "markers", result.reference.types.index("type2"), 1)
    assert page.text_content(".tip") == f"{names[1]} in type2: 100% of its highest"
    assert set(column(page, "type", 3)) == {"unknown"}
    assert cut_on_a_phone(page) == []


def test_groups_are_drawn_apart_and_compared(view, monkeypatch):
    monkeypatch.setattr(deconvolve.views, "_MANY_SAMPLES", 7)
    result = case("groups")
    page = view(result, deconvolve.write_report)
    tests = result.comparisons.set_index("cell_type").loc[column(page, "comparison")]
    assert column(page, "comparison", 6) == percents(tests["difference"])
    lines = page.evaluate("Chart.getChart('composition').marks.filter(({ kind }) => kind === 'Guide')")
    assert [line["at"] for line in lines] == [3.5]
    page.click("#by-group-tools button")
    means = downloaded(page, "#by-group-values").query("Key == 'mean' and Note == 'ill'").set_index("Column")
    np.testing.assert_allclose(means["share of cells"][tests.index], tests["mean_case"], rtol=1e-5)
    page.select_option("#type", label="type2")
    ill = drawn(page, "intervals", "ill")
    assert [point["x"] for point in ill] == [4, 5, 6, 7]
    np.testing.assert_allclose([point["y"] for point in ill], result.fractions["type2"][1::2], rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({"condition": "days"}, "least squares on days"),
        ({"condition": "dose", "control": "low"}, "clustering by sample"),
        ({"condition": "arm", "subject": "person", "adjust": "days"}, "adjusted for days"),
        ({"condition": "arm", "formula": "~ arm + (1|pool)"}, "clustering by pool"),
    ],
)
def test_every_design_has_its_comparisons_and_method(view, options, method):
    bulk = TISSUE.bulk(12)[0]
    sheet = {
        "arm": np.repeat(["pre", "post"], 6),
        "person": [*"abcdef"] * 2,
        "dose": ["low", "mid", "high"] * 4,
        "days": 100 * np.arange(12) ** 1.5,
        "pool": np.repeat([*"pqrstu"], 2),
    }
    result = gw.deconvolve(bulk, case("plain").panel, samples=pd.DataFrame(sheet, bulk.columns), **options)
    page = view(result, deconvolve.write_report)
    assert is_whole(page, result)
    assert method in page.text_content("main")
    shown = " ".join(page.locator("#comparison-table td").all_text_contents())
    assert not any(word in shown for word in ("NaN", "null", "undefined"))
    has_groups = result.comparisons["mean_case"].notna().any()
    assert ("Case mean" in page.text_content("#comparison-table")) == has_groups
    assert page.locator("#trend").count() == ("condition" in result.samples)
    assert any(text.strip("−0.%") for text in column(page, "comparison", 6 if has_groups else 3))


def test_genes_are_found_by_reason_and_from_the_signature(view):
    chosen = case("plain").panel
    page, reason = view(chosen, panel.write_report), chosen.genes["reason"].value_counts().index[0]
    page.select_option("#gene-filter", reason)
    assert f"of {(chosen.genes['reason'] == reason).sum()} genes" in page.text_content("#gene-table .pager")
    page.click("#signature", position=point_at(page, "signature", 79, 3)[0])
    gene = page.text_content("#gene-table tr[aria-current=true] td")
    assert page.text_content(".tip") == f"{gene} in type4: 100% of its highest"


def test_a_large_page_keeps_the_worst_samples_genes(view, monkeypatch):
    monkeypatch.setattr(deconvolve, "MOST_GENE_VALUES", 160)
    result = case("plain")
    page, names = view(result, deconvolve.write_report), result.samples.sort_values("residual")["sample"]
    assert page.text_content("#sample-name") == names.iloc[-1]
    page.click(f"#sample-table button:text-is('{names.iloc[0]}')")
    assert "2 worst samples" in page.text_content("#sample-note")


def test_markup_in_names_stays_text(view):
    page = view(case("odd names"), deconvolve.write_report)
    assert MARKUP in page.text_content("#composition-key") and MARKUP in column(page, "sample")
    assert not page.locator("img, b").count()


def test_reports_do_not_load_matplotlib():
    code = "import sys, genewinnow.bulk.mixture.page; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
