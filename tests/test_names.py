"""Users' names stay text wherever they go, and come back as they were."""

import io
from inspect import signature

import anndata as ad
import matplotlib
import pandas as pd
import pytest
from odd_text import KINDS, LONG, NAMES, case
from support import cohort, write

import genewinnow as gw
from genewinnow.figures import canvas, chart


@pytest.mark.parametrize("kind", KINDS)
def test_names_come_back_from_load_and_start_no_formula_or_row(kind, tmp_path):
    result, _ = case(kind)
    result.save(tmp_path / "out", report=False)
    loaded, seen = gw.load(tmp_path / "out"), set()
    for path in (tmp_path / "out").glob("*.tsv*"):
        table = getattr(result, name := path.name.partition(".")[0], None)
        if not isinstance(table, pd.DataFrame):
            continue
        assert getattr(loaded, name).to_csv() == table.to_csv()
        written = pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False)
        assert len(written) == len(table) + 1
        risky = [text for text in written.to_numpy().ravel() if text.startswith(("=", "+", "-", "@"))]
        assert pd.to_numeric(pd.Series(risky), errors="coerce").notna().all()
        seen.update(getattr(loaded, name).to_numpy().astype(str).ravel())
    assert seen >= set(NAMES)


@pytest.mark.parametrize("kind", KINDS)
def test_annotated_data_can_be_written_and_read(kind, tmp_path):
    result, given = case(kind)
    data = ad.AnnData(obs=given.obs[[]], var=given.var[[]])
    result.annotate(data, key="run/1")
    assert not [key for part in (data.var, data.obsm, data.varm, data.uns) for key in part if "/" in key]
    back = ad.read_h5ad(write(data, tmp_path / "cells.h5ad"))
    for part in ("var", "obsm", "varm", "uns"):
        assert set(getattr(back, part)) == set(getattr(data, part))
    [(key, stored)] = data.uns.items()
    for name, table in stored.items():
        if isinstance(table, pd.DataFrame):
            assert back.uns[key][name].to_csv() == table.to_csv()


@pytest.mark.filterwarnings("error", "ignore:Glyph.*CJK")  # whether there is such a font is up to the machine
@pytest.mark.parametrize(
    ("kind", "plot"),
    [
        *(("de", plot) for plot in ("volcano", "forest", "gene")),
        *(("programs", plot) for plot in ("program_scores", "scores_by_group")),
        *(("deconvolve", plot) for plot in ("composition", "signature")),
    ],
)
def test_names_break_no_figure(kind, plot):
    draw, options = getattr(gw.plot, plot), {"cell_type": LONG, "name": "=1+1", "by": "donor"}
    taken = {key: options[key] for key in options if key in signature(draw).parameters}
    figure = draw(case(kind)[0], **taken)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image := io.StringIO(), format="svg")
    assert "long long" in image.getvalue()
    assert "\x1b" not in image.getvalue()


@pytest.mark.filterwarnings("error")
def test_letters_that_the_font_lacks_come_from_another(monkeypatch):
    monkeypatch.setattr(canvas, "_EAST_ASIAN_FONTS", ("Not installed", "STIXGeneral"))
    marks = [chart.Points([0], [0], label="の"), chart.Labels([0], [0], names=["の"])]
    figure = chart.draw([chart.Chart("の", chart.named_axis(["の"], "の"), chart.Axis("の"), marks)])
    (axes,) = figure.axes
    figure.savefig(io.BytesIO(), dpi=20)
    assert axes.title.get_fontfamily() == ["sans-serif", "STIXGeneral"]


def test_no_name_steers_the_terminal(command, tmp_path):
    write(cohort(cell_type=["[red]\a\x1b[2J細"] * 10), tmp_path / "cells.h5ad")
    line = "de cells.h5ad --donor donor --condition condition --method pseudobulk --no-report -o out"
    done = command(*line.split(), "--cell-type", "cell_type", "--control", "control")
    refused = command(*line.split(), "--overwrite", "--control", "control", "--where", "cell_type=B")
    for finished in (done, refused):
        assert r"[red]\x07\x1b[2J細" in finished.err
        assert "\a" not in finished.err
