"""The content of the small tensors in which a graph computes sizes, so that a Reshape's result is known."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from stagemap.ir.graph import element_count
from stagemap.tools.onnx.shape_inference.step import (
    Operation,
    Rule,
    UnknownError,
    Values,
    product,
    register,
    total,
)
from stagemap.tools.onnx.shape_inference.views import slices

VALUE_RULES: dict[str, Rule] = {}
rule = partial(register, VALUE_RULES)

_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Mod": operator.mod, "Neg": operator.neg,
    "Div": lambda a, b: int(a / b) if isinstance(a, int) else a / b,
    "Equal": operator.eq, "Less": operator.lt, "Greater": operator.gt, "Not": operator.not_, "Abs": abs,
    "Min": min, "Max": max, "Sqrt": math.sqrt,
    "Floor": lambda a: float(math.floor(a)), "Ceil": lambda a: float(math.ceil(a)),
}  # fmt: skip
_ON_SYMBOLS: dict[str, Callable[..., Any]] = {
    "Add": lambda a, b: total([a, b]),
    "Sub": lambda a, b: a if b == 0 else None,
    "Mul": lambda a, b: product([a, b]),
    "Div": lambda a, b: product([a], over=[b]),
    "Equal": lambda a, b: True if a == b else False if -1 in (a, b) else None,  # no size is -1
}


@rule("Shape")
def _shape(o: Operation) -> Values:
    return o.shape()[o.get("start") : o.get("end")]


@rule("Size")
def _size(o: Operation) -> Values:
    return (product(o.shape()),)


@rule("Identity Reshape Flatten Squeeze Unsqueeze")
def _unchanged(o: Operation) -> Values:
    return o.values()


@rule("Cast CastLike")
def _cast(o: Operation) -> Values:
    dtype = o.tensors[o.step.results[0]].dtype or ""
    convert = bool if dtype == "bool" else int if "int" in dtype else float
    symbols_stay = convert is int
    return tuple(
        convert(value) if isinstance(value, int | float) else value if symbols_stay else None
        for value in o.values()
    )


@rule("Concat")
def _concat(o: Operation) -> Values | None:
    parts = [o.values(position) for position in range(len(o.step.operands))]
    return sum(parts, ()) if o.get("axis") % len(o.shape()) == 0 else None


@rule("Gather")
def _gather(o: Operation) -> Values | None:
    return tuple(o.values()[index] for index in o.values(1)) if len(o.shape()) == 1 else None


@rule("Slice")
def _slice(o: Operation) -> Values | None:
    ((axis, start, end, step),) = slices(o)
    shape, values = o.shape(), o.values()
    if None in (start, end, step) or axis % len(shape):
        return None
    width = len(values) // shape[0]  # type: ignore[operator]
    return sum([values[at : at + width] for at in range(0, len(values), width)][start:end:step], ())


@rule("Transpose")
def _transpose(o: Operation) -> Values | None:
    """PyTorch's exporter turns its order of paddings into ONNX's by way of a matrix."""
    columns: Any = o.shape()[1]
    if len(o.shape()) != 2 or o.get("perm", [1, 0]) != [1, 0]:
        return None
    return sum((o.values()[column::columns] for column in range(min(columns, len(o.values())))), ())


@rule("ConstantOfShape")
def _filled(o: Operation) -> Values:
    return _spread(o, (o.step.constant.value or ()) if o.step.constant else (0.0,))


@rule("Expand")
def _expand(o: Operation) -> Values:
    return _spread(o, o.values())


@rule("ReduceProd")
def _product(o: Operation) -> Values:
    return (product(o.values()),)


@rule("Where")
def _where(o: Operation) -> Values:
    return tuple(None if test is None else a if test else b for test, a, b in _elements(o))


@rule(" ".join(_ON_NUMBERS))
def _arithmetic(o: Operation) -> Values:
    return tuple(_compute(o.step.node.op, operands) for operands in _elements(o))


def _compute(op: str, operands: Values) -> Any:
    if all(isinstance(value, int | float) for value in operands):
        result = _ON_NUMBERS[op](*operands)
        return result if abs(result) <= 1 << 63 else None
    if op not in _ON_SYMBOLS or any(value is None or isinstance(value, float) for value in operands):
        return None
    return _ON_SYMBOLS[op](*operands)


def _elements(o: Operation) -> list[Values]:
    operands = (_spread(o, o.values(position)) for position in range(len(o.step.operands)))
    return list(zip(*operands, strict=True))


def _spread(o: Operation, values: Values) -> Values:
    """`values` broadcast to the result, if they are one number or need no broadcasting."""
    count = element_count(o.tensors[o.step.results[0]].shape) or 0
    if len(values) not in (1, count):
        raise UnknownError
    return values if len(values) == count else values * count
