"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stagemap.errors import StagemapError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block has ended without an error."""
    target = Path(os.path.expanduser(path))
    try:
        if target.exists() and not target.is_file():  # renaming over /dev/stdout would destroy it
            with open(target, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(target))  # a link keeps pointing at the new content
        draft = target.with_name(f".stagemap-{os.urandom(8).hex()}.tmp")
        try:
            with open(draft, "xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StagemapError(
            f"Cannot write {os.fspath(path)}: {error.strerror or error}. "
            "Give the name of a file in a folder that exists, is writable and has room."
        ) from error
