"""The tensors of an operator. A trace records its operands, from which the common results follow."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from stagemap.ir import ops
from stagemap.tools.torch.eager.names import operator_of

Sizes = tuple[int, ...]
VARIES = -1  # a size that differs between the calls of one step
Operand = tuple[Sizes, str | None]  # shape and dtype

_DTYPES = {
    "float": "float32", "double": "float64", "c10::Half": "float16", "c10::BFloat16": "bfloat16",
    "long int": "int64", "long": "int64", "long long": "int64", "__int64": "int64", "int": "int32",
    "short int": "int16", "short": "int16", "signed char": "int8", "unsigned char": "uint8", "bool": "bool",
    "c10::qint8": "int8", "c10::quint8": "uint8", "c10::qint32": "int32",
    "c10::Float8_e4m3fn": "float8_e4m3fn", "c10::Float8_e5m2": "float8_e5m2",
    "c10::Float8_e4m3fnuz": "float8_e4m3fnuz", "c10::Float8_e5m2fnuz": "float8_e5m2fnuz",
    "c10::complex<float>": "complex64", "c10::complex<double>": "complex128",
}  # fmt: skip
# Elementwise by name, but they may reduce, or return something of another size or type.
_IRREGULAR = frozenset({"max", "min", "where", "glu"})


def operands(dims: Sequence[Any], types: Sequence[str]) -> tuple[Operand, ...]:
    """The tensors of at least one dimension. A trace does not tell the others from plain numbers."""
    found: list[Operand] = []
    for sizes, kind in zip(dims, types or [""] * len(dims), strict=False):
        shapes = sizes if sizes and isinstance(sizes[0], list) else [sizes]  # a list of tensors
        found += [(tuple(map(int, shape)), _DTYPES.get(kind)) for shape in shapes if shape]
    return tuple(found)


def result(name: str, given: Sequence[Operand], values: Sequence[str]) -> Sizes | None:
    """`values` are the arguments that are no tensors, as text and by position."""
    op, shapes = ops.canonical(operator_of(name)), [shape for shape, _ in given]
    if not shapes or not name.startswith("aten::") or op in _IRREGULAR:
        return None
    category = ops.category((op,))
    if category in ("norm", "activation") or op in ("contiguous", "clone"):
        return shapes[0]
    if category == "elementwise":
        return None if {"compare", "isnan"}.intersection(ops.primitives(op)) else _broadcast(shapes)
    if category == "attention" and len(shapes) > 2:
        return (*shapes[0][:-1], shapes[2][-1])
    if op == "linear" and len(shapes) > 1:
        return (*shapes[0][:-1], *shapes[1][:-1])
    if op in ("conv", "convolution") and len(shapes) > 1 and values[6:7] != ["True"]:
        return _convolved(shapes[0], shapes[1], values[3:6])
    factors = (
        shapes[1:3] if op in ("addmm", "baddbmm") else shapes[:2] if op in ("mm", "bmm", "matmul") else []
    )
    if len(factors) == 2 and min(map(len, factors)) > 1:
        return (*_broadcast([shape[:-2] for shape in factors]), factors[0][-2], factors[1][-1])
    return None


def _broadcast(shapes: Sequence[Sizes]) -> Sizes:
    axes = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in axes)[::-1]


def _convolved(data: Sizes, weight: Sizes, values: Sequence[str]) -> Sizes | None:
    axes = len(weight) - 2
    settings = [[int(number) for number in re.findall(r"\d+", value)] for value in values]
    if len(settings) < 3 or not all(settings) or 0 in settings[0] or not 0 < axes < len(data):
        return None
    strides, paddings, dilations = ((setting * axes)[:axes] for setting in settings)
    steps = zip(data[-axes:], weight[2:], strides, paddings, dilations, strict=True)
    sizes = ((size + 2 * pad - gap * (window - 1) - 1) // step + 1 for size, window, step, pad, gap in steps)
    return (*data[: -axes - 1], weight[0], *sizes)
