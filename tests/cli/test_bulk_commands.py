import json

import numpy as np
import pandas as pd
import pytest
from support import write
from tissues import TISSUE, cells, panel, profiles

PANEL = "panel cells.h5ad --cell-type cell_type"
FIT = "deconvolve bulk.csv --reference"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, data, bulk = tmp_path_factory.mktemp("inputs"), cells(), TISSUE.bulk(6)[0]
    data.obs = data.obs.assign(
        run=data.obs["cell_type"] == "type1", noise=np.random.default_rng(0).integers(3, size=400), blank=""
    )
    write(data, folder / "cells.h5ad")
    bulk.to_csv(folder / "bulk.csv")
    (0 * bulk).to_csv(folder / "zeros.csv")
    bulk.rename(lambda name: f"OTHER{name}").to_csv(folder / "other.csv")
    profiles().to_csv(folder / "sorted.csv")
    pd.DataFrame({"id": bulk.columns, "arm": list("aaabbb")}).to_csv(folder / "sheet.csv")
    (folder / "genes.txt").write_text("\n".join(["gene", *panel().selected[:30]]))
    return folder


@pytest.fixture
def run(command, inputs, tmp_path):
    for path in inputs.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    return lambda line, folder="out": command(*line.split(), "--no-report", "-o", folder)


def test_a_saved_panel_gives_the_fractions_that_its_cells_give(run, tmp_path):
    options = "--donor donor --genes genes.txt"
    groups = "--samples sheet.csv --condition arm --control b"
    assert "The panel has 30 genes" in run(f"{PANEL} {options}", "panel").err
    assert run(f"{FIT} panel {groups}", "saved").status == 0
    assert run(f"{FIT} cells.h5ad --cell-type cell_type {options} {groups} -q", "direct").err == ""
    for name in ("fractions.tsv", "estimates.tsv", "comparisons.tsv"):
        assert (tmp_path / "saved" / name).read_text() == (tmp_path / "direct" / name).read_text()
    assert set(pd.read_table("saved/comparisons.tsv")["contrast"]) == {"a vs b"}
    assert "holds a 'deconvolve' result" in run(f"{FIT} saved").err


def test_options_reach_the_record(run, tmp_path):
    run(f"{PANEL} --size 20 --test welch --fdr 0.1 --min-counts 5 --min-genes 4 --mads 9 --presence 0.02")
    settings = json.loads((tmp_path / "out/run.json").read_text())["settings"]
    assert [settings[name] for name in ("size", "test", "fdr")] == [20, "welch", 0.1]
    names = ("min_counts", "min_genes", "depth_mads", "distance_mads", "presence")
    assert [settings["quality"][name] for name in names] == [5, 4, 9, 9, 0.02]
    run(f"{FIT} sorted.csv --units tpm --solver wls --no-unknown --seed 3", "fit")
    settings = json.loads((tmp_path / "fit/run.json").read_text())["settings"]
    assert [settings[name] for name in ("units", "solver", "unknown", "seed")] == ["tpm", "wls", False, 3]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("panel cells.h5ad", "--cell-type"),
        ("panel cells.h5ad --cell-type celltype", "Did you mean 'cell_type'"),
        ("panel cells.h5ad --cell-type blank --min-counts 5", "no value in 'blank'"),
        (f"{PANEL} --batch run", "confounded"),
        (f"{PANEL} --donor donor --batch run", "confounded"),
        (f"{PANEL} --where cell_type=type1", "two cell types"),
        (f"{PANEL} --min-counts 1e9 --mads 3", "two cell types"),
        (f"{PANEL} --min-counts nan", "0 or more"),
        (f"{PANEL} --donor cell_type", "as --cell-type and as --donor"),
        (f"{PANEL} --test donors", "needs --donor"),
        (f"{PANEL} --test location-scale --batch donor", "takes no batch"),
        (f"{PANEL} --size 1", "--size"),
        (f"{PANEL} --size 9 --genes genes.txt", "Leave one out"),
        (f"{PANEL} --genes other.csv", "has no gene"),
        (f"{FIT} cells.h5ad --cell-type noise", "The panel has 0 genes"),
        (f"{FIT} cells.h5ad --cell-type cell_type --size 3", "The panel has 3 genes"),
        (f"{FIT} .", "run.json"),
        (f"{FIT} absent.h5ad --cell-type cell_type", "absent.h5ad"),
        (f"{FIT} sorted.csv --range-filter", "single cells"),
        (f"{FIT} sorted.csv --solver best", "--solver"),
        ("deconvolve other.csv --reference sorted.csv", "OTHERGENE"),
        ("deconvolve zeros.csv --reference sorted.csv", "no counts"),
    ],
)
def test_bad_input_gives_one_error_and_writes_nothing(run, tmp_path, line, message):
    before = set(tmp_path.iterdir())
    finished = run(f"{line} -q")
    assert (finished.status, finished.err.count("\n")) == (2, 1)
    assert message in finished.err
    assert set(tmp_path.iterdir()) == before


def test_search_options_reach_the_panel(run, tmp_path):
    options = "--donor donor --strategy information --size 34 --criterion D --include genes.txt --validate"
    assert "On held-out samples" in run(f"{PANEL} {options}").err
    genes = pd.read_table("out/genes.tsv").query("selected").sort_values("order")
    assert (list(genes["gene"][:30]), len(genes)) == (panel().selected[:30], 34)
    assert json.loads((tmp_path / "out/run.json").read_text())["settings"]["search"]["criterion"] == "D"
    assert "a whole number, or auto" in run(f"{PANEL} --size big", "other").err


def test_the_filters_by_kind_of_gene_can_be_switched(run, tmp_path):
    data = cells().copy()
    data.var_names = ["MT-CO1", "RPL3", "XIST", *data.var_names[3:]]
    data.var["chromosome"] = np.where(np.arange(data.n_vars) == 3, "X", "1")
    write(data, tmp_path / "cells.h5ad")
    switches = "--keep-mitochondrial --keep-ribosomal --keep-sex-linked --drop-x-chromosome"
    for options, folder, expected in (
        ("", "usual", ["mitochondrial", "ribosomal", "sex-linked", "tested"]),
        (switches, "switched", ["tested", "tested", "tested", "on the X chromosome"]),
    ):
        assert run(f"{PANEL} {options}", folder).status == 0
        assert pd.read_csv(tmp_path / folder / "genes.tsv", sep="\t")["status"][:4].tolist() == expected


def test_only_the_last_ending_tells_cells_from_profiles(run, tmp_path):
    (tmp_path / "cells.h5ad").rename("counts.txt.h5ad")
    profiles().to_csv("sorted.tab", sep="\t")
    assert "from 400 cells" in run("panel counts.txt.h5ad --cell-type cell_type").err
    assert "sorted profiles" in run("panel sorted.tab", "sorted").err


def test_a_wrong_bulk_path_is_named_before_the_reference_is_read(run):
    assert "no file 'typo.csv'" in run("deconvolve typo.csv --reference cells.h5ad --cell-type blank").err


def test_the_folds_of_a_validation_share_one_line_of_progress(run):
    said = run(f"{PANEL} --donor donor --validate --size 30").err
    assert (said.count("Cross-validating"), said.count("Screening genes")) == (1, 1)


def test_a_reference_that_is_not_there_is_named(command, tmp_path):
    (tmp_path / "bulk.tsv").write_text("gene\ta\nCD3E\t1\n")
    done = command("deconvolve", "bulk.tsv", "--reference", "panel", "-o", "out")
    assert (done.status, done.err) == (2, "Error: There is no file 'panel'. Check the path.\n")
