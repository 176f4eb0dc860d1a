"""Sorting a result's tables in place changes nothing that is made from them. Dropping rows is refused."""

import copy
import pickle
from dataclasses import fields, is_dataclass, replace
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import planted
import pytest
from plot import bulk_cases, search_cases
from support import STORED, analyse, typed_cohort

import genewinnow as gw
from genewinnow.io.archive import read_archive, write_archive


def _de():
    cells = typed_cohort()
    sets = {"first": list(cells.var_names[:40]), "second": list(cells.var_names[40:90])}
    return analyse(cells, cell_type="cell_type", checks=True, shuffles=3, gene_sets=sets), cells


def _panel():
    return search_cases.searched(), bulk_cases.TISSUE.cells(n_donors=3, n_cells=15)


def _deconvolve():
    result = bulk_cases.case("groups")
    return result, ad.AnnData(obs=pd.DataFrame(index=result.samples["sample"].to_numpy(object)))


def _programs():
    cells = planted.cells()
    return planted.standard().enrich({"some": list(cells.var_names[:60])}), cells


def _autoencoder():
    cells = planted.cells(200)
    return gw.fit_autoencoder(cells, 2, gw.AutoencoderSettings(iterations=4)), cells


def _study():
    return gw.load(STORED / "1" / "study"), None


KINDS = {
    "de": (_de, "volcano forest standard_error pvalue_histogram shuffles donor_map detectable_change"),
    "panel": (_panel, "signature funnel error_by_size pareto_front"),
    "deconvolve": (_deconvolve, "composition fractions observed_against_fitted trade_offs funnel"),
    "programs": (_programs, "program_genes program_scores program_map program_correlation training"),
    "autoencoder": (_autoencoder, "program_genes program_scores program_map training gene_shares"),
    "study": (_study, "study_recovery study_error"),
}


@cache
def _made(kind):
    return KINDS[kind][0]()


def fresh(kind):
    return copy.deepcopy(_made(kind))


def tables_of(value):
    for field in fields(value):
        part = getattr(value, field.name)
        if isinstance(part, pd.DataFrame) and len(part):
            yield part
        elif field.name in ("panel", "encoder", "model", "view") and is_dataclass(part):
            yield from tables_of(part)


def shuffle(result, index="reset"):
    rng = np.random.default_rng(0)
    for table in tables_of(result):
        table["lot"] = rng.permutation(len(table))
        table.sort_values("lot", inplace=True, ignore_index=index == "reset")
        del table["lot"]
        if index == "a column":
            table.set_index(table.columns[0], inplace=True)
    return result


def drawn(figure):
    """The numbers and words of a figure."""
    for axes in figure.axes:
        yield [text.get_text() for text in (axes.title, *axes.texts, *axes.get_xticklabels())]
        yield [text.get_text() for text in axes.get_yticklabels()]
        yield [line.get_xydata() for line in axes.lines]
        yield [np.asarray(image.get_array()) for image in axes.images]
        yield [patch.get_verts() for patch in axes.patches]
        for points in axes.collections:
            yield [np.asarray(points.get_offsets()), points.get_array()]
            yield [path.vertices for path in points.get_paths()]


def as_text(value):
    if isinstance(value, pd.DataFrame):
        return value.to_csv()
    if hasattr(value, "items"):
        return {key: as_text(part) for key, part in value.items()}
    return value


def derived(kind, result):
    """What the calls of one kind of result give."""
    if kind == "de":
        figure = gw.plot.gene(result, result.census.genes[3], cell_type="T")
        tables = [result.donor_counts(), result.calls, result.tested_genes("T"), result.retest(fdr=0.2).genes]
        return [*tables, list(drawn(figure))]
    if kind == "panel":
        bulk = bulk_cases.TISSUE.bulk(3)[0]
        mixture = gw.deconvolve(bulk, result)
        return [mixture.estimates, mixture.genes, repr(mixture)]
    if kind == "deconvolve":
        return [result.trade_offs, result.lineages]
    if kind == "programs":
        sets = {"other": list(result.scaling.names.names[30:90])}
        figure = gw.plot.scores_by_group(result, "donor")
        tables = [result.weights(), result.scoring, result.enrich(sets).enrichment]
        return [*tables, result.gene_lists(), list(drawn(figure))]
    return []


