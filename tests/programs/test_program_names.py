"""Symbols for genes, and the user's names and gene sets' labels for programs."""

from functools import cache

import pandas as pd
import pytest
from planted import cells, find, matches, standard
from support import STORED

import genewinnow as gw


def by_id(data):
    """As CELLxGENE saves it."""
    data.var["feature_name"] = data.var_names
    data.var_names = [f"ENSG{number:011d}" for number in range(data.n_vars)]
    return data


@cache
def found_by_id():
    return find(by_id(cells()))


def test_every_table_of_genes_has_symbols():
    data = by_id(cells())
    result = found_by_id()
    model = gw.fit_autoencoder(data, 2, gw.AutoencoderSettings(iterations=2))
    for table in (result.programs, result.genes, result.scoring, model.top_genes()):
        assert table["symbol"].tolist() == data.var["feature_name"][table["gene"]].tolist()
    assert "ENSG" not in repr(result)
    assert all(gene.startswith("ENSG") for gene in result.gene_lists()["program_1_up"])


def test_plots_name_genes_by_symbol():
    result = found_by_id()
    leading = result.programs["symbol"][:2].tolist()
    ticks = gw.plot.program_genes(result, n=2).axes[0].get_yticklabels()
    assert [tick.get_text() for tick in ticks] == leading
    assert [axes.get_title() for axes in gw.plot.program_map(result, [1], genes=2).axes[1:3]] == leading


def test_a_gmt_has_symbols_and_no_space_or_formula(tmp_path):
    data = by_id(cells())
    leading = found_by_id().programs["gene"][0]
    data.var.loc[leading, "feature_name"] = "=1+1"
    result = find(data).rename({1: "@ first"})
    result.write_gmt(tmp_path / "lists.gmt")
    text = (tmp_path / "lists.gmt").read_text()
    assert text.split()[:3] == ["'@_first_up", "FDR_0.1", "'=1+1"]
    assert " " not in text
    assert "ENSG" not in text


def test_an_old_folder_gets_the_newer_columns():
    result = gw.load(STORED / "1" / "programs")
    assert result.programs["symbol"].equals(result.programs["gene"])
    assert list(result.genes.columns[:2]) == ["gene", "symbol"]
    assert "label" in result.summary


def test_a_program_is_labelled_by_its_best_set():
    result, data = standard(), cells(case_only=True)
    first = matches(result, data)[0]
    assert result.summary["label"].tolist() == ["planted" if at == first else "" for at in range(3)]
    assert f"{result.names[first]} [planted]" in repr(result)
    own = result.gene_lists()["program_2_up"]
    again = result.enrich({"part": own[:6], "whole": own})
    assert again.summary["label"].tolist() == ["", "whole", ""]


def test_new_names_reach_everything(tmp_path):
    data = cells(case_only=True)
    result = standard().rename({"program_1": "stress", 2: "cycle", 3: "program_x"})
    assert standard().names == ["program_1", "program_2", "program_3"]
    result.save(tmp_path / "out")
    for path in (tmp_path / "out").iterdir():
        assert b"program_1" not in path.read_bytes(), path.name
    loaded = gw.load(tmp_path / "out")
    assert loaded.names == ["stress", "cycle", "program_x"] == list(loaded.score(data).columns[1:])
    assert loaded.scores["cycle"].equals(standard().scores["program_2"])
    assert loaded.gene_lists()["cycle_up"] == standard().gene_lists()["program_2_up"]
    loaded.annotate(data)
    assert list(data.uns["programs"]["summary"]["program"]) == loaded.names
    assert gw.plot.program_genes(loaded, "cycle").axes[0].get_title().startswith("cycle")


def test_names_can_be_swapped():
    swapped = standard().rename({"program_1": "program_2", "program_2": "program_1"})
    pd.testing.assert_series_equal(
        swapped.weights()["program_2"], standard().weights()["program_1"], check_names=False
    )


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"program_9": "x"}, "not a program"),
        ({1: "program_2"}, "is taken"),
        ({1: "a b", 2: "a_b"}, "is taken"),
        ({1: "donor"}, "is taken"),
        ({1: " "}, "cannot name"),
        (["x"], "as a dict"),
    ],
)
def test_bad_names_are_refused(names, message):
    with pytest.raises(gw.InputError, match=message):
        standard().rename(names)
