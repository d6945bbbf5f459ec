"""Describing a node as the short list of primitives that it performs."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from stagemap.ir import ops

Primitives = tuple[str, ...]

# How a compiler spells a quantisation, a dequantisation and a division, once it has lowered them.
_QUANTIZE = ("mul", "min", "max", "roun", "cast")
_DEQUANTIZE = ("cast", "mul")
_DIVIDE = ("div", "mul")
# How it pads an operand to a size that suits the hardware, and the like for a depthwise convolution.
_PADDINGS = (("move", "repl", "conc"), ("move", "conc"), ("resh", "conc", "resh"), ("conc",))


class Steps(NamedTuple):
    computes: Primitives  # sorted, so that equal lists compare equal
    before: Primitives  # the views and quantisations ahead of the first computing step
    after: Primitives  # those behind it, or all of them where nothing computes
    ordered: Primitives = ()  # `computes` as the node lists them


@lru_cache(maxsize=4096)
def describe(operators: tuple[str, ...], kernel: bool = False, quantized_inputs: int = 0) -> Steps:
    names = [ops.canonical(name) for name in operators]
    if kernel:
        names = _recombined(names, quantized_inputs)
    listed = [primitive for name in names for primitive in ops.primitives(name)]
    moving = ops.VIEWS | ops.QUANTIZING
    first = next((i for i, primitive in enumerate(listed) if primitive not in moving), 0)
    computes = tuple(primitive for primitive in listed if primitive not in moving)
    after = tuple(primitive for primitive in listed[first:] if primitive in moving)
    return Steps(tuple(sorted(computes)), tuple(listed[:first]), after, computes)


def as_padding(operators: tuple[str, ...], quantized_inputs: int) -> Steps | None:
    """The steps of a kernel whose only computation is a last concatenation, read as padding."""
    names = tuple(map(ops.canonical, operators))
    ending = next((padding for padding in _PADDINGS if names[-len(padding) :] == padding), None)
    if ending is None:
        return None
    steps = describe(operators[: -len(ending)], True, quantized_inputs)
    return None if steps.computes else steps._replace(after=(*steps.after, "pad"))


@lru_cache(maxsize=65536)
def overlap(a: Primitives, b: Primitives) -> tuple[Primitives, Primitives, Primitives]:
    """The primitives that both have, and what each has besides."""
    shared, rest_a, rest_b = [], [], list(b)
    for primitive in a:
        if primitive in rest_b:
            rest_b.remove(primitive)
            shared.append(primitive)
        else:
            rest_a.append(primitive)
    return tuple(shared), tuple(rest_a), tuple(rest_b)


def _recombined(names: list[str], quantized_inputs: int) -> list[str]:
    """Undo a kernel's lowering, or its multiplications would claim the model's own."""
    result: list[str] = []
    i = 0
    while i < len(names):
        previous = result[-1] if result else ""
        if tuple(names[i : i + 5]) == _QUANTIZE:
            name, length = "quantize", 5
        elif tuple(names[i : i + 2]) == _DEQUANTIZE and (previous == "quantize" or quantized_inputs):
            name, length = "dequantize", 2
            quantized_inputs -= previous != "quantize"
        elif tuple(names[i : i + 2]) == _DIVIDE and previous in ("sqrt", "sum"):
            name, length = "div", 2
        else:
            name, length = names[i], 1
        result.append(name)
        i += length
    return result
