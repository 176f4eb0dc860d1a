"""Python and the command line have the same options, with the defaults of the settings."""

import inspect
import pkgutil
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest

import genewinnow as gw
from genewinnow import cli
from genewinnow.bulk.panel import run as panel_run
from genewinnow.de.settings import METHODS, MethodName
from genewinnow.settings import REQUIRED, described

CALLS = {
    "inspect": gw.inspect,
    "de": gw.differential_expression,
    "retest": gw.DEResult.retest,
    "proportions": gw.differential_abundance,
    "programs": gw.find_programs,
    "score": gw.Programs.score,
    "panel": gw.select_panel,
    "deconvolve": gw.deconvolve,
    "study": gw.run_study,
}
PYTHON_ONLY = {"self", "data", "bulk", "checkpoints", "limits", "fit", "posterior", "quality", "search"}
DE = ["de", "cells.h5ad", "--donor", "d", "--condition", "c", "-o", "out"]


@pytest.mark.parametrize("name", CALLS)
def test_signatures_settings_and_flags_agree(name):
    parameters = inspect.signature(CALLS[name]).parameters
    options = {key: each for key, each in cli.COMMANDS[name].options.items() if each.group != "Output"}
    options.pop("counts", None)  # the `data` of `retest`
    assert set(options) == set(parameters) - PYTHON_ONLY
    for key, about in options.items():
        default = parameters[key].default
        if key == "quiet":  # a script is quiet, and a terminal is not
            assert (default, about.default) == (True, False)
        elif about.default is REQUIRED:
            assert default is inspect.Parameter.empty
        else:
            assert default is None or default == about.default, key
        if about.choices:
            kind = eval(parameters[key].annotation, CALLS[name].__globals__)
            assert get_args(kind if get_origin(kind) is Literal else get_args(kind)[0]) == about.choices


@pytest.fixture
def given(command, monkeypatch):
    """What a command line hands to its call."""

    def parse(*words):
        seen = {}
        monkeypatch.setattr(cli, "run", lambda _, values: seen.update(values))
        assert command(*words).status == 0
        return seen

    return parse


@pytest.mark.parametrize("text", ["007", "False", "-1", "-ve", "1e3", "[a, b]", "None", "~ a - 1", ""])
def test_text_arrives_as_typed(text, given):
    seen = given(*DE, "--control", text, "--formula", text, "--contrast", text, "--contrast", "b")
    assert (seen["control"], seen["formula"], seen["contrast"]) == (text, text, [text, "b"])


def test_numbers_switches_and_files_arrive(given):
    seen = given(
        *DE, "--cap", "inf", "-k", "3", "--min-log2fc", 0, "--no-checks", "--paired", "-q", "more.h5ad"
    )
    assert (seen["cap"], seen["k"], seen["min_log2fc"]) == (float("inf"), 3, 0)
    assert (seen["checks"], seen["paired"], seen["quiet"], seen["report"]) == (False, True, True, True)
    assert seen["data"] == [Path("cells.h5ad"), Path("more.h5ad")]


@pytest.mark.parametrize(
    "words",
    [["nope"], DE[:-2], [*DE, "--don", "d"], [*DE, "--fdr", "low"], [*DE, "--method", "edgeR"], ["de"]],
)
def test_bad_usage_ends_with_status_2(words, command):
    finished = command(*words)
    assert (finished.status, finished.out) == (2, "")
    assert "Error: " in finished.err


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_help_shows_every_flag(name, command):
    finished = command(name, "--help")
    assert (finished.status, finished.err) == (0, "")
    for parameter in cli.app.commands[name].params:
        assert all(flag in finished.out for flag in parameter.opts if flag.startswith("-"))


def test_keywords_overrule_only_their_own_part_of_the_settings(monkeypatch):
    def stop(counts, columns, settings, is_sorted, will_hold_out):
        raise LookupError(settings)

    monkeypatch.setattr(panel_run.build, "screen_reference", stop)
    quality = gw.QualitySettings(min_genes=5, min_counts=7, drop_sex_linked=False)
    with pytest.raises(LookupError) as caught:
        gw.select_panel(
            gw.simulate.Tissue.draw(2, 50).cells(),
            cell_type="cell_type",
            quality=quality,
            min_counts=0,
            mads=4,
            keep_ribosomal=True,
            search=gw.SearchSettings(folds=5),
            bulk_cells=50,
        )
    [settings] = caught.value.args
    assert settings.quality == replace(
        quality, min_counts=0, depth_mads=4, distance_mads=4, drop_ribosomal=False
    )
    assert settings.search == gw.SearchSettings(folds=5, bulk_cells=50)


@pytest.mark.parametrize("owner", [gw.SearchSettings, gw.AutoencoderSettings])
def test_choices_are_checked_from_the_annotation(owner):
    for name, about in described(owner).items():
        for wrong in ("nope", None) if about.choices else ():
            with pytest.raises(gw.InputError, match=f"Choose from '{about.choices[0]}'"):
                owner(**{name: wrong})


def test_each_method_has_its_record():
    assert tuple(METHODS) == get_args(MethodName)
    assert all(callable(pkgutil.resolve_name(method.function)) for method in METHODS.values())


def test_no_figure_has_the_name_of_a_module():
    """lazy_loader keeps a figure that it has found as an attribute of the package."""
    taken = {module.name for module in pkgutil.iter_modules(gw.__path__)} | set(gw.__all__)
    assert not taken & set(gw.plot.__all__)


def test_deconvolve_hands_its_options_to_a_new_panel():
    tissue = gw.simulate.Tissue.draw(3, 200)
    options = {"cell_type": "cell_type", "size": 30, "test": "f", "fdr": 0.2, "include": ["GENE0003"]}
    options["quality"] = gw.QualitySettings(presence=0.05)
    made = gw.deconvolve(tissue.bulk(3)[0], tissue.cells(), **options).panel
    expected = gw.select_panel(tissue.cells(), **options)
    assert made.settings == expected.settings
    assert made.genes.equals(expected.genes)
