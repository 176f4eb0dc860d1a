import io

import numpy as np
import pytest
from planted import cells, find, standard

import genewinnow as gw


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=20)
    return figure.axes


def test_figures_show_the_results_numbers():
    result = standard()
    own, scores = result.programs.query("program == 'program_2'"), result.scores["program_2"]
    bars = drawn(gw.plot.program_genes(result, 2, n=5))[0].patches
    np.testing.assert_allclose([bar.get_width() for bar in bars], own["weight"][:5])
    points = np.vstack(
        [c.get_offsets() for c in drawn(gw.plot.program_scores(result, 2, by="type"))[0].collections]
    )
    np.testing.assert_allclose(points[points[:, 0].argsort(), 1], np.sort(scores))
    assert len(drawn(gw.plot.scores_by_group(result, "donor"))[0].patches) == 8
    image = drawn(gw.plot.program_correlation(result))[0].images[0].get_array()
    np.testing.assert_allclose(image, result.scores[result.names].corr(), atol=1e-6)
    maps = drawn(gw.plot.program_map(result, ["program_2"], genes=2))
    assert [axes.get_title() for axes in maps[:3]] == ["program_2", *own["gene"][:2]]


def test_figures_of_the_autoencoder():
    data = cells(200)
    model = gw.fit_autoencoder(data, 2, gw.AutoencoderSettings(iterations=4, trace=True), start="pca")
    assert len(drawn(gw.plot.training(model))) == 7
    assert sum(
        bar.get_width() for bar in drawn(gw.plot.gene_shares(model, n=99))[0].patches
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
