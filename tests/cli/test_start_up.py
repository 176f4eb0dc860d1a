"""A command must not wait for libraries that it does not use."""

import subprocess
import sys

import pytest
from support import STORED, cohort

NEVER = {"clevercsv", "dask", "distributed", "formulaic", "matplotlib", "pymoo", "scipy.stats", "xarray"}
FOR_CELLS = {"anndata", "numba", "scipy.optimize", "zarr"}

LIBRARY = """
import sys
import genewinnow as gw
import genewinnow.de.run, genewinnow.bulk.study.run, genewinnow.cli

panel = gw.load(sys.argv[1])
gw.deconvolve(panel.signature.mul(1000).round(), panel).save(sys.argv[2])
print(*sys.modules)
"""
COMMAND = """
import atexit, runpy, sys

atexit.register(lambda: print(*(name for name, module in sys.modules.items() if module)))
runpy.run_module("genewinnow", run_name="__main__")
"""


def imported_by(script: str, *words: object) -> set[str]:
    done = subprocess.run([sys.executable, "-c", script, *words], check=True, capture_output=True, text=True)
    return set(done.stdout.split())


def test_deconvolving_from_a_saved_panel_imports_nothing_slow(tmp_path):
    imported = imported_by(LIBRARY, STORED / "1" / "panel", tmp_path / "out")
    assert "pandas" in imported
    assert not imported & (NEVER | FOR_CELLS)
    assert (tmp_path / "out" / "report.html").exists()


@pytest.mark.parametrize(
    ("words", "also_unused"),
    [("de --condition condition --control control", {"scipy.optimize"}), ("programs", set())],
)
def test_a_plain_command_on_cells_imports_only_what_it_uses(tmp_path, words, also_unused):
    cohort().copy().write_h5ad(path := tmp_path / "cells.h5ad")
    imported = imported_by(COMMAND, *words.split(), path, "--donor", "donor", "-o", tmp_path / "out")
    assert "anndata" in imported
    assert not imported & (NEVER | also_unused)
    assert (tmp_path / "out" / "report.html").exists()