def outputs(kind, result, cells, folder):
    result.save(folder)
    found = {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in (".tsv", ".html")}
    found["loaded"] = [table.to_csv() for table in tables_of(gw.load(folder))]
    found["derived"] = [as_text(part) for part in derived(kind, result)]
    found["repr"] = repr(result)
    if cells is not None:
        result.annotate(cells)
        found["annotated"] = [as_text(part) for part in (cells.var, cells.varm, cells.obsm, cells.uns)]
    options = {"cell_type": "T"} if kind == "de" else {}
    for name in KINDS[kind][1].split():
        found[name] = list(drawn(getattr(gw.plot, name)(result, **options)))
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_shuffled_tables_give_the_same_outputs(kind, tmp_path):
    expected = outputs(kind, *fresh(kind), tmp_path / "expected")
    for index in ("kept", "reset"):
        result, cells = fresh(kind)
        before = [table.copy() for table in tables_of(shuffle(result, index))]
        np.testing.assert_equal(outputs(kind, result, cells, tmp_path / index), expected)
        assert all(map(pd.DataFrame.equals, tables_of(result), before))


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_may_become_the_index(kind):
    result = shuffle(fresh(kind)[0], "a column")
    for got, expected in zip(tables_of(result.in_order()), tables_of(_made(kind)[0]), strict=True):
        pd.testing.assert_frame_equal(got, expected)


def test_annotate_gives_each_gene_its_planted_change():
    result, cells = fresh("de")
    result.genes.sort_values("padj", inplace=True)
    pickle.loads(pickle.dumps(result)).annotate(cells)
    for name in ("B", "T"):
        changed = cells.var[cells.var[name] != 0]
        ratio = changed[f"de_{name}_case vs control_log2fc"] / changed[name]
        assert ratio.median() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("kind", KINDS)
def test_dropped_rows_are_refused(kind, tmp_path):
    for name in _made(kind)[0].KEYS:
        result, cells = fresh(kind)
        if getattr(result, name).empty:
            continue
        getattr(result, name).drop(index=0, inplace=True)
        with pytest.raises(gw.InputError, match=f"`{name}` was changed in place: 1 of its"):
            result.save(tmp_path / "out")
        assert not (tmp_path / "out").exists()
        if cells is not None:
            with pytest.raises(gw.InputError, match="filter or edit a copy"):
                result.annotate(cells)
            assert repr(result)


def test_a_panel_that_lost_genes_does_not_deconvolve():
    panel = fresh("panel")[0]
    panel.genes.query("selected", inplace=True)
    with pytest.raises(gw.InputError, match="`genes` was changed in place"):
        gw.deconvolve(bulk_cases.TISSUE.bulk(3)[0], panel)


def test_a_table_that_nothing_lines_up_with_may_be_filtered(tmp_path):
    result = fresh("de")[0]
    result.enrichment.query("gene_set == 'second'", inplace=True)
    result.save(tmp_path / "out")
    assert list(gw.load(tmp_path / "out").enrichment["gene_set"]) == ["second", "second"]


def test_an_added_column_is_no_cell_type():
    result, samples = fresh("deconvolve")
    expected = result.fractions.set_index("sample")
    result.fractions.sort_values("type1", inplace=True)
    result.fractions.reset_index(inplace=True)
    result.annotate(samples)
    pd.testing.assert_frame_equal(
        samples.obsm["fractions"], expected, check_names=False, check_index_type=False
    )


def test_cells_of_one_name_keep_their_own_scores():
    result = fresh("autoencoder")[0]
    result = replace(result, scores=result.scores.assign(cell="same"))
    expected = result.scores.copy()
    pd.testing.assert_frame_equal(shuffle(result).in_order().scores, expected)


@pytest.mark.parametrize("kind", ["de", "panel"])
def test_genes_that_were_stored_sorted_are_found(kind, tmp_path):
    result = fresh(kind)[0]
    result.genes.sort_values("padj", inplace=True)
    write_archive(result, tmp_path / "model.npz")
    stored = read_archive(type(result), tmp_path / "model.npz")
    np.testing.assert_array_equal(stored.in_order().genes["padj"], _made(kind)[0].genes["padj"])
