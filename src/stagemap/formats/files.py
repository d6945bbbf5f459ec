"""Get at a file's bytes."""

from __future__ import annotations

import gzip
import io
import mmap
import os
import stat
from pathlib import Path

from stagemap.errors import StagemapError, suggestion
from stagemap.formats import limits
from stagemap.ir.file import File

Data = bytes | mmap.mmap

_MAP_FROM_BYTES = 32 << 20  # larger files are mapped, so that skipped weights are never read


def open_file(source: str | os.PathLike[str]) -> tuple[Data, File]:
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        raise StagemapError(f"{source[:200]} is a web address. Download the file and pass its path.")
    path = Path(os.path.expanduser(source))
    try:
        status = path.stat()
        if stat.S_ISFIFO(status.st_mode):
            with path.open("rb") as stream:
                return _within_limit(stream, path.name), File(path.name)
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise StagemapError(f"{path} is {kind}. Pass the files themselves, such as model.onnx.")
        file = File(path.name, os.path.abspath(path), (status.st_size, status.st_mtime_ns))
        with path.open("rb") as stream:
            if status.st_size < _MAP_FROM_BYTES:
                return stream.read(), file
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), file
    except FileNotFoundError:
        raise StagemapError(f"{path} does not exist.{_neighbour(path) or ' Check the path.'}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise StagemapError(
            f"{str(path)[:200]} cannot be opened ({reason}). Check the path and its permissions."
        ) from None


def gunzip(data: Data, name: str) -> bytes:
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
        return _within_limit(stream, name)


def _within_limit(stream: io.BufferedIOBase, name: str) -> bytes:
    content = io.BytesIO()
    while block := stream.read(1 << 24):
        content.write(block)
        limits.check_size(content.tell(), name)
    return content.getvalue()


def _neighbour(path: Path) -> str:
    try:
        return suggestion(path.name, os.listdir(path.parent))
    except OSError:
        return ""
