import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import with_matrix, write
from tissues import TYPES, cells, panel, profiles, select

import genewinnow as gw
from genewinnow.bulk.settings import QualitySettings

KINDS = {
    "MT-CO1": "mitochondrial",
    "mt-Nd1": "mitochondrial",
    "RPL13A": "ribosomal",
    "Rps27": "ribosomal",
    "RPL36AL": "ribosomal",
    "Rplp0": "ribosomal",
    "XIST": "sex-linked",
    "Ddx3y": "sex-linked",
    "RPS6KA1": "tested",
    "MT2A": "tested",
    "MTOR": "tested",
}


def abundant_first():
    data = cells()
    return data[:, np.argsort(-np.ravel(data.X.sum(axis=0)), kind="stable")].copy()


def test_every_gene_has_a_result_or_a_reason():
    data = cells()
    counts = data.X.toarray()
    counts[:, :2], counts[0, 1] = 0, 3
    genes = select(with_matrix(data, counts), size=40).genes
    assert list(genes["gene"]) == list(data.var_names)
    assert list(genes["reason"][:2]) == ["no counts", "too few counts"]
    assert ((genes["reason"] == "") == genes["selected"]).all()
    assert (genes["padj"].notna() == (genes["status"] == "tested")).all()
    assert set(genes["tier"]) == {"", "quality", "consistency", "selection"}
    assert (genes["rank"].notna() == (genes["padj"] <= 0.05)).all()


def test_size_and_strategy():
    assert list(select(cells(), size=40).cell_types["n_markers"]) == [10] * 4
    genes = select(cells(), size=25, strategy="effect-size").genes
    assert sorted(genes["rank"][genes["selected"]]) == list(range(1, 26))
    assert "short of the 4000" in repr(select(cells(), size=4000))


def test_given_genes_are_the_panel_whatever_stopped_them():
    data = cells()
    counts = data.X.toarray()
    counts[:, 9] = 0
    given = ["GENE0300", "GENE0009", "GENE0001", "GENE0042"]
    assert select(with_matrix(data, counts), genes=[*given, "gene0001"]).selected == given


def test_a_reference_of_few_genes_is_screened_by_cells():
    assert select(abundant_first()[:, :8].copy()).test == "f"


@pytest.mark.parametrize("by_id", [False, True])
def test_genes_are_filtered_by_symbol(by_id):
    data = abundant_first()
    data.var_names = [*KINDS, *data.var_names[len(KINDS) :]]
    if by_id:
        data.var["gene_name"] = data.var_names
        data.var_names = [f"ENSG{number:011d}" for number in range(500)]
    assert list(select(data).genes["status"][: len(KINDS)]) == list(KINDS.values())
    keep = QualitySettings(drop_mitochondrial=False, drop_ribosomal=False, drop_sex_linked=False)
    assert set(select(data, quality=keep).genes["status"][: len(KINDS)]) == {"tested"}


def test_genes_are_filtered_by_chromosome():
    data = abundant_first()
    data.var["Chromosome"] = pd.Categorical(["chrM", "MT", "chrY", "X", None, *["1"] * 495])
    status = select(data, quality=QualitySettings(drop_x_chromosome=True)).genes["status"]
    assert list(status[:5]) == ["mitochondrial"] * 2 + ["sex-linked", "on the X chromosome", "tested"]
    data.var["Chromosome"] = np.nan
    assert set(select(data).genes["status"][:5]) == {"tested"}


def test_detection_and_presence_gates():
    data = cells()
    rates = (data.to_df() > 0).groupby(data.obs["cell_type"], observed=True).mean()
    status = select(data, quality=QualitySettings(min_gene_count=0, min_detection=0.3, presence=0.05)).genes
    expected = np.select(
        [rates.max() < 0.3, rates.min() < 0.05], ["rarely detected", "absent from a type"], "tested"
    )
    assert len(set(expected)) == 3
    assert list(status["status"]) == list(expected)


