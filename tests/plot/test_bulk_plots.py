import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from plot.bulk_cases import MIXTURES, case

import genewinnow as gw

PLOTS = ("composition", "fractions", "observed_against_fitted", "trade_offs", "signature", "funnel")


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("name", MIXTURES)
def test_stacks_hold_each_fitted_samples_fractions(name):
    result = case(name)
    ax = gw.plot.composition(result).axes[0]
    shares = result.fractions.set_index("sample")
    if name == "groups":
        assert texts(ax.get_xticklabels()) == [f"sample{number}" for number in "13572468"]
        shares = shares.loc[texts(ax.get_xticklabels())]
    corners = np.array([[path.vertices for path in bars.get_paths()] for bars in ax.collections])
    np.testing.assert_allclose(np.ptp(corners[..., 1], axis=2).T, shares.dropna(), atol=1e-12)
    np.testing.assert_allclose(corners[-1, :, 2, 1], 1)
    np.testing.assert_allclose(corners[0, :, :4, 0].mean(axis=1), np.flatnonzero(shares.notna().all(axis=1)))
    assert len(ax.get_legend().get_texts()) == shares.shape[1]


@pytest.mark.parametrize("plot", PLOTS)
def test_odd_names_are_not_read_as_mathematics(plot):
    image = io.BytesIO()
    getattr(gw.plot, plot)(case("odd names")).savefig(image, format="png", dpi=40)
    assert image.getvalue().startswith(b"\x89PNG")


def test_intervals_skip_the_unfitted_sample():
    result, given = case("gaps"), Figure().add_subplot()
    assert gw.plot.fractions(result, cell_types="type2", ax=given) is given.figure
    rows = result.estimates.query("cell_type == 'type2' and status == 'fitted'")
    bars, points = given.collections
    np.testing.assert_allclose(np.array(bars.get_segments())[..., 1], rows[["ci_low", "ci_high"]])
    np.testing.assert_allclose(points.get_offsets(), np.column_stack([[0, 2, 3, 4, 5, 6], rows["fraction"]]))


def test_groups_stand_apart_with_their_means():
    ax = gw.plot.fractions(case("groups"), cell_types="type1").axes[0]
    assert texts(ax.get_legend().get_texts()) == ["well", "ill", "mean of well", "mean of ill"]
    means = [points.get_offsets()[:, 1].mean() for points in ax.collections[1:]]
    np.testing.assert_allclose([line.get_ydata()[0] for line in ax.lines], means)


def test_a_sample_after_an_unfitted_one_gets_its_own_genes():
    result = case("gaps")
    points = gw.plot.observed_against_fitted(result, sample="sample3").axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(points, np.column_stack([result.fitted[:, 1], result.observed[:, 1]]) + 1)
    worst = result.samples["sample"][result.samples["residual"].idxmax()]
    assert gw.plot.observed_against_fitted(result).axes[0].get_title() == worst


def test_the_funnel_accounts_for_every_gene():
    ax = gw.plot.funnel(case("gaps")).axes[0]
    names = texts(ax.get_yticklabels())
    assert [names[0], *names[-2:]] == ["400 in the reference", "80 in the panel", "79 used in the fit"]
    assert texts(ax.texts)[-1] == "stopped: not in the bulk table (1)"
    assert texts(gw.plot.funnel(case("empty")).axes[0].get_yticklabels())[-1] == "0 in the panel"


def test_heat_maps_hold_the_signature_and_the_correlations():
    result = case("plain")
    shades = gw.plot.signature(result.panel).axes[0].images[0].get_array()
    assert shades.shape == (4, 80) and (shades.max(axis=0) == 1).all()
    assert (np.diff(shades.argmax(axis=0)) >= 0).all()
    shown = gw.plot.trade_offs(result).axes[0].images[0].get_array()
    np.testing.assert_allclose(shown.filled(1), result.trade_offs)


@pytest.mark.parametrize(
    ("plot", "name", "options", "message"),
    [
        ("signature", "empty", {}, "is empty"),
        ("composition", "alike", {}, "result of `deconvolve`"),
        ("fractions", "gaps", {"cell_types": "rare"}, "not an estimated cell type"),
        ("fractions", "gaps", {"cell_types": []}, "is empty"),
        ("observed_against_fitted", "gaps", {"sample": "sample2"}, "was not fitted"),
        ("observed_against_fitted", "gaps", {"sample": "Sample1"}, "Did you mean 'sample1'"),
    ],
)
def test_what_cannot_be_drawn_is_refused(plot, name, options, message):
    with pytest.raises(gw.InputError, match=message):
        getattr(gw.plot, plot)(case(name), **options)
