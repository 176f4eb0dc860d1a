"""Whatever stops a save, the folder holds the older result or the newer one, and the next run tidies up."""

import itertools
import os
import resource
import shutil
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import STORED, contents

import genewinnow as gw
from genewinnow.io import drafts, folder

KINDS = sorted(path.name for path in (STORED / "1").iterdir())


def save(path, text):
    with folder.result_folder(path, {"text": text}, overwrite=True) as draft:
        for name in ("a.tsv", "b.tsv"):
            (draft / name).write_text(text)


def whole_text(path):
    """What the result there says, or None if there is none."""
    if not (path := drafts.last_whole(path)).exists():
        return None
    [text] = {folder.read_run(path)["text"], (path / "a.tsv").read_text(), (path / "b.tsv").read_text()}
    return text


@contextmanager
def before_each_line(act):
    """Call `act` before each line that drafts, renames or removes anything."""

    def trace(frame, event, _):
        if frame.f_code.co_filename != drafts.__file__ and frame.f_code is not save.__code__:
            return None
        if event == "line" and frame.f_code.co_name not in ("_prefix", "_former", "_new_draft", "real_path"):
            act()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


@pytest.mark.parametrize("older", [None, "old"])
def test_a_kill_at_any_moment(older, tmp_path):
    home, states = tmp_path / "home", {}
    home.mkdir()
    if older:
        save(home / "out", older)

    def copy_what_a_kill_would_leave():
        if (state := tuple(sorted(home.rglob("*")))) not in states:
            states[state] = shutil.copytree(home, tmp_path / str(len(states)))

    with before_each_line(copy_what_a_kill_would_leave):
        save(home / "out", "new")
    assert len(states) > 6
    assert {whole_text(left / "out") for left in states.values()} == {older, "new"}
    for left in states.values():
        found = whole_text(left / "out")
        folder.require_writable(left / "out", overwrite=True)
        assert [path.name for path in left.iterdir()] == ["out"] * bool(found)
        assert whole_text(left / "out") == found


def test_ctrl_c_at_any_moment(tmp_path):
    seen = []
    for moment in itertools.count():
        save(tmp_path / "out", "old")
        assert list(tmp_path.iterdir()) == [tmp_path / "out"]
        lines = itertools.count()

        def interrupt(lines=lines, moment=moment):
            if next(lines) == moment:
                raise KeyboardInterrupt

        with suppress(KeyboardInterrupt), before_each_line(interrupt):
            save(tmp_path / "out", "new")
            break
        assert (tmp_path / "out").exists()
        seen.append(whole_text(tmp_path / "out"))
    assert set(seen) == {"old", "new"}


def test_of_two_runs_that_save_at_once_one_wins_whole(tmp_path):
    with (
        pytest.raises(gw.InputError, match="another run is writing there"),
        folder.result_folder(tmp_path / "out", {"text": "first"}, overwrite=True) as draft,
    ):
        (draft / "a.tsv").write_text("first")
        save(tmp_path / "out", "second")
    assert whole_text(tmp_path / "out") == "second"


def test_the_loser_names_a_run_that_is_still_writing(tmp_path):
    winner = folder.result_folder(tmp_path / "out", {"text": "second"}, overwrite=False)
    with (
        pytest.raises(gw.InputError, match=rf"another run \(process {os.getpid()}\)"),
        folder.result_folder(tmp_path / "out", {"text": "first"}, overwrite=False),
    ):
        winner.__enter__()
    winner.__exit__(None, None, None)
    assert folder.read_run(tmp_path / "out")["text"] == "second"


def test_a_rival_at_any_moment_is_named_and_one_result_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_PACKAGES", ())  # reading their versions takes most of the time
    n_lost = 0
    for moment in itertools.count():
        lines = itertools.count()
        (out := tmp_path / str(moment) / "out").parent.mkdir()

        def rival(lines=lines, moment=moment, out=out):
            if next(lines) == moment:
                save(out, "second")

        try:
            with before_each_line(rival):
                save(out, "first")
        except gw.InputError as error:
            assert "another run" in str(error)
            assert whole_text(out) == "second"
            n_lost += 1
        assert whole_text(out)
        if next(lines) <= moment:
            break
    assert n_lost > 10


