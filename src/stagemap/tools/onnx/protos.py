"""ONNX's small messages as plain Python values."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from stagemap.ir.graph import Dim, Shape
from stagemap.tools.common.values import json_number
from stagemap.tools.onnx import messages

DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 8: "str",
    9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 14: "complex64",
    15: "complex128", 16: "bfloat16", 17: "float8_e4m3fn", 18: "float8_e4m3fnuz", 19: "float8_e5m2",
    20: "float8_e5m2fnuz", 21: "uint4", 22: "int4", 23: "float4_e2m1fn", 24: "float8_e8m0fnu",
    25: "uint2", 26: "int2",
}  # fmt: skip
# AttributeProto.type, by the field that holds the value.
_FLOAT, _INT, _STRING, _FLOATS, _INTS, _STRINGS = 1, 2, 3, 6, 7, 8
_KINDS = {"f": _FLOAT, "i": _INT, "s": _STRING, "floats": _FLOATS, "ints": _INTS, "strings": _STRINGS}
_PAST_FLOAT32 = 2.0**128 - 2.0**103  # from here on, a number rounds to infinity
_DTYPE_ATTRIBUTES = {"to", "dtype", "output_dtype"}


def text(value: str | bytes) -> str:
    """protobuf hands over a string that is not UTF-8 as bytes."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def properties(entries: Iterable[bytes]) -> dict[str, str]:
    return dict(map(_entry, entries))


@lru_cache(maxsize=1024)  # every block of a model repeats the same stack traces
def _entry(encoded: bytes) -> tuple[str, str]:
    entry = messages.Entry.FromString(encoded)
    return entry.key, text(entry.value)


@lru_cache(maxsize=4096)
def declared(encoded: bytes) -> tuple[str | None, Shape | None]:
    """The type and shape that the file declares."""
    found = messages.Type.FromString(encoded).tensor_type
    shape = tuple([_dimension(dim) for dim in found.shape.dim]) if found.HasField("shape") else None
    return DTYPES.get(found.elem_type), shape


def _dimension(dim: Any) -> Dim:
    size: int = dim.dim_value
    if size > 0 or (size == 0 and dim.HasField("dim_value")):
        return size
    symbol = text(dim.dim_param)
    return None if symbol in ("", "?") or symbol.startswith("unk__") else symbol


def attribute_value(attribute: Any) -> Any:
    """A number, a string or a list of them. None for a tensor, a graph or a type."""
    kind = attribute.type or _kind_of_untyped(attribute)
    if kind == _INT:
        return DTYPES.get(attribute.i, attribute.i) if attribute.name in _DTYPE_ATTRIBUTES else attribute.i
    if kind == _INTS:
        return list(attribute.ints)
    if kind == _FLOAT:
        return short_float(attribute.f)
    if kind == _FLOATS:
        return [short_float(value) for value in attribute.floats]
    if kind == _STRING:
        return text(attribute.s)
    if kind == _STRINGS:
        return [text(value) for value in attribute.strings]
    return None


@lru_cache(maxsize=1024)
def short_float(value: float) -> float | str:
    """1e-05, as the author wrote it, for the float32 that prints as 9.999999747378752e-06."""
    if not math.isfinite(value):
        return json_number(value)
    bits = struct.pack("<f", value)
    for digits in range(1, 9):
        short = float(f"{value:.{digits}g}")
        if abs(short) < _PAST_FLOAT32 and struct.pack("<f", short) == bits:
            return short
    return float(f"{value:.9g}")


def _kind_of_untyped(attribute: Any) -> int:
    """The earliest exporters did not say which field they had set."""
    return next((_KINDS[field.name] for field, _ in attribute.ListFields() if field.name in _KINDS), 0)
