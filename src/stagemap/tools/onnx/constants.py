"""Finding a TensorProto's content: in the message, skipped on the wire, or in a file beside the model."""

from __future__ import annotations

import math
import mmap
import os
import struct
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from stagemap.errors import warn
from stagemap.ir.graph import Tensor
from stagemap.ir.run import File
from stagemap.tools.common import weights
from stagemap.tools.common.weights import Buffer, Handle, Source, Stored
from stagemap.tools.onnx import messages, wire

_EXTERNAL = 1  # TensorProto.data_location
_UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}  # struct's code for each size
_PLAIN_FIELDS = {4, 9, 10}  # float_data, raw_data and double_data lie on the wire as they do in memory
_MOST_DECODED = 1 << 20  # bytes of variable-length integers that are decoded only for a fingerprint


class Constants(ExitStack):
    """Fills in a model's weights and its Handle. Files of external data stay mapped until exit."""

    def __init__(self, data: Buffer, file: File) -> None:
        super().__init__()
        self._data, self._file = data, file
        self._source = weights.source_of(data, file)
        self._external: dict[str, tuple[File, Buffer] | None] = {}
        self.handle = Handle(model=self._source)

    def fill(self, tensor: Tensor, proto: Any) -> None:
        shape = tuple(proto.dims)
        tensor.role, tensor.dtype = "weight", messages.DTYPES.get(proto.data_type)
        tensor.shape = tuple(dim if dim >= 0 else None for dim in shape)
        located = self._locate(proto, tensor.dtype, shape) if tensor.dtype and len(shape) <= 64 else None
        if located:
            self.handle.weights[tensor.name] = located[0]
            weights.describe(tensor, *located)

    def copy(self, filled: Tensor, tensor: Tensor) -> None:
        tensor.role, tensor.dtype, tensor.shape = filled.role, filled.dtype, filled.shape
        tensor.value, tensor.fingerprint = filled.value, filled.fingerprint
        if stored := self.handle.weights.get(filled.name):
            self.handle.weights[tensor.name] = stored

    def fill_sparse(self, tensor: Tensor, sparse: Any) -> None:
        tensor.role, tensor.dtype = "weight", messages.DTYPES.get(sparse.values.data_type)
        tensor.shape = tuple(dim if dim >= 0 else None for dim in sparse.dims)
        for part in (sparse.values, sparse.indices):
            self._open(part)

    def _locate(self, proto: Any, dtype: str, shape: tuple[int, ...]) -> tuple[Stored, Buffer] | None:
        """The weight's place, and the bytes to sample it from."""
        entries = _entries(proto)
        try:
            if proto.data_location == _EXTERNAL:
                opened = self._open(proto)
                if opened is None:
                    return None
                offset = int(entries.get("offset") or 0)
                size = int(entries.get("length") or len(opened[1]) - offset)
                if offset + size > len(opened[1]):  # a download that was cut short
                    self.handle.missing.append(messages.text(proto.name))
                return Stored(dtype, shape, opened[0], offset, size), opened[1]
            if wire.SKIPPED in entries:
                number, offset, size = map(int, entries[wire.SKIPPED].split(","))
                if number in _PLAIN_FIELDS:
                    return Stored(dtype, shape, self._source, offset, size), self._data
                source = partial(_decode_again, self._source, offset, size, number, dtype)
                content = (
                    _decode(self._data[offset : offset + size], number, dtype)
                    if size < _MOST_DECODED
                    else b""
                )
                size = math.prod(shape) * (weights.itemsize(dtype) or 0) or len(content)
                return (Stored(dtype, shape, source, 0, size), content) if size else None
        except (ValueError, DecodeError):
            return None
        content = _content(proto, dtype)
        if not content and 0 not in shape and dtype != "str":  # a file whose weights were stripped
            self.handle.missing.append(messages.text(proto.name))
            return None
        return Stored(dtype, shape, partial(bytes, content), 0, len(content)), content

    def _open(self, proto: Any) -> tuple[File, Buffer] | None:
        """The file that holds a tensor's content. One that may not or cannot be read is noted as missing."""
        if proto.data_location != _EXTERNAL:
            return None
        location = _entries(proto).get("location", "")
        if location not in self._external:
            self._external[location] = self._map(location)
            if self._external[location] is None:
                self.handle.missing.append(location)
        return self._external[location]

    def _map(self, location: str) -> tuple[File, Buffer] | None:
        if self._file.path is None:
            return None
        path = _inside_folder(Path(self._file.path), location)
        if path is None:
            warn(
                f"{self._file.name} says that weights are in {location!r}, outside its folder, so they are "
                "not read. To compare or run them, save the model again with its data beside it."
            )
            return None
        try:
            if not path.is_file():  # opening a pipe would wait for ever
                return None
            with path.open("rb") as stream:
                status = os.fstat(stream.fileno())
                data = self.enter_context(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
        except (OSError, ValueError):
            return None
        return File(path.name, str(path), (status.st_size, status.st_mtime_ns)), data


def _entries(proto: Any) -> dict[str, str]:
    return {entry.key: messages.text(entry.value) for entry in proto.external_data}


def _inside_folder(model: Path, location: str) -> Path | None:
    """The real path of `location`, if it is in the model's folder after all links are resolved."""
    # Check the spelling first: on Windows, merely resolving \\host\share would reach for the network.
    if os.path.isabs(location) or location.startswith(("/", "\\")) or ":" in location or "\0" in location:
        return None
    path = Path(os.path.realpath(model.parent / location))
    # In a download cache, the model and its data are both links into one folder of blobs.
    folders = (os.path.realpath(model.parent), os.path.dirname(os.path.realpath(model)))
    return path if any(path.is_relative_to(folder) for folder in folders) else None


def _content(proto: Any, dtype: str) -> bytes:
    """The bytes of a tensor that holds its content in any of its fields."""
    if raw := proto.raw_data:
        return bytes(raw)
    for values, code in ((proto.float_data, "f"), (proto.int64_data, "q"), (proto.double_data, "d")):
        if values:
            return struct.pack(f"<{len(values)}{code}", *values)
    # These two hold narrower types too, floats among them, as their bits.
    if values := proto.int32_data or proto.uint64_data:
        size = weights.itemsize(dtype) or 1
        mask = (1 << 8 * size) - 1
        return struct.pack(f"<{len(values)}{_UNSIGNED[size]}", *[value & mask for value in values])
    return b"\0".join(proto.string_data)


def _decode(packed: bytes, number: int, dtype: str) -> bytes:
    return _content(messages.Tensor.FromString(wire.field(number, packed)), dtype)


def _decode_again(source: Source, offset: int, size: int, number: int, dtype: str) -> bytes:
    try:
        return _decode(weights.read_source(source, offset, size) or b"", number, dtype)
    except DecodeError:
        return b""
