"""The folder of a capture. It is filled aside and put in place at the end, so a failure loses nothing."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stagemap.errors import StagemapError
from stagemap.workspace import captured


@contextmanager
def filling(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    """An empty folder, whose entries then move into `folder`. They may replace an earlier capture's only."""
    earlier = captured.entries(folder) if captured.is_capture(folder) else []
    for name in names:
        if os.path.lexists(folder / name) and name not in earlier:
            raise StagemapError(
                f"{folder / name} exists, and is no part of an earlier capture. Give a new or empty folder."
            )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=".stagemap-", dir=folder))
    except OSError as error:
        raise StagemapError(
            f"Cannot write to {folder}: {error.strerror or error}. Give a folder that is writable."
        ) from error
    try:
        yield draft
        for name in earlier:
            _remove(folder / name)
        for entry in sorted(draft.iterdir(), key=lambda entry: entry.name == captured.MANIFEST):
            os.replace(entry, folder / entry.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _remove(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.is_dir():
        shutil.rmtree(path)


def remove_own(path: Path, owner: int) -> None:
    """Delete a temporary folder, unless this process is a fork of the one that still uses it."""
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
