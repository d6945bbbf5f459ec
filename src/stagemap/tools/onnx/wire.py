"""Protobuf's wire format, just far enough to leave the weights out before the real parser sees a model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from stagemap.tools.common import limits
from stagemap.tools.common.weights import Buffer, passed_over

# In place of its bytes, a tensor gets an `external_data` entry with this key and "field,offset,size".
SKIPPED = "stagemap.skipped"

_LARGE = 4096  # a smaller message is copied whole, without a look inside
_INNER = {  # the fields that may lead to a tensor, by number
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 11: "graph"},
    "tensor": {},
}
_DATA_FIELDS = {4, 5, 7, 9, 10, 11}  # float_data, int32_data, int64_data, raw_data, double_data, uint64_data
_EXTERNAL_DATA = 13
_FIELDS_PER_NODE = 4  # of a graph: the node, its weights and the types of its results
_MODEL_FIELDS = {1: 0, 2: 2, 3: 2, 4: 2, 5: 0, 6: 2, 7: 2, 8: 2, 14: 2, 20: 2, 25: 2, 26: 2}  # -> wire type


def recognise(data: Buffer) -> bool:
    """Whether the data starts as a ModelProto does, up to its graph. It may be cut off after that."""
    at, version = 0, False
    try:
        for _ in range(1000):
            tag, at = _varint(data, at)
            if _MODEL_FIELDS.get(tag >> 3) != tag & 7:
                return False
            value, at = _varint(data, at)
            if tag >> 3 == 7:
                # Without an IR version, ask for a node too: "::" in a text would pass for a graph.
                return version or (data[at] == 0x0A and data[_varint(data, at + 1)[1]] in (0x0A, 0x12))
            version = version or (tag >> 3 == 1 and value < 100)
            at += value if tag & 7 else 0
    except (IndexError, ValueError):
        pass
    return version


def without_weights(data: Buffer, name: str) -> bytes:
    """The serialised model with each large tensor's content replaced by its position in `data`."""
    return b"".join(_slim(data, memoryview(data), 0, len(data), "model", 0, name))


def field(number: int, *content: bytes) -> bytes:
    """A length-delimited field."""
    return b"".join([_encode(number << 3 | 2), _encode(sum(map(len, content))), *content])


def _slim(
    data: Buffer, view: memoryview, start: int, end: int, message: str, depth: int, name: str
) -> list[Any]:
    depth += message == "graph"
    limits.check_nesting(depth, name)
    inner, parts, copied, size = _INNER[message], list[Any](), start, 0
    for number, head, body, tail in _large_fields(data, start, end, name):
        if number in inner:
            content = _slim(data, view, body, tail, inner[number], depth, name)
            replacement = [_encode(number << 3 | 2), _encode(sum(map(len, content))), *content]
        elif message == "tensor" and number in _DATA_FIELDS:
            place = f"{number},{body},{tail - body}"
            replacement = [field(_EXTERNAL_DATA, field(1, SKIPPED.encode()), field(2, place.encode()))]
            passed_over(data, body, tail)
        else:
            continue
        size += head - copied + sum(map(len, replacement))
        limits.check_size(size, name)
        parts += [view[copied:head], *replacement]
        copied = tail
    limits.check_size(size + end - copied, name)
    return [*parts, view[copied:end]]


def _large_fields(data: Buffer, at: int, end: int, name: str) -> Iterator[tuple[int, int, int, int]]:
    """The number of each large field, and where its tag starts, its content starts and it ends."""
    count, most = 0, _FIELDS_PER_NODE * limits.MAX_NODES
    while at < end:
        head = at
        tag, at = _varint(data, at)
        kind = tag & 7
        if tag < 8 or kind not in (0, 1, 2, 5):
            raise ValueError(f"no protobuf field at byte {head:,}")
        if kind == 2:
            size, body = _varint(data, at)
            at = body + size
            if (count := count + 1) > most:  # an empty node is two bytes here, and hundreds once parsed
                limits.check_nodes(count, name)
            if size >= _LARGE and at <= end:
                yield tag >> 3, head, body, at
        else:
            at = _varint(data, at)[1] if kind == 0 else at + (8 if kind == 1 else 4)
    if at > end:
        raise ValueError(f"{at - end:,} bytes are missing")


def _varint(data: Buffer, at: int) -> tuple[int, int]:
    value = data[at]
    if value < 0x80:
        return value, at + 1
    value &= 0x7F
    for shift in range(7, 70, 7):
        at += 1
        value |= (data[at] & 0x7F) << shift
        if data[at] < 0x80:
            return value, at + 1
    raise ValueError(f"an endless number at byte {at:,}")


def _encode(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
