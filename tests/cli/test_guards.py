"""No command replaces an input, starts work that it could not save, or answers a signal with a traceback."""

import shutil
import signal
from pathlib import Path

import pytest
from support import STORED, contents

from genewinnow.results import base as storing

# The cells do not exist: any work would end in another message.
DE = "de cells.h5ad --donor d --condition c"
COMMANDS = [
    "demo",
    DE,
    "retest absent",
    "proportions cells.h5ad --donor d --condition c --cell-type t",
    "programs cells.h5ad",
    "score absent cells.h5ad",
    "panel cells.h5ad --cell-type t",
    "deconvolve bulk.tsv --reference absent",
    "study",
]


@pytest.fixture
def home(command, tmp_path):
    for kind in ("de", "panel", "programs"):
        shutil.copytree(STORED / "1" / kind, kind)
    for name in ("store.zarr/.zgroup", "tenx/matrix.mtx", "de/notes.txt"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("mine")
    Path("link").symlink_to("panel")
    Path("genes.txt").symlink_to("panel/genes.tsv")
    Path("loop").symlink_to("loop")
    return tmp_path


@pytest.mark.parametrize("line", COMMANDS)
def test_an_unusable_folder_is_refused_before_the_work(line, command, home):
    before = contents(home)
    causes = {
        "de": "'notes.txt'",
        "tenx": "'matrix.mtx'",
        "tenx/matrix.mtx/out": "is a file",
        "store.zarr": "Zarr store",
        "store.zarr/out": "Zarr store",
        "loop": "cannot be a folder",
        f"new/{'x' * 300}": "too long",
    }
    for output, cause in causes.items():
        finished = command(*line.split(), "-o", output, "--overwrite")
        assert (finished.status, cause in finished.err) == (2, True), finished.err
    assert contents(home) == before


@pytest.mark.parametrize(
    "line",
    [
        "retest de -o de",
        "score programs cells.h5ad -o tenx/../programs",
        "deconvolve bulk.tsv --reference panel -o panel",
        "deconvolve bulk.tsv --reference link -o panel",
        "deconvolve bulk.tsv --reference panel -o link",
        "deconvolve bulk.tsv panel/signature.tsv --reference cells.h5ad -o panel",
        "panel panel/signature.tsv -o panel",
        "panel cells.h5ad --genes genes.txt -o panel",
        f"{DE} --gene-sets programs/programs.gmt -o programs",
        f"{DE} --metadata programs/scores.tsv.gz -o programs",
        "programs tenx -o tenx",
    ],
)
def test_no_input_is_replaced(line, command, home):
    before = contents(home)
    finished = command(*line.split(), "--overwrite")
    assert (finished.status, "would replace the input" in finished.err) == (2, True), finished.err
    assert contents(home) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_mid_save_leaves_the_older_result(number, command, home, monkeypatch):
    def stopped_inside_a_library(*_):
        try:
            signal.raise_signal(number)
        except BaseException as error:
            raise ImportError("initialization failed") from error

    before = contents(home)
    monkeypatch.setattr(storing, "write_archive", stopped_inside_a_library)
    inherited = signal.signal(number, signal.SIG_DFL)  # a job in the background ignores Ctrl-C
    finished = command("retest", "de", "-o", "panel", "--overwrite", "--quiet")
    signal.signal(number, inherited)
    assert (finished.status, finished.err) == (128 + number, "Stopped.\n")
    assert contents(home) == before
