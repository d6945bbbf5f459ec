"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from stagemap.errors import StagemapError

_DRAFTS = f".stagemap-{'[0-9a-f]' * 16}.tmp"
_STALE_SECONDS = 600  # far longer than writing a draft takes


def replace_whole(path: str | os.PathLike[str], content: bytes) -> None:
    target = Path(os.path.expanduser(path))
    try:
        if target.exists() and not target.is_file():  # renaming over /dev/stdout would destroy it
            target.write_bytes(content)
        else:
            _replace(Path(os.path.realpath(target)), content)  # a link keeps pointing at the new content
    except OSError as error:
        raise cannot_write(path, error) from error


def cannot_write(path: str | os.PathLike[str], error: OSError) -> StagemapError:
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
