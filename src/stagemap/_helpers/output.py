"""The guard on every file that a user names as an output: it replaces only an earlier one of its kind."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from stagemap._helpers.atomic_write import cannot_write, replace_whole
from stagemap.errors import StagemapError

PathLike = str | os.PathLike[str]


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
            raise cannot_write(path, error) from error
        raise StagemapError(
            f"That would overwrite {os.fspath(path)}, which is no {self.name} of stagemap's. "
            "Other files are not overwritten: give another name, or delete that file first."
        )

    def write(self, path: PathLike, content: bytes) -> None:
        self.check(path)
        replace_whole(path, content)


def checked_path(path: object) -> PathLike:
    if not isinstance(path, str | os.PathLike):
        raise StagemapError(
            f"Expected a path, but got an object of type {type(path).__name__}. Give a file's name."
        )
    return path
