"""Where a weight's bytes lie, a fingerprint from a few of them, and reading them whole on request."""

from __future__ import annotations

import hashlib
import math
import mmap
import os
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from stagemap.ir.graph import Graph, Tensor
from stagemap.ir.run import File

if TYPE_CHECKING:
    from numpy.typing import NDArray

Buffer = bytes | mmap.mmap
# A file is opened anew for each read: a mapping that outlived a rewrite of its file would crash Python.
Source = File | Callable[[], bytes]

SMALL = 16  # the most elements that `Tensor.value` holds
_LARGEST_BLOCK = 1024
_MOST_REPEATED = 1 << 26  # with a stride of 0, a few bytes can claim to be any number of elements
_FLOAT16_MAX = 65504.0
_RELEASE_EVERY = 1 << 24  # bytes
_CODES = {
    "bool": "?", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I",
    "int64": "q", "uint64": "Q", "float16": "e", "float32": "f", "float64": "d", "bfloat16": "H",
}  # fmt: skip
_ELEMENTS = {dtype: struct.Struct("<" + code) for dtype, code in _CODES.items()}


class Stored(NamedTuple):
    """A weight's little-endian bytes: `size` of them from `offset` on in `source`."""

    dtype: str
    shape: tuple[int, ...]
    source: Source
    offset: int
    size: int
    strides: tuple[int, ...] | None = None  # in elements; None is row-major


@dataclass
class Handle:
    """What a reader leaves in `Graph.handle`: the way back to the weights and to a model that can run."""

    model: Source | None = None
    live: Any = None  # the user's own ExportedProgram
    weights: dict[str, Stored] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)  # weights, or files of them, that cannot be read
    program: str | None = None  # its name in an archive that may hold several

    def __reduce__(self) -> tuple[Any, ...]:
        if self.live is not None:  # torch pickles an ExportedProgram, but cannot unpickle it
            return type(None), ()
        return Handle, (self.model, None, self.weights, self.missing, self.program)

    def __deepcopy__(self, memo: Any) -> Handle:
        return self


def source_of(data: Buffer, file: File) -> Source:
    """The file itself if `data` is just its content, so that no copy stays in memory."""
    if file.path and file.stamp and file.stamp[0] == len(data):
        return file
    return partial(bytes, data[:])  # unlike a lambda, it can be pickled


def itemsize(dtype: str) -> int | None:
    """Bytes per element, for the types whose numbers can be decoded."""
    return _ELEMENTS[dtype].size if dtype in _ELEMENTS else None


def leading_block(shape: Sequence[int]) -> tuple[int, ...] | None:
    """The shape of the corner that is sampled. It holds the same elements in any order of the axes."""
    if math.prod(shape) <= SMALL:
        return tuple(shape)
    side = {1: 16, 2: 4}.get(sum(dim > 1 for dim in shape), 2)
    block = tuple(min(dim, side) for dim in shape)
    return block if math.prod(block) <= _LARGEST_BLOCK else None


def describe_values(tensor: Tensor, count: int, block: Sequence[float]) -> None:
    """Set `value` and `fingerprint` from the leading block of a constant with `count` elements."""
    if count <= SMALL:
        tensor.value = tuple(int(value) if isinstance(value, bool) else value for value in block)
    if len(block) < 2:
        return
    layout = f"<{len(block)}e"
    finite = [max(-_FLOAT16_MAX, min(_FLOAT16_MAX, value)) for value in block]
    # Adding 0.0 turns -0.0 into 0.0.
    rounded = sorted(value + 0.0 for value in struct.unpack(layout, struct.pack(layout, *finite)))
    if rounded[0] != rounded[-1]:
        content = str(count).encode() + struct.pack(layout, *rounded)
        tensor.fingerprint = hashlib.blake2b(content, digest_size=8).hexdigest()


def describe(tensor: Tensor, stored: Stored, data: Buffer) -> None:
    """Set `value` and `fingerprint`, touching only the sampled bytes of `data`, the opened source."""
    element = _ELEMENTS.get(stored.dtype)
    if element is None or not _is_whole(stored, len(data)):
        return
    positions = _positions(stored.shape, stored.strides)
    if positions is None:
        return
    values = [element.unpack_from(data, stored.offset + at * element.size)[0] for at in positions]
    if stored.dtype == "bfloat16":
        values = [struct.unpack("<f", struct.pack("<I", bits << 16))[0] for bits in values]
    describe_values(tensor, math.prod(stored.shape), values)
    passed_over(data, stored.offset, stored.offset + stored.size)


def passed_over(data: Buffer, start: int, end: int) -> None:
    """Give a mapped file's pages back now and then: the kernel maps up to megabytes around each byte read."""
    crossed = start // _RELEASE_EVERY != end // _RELEASE_EVERY
    if crossed and isinstance(data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        data.madvise(mmap.MADV_DONTNEED)


def read_weight(graph: Graph, name: str) -> NDArray[Any] | None:
    """A whole weight, or None if it is absent or pickled, or if its file has changed since.

    bfloat16 comes as float32, and other types that NumPy lacks as their bytes.
    """
    import numpy as np

    stored = graph.handle.weights.get(name) if isinstance(graph.handle, Handle) else None
    data = stored and read_source(stored.source, stored.offset, stored.size)
    if stored is None or data is None or not _is_whole(stored._replace(offset=0), len(data)):
        return None
    if stored.dtype not in _ELEMENTS:
        return np.frombuffer(data, np.uint8)
    if math.prod(stored.shape) > len(data) + _MOST_REPEATED:
        return None
    element = _ELEMENTS[stored.dtype]
    strides = stored.strides and tuple(stride * element.size for stride in stored.strides)
    try:
        array: NDArray[Any] = np.ndarray(stored.shape, element.format, data, strides=strides)
    except ValueError:  # more axes or elements than NumPy can describe
        return None
    return (array.astype(np.uint32) << 16).view(np.float32) if stored.dtype == "bfloat16" else array


def read_source(source: Source, offset: int = 0, size: int | None = None) -> bytes | None:
    """Bytes of a source, or None if it is a file that is no longer what it was."""
    if not isinstance(source, File):
        return source()[offset : None if size is None else offset + size]
    try:
        with open(source.path or "", "rb") as stream:
            status = os.fstat(stream.fileno())
            if (status.st_size, status.st_mtime_ns) != source.stamp or offset + (size or 0) > status.st_size:
                return None
            stream.seek(offset)
            return stream.read(size)
    except OSError:
        return None


def _is_whole(stored: Stored, available: int) -> bool:
    """Whether every element lies within the bytes that are there. A stranger's file may claim anything."""
    if min(stored.offset, stored.size, *stored.shape, *(stored.strides or ())) < 0:
        return False
    count = math.prod(stored.shape)
    if stored.strides is not None and count:
        if len(stored.strides) != len(stored.shape):
            return False
        count = 1 + sum((dim - 1) * stride for dim, stride in zip(stored.shape, stored.strides, strict=True))
    return count * (itemsize(stored.dtype) or 0) <= stored.size <= available - stored.offset


@lru_cache(maxsize=1024)
def _positions(shape: tuple[int, ...], strides: tuple[int, ...] | None) -> list[int] | None:
    block = leading_block(shape)
    if block is None:
        return None
    if 0 in block:
        return []
    positions, row_major = [0], 1
    for axis in reversed(range(len(shape))):
        stride = strides[axis] if strides else row_major
        positions = [i * stride + at for i in range(block[axis]) for at in positions]
        row_major *= shape[axis]
    return positions
