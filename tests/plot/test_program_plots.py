import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import boxplot_stats
from planted import cells, find, standard

import genewinnow as gw
from genewinnow.programs import charts


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=20)
    return figure.axes


def test_figures_show_the_results_numbers():
    result = standard()
    own, scores = result.programs.query("program == 'program_2'"), result.scores["program_2"]
    bars = drawn(gw.plot.program_genes(result, 2, n=5))[0].collections[0].get_paths()
    np.testing.assert_allclose([bar.vertices[2, 0] for bar in bars], own["weight"][:5])
    points = np.vstack(
        [c.get_offsets() for c in drawn(gw.plot.program_scores(result, 2, by="type"))[0].collections]
    )
    np.testing.assert_allclose(points[points[:, 0].argsort(), 1], np.sort(scores))
    image = drawn(gw.plot.program_correlation(result))[0].images[0].get_array()
    np.testing.assert_allclose(image, result.scores[result.names].corr(), atol=1e-6)
    maps = drawn(gw.plot.program_map(result, ["program_2"], genes=2))
    assert [axes.get_title().split()[0] for axes in maps[:3]] == ["program_2", *own["gene"][:2]]


def test_activity_is_drawn_for_each_type():
    result = find(cells(1200, case_only=True), condition="condition", cell_type="type")
    donors, differences = drawn(charts.program_activity(result, 2))[:2]
    means = result.donor_scores.query("used")
    points = np.vstack([cloud.get_offsets() for cloud in donors.collections])
    for place, tick in enumerate(donors.get_xticklabels()):
        expected = means.loc[means["cell_type"] == tick.get_text(), "program_2"]
        np.testing.assert_allclose(np.sort(points[points[:, 0].round() == place, 1]), np.sort(expected))
    tests = result.activity.query("program == 'program_2' and status == 'tested'")
    dots = np.vstack([each.get_offsets() for each in differences.collections[1::2]])
    np.testing.assert_allclose(dots[dots[:, 1].argsort(), 0], tests["difference"])
    with pytest.raises(gw.InputError, match="compared no conditions"):
        charts.program_activity(find(cells()))


def test_boxes_are_those_of_matplotlib():
    result = standard()
    whiskers, boxes, medians, outliers = drawn(gw.plot.scores_by_group(result, "donor", 2))[0].collections
    scores = result.scores["program_2"].to_numpy()[result.view.cells]
    expected = pd.DataFrame(
        boxplot_stats([scores[rows] for rows in result.view.labels.groupby("donor").indices.values()])
    )
    assert len(expected) == 8
    np.testing.assert_allclose(
        np.array(whiskers.get_segments())[..., 1], expected[["whislo", "whishi"]], atol=1e-6
    )
    np.testing.assert_allclose(
        [box.vertices[1:3, 1] for box in boxes.get_paths()], expected[["q1", "q3"]], atol=1e-6
    )
    np.testing.assert_allclose(np.array(medians.get_segments())[:, 0, 1], expected["med"], atol=1e-6)
    assert len(outliers.get_offsets()) == expected["fliers"].map(len).sum()


def test_figures_of_the_autoencoder():
    data = cells(200)
    model = gw.fit_autoencoder(data, 2, gw.AutoencoderSettings(iterations=4, trace=True), start="pca")
    assert len(drawn(gw.plot.training(model))) == 7
    assert sum(
        bar.vertices[2, 0] for bar in drawn(gw.plot.gene_shares(model, n=99))[0].collections[0].get_paths()
    ) == pytest.approx(1, 1e-4)
    paths = model.coefficient_paths(data)[:, :, 0]
    assert len(drawn(gw.plot.coefficient_paths(paths, model.names.names))[0].lines) == np.count_nonzero(
        paths[-1]
    )


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(gw.InputError, match="no program"):
        gw.plot.program_map(find(cells(n_programs=0)))
    with pytest.raises(gw.InputError, match="not a program"):
        gw.plot.program_genes(standard(), 9)
    with pytest.raises(gw.InputError, match="is empty"):
        gw.plot.program_map(standard(), [])
    with pytest.raises(gw.InputError, match="one target's paths"):
        gw.plot.coefficient_paths(np.ones((4, 2, 3)), ["a", "b"])
