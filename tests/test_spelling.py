"""A message names an option as its caller would type it."""

import ast
import inspect
from pathlib import Path

import pytest
from support import refusal

import genewinnow as gw
from genewinnow import cli
from genewinnow.de.settings import Settings
from genewinnow.errors import option, spell_flags
from genewinnow.running.cluster import on_worker, use_scheduler


def test_python_reads_a_keyword():
    spell_flags(False)
    assert refusal("cells.h5ad", fdr=2) == "fdr= must be between 0 and 1, not 2."
    assert "Drop min_log2fc=, or use method='esvd'." in refusal(
        "cells.h5ad", method="published", min_log2fc=1
    )


def test_the_command_line_reads_a_flag(command):
    spell_flags(False)
    finished = command("de", "cells.h5ad", "--donor", "d", "--condition", "c", "--fdr", 2, "-o", "out")
    assert finished.err == "Error: --fdr must be between 0 and 1, not 2.0.\n"
    assert [option("checks", False), option("covariates"), option("k", 3)] == [
        "--no-checks",
        "--covariate",
        "-k 3",
    ]


def test_a_worker_spells_for_its_caller():
    pytest.importorskip("distributed")
    with use_scheduler("local", threads=1):
        for as_flags, spelt in ((True, "--fdr"), (False, "fdr=")):
            spell_flags(as_flags)
            with pytest.raises(gw.InputError, match=f"^{spelt} must"):
                on_worker(lambda: Settings(fdr=2))


def test_every_name_that_is_spelt_is_a_real_option():
    real = {name for command in cli.COMMANDS.values() for name in command.options}
    real |= set(inspect.signature(gw.fit_autoencoder).parameters)  # it has no command
    spelt = {
        (path.name, node.args[0].value)
        for path in Path(gw.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) in ("option", "flag")
        and isinstance(node.args[0], ast.Constant)
    }
    assert ("settings.py", "fdr") in spelt
    assert not {(file, name) for file, name in spelt if name not in real}
