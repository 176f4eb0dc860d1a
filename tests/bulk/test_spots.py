"""`deconvolve` for spots, as users call it."""

from functools import cache

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

import genewinnow as gw

TYPES = ["type1", "type2", "type3"]


@cache
def made():
    tissue = gw.simulate.Tissue.draw(n_types=3, n_genes=400)
    cells = tissue.cells(n_donors=4, n_cells=30)
    rng = np.random.default_rng(0)
    members = rng.choice(cells.n_obs, (120, 4))
    ratios = np.exp(rng.normal(0, 0.5, cells.n_vars))
    sums = cells.X.toarray()[members].sum(axis=1) * ratios
    counts = rng.poisson(sums * 400 / sums.sum(axis=1).mean())
    counts[7] = 0
    names = [f"AAC{number}-1" for number in range(120)]
    spots = ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), pd.DataFrame(index=names), cells.var[[]])
    spots.obsm["spatial"] = np.column_stack(np.divmod(np.arange(120), 12)) * 100.0
    truth = pd.get_dummies(cells.obs["cell_type"])[TYPES].to_numpy()[members].mean(axis=1)
    panel = gw.select_panel(cells, cell_type="cell_type", donor="donor")
    return spots, panel, truth, gw.deconvolve(spots, panel, spots=True)


def table_of(spots):
    return spots.to_df().T


def space_ranger(folder, spots, name="tissue_positions.csv"):
    matrix = folder / "outs" / "filtered_feature_bc_matrix"
    matrix.mkdir(parents=True)
    mmwrite(matrix / "matrix.mtx", spots.X.T.astype(int))
    (matrix / "barcodes.tsv").write_text("\n".join(spots.obs_names) + "\n")
    (matrix / "features.tsv").write_text("".join(f"{g}\t{g}\tGene Expression\n" for g in spots.var_names))
    x, y = spots.obsm["spatial"].T
    columns = {
        "in_tissue": 1,
        "array_row": 0,
        "array_col": 0,
        "pxl_row_in_fullres": y,
        "pxl_col_in_fullres": x,
    }
    (folder / "outs" / "spatial").mkdir()
    places = pd.DataFrame(columns, spots.obs_names.rename("barcode"))[::-1]
    places.to_csv(folder / "outs" / "spatial" / name, header="list" not in name)
    return folder


def test_fractions_are_of_cells_and_every_spot_has_a_result_or_a_reason():
    _, _, truth, result = made()
    assert isinstance(result, gw.Deconvolution)
    assert result.samples["status"][7] == "no counts in the genes used"
    found = result.fractions[TYPES].drop(7).to_numpy()
    truth = np.delete(truth, 7, axis=0)
    assert found.sum(axis=1) == pytest.approx(1)
    assert np.sqrt(np.mean((found - truth) ** 2)) < 0.12
    rows = result.estimates.dropna()
    assert pd.Series(truth.ravel(), rows.index).between(rows["ci_low"], rows["ci_high"]).mean() > 0.92
    assert (rows["ci_high"] - rows["ci_low"]).mean() < 0.55
    assert rows.groupby("sample")["rna_fraction"].sum().to_numpy() == pytest.approx(1)
    assert len(result.genes) == 400


@pytest.mark.parametrize("form", ["frame", "turned", "column", "tsv", "h5ad", "run", "old run", "matrix"])
def test_every_form_gives_the_same_fractions(form, tmp_path):
    spots, panel, _, expected = made()
    table = table_of(spots)
    given = {"frame": table, "turned": table.T, "column": table.rename_axis("gene").reset_index()}.get(form)
    if form == "tsv":
        table.to_csv(given := tmp_path / "spots.tsv", sep="\t")
    elif form == "h5ad":
        spots.write_h5ad(given := tmp_path / "spots.h5ad")
    elif given is None:
        name = "tissue_positions_list.csv" if form == "old run" else "tissue_positions.csv"
        given = space_ranger(tmp_path, spots, name) / ("outs/filtered_feature_bc_matrix" * (form == "matrix"))
    result = gw.deconvolve(given, panel, spots=True)
    pd.testing.assert_frame_equal(result.fractions, expected.fractions)
    if form in ("h5ad", "run", "old run", "matrix"):
        assert (result.samples[["x", "y"]].to_numpy() == spots.obsm["spatial"]).all()
    else:
        with pytest.raises(gw.InputError, match="without positions"):
            gw.plot.spot_maps(result)


def test_parquet_that_pandas_cannot_read_is_named(tmp_path, monkeypatch):
    def no_engine(path):
        raise ImportError

    spots, panel, _, _ = made()
    monkeypatch.setattr(pd, "read_parquet", no_engine)
    result = gw.deconvolve(space_ranger(tmp_path, spots, "tissue_positions.parquet"), panel, spots=True)
    assert "pip install pyarrow" in repr(result)


