"""The guard on every file that a user names as an output: it replaces only an earlier one of its kind."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from stagemap.errors import StagemapError

PathLike = str | os.PathLike[str]
_DRAFTS = f".stagemap-{'[0-9a-f]' * 16}.tmp"
_STALE_SECONDS = 600  # far longer than writing a draft takes


class Output(NamedTuple):
    """A kind of file that stagemap writes."""

    name: str
    is_one: Callable[[BinaryIO], bool]  # whether a file holds such an output and nothing else

    def check(self, path: PathLike) -> None:
        """Refuse a path at which something else would be lost. An empty file, pipe or terminal is fine."""
        target = os.path.expanduser(checked_path(path))
        if not os.path.exists(target) or os.path.isdir(target):
            return  # writing tells what is wrong, if anything
        try:
            status = os.stat(target)
            if stat.S_ISFIFO(status.st_mode) or stat.S_ISCHR(status.st_mode):
                return
            if stat.S_ISREG(status.st_mode):
                with open(target, "rb") as file:
                    if not status.st_size or self.is_one(file):
                        return
        except OSError as error:
            raise _cannot_write(path, error) from error
        raise StagemapError(
            f"That would overwrite {os.fspath(path)}, which is no {self.name} of stagemap's. "
            "Other files are not overwritten: give another name, or delete that file first."
        )

    def write(self, path: PathLike, content: bytes) -> None:
        """A failure leaves the old file whole."""
        self.check(path)
        target = Path(os.path.expanduser(path))
        try:
            if target.exists() and not target.is_file():  # renaming over /dev/stdout would destroy it
                target.write_bytes(content)
            else:
                _replace(Path(os.path.realpath(target)), content)  # a link keeps pointing at the new content
        except OSError as error:
            raise _cannot_write(path, error) from error


def checked_path(path: object) -> PathLike:
    if not isinstance(path, str | os.PathLike):
        raise StagemapError(
            f"Expected a path, but got an object of type {type(path).__name__}. Give a file's name."
        )
    return path


def _cannot_write(path: PathLike, error: OSError) -> StagemapError:
    return StagemapError(
        f"Cannot write {os.fspath(path)}: {error.strerror or error}. "
        "Give the name of a file in a folder that exists, is writable and has room."
    )


def _replace(target: Path, content: bytes) -> None:
    _remove_stale_drafts(target.parent)
    draft = target.with_name(f".stagemap-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _remove_stale_drafts(folder: Path) -> None:
    """Those of a process that was killed in the moment of writing."""
    with suppress(OSError):
        for draft in folder.glob(_DRAFTS):
            if time.time() - draft.stat().st_mtime > _STALE_SECONDS:
                draft.unlink()
