"""A command that reads no cells must not wait for the libraries that cells need."""

import subprocess
import sys

from support import STORED

SCRIPT = """
import sys
import genewinnow as gw
import genewinnow.de.run, genewinnow.bulk.study.run, genewinnow.cli

panel = gw.load(sys.argv[1])
gw.deconvolve(panel.signature.mul(1000).round(), panel).save(sys.argv[2])
print(*sorted({"anndata", "matplotlib", "numba", "scipy.optimize", "scipy.stats", "zarr"} & set(sys.modules)))
"""


def test_deconvolving_from_a_saved_panel_imports_nothing_slow(tmp_path):
    words = [sys.executable, "-c", SCRIPT, STORED / "1" / "panel", tmp_path / "out"]
    assert subprocess.run(words, check=True, capture_output=True, text=True).stdout.split() == []
    assert (tmp_path / "out" / "report.html").exists()
