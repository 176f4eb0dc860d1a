import io

import numpy as np
import pytest
import tissues
from plot.search_cases import searched, study

import genewinnow as gw

OF_PANELS = ("error_by_size", "pareto_front", "confidence_ellipses")


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return figure.axes[0]


def test_the_figures_show_the_tables():
    panel = searched()
    assert drawn(gw.plot.error_by_size(panel)).lines[0].get_ydata()[0] == panel.sizes["rmse"][0]
    chosen = panel.front.loc[panel.front["chosen"], ["condition_number", "log10_overlap"]]
    np.testing.assert_allclose(drawn(gw.plot.pareto_front(panel)).collections[-1].get_offsets(), chosen)
    assert (
        drawn(gw.plot.study_error(study())).collections[0].get_offsets()[0, 0] == study().summary["rmse"][0]
    )
    shown = drawn(gw.plot.study_recovery(study())).images[0].get_array()
    assert shown[0, 0] == pytest.approx(study().summary["kept_mean_marker"][0])


def test_an_ellipse_lies_at_the_95_percent_distance():
    panel = searched()
    points = drawn(gw.plot.confidence_ellipses(panel, panel.reference.types[:2])).lines[0].get_xydata() - 0.25
    precision = np.linalg.inv(panel.fraction_covariance["pareto"][:2, :2])
    np.testing.assert_allclose((points @ precision * points).sum(axis=1), 5.991, rtol=1e-3)


@pytest.mark.parametrize("name", OF_PANELS)
def test_a_plain_panel_is_told_what_it_lacks(name):
    with pytest.raises(gw.InputError, match="Make it with"):
        getattr(gw.plot, name)(tissues.panel())