def test_a_run_that_finished_meanwhile_is_named(tmp_path):
    with folder.result_folder(tmp_path / "out", {"command": "panel"}, overwrite=False):
        pass
    with pytest.raises(gw.InputError, match=r"another run \(panel\) wrote on 20"):
        folder.require_writable(tmp_path / "out", overwrite=False)


def test_a_run_goes_on_when_another_clears_the_checkpoints(tmp_path):
    path = tmp_path / "out.checkpoints" / "checkpoint-1.npz"
    assert folder.checkpointed(int, path, lambda: folder.clear_checkpoints(path.parent) or 7) == (7, False)


def test_runs_to_neighbouring_folders_leave_each_other_alone(tmp_path):
    with before_each_line(lambda: folder.require_writable(tmp_path / "results" / "b", overwrite=False)):
        save(tmp_path / "results" / "a", "new")
    assert whole_text(tmp_path / "results" / "a") == "new"
    assert [path.name for path in tmp_path.iterdir()] == ["results"]


@contextmanager
def room_for(n_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("kind", KINDS)
def test_a_full_disk_leaves_the_older_result(kind, tmp_path):
    result = gw.load(shutil.copytree(STORED / "1" / kind, tmp_path / "out"))
    result.save(
        tmp_path / "out", overwrite=True, report=False
    )  # a new model may be smaller than the stored one
    before = contents(tmp_path)
    for room in (0, 200, (tmp_path / "out" / "model.npz").stat().st_size - 3000):
        with pytest.raises(gw.InputError, match="cannot be written"), room_for(room):
            result.save(tmp_path / "out", overwrite=True, report=False)
        assert contents(tmp_path) == before


@pytest.mark.parametrize(("kind", "method"), [("programs", "write_gmt"), ("autoencoder", "write_weights")])
def test_a_single_file_is_written_whole_too(kind, method, tmp_path):
    write = getattr(gw.load(STORED / "1" / kind), method)
    write(tmp_path / "file.txt")
    before = contents(tmp_path)
    with pytest.raises(gw.InputError, match="cannot be written"), room_for(100):
        write(tmp_path / "file.txt")
    assert contents(tmp_path) == before


@contextmanager
def as_an_ordinary_user():
    """Root may write anywhere."""
    if os.getuid():
        yield
        return
    os.setresuid(65534, 65534, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@pytest.mark.parametrize(("locked", "name"), [(".", "out"), (".", "new/deeper"), ("out", "out")])
def test_a_read_only_place_is_refused(locked, name):
    with as_an_ordinary_user(), tempfile.TemporaryDirectory() as home:
        Path(home, "out").mkdir()
        Path(home, locked).chmod(0o555)
        with pytest.raises(gw.InputError, match="ermission"):
            folder.require_writable(Path(home, name), overwrite=True)


def test_a_private_folder_stays_private(tmp_path):
    (tmp_path / "out").mkdir(mode=0o700)
    save(tmp_path / "out", "new")
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o700


def test_a_link_to_a_folder_stays_a_link_and_a_name_may_be_long(tmp_path):
    (tmp_path / "out").symlink_to("x" * 255)
    for text in ("old", "new"):
        save(tmp_path / "out", text)
    assert (tmp_path / "out").is_symlink()
    assert whole_text(tmp_path / ("x" * 255)) == "new"


def test_only_checkpoints_are_cleared(tmp_path):
    for name in (f"checkpoint-{'a' * 32}.npz", "checkpoint-notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / ".genewinnow-0.0.draft").mkdir()
    folder.clear_checkpoints(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint-notes.txt"]


def test_fractions_do_not_replace_their_panel(tmp_path):
    panel = gw.load(shutil.copytree(STORED / "1" / "panel", tmp_path / "panel"))
    result = gw.deconvolve((panel.signature * 1000).round(), tmp_path / "panel")
    with pytest.raises(gw.InputError, match="holds the panel"):
        result.save(tmp_path / "panel", overwrite=True)


def test_a_run_that_fails_before_its_first_checkpoint_leaves_no_folder(tmp_path):
    with pytest.raises(ZeroDivisionError):
        folder.checkpointed(int, tmp_path / "out.checkpoints" / "checkpoint-1.npz", lambda: 1 // 0)
    assert not list(tmp_path.iterdir())
