"""Result folders, which are written whole or not at all, and the checkpoints beside them."""

from __future__ import annotations

import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from genewinnow.core.errors import InputError, listing
from genewinnow.io.archive import read_archive, write_archive

Value = TypeVar("Value")

FORMAT_VERSION = 1
RUN, MODEL = "run.json", "model.npz"
_PACKAGES = ("genewinnow", "anndata", "numba", "numpy", "pandas", "scipy")
_LEFT_BY_FILE_BROWSERS = frozenset({".DS_Store", "Thumbs.db", "desktop.ini"})


def require_writable(folder: Path, overwrite: bool) -> None:
    """Check that a result can go there, and that nothing but an older result would be replaced."""
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"'{existing}' is a file, so '{folder}' cannot be a folder. Choose another with -o.")
    if folder.resolve() == Path.cwd() or os.path.ismount(folder.resolve()):
        raise InputError(
            f"'{folder}' is the current folder or a mount point, and a result takes the place of its folder. "
            f"Choose one inside it, as in -o {folder / 'result'}."
        )
    if not os.access(existing.parent if folder.exists() else existing, os.W_OK):
        raise InputError(f"There is no permission to write '{folder}'. Choose another folder with -o.")
    held = {path.name for path in folder.iterdir()} - _LEFT_BY_FILE_BROWSERS if folder.exists() else set()
    ours = set()
    with suppress(InputError):
        ours = set(read_run(folder).get("files", ()))
    if held - ours:
        raise InputError(
            f"'{folder}' holds files that are not part of a result ({listing(sorted(held - ours), 3)}), and "
            "those are never replaced. Move them, or choose a new folder with -o."
        )
    if held and not overwrite:
        raise InputError(
            f"'{folder}' already holds a result. Pass --overwrite, or choose a new folder with -o."
        )


@contextmanager
def result_folder(folder: Path, run: dict[str, Any], overwrite: bool) -> Iterator[Path]:
    """Give a draft folder to fill. On success it gains `run.json` and takes the place of `folder`."""
    require_writable(folder, overwrite)
    target = folder.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.draft")
    former = draft.with_suffix(".former")
    try:
        with _writing(folder):
            draft.mkdir(parents=True)
            yield draft
            versions = {package: metadata.version(package) for package in _PACKAGES}
            files = sorted([RUN, *(path.name for path in draft.iterdir())])
            record = {"format_version": FORMAT_VERSION, **run, "versions": versions, "files": files}
            (draft / RUN).write_text(json.dumps(record, indent=2, allow_nan=False) + "\n", encoding="utf-8")
            require_writable(folder, overwrite)
            if target.exists():
                target.rename(former)
            draft.rename(target)
    finally:
        if former.exists() and not target.exists():
            former.rename(target)
        for leftover in (draft, former):
            shutil.rmtree(leftover, ignore_errors=True)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"'{folder}' cannot be written ({error.strerror or error}). Free some space, or choose another "
            "folder with -o."
        ) from error


def read_run(folder: Path) -> dict[str, Any]:
    """A result folder's record of its run."""
    try:
        run = json.loads((folder / RUN).read_text(encoding="utf-8"))
        is_newer = run["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"'{folder}' is not a result folder: it has no readable {RUN}. Check the path."
        ) from error
    if is_newer:
        raise InputError(f"'{folder}' was written by a newer genewinnow. Upgrade to open it.")
    return run


def checkpointed(kind: type[Value], path: Path | None, compute: Callable[[], Value]) -> tuple[Value, bool]:
    """Compute a value and keep it at `path`, or take it from there. Also says whether it was there."""
    if path is None:
        return compute(), False
    with suppress(InputError):
        return read_archive(kind, path), True
    value = compute()
    with _writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_archive(value, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    return value, False


def checkpoint_folder(folder: Path) -> Path:
    """Where a run that writes to `folder` keeps its finished parts."""
    return folder.resolve().with_name(f"{folder.resolve().name}.checkpoints")


def clear_checkpoints(folder: Path) -> None:
    """Remove the checkpoints, and their folder unless something else is in it."""
    for path in folder.glob("checkpoint-*"):
        path.unlink()
    with suppress(OSError):
        folder.rmdir()
