"""Get at a file's bytes."""

from __future__ import annotations

import errno
import gzip
import io
import json
import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from stagemap.errors import StagemapError, suggestion
from stagemap.ir.run import File
from stagemap.tools.common import limits, text

Data = bytes | mmap.mmap

_MAP_FROM_BYTES = 32 << 20  # larger files are mapped, so that skipped weights are never read
_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Upload:
    """A file that arrived as bytes, such as one dropped on the widget."""

    name: str
    data: bytes = field(repr=False)


class Content:
    """A file's bytes. A gzipped file is unpacked only as far as it is read."""

    def __init__(self, data: Data, file: File) -> None:
        self.file = file
        self._stored = data
        self._is_packed = data[:3] == b"\x1f\x8b\x08"

    @cached_property
    def head(self) -> bytes:
        """The first 64 KiB, which are enough to tell the format."""
        if not self._is_packed:
            return self._stored[:_HEAD_BYTES]
        with self.open() as stream:
            return stream.read(_HEAD_BYTES)

    @cached_property
    def head_text(self) -> str:
        """`head` as text, in whichever encoding it has."""
        return self.head.decode(json.detect_encoding(self.head), "replace")

    @cached_property
    def data(self) -> Data:
        """All of it. A large file that is not packed is mapped, so only the parts that are used are read."""
        if not self._is_packed:
            return self._stored
        with self.open() as stream:
            return _within_limit(stream, self.file.name)

    def text(self) -> str:
        """All of it, decoded, with newlines as line ends."""
        limits.check_size(len(self.data), self.file.name)
        limits.check_text(data := self.data[:], self.file.name)
        return text.decode(data)

    @contextmanager
    def open(self) -> Iterator[io.BufferedIOBase]:
        """A stream from the first byte, for a reader that keeps only a part of a large file in memory."""
        # Pages that are read through a map stay in the process's memory; those read from a file do not.
        path = self.file.path if isinstance(self._stored, mmap.mmap) else None
        with open(path, "rb") if path else io.BytesIO(self._stored) as stream:
            yield gzip.GzipFile(fileobj=stream) if self._is_packed else stream


def open_file(source: str | os.PathLike[str]) -> Content:
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        raise StagemapError(f"{source[:200]} is a web address. Download the file and pass its path.")
    path = Path(os.path.expanduser(source))
    try:
        status = path.stat()
        if stat.S_ISFIFO(status.st_mode):
            with path.open("rb") as stream:
                return Content(_within_limit(stream, path.name), File(path.name))
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise StagemapError(f"{path} is {kind}. Pass the files themselves, such as model.onnx.")
        file = File(path.name, os.path.abspath(path), (status.st_size, status.st_mtime_ns))
        with path.open("rb") as stream:
            if status.st_size < _MAP_FROM_BYTES:
                return Content(stream.read(), file)
            return Content(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), file)
    except FileNotFoundError:
        raise StagemapError(f"{path} does not exist.{_neighbour(path) or ' Check the path.'}") from None
    except (MemoryError, OSError, ValueError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            raise limits.out_of_memory(path.name) from None
        reason = getattr(error, "strerror", None) or error
        raise StagemapError(
            f"{str(path)[:200]} cannot be opened ({reason}). Check the path and its permissions."
        ) from None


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
