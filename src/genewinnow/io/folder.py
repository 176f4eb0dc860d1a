"""Result folders: where one may go, what it records, and the checkpoints beside it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from genewinnow.errors import InputError, listing, option
from genewinnow.io import drafts
from genewinnow.io.archive import digest, read_archive, write_archive
from genewinnow.io.drafts import with_output

Value = TypeVar("Value")

FORMAT_VERSION = 2
RUN = "run.json"
MODEL = "model.npz"
_PACKAGES = ("genewinnow", "anndata", "numba", "numpy", "pandas", "scipy")
_LEFT_BY_FILE_BROWSERS = frozenset({".DS_Store", "Thumbs.db", "desktop.ini"})
_MARKS_OF_ZARR = (".zgroup", ".zarray", "zarr.json")
_CHECKPOINT = f"checkpoint-{'[0-9a-f]' * 32}.npz"


def require_writable(folder: Path, overwrite: bool) -> None:
    """Check that a result can go there, and that nothing but an older result would be replaced."""
    with drafts.writing(folder):
        _require_a_place(folder)
        drafts.try_writing(folder)
        _require_replaceable(folder, overwrite)


def require_apart(folder: Path, inputs: Iterable[Path]) -> None:
    """Refuse a result folder that is an input, or holds one, under whatever name."""
    for path in inputs:
        # A link in the folder would go with it, wherever it leads.
        for place in (drafts.real_path(path), drafts.real_path(path.parent) / path.name):
            if os.path.lexists(place) and any(_is_same(folder, above) for above in (place, *place.parents)):
                raise InputError(
                    f"A result takes the place of its folder '{folder}', and would replace the input "
                    f"'{path}'. Choose another folder{with_output()}."
                )


def _is_same(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return other.name != ".." and drafts.real_path(one).samefile(other)
    return False


def _require_a_place(folder: Path) -> None:
    target = drafts.real_path(folder)
    existing = next((path for path in (target, *target.parents) if os.path.lexists(path)), None)
    if existing is None:
        raise InputError(f"There is no drive '{target.anchor}'. Choose another folder{with_output()}.")
    if not existing.is_dir():
        raise InputError(
            f"'{existing}' is a file, so '{folder}' cannot be a folder. Choose another{with_output()}."
        )
    if target == Path.cwd() or os.path.ismount(target):
        inside = folder / "result"
        example = option("output", inside) if with_output() else f"'{inside}'"
        raise InputError(
            f"'{folder}' is the current folder or a mount point, and a result takes the place of its folder. "
            f"Choose one inside it, as in {example}."
        )
    if any((existing / mark).exists() for mark in _MARKS_OF_ZARR):
        raise InputError(f"'{folder}' is part of a Zarr store. Choose a folder outside it{with_output()}.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"There is no permission to write '{folder}'. Choose another folder{with_output()}.")


def _require_replaceable(folder: Path, overwrite: bool) -> None:
    target = drafts.real_path(folder)
    held = {path.name for path in target.iterdir()} - _LEFT_BY_FILE_BROWSERS if target.exists() else set()
    ours = set()
    with suppress(InputError, TypeError):
        ours = {name for name in read_run(target).get("files", ()) if (target / name).is_file()}
    if held - ours:
        raise InputError(
            f"'{folder}' holds files that are not part of a result ({listing(sorted(held - ours), 3)}), and "
            f"those are never replaced. Move them, or choose a new folder{with_output()}."
        )
    if held and not overwrite:
        # The other run may have finished while this one worked.
        written = time.strftime("%Y-%m-%d at %H:%M:%S", time.localtime(target.stat().st_mtime))
        raise InputError(
            f"'{folder}' already holds a result, which another run ({read_run(target).get('command')}) wrote "
            f"on {written}. Pass {option('overwrite', True)}, or choose a new folder{with_output()}."
        )


@contextmanager
def result_folder(folder: Path, run: dict[str, Any], overwrite: bool) -> Iterator[Path]:
    """Give a draft folder to fill. On success it gains `run.json` and takes the place of `folder`."""
    require_writable(folder, overwrite)
    with drafts.whole_folder(folder) as draft:
        yield draft
        record = {"format_version": FORMAT_VERSION, **run}
        record["versions"] = {package: metadata.version(package) for package in _PACKAGES}
        record["files"] = sorted([RUN, *(path.name for path in draft.iterdir())])
        if (draft / MODEL).exists():
            record["model_sha256"] = digest(draft / MODEL)
        (draft / RUN).write_bytes(f"{json.dumps(record, indent=2, allow_nan=False)}\n".encode())
        _require_replaceable(folder, overwrite)


def read_run(folder: Path) -> dict[str, Any]:
    """A result folder's record of its run."""
    try:
        run = json.loads((drafts.last_whole(folder) / RUN).read_bytes())
        is_newer = run["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"'{folder}' is not a result folder: it has no readable {RUN}. Check the path."
        ) from error
    if is_newer:
        raise InputError(f"'{folder}' was written by a newer genewinnow. Upgrade to open it.")
    return run


def read_model(kind: type[Value], folder: Path) -> Value:
    """A result folder's model, brought to today's format by the `MIGRATIONS` of its class."""
    run = read_run(folder)
    migrations = [
        step
        for version, steps in sorted(getattr(kind, "MIGRATIONS", {}).items())
        if version >= run["format_version"]
        for step in steps
    ]
    return read_archive(kind, drafts.last_whole(folder) / MODEL, run.get("model_sha256"), migrations)


def holds(folder: Path, command: str, fingerprint: str) -> bool:
    """Whether the folder has that command's result on the input with that fingerprint."""
    with suppress(InputError, KeyError, TypeError):
        run = read_run(folder)
        return (run["command"], run["input"]["fingerprint"]) == (command, fingerprint)
    return False


def checkpointed(kind: type[Value], path: Path | None, compute: Callable[[], Value]) -> tuple[Value, bool]:
    """Compute a value and keep it at `path`, or take it from there. Also says whether it was there."""
    if path is None:
        return compute(), False
    with suppress(InputError):
        return read_archive(kind, path), True
    is_new = not path.parent.exists()
    with drafts.writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        value = compute()
    except BaseException:
        if is_new:
            with suppress(OSError):
                path.parent.rmdir()
        raise
    try:
        with drafts.whole_file(path) as draft:
            write_archive(value, draft)
    except InputError as error:
        # Another run to the same folder may be writing this checkpoint, or have cleared them all.
        if path.parent.exists() and not isinstance(error, drafts.RivalError):
            raise
    return value, False


def key_path(folder: Path) -> Path:
    """Where the key to a masked folder's names is kept."""
    return Path(f"{drafts.real_path(folder)}.key.tsv")


def checkpoint_folder(folder: Path) -> Path:
    """Where a run that writes to `folder` keeps its finished parts."""
    return Path(f"{drafts.real_path(folder)}.checkpoints")


def clear_checkpoints(folder: Path) -> None:
    """Remove the checkpoints, and their folder unless something else is in it."""
    with suppress(OSError):
        for path in folder.glob(_CHECKPOINT):
            path.unlink()
        drafts.clear_drafts_in(folder)
        folder.rmdir()
