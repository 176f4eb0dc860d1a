import re
import shlex
from dataclasses import replace
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import genewinnow as gw
from genewinnow import demo

FOLDER = Path("genewinnow-demo")


@pytest.fixture(scope="module")
def analysed():
    return demo.run_demo()


@pytest.fixture(autouse=True)
def analyse_once(monkeypatch, analysed):
    monkeypatch.setattr(demo, "run_demo", lambda *_: analysed)


def numbers(line):
    return [float(number) for number in re.findall(r"\b\d+\.?\d*", line)]


def read(path):
    return pd.read_csv(path, sep="\t")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_answers_are_close_to_the_planted_truth(analysed):
    (true, calls, planted), _, (null_calls,) = map(numbers, analysed.check_de())
    assert true > max(0.85 * calls, 0.5 * planted)
    assert null_calls <= 1
    verdicts = {line.split(":")[0]: line.endswith(", called.") for line in analysed.check_proportions()[1:]}
    assert verdicts == {"Astrocyte": False, "Microglia": False, "Neuron": True}
    programs, (true, listed, planted) = map(numbers, analysed.check_programs()[:2])
    assert programs == [4, 4]
    assert true > 0.85 * max(listed, planted)
    true, calls, planted = numbers(*analysed.check_across_types())
    assert true > max(0.85 * calls, 0.4 * planted)
    assert numbers(*analysed.check_gene_sets()) == [2, 2, 2, 60]
    for *_, low, high, calls in map(numbers, analysed.check_plan()):
        assert low <= calls <= high
    (closeness,), (called, _) = map(numbers, analysed.check_activity())
    assert closeness > 0.8
    assert called <= 1
    right, size = numbers(*analysed.check_panel())
    assert right > 0.95 * size
    (error, _), (inside, count, _) = map(numbers, analysed.check_deconvolve())
    assert error < 0.04
    assert inside > 0.85 * count


def test_the_verdicts_notice_a_wrong_answer(analysed):
    cells, fractions = analysed.cells, analysed.true_fractions
    other = ad.AnnData(obs=cells.obs, var=cells.var[::-1].set_axis(cells.var_names), obsm=dict(cells.obsm))
    other.varm["true_loadings"] = cells.varm["true_loadings"][::-1]
    other.varm["true_means"] = cells.varm["true_means"][::-1].set_axis(cells.var_names)
    wrong = replace(analysed, cells=other, true_fractions=fractions[::-1].set_axis(fractions.index))
    for line in (
        wrong.check_de()[0],
        wrong.check_programs()[1],
        *wrong.check_panel(),
        *wrong.check_across_types(),
        *wrong.check_gene_sets(),
    ):
        assert numbers(line)[0] < 0.5 * numbers(line)[1]
    assert numbers(wrong.check_deconvolve()[0])[0] > 0.1
    other.obsm["true_activity"] = cells.obsm["true_activity"][::-1]
    assert wrong.check_programs()[0].startswith("0 of the 4")
    assert numbers(wrong.check_activity()[0])[0] < 0.5


def test_the_printed_commands_repeat_the_results_and_the_reports_come_last(command):
    finished = command("demo", "-o", "first try")
    assert finished.status == 0
    reports = dict(line.split(maxsplit=1) for line in finished.err.splitlines()[-5:])
    shortcuts = {"de": ["--no-checks"], "programs": ["--no-stability"]}
    compared = {
        "de": ("genes.tsv", "statistic"),
        "proportions": ("types.tsv", "log2fc"),
        "programs": ("programs.tsv", "weight"),
        "panel": ("signature.tsv", "Neuron"),
        "deconvolve": ("fractions.tsv", "Neuron"),
    }
    lines = [shlex.split(line) for line in re.findall(r"\$ genewinnow (.*)", finished.err)]
    assert "Neuron, case vs control" in command(*lines.pop(1)).out
    assert [line[0] for line in lines] == list(reports) == list(compared)
    for name, *options in lines:
        assert command(name, *options, *shortcuts.get(name, []), "--no-report").status == 0
        report = Path(reports[name])
        assert report.is_file()
        table, column = compared[name]
        again, first = (read(Path(folder) / table)[column] for folder in (options[-1], report.parent))
        np.testing.assert_allclose(again, first, rtol=1e-5)
    assert len({Path(report).read_bytes() for report in reports.values()}) == 5


def test_it_replaces_its_own_folder_whole_or_not_at_all(command, clean, monkeypatch, tmp_path):
    clean.save(FOLDER, report=False)  # as the demo of `de` alone left it
    assert command("demo", "--quiet").err == ""
    assert set(gw.load(FOLDER).genes["cell_type"]) == {"Neuron", "Astrocyte", "Microglia"}
    assert len(read(FOLDER / "true_fractions.tsv")) == 12
    assert command("demo").status == 0

    def no_space(*_):
        raise OSError(28, "No space left on device")

    before = contents(tmp_path)
    monkeypatch.setattr(ad.AnnData, "write_h5ad", no_space)
    assert "No space" in command("demo").err
    assert "--overwrite" in command("demo", "-o", FOLDER.resolve()).err
    assert contents(tmp_path) == before

    (FOLDER / "notes.txt").write_text("mine")
    refused = command("demo")
    assert refused.status == 2
    assert "notes.txt" in refused.err
