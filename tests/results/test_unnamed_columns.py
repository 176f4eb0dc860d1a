"""A result folder is made to be shared, so it holds no column that the command did not name."""

from dataclasses import replace

import numpy as np
import pandas as pd
import planted
import pytest
from plot.bulk_cases import TISSUE
from support import STORED, typed_cohort, unpacked, write

import genewinnow as gw
from genewinnow.de import run as de

NUMBER = 19840.3125  # exact in 32 bits
SECRETS = [b"secret", b"19840.3", np.float32(NUMBER).tobytes() * 2, np.float64(NUMBER).tobytes()]
SECRETS += ["Secret".encode("utf-32-le")]  # as NumPy stores text
QUICK = gw.AutoencoderSettings(iterations=3)


def with_secrets(table, by="donor"):
    person = pd.factorize(table[by])[0]
    table["secret_name"] = [f"Secret Name {number}" for number in person]
    table["secret_category"] = pd.Categorical(table["secret_name"])
    table["secret_number"] = NUMBER + person
    return table


def secret_cells(cells):
    with_secrets(cells.obs)
    return cells


def leaks(folder):
    """The names of the files that hold a secret."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return {
        path.name
        for path in files
        for content in unpacked(path)
        if b"Secret" in content or any(secret in content for secret in SECRETS)
    }


def test_programs_and_scores_hold_only_named_columns(command, tmp_path):
    write(secret_cells(planted.cells()), tmp_path / "cells.h5ad")
    line = "programs cells.h5ad --donor donor --condition condition --no-stability --show type -o out"
    assert command(*line.split()).status == 0
    assert list(gw.load(tmp_path / "out").view.labels) == ["type", "condition", "donor"]
    assert not leaks(tmp_path / "out")
    assert command("score", "out", "cells.h5ad", "-o", "scores").status == 0
    assert not leaks(tmp_path / "scores")


def test_a_shown_column_has_each_cells_value_and_changes_no_program(tmp_path):
    cells = secret_cells(planted.cells())
    result = planted.find(cells, show=["Secret_Name", "secret_number"])
    for name in ("secret_name", "secret_number"):
        assert list(result.view.labels[name]) == list(cells.obs[name].iloc[result.view.cells])
    pd.testing.assert_frame_equal(result.programs, planted.find(cells).programs)
    result.save(tmp_path / "out")
    assert leaks(tmp_path / "out") == {"report.html", "model.npz", "run.json"}


def test_the_autoencoder_holds_only_named_columns(tmp_path):
    cells = secret_cells(planted.cells(200))
    gw.fit_autoencoder(cells, 2, QUICK, covariates="condition", show="type").save(tmp_path / "out")
    assert list(gw.load(tmp_path / "out").view.labels) == ["type", "condition"]
    assert not leaks(tmp_path / "out")


@pytest.mark.parametrize("method", ["pseudobulk", "esvd"])
def test_de_and_its_checkpoints_hold_only_named_columns(method, command, tmp_path, monkeypatch):
    write(secret_cells(typed_cohort()), tmp_path / "cells.h5ad")
    seen, assemble = [], de.assemble

    def look_at_checkpoints(*parts):
        seen.append(leaks(tmp_path / "out.checkpoints"))
        return assemble(*parts)

    monkeypatch.setattr(de, "assemble", look_at_checkpoints)
    line = "de cells.h5ad --donor donor --condition condition --control control --cell-type cell_type -o out"
    assert command(*line.split(), "--method", method).status == 0
    assert seen == [set()]
    assert not leaks(tmp_path / "out")


def test_panel_and_deconvolve_hold_only_named_columns(tmp_path):
    cells, bulk = secret_cells(TISSUE.cells(n_cells=15)), TISSUE.bulk(6)[0]
    panel = gw.select_panel(cells, cell_type="cell_type", donor="donor", size=80)
    panel.save(tmp_path / "panel")
    sheet = with_secrets(pd.DataFrame({"sample": bulk.columns, "state": ["well", "ill"] * 3}), "sample")
    gw.deconvolve(bulk, panel, samples=sheet, condition="state").save(tmp_path / "fractions")
    assert not leaks(tmp_path)


@pytest.mark.parametrize("kind", ["programs", "autoencoder"])
def test_saving_an_old_result_again_leaves_its_unnamed_columns_out(kind, tmp_path):
    old = gw.load(STORED / "1" / kind)
    people = pd.DataFrame({"donor": np.arange(len(old.view.cells)) % 4}).astype(str)
    replace(old, view=replace(old.view, labels=with_secrets(people))).save(tmp_path / "out")
    assert not leaks(tmp_path / "out")
    assert gw.load(tmp_path / "out").view.labels.empty  # those runs named no column


def test_what_cannot_be_shown_is_refused():
    cells = planted.cells()
    cells.obs["barcode"] = cells.obs_names
    with pytest.raises(gw.InputError, match=r"'barcode' .* cannot colour a map"):
        planted.find(cells, show="barcode")
    with pytest.raises(gw.InputError, match="'tpye' is not a column"):
        gw.fit_autoencoder(cells, 2, QUICK, show="tpye")
    with pytest.raises(gw.InputError, match="again with --show type"):
        gw.plot.scores_by_group(planted.find(cells), "type")
