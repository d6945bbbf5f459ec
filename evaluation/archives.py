"""The committed cases. Each folder is one solid archive, because a model's files repeat each other."""

from __future__ import annotations

import hashlib
import io
import lzma
import os
import re
import shutil
import tarfile
import tempfile
from functools import cache
from pathlib import Path

ARCHIVES = Path(__file__).resolve().parent / "cases"
CACHE = ARCHIVES.parents[1] / "build" / "cases"
SUFFIX = ".tar.xz"
LOCAL_PATH = re.compile(rb"(?<![\w./\]])/(?:home|tmp|root|work|Users)/[\w.-]+")


def archives() -> list[Path]:
    return sorted(ARCHIVES.rglob(f"*{SUFFIX}"))


@cache
def unpacked() -> Path:
    """The folder in which `cases/a/b.tar.xz` is `a/b/`. It is made once for each state of the archives."""
    digest = hashlib.sha256()
    for archive in archives():
        digest.update(archive.relative_to(ARCHIVES).as_posix().encode() + archive.read_bytes())
    folder = CACHE / digest.hexdigest()[:12]
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        # Parallel test processes race to get here, so the folder appears whole or not at all.
        draft = Path(tempfile.mkdtemp(prefix="draft-", dir=CACHE))
        for archive in archives():
            unpack(archive, draft / archive.relative_to(ARCHIVES).as_posix().removesuffix(SUFFIX))
        try:
            os.rename(draft, folder)
        except OSError:
            shutil.rmtree(draft)
    return folder


def unpack(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        for member in tar:
            content, target = tar.extractfile(member), folder / member.name
            if content is None or not target.resolve().is_relative_to(folder.resolve()):
                raise ValueError(f"{archive} holds {member.name}, which is not a plain file inside it.")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content.read())


def pack(folder: Path, name: str) -> Path:
    """Write `folder` to `cases/<name>.tar.xz`. Equal files give equal bytes, so git sees no false change."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            content = path.read_bytes()
            if found := LOCAL_PATH.search(content):
                raise ValueError(f"{path} holds a path of this machine: {found[0].decode()}")
            member = tarfile.TarInfo(path.relative_to(folder).as_posix())
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    archive = ARCHIVES / f"{name}{SUFFIX}"
    archive.parent.mkdir(parents=True, exist_ok=True)
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 1 << 25, "nice_len": 273}]
    archive.write_bytes(lzma.compress(buffer.getvalue(), filters=filters))
    return archive
