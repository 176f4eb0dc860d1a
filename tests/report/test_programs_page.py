import numpy as np
from planted import cells, find, standard
from report.pages import drawn

import genewinnow as gw
from genewinnow.programs.page import write_report

PICTURE = "document.getElementById('map').toDataURL()"


def test_explorer_follows_the_choices(view):
    result = standard()
    page = view(result, write_report)
    first = page.evaluate(PICTURE)
    page.click("[data-row='1']")
    own = result.programs.query("program == 'program_2'")
    assert page.inner_text("#gene-table tbody td") == own["gene"].iloc[0]
    assert page.evaluate(PICTURE) != first
    page.select_option("#filter", "score")
    assert f"of {result.summary['n_scoring'][1]} genes" in page.inner_text("#gene-table [role=status]")
    page.select_option("#colour", label="type")
    assert "type1" in page.inner_text("#map-key")
    assert len(drawn(page, "donors")) == 8


def test_names_stay_text_and_given_maps_are_used(view):
    data = cells()
    data.var_names = [f"</script><b>{name}" for name in data.var_names]
    data.obsm["spatial"] = np.random.default_rng(0).random((600, 2))
    page = view(find(data), write_report)
    assert page.inner_text("#gene-table tbody td").startswith("</script><b>")
    assert page.locator("main b").count() == 0
    assert page.inner_text("#basis option") == "spatial"


def test_symbols_types_and_new_names_are_on_the_page(view):
    data = cells(1200, case_only=True)
    data.var["feature_name"] = data.var_names
    data.var_names = [f"ENSG{number:011d}" for number in range(150)]
    result = find(data, condition="condition", cell_type="type").rename({1: "<i>stress"})
    page = view(result, write_report)
    assert page.inner_text("#program-name") == "<i>stress"
    assert "type1\tcase vs control\t+" in page.inner_text("#calls")
    assert sorted({round(point["x"]) for point in drawn(page, "donors")}) == [0, 1]
    own = result.programs.query("program == '<i>stress'")["symbol"]
    page.click("#gene-table tbody td")
    assert page.locator("#colour option:checked").inner_text() == own.iloc[0]
    page.fill("#gene-table input", own.iloc[9])
    page.click("#gene-table tbody td")
    assert own.iloc[9] in page.inner_text("#map-note")


def test_pages_without_lists(view):
    assert "No program" in view(find(cells(n_programs=0)), write_report).inner_text(".lead")
    model = gw.fit_autoencoder(cells(200), 2, gw.AutoencoderSettings(iterations=3))
    assert "my note" in view(model.with_annotations({"dimension_2": "my note"}), write_report).inner_text(
        "#answer"
    )
