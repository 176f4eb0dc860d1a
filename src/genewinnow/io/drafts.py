"""Files and folders that appear whole or not at all: each is drafted beside its place, then renamed.

A killed run leaves its draft behind, and the next run clears it. No lock is needed for that. A draft is
renamed before it is deleted, so a live run that loses its draft fails, and never shows a part of it.
"""

from __future__ import annotations

import errno
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from genewinnow.errors import InputError, flag, option

_SIGNS_OF_A_RIVAL = (errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY)  # when a folder is renamed


class RivalError(InputError):
    """Another run writes to the same place."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure of the disk into one message."""
    try:
        yield
    except OSError as error:
        way = "Check the free space and the permissions there"
        if os.name == "nt" and isinstance(error, PermissionError):  # Windows moves nothing that is open
            way = "Close its files in other programs, check the permissions there"
        raise InputError(
            f"'{path}' cannot be written ({error.strerror or error}). {way}, or choose another "
            f"place{with_output()}."
        ) from error


def with_output() -> str:
    """The words that name the option of the result's place. Python passes the place by position."""
    return f" with {option('output')}" if option("output") == flag("output") else ""


def real_path(path: Path) -> Path:
    """Where links lead. Unlike `Path.resolve`, this does not raise on a loop of them."""
    return Path(os.path.realpath(path))


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Give a path of the same name to write to. On success the file takes the place of `path`."""
    target = real_path(path)
    with writing(path):
        if path.exists() and not path.is_file():  # a pipe, such as /dev/stdout, cannot be replaced
            yield path
            return
        with _draft_for(target, path) as draft:
            yield draft / path.name
            _flush(draft / path.name)
            _keep_permissions(target, draft / path.name)
            (draft / path.name).replace(target)


@contextmanager
def whole_folder(folder: Path) -> Iterator[Path]:
    """Give an empty folder to fill with files. On success it takes the place of `folder`."""
    target = real_path(folder)
    with writing(folder):
        target.parent.mkdir(parents=True, exist_ok=True)
        with _draft_for(target, folder) as draft:
            _keep_permissions(target, draft)
            yield draft
            for path in draft.iterdir():
                _flush(path)
            try:
                if target.exists():
                    target.rename(_former(target))
                draft.rename(target)
            except OSError as error:
                if error.errno in _SIGNS_OF_A_RIVAL:
                    raise _lost_to_rival(draft, target, folder) from error
                raise
            finally:
                _restore_or_discard_former(target)


def try_writing(folder: Path) -> None:
    """Fail as `whole_folder` would, by writing to the same disk under the same names. Nothing is left."""
    target = real_path(folder)
    existing = next(path for path in target.parents if path.exists())
    rest = target.relative_to(existing)
    # Named for the whole path, lest runs to two folders under one new parent clear each other's.
    with _draft_for(existing / "\n".join(rest.parts), folder) as draft:
        (draft / rest).mkdir(parents=True)
        (draft / _new_draft(target).name).write_bytes(b"\n")


def _clear_leftovers(target: Path) -> None:
    """Undo what a killed run left beside `target`."""
    _restore_or_discard_former(target)
    for draft in _drafts_of(target):
        _discard(draft, target)


def clear_drafts_in(folder: Path) -> None:
    """Remove every draft from a folder that no other run writes to."""
    for draft in list(folder.glob(".genewinnow-*.draft")):
        _discard(draft, draft)


def last_whole(folder: Path) -> Path:
    """The folder, or where it waits if a run was killed between moving it aside and replacing it."""
    former = _former(real_path(folder))
    return former if not folder.exists() and former.exists() else folder


@contextmanager
def _draft_for(target: Path, as_given: Path) -> Iterator[Path]:
    _clear_leftovers(target)
    draft = _new_draft(target)
    try:
        draft.mkdir()
        try:
            yield draft
        except Exception as error:  # each library has its own word for a missing folder
            if not draft.exists():
                raise _lost_to_rival(draft, target, as_given) from error
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _lost_to_rival(draft: Path, target: Path, as_given: Path) -> RivalError:
    """The other run's draft tells its process, unless it has finished."""
    others = [other for other in _drafts_of(target) if other != draft]
    who = f" (process {others[0].name.split('.')[2]})" if others else ""
    return RivalError(
        f"'{as_given}' cannot be written, because another run{who} is writing there too. "
        f"Give each run a place of its own{with_output()}."
    )


def _drafts_of(target: Path) -> list[Path]:
    return list(target.parent.glob(f"{_prefix(target)}.*.draft"))


def _restore_or_discard_former(target: Path) -> None:
    if (former := _former(target)).exists():
        if target.exists():
            _discard(former, target)
        else:
            with suppress(FileNotFoundError):  # another run has just done so
                former.rename(target)


def _discard(folder: Path, target: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(folder.rename(_new_draft(target)))


def _prefix(target: Path) -> str:
    """A digest stands for the name, which may already be as long as a name can be."""
    return f".genewinnow-{zlib.crc32(os.fsencode(target.name)):08x}"


def _new_draft(target: Path) -> Path:
    return target.parent / f"{_prefix(target)}.{os.getpid()}.{secrets.token_hex(4)}.draft"


def _former(target: Path) -> Path:
    return target.parent / f"{_prefix(target)}.former"


def _keep_permissions(target: Path, draft: Path) -> None:
    """What the user made private stays so. Some disks have no permissions."""
    with suppress(OSError):
        shutil.copymode(target, draft)


def _flush(path: Path) -> None:
    """A network disk may only now say that it is full, and a power cut must not empty a renamed file."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
