"""What results declare: their tables' columns, their notes' kinds, and the fields that they store."""

import copy
import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import planted
import pytest
import stored_fields
from plot import bulk_cases, search_cases
from plot.cases import MARKUP
from support import STORED, analyse, cohort

import genewinnow as gw
from genewinnow import loading
from genewinnow.io.folder import FORMAT_VERSION
from genewinnow.results import base
from genewinnow.status import Note, of_kind

SETS = {"first": [f"GENE{number:04d}" for number in range(40)]}


def _with_lineages():
    tree = {"left": ["type1", "type2"], "right": ["type3", "type4"]}
    return gw.deconvolve(bulk_cases.TISSUE.bulk(3)[0], bulk_cases.panel(lineage=tree))


RUNS = {
    "de": lambda: analyse(cohort(), checks=True, shuffles=2, gene_sets=SETS),
    "panel": bulk_cases.panel,
    "searched panel": search_cases.searched,
    "deconvolve": lambda: bulk_cases.case("groups"),
    "lineages": _with_lineages,
    "programs": planted.standard,
    "autoencoder": lambda: planted.standard().autoencoder,
    "study": search_cases.study,
}


def _family(dtype):
    """Text has several types, and numbers several widths."""
    kind = pd.api.types.pandas_dtype(dtype).kind
    return "text" if kind in "OUT" else kind


@pytest.mark.parametrize("name", RUNS)
def test_a_run_has_the_declared_columns(name):
    result = RUNS[name]()
    assert {field for field, value in vars(result).items() if isinstance(value, pd.DataFrame)} <= {
        *result.TABLES
    }
    for label, declared in result.TABLES.items():
        table = result._table(label)
        if table is None or table.empty:
            continue
        expected = [key for key, column in declared.columns.items() if key in table or not column.optional]
        assert list(table.columns[: len(expected) if declared.wide else None]) == expected, label
        for key in expected:
            assert _family(table[key].dtype) == _family(declared.columns[key].dtype), (label, key)
        assert set(declared.keys) <= set(expected)


def test_the_html_view_shows_names_as_text():
    view = bulk_cases._odd()._repr_html_()
    assert "<code>estimates</code>" in view
    assert "&lt;b&gt;GENE" in view
    assert MARKUP not in view
    assert "<b>" not in view


def test_an_unknown_table_is_named():
    with pytest.raises(gw.InputError, match="Did you mean 'genes'"):
        gw.Panel.describe("gene")


def test_a_study_annotates_nothing():
    with pytest.raises(gw.InputError, match="no AnnData"):
        gw.load(STORED / "1" / "study").annotate(cohort())


def test_repeated_keys_are_numbered():
    assert base.distinct_keys(["a/b", "a_b", "a_b-1", "a/b"]) == ["a_b", "a_b-2", "a_b-1", "a_b-3"]


def test_kinds_survive_copies_and_folders(tmp_path):
    result = analyse(cohort(), gene_sets=SETS)
    kinds = [note.kind for note in result.notes]
    assert sorted(kinds) == ["design", "gene sets", "remark"]
    result.save(tmp_path / "out", report=False)
    for again in (gw.load(tmp_path / "out"), copy.deepcopy(result), pickle.loads(pickle.dumps(result))):
        assert again.notes == result.notes
        assert [note.kind for note in again.notes] == kinds
    assert json.loads((tmp_path / "out" / "run.json").read_text())["notes"] == list(result.notes)


def test_notes_are_told_apart_by_kind_alone():
    result = analyse(cohort())
    notes = ("3 of the gene sets matched nothing.", Note("Old sets.", "gene sets"), Note("Plan.", "design"))
    again = replace(result, census=replace(result.census, notes=notes)).retest(gene_sets=SETS)
    assert repr(again).startswith("Plan.\n")
    assert notes[0] in again.notes
    assert notes[1] not in again.notes


def test_an_old_folder_gets_kinds_and_names():
    result = gw.load(STORED / "1" / "de")
    assert of_kind(result.notes, "design") == ["Unpaired design: 6 donors, each with one condition."]
    assert of_kind(result.census.notes, "design") == of_kind(result.notes, "design")
    assert result.census.names.names == result.census.genes
    assert list(result.summary["baseline"]) == [""]
    outline = {"notes": ["9 of the 9 genes of the gene sets matched the data set's 40 (by name).", "Other."]}
    base.mark_set_notes(outline)
    assert (outline["notes"][0]["kind"], outline["notes"][1]) == ("gene sets", "Other.")


def test_migrations_run_from_the_folders_version_on(monkeypatch, tmp_path):
    ran = []
    steps = {version: [lambda _, version=version: ran.append(version)] for version in (FORMAT_VERSION, 1)}
    monkeypatch.setattr(gw.Study, "MIGRATIONS", steps)
    study = gw.load(STORED / "1" / "study")
    assert ran == [1, FORMAT_VERSION]
    study.save(tmp_path / "new", report=False)
    np.testing.assert_array_equal(gw.load(tmp_path / "new").runs["rmse"], study.runs["rmse"])
    assert ran[2:] == [FORMAT_VERSION]


def test_no_stored_field_is_lost_or_newly_required():
    """If this fails, add a migration or a default. Then run `python tests/stored_fields.py`."""
    assert not stored_fields.breaks(json.loads(stored_fields.LISTING.read_text()), stored_fields.listing())


def test_what_counts_as_a_break():
    then = {"de": "kept gone", "de.gone": "inner"}
    now = {"de": "kept? added? needed", "de.added": "anything"}
    assert stored_fields.breaks(then, now) == ["de.gone is gone", "de.needed is new and has no default"]


@pytest.mark.parametrize("kind", loading.KINDS.values())
def test_each_table_is_documented(kind):
    assert all(f"\n{name} : pandas.DataFrame\n" in kind.__doc__ for name in kind.TABLES)