@pytest.mark.parametrize(
    ("cell", "setting", "why"),
    [
        (0, {"min_counts": 100}, "fewer than 100 counts"),
        (0, {"min_genes": 50}, "fewer than 50 genes"),
        (1, {"max_mitochondrial": 0.5}, "mitochondrial"),
        (0, {"depth_mads": 6}, "depth"),
        (2, {"distance_mads": 8}, "far from the others"),
    ],
)
def test_each_cell_filter_drops_its_cell(cell, setting, why):
    data = cells()
    data.var_names = ["MT-CO1", *data.var_names[1:]]
    counts = data.X.toarray()
    counts[cell] = [np.arange(500) < 20, np.append(5000, counts[1, 1:]), counts[2, ::-1]][cell]
    data = with_matrix(data, counts)
    found = select(data, quality=QualitySettings(**setting))
    assert any("Dropped 1 cell" in note and why in note for note in found.notes)
    np.testing.assert_allclose(found.reference.mean, select(data[np.arange(400) != cell]).reference.mean)


def test_identical_types_are_named():
    data = cells()
    data.obs.loc[(data.obs["cell_type"] == "type1") & (np.arange(400) % 2 == 0), "cell_type"] = "twin"
    for donor in ("donor", None):
        found = select(data, donor=donor)
        assert found.alike == [("twin", "type1")]
        assert "tell apart 'twin' and 'type1'" in repr(found)
    assert "only a screen" in repr(found)


@pytest.mark.parametrize("form", ["shuffled", "dense", "csc", "file", "threads"])
def test_order_and_storage_change_nothing(form, tmp_path):
    data, rng = cells(), np.random.default_rng(0)
    source = {
        "shuffled": lambda: data[rng.permutation(400), rng.permutation(500)],
        "dense": lambda: with_matrix(data, data.X.toarray().astype(np.uint16)),
        "csc": lambda: with_matrix(data, sparse.csc_matrix(data.X)),
        "file": lambda: write(data, tmp_path / "cells.h5ad"),
        "threads": lambda: data,
    }[form]()
    found = select(source, threads=1 if form == "threads" else 2)
    assert found.selected == panel().selected
    tables = (own.genes.set_index("gene").sort_index().drop(columns="gene_index") for own in (found, panel()))
    pd.testing.assert_frame_equal(*tables, rtol=1e-4)
    assert (data.X != cells().X).nnz == 0
    pd.testing.assert_frame_equal(data.obs, cells().obs)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_odd_names_are_saved_and_annotated(tmp_path):
    data = cells()
    odd = dict(zip(TYPES, ["CD4+ T/NK", "CD4+ T_NK", "gene", "=bêta"], strict=True))
    data.obs["cell_type"] = ["tiny"] * 3 + list(data.obs["cell_type"].map(odd))[3:]
    data.var_names = ["NA", "twice", "twice", *data.var_names[3:]]
    found = select(data)
    found.save(tmp_path / "panel", report=False)
    loaded = gw.load(tmp_path / "panel")
    assert repr(loaded) == repr(found)
    for name in gw.Panel.TABLES:
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(found, name), check_dtype=False)
    loaded.annotate(data)
    again = ad.read_h5ad(write(data, tmp_path / "annotated.h5ad"))
    assert list(again.var["panel_selected"]) == list(found.genes["selected"])
    np.testing.assert_array_equal(again.varm["panel_means"], found.reference.mean)


def test_profiles_are_grouped_by_name_or_by_sheet():
    table = profiles()
    by_name = gw.select_panel(table)
    assert (list(by_name.reference.types), by_name.test) == (TYPES, "donors")
    assert "replicates of 'type1'" in repr(by_name)
    sheet = pd.DataFrame({"kind": np.repeat(TYPES, 3), "id": list("abcdefghijkl"), "who": list("xxy") * 4})
    table.columns = sheet["id"].to_numpy()
    by_sheet = gw.select_panel(table, metadata=sheet[::-1], cell_type="kind")
    pd.testing.assert_frame_equal(by_sheet.signature, by_name.signature)
    repeats = gw.select_panel(table, metadata=sheet, cell_type="kind", donor="who")
    assert not any(part.variances.any() for part in repeats.covariances.within)
    assert gw.select_panel(profiles(1)).test == "none"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell_type": "kind"}, "--metadata"),
        ({"metadata": pd.DataFrame({"id": ["type1_1"]})}, "--cell-type"),
        ({"metadata": pd.DataFrame({"id": ["type1_1"]}), "cell_type": "id"}, "no row for 'type1_2'"),
        ({"test": "welch"}, "take no"),
        ({"batch": "run"}, "take no"),
        ({"quality": {"presence": 0.1}}, "QualitySettings"),
    ],
)
def test_profiles_refuse_what_cannot_apply(options, message):
    with pytest.raises(gw.InputError, match=message):
        gw.select_panel(profiles(), **options)