def test_spots_outside_the_tissue_take_no_part():
    spots, panel, _, _ = made()
    spots = spots.copy()
    spots.obs["in_tissue"] = (np.arange(120) >= 20).astype(int)
    result = gw.deconvolve(spots, panel, spots=True)
    assert set(result.samples["status"][:20]) == {"no tissue"}
    alone = gw.deconvolve(spots[20:].copy(), panel, spots=True)
    assert result.fractions[TYPES][20:].to_numpy() == pytest.approx(alone.fractions[TYPES].to_numpy())


def test_a_targeted_panel_works():
    spots, panel, truth, _ = made()
    result = gw.deconvolve(spots[:, ::3].copy(), panel, spots=True)
    assert np.sqrt(np.nanmean((result.fractions[TYPES].to_numpy() - truth) ** 2)) < 0.17
    assert (result.genes["status"] == "not in the spots").sum() == 266


def test_the_result_annotates_saves_masks_and_draws(tmp_path):
    spots, _, _, result = made()
    some = spots[::-2].copy()
    result.annotate(some)
    assert some.obsm["fractions"].equals(result.fractions.set_index("sample").loc[some.obs_names])
    some.write_h5ad(tmp_path / "annotated.h5ad")
    with h5py.File(tmp_path / "annotated.h5ad") as file:
        assert {"fractions_ci_low", "fractions_ci_high", "fractions_rna"} < set(file["obsm"])
    result.save(tmp_path / "out")
    assert repr(gw.load(tmp_path / "out")) == repr(result)
    result.save(tmp_path / "masked", mask_donors=True)
    assert not any(b"AAC7-1" in path.read_bytes() for path in (tmp_path / "masked").iterdir())
    drawn = gw.plot.spot_maps(result, "type2").axes[0].collections[0].get_array()
    assert np.sort(drawn.compressed()) == pytest.approx(np.sort(result.fractions["type2"].dropna()))


def test_subjects_are_the_replicates(tmp_path):
    spots, panel, truth, _ = made()
    order = np.argsort(truth[:, 0], kind="stable")
    sections = [spots[np.sort(half[at::3])].copy() for half in (order[:60], order[60:]) for at in range(3)]
    files = [space_ranger(tmp_path / f"patient{at}", section) for at, section in enumerate(sections)]
    sheet = pd.DataFrame({"file": [file.name for file in files], "group": ["control"] * 3 + ["case"] * 3})
    options = {"spots": True, "samples": sheet, "condition": "group"}
    with pytest.raises(gw.InputError, match="no replicates"):
        gw.deconvolve(files, panel, **options)
    result = gw.deconvolve(files, panel, subject="file", **options)
    first = result.comparisons.iloc[0]
    assert (first["n_control"], first["n_case"]) == (3, 3)
    assert first["difference"] > 0.2
    assert result.samples["section"].nunique() == 6
    result.save(tmp_path / "out", mask_donors=True)
    assert not any(b"patient" in path.read_bytes() for path in (tmp_path / "out").iterdir())


def test_shallow_samples_get_the_fit_for_spots():
    spots, panel, _, _ = made()
    table = table_of(spots).iloc[:, 8:]
    table = pd.DataFrame(
        np.random.default_rng(0).binomial(table.astype(int), 0.3), table.index, table.columns
    )
    result = gw.deconvolve(table, panel)
    assert "fitted as spots" in repr(result)
    pd.testing.assert_frame_equal(result.fractions, gw.deconvolve(table, panel, spots=True).fractions)
    sheet = pd.DataFrame({"sample": table.columns, "group": ["control", "case"] * 56})
    with pytest.raises(gw.InputError, match="no replicates"):
        gw.deconvolve(table, panel, samples=sheet, condition="group")
    compared = gw.deconvolve(table, panel, samples=sheet, condition="group", subject="sample")
    assert compared.comparisons["n_case"][0] == 56


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table, {"solver": "wls"}, "cannot apply"),
        (lambda table: table * 0, {}, "counts"),
        (lambda table: np.log1p(table / table.sum().clip(1) * 1e4), {}, "raw counts"),
        (lambda table: table.rename(index="other {}".format), {}, "the reference"),
    ],
)
def test_refusals(change, options, message):
    spots, panel, _, _ = made()
    with pytest.raises(gw.InputError, match=message):
        gw.deconvolve(change(table_of(spots)), panel, spots=True, **options)


def test_inspect_proposes_the_option(tmp_path):
    commands = gw.inspect(space_ranger(tmp_path, made()[0])).commands
    assert "--spots" in commands.set_index("command").loc["deconvolve", "line"]


def test_a_layer_that_the_spots_lack_is_refused():
    spots, panel, _, _ = made()
    with pytest.raises(gw.InputError, match="nope"):
        gw.deconvolve(spots, panel, spots=True, layer="nope")


def test_spots_say_that_they_take_no_calibration_and_give_symbols():
    spots, panel, _, plain = made()
    sums = table_of(spots).sum(axis=1).to_frame("all")
    calibrated = gw.deconvolve(sums, panel, calibration=(sums, sums)).panel
    assert "is not applied" in repr(gw.deconvolve(spots, calibrated, spots=True))
    assert "is not applied" not in repr(plain)
    assert list(plain.genes["symbol"]) == list(panel.genes["symbol"])
